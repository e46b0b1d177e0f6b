"""The training loop. It reads a step's losses only once the next step is under way, so the device is never idle."""

import contextlib
import math
import os
from collections.abc import Iterator

import jax

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.models.seam import Losses, Update
from hrn_jax.storage.checkpoints import Checkpoint, CheckpointWriter
from hrn_jax.storage.lease import WorkdirLock
from hrn_jax.storage.trained import read_frozen, write_plain_copy
from hrn_jax.storage.workdir import Workdir
from hrn_jax.training.background import BackgroundFit
from hrn_jax.training.logs import Logs
from hrn_jax.training.plan import Plan
from hrn_jax.training.stopping import Stopped, StopRequest
from hrn_jax.training.validation import Validator


class Trainer:
    """Takes any learner from a checkpoint, or from its first state, to its final scores."""

    def __init__(
        self,
        workdir: Workdir,
        plan: Plan,
        checkpoint: Checkpoint | None,
        lock: WorkdirLock | None,
        *,
        profile: range = range(0),
    ) -> None:
        """Only the main process holds the lock."""
        self.workdir, self.learner, self.settings, self.profile = workdir, plan.learner, plan.config.train, profile
        self.plan, self.lock, self.stop = plan, lock, StopRequest()
        if checkpoint:
            self.step, self.state = checkpoint.step, checkpoint.parts
            self.frozen = read_frozen(workdir, plan.spec.param_shapes())
        else:
            self.step, self.state = 0, self.learner.first_state()
            self.frozen = self.state.pop("frozen", {})
        self._background: BackgroundFit | None = None  # From a new run's first step to its first checkpoint.
        self._is_listening = False
        self.logs = Logs(workdir, self.learner, self.settings.log_every, self.step)
        self.validator = Validator(workdir, plan, self.stop, self.step)
        self._unread: list[tuple[int, Update]] = []  # Steps whose losses have not been fetched from the device.

    def run(self) -> None:
        """Raises Stopped if it is asked to stop."""
        steps, minutes = self.settings.save_every, self.settings.save_minutes
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.logs.opened())
            writer = stack.enter_context(
                CheckpointWriter(self.workdir.checkpoints, keep=2, steps=steps, minutes=minutes)
            )
            # A resumed step may have been saved and not validated, or be past the end of a run that was shortened.
            if self.step >= self.learner.steps or (self.step and self.learner.validates_after(self.step)):
                self._validate(writer)
            updates = stack.enter_context(contextlib.closing(self.learner.updates(self.step, self.state)))
            self._train(updates, writer, stack)
        with self.stop.listening():
            self._check_lock()
            write_plain_copy(self.workdir, self.learner.spec.param_shapes())
            self.validator.write_final_scores()

    def _train(self, updates: Iterator[Update], writer: CheckpointWriter, stack: contextlib.ExitStack) -> None:
        profiler = stack.enter_context(contextlib.ExitStack())
        while self.step < self.learner.steps and not self.validator.is_out_of_patience:
            if self.step + 1 == self.profile.start:
                profiler.enter_context(jax.profiler.trace(os.fspath(self.workdir.tensorboard)))
            update = next(updates)
            self.step, self.state = self.step + 1, update.state
            if self.step == 1:  # No sooner, since tracing the step would have to share the interpreter with it.
                self._background = BackgroundFit(self.plan)
            self._unread.append((self.step, update._replace(state={})))
            self._read_losses(keep_latest=1)
            if self.step + 1 == self.profile.stop:
                self._read_losses()
                profiler.close()
            self._save_and_validate(writer, stack)

    def _save_and_validate(self, writer: CheckpointWriter, stack: contextlib.ExitStack) -> None:
        self._check_lock()
        stopping = self.stop.requested_as_of_previous_step()
        validating = self.learner.validates_after(self.step)
        saving = self._is_save_due(writer) or stopping or validating
        if not self._is_listening and (saving or not self._background):  # Until now, a signal ended the run at once.
            stack.enter_context(self.stop.listening())
            self._is_listening = True
        if saving:
            self._read_losses()
            if self._background:
                self.frozen, self._background = self._background.store(self.workdir, self.frozen), None
            self.logs.flush()
            writer.save(self.step, self.state, {})
        if stopping:
            raise Stopped
        if validating:
            self._validate(writer)

    def _is_save_due(self, writer: CheckpointWriter) -> bool:
        """A new run's first checkpoint is due once it can be whole, unless `save_every` asks for one sooner."""
        if self._background:
            return self.step % self.settings.save_every == 0 or self._background.is_done()
        return writer.is_due(self.step)

    def _validate(self, writer: CheckpointWriter) -> None:
        def before_saving() -> None:
            writer.wait()  # Best weights with no checkpoint would look like a run whose checkpoints were deleted.
            self._check_lock()

        self.validator.validate(self.step, self.state["weights"], self.frozen, self.logs, before_saving)
        if self.validator.is_out_of_patience:
            log.info(f"Stopping early: the last {self.settings.patience} validations brought no gain.")

    def _read_losses(self, keep_latest: int = 0) -> None:
        """Fetching a step's losses waits for that step, so the loop leaves the latest step's unread."""
        while len(self._unread) > keep_latest:
            step, update = self._unread.pop(0)
            update = update._replace(losses=jax.device_get(update.losses))
            _check_finite(update.losses, step)
            self.logs.trained(step, update)

    def _check_lock(self) -> None:
        if self.lock:
            self.lock.check()


def _check_finite(losses: Losses, step: int) -> None:
    if not (math.isfinite(losses.total) and math.isfinite(losses.gradient_norm)):
        raise UserError(
            f"The loss or its gradient is not finite at step {step} (loss {losses.total}). The saved checkpoints are "
            "untouched. Lower train.learning_rate in a new --workdir, or try --config.model.precision=float32."
        )
