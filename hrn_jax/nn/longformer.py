"""Longformer's two kinds of attention, with the first token as the only global one. Both are linear in the length."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.nn.attention import MASK_VALUE, attend, hide_padding


@functools.partial(jax.checkpoint, static_argnums=4)  # The weights would otherwise be most of a step's memory.
def sliding_window_attention(queries: Array, keys: Array, values: Array, lengths: Array, reach: int) -> Array:
    """Each token sees the first token, and `reach` tokens on each side. [B, N, M, H] three times, and lengths [B].

    The sequence is cut into blocks of `reach` tokens, so a block's windows lie within it and its two neighbours.
    """
    size = queries.shape[2]
    blocks = -(-size // reach)

    def in_blocks(x: Array) -> Array:  # [B, N, M, H] -> [B, N, blocks, reach, H]
        x = jnp.pad(x, [(0, 0), (0, 0), (0, blocks * reach - size), (0, 0)])
        return x.reshape(*x.shape[:2], blocks, reach, -1)

    def in_sight(x: Array) -> Array:  # [B, N, M, H] -> [B, N, blocks, 1 + 3 * reach, H]
        first = jnp.repeat(x[:, :, None, :1], blocks, axis=2)
        padded = jnp.pad(in_blocks(x), [(0, 0), (0, 0), (1, 1), (0, 0), (0, 0)])
        return jnp.concatenate([first, padded[:, :, :-2], padded[:, :, 1:-1], padded[:, :, 2:]], axis=3)

    attended = attend(in_blocks(queries), in_sight(keys), in_sight(values), _window_bias(lengths, blocks, reach))
    return jax.lax.collapse(attended, 2, 4)[:, :, :size]


def global_attention(queries: Array, keys: Array, values: Array, lengths: Array) -> Array:
    """The first token's queries [B, N, 1, H] on all keys and values [B, N, M, H]."""
    return attend(queries, keys, values, hide_padding(lengths, keys.shape[2])[:, None, None, :])


def _window_bias(lengths: Array, blocks: int, reach: int) -> Array:  # [B, 1, blocks, reach, 1 + 3 * reach]
    starts = reach * jnp.arange(blocks)[:, None, None]
    query_positions = starts + jnp.arange(reach)[:, None]
    key_positions = starts + jnp.arange(-reach, 2 * reach)
    is_near = jnp.abs(key_positions - query_positions) <= reach
    # The first token has a column of its own, and must not count twice.
    is_local = (key_positions >= 1) & (key_positions < lengths[:, None, None, None, None])
    return jnp.pad(jnp.where(is_near & is_local, 0.0, MASK_VALUE), [(0, 0)] * 4 + [(1, 0)])
