"""Runs the decoder once over trees of tokens: each token sees those that lead to it, and no other branch."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from hrn_jax.models.hrn.fusion import EncoderOutputs, FusionInDecoder
from hrn_jax.nn.attention import MASK_VALUE
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.t5 import DecoderLayer


class Trees(NamedTuple):
    """For each reading, some of `search.Tree` packed end to end."""

    tokens: Array  # [B, T], like the next three.
    positions: Array
    ends: Array  # Where in the row each token's descendants end.
    subjects: Array
    asked: Array  # [B, A]: where in the row the next token's logits are wanted.


def score_trees(
    model: FusionInDecoder, layers: list[DecoderLayer], encoded: EncoderOutputs, trees: Trees, pieces: Array
) -> tuple[Array, Array]:
    """The logits [B, A, pieces] after each token asked for, and its cross-attention [B, A, S]."""
    size = trees.tokens.shape[1]
    places = jnp.arange(size)
    sees = (places <= places[:, None]) & (places[:, None] < trees.ends[:, None, :])  # [B, queries, keys]
    distances = jnp.maximum(trees.positions[:, :, None] - trees.positions[:, None, :], 0)
    by_distance = model.decoder.relative_bias(size)[:, :, 0]  # [N, T]
    bias = jnp.where(sees[:, None], by_distance[:, distances].swapaxes(0, 1), MASK_VALUE)
    x, attention = model.embed_for_decoder(trees.tokens, trees.subjects, encoded), jnp.zeros(())
    *earlier, last = layers
    for layer, source in zip(earlier, encoded.cross_kv[:-1], strict=True):
        x, _, weights = layer(x, bias, source, encoded.padding, no_dropout(), model.execution.dtype)
        attention += jnp.take_along_axis(weights, trees.asked[..., None], axis=1)
    x, weights = last.at_positions(x, trees.asked, bias, encoded.cross_kv[-1], encoded.padding, model.execution.dtype)
    attention += weights
    head = model.head[...]
    return model.decoder.norm(x, "float32") @ (head[pieces] if len(head) > len(pieces) else head).T, attention
