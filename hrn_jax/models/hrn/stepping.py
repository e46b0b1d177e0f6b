"""Runs the decoder a token at a time, with cached keys and values, for the Q sequences of each reading."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.models.hrn.fusion import EncoderOutputs, FusionInDecoder
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.t5 import DecoderLayer, KeysAndValues

Caches = list[KeysAndValues]  # For each layer, [B, N, Q, T, H].


def by_layer(memory: EncoderOutputs) -> EncoderOutputs:
    """With a list of each layer's cross-attention keys and values."""
    return memory._replace(cross_kv=[KeysAndValues(*pair) for pair in zip(*memory.cross_kv, strict=True)])


def decoder_layers(model: FusionInDecoder) -> list[DecoderLayer]:
    """Each layer on its own, with its matrices in the precision of the products."""

    def take(index: int, stacked: Array) -> Array:
        return stacked[index].astype(model.execution.dtype if stacked.ndim == 3 else stacked.dtype)

    return [jax.tree.map(functools.partial(take, i), model.decoder.layers) for i in range(model.decoder.depth)]


class IncrementalDecoder:
    def __init__(
        self, model: FusionInDecoder, layers: list[DecoderLayer], memory: EncoderOutputs, subjects: Array, length: int
    ) -> None:
        """Takes `decoder_layers` and a memory `by_layer`: slicing copies, so it is not done for every question."""
        self.model, self.layers, self.memory, self.subjects, self.length = model, layers, memory, subjects, length
        self.bias, self.dtype = model.decoder.causal_bias(length), model.execution.dtype

    def prefill(self, prompts: Array, count: Array | int) -> Caches:
        """Caches for prompts [B, Q, P], of which the first `count` are used. Steps overwrite their padding."""
        size = prompts.shape[-1]

        def add_sequence(place: Array, caches: Caches) -> Caches:
            x = self.model.embed_for_decoder(prompts[:, place], self.subjects[:, place, None], self.memory)
            found = []
            for layer, source in zip(self.layers, self.memory.cross_kv, strict=True):
                x, own = layer(x, self.bias[:, :size, :size], source, self.memory.padding, no_dropout(), self.dtype)
                found.append(own)
            return jax.tree.map(lambda cache, own: cache.at[:, :, place, :size].set(own), caches, found)

        readings, heads, _, head_size = self.memory.cross_kv[0].keys.shape
        empty = jnp.zeros((readings, heads, prompts.shape[1], self.length, head_size), self.dtype)
        caches = [KeysAndValues(empty, empty) for _ in self.layers]
        return jax.lax.fori_loop(0, count, add_sequence, caches) if size else caches

    def __call__(self, tokens: Array, positions: Array, caches: Caches) -> tuple[Array, Caches, Array]:
        """Tokens at positions, both [B, Q] -> the next logits [B, Q, V], the caches, and cross-attention [B, Q, S]."""
        x = self.model.embed_for_decoder(tokens, self.subjects, self.memory)
        bias = self.bias[:, positions, None].swapaxes(0, 1)  # [B, N, Q, 1, T]
        updated, attention = [], jnp.zeros(())
        for layer, cache, source in zip(self.layers, caches, self.memory.cross_kv, strict=True):
            x, cache, weights = layer.step(x, positions, cache, bias, source, self.memory.padding)
            updated.append(cache)
            attention += weights
        return self.model.logits(self.model.decoder.norm(x, "float32")), updated, attention
