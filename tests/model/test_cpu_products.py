"""A CPU's products and attention, against NumPy and plain attention, and whole networks in bfloat16 against float32."""

import functools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from hrn_jax.hardware.devices import compiler_options
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.models.hrn.backbones import BertBackbone, T5Backbone
from hrn_jax.nn.bert import BertConfig
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.t5 import T5Config
from tests.runs import random_weights

FLOAT32, BFLOAT16 = (Execution(kernel="tiled", rounds_operands=rounds) for rounds in (False, True))
jit = functools.partial(jax.jit, compiler_options=compiler_options(make_mesh(jax.devices())))


def value_and_gradients(function, cotangent, *inputs):
    value, pullback = jax.vjp(function, *inputs)
    return value, *pullback(cotangent)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("execution", "sizes", "is_rounded"),
    [
        (BFLOAT16, (128, 64, 96), True),
        (BFLOAT16, (160, 192, 64), True),
        (BFLOAT16, (129, 64, 64), False),
        (BFLOAT16, (128, 32, 64), False),
        (BFLOAT16, (128, 64, 1), False),
        (BFLOAT16, (64, 64, 64), False),
        (FLOAT32, (128, 64, 96), False),
        (FLOAT32, (131, 7, 24), False),
    ],
)
def test_a_projection_and_its_gradients_are_numpys(execution, sizes, is_rounded):
    rows, inputs, outputs = sizes
    random = np.random.default_rng(sizes)
    arrays = [random.standard_normal(shape, np.float32) for shape in (sizes[::2], (rows, inputs), (inputs, outputs))]
    found = jit(functools.partial(value_and_gradients, execution.project))(*arrays)
    cotangent, x, kernel = (
        one.astype(ml_dtypes.bfloat16 if is_rounded else np.float32).astype(np.float64) for one in arrays
    )
    for ours, expected in zip(found, (x @ kernel, cotangent @ kernel.T, x.T @ cotangent), strict=True):
        assert ours.dtype == np.float32
        assert relative_error(ours, expected) < 2e-4  # A rare tie goes the other way. Rounding itself gives 2e-3.


@pytest.mark.parametrize(
    ("execution", "shape", "errors"),
    [
        (FLOAT32, (3, 2, 96, 64), (0, 1e-5)),
        (BFLOAT16, (3, 2, 96, 64), (1e-4, 0.01)),
        (BFLOAT16, (1, 1, 64, 64), (1e-4, 0.01)),
        (BFLOAT16, (2, 2, 33, 64), (0, 1e-5)),
    ],
)
def test_tiled_attention_and_its_gradients_are_plain_attentions(execution, shape, errors):
    paragraphs, heads, length, size = shape
    random = np.random.default_rng(shape)
    cotangent, queries, keys, values = random.standard_normal((4, *shape), np.float32)
    bias, lengths = random.standard_normal((heads, length, length), np.float32), length - 9 * np.arange(paragraphs)

    def run(execution):
        attend = functools.partial(execution.attend, lengths=lengths)
        return jit(functools.partial(value_and_gradients, attend))(cotangent, queries / size**0.5, keys, values, bias)

    for found, expected in zip(run(execution), run(Execution()), strict=True):
        assert errors[0] <= relative_error(found, expected) < errors[1]


T5 = T5Config(vocab_size=40, d_model=64, d_ff=96, num_heads=1, d_kv=64, num_layers=2, num_decoder_layers=1)
BERT = BertConfig(vocab_size=40, hidden_size=64, num_hidden_layers=1, num_attention_heads=1, intermediate_size=96)
SIZES = {"vocab_size": 40, "output_size": 30, "pooled_tokens": 4, "t5": T5}


@pytest.mark.parametrize(
    ("backbone", "shape"), [(T5Backbone(**SIZES), (1, 1, 128)), (BertBackbone(**SIZES, bert=BERT), (2, 2, 64))]
)
def test_a_networks_gradient_in_bfloat16_follows_float32s(backbone, shape):
    """XLA refuses some bfloat16 products only as they run, and it simplifies most where an axis has one element."""
    random = np.random.default_rng(0)
    paragraphs, tokens = random.integers(1, 40, shape), random.integers(1, 30, (shape[0], 128))
    lengths, dropout = np.full(shape[:2], shape[2] - 5), Dropout(np.arange(shape[0], dtype=np.uint32), 0.1)

    def loss(execution, weights):
        network = backbone.network(weights, execution)
        encoded = network.encode(jnp.asarray(paragraphs), jnp.asarray(lengths), dropout)
        logits = network.score(encoded, tokens, np.ones_like(tokens), np.full_like(tokens, 38), dropout)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[:, ::-1, None], axis=-1).mean()

    weights = {name: weight / 4 if weight.ndim > 2 else weight for name, weight in random_weights(backbone).items()}
    (found, gradient), (expected, expected_gradient) = (
        jit(jax.value_and_grad(functools.partial(loss, execution)))(weights) for execution in (BFLOAT16, FLOAT32)
    )
    assert float(found) == pytest.approx(float(expected), rel=2e-3)
    flat, expected_flat = (np.concatenate([*map(np.ravel, one.values())]) for one in (gradient, expected_gradient))
    assert 1e-4 < relative_error(flat, expected_flat) < 0.03
