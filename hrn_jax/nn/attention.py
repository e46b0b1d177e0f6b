"""Attention as T5 defines it, with no 1/√d, and its encoder's kernels; then a causal language model's."""

import functools
import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.nn.cpu_products import cpu_matmul, transposed

Kernel = Literal["plain", "tiled", "cudnn"]
MASK_VALUE = -1e30  # Finite, so that a query with nothing to see gives no NaN.
# Attention weights that a CPU computes at a time: enough for its threads, and within its cache. By whether it rounds.
_TILE_WEIGHTS = {False: 2**21, True: 2**19}
# More blocks skip more masked keys and suit a CPU's cache, but each is compiled apart, which is slow for a GPU.
_CAUSAL_BLOCKS, _SMALLEST_BLOCK = {"tiled": 8, "plain": 3}, 128


class KeysAndValues(NamedTuple):
    """What some queries attend to."""

    keys: Array
    values: Array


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


def attend_to_encodings(queries: Array, encodings: Array, padding: Array, kept: Array) -> tuple[Array, Array]:
    """Queries [B, N, T, D] on encodings [B, S, D] that are every head's keys and values. Also gives weights [B, T, S].

    `kept` [B, N, S] is dropout's factor for each value.
    """
    rows = jax.lax.collapse(queries, 1, 3)
    logits = transposed(jnp.matmul(encodings, rows.mT, preferred_element_type=jnp.float32))  # The large operand first.
    weights = jax.nn.softmax(logits + padding[:, None]).reshape(*queries.shape[:3], -1)
    attended = jax.lax.collapse(weights * kept[:, :, None], 1, 3).astype(encodings.dtype) @ encodings
    return attended.reshape(queries.shape), functools.reduce(jnp.add, jnp.unstack(weights, axis=1))


def hide_padding(lengths: Array, size: int) -> Array:
    """From lengths [...], a bias [..., size] that masks the positions past each length."""
    return jnp.where(jnp.arange(size) < lengths[..., None], 0.0, MASK_VALUE)


def encoder_attention(
    kernel: Kernel,
    queries: Array,
    keys: Array,
    values: Array,
    bias: Array | None,
    lengths: Array,
    *,
    rounded: bool = False,
) -> Array:
    """[B, N, M, H] three times, the relative bias [N, M, M] or None, and lengths [B]. Padded rows are finite."""
    kernels: dict[Kernel, Any] = {"plain": _plain, "tiled": functools.partial(_tiled, rounded), "cudnn": _cudnn}
    return kernels[kernel](queries, keys, values, bias, lengths)


@jax.checkpoint  # The [M, M] weights would otherwise be most of a step's memory.
def _plain(queries: Array, keys: Array, values: Array, bias: Array | None, lengths: Array) -> Array:
    padding = hide_padding(lengths, keys.shape[2])[:, None, None, :]
    return attend(queries, keys, values, padding if bias is None else bias + padding)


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


