"""Greedy decoding on the device, steered by a grammar."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.chain.grammar import FINISHED, Grammar
from hrn_jax.models.hrn.steering import GrammarState, advance, allowed_pieces
from hrn_jax.models.hrn.stepping import Caches, IncrementalDecoder


class Prompts(NamedTuple):
    tokens: Any  # [B, Q, P]: the start token, the prompt and padding
    lengths: Any  # [B, Q], with the start token
    subjects: Any  # [B, Q]
    starts: Any  # [B, Q] states of the grammar; FINISHED for a spare place, and those come last
    defendants: Any  # [B, Q] how many placeholders the answer may use


class Decoded(NamedTuple):
    tokens: Array  # [B, Q, A]; those after the end token mean nothing
    log_probability: Array  # [B, Q], before the grammar's mask, up to and including the end token
    attention: Array  # [B, Q, S], summed over layers, heads and the answer's tokens


class _Progress(NamedTuple):
    written: Array
    previous: Array  # [B, Q] tokens
    caches: Caches
    cursors: GrammarState
    decoded: Decoded


def decode(decoder: IncrementalDecoder, prompts: Prompts, grammar: Grammar, *, answer_tokens: int) -> Decoded:
    has_full_head = decoder.model.architecture.outputs > len(grammar.pieces)
    prompt_ends, places = jnp.maximum(prompts.lengths - 1, 0), prompts.starts.shape

    def step(progress: _Progress) -> _Progress:
        written, previous, caches, cursors, (tokens, log_probability, attention) = progress
        logits, caches, weights = decoder(previous, prompt_ends + written, caches)
        scores = jax.nn.log_softmax(logits)
        scores = scores[..., grammar.pieces] if has_full_head else scores
        answering = cursors.state != FINISHED
        cursors, chosen, score = _for_each(functools.partial(_choose, grammar))(cursors, scores, prompts.defendants)
        decoded = Decoded(
            tokens.at[..., written].set(chosen),
            log_probability + jnp.where(answering, score, 0),
            attention + jnp.where(answering[..., None], weights, 0),
        )
        return _Progress(written + 1, chosen, caches, cursors, decoded)

    def first_cursor(state: Array) -> GrammarState:
        return GrammarState(state, jnp.asarray(grammar.unused), jnp.int32(-1), jnp.int32(answer_tokens))

    start = _Progress(
        written=jnp.int32(0),
        previous=jnp.take_along_axis(prompts.tokens, prompt_ends[..., None], axis=-1)[..., 0],
        caches=decoder.prefill(prompts.tokens[..., :-1], count=(prompts.starts != FINISHED).sum(axis=1).max()),
        cursors=_for_each(first_cursor)(prompts.starts),
        decoded=Decoded(
            jnp.zeros((*places, answer_tokens), jnp.int32),
            jnp.zeros(places),
            jnp.zeros((*places, decoder.memory.padding.shape[1])),
        ),
    )
    return jax.lax.while_loop(lambda progress: jnp.any(progress.cursors.state != FINISHED), step, start).decoded


def _choose(
    grammar: Grammar, cursor: GrammarState, scores: Array, defendants: Array
) -> tuple[GrammarState, Array, Array]:
    """The best token that the grammar allows, with the cursor after it and its score."""
    # nan_to_num keeps an allowed piece above a forbidden one whatever the weights, so the loop always ends.
    piece = jnp.argmax(jnp.where(allowed_pieces(grammar, cursor, defendants), jnp.nan_to_num(scores), -jnp.inf))
    unless_finished = functools.partial(jnp.where, cursor.state != FINISHED)
    moved = jax.tree.map(unless_finished, advance(grammar, cursor, piece), cursor)
    return moved, jnp.asarray(grammar.pieces[piece]), scores[piece]


def _for_each(function: Callable) -> Callable:
    return jax.vmap(jax.vmap(function))
