"""The GPU's fused path without a GPU: JAX's own cuDNN wrapper runs, and only the kernel under it is replaced."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax.interpreters import mlir

from hrn_jax.models.hrn.generation import Generator
from hrn_jax.models.hrn.programs import Target
from hrn_jax.nn.execution import Execution
from tests.runs import tiny_plan
from tests.training.test_step import MESH, gradient_of, steps_for


def _attend(queries, keys, values, bias, lengths):
    assert bias.shape[0] == 1  # Anything else would be a copy of it for each paragraph.
    return jax.nn.dot_product_attention(queries, keys, values, bias, scale=1.0, key_value_seq_lengths=lengths)


def _forward(queries, keys, values, bias, _, lengths, *unused, is_training, **settings):
    statistics = jnp.zeros(queries.swapaxes(1, 2).shape[:3])
    return [_attend(queries, keys, values, bias, lengths), statistics][: 1 + is_training]


def _backward(queries, keys, values, bias, _, lengths, *rest, **settings):
    return jax.vjp(lambda *inputs: _attend(*inputs, lengths), queries, keys, values, bias)[1](rest[-1])


@pytest.fixture
def plan(monkeypatch):
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 92900)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda wanted: float(wanted) <= 8.6)
    return tiny_plan("train.micro_batch_tokens=192")


def test_the_step_gives_the_plain_gradient_through_jaxs_wrapper(plan):
    mlir.register_lowering(cudnn._dot_product_attention_fwd_p, mlir.lower_fun(_forward), platform="cpu")
    mlir.register_lowering(cudnn._dot_product_attention_bwd_p, mlir.lower_fun(_backward), platform="cpu")
    fused, plain = (gradient_of(plan, next(steps_for(plan, MESH, one, "bfloat16")))[0] for one in ("cudnn", "plain"))
    for name, expected in plain.items():  # bfloat16 alone gives up to 0.06.
        assert np.linalg.norm(fused[name] - expected) < 0.15 * np.linalg.norm(expected), name


def test_training_and_reading_lower_to_cudnn_calls(plan):
    first, *_, rematerialized = (
        step.trace(plan.learner.state_shapes()) for step in steps_for(plan, MESH, "cudnn", "bfloat16")
    )
    target = Target(plan.spec.architecture, Execution(dtype="bfloat16", kernel="cudnn"), MESH)
    for traced in (first, rematerialized, Generator(plan.spec, target, 1024).trace_largest()[0]):
        assert "__cudnn$fmhaScaleBiasSoftmax" in traced.lower(lowering_platforms=("cuda",)).as_text()