def _tiled(rounded: bool, queries: Array, keys: Array, values: Array, bias: Array | None, lengths: Array) -> Array:
    """For a CPU: one head of a few paragraphs at a time, so that its weights stay in the cache.

    As in FlashAttention, the backward pass recomputes the weights from each row's log-normalizer.
    """
    paragraphs, heads, length, size = queries.shape
    most = max(1, _TILE_WEIGHTS[rounded] // length**2)
    per_tile = max(count for count in range(1, most + 1) if paragraphs % count == 0)
    tiles = (x.swapaxes(0, 1).reshape(heads, -1, per_tile, length, size) for x in (queries, keys, values))
    padding = hide_padding(lengths, length).reshape(-1, per_tile, 1, length)
    return _attend_by_tile(rounded, *tiles, bias, padding).reshape(heads, paragraphs, length, size).swapaxes(0, 1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend_by_tile(
    rounded: bool, queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array
) -> Array:
    """Queries, keys and values [N, tiles, paragraphs, M, H], and the padding's bias [tiles, paragraphs, 1, M]."""
    return _tiled_forward(rounded, queries, keys, values, bias, padding)[0]


def _logits(rounded: bool, queries: Array, keys: Array, bias: Array | None, padding: Array) -> Array:
    logits = cpu_matmul(queries, transposed(keys), rounded=rounded)
    return logits + padding if bias is None else logits + bias + padding


def _tiled_forward(
    rounded: bool, queries: Array, keys: Array, values: Array, bias: Array | None, padding: Array
) -> tuple[Array, tuple]:
    def one_head(head: tuple[Any, ...]) -> tuple[Array, Array]:
        bias, *tiles = head

        def one_tile(tile: tuple[Array, ...]) -> tuple[Array, Array]:
            padding, queries, keys, values = tile
            logits = _logits(rounded, queries, keys, bias, padding)
            largest = logits.max(axis=-1, keepdims=True)
            weights = jnp.exp(logits - largest)
            total = weights.sum(axis=-1, keepdims=True)
            return cpu_matmul(weights, values, rounded=rounded) / total, largest + jnp.log(total)

        return jax.lax.map(one_tile, (padding, *tiles))

    attended, normalizer = jax.lax.map(one_head, (bias, queries, keys, values))
    return attended, (padding, attended, bias, queries, keys, values, normalizer)


def _tiled_backward(rounded: bool, saved: tuple, cotangent: Array) -> tuple[Array | None, ...]:
    padding, attended, *heads = saved
    # Each row's mean gradient of its weights. As a product: with `sum`, XLA transposes both arrays far more slowly.
    mean_grad = (cotangent * attended) @ jnp.ones((attended.shape[-1], 1))
    matmul = functools.partial(cpu_matmul, rounded=rounded)

    def one_head(head: tuple[Any, ...]) -> tuple[Array | None, tuple[Array, ...]]:
        bias, *tiles = head

        def one_tile(bias_grad: Array | None, tile: tuple[Array, ...]) -> tuple[Array | None, tuple[Array, ...]]:
            padding, queries, keys, values, normalizer, cotangent, mean_grad = tile
            weights = jnp.exp(_logits(rounded, queries, keys, bias, padding) - normalizer)
            logits_grad = weights * (matmul(cotangent, transposed(values)) - mean_grad)
            if bias_grad is not None:
                bias_grad = sum(logits_grad, start=bias_grad)  # One by one: XLA is slow to sum over a leading axis.
            # Each is found transposed, since the weights are far larger than the other operand.
            keys_grad = transposed(matmul(transposed(queries), logits_grad))
            values_grad = transposed(matmul(transposed(cotangent), weights))
            return bias_grad, (matmul(logits_grad, keys), keys_grad, values_grad)

        return jax.lax.scan(one_tile, None if bias is None else jnp.zeros_like(bias), (padding, *tiles))

    bias_grad, gradients = jax.lax.map(one_head, (*heads, cotangent, mean_grad))
    return *gradients, bias_grad, None


_attend_by_tile.defvjp(_tiled_forward, _tiled_backward)


def causal_attention(kernel: Kernel, queries: Array, own: KeysAndValues) -> Array:
    """Queries [B, G, R, T, H] on their own keys and values [B, G, T, H], a block of queries at a time.

    A block meets only the keys up to its end, which saves up to half of the work. A CPU takes each of G in turn.
    """
    length = queries.shape[-2]
    size = _SMALLEST_BLOCK * math.ceil(length / _CAUSAL_BLOCKS[kernel] / _SMALLEST_BLOCK)

    def by_block(arrays: tuple[Array, Array, Array]) -> Array:
        queries, keys, values = arrays
        spans = ((start, start + size) for start in range(0, length, size))
        blocks = [
            _last_block(queries[..., start:end, :], keys[..., :end, :], values[..., :end, :]) for start, end in spans
        ]
        return jnp.concatenate(blocks, axis=-2)

    if kernel != "tiled":
        return by_block((queries, *own))
    one_by_one: Any = tuple(jax.lax.collapse(x, 0, 2) for x in (queries, *own))
    return jax.lax.map(by_block, one_by_one).reshape(queries.shape)


@jax.checkpoint
def _last_block(queries: Array, keys: Array, values: Array) -> Array:
    """The queries [..., R, T, H] are those of the last T keys."""
    *batch, group, count, head_size = queries.shape
    rows = (queries * head_size**-0.5).reshape(*batch, -1, head_size)
    is_visible = jnp.arange(keys.shape[-2]) <= keys.shape[-2] - count + jnp.arange(group * count)[:, None] % count
    logits = jnp.where(is_visible, jnp.matmul(rows, keys.mT, preferred_element_type=jnp.float32), MASK_VALUE)
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits).max(axis=-1, keepdims=True))
    attended = weights.astype(values.dtype) @ values / weights.sum(axis=-1, keepdims=True)
    return attended.astype(values.dtype).reshape(queries.shape)


@jax.checkpoint
def attend_from_branches(
    queries: Array, prefix: KeysAndValues, padding: Array, own: KeysAndValues, is_visible: Array
) -> tuple[Array, Array]:
    """One softmax over a shared prefix, with its padding [B, S], and over each row's own keys [B, G, Q, K, H].

    The prefix has keys [B, G, H, S] and values [B, G, S, H]. The queries [B, G, R, Q * T, H] are Q rows of T, and
    `is_visible` is [B, Q, T, K]. Also gives the weights on the prefix, [B, Q * T, S], summed over the heads.
    """
    readings, kv_heads, group, _, head_size = queries.shape
    queries = (queries * head_size**-0.5).reshape(readings, kv_heads, group, own.keys.shape[2], -1, head_size)
    product = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
    on_prefix = product("bgrqth,bghs->bgrqts", queries, prefix.keys) + padding[:, None, None, None, None]
    on_own = jnp.where(is_visible[:, None, None], product("bgrqth,bgqkh->bgrqtk", queries, own.keys), MASK_VALUE)
    largest = jax.lax.stop_gradient(jnp.maximum(on_prefix.max(axis=-1), on_own.max(axis=-1)))[..., None]
    on_prefix, on_own = jnp.exp(on_prefix - largest), jnp.exp(on_own - largest)
    total = on_prefix.sum(axis=-1, keepdims=True) + on_own.sum(axis=-1, keepdims=True)
    attended = product("bgrqts,bgsh->bgrqth", on_prefix.astype(queries.dtype), prefix.values)
    attended += product("bgrqtk,bgqkh->bgrqth", on_own.astype(queries.dtype), own.values)
    over_heads = product("bgrqts,bgrqt->bqts", on_prefix, 1 / total[..., 0])
    return jax.lax.collapse(attended / total, 3, 5).astype(queries.dtype), jax.lax.collapse(over_heads, 1, 3)
