"""Runs the decoder a token at a time, with cached keys and values, for the Q sequences of each reading."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.model.dropout import no_dropout
from hrn_jax.model.fusion import FusionInDecoder, Memory
from hrn_jax.model.t5 import KeysAndValues

Caches = list[KeysAndValues]  # For each layer, [B, N, Q, T, H].


def by_layer(memory: Memory) -> Memory:
    """With a list of each layer's sources. A slice is a copy, so it is made once and not for every question."""
    return memory._replace(sources=[KeysAndValues(*pair) for pair in zip(*memory.sources, strict=True)])


class Stepper:
    def __init__(self, model: FusionInDecoder, memory: Memory, subjects: Array, length: int) -> None:
        """`memory` is `by_layer`."""
        self.model, self.memory, self.subjects, self.length = model, memory, subjects, length
        self.bias, self.dtype = model.decoder.causal_bias(length), model.execution.dtype
        # Sliced and cast here, or the loop would copy every weight at every position.
        self.layers = [_layer(model.decoder.layers, index, self.dtype) for index in range(model.decoder.depth)]

    def prefill(self, prompts: Array, count: Array | int) -> Caches:
        """Caches for prompts [B, Q, P], of which the first `count` are used. Steps overwrite their padding."""
        size = prompts.shape[-1]

        def add_sequence(place: Array, caches: Caches) -> Caches:
            x = self.model.embed_for_decoder(prompts[:, place], self.subjects[:, place, None], self.memory)
            found = []
            for layer, source in zip(self.layers, self.memory.sources, strict=True):
                x, own = layer(x, self.bias[:, :size, :size], source, self.memory.padding, no_dropout(), self.dtype)
                found.append(own)
            return jax.tree.map(lambda cache, own: cache.at[:, :, place, :size].set(own), caches, found)

        readings, heads, _, head_size = self.memory.sources[0].keys.shape
        empty = jnp.zeros((readings, heads, prompts.shape[1], self.length, head_size), self.dtype)
        caches = [KeysAndValues(empty, empty) for _ in self.layers]
        return jax.lax.fori_loop(0, count, add_sequence, caches) if size else caches

    def __call__(self, tokens: Array, positions: Array, caches: Caches) -> tuple[Array, Caches, Array]:
        """Tokens at positions, both [B, Q] -> the next logits [B, Q, V], the caches, and cross-attention [B, Q, S]."""
        x = self.model.embed_for_decoder(tokens, self.subjects, self.memory)
        bias = self.bias[:, positions, None].swapaxes(0, 1)  # [B, N, Q, 1, T]
        updated, attention = [], jnp.zeros(())
        for layer, cache, source in zip(self.layers, caches, self.memory.sources, strict=True):
            x, cache, weights = layer.step(x, positions, cache, bias, source, self.memory.padding)
            updated.append(cache)
            attention += weights
        return self.model.logits(self.model.decoder.norm(x, "float32")), updated, attention


def _layer(layers: Any, index: int, dtype: str) -> Any:
    return jax.tree.map(lambda stacked: stacked[index].astype(dtype if stacked.ndim == 3 else stacked.dtype), layers)
