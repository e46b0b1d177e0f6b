"""Runs the decoder once over trees of tokens: each token sees those that lead to it, and no other branch."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from hrn_jax.models.hrn.fusion import EncoderOutputs, FusionInDecoder
from hrn_jax.nn.attention import MASK_VALUE
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.t5 import DecoderLayer


class Trees(NamedTuple):
    """For each reading, some of `search.Tree` packed end to end. Each array is [B, T]."""

    tokens: Array
    positions: Array
    ends: Array  # Where in the row each token's descendants end.
    subjects: Array


def score_trees(
    model: FusionInDecoder, layers: list[DecoderLayer], encoded: EncoderOutputs, trees: Trees, pieces: Array
) -> tuple[Array, Array]:
    """The logits [B, T, pieces] after each token, and its cross-attention [B, T, S]."""
    size = trees.tokens.shape[1]
    places = jnp.arange(size)
    sees = (places <= places[:, None]) & (places[:, None] < trees.ends[:, None, :])  # [B, queries, keys]
    distances = jnp.maximum(trees.positions[:, :, None] - trees.positions[:, None, :], 0)
    by_distance = model.decoder.relative_bias(size)[:, :, 0]  # [N, T]
    bias = jnp.where(sees[:, None], by_distance[:, distances].swapaxes(0, 1), MASK_VALUE)
    x, attention = model.embed_for_decoder(trees.tokens, trees.subjects, encoded), jnp.zeros(())
    for layer, source in zip(layers, encoded.cross_kv, strict=True):
        x, _, weights = layer(x, bias, source, encoded.padding, no_dropout(), model.execution.dtype)
        attention += weights
    head = model.head[...]
    return model.decoder.norm(x, "float32") @ (head[pieces] if len(head) > len(pieces) else head).T, attention
