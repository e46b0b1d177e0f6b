"""Greedy decoding on the device: the decoder runs a token at a time, steered by a grammar."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hrn_jax.chain.grammar import FINISHED, FORBIDDEN, Grammar
from hrn_jax.models.hrn.fusion import EncoderOutputs, FusionInDecoder
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.t5 import DecoderLayer, KeysAndValues

Caches = list[KeysAndValues]  # For each layer, [B, N, Q, T, H].


def by_layer(encoded: EncoderOutputs) -> EncoderOutputs:
    """With a list of each layer's cross-attention keys and values."""
    return encoded._replace(cross_kv=[KeysAndValues(*pair) for pair in zip(*encoded.cross_kv, strict=True)])


def decoder_layers(model: FusionInDecoder) -> list[DecoderLayer]:
    """Each layer on its own, with its matrices in the precision of the products."""

    def take(index: int, stacked: Array) -> Array:
        return stacked[index].astype(model.execution.dtype if stacked.ndim == 3 else stacked.dtype)

    return [jax.tree.map(functools.partial(take, i), model.decoder.layers) for i in range(model.decoder.depth)]


class IncrementalDecoder:
    """The decoder with cached keys and values, for the Q sequences of each reading."""

    def __init__(
        self, model: FusionInDecoder, layers: list[DecoderLayer], encoded: EncoderOutputs, subjects: Array, length: int
    ) -> None:
        """Takes `decoder_layers` and encodings `by_layer`: slicing copies, so it is not done for every question."""
        self.model, self.layers, self.encoded, self.subjects, self.length = model, layers, encoded, subjects, length
        self.bias, self.dtype = model.decoder.causal_bias(length), model.execution.dtype

    def prefill(self, prompts: Array, count: Array | int) -> Caches:
        """Caches for prompts [B, Q, P], of which the first `count` are used. Steps overwrite their padding."""
        size = prompts.shape[-1]

        def add_sequence(place: Array, caches: Caches) -> Caches:
            x = self.model.embed_for_decoder(prompts[:, place], self.subjects[:, place, None], self.encoded)
            found = []
            for layer, source in zip(self.layers, self.encoded.cross_kv, strict=True):
                x, own, _ = layer(x, self.bias[:, :size, :size], source, self.encoded.padding, no_dropout(), self.dtype)
                found.append(own)
            return jax.tree.map(lambda cache, own: cache.at[:, :, place, :size].set(own), caches, found)

        readings, heads, _, head_size = self.encoded.cross_kv[0].keys.shape
        empty = jnp.zeros((readings, heads, prompts.shape[1], self.length, head_size), self.dtype)
        caches = [KeysAndValues(empty, empty) for _ in self.layers]
        return jax.lax.fori_loop(0, count, add_sequence, caches) if size else caches

    def __call__(self, tokens: Array, positions: Array, caches: Caches) -> tuple[Array, Caches, Array]:
        """Tokens at positions, both [B, Q] -> the next logits [B, Q, V], the caches, and cross-attention [B, Q, S]."""
        x = self.model.embed_for_decoder(tokens, self.subjects, self.encoded)
        bias = self.bias[:, positions, None].swapaxes(0, 1)  # [B, N, Q, 1, T]
        updated, attention = [], jnp.zeros(())
        for layer, cache, source in zip(self.layers, caches, self.encoded.cross_kv, strict=True):
            x, cache, weights = layer.step(x, positions, cache, bias, source, self.encoded.padding)
            updated.append(cache)
            attention += weights
        return self.model.logits(self.model.decoder.norm(x, "float32")), updated, attention


class GrammarState(NamedTuple):
    """Where one answer stands. `allowed_pieces` and `advance` take one, and are mapped over a batch."""

    state: Array
    unused: Array  # [labels + 1]
    open_placeholder: Array  # The first of the pair being written, or -1.
    room: Array  # Tokens left.


def allowed_pieces(grammar: Grammar, grammar_state: GrammarState, defendants: Array) -> Array:  # [pieces]
    targets, spelled = grammar.next_state[grammar_state.state], grammar.spelled[grammar_state.state]
    unused_before = jnp.cumulative_sum(_without(grammar_state.unused, spelled), dtype=jnp.int32, include_initial=True)
    leads_to_unused = unused_before[grammar.ahead[targets, 1]] > unused_before[grammar.ahead[targets, 0]]
    closes_a_repeat = grammar.closes & (spelled >= 0) & ~grammar_state.unused[spelled]
    can_be_paired = (grammar.placeholder < defendants) & (grammar.placeholder != grammar_state.open_placeholder)
    return (
        (targets != FORBIDDEN)
        & leads_to_unused
        & ~closes_a_repeat
        & (grammar.reserve[targets] < grammar_state.room)
        & ((grammar.placeholder < 0) | (can_be_paired & (defendants > 1)))
    )


