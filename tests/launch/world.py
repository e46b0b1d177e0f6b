"""A copy of launch/ in a small checkout, with fakes on the PATH in place of everything that it calls."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

LAUNCH = Path(__file__).parents[2] / "launch"
PATIENCE_SECONDS = 60
# A test runner in the background or under nohup passes on ignored signals, which no shell can trap. A `preexec_fn`
# could restore them too, but it would fork a process that has JAX's threads and gigabytes.
_WITH_DEFAULT_SIGNALS = """
import os, signal, sys
for number in (signal.SIGINT, signal.SIGHUP, signal.SIGPIPE):
    signal.signal(number, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""

AWKWARD_ARGS = [
    '--config.data.train=my cases/王某\'s  "file".jsonl',
    "--config.name=$(touch hacked) `touch hacked` $HOME; * & \\ !x ~",
    "--config.note=two\nlines\n",
    "",
]


class Call(NamedTuple):
    program: str
    args: list[str]
    env: dict[str, str]


class World:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.checkout = root / "my checkout's copy"
        shutil.copytree(LAUNCH, self.checkout / "launch")
        for name in ("hrn_jax/train.py", "configs/base.py", "constraints.txt", "private/cases.jsonl"):
            (self.checkout / name).parent.mkdir(exist_ok=True)
            (self.checkout / name).touch()
        self._write_programs()
        (root / "calls.jsonl").touch()
        self.env = {
            "PATH": os.pathsep.join([str(root / "programs"), os.environ["PATH"]]),
            "HOME": str(root / "home"),
            "FAKE_WORLD": str(root),
            "PYTHON": "python",
        }
        self._started: list[subprocess.Popen[str]] = []
        self.plan()

    def _write_programs(self) -> None:
        (self.root / "programs").mkdir()
        # Imported, not run as a script, so that it is compiled once.
        play = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import fakes; fakes.main(*sys.argv[1:])"
        for name in ("gcloud", "uv", "python", "python3", "sbatch", "srun", "squeue", "scontrol", "nvidia-smi"):
            command = shlex.join([sys.executable, "-IS", "-c", play, name])
            (self.root / "programs" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.root / "programs" / name).chmod(0o755)

    def plan(self, **plan: Any) -> None:
        """Decides what the fakes do.

        train: the outcome of each host's successive runs: an exit status (0 once the list ends), "wait" for a signal,
          "preempt", or die of "SIGTERM" or "SIGKILL".
        dry_run: train's report.
        fail: phrases that make any command line holding them fail.
        hosts: how many the TPU has.
        requests: the outcome of each request for a TPU: its state once out of the queue (ACTIVE once the list ends),
          "refused" at once for lack of capacity, or granted but "unanswered".
        ready: whether a TPU that is PROVISIONING turns ACTIVE.
        cancelled: whether scancel signals the job's shell.
        job_state, seconds_left: what squeue says.
        """
        (self.root / "plan.new").write_text(json.dumps(plan))
        (self.root / "plan.new").replace(self.root / "plan.json")

    def start(self, script: str, *args: str) -> subprocess.Popen[str]:
        """Starts a script in a process group of its own, as a terminal does."""
        process = subprocess.Popen(
            [sys.executable, "-IS", "-c", _WITH_DEFAULT_SIGNALS, self.checkout / "launch" / script, *args],
            cwd=self.checkout,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def run(self, script: str, *args: str) -> subprocess.CompletedProcess[str]:
        return finish(self.start(script, *args))

    def calls(self, program: str | None = None, *words: str) -> list[Call]:
        """The calls of `program`, or of any, that had all of `words` among their arguments."""
        calls = [Call(**json.loads(line)) for line in (self.root / "calls.jsonl").read_text().splitlines()]
        return [call for call in calls if program in (None, call.program) and set(words) <= set(call.args)]

    def trainings(self) -> list[list[str]]:
        """The arguments of each `python -m hrn_jax.train`."""
        return [call.args[2:] for call in self.calls("python", "hrn_jax.train")]

    def waiting_trainers(self) -> list[int]:
        return [int(path.name.removeprefix("waiting-")) for path in self.root.glob("waiting-*")]

    def close(self) -> None:
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        for pid in self.waiting_trainers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)


def finish(process: subprocess.Popen[str]) -> subprocess.CompletedProcess[str]:
    stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def read_until(process: subprocess.Popen[str], phrase: str) -> None:
    assert any(phrase in line for line in process.stderr), f"The script ended without saying {phrase!r}."
