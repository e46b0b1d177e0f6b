"""One update as one jitted program: every task, all micro-batches, and the optimizer."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED, sharded_shapes, shardings_of, specs_for, sum_over_devices
from hrn_jax.models.hrn.fusion import Params, param_shapes
from hrn_jax.models.hrn.layout import Batch
from hrn_jax.models.hrn.objective import Objective, Sums
from hrn_jax.training.optimizer import AdamW, Rates, State


class Losses(NamedTuple):
    total: Array
    by_task: Array  # The mean cross-entropy of an answer token; NaN for a task that the batch lacks.
    gradient_norm: Array


@dataclasses.dataclass(frozen=True)
class TrainStep:
    objective: Objective
    optimizer: AdamW
    mesh: Mesh | AbstractMesh

    def __call__(self, state: State, batch: Batch, rates: Rates) -> tuple[State, Losses]:
        gradient, losses = self.gradient(state.weights, batch)
        return self.optimizer.update(state, gradient, rates), losses

    def gradient(self, weights: Params, batch: Batch) -> tuple[Params, Losses]:
        """Devices exchange arrays twice: the weights are gathered, and the gradient is summed and split again.

        In between each works through its own readings, so they need not agree on shapes or counts.
        """
        split = Sums(specs_for(weights, self.mesh), REPLICATED, REPLICATED)  # type: ignore[arg-type]

        @jax.shard_map(mesh=self.mesh, in_specs=(REPLICATED, BY_DEVICE), out_specs=split, check_vma=False)
        def over_devices(weights: Params, batch: Batch) -> Sums:
            return sum_over_devices(self.objective.accumulate(weights, batch), self.mesh.size)

        with jax.default_matmul_precision(self.objective.execution.matmul_precision):
            sums = over_devices(weights, batch)
        tokens = sums.tokens.sum()
        gradient = jax.tree.map(lambda array: array / tokens, sums.gradient)
        total = (sums.cross_entropy * jnp.array(self.objective.task_weights)).sum() / tokens
        return gradient, Losses(total, sums.cross_entropy / sums.tokens, optax.tree.norm(gradient))

    def state_shapes(self) -> State:
        state = jax.eval_shape(self.optimizer.start, param_shapes(self.objective.architecture))
        return sharded_shapes(state, self.mesh)

    def batch_shapes(self) -> Batch:
        return sharded_shapes(self.objective.layout.empty_batch(self.mesh.size), self.mesh, BY_DEVICE)

    def trace(self) -> jax.stages.Traced:
        state = self.state_shapes()
        replicated = jax.NamedSharding(self.mesh, REPLICATED)
        jitted = jax.jit(self.__call__, donate_argnums=0, out_shardings=(shardings_of(state), replicated))
        return jitted.trace(state, self.batch_shapes(), Rates(0.0, 0.0))
