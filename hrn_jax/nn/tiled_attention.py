"""The encoder's attention for a CPU: one head of a few paragraphs at a time, so that its weights stay in the cache.

As in FlashAttention, the backward pass recomputes the weights from each row's log-normalizer.
Queries, keys and values are [N, B, M, H]; the relative bias is [N, M, M] or None, and the padding's bias [B, 1, M].
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

_TILE_WEIGHTS = 2**17


def tiled_attention(queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array) -> Array:
    heads, paragraphs, length, size = queries.shape
    most = max(1, _TILE_WEIGHTS // length**2)
    together = max(count for count in range(1, most + 1) if paragraphs % count == 0)
    tiles = (x.reshape(heads, -1, together, length, size) for x in (queries, keys, values))
    return _attention(*tiles, bias, padding.reshape(-1, together, 1, length)).reshape(queries.shape)


@jax.custom_vjp
def _attention(queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array) -> Array:
    return _forward(queries, keys, values, bias, padding)[0]


def _logits(queries: Array, keys: Array, bias: Array | None, padding: Array) -> Array:
    logits = jnp.matmul(queries, keys.mT, preferred_element_type=jnp.float32)
    return logits + padding if bias is None else logits + bias + padding


def _forward(queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array) -> tuple[Array, tuple]:
    def one_head(head: tuple[Any, ...]) -> tuple[Array, Array]:
        bias, *tiles = head

        def one_tile(tile: tuple[Array, ...]) -> tuple[Array, Array]:
            padding, queries, keys, values = tile
            logits = _logits(queries, keys, bias, padding)
            largest = logits.max(axis=-1, keepdims=True)
            weights = jnp.exp(logits - largest)
            total = weights.sum(axis=-1, keepdims=True)
            return (weights.astype(values.dtype) @ values / total).astype(values.dtype), largest + jnp.log(total)

        return jax.lax.map(one_tile, (padding, *tiles))

    attended, normalizer = jax.lax.map(one_head, (bias, queries, keys, values))
    return attended, (padding, bias, queries, keys, values, attended, normalizer)


def _backward(saved: tuple, cotangent: Array) -> tuple[Array | None, ...]:
    padding, *heads = saved

    def one_head(head: tuple[Any, ...]) -> tuple[Array | None, tuple[Array, ...]]:
        bias, *tiles = head

        def one_tile(of_bias: Array | None, tile: tuple[Array, ...]) -> tuple[Array | None, tuple[Array, ...]]:
            padding, queries, keys, values, attended, normalizer, cotangent = tile
            weights = jnp.exp(_logits(queries, keys, bias, padding) - normalizer).astype(values.dtype)
            of_logits = weights * (cotangent @ values.mT - (cotangent * attended).sum(axis=-1, keepdims=True))
            if of_bias is not None:
                of_bias = sum(of_logits, start=of_bias)  # One by one: XLA is slow to sum over a leading axis.
            # The last two stay transposed, or XLA would transpose the far larger weights.
            return of_bias, (of_logits @ keys, queries.mT @ of_logits, cotangent.mT @ weights)

        return jax.lax.scan(one_tile, None if bias is None else jnp.zeros_like(bias), (padding, *tiles))

    of_bias, (of_queries, of_keys, of_values) = jax.lax.map(one_head, (*heads, cotangent))
    return of_queries, of_keys.mT, of_values.mT, of_bias, None


_attention.defvjp(_forward, _backward)
