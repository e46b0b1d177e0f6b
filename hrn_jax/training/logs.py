"""What a run shows and records as it goes: a progress bar, metrics.jsonl, validation.jsonl and TensorBoard events."""

import contextlib
import datetime
import json
import math
import os
import time
from collections.abc import Iterator
from typing import Any

import jax
import tensorboardX
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from hrn_jax import console
from hrn_jax.files import Path, is_remote, write_text
from hrn_jax.hardware import cluster
from hrn_jax.hardware.devices import peak_flops
from hrn_jax.storage.workdir import Workdir, read_log
from hrn_jax.training.plan import Plan
from hrn_jax.training.step import Losses

_SECONDS_BETWEEN_LINES = 20  # Where there is no terminal for a progress bar.


class LogFile:
    """JSON Lines that has each step once: lines past the checkpoint being resumed are dropped."""

    def __init__(self, path: Path, resumed_step: int) -> None:
        self.path = path
        self.lines = (
            [line for line in read_log(path) if line["step"] <= resumed_step] if cluster.is_main_process() else []
        )
        self._rewrite()

    def add(self, line: dict[str, Any]) -> None:
        self.lines.append(line)
        if is_remote(self.path):  # A bucket cannot append.
            self._rewrite()
        elif cluster.is_main_process():
            with self.path.open("a") as file:
                file.write(json.dumps(line) + "\n")

    def _rewrite(self) -> None:
        if cluster.is_main_process():
            write_text(self.path, "".join(json.dumps(line) + "\n" for line in self.lines))


class Logs:
    def __init__(self, workdir: Workdir, plan: Plan, resumed_step: int) -> None:
        self.workdir, self.plan = workdir, plan
        self.metrics, self.validations = (
            LogFile(workdir.metrics, resumed_step),
            LogFile(workdir.validations, resumed_step),
        )
        self._first_step = self._logged_step = resumed_step
        self._seconds = self._flops = 0.0  # Of the steps since the last logged one.
        self._started, self._printed = time.monotonic(), -math.inf
        columns = (
            BarColumn(20),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self._bar = Progress(
            *columns, console=console.progress, disable=not console.progress.is_terminal, redirect_stdout=False
        )
        self._task = self._bar.add_task("", total=plan.order.steps, completed=resumed_step)
        self._events: Any = None

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if cluster.is_main_process():
                folder = os.fspath(self.workdir.tensorboard)
                self._events = stack.enter_context(tensorboardX.SummaryWriter(folder, purge_step=self._first_step + 1))
                stack.enter_context(self._bar)
            yield

    def trained(self, step: int, losses: Losses, *, learning_rate: float, seconds: float, flops: float) -> None:
        self._seconds, self._flops = self._seconds + seconds, self._flops + flops
        self._bar.update(self._task, completed=step)
        if step % self.plan.config.train.log_every and step not in (1, self.plan.order.steps):
            return
        tasks = [task.name for task in self.plan.spec.chain.tasks]
        by_task = {name: float(loss) for name, loss in zip(tasks, losses.by_task, strict=True) if not math.isnan(loss)}
        line = {
            "step": step,
            "loss": float(losses.total),
            **{f"loss_{task.name}": by_task.get(task.name) for task in self.plan.config.chain.tasks},
            "questions": self.plan.order.questions_after(step),
            "learning_rate": learning_rate,
            "gradient_norm": float(losses.gradient_norm),
            **self._speed(step),
        }
        self.metrics.add(line)
        self._add_events("train", line, step)
        self._show(line, by_task)

    def validated(self, step: int, score: float, accuracy: dict[str, float], *, is_best: bool) -> None:
        self.validations.add({"step": step, "score": score, "accuracy": accuracy})
        self._add_events(
            "valid", {"score": score} | {f"{kind}_accuracy": share for kind, share in accuracy.items()}, step
        )
        shares = ", ".join(f"{kind} {share:.1%}" for kind, share in accuracy.items())
        console.log.info(f"step {step:,} validation accuracy: {shares}{' (best so far)' if is_best else ''}")

    def _speed(self, step: int) -> dict[str, float | None]:
        questions = self.plan.order.questions_after(step) - self.plan.order.questions_after(self._logged_step)
        peak = peak_flops(jax.local_devices()[0])
        mfu = peak and self._flops / self._seconds / (peak * jax.local_device_count())
        speed = {"questions_per_second": questions / self._seconds, "mfu": mfu}
        self._logged_step, self._seconds, self._flops = step, 0.0, 0.0
        return speed

    def _add_events(self, group: str, values: dict[str, Any], step: int) -> None:
        for name, value in values.items():
            if self._events and value is not None and name != "step":
                self._events.add_scalar(f"{group}/{name}", value, step)

    def _show(self, line: dict[str, Any], by_task: dict[str, float]) -> None:
        text = f"loss {line['loss']:.3f} (" + ", ".join(f"{name[:4]} {loss:.2f}" for name, loss in by_task.items())
        text += f"), {line['questions_per_second']:,.1f} questions/s" + (
            f", MFU {line['mfu']:.0%}" if line["mfu"] else ""
        )
        self._bar.update(self._task, description=text)
        step, steps, now = line["step"], self.plan.order.steps, time.monotonic()
        if self._bar.disable and (now - self._printed > _SECONDS_BETWEEN_LINES or step == steps):
            left = datetime.timedelta(seconds=round((now - self._started) / (step - self._first_step) * (steps - step)))
            console.log.info(f"step {step:,}/{steps:,}: {text}, {left} left")
            self._printed = now
