"""T5's encoder and decoder. A stack's layers are one module with a leading axis, so it compiles as one layer."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from hrn_jax.nn.attention import MASK_VALUE, KeysAndValues, attend, attend_to_encodings, attend_to_source
from hrn_jax.nn.dropout import Dropout, no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import stacked

# Dropout sites: of a stack, of an encoder layer, and of a decoder layer.
_IN_LAYERS, _ON_INPUT, _ON_OUTPUT = range(3)
_ON_VALUES, _AFTER_ATTENTION, _IN_FEED_FORWARD = range(3)
_AFTER_CROSS_ATTENTION, _IN_DECODER_FEED_FORWARD, _ON_ENCODINGS = range(2, 5)

# What cross-attention reads: keys [B, N, S, H] and values [B, N, H, S], or the paragraphs' encodings [B, K, M, D].
Source = KeysAndValues | Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Config:
    """A T5's sizes, by the names in Hugging Face's config."""

    vocab_size: int
    d_model: int
    d_ff: int
    num_heads: int
    d_kv: int
    num_layers: int
    num_decoder_layers: int
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    layer_norm_epsilon: float = 1e-6
    per_layer_relative_bias: bool = False  # umT5 has a table in every layer, where T5's layers share the first one's.


@functools.partial(jax.checkpoint, prevent_cse=False)  # Its gradient would otherwise keep seven arrays of this size.
def _gated_gelu(gate: Array, up: Array) -> Array:
    return jax.nn.gelu(gate, approximate=True) * up


class RMSNorm(nnx.Module):
    """T5's layer norm, which has no mean and no bias."""

    def __init__(self, config: T5Config) -> None:
        self.epsilon = config.layer_norm_epsilon
        self.scale = nnx.Param(jnp.zeros(config.d_model))

    @functools.partial(jax.checkpoint, prevent_cse=False, static_argnums=2)  # Its gradient then keeps only `x`.
    def __call__(self, x: Array, dtype: str) -> Array:
        mean_square = jnp.mean(x * x, axis=-1, keepdims=True)
        return (x * jax.lax.rsqrt(mean_square + self.epsilon) * self.scale[...]).astype(dtype)


class Attention(nnx.Module):
    """The norm and projections around attention. What attends to what is the caller's."""

    def __init__(self, config: T5Config, execution: Execution, d_source: int | None = None) -> None:
        """`d_source` is the width of what keys and values are made from, if it is not the model's."""
        d_source = d_source or config.d_model
        self.heads, self.execution = config.num_heads, execution
        inner = config.num_heads * config.d_kv
        self.norm = RMSNorm(config)
        self.query = nnx.Param(jnp.zeros((config.d_model, inner)))
        self.key = nnx.Param(jnp.zeros((d_source, inner)))
        self.value = nnx.Param(jnp.zeros((d_source, inner)))
        self.output = nnx.Param(jnp.zeros((inner, config.d_model)))

    def queries(self, x: Array) -> Array:
        return self._split_heads(self.execution.project(self.norm(x, self.execution.dtype), self.query))

    def keys_and_values(self, source: Array, dropout: Dropout) -> KeysAndValues:
        keys, values = map(self._split_heads, self.execution.project_each(source, self.key, self.value))
        return KeysAndValues(keys, dropout.attention(values))

    def self_attention_inputs(self, x: Array, dropout: Dropout) -> tuple[Array, KeysAndValues]:
        projected = self.execution.project_each(self.norm(x, self.execution.dtype), self.query, self.key, self.value)
        queries, keys, values = map(self._split_heads, projected)
        return queries, KeysAndValues(keys, dropout.attention(values))

    def absorbed(self, queries: Array, encodings: Array, padding: Array, dropout: Dropout) -> tuple[Array, Array]:
        """Cross-attention with the keys' kernel applied to the queries, and the values' kernel to the result.

        That is the same sum in another order. With fewer queries than a head has features, it is less work.
        """
        readings, count, length, width = encodings.shape
        key, value = (w[...].astype(queries.dtype).reshape(width, self.heads, -1) for w in (self.key, self.value))
        kept = dropout.split(count).attention(jnp.ones((readings * count, self.heads, length, 1)))
        attended, weights = attend_to_encodings(
            jnp.einsum("bnth,dnh->bntd", queries, key),
            jax.lax.collapse(encodings, 1, 3),
            padding,
            _end_to_end(kept, count)[..., 0],
        )
        return jnp.einsum("bntd,dnh->bnth", attended, value), weights

    def merge_heads(self, attended: Array) -> Array:  # [B, N, T, H] -> [B, T, D]
        return self.execution.project(jax.lax.collapse(attended.swapaxes(1, 2), 2), self.output)

    def _split_heads(self, x: Array) -> Array:  # [B, T, N * H] -> [B, N, T, H]
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)


