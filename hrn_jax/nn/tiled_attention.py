"""The encoder's attention for a CPU: one head of one paragraph at a time, so that its weights stay in the cache.

As in FlashAttention, the backward pass recomputes the weights from each row's log-normalizer.
Queries, keys and values are [N, B, M, H]; the relative bias is [N, M, M] or None, and the padding's bias [B, 1, M].
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap


@jax.custom_vjp
def tiled_attention(queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array) -> Array:
    return _attend(queries, keys, values, bias, padding)[0]


def _logits(queries: Array, keys: Array, bias: Array | None, padding: Array) -> Array:
    logits = jnp.matmul(queries, keys.mT, preferred_element_type=jnp.float32)
    return logits + padding if bias is None else logits + bias + padding


@sequential_vmap
def _attend(queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array) -> tuple[Array, Array]:
    def one_head(arrays: tuple[Array, ...]) -> tuple[Array, Array]:
        queries, keys, values, bias = arrays
        logits = _logits(queries, keys, bias, padding)
        largest = logits.max(axis=-1, keepdims=True)
        weights = jnp.exp(logits - largest)
        total = weights.sum(axis=-1, keepdims=True)
        return (weights.astype(values.dtype) @ values / total).astype(values.dtype), largest + jnp.log(total)

    return jax.lax.map(one_head, (queries, keys, values, bias))


@sequential_vmap
def _gradients(padding: Array, *arrays: Array) -> tuple[Array, ...]:
    def one_head(arrays: tuple[Array, ...]) -> tuple[Array | None, ...]:
        queries, keys, values, bias, attended, normalizer, cotangent = arrays
        weights = jnp.exp(_logits(queries, keys, bias, padding) - normalizer).astype(values.dtype)
        of_logits = weights * (cotangent @ values.mT - (cotangent * attended).sum(axis=-1, keepdims=True))
        return (
            of_logits @ keys,
            of_logits.mT @ queries,
            weights.mT @ cotangent,
            None if bias is None else of_logits.astype(bias.dtype).sum(axis=0),
        )

    return jax.lax.map(one_head, arrays)


def _forward(queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array) -> tuple[Array, tuple]:
    attended, normalizer = _attend(queries, keys, values, bias, padding)
    return attended, (padding, queries, keys, values, bias, attended, normalizer)


def _backward(saved: tuple, cotangent: Array) -> tuple[Array | None, ...]:
    return *_gradients(*saved, cotangent), None


tiled_attention.defvjp(_forward, _backward)
