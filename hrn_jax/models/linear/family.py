"""How a linear model is made, stored and loaded: its side of `models/seam.py`."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import jax

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.cases.labels import Labels
from hrn_jax.config import Config
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.models.fitted import FittedLearner
from hrn_jax.models.linear.config import Arrays, LinearConfig
from hrn_jax.models.linear.fitting import fit
from hrn_jax.models.linear.model import LinearModel
from hrn_jax.models.seam import Params, ParamShapes
from hrn_jax.text.redaction import FEWEST_CASES


@dataclasses.dataclass(frozen=True)
class LinearSpec:
    """All of a linear model but its weights."""

    config: LinearConfig
    labels: Labels
    dataset: str
    family = "linear"

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.config.kinds

    def to_json(self) -> dict[str, Any]:
        return {"outline": self.config.to_json()}

    def files(self) -> dict[str, bytes]:
        return {}

    def describe(self) -> dict[str, str]:
        ngrams = f"up to {self.config.ngrams:,} hashed character 1- to 3-grams"
        return {"Model": f"Ridge regression on the TF-IDF of {ngrams}"}

    def param_shapes(self) -> ParamShapes:
        return {name: jax.ShapeDtypeStruct(*shape) for name, shape in self.config.param_shapes().items()}

    def fit(self, corpus: Corpus) -> tuple[Arrays, dict[str, float]]:
        params, losses = fit(self.config, corpus)
        if not params["ngrams.idf"].any():
            log.warning(
                f"No n-gram is in {FEWEST_CASES} different training cases, and rarer ones would give the cases away. "
                "So the linear model learns little more than how common each label is. Give it more cases."
            )
        return params, losses

    def bind(self, params: Params, precision: str) -> LinearModel:
        return LinearModel(self.config, params)


def new_spec(corpus: Corpus, kinds: Collection[str], dataset: str) -> LinearSpec:
    return LinearSpec(LinearConfig.of(corpus, kinds), corpus.labels, dataset)


def make_learner(config: Config, splits: Splits, dataset: str, resumed: LinearSpec | None) -> FittedLearner:
    if not set(splits.train.labels.kinds) & set(OUTCOME_KINDS):
        raise UserError("The training cases have no articles, charges or terms to learn from.")
    spec = resumed or new_spec(splits.train, splits.train.labels.kinds, dataset)
    return FittedLearner(spec, splits.train)


def load_spec(saved: Mapping[str, Any], folder: Path) -> LinearSpec:
    return LinearSpec(LinearConfig.from_json(saved["outline"]), Labels.from_json(saved["labels"]), saved["dataset"])
