"""What a run shows and records as it goes: a progress bar, metrics.jsonl, validation.jsonl and TensorBoard events."""

import contextlib
import datetime
import math
import os
import time
from collections.abc import Iterator
from typing import Any

import jax
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from hrn_jax import console
from hrn_jax.files import LocalFolder, local_folder, writing
from hrn_jax.hardware import cluster
from hrn_jax.hardware.devices import peak_flops
from hrn_jax.models.seam import Learner, Update
from hrn_jax.storage.log_file import LogFile
from hrn_jax.storage.workdir import Workdir

_SECONDS_BETWEEN_LINES = 20  # Where there is no terminal for a progress bar.


class EventFile:
    """One start's TensorBoard events. Not `SummaryWriter`, whose thread blocks training for ever once a write fails."""

    def __init__(self, folder: LocalFolder, resumed_step: int) -> None:
        self._folder = folder
        suffix = f".{time.time_ns()}"  # tensorboardX's names tell only seconds apart.
        self._writer = EventsWriter(os.fspath(folder.path / "events"), suffix)
        self._name = next(folder.path.glob(f"*{suffix}")).name
        # This hides what an earlier start logged after the checkpoint.
        self._write([Event(step=resumed_step + 1, session_log=SessionLog(status=SessionLog.START))])

    def add(self, group: str, values: dict[str, Any], step: int) -> None:
        scalars = (scalar(f"{group}/{name}", value) for name, value in values.items() if value is not None)
        self._write([Event(step=step, summary=summary) for summary in scalars])

    def upload(self) -> None:
        with console.warning_on_failure("TensorBoard's events could not be uploaded"):
            self._folder.upload(self._name)

    def close(self) -> None:
        with writing(self._folder.path):
            self._writer.close()

    def _write(self, events: list[Event]) -> None:
        with writing(self._folder.path):
            for event in events:
                event.wall_time = time.time()
                self._writer.write_event(event)
            self._writer.flush()


class Logs:
    """Every process calls it, and only the main one writes. In a bucket, the files are as of the last `flush`."""

    def __init__(self, workdir: Workdir, learner: Learner, log_every: int, resumed_step: int) -> None:
        self.workdir, self.learner, self.log_every = workdir, learner, log_every
        self._resumed_step = self._logged_step = resumed_step
        self._seconds = self._flops = 0.0  # Of the steps since the last logged one.
        self._clock, self._printed = time.monotonic(), -math.inf
        text = TextColumn("{task.description}", markup=False)
        columns = BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), text
        hidden = not console.progress.is_terminal
        self._bar = Progress(*columns, console=console.progress, disable=hidden, redirect_stdout=False)
        self._task = self._bar.add_task("", total=learner.steps, completed=resumed_step)
        self._writes = cluster.is_main_process()

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._writes:
                folder = stack.enter_context(local_folder(self.workdir.path))
                self._metrics = LogFile(folder, self.workdir.metrics.name, self._resumed_step)
                self._validations = LogFile(folder, self.workdir.validations.name, self._resumed_step)
                self._events = EventFile(
                    stack.enter_context(local_folder(self.workdir.tensorboard)), self._resumed_step
                )
                stack.callback(self._events.close)
                stack.enter_context(self._bar)
            yield
            self.flush()  # Not after a failure, which may be that another run has taken the directory over.

    def trained(self, step: int, update: Update) -> None:
        now = time.monotonic()
        self._seconds, self._flops, self._clock = self._seconds + now - self._clock, self._flops + update.flops, now
        self._bar.update(self._task, completed=step)
        if not self._writes or (step % self.log_every and step not in (self._resumed_step + 1, self.learner.steps)):
            return
        by_task = {name: None if math.isnan(loss) else float(loss) for name, loss in update.losses.by_task.items()}
        line = {
            "loss": float(update.losses.total),
            **{f"loss_{name}": loss for name, loss in by_task.items()},
            "questions": self.learner.questions_after(step),
            "learning_rate": update.learning_rate,
            "gradient_norm": float(update.losses.gradient_norm),
        }
        seconds_a_step = self._seconds / (step - self._logged_step)
        line |= self._speed(step)
        if step % self.log_every == 0 or step in (1, self.learner.steps):  # So a resumed log equals an unbroken one.
            self._metrics.add({"step": step} | line)
            self._events.add("train", line, step)
        if step > self._resumed_step + 1 or step == self.learner.steps:  # The first one's time is mostly compiling.
            self._show(step, line, by_task, seconds_a_step)

    def validated(self, step: int, score: float, accuracy: dict[str, float], *, is_best: bool) -> None:
        self._clock = time.monotonic()
        if not self._writes:
            return
        self._validations.add({"step": step, "score": score, "accuracy": accuracy})
        self._validations.upload()
        self._events.add("valid", {"score": score} | {f"{kind}_accuracy": one for kind, one in accuracy.items()}, step)
        shares = ", ".join(f"{kind} {share:.1%}" for kind, share in accuracy.items())
        console.log.info(f"step {step:,} validation accuracy: {shares}{' (best so far)' if is_best else ''}")

    def flush(self) -> None:
        """Comes before each checkpoint, so that a run that resumes from it finds its logs whole."""
        if self._writes:
            self._metrics.upload()
            self._events.upload()
            console.upload_library_log()

    def _speed(self, step: int) -> dict[str, float | None]:
        questions = self.learner.questions_after(step) - self.learner.questions_after(self._logged_step)
        peak = peak_flops(jax.local_devices()[0])
        mfu = self._flops / self._seconds / (peak * jax.local_device_count()) if peak and self._flops else None
        speed = {"questions_per_second": questions / self._seconds, "mfu": mfu}
        self._logged_step, self._seconds, self._flops = step, 0.0, 0.0
        return speed

    def _show(self, step: int, line: dict[str, Any], by_task: dict[str, float | None], seconds_a_step: float) -> None:
        tasks = ", ".join(f"{name[:4]} {loss:.2f}" for name, loss in by_task.items() if loss is not None)
        text = (
            f"loss {line['loss']:.3f}{f' ({tasks})' if tasks else ''}, {line['questions_per_second']:,.1f} questions/s"
        )
        text += f", MFU {line['mfu']:.0%}" if line["mfu"] else ""
        self._bar.update(self._task, description=console.printable(text))
        steps, now = self.learner.steps, time.monotonic()
        if self._bar.disable and (now - self._printed > _SECONDS_BETWEEN_LINES or step == steps):
            left = datetime.timedelta(seconds=round(seconds_a_step * (steps - step)))
            console.log.info(f"step {step:,}/{steps:,}: {text}, {left} left")
            self._printed = now
