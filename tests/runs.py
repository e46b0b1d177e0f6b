"""Starts the commands as real processes, and reads what they leave."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

from hrn_jax.config_files import load_config
from hrn_jax.hardware.sharding import make_mesh, sharded_shapes
from hrn_jax.models.families import load_spec
from hrn_jax.storage.checkpoints import restore_newest
from hrn_jax.storage.log_file import read_log
from hrn_jax.storage.trained import without_frozen
from hrn_jax.storage.workdir import Workdir
from hrn_jax.training.plan import Plan

ROOT = Path(__file__).parent.parent
TINY = str(ROOT / "tests/tiny.py")
SAMPLES = ROOT / "tests/cases/samples"
PATIENCE = 300  # Seconds after which a process counts as hung.


def overrides(settings):
    return [f"--config.{setting}" for setting in settings]


def tiny_plan(*settings, config=TINY, ablation=None):
    return Plan.make("tiny", load_config(config, overrides(settings), ablation=ablation))


def training(workdir, *settings, config=TINY):
    return ["train", f"--config={config}", f"--workdir={workdir}", *overrides(settings)]


@contextlib.contextmanager
def started(command, *flags, env=None, **options):
    arguments = [sys.executable, "-m", command if "." in command else f"hrn_jax.{command}", *map(str, flags)]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT}/tests/without_torch"} | (env or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(arguments, env=environment, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def run(command, *flags, status=0, **options):
    with started(command, *flags, **options) as process:
        return finish(process, status)


@contextlib.contextmanager
def two_processes(command, *flags, devices=1):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"]
    env = {"JAX_NUM_CPU_DEVICES": str(devices), "no_proxy": "127.0.0.1"}
    with (
        started(command, *flags, *cluster, "--process_id=0", env=env) as first,
        started(command, *flags, *cluster, "--process_id=1", env=env) as second,
    ):
        yield first, second


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.002)


def metrics(workdir):
    return read_log(Workdir(workdir).metrics)


def losses(workdir):
    return [(line["step"], line["loss"]) for line in metrics(workdir)]


def latest(workdir, folder="checkpoints", part="weights"):
    """The step and arrays of the newest checkpoint, on this process's one device."""
    workdir = Workdir(workdir)
    changing = without_frozen(load_spec(workdir.path).param_shapes())
    checkpoint = restore_newest(workdir.path / folder, {part: sharded_shapes(changing, make_mesh(jax.devices()))})
    return checkpoint.step, jax.device_get(checkpoint.parts[part])


def assert_same_run(found, expected):
    assert losses(found) == losses(expected)
    assert read_log(Workdir(found).validations) == read_log(Workdir(expected).validations)
    for folder in ("checkpoints", "best"):
        np.testing.assert_equal(latest(found, folder), latest(expected, folder))


def snapshot(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name not in (".lock", "libraries.log")
    }


@contextlib.contextmanager
def compilations():
    """The programs that are lowered or compiled meanwhile."""
    events = []

    def listener(event, seconds, **details):
        if event.endswith(("to_mlir_module_duration", "backend_compile_duration")):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def random_weights(backbone, seed=0, scale=0.3):
    """With nothing zero, unlike a fresh model's, so that every path counts."""
    random = np.random.default_rng(seed)
    shapes = backbone.param_shapes().items()
    return {name: np.float32(random.normal(name.endswith("scale"), scale, leaf.shape)) for name, leaf in shapes}
