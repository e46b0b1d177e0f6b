"""The choices that only an accelerator meets, on fake devices."""

import dataclasses
import importlib.metadata
import os
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrn_jax.config import Train
from hrn_jax.errors import UserError
from hrn_jax.hardware import devices
from hrn_jax.hardware.devices import GIB, DeviceDescription
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models import gradient
from hrn_jax.models.gradient import GradientLearner, Sampler
from hrn_jax.models.step import ParamGroup, Sums
from hrn_jax.nn import execution
from tests.runs import tiny_plan

GPU = DeviceDescription("gpu", compute_capability=8.6, memory=16 * GIB)
MESH = make_mesh(jax.devices())


@pytest.fixture(autouse=True)
def cudnn_passes_its_check(monkeypatch):
    """test_cudnn.py tests the check itself."""
    monkeypatch.setattr(execution, "cudnn_status", execution.CudnnStatus())
    monkeypatch.setattr(execution, "kernel_errors", lambda *_, **__: {"output": 0.0})


def choose(device, precision="auto"):
    return execution.choose_execution(precision, device, heads=2, head_size=8, length=16, has_bias=True)


@pytest.mark.parametrize(
    ("device", "precision", "expected"),
    [
        (GPU, "auto", ("bfloat16", "cudnn")),
        (GPU, "float32", ("float32", "plain")),
        (DeviceDescription("gpu", compute_capability=7.0), "auto", ("float32", "plain")),
        (DeviceDescription("tpu"), "auto", ("bfloat16", "plain")),
        (DeviceDescription("cpu"), "auto", ("float32", "tiled")),
        (DeviceDescription("cpu", avx512_bf16=True), "auto", ("float32", "tiled")),  # This is prediction's.
        (DeviceDescription("cpu"), "bfloat16", ("bfloat16", "tiled")),
    ],
)
def test_a_device_gets_its_precision_and_kernel(device, precision, expected):
    chosen = choose(device, precision)
    assert (chosen.precision, chosen.kernel) == expected


@pytest.mark.parametrize(
    ("avx512_bf16", "precision", "expected"),
    [(True, "auto", "bfloat16"), (True, "float32", "float32"), (False, "auto", "float32")],
)
def test_a_cpu_trains_in_bfloat16_if_it_has_the_instructions(avx512_bf16, precision, expected):
    device = DeviceDescription("cpu", memory=16 * GIB, avx512_bf16=avx512_bf16)
    step = next(tiny_plan(f"model.precision={precision}").learner.candidate_steps(device, MESH))
    assert step.objective.describe().startswith(expected)


@dataclasses.dataclass
class ToyObjective:
    """Its program compiles with any kernel but those that it is told to fail with."""

    kernel: str
    fails_with: set
    tasks = ("toy",)
    matmul_precision = None

    def describe(self):
        return self.kernel

    def largest_batch(self, devices):
        return np.zeros(devices)

    def accumulate(self, params, batch):
        compile_or_fail(self.kernel, self.fails_with)
        return Sums(params, batch.sum(), batch.sum(), batch, batch)


def compile_or_fail(kernel, fails_with):
    if kernel in fails_with:
        raise jax.errors.JaxRuntimeError(f"INTERNAL: no engine for {kernel}")


def toy_learner(*, step_fails_with=(), validation_fails_with=(), validation_bytes=0):
    """With the list of kernels that its validation was compiled with."""
    validated = []

    def compile_validation():
        compile_or_fail(choose(GPU).kernel, validation_fails_with)
        validated.append(choose(GPU).kernel)
        return validation_bytes

    learner = GradientLearner(
        spec=types.SimpleNamespace(param_shapes=lambda: {"weight": jax.ShapeDtypeStruct((2,), jnp.float32)}),
        settings=Train(),
        sampler=Sampler([1], Train(), by_case=False, seed=0),
        objectives=lambda device, count: [ToyObjective(choose(device).kernel, step_fails_with)],
        group_of=lambda name: ParamGroup(),
        first_params=dict,
        compile_validation=compile_validation,
    )
    return learner, validated


@pytest.mark.parametrize(
    ("failure", "kernel"),
    [({}, "cudnn"), ({"step_fails_with": {"cudnn"}}, "plain"), ({"validation_fails_with": {"cudnn"}}, "plain")],
)
def test_if_any_program_fails_with_cudnn_training_and_validation_both_do_without(logged, failure, kernel):
    learner, validated = toy_learner(**failure)
    step, _ = learner.compile(GPU, MESH)
    assert (step.objective.kernel, validated[-1], choose(GPU).kernel) == (kernel, kernel, kernel)
    assert ("no engine for cudnn" in logged()) == bool(failure)