def advance(grammar: Grammar, grammar_state: GrammarState, piece: Array) -> GrammarState:
    closes = grammar.closes[piece]
    return GrammarState(
        state=jnp.asarray(grammar.next_state[grammar_state.state, piece]),
        unused=_without(grammar_state.unused, jnp.where(closes, grammar.spelled[grammar_state.state], -1)),
        open_placeholder=jnp.where(closes, -1, jnp.maximum(grammar_state.open_placeholder, grammar.placeholder[piece])),
        room=grammar_state.room - 1,
    )


def _without(unused: Array, label: Array | int) -> Array:
    return unused & (jnp.arange(len(unused)) != label)


class Prompts(NamedTuple):
    """The questions to decode from each reading."""

    tokens: Array  # [B, Q, P]: the start token, the prompt and padding
    lengths: Array  # [B, Q], with the start token
    subjects: Array  # [B, Q]
    starts: Array  # [B, Q] states of the grammar; FINISHED for a spare place, and those come last
    defendants: Array  # [B, Q] how many placeholders the answer may use


class Decoded(NamedTuple):
    """Their answers."""

    tokens: Array  # [B, Q, A]; those after the end token mean nothing
    log_probability: Array  # [B, Q], before the grammar's mask, up to and including the end token
    attention: Array  # [B, Q, S], summed over layers, heads and the answer's tokens
    finished: Array  # [B, Q] whether the answer ended within the steps taken


class _Progress(NamedTuple):
    written: Array
    previous: Array  # [B, Q] tokens
    caches: Caches
    grammar_states: GrammarState
    decoded: Decoded


def decode(
    decoder: IncrementalDecoder, prompts: Prompts, grammar: Grammar, *, steps: int, answer_tokens: int
) -> Decoded:
    """Takes at most `steps`. The grammar closes an answer within `answer_tokens`, whatever the steps."""
    has_full_head = decoder.model.architecture.output_size > len(grammar.pieces)
    prompt_ends, places = jnp.maximum(prompts.lengths - 1, 0), prompts.starts.shape

    def step(progress: _Progress) -> _Progress:
        written, previous, caches, grammar_states, (tokens, log_probability, attention, _) = progress
        logits, caches, weights = decoder(previous, prompt_ends + written, caches)
        scores = jax.nn.log_softmax(logits)
        scores = scores[..., grammar.pieces] if has_full_head else scores
        answering = grammar_states.state != FINISHED
        grammar_states, chosen, score = _for_each(functools.partial(_choose, grammar))(
            grammar_states, scores, prompts.defendants
        )
        decoded = Decoded(
            tokens.at[..., written].set(chosen),
            log_probability + jnp.where(answering, score, 0),
            attention + jnp.where(answering[..., None], weights, 0),
            grammar_states.state == FINISHED,
        )
        return _Progress(written + 1, chosen, caches, grammar_states, decoded)

    def first_grammar_state(state: Array) -> GrammarState:
        return GrammarState(state, jnp.asarray(grammar.unused), jnp.int32(-1), jnp.int32(answer_tokens))

    start = _Progress(
        written=jnp.int32(0),
        previous=jnp.take_along_axis(prompts.tokens, prompt_ends[..., None], axis=-1)[..., 0],
        caches=decoder.prefill(prompts.tokens[..., :-1], count=(prompts.starts != FINISHED).sum(axis=1).max()),
        grammar_states=_for_each(first_grammar_state)(prompts.starts),
        decoded=Decoded(
            jnp.zeros((*places, steps), jnp.int32),
            jnp.zeros(places),
            jnp.zeros((*places, decoder.encoded.padding.shape[1])),
            prompts.starts == FINISHED,
        ),
    )
    return jax.lax.while_loop(
        lambda progress: ~progress.decoded.finished.all() & (progress.written < steps), step, start
    ).decoded


def _choose(
    grammar: Grammar, grammar_state: GrammarState, scores: Array, defendants: Array
) -> tuple[GrammarState, Array, Array]:
    """The best token that the grammar allows, with the grammar's state after it and its score."""
    # nan_to_num keeps an allowed piece above a forbidden one whatever the weights, so the loop always ends.
    piece = jnp.argmax(jnp.where(allowed_pieces(grammar, grammar_state, defendants), jnp.nan_to_num(scores), -jnp.inf))
    unless_finished = functools.partial(jnp.where, grammar_state.state != FINISHED)
    moved = jax.tree.map(unless_finished, advance(grammar, grammar_state, piece), grammar_state)
    return moved, jnp.asarray(grammar.pieces[piece]), scores[piece]


def _for_each(function: Callable) -> Callable:
    return jax.vmap(jax.vmap(function))
