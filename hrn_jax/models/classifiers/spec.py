"""All of a neural baseline but its weights."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np
from flax import nnx

from hrn_jax.cases.labels import Labels
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.models.classifiers.architecture import Architecture
from hrn_jax.models.classifiers.model import Classifier
from hrn_jax.models.classifiers.network import Head, Heads, Network
from hrn_jax.models.seam import Model, Params, ParamShapes
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import assemble, named_params, param_shapes


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ClassifierSpec:
    """One baseline, fitted to the labels of its training cases."""

    family: str
    dataset: str
    labels: Labels
    architecture: Architecture
    kinds: tuple[str, ...]
    multi_label: tuple[str, ...]  # The kinds of which some training defendant has several.
    median_months: tuple[int | None, ...]  # Of the training terms in each class.

    @property
    def max_tokens(self) -> int:
        return self.architecture.max_tokens

    @property
    def heads(self) -> Heads:
        sizes = {"articles": len(self.labels.articles), "charges": len(self.labels.charges), "term": TERM_CLASSES}
        return {kind: Head(sizes[kind], kind in self.multi_label) for kind in self.kinds}

    def to_json(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture.to_json(),
            "max_tokens": self.max_tokens,
            "kinds": list(self.kinds),
            "multi_label": list(self.multi_label),
            "median_months": list(self.median_months),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], architecture: Architecture) -> Self:
        return cls(
            family=saved["family"],
            dataset=saved["dataset"],
            labels=Labels.from_json(saved["labels"]),
            architecture=architecture,
            kinds=tuple(saved["kinds"]),
            multi_label=tuple(saved["multi_label"]),
            median_months=tuple(saved["median_months"]),
        )

    def files(self) -> dict[str, bytes]:
        return self.architecture.files()

    def describe(self) -> dict[str, str]:
        return self.architecture.describe() | {"Reads": f"up to {self.max_tokens:,} tokens for each defendant"}

    def param_shapes(self) -> ParamShapes:
        return param_shapes(self._build, Execution())

    def random_params(self, seed: int) -> dict[str, np.ndarray]:
        return jax.device_get(jax.jit(lambda seed: named_params(self._build(Execution(), seed)))(seed))

    def network(self, params: Params, execution: Execution) -> Network:
        return assemble(params, self._build, execution)

    def bind(self, params: Params, precision: str) -> Model:
        return Classifier(self, params, precision)

    def _build(self, execution: Execution, seed: int = 0) -> Network:
        return self.architecture.network(self.heads, execution, nnx.Rngs(jax.random.key(seed)))