class FeedForward(nnx.Module):
    """The gated GELU block, with its norm and residual."""

    def __init__(self, config: T5Config, execution: Execution) -> None:
        self.execution = execution
        self.norm = RMSNorm(config)
        self.gate = nnx.Param(jnp.zeros((config.d_model, config.d_ff)))
        self.up = nnx.Param(jnp.zeros((config.d_model, config.d_ff)))
        self.output = nnx.Param(jnp.zeros((config.d_ff, config.d_model)))

    def __call__(self, x: Array, dropout: Dropout) -> Array:
        gate, up = self.execution.project_each(self.norm(x, self.execution.dtype), self.gate, self.up)
        on_output, on_hidden = dropout.at(0), dropout.at(1)
        return x + on_output.features(self.execution.project(on_hidden.features(_gated_gelu(gate, up)), self.output))


class RelativeBias(nnx.Module):
    """T5's relative position bias: a learned number for each head and each bucket of distances."""

    def __init__(self, config: T5Config, *, bidirectional: bool) -> None:
        self.config, self.bidirectional = config, bidirectional
        self.table = nnx.Param(jnp.zeros((config.relative_attention_num_buckets, config.num_heads)))

    def __call__(self, length: int) -> Array:
        """[N, length, length], queries by keys."""
        offsets = np.concatenate([np.arange(length), np.arange(-length, 0)])
        diagonals = self.table[...][bucket_of(offsets, self.config, bidirectional=self.bidirectional)].T
        # Repeating the diagonals in rows that are one short shifts each row by one. Unlike a gather of length²
        # elements, this has a cheap gradient.
        repeated = jnp.ones((length, 1)) @ diagonals[:, None]  # As a product, since a CPU is slow to sum over rows.
        shifted = jax.lax.collapse(repeated, 1)[:, : length * (2 * length - 1)]
        return shifted.reshape(-1, length, 2 * length - 1)[:, :, :length]

    def by_distance(self, length: int) -> Array:
        """[N, length], for a key that lies 0, 1, 2, ... tokens before the query."""
        return self.table[...][bucket_of(-np.arange(length), self.config, bidirectional=self.bidirectional)].T


def bucket_of(offsets: np.ndarray, config: T5Config, *, bidirectional: bool) -> np.ndarray:
    """An offset is the key's position less the query's. Near ones get a bucket each, far ones a logarithmic share."""
    buckets = config.relative_attention_num_buckets // 2 if bidirectional else config.relative_attention_num_buckets
    distance = np.abs(offsets) if bidirectional else np.maximum(-offsets, 0)
    near = buckets // 2
    far = near + np.log2(np.maximum(distance, 1) / near) / np.log2(config.relative_attention_max_distance / near) * (
        buckets - near
    )
    bucket = np.where(distance < near, distance, np.minimum(far.astype(int), buckets - 1))
    return bucket + buckets * (offsets > 0) if bidirectional else bucket


class EncoderLayer(nnx.Module):
    """Self-attention, then the feed-forward block."""

    def __init__(self, config: T5Config, execution: Execution) -> None:
        self.execution = execution
        self.attention = Attention(config, execution)
        self.feed_forward = FeedForward(config, execution)
        if config.per_layer_relative_bias:
            self.relative_bias = RelativeBias(config, bidirectional=True)

    def __call__(self, x: Array, bias: Array, lengths: Array, dropout: Dropout) -> Array:
        queries, own = self.attention.self_attention_inputs(x, dropout.at(_ON_VALUES))
        attended = self.execution.attend(queries, *own, bias, lengths)
        x = x + dropout.at(_AFTER_ATTENTION).features(self.attention.merge_heads(attended))
        return self.feed_forward(x, dropout.at(_IN_FEED_FORWARD))


