"""Cuts a fact into passages, and turns what a model read and attended to, token by token, into spans of it.

`token_starts` is the character at which each token starts. A token reaches to the start of the next.
"""

import re
from collections.abc import Iterator

import numpy as np

from hrn_jax.cases.prediction import Span

LONGEST_SPAN = 80  # Characters. A highlight of several lines would point at nothing.
_SENTENCE = re.compile(r"[^。；！？;!?\n]+[。；！？;!?\n”’」]*")
_CLAUSE = re.compile(r".+?(?:(?<!\d)[，,：:]|[，,：:](?!\d)|\Z)", re.DOTALL)  # 1,600 and 23:30 stay whole.
_PART_OF_SENTENCE = re.compile(
    rf"""
      .{{1,{LONGEST_SPAN}}} \Z                 # All that is left: 王某自首。
    | .{{1,{LONGEST_SPAN - 1}}} [，,：:]        # As many clauses as fit: 王某望风，李某入室，
    | .{{1,{LONGEST_SPAN - 1}}} [、\s]          # As much of a list as fits: 手机、电脑、
    | .{{1,{LONGEST_SPAN}}}                    # Text with no punctuation: 王某望风李某入室
    """,
    re.VERBOSE | re.DOTALL,
)


def attention_by_sentence(
    fact: str, token_starts: np.ndarray, positions: np.ndarray, weights: np.ndarray
) -> tuple[tuple[Span, float], ...]:
    """Each sentence's share of the weights. Sentences are cut where they are long, and where the reading stopped.

    `positions` are all the tokens that were read, in any order and with any repeats, and `weights` are theirs.
    """
    positions = np.asarray(positions, int)
    was_read = np.zeros(len(token_starts), bool)
    was_read[positions] = True
    by_character = np.bincount(np.asarray(token_starts, int)[positions], weights, minlength=len(fact))
    spans = [span for run in _runs(was_read, token_starts, len(fact)) for span in passages(fact, *run)]
    weighted = [(span, weight) for span in spans if (weight := float(by_character[slice(*span)].sum())) > 0]
    total = sum(weight for _, weight in weighted)
    return tuple((span, weight / total) for span, weight in weighted)


def unread_spans(was_read: np.ndarray, token_starts: np.ndarray, length: int) -> tuple[Span, ...]:
    """The stretches of a fact of `length` characters whose tokens were not read."""
    return tuple(_runs(~was_read, token_starts, length))


def _runs(chosen: np.ndarray, token_starts: np.ndarray, length: int) -> Iterator[Span]:
    """The characters of each run of chosen tokens. Some have none, since a rare character is spelled in bytes."""
    bounds = np.concatenate([[0], token_starts[1:], [length]]).astype(int)
    changes = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return ((start, end) for start, end in bounds[changes].reshape(-1, 2).tolist() if start < end)


def passages(fact: str, start: int, end: int) -> Iterator[Span]:
    """The sentences between two positions, with the long ones cut at their clauses."""
    for sentence in _SENTENCE.finditer(fact, start, end):
        yield from (part.span() for part in _PART_OF_SENTENCE.finditer(fact, *sentence.span()))


def clauses(fact: str, start: int, end: int) -> Iterator[Span]:
    for passage in passages(fact, start, end):
        yield from (clause.span() for clause in _CLAUSE.finditer(fact, *passage))
