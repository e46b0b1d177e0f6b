"""All that can be settled before any weights are loaded: the data, the model's spec, the steps."""

import dataclasses
from typing import Any, Self

import jax

from hrn_jax.config import Config, Data
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.splits import Splits, log_summary, multiljp_splits, splits_from_files
from hrn_jax.datasets.synthetic import synthetic_splits
from hrn_jax.models.families import make_learner
from hrn_jax.models.seam import Learner, ModelSpec


@dataclasses.dataclass(frozen=True)
class Plan:
    """One run, as the config and the cases decide it."""

    name: str
    config: Config
    splits: Splits
    learner: Learner

    @classmethod
    def make(cls, name: str, config: Config) -> Self:
        """For a new run."""
        dataset, splits = load_splits(config.data)
        return cls(name, config, splits, make_learner(config, splits, dataset, None))

    @property
    def spec(self) -> ModelSpec:
        return self.learner.spec

    @property
    def held_out(self) -> dict[str, Corpus]:
        splits = {"valid": self.splits.valid, "test": self.splits.test}
        return {split: corpus for split, corpus in splits.items() if corpus is not None}

    @property
    def parameters(self) -> int:
        return _size(self.spec.param_shapes())

    @property
    def disk_bytes(self) -> int:
        """Two checkpoints, the best weights and any frozen ones. A third checkpoint exists while it is written."""
        return 4 * (2 * _size(self.learner.state_shapes()) + self.parameters)


def load_splits(data: Data, *, keep_twins_together: bool = True) -> tuple[str, Splits]:
    """With the data set's name."""
    if data.train:
        options: dict[str, Any] = {"columns": data.columns or "", "keep_twins_together": keep_twins_together}
        dataset, splits = (
            "files",
            splits_from_files(data.train, data.valid, data.test, split_seed=data.split_seed, **options),
        )
    elif data.multiljp or data.dataset == "multiljp":
        dataset, splits = "multiljp", multiljp_splits(data.multiljp)
    else:
        log.info("The cases are synthetic: scores on them say nothing about real cases.")
        dataset, splits = "synthetic", synthetic_splits(data.synthetic_cases)
    log_summary(splits)
    return dataset, splits


def _size(shapes: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))