class DecoderLayer(nnx.Module):
    """Self-attention, cross-attention, then the feed-forward block."""

    def __init__(self, config: T5Config, execution: Execution, d_source: int | None) -> None:
        self.attention = Attention(config, execution)
        self.cross_attention = Attention(config, execution, d_source)
        self.feed_forward = FeedForward(config, execution)
        if config.per_layer_relative_bias:
            self.relative_bias = RelativeBias(config, bidirectional=False)

    def __call__(
        self, x: Array, bias: Array, source: Source, padding: Array, dropout: Dropout
    ) -> tuple[Array, KeysAndValues, Array]:
        """Whole sequences at once: x is [B, T, D]. Also gives their own keys and values, and cross-attention."""
        queries, own = self.attention.self_attention_inputs(x, dropout.at(_ON_VALUES))
        x = x + dropout.at(_AFTER_ATTENTION).features(self.attention.merge_heads(attend(queries, *own, bias)))
        x, weights = self._attend_to_source(x, source, padding, dropout)
        return x, own, weights

    def at_positions(self, x: Array, places: Array, bias: Array, source: Source, padding: Array) -> tuple[Array, Array]:
        """A call's output and cross-attention at `places` [B, P] alone. The other tokens give only keys and values."""
        _, own = self.attention.self_attention_inputs(x, no_dropout())
        rows = jnp.arange(len(x))[:, None]
        x, bias = x[rows, places], bias.swapaxes(1, 2)[rows, places].swapaxes(1, 2)  # [B, P, D] and [B, N, P, T]
        x = x + self.attention.merge_heads(attend(self.attention.queries(x), *own, bias))
        return self._attend_to_source(x, source, padding, no_dropout())

    def step(
        self, x: Array, positions: Array, cache: KeysAndValues, bias: Array, source: Source, padding: Array
    ) -> tuple[Array, KeysAndValues, Array]:
        """One position of Q sequences: x is [B, Q, D] and the cache [B, N, Q, T, H]. Also gives cross-attention."""
        place = (jnp.arange(x.shape[0])[:, None], slice(None), jnp.arange(x.shape[1]), positions)  # [B, Q, N, H]
        queries, own = self.attention.self_attention_inputs(x, no_dropout())
        cache = jax.tree.map(lambda cached, new: cached.at[place].set(new.swapaxes(1, 2)), cache, own)
        attended = attend(queries[..., None, :], cache.keys, cache.values, bias)[..., 0, :]
        x = x + self.attention.merge_heads(attended)
        x, weights = self._attend_to_source(x, source, padding, no_dropout())
        return x, cache, weights

    def _attend_to_source(self, x: Array, source: Source, padding: Array, dropout: Dropout) -> tuple[Array, Array]:
        queries = self.cross_attention.queries(x)
        if isinstance(source, KeysAndValues):
            attended, weights = attend_to_source(queries, *source, padding)
        else:
            attended, weights = self.cross_attention.absorbed(queries, source, padding, dropout.at(_ON_ENCODINGS))
        x = x + dropout.at(_AFTER_CROSS_ATTENTION).features(self.cross_attention.merge_heads(attended))
        return self.feed_forward(x, dropout.at(_IN_DECODER_FEED_FORWARD)), weights


class Encoder(nnx.Module):
    """From embeddings to normed states."""

    def __init__(self, config: T5Config, execution: Execution) -> None:
        self.depth, self.execution = config.num_layers, execution
        self.shares_bias = not config.per_layer_relative_bias
        if self.shares_bias:
            self.relative_bias = RelativeBias(config, bidirectional=True)
        self.layers = stacked(EncoderLayer(config, execution), self.depth)
        self.norm = RMSNorm(config)

    def __call__(self, x: Array, lengths: Array, dropout: Dropout) -> Array:  # [B, M, D]
        length, execution = x.shape[1], self.execution
        shared_bias = self.relative_bias(length) if self.shares_bias else None  # Once, outside the loop.

        def apply(x: Array, layer: EncoderLayer, index: Array) -> Array:
            bias = layer.relative_bias(length) if shared_bias is None else shared_bias
            return layer(x, bias, lengths, dropout.at(_IN_LAYERS).at(index))

        x = _through_layers(apply, dropout.at(_ON_INPUT).features(x), (self.layers, jnp.arange(self.depth)), execution)
        return dropout.at(_ON_OUTPUT).features(self.norm(x, execution.dtype))


