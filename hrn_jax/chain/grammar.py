"""The answers' grammar as tables, which steer decoding on the device so that every answer can be read."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hrn_jax.chain.answers import AnswerFormat, Tokens
from hrn_jax.chain.tasks import Task

FINISHED, FORBIDDEN = 0, -1


class Grammar(NamedTuple):
    """A finite automaton over the pieces that answers can contain.

    Labels are numbered in the order of their spellings, so those that a state can still lead to are a range.
    The last number is no label's and is never used up: states outside any label lead to it.
    """

    starts: np.ndarray  # [tasks]
    pieces: np.ndarray  # [pieces] token ids, ascending
    closes: np.ndarray  # [pieces] whether the piece ends a label
    placeholder: np.ndarray  # [pieces] which defendant it stands for, or -1
    next_state: np.ndarray  # [states, pieces], or FORBIDDEN
    spelled: np.ndarray  # [states] the label that has just been spelled in full, or -1
    ahead: np.ndarray  # [states, 2] the range of labels that it can lead to
    reserve: np.ndarray  # [states] the tokens that must be left to enter it
    unused: np.ndarray  # [labels + 1] all true: the labels that are free when an answer starts


def answer_pieces(answers: AnswerFormat) -> np.ndarray:
    """Every token that an answer can contain: the rows that the output head needs."""
    tokenizer = answers.tokenizer
    spelled = {token for spellings in answers.spellings.values() for tokens in spellings.values() for token in tokens}
    added = set(range(tokenizer.first_added, tokenizer.size)) - {tokenizer.missing_label_id}
    return np.array(sorted({tokenizer.eos_id} | spelled | added), np.int32)


def closing_tokens(answers: AnswerFormat, kinds: Sequence[str]) -> int:
    """Tokens enough to give one label of each kind and end, whichever labels are chosen."""
    longest = {kind: max(map(len, spellings.values()), default=1) for kind, spellings in answers.spellings.items()}
    return sum((longest | {"relationships": 3})[kind] + 1 for kind in kinds)


def build_grammar(answers: AnswerFormat, tasks: Sequence[Task]) -> Grammar:
    builder = _Builder(answers)
    starts = [builder.add_answer(task.answers) for task in tasks]
    tokenizer, states, pieces = answers.tokenizer, builder.states, answer_pieces(answers)
    next_state = np.full((len(states), len(pieces)), FORBIDDEN, np.int32)
    for row, state in zip(next_state, states, strict=True):
        row[np.searchsorted(pieces, list(state.edges))] = list(state.edges.values())
    return Grammar(
        starts=np.array(starts, np.int32),
        pieces=pieces,
        closes=np.isin(pieces, [tokenizer.eos_id, tokenizer.sep, tokenizer.also]),
        placeholder=np.maximum(pieces - tokenizer.first_placeholder, -1),
        next_state=next_state,
        spelled=np.array([state.spelled for state in states], np.int32),
        ahead=np.array([state.ahead for state in states], np.int32),
        reserve=np.array([state.reserve for state in states], np.int32),
        unused=np.ones(len(builder.numbers) + 1, bool),
    )


@dataclasses.dataclass
class _State:
    edges: dict[int, int]
    ahead: tuple[int, int]
    spelled: int = -1
    reserve: int = 0


class _Builder:
    def __init__(self, answers: AnswerFormat) -> None:
        self.answers, self.tokenizer = answers, answers.tokenizer
        labels = sorted((kind, tokens) for kind, spelled in answers.spellings.items() for tokens in spelled.values())
        self.numbers = {label: number for number, label in enumerate(labels)}
        self.states: list[_State] = []
        self._add({})  # FINISHED

    def add_answer(self, kinds: Sequence[str]) -> int:
        """Adds the fields from last to first, since each leads into the next. Returns the start state."""
        start, closer = FINISHED, self.tokenizer.eos_id
        for position in reversed(range(len(kinds))):
            reserve = closing_tokens(self.answers, kinds[position:])
            start, closer = self._add_field(kinds[position], {closer: start}, reserve), self.tokenizer.sep
        return start

    def _add_field(self, kind: str, leave: dict[int, int], reserve: int) -> int:
        another = self._add({}, reserve=reserve)
        after_label = leave if kind == "term" else leave | {self.tokenizer.also: another}
        if kind == "relationships":
            edges = self._pair_edges(after_label)
        else:
            spellings = sorted(self.answers.spellings[kind].values())
            edges = self._trie_edges(kind, spellings, 0, after_label)
            self.states[another].ahead = self._range(kind, spellings)
        self.states[another].edges = edges
        may_be_empty = kind in ("relationships", "circumstances")
        return self._add(edges | ({self.tokenizer.none: self._add(leave)} if may_be_empty else {}))

    def _pair_edges(self, after_label: dict[int, int]) -> dict[int, int]:
        placeholders = range(self.tokenizer.first_placeholder, self.tokenizer.size)
        before_helped = self._add(dict.fromkeys(placeholders, self._add(after_label)))
        return dict.fromkeys(placeholders, self._add({self.tokenizer.helped: before_helped}))

    def _trie_edges(
        self, kind: str, spellings: list[Tokens], depth: int, after_label: dict[int, int]
    ) -> dict[int, int]:
        """The edges out of the node that sorted `spellings` share up to `depth`."""
        edges = {}
        for token, group in itertools.groupby((s for s in spellings if len(s) > depth), lambda s: s[depth]):
            below = list(group)
            state = _State(self._trie_edges(kind, below, depth + 1, after_label), self._range(kind, below))
            if len(below[0]) == depth + 1:
                state.spelled = state.ahead[0]
                state.edges |= after_label
            self.states.append(state)
            edges[token] = len(self.states) - 1
        return edges

    def _range(self, kind: str, spellings: list[Tokens]) -> tuple[int, int]:
        first = self.numbers[kind, spellings[0]] if spellings else 0
        return first, first + len(spellings)

    def _add(self, edges: dict[int, int], reserve: int = 0) -> int:
        self.states.append(_State(edges, (len(self.numbers), len(self.numbers) + 1), reserve=reserve))
        return len(self.states) - 1
