"""Follows a grammar's tables during decoding: which pieces may come next, and what choosing one changes."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from hrn_jax.chain.grammar import FORBIDDEN, Grammar


class GrammarState(NamedTuple):
    """Where one answer stands. Both functions below are for one answer, and are mapped over a batch."""

    state: Array
    unused: Array  # [labels + 1]
    open_placeholder: Array  # The first of the pair being written, or -1.
    room: Array  # Tokens left.


def allowed_pieces(grammar: Grammar, cursor: GrammarState, defendants: Array) -> Array:  # [pieces]
    targets, spelled = grammar.next_state[cursor.state], grammar.spelled[cursor.state]
    unused_before = jnp.cumulative_sum(_without(cursor.unused, spelled), dtype=jnp.int32, include_initial=True)
    leads_to_unused = unused_before[grammar.ahead[targets, 1]] > unused_before[grammar.ahead[targets, 0]]
    closes_a_repeat = grammar.closes & (spelled >= 0) & ~cursor.unused[spelled]
    can_be_paired = (grammar.placeholder < defendants) & (grammar.placeholder != cursor.open_placeholder)
    return (
        (targets != FORBIDDEN)
        & leads_to_unused
        & ~closes_a_repeat
        & (grammar.reserve[targets] < cursor.room)
        & ((grammar.placeholder < 0) | (can_be_paired & (defendants > 1)))
    )


def advance(grammar: Grammar, cursor: GrammarState, piece: Array) -> GrammarState:
    closes = grammar.closes[piece]
    return GrammarState(
        state=jnp.asarray(grammar.next_state[cursor.state, piece]),
        unused=_without(cursor.unused, jnp.where(closes, grammar.spelled[cursor.state], -1)),
        open_placeholder=jnp.where(closes, -1, jnp.maximum(cursor.open_placeholder, grammar.placeholder[piece])),
        room=cursor.room - 1,
    )


def _without(unused: Array, label: Array | int) -> Array:
    return unused & (jnp.arange(len(unused)) != label)
