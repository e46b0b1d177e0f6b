"""T5's encoder and decoder. A stack's layers are one module with a leading axis, so it compiles as one layer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.nn.architecture import Architecture, Execution
from hrn_jax.nn.attention import MASK_VALUE, attend, attend_to_source, encoder_attention
from hrn_jax.nn.dropout import Dropout, no_dropout
from hrn_jax.nn.layers import Attention, FeedForward, RMSNorm
from hrn_jax.nn.relative_bias import RelativeBias

# Dropout sites: of a stack, of an encoder layer, and of a decoder layer.
_IN_LAYERS, _ON_INPUT, _ON_OUTPUT = range(3)
_ON_VALUES, _AFTER_ATTENTION, _IN_FEED_FORWARD = range(3)
_AFTER_CROSS_ATTENTION, _IN_DECODER_FEED_FORWARD = 2, 3


class KeysAndValues(NamedTuple):
    """What some queries attend to."""

    keys: Array
    values: Array


class EncoderLayer(nnx.Module):
    """Self-attention, then the feed-forward block."""

    def __init__(self, architecture: Architecture) -> None:
        self.attention = Attention(architecture)
        self.feed_forward = FeedForward(architecture)

    def __call__(self, x: Array, bias: Array, lengths: Array, dropout: Dropout, execution: Execution) -> Array:
        normed = self.attention.norm(x, execution.dtype)
        keys, values = self.attention.keys_and_values(normed, dropout.at(_ON_VALUES))
        attended = encoder_attention(execution.kernel, self.attention.queries(normed), keys, values, bias, lengths)
        x = x + dropout.at(_AFTER_ATTENTION).features(self.attention.merge_heads(attended))
        return self.feed_forward(x, dropout.at(_IN_FEED_FORWARD), execution.dtype)


class DecoderLayer(nnx.Module):
    """Self-attention, cross-attention, then the feed-forward block."""

    def __init__(self, architecture: Architecture) -> None:
        self.attention = Attention(architecture)
        self.cross_attention = Attention(architecture, architecture.d_encoder)
        self.feed_forward = FeedForward(architecture)

    def __call__(
        self, x: Array, bias: Array, source: KeysAndValues, padding: Array, dropout: Dropout, dtype: str
    ) -> tuple[Array, KeysAndValues, Array]:
        """Whole sequences at once: x is [B, T, D]. Also gives their own keys and values, and cross-attention."""
        normed = self.attention.norm(x, dtype)
        own = KeysAndValues(*self.attention.keys_and_values(normed, dropout.at(_ON_VALUES)))
        attended = attend(self.attention.queries(normed), *own, bias)
        x = x + dropout.at(_AFTER_ATTENTION).features(self.attention.merge_heads(attended))
        x, weights = self._consult_source(x, source, padding, dropout, dtype)
        return x, own, weights

    def at_places(
        self, x: Array, places: Array, bias: Array, source: KeysAndValues, padding: Array, dtype: str
    ) -> tuple[Array, Array]:
        """A call's output and cross-attention at `places` [B, P] alone. The other tokens give only keys and values."""
        normed = self.attention.norm(x, dtype)
        keys, values = self.attention.keys_and_values(normed, no_dropout())
        rows = jnp.arange(len(x))[:, None]
        bias = bias.swapaxes(1, 2)[rows, places].swapaxes(1, 2)  # [B, N, P, T]
        attended = attend(self.attention.queries(normed[rows, places]), keys, values, bias)
        x = x[rows, places] + self.attention.merge_heads(attended)
        return self._consult_source(x, source, padding, no_dropout(), dtype)

    def step(
        self, x: Array, positions: Array, cache: KeysAndValues, bias: Array, source: KeysAndValues, padding: Array
    ) -> tuple[Array, KeysAndValues, Array]:
        """One position of Q sequences: x is [B, Q, D] and the cache [B, N, Q, T, H]. Also gives cross-attention."""
        dtype = cache.keys.dtype.name
        normed = self.attention.norm(x, dtype)
        place = (jnp.arange(x.shape[0])[:, None], slice(None), jnp.arange(x.shape[1]), positions)  # [B, Q, N, H]
        own = KeysAndValues(*self.attention.keys_and_values(normed, no_dropout()))
        cache = jax.tree.map(lambda cached, new: cached.at[place].set(new.swapaxes(1, 2)), cache, own)
        attended = attend(self.attention.queries(normed)[..., None, :], cache.keys, cache.values, bias)[..., 0, :]
        x = x + self.attention.merge_heads(attended)
        x, weights = self._consult_source(x, source, padding, no_dropout(), dtype)
        return x, cache, weights

    def _consult_source(
        self, x: Array, source: KeysAndValues, padding: Array, dropout: Dropout, dtype: str
    ) -> tuple[Array, Array]:
        queries = self.cross_attention.queries(self.cross_attention.norm(x, dtype))
        attended, weights = attend_to_source(queries, *source, padding)
        x = x + dropout.at(_AFTER_CROSS_ATTENTION).features(self.cross_attention.merge_heads(attended))
        return self.feed_forward(x, dropout.at(_IN_DECODER_FEED_FORWARD), dtype), weights


