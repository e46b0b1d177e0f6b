"""The learner of every model that is fitted in one go on the host, with no gradient steps."""

from collections.abc import Generator
from typing import Protocol

import jax
import numpy as np

from hrn_jax.datasets.corpus import Corpus
from hrn_jax.hardware.sharding import from_first_process, make_mesh, shard, sharded_shapes
from hrn_jax.models.seam import Losses, ModelSpec, Params, ScoringModel, TrainState, Update


class FittedSpec(ModelSpec, Protocol):
    """Its module also gives `new_spec(corpus, kinds, dataset)`, for a new run or an ensemble's prior."""

    def fit(self, corpus: Corpus) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """The arrays of `param_shapes`, and each label kind's cross-entropy on held-out cases."""

    def bind(self, params: Params, precision: str) -> ScoringModel: ...


class FittedLearner:
    """Its one step is the whole fit, on the host."""

    steps = 1

    def __init__(self, spec: FittedSpec, corpus: Corpus) -> None:
        self.spec, self._corpus, self._mesh = spec, corpus, make_mesh(jax.devices())

    def questions_after(self, step: int) -> int:
        return step * self._corpus.summary.defendants

    def validates_after(self, step: int) -> bool:
        return True

    def state_shapes(self) -> TrainState:
        return sharded_shapes({"weights": self.spec.param_shapes()}, self._mesh)

    def first_state(self) -> TrainState:
        zeros = {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in self.spec.param_shapes().items()}
        return shard({"weights": zeros}, self._mesh)

    def updates(self, step: int, state: TrainState) -> Generator[Update]:
        if step >= self.steps:
            return
        params, losses = self.spec.fit(self._corpus)
        state = shard({"weights": from_first_process(params)}, self._mesh)
        yield Update(state, Losses(sum(losses.values()), losses, 0.0), 0.0, 0.0)
