"""Attention as T5 defines it, with no 1/√d, and the kernels that compute it for the encoder."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.nn.tiled_attention import tiled_attention

Kernel = Literal["plain", "tiled", "cudnn"]
MASK_VALUE = -1e30  # Finite, so that a query with nothing to see gives no NaN.


def attend(queries: Array, keys: Array, values: Array, bias: Array) -> Array:
    """[..., T, H], [..., S, H] twice, and a bias [..., T, S] that is MASK_VALUE where a key may not be seen."""
    logits = jnp.matmul(queries, keys.mT, preferred_element_type=jnp.float32)
    return jax.nn.softmax(logits + bias).astype(values.dtype) @ values


def attend_to_source(queries: Array, keys: Array, values: Array, padding: Array) -> tuple[Array, Array]:
    """A few queries [B, N, T, H] on many keys [B, N, S, H] and values [B, N, H, S]. Also gives weights [B, T, S].

    Both products have their large operand first: a CPU repacks the second one, which would be most of the work.
    """
    logits = jnp.matmul(keys, queries.mT, preferred_element_type=jnp.float32) + padding[:, None, :, None]
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits).max(axis=-2, keepdims=True))
    total = weights.sum(axis=-2, keepdims=True)
    attended = jnp.matmul(values, weights.astype(values.dtype), preferred_element_type=jnp.float32) / total
    over_heads = functools.reduce(jnp.add, jnp.unstack(weights / total, axis=1))  # A CPU is slow to sum this axis.
    return attended.mT.astype(values.dtype), over_heads.mT


def hide_padding(lengths: Array, size: int) -> Array:
    """[...] -> a bias [..., size]."""
    return jnp.where(jnp.arange(size) < lengths[..., None], 0.0, MASK_VALUE)


def encoder_attention(
    kernel: Kernel, queries: Array, keys: Array, values: Array, bias: Array | None, lengths: Array
) -> Array:
    """[B, N, M, H] three times, the relative bias [N, M, M] or None, and lengths [B]. Padded rows are finite."""
    return {"plain": _plain, "tiled": _tiled, "cudnn": _cudnn}[kernel](queries, keys, values, bias, lengths)


@jax.checkpoint  # The [M, M] weights would otherwise be most of a step's memory.
def _plain(queries: Array, keys: Array, values: Array, bias: Array | None, lengths: Array) -> Array:
    padding = hide_padding(lengths, keys.shape[2])[:, None, None, :]
    return attend(queries, keys, values, padding if bias is None else bias + padding)


def _tiled(queries: Array, keys: Array, values: Array, bias: Array | None, lengths: Array) -> Array:
    padding = hide_padding(lengths, keys.shape[2])[:, None, :]
    queries, keys, values = (x.swapaxes(0, 1) for x in (queries, keys, values))
    return tiled_attention(queries, keys, values, bias, padding).swapaxes(0, 1)


def _cudnn(queries: Array, keys: Array, values: Array, bias: Array | None, lengths: Array) -> Array:
    lengths = jnp.maximum(lengths, 1)  # A row with no keys is a known source of NaN.
    attended = jax.nn.dot_product_attention(
        queries.swapaxes(1, 2),
        keys.swapaxes(1, 2),
        values.swapaxes(1, 2),
        bias=None if bias is None else bias[None].astype(queries.dtype),
        scale=1.0,
        query_seq_lengths=lengths,  # Left out, these would not be mapped with the rest under vmap.
        key_value_seq_lengths=lengths,
        implementation="cudnn",
    )
    is_real = jnp.arange(queries.shape[2]) < lengths[:, None]
    return jnp.where(is_real[:, None, :, None], attended.swapaxes(1, 2), 0)
