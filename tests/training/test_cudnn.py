"""The GPU's fused attention without a GPU: JAX's own cuDNN wrapper runs, and only the kernel under it is replaced."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax.interpreters import mlir

from hrn_jax.hardware.devices import GIB, DeviceDescription
from hrn_jax.models.hrn.predict import ChainRunner
from hrn_jax.models.hrn.programs import CompileConfig
from hrn_jax.nn import attention, execution
from hrn_jax.nn.execution import Execution, choose_execution
from tests.runs import tiny_plan
from tests.training.test_step import MESH, gradient_of, steps_for

GPU = DeviceDescription("gpu", compute_capability=8.6, memory=GIB)
pytestmark = pytest.mark.usefixtures("fake_cudnn")


def _attend(queries, keys, values, bias, lengths):
    """XLA's attention, which shares no code with ours. The wrapper passes a missing bias as an empty array."""
    bias = bias if bias.size else None
    return jax.nn.dot_product_attention(queries, keys, values, bias, scale=1.0, key_value_seq_lengths=lengths)


def _forward(queries, keys, values, bias, _, lengths, *unused, is_training, **settings):
    if len(queries) > 2:  # jax 0.12 copies the bias for each paragraph only where a micro-batch has one reading.
        assert len(bias) <= 1
    statistics = jnp.zeros(queries.swapaxes(1, 2).shape[:3])
    return [_attend(queries, keys, values, bias, lengths), statistics][: 1 + is_training]


def _backward(queries, keys, values, bias, _, lengths, *rest, **settings):
    gradients = jax.vjp(lambda *inputs: _attend(*inputs, lengths), queries, keys, values, bias)[1](rest[-1])
    return gradients if bias.size else gradients[:3]


@pytest.fixture
def fake_cudnn(monkeypatch):
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 92900)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda wanted: float(wanted) <= 8.6)
    monkeypatch.setattr(execution, "cudnn_status", execution.CudnnStatus())
    mlir.register_lowering(cudnn._dot_product_attention_fwd_p, mlir.lower_fun(_forward), platform="cpu")
    mlir.register_lowering(cudnn._dot_product_attention_bwd_p, mlir.lower_fun(_backward), platform="cpu")


@pytest.fixture
def plan():
    return tiny_plan("train.micro_batch_tokens=192")


def chosen_kernel(*, has_bias=True):
    return choose_execution("auto", GPU, heads=2, head_size=8, length=16, has_bias=has_bias).kernel


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_sound_cudnn_passes_the_check_of_every_call_that_runs_make(monkeypatch, logged, has_bias):
    calls = set()

    def recorded(queries, keys, values, bias, _, lengths, *unused, is_training, **settings):
        calls.add((len(queries), bool(bias.size), is_training))
        return _forward(queries, keys, values, bias, _, lengths, is_training=is_training)

    mlir.register_lowering(cudnn._dot_product_attention_fwd_p, mlir.lower_fun(recorded), platform="cpu")
    assert (chosen_kernel(has_bias=has_bias), logged()) == ("cudnn", "")
    # Mapping joins the paragraphs to the batch, so the sizes are 1 and 2 unmapped, and 2 and 4 mapped.
    assert calls == {(batch, has_bias, is_training) for batch in (1, 2, 4) for is_training in (True, False)}


def _without_bias_gradient(queries, keys, values, bias, lengths):
    return attention._plain(queries, keys, values, jax.lax.stop_gradient(bias), lengths)


def _nan_when_empty(queries, keys, values, bias, lengths):
    return attention._plain(queries, keys, values, bias, lengths) / (lengths > 0)[:, None, None, None]


def _blind_to_padding_in_a_batch_of_one(queries, keys, values, bias, lengths):
    return attention._plain(queries, keys, values, bias, lengths + keys.shape[2] * (len(queries) == 1))


def _needs_a_bias(queries, keys, values, bias, lengths):
    raise NotImplementedError("no graph without a bias")


@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [
        (_without_bias_gradient, "disagrees with it in: bias gradient"),
        (_nan_when_empty, "output in training"),
        (_blind_to_padding_in_a_batch_of_one, "output in prediction"),
        (_needs_a_bias, "failed: no graph without a bias"),
    ],
)
def test_a_faulty_cudnn_is_replaced_and_its_fault_is_named(monkeypatch, logged, kernel, complaint):
    monkeypatch.setattr(attention, "_cudnn", kernel)
    assert chosen_kernel(has_bias=kernel is not _needs_a_bias) == "plain"
    assert complaint in logged()


def test_the_step_gives_the_plain_gradient_through_jaxs_wrapper(plan):
    fused, plain = (gradient_of(plan, next(steps_for(plan, MESH, one, "bfloat16")))[0] for one in ("cudnn", "plain"))
    for name, expected in plain.items():  # bfloat16 alone gives up to 0.06.
        assert np.linalg.norm(fused[name] - expected) < 0.15 * np.linalg.norm(expected), name


def test_training_and_reading_lower_to_cudnn_calls(plan):
    first, *_, rematerialized = (
        step.trace(plan.learner.state_shapes()) for step in steps_for(plan, MESH, "cudnn", "bfloat16")
    )
    compile_config = CompileConfig(plan.spec.backbone, Execution(dtype="bfloat16", kernel="cudnn"), MESH)
    _, encoder = itertools.islice(ChainRunner(plan.spec, compile_config, GPU).trace_all(), 2)
    for traced in (first, rematerialized, encoder):
        assert "__cudnn$fmhaScaleBiasSoftmax" in traced.lower(lowering_platforms=("cuda",)).as_text()
