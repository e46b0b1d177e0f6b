"""How a `quick` model is fitted, stored and loaded: its side of `models/seam.py`."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.cases.labels import Labels
from hrn_jax.config import Config
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.models.fitted import FittedLearner
from hrn_jax.models.quick.config import QuickConfig
from hrn_jax.models.quick.fitting import fit
from hrn_jax.models.quick.model import QuickModel
from hrn_jax.models.seam import Params, ParamShapes


@dataclasses.dataclass(frozen=True)
class QuickSpec:
    """All of a `quick` model but its weights."""

    config: QuickConfig
    labels: Labels
    dataset: str
    family = "quick"

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.config.kinds

    def to_json(self) -> dict[str, Any]:
        return {"quick": self.config.to_json()}

    def files(self) -> dict[str, bytes]:
        return {}

    def describe(self) -> dict[str, str]:
        return {"Model": "Ridge regression on character n-grams, reweighed by the law, and the sentencing stage"}

    def param_shapes(self) -> ParamShapes:
        return {name: jax.ShapeDtypeStruct(*shape) for name, shape in self.config.param_shapes().items()}

    def fit(self, corpus: Corpus) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        return fit(self.config, list(corpus), corpus.source)

    def bind(self, params: Params, precision: str) -> QuickModel:
        return QuickModel(self.config, params)


def new_spec(corpus: Corpus, kinds: Collection[str], dataset: str) -> QuickSpec:
    return QuickSpec(QuickConfig.of(corpus, kinds), corpus.labels, dataset)


def make_learner(config: Config, splits: Splits, dataset: str, resumed: QuickSpec | None) -> FittedLearner:
    if not set(splits.train.labels.kinds) & set(OUTCOME_KINDS):
        raise UserError("The training cases have no articles, charges or terms to learn from.")
    return FittedLearner(resumed or new_spec(splits.train, splits.train.labels.kinds, dataset), splits.train)


def load_spec(saved: Mapping[str, Any], folder: Path) -> QuickSpec:
    return QuickSpec(QuickConfig.from_json(saved["quick"]), Labels.from_json(saved["labels"]), saved["dataset"])
