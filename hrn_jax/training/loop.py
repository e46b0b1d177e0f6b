"""The training loop."""

import contextlib
import math
import os
import time
from collections.abc import Iterator

import jax

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.hardware import cluster
from hrn_jax.models.hrn.batches import to_devices
from hrn_jax.storage.checkpoints import Checkpoints
from hrn_jax.storage.workdir import Workdir
from hrn_jax.training.engine import Engine
from hrn_jax.training.logs import Logs
from hrn_jax.training.optimizer import State, rates_at
from hrn_jax.training.plan import Plan
from hrn_jax.training.step import Losses
from hrn_jax.training.stopping import Stopped, StopRequest
from hrn_jax.training.validation import Validator


class Trainer:
    def __init__(self, workdir: Workdir, plan: Plan, *, profile: range = range(0)) -> None:
        self.workdir, self.plan, self.profile = workdir, plan, profile
        self.engine = Engine(plan)
        self.stop = StopRequest()
        self.checkpoints = Checkpoints(workdir.checkpoints)
        shapes = self.engine.step.state_shapes()
        self.validator = Validator(workdir, plan, self.engine.execution, self.stop, shapes.weights)
        self.step, self.state = self._restore_or_start(shapes)
        self.logs = Logs(workdir, plan, self.step)

    def run(self) -> None:
        """Raises Stopped if it is asked to stop."""
        with self.stop.listening():
            with self.logs.opened():
                self._finish_interrupted_validation()
                self._train()
            self.validator.write_final_scores()

    def _train(self) -> None:
        order, settings = self.plan.order, self.plan.config.train
        saved_at = time.monotonic()
        with contextlib.closing(self.engine.batches.after(self.step)) as shares, contextlib.ExitStack() as profiler:
            for step in range(self.step + 1, order.steps + 1):
                if step == self.profile.start:
                    profiler.enter_context(jax.profiler.trace(os.fspath(self.workdir.tensorboard)))
                self._update(step, shares)
                if step + 1 == self.profile.stop:
                    profiler.close()
                stopping, validating = self.stop.agreed(), order.validates_after(step)
                overdue = cluster.any_process(time.monotonic() - saved_at > 60 * settings.save_minutes)
                if stopping or validating or overdue or step % settings.save_every == 0:
                    self.checkpoints.save(step, self.state.to_parts(), {}, keep=2)
                    saved_at = time.monotonic()
                if stopping:
                    raise Stopped
                if validating:
                    self.validator.validate(step, self.state.weights, self.logs)

    def _update(self, step: int, shares: Iterator) -> None:
        started = time.perf_counter()
        batch, flops = next(shares)
        rates = rates_at(step, self.plan.order.steps, self.plan.config.train)
        self.state, losses = self.engine.compiled(self.state, to_devices(batch, self.engine.batch_shapes), rates)
        losses = jax.device_get(losses)
        _check_finite(losses, step)
        self.step = step
        self.logs.trained(step, losses, learning_rate=rates.general, seconds=time.perf_counter() - started, flops=flops)

    def _restore_or_start(self, shapes: State) -> tuple[int, State]:
        if checkpoint := self.checkpoints.restore(shapes.to_parts()):
            log.info(f"Resuming after step {checkpoint.step:,}.")
            return checkpoint.step, State.from_parts(checkpoint.parts)
        if self.checkpoints.steps():
            raise UserError(
                f"No checkpoint in {self.workdir.checkpoints} is intact. Remove that folder to start again."
            )
        return 0, self.engine.start()

    def _finish_interrupted_validation(self) -> None:
        recorded = cluster.any_process(any(line["step"] == self.step for line in self.logs.validations.lines))
        if self.step and self.plan.order.validates_after(self.step) and not recorded:
            self.validator.validate(self.step, self.state.weights, self.logs)


def _check_finite(losses: Losses, step: int) -> None:
    if not (math.isfinite(losses.total) and math.isfinite(losses.gradient_norm)):
        raise UserError(
            f"The loss or its gradient is not finite at step {step} (loss {losses.total}). The saved checkpoints are "
            "untouched. Lower train.learning_rate in a new --workdir, or try --config.model.precision=float32."
        )