def test_a_failure_that_is_not_cudnns_is_raised():
    learner, _ = toy_learner(step_fails_with={"cudnn", "plain"})
    with pytest.raises(jax.errors.JaxRuntimeError, match="no engine for plain"):
        learner.compile(GPU, MESH)


def test_cudnn_is_given_up_if_another_process_has(monkeypatch):
    monkeypatch.setattr(execution, "cluster", types.SimpleNamespace(gather=lambda has_failed: [has_failed, True]))
    learner, validated = toy_learner()
    assert (learner.compile(GPU, MESH)[0].objective.kernel, validated) == ("plain", ["plain"])


def test_prediction_does_without_cudnn_if_a_program_fails_with_it(trained, monkeypatch, logged):
    saved = SavedModel.open(trained)
    cases = list(tiny_plan().splits.test)
    expected = saved.predictor("auto").predict_raw(cases)
    bind = type(saved.spec).bind

    def bind_on_a_gpu(*arguments, **options):
        model, kernel = bind(*arguments, **options), choose(GPU).kernel
        if kernel == "cudnn":
            model.predict = lambda *_, **__: compile_or_fail(kernel, {"cudnn"})
        return model

    monkeypatch.setattr(type(saved.spec), "bind", bind_on_a_gpu)
    assert saved.predictor("auto").predict_raw(cases) == expected
    assert "Using plain attention" in logged()


def test_validation_that_cannot_fit_is_refused_before_the_first_step(monkeypatch):
    monkeypatch.setattr(gradient, "total_memory", lambda device: GPU.memory)
    monkeypatch.setattr(os, "environ", {})
    learner, _ = toy_learner(validation_bytes=15 * GIB)
    with pytest.raises(UserError, match=r"Validation needs 15.0 GiB.*chain\.paragraphs.* XLA_CLIENT_MEM_FRACTION=0.9"):
        learner.compile(GPU, MESH)


def test_a_cpu_compiles_validation_only_when_it_needs_it():
    learner, validated = toy_learner()
    learner.compile(DeviceDescription("cpu", memory=GIB), MESH)
    assert validated == []


def test_micro_batches_follow_the_memory_and_the_model():
    def readings(memory, *settings):
        learner = tiny_plan("train.batch_size=200", *settings).learner
        objective = next(iter(learner.objectives(DeviceDescription("tpu", memory=memory), 1)))
        return int(objective.describe().partition("micro-batches of ")[2].partition("×")[0])

    assert 1 <= readings(2**19) < readings(2**21) < readings(GIB)
    assert readings(2**21, "model.scratch.encoder_layers=6") < readings(2**21)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"XLA_CLIENT_MEM_FRACTION": "0.75"}),
        ({"XLA_CLIENT_MEM_FRACTION": "0.9"}, {"XLA_CLIENT_MEM_FRACTION": "0.9"}),
        ({"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}, {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}),
    ],
)
def test_the_gpus_memory_limit_is_fixed_and_the_users_own_is_kept(monkeypatch, before, after):
    monkeypatch.setattr(os, "environ", dict(before))
    devices.fix_gpu_memory_limit()
    assert (os.environ, [devices.memory_fraction_variable()]) == (after, list(after))


def test_a_gpu_that_reports_no_memory_gets_advice():
    gpu = types.SimpleNamespace(platform="gpu", device_kind="RTX 3090", memory_stats=lambda: None)
    with pytest.raises(UserError, match="XLA_PYTHON_CLIENT_ALLOCATOR"):
        devices.total_memory(gpu)


@pytest.mark.parametrize("cudas", [(12,), (12, 13)])
def test_two_installed_cudnns_are_pointed_out(tmp_path, monkeypatch, logged, cudas):
    for cuda in cudas:
        (tmp_path / f"nvidia_cudnn_cu{cuda}-9.0.dist-info").mkdir()
    find = importlib.metadata.distributions
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: find(name=name, path=[str(tmp_path)]))
    devices.warn_of_two_cudnns()
    assert ("overwrite each other" in logged()) == (len(cudas) == 2)


def test_only_a_gpu_compiles_without_triton(monkeypatch):
    assert "xla_gpu_enable_triton_gemm" not in devices.compiler_options(MESH)
    monkeypatch.setattr(devices, "Mesh", types.SimpleNamespace)
    gpus = types.SimpleNamespace(devices=np.array([GPU]))
    options = devices.compiler_options(gpus)
    assert options == {"xla_gpu_enable_triton_gemm": False}
    jax.jit(jnp.negative, compiler_options=options)(1.0)  # XLA refuses an option that it does not know.
