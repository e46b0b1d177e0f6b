"""The layers that the word models share. Padding reaches none of their results."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.nn.dropout import Dropout

EMBEDDING_STDDEV = 0.5
_FILTER_WIDTHS = (2, 3, 4, 5)
_MASK_VALUE = -1e9


class LayerSizes(NamedTuple):
    """The sizes of a word model's layers."""

    vocab_size: int
    embedding_size: int
    hidden_size: int  # All the convolutions together, or both directions of a GRU.


def word_embedding(sizes: LayerSizes, rngs: nnx.Rngs) -> nnx.Embed:
    initializer = nnx.initializers.normal(EMBEDDING_STDDEV)
    return nnx.Embed(sizes.vocab_size, sizes.embedding_size, embedding_init=initializer, rngs=rngs)


def drop(vectors: Array, dropout: Dropout) -> Array:  # [B, D]
    """Dropout on one vector for each row."""
    return dropout.features(vectors[:, None])[:, 0]


def masked_softmax(scores: Array, mask: Array) -> Array:
    """Over the last axis. All 0 where the whole axis is masked."""
    return jax.nn.softmax(jnp.where(mask, scores, _MASK_VALUE), axis=-1) * mask


def weighted_sum(weights: Array, states: Array) -> Array:
    return jnp.einsum("bt,btd->bd", weights, states)


def masked_mean(states: Array, mask: Array) -> Array:
    return weighted_sum(mask / mask.sum(axis=1, keepdims=True), states)


class ConvolutionalEncoder(nnx.Module):
    """Each filter's largest response to any run of words. Runs may hang over the end, so short facts have some."""

    def __init__(self, sizes: LayerSizes, rngs: nnx.Rngs) -> None:
        filters = sizes.hidden_size // len(_FILTER_WIDTHS)
        # Small at first: the maxima are all positive, and large ones would saturate the gates that read them.
        initializer = nnx.initializers.variance_scaling(0.1, "fan_in", "normal")
        # Products with each run's words laid end to end. Inside a loop, XLA's CPU convolution is many times slower.
        linear = functools.partial(nnx.Linear, out_features=filters, kernel_init=initializer, rngs=rngs)
        self.convolutions = nnx.List([linear(width * sizes.embedding_size) for width in _FILTER_WIDTHS])

    def __call__(self, words: Array, mask: Array) -> Array:  # [B, T, E], [B, T] -> [B, H]
        length, widest = mask.shape[1], max(_FILTER_WIDTHS)
        padded = jnp.pad(words * mask[..., None], ((0, 0), (0, widest - 1), (0, 0)))
        runs = jnp.concatenate([padded[:, offset : offset + length] for offset in range(widest)], axis=-1)
        responses = jnp.concatenate([layer(runs[..., : layer.in_features]) for layer in self.convolutions], axis=-1)
        return jnp.where(mask[..., None], responses, _MASK_VALUE).max(axis=1)


class BiGRU(nnx.Module):
    """A GRU in each direction. The inputs are projected all at once, outside the recurrence."""

    def __init__(self, in_features: int, hidden_size: int, rngs: nnx.Rngs) -> None:
        width = hidden_size // 2
        self.forward = nnx.Linear(in_features, 3 * width, rngs=rngs)
        self.backward = nnx.Linear(in_features, 3 * width, rngs=rngs)
        self.recurrent = nnx.Param(nnx.initializers.lecun_normal(batch_axis=0)(rngs.params(), (2, width, 3 * width)))

    def __call__(self, inputs: Array, segments: Array) -> Array:  # [B, T, D], [B, T] -> [B, T, H]
        """Each run of equal `segments` is read by itself, and 0 marks padding. A mask will do."""
        continues = (segments == jnp.roll(segments, 1, axis=1)).T[..., None]  # [T, B, 1]
        inputs = inputs.swapaxes(0, 1)
        forward = _recur(self.recurrent[0], self.forward(inputs), continues, reverse=False)
        backward = _recur(self.recurrent[1], self.backward(inputs), jnp.roll(continues, -1, axis=0), reverse=True)
        return jnp.concatenate([forward, backward], axis=-1).swapaxes(0, 1) * (segments != 0)[..., None]


def _recur(kernel: Array, inputs: Array, continues: Array, *, reverse: bool) -> Array:
    def step(state: Array, current: tuple[Array, Array]) -> tuple[Array, Array]:
        from_input, keep = current
        state = state * keep
        input_reset, input_update, input_new = jnp.split(from_input, 3, axis=-1)
        state_reset, state_update, state_new = jnp.split(state @ kernel, 3, axis=-1)
        reset, update = jax.nn.sigmoid(input_reset + state_reset), jax.nn.sigmoid(input_update + state_update)
        state = update * state + (1 - update) * jnp.tanh(input_new + reset * state_new)
        return state, state

    return jax.lax.scan(step, jnp.zeros((inputs.shape[1], len(kernel))), (inputs, continues), reverse=reverse)[1]
