"""Fusion-in-Decoder: each paragraph is encoded on its own, and the decoder attends to all of them at once.

Axes in the shape comments: B readings, K paragraphs, M tokens of a paragraph, S = K * M, Q sequences of a reading,
T decoder tokens, D width, N heads, H head size, V rows of the output head.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.nn.attention import KeysAndValues, hide_padding
from hrn_jax.nn.dropout import Dropout, no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.t5 import Decoder, DecoderLayer, T5Config

_IN_ENCODER, _ON_CROSS_VALUES, _IN_DECODER = range(3)  # Dropout sites.
_TOKENS_WORTH_A_CALL = 256  # Of the encoder, on a CPU. Shorter readings are encoded together.

Caches = list[KeysAndValues]  # For each layer, [B, N, Q, T, H].


class EncoderOutputs(NamedTuple):
    """All that the decoder needs of a reading. Its sequences share it."""

    source: Any  # A `t5.Source`. Keys and values are stacked by layer in training, and a list in prediction.
    padding: Array  # [B, S], a bias
    mentions: Array | None  # [B, pooled tokens, D], the mean encoding of each


class PackedTrees(NamedTuple):
    """For each reading, decoder inputs that branch, end to end. A token sees only the tokens that lead to it."""

    tokens: Array  # [B, T], like the next three.
    positions: Array
    ends: Array  # Where in the row each token's descendants end.
    subjects: Array
    logit_positions: Array  # [B, A]: where in the row the next token's logits are wanted.

    @property
    def is_ancestor(self) -> Array:
        """[B, queries, keys]: whether the key is the query itself, or leads to it."""
        indices = jnp.arange(self.tokens.shape[1])
        return (indices <= indices[:, None]) & (indices[:, None] < self.ends[:, None, :])


class FusionInDecoder(nnx.Module):
    """T5's decoder on any encoder. Both read one embedding."""

    def __init__(
        self,
        encoder: Callable[[Array, Array, Dropout], Array],
        decoder_config: T5Config,
        execution: Execution,
        *,
        d_encoder: int,
        vocab_size: int,
        output_size: int,
        pooled_tokens: int,
        project_inputs: bool,
    ) -> None:
        """`project_inputs` is for an embedding that belongs to the encoder, and not to this decoder."""
        self.execution, self.pooled_tokens, self.project_inputs = execution, pooled_tokens, project_inputs
        self.first_pooled_id = vocab_size - pooled_tokens
        self.embedding = nnx.Param(jnp.zeros((vocab_size, d_encoder)))
        self.encoder = encoder
        self.decoder = Decoder(decoder_config, execution, d_encoder)
        self.head = nnx.Param(jnp.zeros((output_size, decoder_config.d_model)))
        if project_inputs:
            self.input_projection = nnx.Param(jnp.zeros((d_encoder, decoder_config.d_model)))
        if pooled_tokens:
            self.mention_projection = nnx.Param(jnp.zeros((d_encoder, decoder_config.d_model)))

    def encode(self, paragraphs: Array, lengths: Array, dropout: Dropout) -> EncoderOutputs:
        """Paragraphs [B, K, M] and their lengths [B, K], which may be 0."""
        encoded = self._outputs(paragraphs, lengths, self._encode_paragraphs(paragraphs, lengths, dropout))
        if self.execution.absorbs_cross_kv:
            return encoded
        return encoded._replace(source=self.decoder.cross_kv(encoded.source, dropout.at(_ON_CROSS_VALUES)))

    def score(
        self, encoded: EncoderOutputs, decoder_input_ids: Array, segments: Array, subjects: Array, dropout: Dropout
    ) -> Array:
        """Teacher-forced logits [B, T, V] for a row of packed sequences; the other arguments are [B, T]."""
        x = self.embed_for_decoder(decoder_input_ids, subjects, encoded)
        x = self.decoder(x, segments, encoded.source, encoded.padding, dropout.at(_IN_DECODER))
        return x @ self.head[...].T

    def decoder_weights(self) -> list[DecoderLayer]:
        return self.decoder.unstacked_layers()

    def encode_for_decoding(self, paragraphs: Array, lengths: Array) -> EncoderOutputs:
        encode = functools.partial(self._encode_paragraphs, dropout=no_dropout())
        in_turn = self.execution.on_cpu and len(paragraphs) > 1 and paragraphs[0].size >= _TOKENS_WORTH_A_CALL
        encodings = _each_real_reading(encode, paragraphs, lengths) if in_turn else encode(paragraphs, lengths)
        encoded = self._outputs(paragraphs, lengths, encodings)
        if self.execution.absorbs_cross_kv:
            return encoded
        cross_kv = self.decoder.cross_kv(encodings, no_dropout(), unroll=True)  # So XLA never stacks the layers.
        return encoded._replace(source=[KeysAndValues(*pair) for pair in zip(*cross_kv, strict=True)])

    def incremental_decoder(self, weights: list[DecoderLayer], encoded: EncoderOutputs) -> "IncrementalT5Decoder":
        return IncrementalT5Decoder(self, weights, encoded)

    def embed_for_decoder(self, tokens: Array, subjects: Array, encoded: EncoderOutputs) -> Array:
        """Adds the mentions of the token itself if they were pooled, and otherwise those of its sequence's subject."""
        x = self.embedding[...][tokens]
        if self.project_inputs:
            x = self.execution.project(x, self.input_projection)
        if encoded.mentions is None:
            return x
        focus = (jnp.where(tokens >= self.first_pooled_id, tokens, subjects) - self.first_pooled_id)[..., None]
        mentions = jnp.where(focus >= 0, jnp.take_along_axis(encoded.mentions, jnp.maximum(focus, 0), axis=1), 0)
        return x + self.execution.project(mentions.astype(self.execution.dtype), self.mention_projection)

    def _encode_paragraphs(self, paragraphs: Array, lengths: Array, dropout: Dropout) -> Array:
        def encode(input_ids: Array, lengths: Array, dropout: Dropout) -> Array:  # [B, M] -> [B, M, D]
            return self.encoder(self.embedding[...][input_ids], lengths, dropout).astype(self.execution.dtype)

        count, dropout = paragraphs.shape[1], dropout.at(_IN_ENCODER)
        if self.execution.on_cpu:  # On a CPU the mapped axis costs transposes, so it joins the batch.
            states = encode(jax.lax.collapse(paragraphs, 0, 2), lengths.ravel(), dropout.split(count))
            return states.reshape(*paragraphs.shape, -1)
        by_paragraph = paragraphs.swapaxes(0, 1), lengths.T, dropout.at(jnp.arange(count)[:, None])
        return jax.vmap(encode)(*by_paragraph).swapaxes(0, 1)

    def _outputs(self, paragraphs: Array, lengths: Array, encodings: Array) -> EncoderOutputs:
        padding = jax.lax.collapse(hide_padding(lengths, paragraphs.shape[2]), 1)
        return EncoderOutputs(encodings, padding, self._pool_mentions(paragraphs, jax.lax.collapse(encodings, 1, 3)))

    def _pool_mentions(self, paragraphs: Array, encodings: Array) -> Array | None:  # encodings: [B, S, D]
        if not self.pooled_tokens:
            return None
        # Other tokens get a negative segment, which is dropped.
        segments = jax.lax.collapse(paragraphs, 1) - self.first_pooled_id
        add_up = jax.vmap(functools.partial(jax.ops.segment_sum, num_segments=self.pooled_tokens))
        totals = add_up(encodings.astype(jnp.float32), segments)
        return totals / jnp.maximum(add_up(jnp.ones_like(segments), segments), 1)[..., None]


