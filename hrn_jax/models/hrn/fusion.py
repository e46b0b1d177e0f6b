"""Fusion-in-Decoder: each paragraph is encoded on its own, and the decoder attends to all of them at once."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.nn.architecture import Architecture, Execution
from hrn_jax.nn.attention import hide_padding
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.layers import project
from hrn_jax.nn.t5 import Decoder, Encoder, KeysAndValues

Params = dict[str, Array]  # By dotted name, such as "encoder.layers.attention.query". Files store these names.


class EncoderOutputs(NamedTuple):
    """All that the decoder needs of a reading. Its sequences share it."""

    cross_kv: Any  # Keys [layers, B, N, S, H] and values [layers, B, N, H, S].
    padding: Array  # [B, S], a bias
    mentions: Array | None  # [B, pooled tokens, D], the mean encoding of each


class FusionInDecoder(nnx.Module):
    def __init__(self, architecture: Architecture, execution: Execution) -> None:
        self.architecture, self.execution = architecture, execution
        self.embedding = nnx.Param(jnp.zeros((architecture.vocabulary, architecture.width)))
        self.encoder = Encoder(architecture)
        self.decoder = Decoder(architecture)
        self.head = nnx.Param(jnp.zeros((architecture.outputs, architecture.width)))
        if architecture.pooled_tokens:
            self.mention_projection = nnx.Param(jnp.zeros((architecture.width, architecture.width)))

    def read(self, paragraphs: Array, lengths: Array, dropout: Dropout) -> EncoderOutputs:
        """Paragraphs [B, K, M] and their lengths [B, K], which may be 0."""
        readings, count, size = paragraphs.shape

        def encode(tokens: Array, lengths: Array, index: Array) -> Array:
            return self.encoder(self.embedding[...][tokens], lengths, dropout.at(0).at(index), self.execution)

        encodings = jax.vmap(encode)(paragraphs.swapaxes(0, 1), lengths.T, jnp.arange(count)).swapaxes(0, 1)
        # [B, K, M, D]. Dropout on the values goes by paragraph too, so that padding cannot shift it.
        by_paragraph = Dropout(dropout.at(1).at(jnp.arange(count)[:, None]).seeds.T.ravel(), dropout.rate)
        cross_kv = self.decoder.cross_kv(jax.lax.collapse(encodings, 0, 2), by_paragraph)

        def fuse(x: Array) -> Array:  # [layers, B * K, N, M, H] -> [layers, B, N, K * M, H]
            return jax.lax.collapse(x.reshape(len(x), readings, count, *x.shape[2:]).swapaxes(2, 3), 3, 5)

        padding = hide_padding(lengths, size).reshape(readings, -1)
        fused = KeysAndValues(fuse(cross_kv.keys), fuse(cross_kv.values).mT)
        return EncoderOutputs(fused, padding, self._pool_mentions(paragraphs, encodings))

    def __call__(
        self, memory: EncoderOutputs, tokens: Array, segments: Array, subjects: Array, dropout: Dropout
    ) -> Array:
        """Teacher-forced logits [B, T, V] for a row of packed sequences; the other arguments are [B, T]."""
        x = self.embed_for_decoder(tokens, subjects, memory)
        return self.logits(self.decoder(x, segments, memory.cross_kv, memory.padding, dropout.at(2), self.execution))

    def embed_for_decoder(self, tokens: Array, subjects: Array, memory: EncoderOutputs) -> Array:
        """Adds the mentions of the token itself if they were pooled, and otherwise those of its sequence's subject."""
        x = self.embedding[...][tokens]
        if memory.mentions is None:
            return x
        first = self.architecture.vocabulary - self.architecture.pooled_tokens
        focus = (jnp.where(tokens >= first, tokens, subjects) - first)[..., None]
        mentions = jnp.where(focus >= 0, jnp.take_along_axis(memory.mentions, jnp.maximum(focus, 0), axis=1), 0)
        return x + project(mentions.astype(self.execution.dtype), self.mention_projection)

    def logits(self, x: Array) -> Array:
        return x @ self.head[...].T

    def _pool_mentions(self, paragraphs: Array, encodings: Array) -> Array | None:
        if not (pooled := self.architecture.pooled_tokens):
            return None
        # Other tokens get a negative segment, which is dropped.
        segments = jax.lax.collapse(paragraphs, 1) - (self.architecture.vocabulary - pooled)
        add_up = jax.vmap(functools.partial(jax.ops.segment_sum, num_segments=pooled))
        totals = add_up(jax.lax.collapse(encodings, 1, 3).astype(jnp.float32), segments)
        return totals / jnp.maximum(add_up(jnp.ones_like(segments), segments), 1)[..., None]


def param_shapes(architecture: Architecture) -> dict[str, jax.ShapeDtypeStruct]:
    return dict(_outline(architecture, Execution())[0])


def assemble(architecture: Architecture, execution: Execution, weights: Params) -> FusionInDecoder:
    shapes, structure = _outline(architecture, execution)
    return jax.tree.unflatten(structure, [weights[name] for name in shapes])


@functools.cache
def _outline(
    architecture: Architecture, execution: Execution
) -> tuple[dict[str, jax.ShapeDtypeStruct], jax.tree_util.PyTreeDef]:
    leaves, structure = jax.tree.flatten_with_path(jax.eval_shape(lambda: FusionInDecoder(architecture, execution)))
    # The last key of a path is nnx.Param's own.
    return {jax.tree_util.keystr(path[:-1], simple=True, separator="."): leaf for path, leaf in leaves}, structure
