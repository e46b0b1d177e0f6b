"""Greedy decoding on the device, with cached keys and values, steered by a grammar."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.chain.grammar import FINISHED, Grammar
from hrn_jax.model.fusion import FusionInDecoder, Memory
from hrn_jax.model.steering import Cursor, advance, allowed_pieces
from hrn_jax.model.t5 import KeysAndValues


class Prompts(NamedTuple):
    tokens: Any  # [B, Q, T]: the start token, the prompt, and zeros where the answer will go
    lengths: Any  # [B, Q], with the start token
    subjects: Any  # [B, Q]
    starts: Any  # [B, Q] states of the grammar; FINISHED for a spare place
    defendants: Any  # [B, Q] how many placeholders the answer may use


class Decoded(NamedTuple):
    tokens: Array  # [B, Q, T]: the prompts, followed by their answers
    log_probability: Array  # [B, Q], before the grammar's mask, up to and including the end token
    attention: Array  # [B, Q, S], summed over layers, heads and the answer's tokens


class Stepper:
    """Runs the decoder one position at a time."""

    def __init__(self, model: FusionInDecoder, memory: Memory, subjects: Array, length: int) -> None:
        self.model, self.memory, self.subjects, self.length = model, memory, subjects, length
        self.bias = model.decoder.causal_bias(length)
        # Sliced and cast here, or the loop would copy every weight at every position.
        self.layers = [_layer(model.decoder.layers, i, model.execution.dtype) for i in range(model.decoder.depth)]
        self.sources = [KeysAndValues(*pair) for pair in zip(*memory.sources, strict=True)]

    def empty_caches(self) -> list[KeysAndValues]:
        readings, heads, _, head_size = self.sources[0].keys.shape
        empty = jnp.zeros((readings, heads, self.subjects.shape[1], self.length, head_size), self.model.execution.dtype)
        return [KeysAndValues(empty, empty) for _ in self.layers]

    def __call__(
        self, tokens: Array, position: Array, caches: list[KeysAndValues]
    ) -> tuple[Array, list[KeysAndValues], Array]:
        """Tokens [B, Q] -> the next position's logits [B, Q, V], the caches, and cross-attention [B, Q, S]."""
        x = self.model.embed_for_decoder(tokens, self.subjects, self.memory)
        bias = self.bias[:, position, None, None, :]
        updated, attention = [], jnp.zeros(())
        for layer, cache, source in zip(self.layers, caches, self.sources, strict=True):
            x, cache, weights = layer.step(x, position, cache, bias, source, self.memory.padding)
            updated.append(cache)
            attention += weights.sum(axis=1)
        return self.model.logits(self.model.decoder.norm(x, "float32")), updated, attention


class _Progress(NamedTuple):
    position: Array
    caches: list[KeysAndValues]
    cursors: Cursor
    decoded: Decoded


def decode(
    model: FusionInDecoder, memory: Memory, prompts: Prompts, grammar: Grammar, *, answer_tokens: int
) -> Decoded:
    """All sequences move in step. One whose prompt has not ended is fed its next token instead of choosing."""
    stepper = Stepper(model, memory, prompts.subjects, prompts.tokens.shape[-1])
    has_full_head = model.architecture.outputs > len(grammar.pieces)

    def step(progress: _Progress) -> _Progress:
        position, caches, cursors, (tokens, log_probability, attention) = progress
        logits, caches, weights = stepper(tokens[..., position], position, caches)
        scores = jax.nn.log_softmax(logits)
        scores = scores[..., grammar.pieces] if has_full_head else scores
        answering = (position + 1 >= prompts.lengths) & (cursors.state != FINISHED)
        cursors, piece, score = _for_each(functools.partial(_choose, grammar))(
            cursors, scores, prompts.defendants, answering
        )
        following = jnp.where(answering, grammar.pieces[piece], tokens[..., position + 1])
        decoded = Decoded(
            tokens.at[..., position + 1].set(following),
            log_probability + jnp.where(answering, score, 0),
            attention + jnp.where(answering[..., None], weights, 0),
        )
        return _Progress(position + 1, caches, cursors, decoded)

    places = prompts.starts.shape
    cursors = _for_each(
        lambda start: Cursor(start, jnp.asarray(grammar.unused), jnp.int32(-1), jnp.int32(answer_tokens))
    )
    nothing_yet = Decoded(prompts.tokens, jnp.zeros(places), jnp.zeros((*places, memory.padding.shape[1])))
    start = _Progress(jnp.int32(0), stepper.empty_caches(), cursors(prompts.starts), nothing_yet)
    return jax.lax.while_loop(lambda progress: jnp.any(progress.cursors.state != FINISHED), step, start).decoded


def _choose(
    grammar: Grammar, cursor: Cursor, scores: Array, defendants: Array, answering: Array
) -> tuple[Cursor, Array, Array]:
    # nan_to_num keeps an allowed piece above a forbidden one whatever the weights, so the loop always ends.
    piece = jnp.argmax(jnp.where(allowed_pieces(grammar, cursor, defendants), jnp.nan_to_num(scores), -jnp.inf))
    moved = jax.tree.map(functools.partial(jnp.where, answering), advance(grammar, cursor, piece), cursor)
    return moved, piece, scores[piece]


def _for_each(function: Callable) -> Callable:
    return jax.vmap(jax.vmap(function))


def _layer(layers: Any, index: int, dtype: str) -> Any:
    return jax.tree.map(lambda stacked: stacked[index].astype(dtype if stacked.ndim == 3 else stacked.dtype), layers)
