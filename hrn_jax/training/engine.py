"""A plan made ready for the devices at hand: the compiled step, its batches and its first state."""

import time

import jax

from hrn_jax.console import log
from hrn_jax.hardware.devices import GIB, is_cpu, memory_needed, total_memory, use_compilation_cache
from hrn_jax.hardware.sharding import make_mesh, shard, shardings_of
from hrn_jax.inference.predictor import local_generator
from hrn_jax.models.hrn.batches import Batches
from hrn_jax.nn.execution import choose_execution
from hrn_jax.training.fitting import USABLE_SHARE, candidate_steps, compile_to_fit, too_large
from hrn_jax.training.optimizer import State
from hrn_jax.training.plan import Plan


class Engine:
    def __init__(self, plan: Plan) -> None:
        use_compilation_cache()
        config, spec, device = plan.config, plan.spec, jax.local_devices()[0]
        self.plan, self.mesh = plan, make_mesh(jax.devices())
        self.execution = choose_execution(
            spec.architecture, spec.chain.paragraph_tokens, config.model.precision, device
        )
        log.info(f"Compiling for {self.mesh.size} × {device.device_kind}, in {self.execution.dtype}.")
        started = time.perf_counter()
        steps = candidate_steps(plan, self.execution, self.mesh, on_cpu=is_cpu(device))
        self.step, self.compiled = compile_to_fit(steps, total_memory(device))
        if plan.held_out and not is_cpu(device):
            self._check_validation_fits(total_memory(device))
        self._describe(time.perf_counter() - started)
        self.batch_shapes = self.step.batch_shapes()
        self.batches = Batches(
            spec=spec,
            examples=plan.examples,
            order=plan.order,
            layout=self.step.objective.layout,
            seed=config.seed,
            token_dropout=config.train.token_dropout,
            local_devices=jax.local_device_count(),
            process=jax.process_index(),
            processes=jax.process_count(),
        )

    def start(self) -> State:
        weights = shard(self.plan.origin.weights(self.plan.spec, self.plan.config.seed), self.mesh)
        start = jax.jit(
            self.step.optimizer.start, donate_argnums=0, out_shardings=shardings_of(self.step.state_shapes())
        )
        return start(weights)

    def _check_validation_fits(self, memory: int) -> None:
        """Now, and not after the first epoch. The training state stays on the device meanwhile."""
        state = 3 * 4 * self.plan.parameters // self.mesh.size
        needed = state + local_generator(self.plan.spec, self.execution).most_memory()
        if needed > USABLE_SHARE * memory:
            raise too_large("Validation", needed, memory)

    def _describe(self, seconds: float) -> None:
        objective = self.step.objective
        shapes = ", ".join(
            f"{size}×{shape.paragraphs}×{shape.tokens}" for shape, size in objective.layout.micro_batches
        )
        log.info(
            f"Compiled in {seconds:.0f} s. Micro-batches: {shapes}"
            f"{', rematerialized' if objective.execution.rematerialize else ''}. "
            f"A step needs {memory_needed(self.compiled) / GIB:.1f} GiB of each device."
        )
