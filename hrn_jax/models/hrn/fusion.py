"""Fusion-in-Decoder: each paragraph is encoded on its own, and the decoder attends to all of them at once.

Axes in the shape comments: B readings, K paragraphs, M tokens of a paragraph, S = K * M, Q sequences of a reading,
T decoder tokens, D width, N heads, H head size, V rows of the output head.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.models.seam import Params, ParamShapes
from hrn_jax.nn import params as named
from hrn_jax.nn.architecture import Architecture
from hrn_jax.nn.attention import hide_padding
from hrn_jax.nn.bert import BertEncoder
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import project
from hrn_jax.nn.t5 import Decoder, Encoder, KeysAndValues

_IN_ENCODER, _ON_CROSS_VALUES, _IN_DECODER = range(3)  # Dropout sites.


class EncoderOutputs(NamedTuple):
    """All that the decoder needs of a reading. Its sequences share it."""

    cross_kv: Any  # Keys [layers, B, N, S, H] and values [layers, B, N, H, S].
    padding: Array  # [B, S], a bias
    mentions: Array | None  # [B, pooled tokens, D], the mean encoding of each


class FusionInDecoder(nnx.Module):
    """T5's decoder on T5's encoder or BERT's. Both read one embedding."""

    def __init__(self, architecture: Architecture, execution: Execution) -> None:
        self.architecture, self.execution = architecture, execution
        self.embedding = nnx.Param(jnp.zeros((architecture.vocab_size, architecture.d_encoder)))
        self.encoder = (
            BertEncoder(architecture.bert, execution) if architecture.bert else Encoder(architecture, execution)
        )
        self.decoder = Decoder(architecture, execution, architecture.d_encoder)
        self.head = nnx.Param(jnp.zeros((architecture.output_size, architecture.d_model)))
        if architecture.bert:
            self.input_projection = nnx.Param(jnp.zeros((architecture.d_encoder, architecture.d_model)))
        if architecture.pooled_tokens:
            self.mention_projection = nnx.Param(jnp.zeros((architecture.d_encoder, architecture.d_model)))

    def encode(self, paragraphs: Array, lengths: Array, dropout: Dropout) -> EncoderOutputs:
        """Paragraphs [B, K, M] and their lengths [B, K], which may be 0."""
        readings, count, size = paragraphs.shape
        encodings = self._encode_paragraphs(paragraphs, lengths, dropout.at(_IN_ENCODER))  # [B, K, M, D]
        # Dropout on the values goes by paragraph too, so that padding cannot shift it.
        cross_kv = self.decoder.cross_kv(jax.lax.collapse(encodings, 0, 2), dropout.at(_ON_CROSS_VALUES).split(count))

        def fuse(x: Array) -> Array:  # [layers, B * K, N, M, H] -> [layers, B, N, K * M, H]
            by_head = x.reshape(len(x), readings, count, *x.shape[2:]).swapaxes(2, 3)
            return jax.lax.collapse(by_head, 3, 5)

        return EncoderOutputs(
            cross_kv=KeysAndValues(fuse(cross_kv.keys), fuse(cross_kv.values).mT),
            padding=hide_padding(lengths, size).reshape(readings, -1),
            mentions=self._pool_mentions(paragraphs, encodings.reshape(readings, count * size, -1)),
        )

    def __call__(
        self, encoded: EncoderOutputs, decoder_input_ids: Array, segments: Array, subjects: Array, dropout: Dropout
    ) -> Array:
        """Teacher-forced logits [B, T, V] for a row of packed sequences; the other arguments are [B, T]."""
        x = self.embed_for_decoder(decoder_input_ids, subjects, encoded)
        return self.logits(self.decoder(x, segments, encoded.cross_kv, encoded.padding, dropout.at(_IN_DECODER)))

    def embed_for_decoder(self, tokens: Array, subjects: Array, encoded: EncoderOutputs) -> Array:
        """Adds the mentions of the token itself if they were pooled, and otherwise those of its sequence's subject."""
        x = self.embedding[...][tokens]
        if self.architecture.bert:
            x = project(x, self.input_projection)
        if encoded.mentions is None:
            return x
        first = self.architecture.vocab_size - self.architecture.pooled_tokens
        focus = (jnp.where(tokens >= first, tokens, subjects) - first)[..., None]
        mentions = jnp.where(focus >= 0, jnp.take_along_axis(encoded.mentions, jnp.maximum(focus, 0), axis=1), 0)
        return x + project(mentions.astype(self.execution.dtype), self.mention_projection)

    def logits(self, x: Array) -> Array:
        return x @ self.head[...].T

    def _encode_paragraphs(self, paragraphs: Array, lengths: Array, dropout: Dropout) -> Array:
        def encode(input_ids: Array, lengths: Array, dropout: Dropout) -> Array:  # [B, M] -> [B, M, D]
            return self.encoder(self.embedding[...][input_ids], lengths, dropout).astype(self.execution.dtype)

        count = paragraphs.shape[1]
        if self.execution.kernel == "tiled":  # On a CPU the mapped axis costs transposes, so it joins the batch.
            states = encode(jax.lax.collapse(paragraphs, 0, 2), lengths.ravel(), dropout.split(count))
            return states.reshape(*paragraphs.shape, -1)
        by_paragraph = paragraphs.swapaxes(0, 1), lengths.T, dropout.at(jnp.arange(count)[:, None])
        return jax.vmap(encode)(*by_paragraph).swapaxes(0, 1)

    def _pool_mentions(self, paragraphs: Array, encodings: Array) -> Array | None:  # encodings: [B, S, D]
        if not (pooled := self.architecture.pooled_tokens):
            return None
        # Other tokens get a negative segment, which is dropped.
        segments = jax.lax.collapse(paragraphs, 1) - (self.architecture.vocab_size - pooled)
        add_up = jax.vmap(functools.partial(jax.ops.segment_sum, num_segments=pooled))
        totals = add_up(encodings.astype(jnp.float32), segments)
        return totals / jnp.maximum(add_up(jnp.ones_like(segments), segments), 1)[..., None]


def param_shapes(architecture: Architecture) -> ParamShapes:
    return named.param_shapes(FusionInDecoder, architecture, Execution())


def assemble(architecture: Architecture, execution: Execution, params: Params) -> FusionInDecoder:
    return named.assemble(params, FusionInDecoder, architecture, execution)
