"""One update as one jitted program: every task, all micro-batches, and the optimizer."""

import dataclasses
from typing import Any

import jax
import optax
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED, sharded_shapes, shardings_of, specs_for, sum_over_devices
from hrn_jax.models.objective import Objective, Sums
from hrn_jax.models.optimizer import AdamW, Rates
from hrn_jax.models.seam import Losses, Params, TrainState

# XLA's Triton kernels cannot be tiled for every size of micro-batch, and cuBLAS takes any.
_GPU_OPTIONS = {"xla_gpu_enable_triton_gemm": False}


@dataclasses.dataclass(frozen=True, eq=False)
class TrainStep:
    """An objective and an optimizer on a mesh."""

    objective: Objective
    optimizer: AdamW
    mesh: Mesh | AbstractMesh

    def __call__(self, state: TrainState, batch: Any, rates: Rates) -> tuple[TrainState, Losses]:
        gradient, losses = self.gradient(state["weights"], batch)
        return self.optimizer.update(state, gradient, rates), losses

    def gradient(self, params: Params, batch: Any) -> tuple[Params, Losses]:
        """Devices exchange arrays twice: the weights are gathered, and the gradient is summed and split again.

        In between each works through its own share, so they need not agree on shapes or counts.
        """
        replicated: Any = REPLICATED
        split = Sums(specs_for(params, self.mesh), replicated, replicated, replicated, replicated)

        @jax.shard_map(mesh=self.mesh, in_specs=(REPLICATED, BY_DEVICE), out_specs=split, check_vma=False)
        def over_devices(params: Params, batch: Any) -> Sums:
            return sum_over_devices(self.objective.accumulate(params, batch), self.mesh.size)

        with jax.default_matmul_precision(self.objective.matmul_precision):
            sums = over_devices(params, batch)
        gradient = jax.tree.map(lambda array: array / sums.divisor, sums.gradient)
        by_task = dict(zip(self.objective.tasks, sums.task_losses / sums.task_counts, strict=True))
        return gradient, Losses(sums.loss / sums.divisor, by_task, optax.tree.norm(gradient))

    def trace(self, state_shapes: TrainState, batch: Any = None) -> jax.stages.Traced:
        """For a batch of all the devices; by default, the largest."""
        batch = self.objective.largest_batch(self.mesh.size) if batch is None else batch
        replicated = jax.NamedSharding(self.mesh, REPLICATED)
        on_gpu = isinstance(self.mesh, Mesh) and self.mesh.devices.flat[0].platform == "gpu"
        jitted = jax.jit(
            self.__call__,
            donate_argnums=0,
            out_shardings=(shardings_of(state_shapes), replicated),
            compiler_options=_GPU_OPTIONS if on_gpu else None,
        )
        return jitted.trace(state_shapes, sharded_shapes(batch, self.mesh, BY_DEVICE), Rates(0.0, 0.0, 0.0))