class Encoder(nnx.Module):
    """From embeddings to normed states."""

    def __init__(self, architecture: Architecture, execution: Execution) -> None:
        self.depth, self.execution = architecture.num_layers, execution
        self.relative_bias = RelativeBias(architecture, bidirectional=True)
        self.layers = _stacked(EncoderLayer(architecture), self.depth)
        self.norm = RMSNorm(architecture)

    def __call__(self, x: Array, lengths: Array, dropout: Dropout) -> Array:  # [B, M, D]
        bias, execution = self.relative_bias(x.shape[1]), self.execution

        def apply(x: Array, layer: EncoderLayer, index: Array) -> Array:
            return layer(x, bias, lengths, dropout.at(_IN_LAYERS).at(index), execution)

        x = _through_layers(apply, dropout.at(_ON_INPUT).features(x), (self.layers, jnp.arange(self.depth)), execution)
        return dropout.at(_ON_OUTPUT).features(self.norm(x, execution.dtype))


class Decoder(nnx.Module):
    """From embeddings to the normed states that the output head reads."""

    def __init__(self, architecture: Architecture, execution: Execution) -> None:
        self.depth, self.execution = architecture.num_decoder_layers, execution
        self.relative_bias = RelativeBias(architecture, bidirectional=False)
        self.layers = _stacked(DecoderLayer(architecture), self.depth)
        self.norm = RMSNorm(architecture)

    def __call__(self, x: Array, segments: Array, cross_kv: KeysAndValues, padding: Array, dropout: Dropout) -> Array:
        """A row [B, T, D] packs several sequences, told apart by `segments` [B, T]. None sees another."""
        same_sequence = segments[:, None, :, None] == segments[:, None, None, :]
        bias = self.causal_bias(x.shape[1]) + jnp.where(same_sequence, 0, MASK_VALUE)

        def apply(x: Array, layer: DecoderLayer, index: Array, source: KeysAndValues) -> Array:
            return layer(x, bias, source, padding, dropout.at(_IN_LAYERS).at(index), self.execution.dtype)[0]

        per_layer = (self.layers, jnp.arange(self.depth), cross_kv)
        x = _through_layers(apply, dropout.at(_ON_INPUT).features(x), per_layer, self.execution)
        return dropout.at(_ON_OUTPUT).features(self.norm(x, "float32"))

    def causal_bias(self, length: int) -> Array:  # [N, T, T]
        return jnp.where(jnp.tri(length, dtype=bool), self.relative_bias(length), MASK_VALUE)

    def cross_kv(self, encodings: Array, dropout: Dropout) -> KeysAndValues:
        """Every layer's cross-attention keys and values: [B, M, D] -> [layers, B, N, M, H]."""

        def apply(layer_and_index: tuple[Attention, Array]) -> KeysAndValues:
            attention, index = layer_and_index
            return KeysAndValues(*attention.keys_and_values(encodings, dropout.at(index)))

        return jax.lax.map(apply, (self.layers.cross_attention, jnp.arange(self.depth)))


def _stacked(layer: Any, depth: int) -> Any:
    return jax.tree.map(lambda weight: jnp.broadcast_to(weight, (depth, *weight.shape)), layer)


def _through_layers(apply: Callable[..., Array], x: Array, per_layer: tuple, execution: Execution) -> Array:
    if execution.rematerialize:
        apply = jax.checkpoint(apply, prevent_cse=False)
    return jax.lax.scan(lambda x, arguments: (apply(x, *arguments), None), x, per_layer)[0]
