"""The learner of every network: AdamW on an objective, compiled to fit the devices at hand."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import grain
import jax
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.config import Train
from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.hardware.devices import GIB, memory_needed, total_memory
from hrn_jax.hardware.sharding import BY_DEVICE, make_mesh, shard, sharded_shapes, shardings_of
from hrn_jax.models.objective import Objective, ParamGroup, Placement
from hrn_jax.models.optimizer import AdamW, rates_at
from hrn_jax.models.sampler import Sampler
from hrn_jax.models.seam import ModelSpec, TrainState, Update
from hrn_jax.models.step import TrainStep
from hrn_jax.storage.trained import FROZEN, without_frozen
from hrn_jax.storage.weight_files import HostParams

USABLE_SHARE = 0.9  # Of a device's memory. The rest is for kernels' workspace and fragmentation.


@dataclasses.dataclass(kw_only=True)
class GradientLearner:
    """Trains any network, given its objective, its parameter groups and its first weights."""

    spec: ModelSpec
    settings: Train
    sampler: Sampler
    # For one device and the number of them: ways to compute the same update, each in less memory than the one before.
    objectives: Callable[[Any, int], Iterable[Objective]]
    group_of: Callable[[str], ParamGroup]
    first_params: Callable[[], HostParams]
    # The bytes that validation needs on one device, if they can be known.
    validation_memory: Callable[[], int] | None = None

    @property
    def steps(self) -> int:
        return self.sampler.steps

    @property
    def optimizer(self) -> AdamW:
        return AdamW(self.settings.clip_norm, self.settings.weight_decay, self.group_of)

    def questions_after(self, step: int) -> int:
        return self.sampler.questions_after(step)

    def validates_after(self, step: int) -> bool:
        return self.sampler.validates_after(step)

    def state_shapes(self, mesh: Mesh | AbstractMesh | None = None) -> TrainState:
        trained = without_frozen(self.spec.param_shapes())
        return sharded_shapes(jax.eval_shape(self.optimizer.start, trained), mesh or make_mesh(jax.devices()))

    def first_state(self) -> TrainState:
        params = shard(self.first_params(), make_mesh(jax.devices()))
        frozen = {name: params.pop(name) for name in list(params) if name.startswith(FROZEN)}
        start = jax.jit(self.optimizer.start, donate_argnums=0, out_shardings=shardings_of(self.state_shapes()))
        return start(params) | ({"frozen": frozen} if frozen else {})

    def candidate_steps(self, device: Any, mesh: Mesh | AbstractMesh) -> Iterator[TrainStep]:
        return (TrainStep(objective, self.optimizer, mesh) for objective in self.objectives(device, mesh.size))

    def updates(self, step: int, state: TrainState) -> Generator[Update]:
        """No update is waited for, so the next batch is prepared and sent while the device works."""
        mesh, shapes = make_mesh(jax.devices()), self.state_shapes()
        train_step, largest = self._compile(mesh, shapes)
        programs = {_signature(largest.args_info[0][1]): largest}
        with contextlib.closing(self._local_batches(train_step.objective, after=step)) as batches:
            for number, (arrays, flops) in enumerate(batches, step + 1):
                batch = _to_devices(arrays, mesh)
                if (signature := _signature(batch)) not in programs:
                    programs[signature] = train_step.trace(shapes, batch).lower().compile()
                rates = rates_at(number, self.steps, self.settings)
                state, losses = programs[signature](state, batch, rates)
                yield Update(state, losses, rates.general, flops)

    def _local_batches(self, objective: Objective, *, after: int) -> Any:
        placement = Placement(jax.local_device_count(), jax.process_index(), jax.process_count())
        steps = grain.MapDataset.range(after + 1, self.steps + 1)
        batches = steps.map(functools.partial(objective.local_batch, placement=placement))
        return iter(batches.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)))

    def _compile(self, mesh: Mesh, shapes: TrainState) -> tuple[TrainStep, jax.stages.Compiled]:
        device, started = jax.local_devices()[0], time.perf_counter()
        log.info(f"Compiling for {mesh.size} × {device.device_kind}.")
        train_step, compiled = compile_to_fit(self.candidate_steps(device, mesh), shapes, total_memory(device))
        log.info(
            f"Compiled in {time.perf_counter() - started:.0f} s: {train_step.objective.describe()}. "
            f"A step needs {memory_needed(compiled) / GIB:.1f} GiB of each device."
        )
        if self.validation_memory:  # Now, and not after the first epoch. The state stays on the device meanwhile.
            needed = sum(leaf.size * 4 for leaf in jax.tree.leaves(shapes)) // mesh.size + self.validation_memory()
            if needed > USABLE_SHARE * total_memory(device):
                raise _too_large(f"Validation needs {needed / GIB:.1f} GiB", total_memory(device))
        return train_step, compiled


def compile_to_fit(
    steps: Iterable[TrainStep], state_shapes: TrainState, memory: int, options: Any = None
) -> tuple[TrainStep, jax.stages.Compiled]:
    """The first step that fits with its largest batch, so no later batch can run out of memory."""
    problem = "Training needs more than the compiler can place"
    for step in steps:
        try:
            compiled = step.trace(state_shapes).lower().compile(options)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):  # How a TPU's compiler says that a program does not fit.
                raise
            continue
        if (needed := memory_needed(compiled)) <= USABLE_SHARE * memory:
            return step, compiled
        problem = f"Training in the smallest micro-batches needs {needed / GIB:.1f} GiB"
    raise _too_large(problem, memory)


def _too_large(problem: str, memory: int) -> UserError:
    return UserError(
        f"{problem}, and JAX has {memory / GIB:.1f} GiB of this device. Read less of each fact (chain.paragraphs, "
        "model.classifier.max_tokens), use a smaller model, or on a GPU raise XLA_PYTHON_CLIENT_MEM_FRACTION from 0.75."
    )


def _to_devices(arrays: Any, mesh: Mesh) -> Any:
    """The global batch, from every process's share."""
    return jax.make_array_from_process_local_data(jax.NamedSharding(mesh, BY_DEVICE), arrays)


def _signature(batch: Any) -> tuple:
    return tuple(array.shape for array in jax.tree.leaves(batch))
