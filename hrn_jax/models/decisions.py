"""The answers that can occur, which are those of the training cases, and how one is chosen by probability.

A judgment takes three decisions. Articles and charges are one of them, so that they always agree.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.prediction import Alternative
from hrn_jax.cases.terms import Term

DECISIONS = {"circumstances": ("circumstances",), "offence": ("articles", "charges"), "term": ("term",)}
DECISION_OF = {kind: decision for decision, kinds in DECISIONS.items() for kind in kinds}
_MOST_ALTERNATIVES = 11  # Every term class.
_TINY = 1e-30


@dataclasses.dataclass(frozen=True)
class Candidates:
    """What one decision chooses among. Arrays of probabilities have an entry for each of `rows`."""

    kinds: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]  # A value for each kind: a sorted tuple of labels, or a Term.
    counts: tuple[int, ...]  # Of training defendants.

    def fields(self, row: int) -> dict[str, Any]:
        return dict(zip(self.kinds, self.rows[row], strict=True))

    @functools.cached_property
    def shares(self) -> np.ndarray:
        return np.array(self.counts) / sum(self.counts)

    @property
    def scored_kind(self) -> str:
        """The kind that the decision goes by. Articles follow from charges."""
        return self.kinds[-1]

    def aligned(self, answers: Sequence[Hashable], scores: np.ndarray) -> np.ndarray:
        """Another model's log-probabilities [defendants, its answers], in the order of the scored kind's answers."""
        column_of = {answer: column for column, answer in enumerate(answers)}
        columns = np.array([column_of.get(answer, -1) for answer in self._answers[self.scored_kind][0]])
        return np.where(columns >= 0, scores[:, columns].astype(np.float64), math.log(_TINY))

    def pooled(self, probabilities: np.ndarray, theirs: np.ndarray, weight: float) -> np.ndarray:
        """A weighted geometric mean with one row of `aligned`."""
        _, answer_of = self._answers[self.scored_kind]
        totals = np.bincount(answer_of, probabilities) + _TINY
        shares = normalized((1 - weight) * np.log(totals) + weight * theirs)
        return probabilities * (shares / totals)[answer_of]

    def best(self, probabilities: np.ndarray) -> int:
        """The likeliest set or term class. Within a class, the term nearest the median, which errs least in months."""
        _, answer_of = self._answers[self.scored_kind]
        inside = np.flatnonzero(answer_of == np.bincount(answer_of, probabilities).argmax())
        if self.scored_kind != "term":
            return int(inside[probabilities[inside].argmax()])
        median = np.searchsorted(np.cumsum(probabilities), probabilities.sum() / 2)  # Rows go from light to heavy.
        plausible = inside[probabilities[inside] >= probabilities[inside].max() / 10]
        return int(plausible[np.abs(plausible - median).argmin()])

    def alternatives(self, probabilities: np.ndarray, best: int) -> dict[str, tuple[Alternative, ...]]:
        """By kind, with the answer of the row `best` first."""
        found = {}
        for kind, (answers, answer_of) in self._answers.items():
            totals, chosen = np.bincount(answer_of, probabilities), answer_of[best]
            order = [chosen, *(index for index in np.argsort(-totals)[:_MOST_ALTERNATIVES].tolist() if index != chosen)]
            shares = np.minimum(totals[order], min(totals[chosen], 1.0)).tolist()
            found[kind] = tuple(Alternative(answers[index], share) for index, share in zip(order, shares, strict=True))
        return found

    def chance_right(self, probabilities: np.ndarray, best: int) -> float:
        """That every kind's answer is that of the row `best`. Terms of one class count as the same."""
        same = np.all([answer_of == answer_of[best] for _, answer_of in self._answers.values()], axis=0)
        return min(float(probabilities[same].sum()), 1.0)

    def to_json(self) -> dict[str, Any]:
        rows = [[dataclasses.asdict(one) if isinstance(one, Term) else one for one in row] for row in self.rows]
        return {"kinds": self.kinds, "rows": rows, "counts": self.counts}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        rows = (tuple(Term(**one) if isinstance(one, dict) else tuple(one) for one in row) for row in saved["rows"])
        return cls(tuple(saved["kinds"]), tuple(rows), tuple(saved["counts"]))

    @functools.cached_property
    def _answers(self) -> dict[str, tuple[list[Any], np.ndarray]]:
        """By kind: its distinct answers as they are scored, and which of them each row gives."""
        by_kind = {}
        for kind, values in zip(self.kinds, zip(*self.rows, strict=True), strict=True):
            scored = [value.term_class if kind == "term" else value for value in values]
            numbers = {answer: number for number, answer in enumerate(dict.fromkeys(scored))}
            by_kind[kind] = list(numbers), np.array([numbers[answer] for answer in scored])
        return by_kind


def normalized(scores: np.ndarray) -> np.ndarray:
    """Probabilities from their logarithms, give or take a constant."""
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


def find_candidates(cases: Iterable[Case], kinds: Collection[str]) -> dict[str, Candidates]:
    """By decision, for those that `kinds` take part in."""
    judgments = collections.Counter(defendant.judgment for case in cases for defendant in case.defendants)
    found = {}
    for decision, all_kinds in DECISIONS.items():
        if own_kinds := tuple(kind for kind in all_kinds if kind in kinds):
            counts = _count_rows(judgments, own_kinds)
            rows = sorted(counts, key=_by_length if decision == "term" else None)
            found[decision] = Candidates(own_kinds, tuple(rows), tuple(counts[row] for row in rows))
    return found


def _count_rows(judgments: Mapping[Judgment, int], kinds: tuple[str, ...]) -> collections.Counter[Any]:
    counts = collections.Counter[Any]()
    for judgment, count in judgments.items():
        values = [getattr(judgment, kind) for kind in kinds]
        if values[-1] is not None:
            counts[tuple(tuple(sorted(value)) if isinstance(value, tuple) else value for value in values)] += count
    return _with_articles(counts) if len(kinds) > 1 else counts


def _with_articles(counts: collections.Counter[Any]) -> collections.Counter[Any]:
    """Charges labelled with no articles take those that they usually have, together or else one by one."""
    usual = {charges: articles for (articles, charges), _ in reversed(counts.most_common()) if articles}
    filled = collections.Counter[Any]()
    for (articles, charges), count in counts.items():
        one_by_one = sorted({article for charge in charges for article in usual.get((charge,), ())})
        filled[articles or usual.get(charges) or tuple(one_by_one), charges] += count
    return filled


def _by_length(row: tuple[Term]) -> tuple[float, bool, str]:
    (term,) = row
    return math.inf if term.months is None else term.months, term.kind == "death", term.kind