def _each_real_reading(encode: Callable[[Array, Array], Array], paragraphs: Array, lengths: Array) -> Array:
    """One reading stays in a CPU's cache, and those that only fill the batch are skipped. They come last."""

    def add(row: Array, encodings: Array) -> Array:
        return encodings.at[row].set(encode(paragraphs[row][None], lengths[row][None])[0])

    empty = jnp.zeros_like(jax.eval_shape(encode, paragraphs, lengths))
    return jax.lax.fori_loop(0, lengths.any(axis=1).sum(), add, empty)


class IncrementalT5Decoder:
    """The decoder in prediction. Slicing stacked layers copies them, so they come already apart."""

    def __init__(self, network: FusionInDecoder, layers: list[DecoderLayer], encoded: EncoderOutputs) -> None:
        self.network, self.decoder, self.encoded = network, network.decoder, encoded
        sources = [encoded.source] * len(layers) if network.execution.absorbs_cross_kv else encoded.source
        self.layers = list(zip(layers, sources, strict=True))
        self.dtype = network.execution.dtype

    def prefill(self, prompts: Array, subjects: Array, lengths: Array, cache_length: int) -> Caches:
        size, padding = prompts.shape[-1], self.encoded.padding
        distances = (jnp.arange(size)[:, None] - jnp.arange(size))[None]

        def add_sequence(sequence: Array, caches: Caches) -> Caches:
            x = self.network.embed_for_decoder(prompts[:, sequence], subjects[:, sequence, None], self.encoded)
            found = []
            for layer, source in self.layers:
                bias = self.decoder.bias_of(layer, distances, distances >= 0)
                x, own, _ = layer(x, bias, source, padding, no_dropout())
                found.append(own)
            return jax.tree.map(lambda cache, own: cache.at[:, :, sequence, :size].set(own), caches, found)

        config, (readings, sequences) = self.decoder.config, lengths.shape
        empty = jnp.zeros((readings, config.num_heads, sequences, cache_length, config.d_kv), self.dtype)
        caches = [KeysAndValues(empty, empty) for _ in self.layers]
        return jax.lax.fori_loop(0, (lengths > 0).sum(axis=1).max(), add_sequence, caches) if size else caches

    def step(self, tokens: Array, positions: Array, subjects: Array, caches: Caches) -> tuple[Array, Caches, Array]:
        x = self.network.embed_for_decoder(tokens, subjects, self.encoded)
        distances = positions[..., None, None] - jnp.arange(caches[0].keys.shape[-2])  # [B, Q, 1, T]
        updated, attention = [], jnp.zeros(())
        for (layer, source), cache in zip(self.layers, caches, strict=True):
            bias = self.decoder.bias_of(layer, distances, distances >= 0)
            x, cache, weights = layer.step(x, positions, cache, bias, source, self.encoded.padding)
            updated.append(cache)
            attention += weights
        return self.decoder.norm(x, "float32") @ self.network.head[...].T, updated, attention

    def score_trees(self, trees: PackedTrees, pieces: Array) -> tuple[Array, Array]:
        is_ancestor, padding = trees.is_ancestor, self.encoded.padding
        distances = trees.positions[:, :, None] - trees.positions[:, None, :]
        x, attention = self.network.embed_for_decoder(trees.tokens, trees.subjects, self.encoded), jnp.zeros(())
        for layer, source in self.layers[:-1]:
            bias = self.decoder.bias_of(layer, distances, is_ancestor)
            x, _, weights = layer(x, bias, source, padding, no_dropout())
            attention += jnp.take_along_axis(weights, trees.logit_positions[..., None], axis=1)
        last, source = self.layers[-1]
        bias = self.decoder.bias_of(last, distances, is_ancestor)
        x, weights = last.at_positions(x, trees.logit_positions, bias, source, padding)
        head = self.network.head[...]
        head = head[pieces] if len(head) > len(pieces) else head
        return self.decoder.norm(x, "float32") @ head.T, attention + weights