class Decoder(nnx.Module):
    """From embeddings to the normed states that the output head reads."""

    def __init__(self, config: T5Config, execution: Execution, d_source: int | None = None) -> None:
        """`d_source` is the width of the encoder's states, if it is not the decoder's own."""
        self.config, self.depth, self.execution = config, config.num_decoder_layers, execution
        self.shares_bias = not config.per_layer_relative_bias
        if self.shares_bias:
            self.relative_bias = RelativeBias(config, bidirectional=False)
        self.layers = stacked(DecoderLayer(config, execution, d_source), self.depth)
        self.norm = RMSNorm(config)

    def __call__(self, x: Array, segments: Array, source: Source, padding: Array, dropout: Dropout) -> Array:
        """A row [B, T, D] packs several sequences, told apart by `segments` [B, T]. None sees another.

        Keys and values have a leading axis for the layers, and encodings serve them all.
        """
        same_sequence = segments[:, None, :, None] == segments[:, None, None, :]
        length = x.shape[1]
        mask = jnp.where(same_sequence & jnp.tri(length, dtype=bool), 0, MASK_VALUE)
        shared_bias = self.relative_bias(length) + mask if self.shares_bias else None

        def apply(x: Array, layer: DecoderLayer, index: Array, cross_kv: KeysAndValues | None) -> Array:
            bias = layer.relative_bias(length) + mask if shared_bias is None else shared_bias
            return layer(x, bias, cross_kv or source, padding, dropout.at(_IN_LAYERS).at(index))[0]

        per_layer = (self.layers, jnp.arange(self.depth), source if isinstance(source, KeysAndValues) else None)
        x = _through_layers(apply, dropout.at(_ON_INPUT).features(x), per_layer, self.execution)
        return dropout.at(_ON_OUTPUT).features(self.norm(x, "float32"))

    def bias_of(self, layer: DecoderLayer, distances: Array, is_visible: Array) -> Array:
        """A layer's self-attention bias [B, N, ..., T], from how far back each of T keys lies, [B, ..., T]."""
        table = (self if self.shares_bias else layer).relative_bias.by_distance(distances.shape[-1])
        bias = table[:, jnp.maximum(distances, 0)].swapaxes(0, 1)
        return jnp.where(is_visible[:, None], bias, MASK_VALUE)

    def unstacked_layers(self) -> list[DecoderLayer]:
        """Each layer on its own, with its matrices in the precision of the products."""

        def take(index: int, path: tuple, stack: Array) -> Array:
            is_matrix = stack.ndim == 3 and "relative_bias" not in jax.tree_util.keystr(path)
            return stack[index].astype(self.execution.dtype if is_matrix else stack.dtype)

        return [jax.tree.map_with_path(functools.partial(take, index), self.layers) for index in range(self.depth)]

    def cross_kv(self, encodings: Array, dropout: Dropout, *, unroll: bool = False) -> KeysAndValues:
        """Every layer's keys [layers, B, N, S, H] and values [layers, B, N, H, S], from paragraphs [B, K, M, D]."""
        count = encodings.shape[1]
        dropout = dropout.split(count)  # By paragraph, so that padding cannot shift it.

        def apply(_: None, layer_and_index: tuple[Attention, Array]) -> tuple[None, KeysAndValues]:
            attention, index = layer_and_index
            keys, values = attention.keys_and_values(jax.lax.collapse(encodings, 0, 2), dropout.at(index))
            return None, KeysAndValues(_end_to_end(keys, count), _end_to_end(values, count).mT)

        return jax.lax.scan(apply, None, (self.layers.cross_attention, jnp.arange(self.depth)), unroll=unroll)[1]


class T5(nnx.Module):
    """The weights of Hugging Face's T5ForConditionalGeneration. They start as zeros, until a file fills them."""

    def __init__(self, config: T5Config, execution: Execution) -> None:
        self.embedding = nnx.Param(jnp.zeros((config.vocab_size, config.d_model)))
        self.encoder = Encoder(config, execution)
        self.decoder = Decoder(config, execution)
        self.head = nnx.Param(jnp.zeros((config.vocab_size, config.d_model)))


def _end_to_end(x: Array, paragraphs: int) -> Array:  # [B * K, N, M, H] -> [B, N, K * M, H]
    return jax.lax.collapse(x.reshape(-1, paragraphs, *x.shape[1:]).swapaxes(1, 2), 2, 4)


def _through_layers(apply: Callable[..., Array], x: Array, per_layer: tuple, execution: Execution) -> Array:
    if execution.rematerialize:
        apply = jax.checkpoint(apply, prevent_cse=False)
    return jax.lax.scan(lambda x, arguments: (apply(x, *arguments), None), x, per_layer)[0]
