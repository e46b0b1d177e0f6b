"""The linear model behind the seam."""

import dataclasses
from collections.abc import Generator, Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.cases.labels import Labels
from hrn_jax.config import Config
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.hardware.sharding import make_mesh, shard, sharded_shapes
from hrn_jax.models.linear.fitting import fit
from hrn_jax.models.linear.model import LinearModel
from hrn_jax.models.linear.outline import Arrays, Outline
from hrn_jax.models.seam import Losses, Params, ParamShapes, TrainState, Update


@dataclasses.dataclass(frozen=True)
class LinearSpec:
    """An outline, with what every family's spec has."""

    outline: Outline
    labels: Labels
    dataset: str
    family = "linear"

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.outline.kinds

    def to_json(self) -> dict[str, Any]:
        return {"outline": self.outline.to_json()}

    def files(self) -> dict[str, bytes]:
        return {}

    def describe(self) -> dict[str, str]:
        return {"Model": f"Ridge regression on the TF-IDF of {self.outline.ngrams:,} hashed character 1- to 3-grams"}

    def param_shapes(self) -> ParamShapes:
        return {name: jax.ShapeDtypeStruct(*shape) for name, shape in self.outline.param_shapes().items()}

    def bind(self, params: Params, precision: str) -> LinearModel:
        return LinearModel(self.outline, params)


class LinearLearner:
    """Its one step is the whole fit, on the host."""

    steps = 1

    def __init__(self, spec: LinearSpec, corpus: Corpus) -> None:
        self.spec, self._corpus, self._mesh = spec, corpus, make_mesh(jax.devices())

    def questions_after(self, step: int) -> int:
        return step * self._corpus.summary.defendants

    def validates_after(self, step: int) -> bool:
        return True

    def state_shapes(self) -> TrainState:
        return sharded_shapes({"weights": self.spec.param_shapes()}, self._mesh)

    def first_state(self) -> TrainState:
        zeros: Arrays = {name: np.zeros(*shape) for name, shape in self.spec.outline.param_shapes().items()}
        return shard({"weights": zeros}, self._mesh)

    def updates(self, step: int, state: TrainState) -> Generator[Update]:
        if step >= self.steps:
            return
        # Every process fits, so that none waits long. Hosts may round differently, so all take the first one's result.
        params, losses = fit(self.spec.outline, self._corpus)
        if jax.process_count() > 1:
            params = multihost_utils.broadcast_one_to_all(params)
        yield Update(shard({"weights": params}, self._mesh), Losses(sum(losses.values()), losses, 0.0), 0.0, 0.0)


def make_learner(config: Config, splits: Splits, dataset: str, resumed: LinearSpec | None) -> LinearLearner:
    labels = splits.train.labels
    if not set(labels.kinds) & set(OUTCOME_KINDS):
        raise UserError("The training cases have no articles, charges or terms to learn from.")
    spec = resumed or LinearSpec(Outline.of(splits.train, labels.kinds), labels, dataset)
    return LinearLearner(spec, splits.train)


def load_spec(saved: Mapping[str, Any], folder: Path) -> LinearSpec:
    return LinearSpec(Outline.from_json(saved["outline"]), Labels.from_json(saved["labels"]), saved["dataset"])
