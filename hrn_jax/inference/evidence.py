"""Finds the passages that support an answer, by leaving each one out and asking the model again.

A passage is as strong as the fall in the answer's log-odds without it. That needs nothing but predictions, so it works
for every model. A first round leaves out sentences, and a second the clauses of those that proved strongest.
"""

import collections
import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hrn_jax.cases.case import KINDS, Case
from hrn_jax.cases.explanation import clauses, passages
from hrn_jax.cases.names import find_mentions
from hrn_jax.cases.prediction import DefendantPrediction, Prediction, Span

# A fact costs at most this many more predictions. In a long one, neighbouring sentences are left out together.
FIRST_ROUND, SECOND_ROUND = 24, 12
_MOST_PARTS = 3  # Into which the second round cuts a passage.
_MOST_PASSAGES = 3  # For one label.
_LEAST_STRENGTH = 0.01  # In log-odds. Less is rounding noise.
_LEAST_SHARE = 0.25  # A passage must be this strong beside the strongest, and a clause beside its sentence.
_OVERTURNED = -100.0  # The support for a greedy answer that has changed: below any for one that is only less sure.
_TINY, _FLOAT32_NOISE = 1e-12, 1e-7
# 经审理查明： says nothing of the case. A model that always saw it is only unsettled by its absence.
_HEADING = re.compile("[^，。：]{0,20}(?:查明|指控)[，：]")
_PUNCTUATION_AT_END = re.compile(r"[，,：:。；！？;!?\n”’」]*\Z")

Predict = Callable[[Iterable[Case]], Iterator[Prediction]]


class _Claim(NamedTuple):
    """One part of a defendant's answer."""

    defendant: int
    kind: str
    label: str | int | None  # A label, a term's class, or None for the answer that there is no label.


def with_evidence(
    predict: Predict, cases: Sequence[Case], own: Sequence[Prediction], final: Sequence[Prediction]
) -> list[Prediction]:
    """`final` with its evidence. `own` is what `predict` gave for the whole `cases`: the model's raw answers."""
    searches = list(map(_Search, cases, own, final))
    for choose_spans in (_Search.sentences, _Search.parts_of_strongest):
        trials = [(search, span) for search in searches for span in choose_spans(search)]
        answers = predict(search.case_without(span) for search, span in trials)
        for (search, span), answer in zip(trials, answers, strict=True):
            search.record(span, answer)
    return [search.result() for search in searches]


class _Search:
    """The passages of one case that have been tried, with their strength for each claim."""

    def __init__(self, case: Case, own: Prediction, final: Prediction) -> None:
        self._case, self._own, self._final = case, own, final
        self._mentions = find_mentions(case.fact, case.names)
        self._claims = [
            _Claim(index, kind, label)
            for index, answers in enumerate(zip(own.defendants, final.defendants, strict=True))
            for kind, label in _claimed_labels(*answers)
        ]
        self._strengths: dict[Span, dict[_Claim, float]] = {}
        self._parts: dict[Span, list[Span]] = {}  # Of each span of the first round. Empty if it was not cut.

    def sentences(self) -> list[Span]:
        fact, unread = self._case.fact, self._own.unread
        heading = _HEADING.match(fact)
        read = [
            (start, end)
            for start, end in passages(fact, heading.end() if heading else 0, len(fact))
            if not any(first <= start and end <= last for first, last in unread)
        ]
        self._parts = {span: [] for span in _joined(read, FIRST_ROUND)} if self._claims else {}
        return list(self._parts)

    def parts_of_strongest(self) -> list[Span]:
        """Every claim's strongest passage is cut before any claim's second, for as long as the budget lasts."""
        ranks = [(rank, span) for claim in self._claims for rank, (span, _) in enumerate(self._strongest(claim))]
        tried: list[Span] = []
        for span in dict.fromkeys(span for _, span in sorted(ranks, key=lambda pair: pair[0])):
            parts = _joined(list(clauses(self._case.fact, *span)), _MOST_PARTS)
            if 1 < len(parts) <= SECOND_ROUND - len(tried):
                self._parts[span] = parts
                tried += parts
        return tried

    def case_without(self, span: Span) -> Case:
        """The names in the span stay, so that no defendant vanishes or changes places with another."""
        (start, end), fact = span, self._case.fact
        inside = (one for one in self._mentions if one.start < end and start < one.end)
        names = "、".join(fact[max(one.start, start) : min(one.end, end)] for one in inside)
        ending = _PUNCTUATION_AT_END.search(fact, start, end)
        assert ending
        return dataclasses.replace(self._case, fact=fact[:start] + names + ending[0] + fact[end:])

    def record(self, span: Span, without: Prediction) -> None:
        def fall(claim: _Claim) -> float:
            before, after = self._own.defendants[claim.defendant], without.defendants[claim.defendant]
            return 0.0 if after.no_judgment else _support(before, claim) - _support(after, claim)

        self._strengths[span] = {claim: fall(claim) for claim in self._claims}

    def result(self) -> Prediction:
        found: dict[int, dict[_Claim, list[tuple[Span, float]]]] = collections.defaultdict(dict)
        for claim in self._claims:
            found[claim.defendant][claim] = self._narrowed(claim)
        defendants = (_with_spans(one, found[index]) for index, one in enumerate(self._final.defendants))
        return dataclasses.replace(self._final, defendants=tuple(defendants))

    def _strongest(self, claim: _Claim) -> list[tuple[Span, float]]:
        return _best([(span, self._strengths[span][claim]) for span in self._parts])

    def _narrowed(self, claim: _Claim) -> list[tuple[Span, float]]:
        """The strongest passages, each cut down to its parts that matter. It stays whole if no part does alone."""
        narrowed = []
        for span, strength in self._strongest(claim):
            parts = _best([(part, self._strengths[part][claim]) for part in self._parts[span]])
            if parts and parts[0][1] >= _LEAST_SHARE * strength:
                span = min(start for (start, _), _ in parts), max(end for (_, end), _ in parts)
            narrowed.append((span, strength))
        return narrowed


def _claimed_labels(own: DefendantPrediction, final: DefendantPrediction) -> Iterator[tuple[str, str | int | None]]:
    for kind in KINDS[1:]:  # Relationships belong to the case.
        follows_from_given = kind in final.given or (kind == "articles" and "charges" in final.given)
        if getattr(own.judgment, kind) is not None and not follows_from_given:
            # Where the law has moved a greedy term, the model can be asked only about the term that it gave.
            labels = _labels(final if kind in own.alternatives else own, kind)
            yield from ((kind, label) for label in labels or [None])


def _labels(answer: DefendantPrediction, kind: str) -> tuple[str | int, ...]:
    value = getattr(answer.judgment, kind)
    return (value.term_class,) if kind == "term" else value


def _support(answer: DefendantPrediction, claim: _Claim) -> float:
    """The log-odds that a raw answer gives a claim."""

    def holds(labels: tuple[str | int, ...] | int) -> bool:
        labels = labels if isinstance(labels, tuple) else (labels,)
        return not labels if claim.label is None else claim.label in labels

    if ranked := answer.alternatives.get(claim.kind):
        # An answer that is not listed is at most as likely as the last that is.
        in_favour = sum(one.probability for one in ranked if holds(one.answer)) or ranked[-1].probability
        against = max(sum(one.probability for one in ranked if not holds(one.answer)), 1 - in_favour)
        return _log_ratio(in_favour, against)
    # A greedy model has only the probability of what it wrote. Of articles and charges, the first settles the second.
    kinds = ("articles", "charges") if claim.kind in ("articles", "charges") else (claim.kind,)
    probability = math.prod(answer.confidences.get(kind, 1.0) for kind in kinds)
    log_odds = _log_ratio(probability, max(1 - probability, _FLOAT32_NOISE))
    return log_odds if holds(_labels(answer, claim.kind)) else _OVERTURNED - log_odds


def _log_ratio(in_favour: float, against: float) -> float:
    return math.log(in_favour + _TINY) - math.log(against + _TINY)


def _best(spans: Iterable[tuple[Span, float]]) -> list[tuple[Span, float]]:
    ranked = sorted((pair for pair in spans if pair[1] >= _LEAST_STRENGTH), key=lambda pair: -pair[1])
    return [pair for pair in ranked[:_MOST_PASSAGES] if pair[1] >= _LEAST_SHARE * ranked[0][1]]


def _joined(spans: Sequence[Span], most: int) -> list[Span]:
    """Neighbouring spans joined evenly, so that at most `most` are left."""
    count = min(len(spans), most)
    groups = (spans[len(spans) * index // count : len(spans) * (index + 1) // count] for index in range(count))
    return [(group[0][0], group[-1][1]) for group in groups]


def _with_spans(answer: DefendantPrediction, found: Mapping[_Claim, list[tuple[Span, float]]]) -> DefendantPrediction:
    by_kind: dict[str, list[tuple[Span, float]]] = collections.defaultdict(list)
    for claim, spans in found.items():
        by_kind[claim.kind] += spans
    return dataclasses.replace(
        answer,
        evidence={kind: _strongest_first(spans) for kind, spans in by_kind.items()},
        label_evidence={one.label: _strongest_first(found[one]) for one in found if isinstance(one.label, str)},
    )


def _strongest_first(spans: Iterable[tuple[Span, float]]) -> tuple[Span, ...]:
    return tuple(dict.fromkeys(span for span, _ in sorted(spans, key=lambda pair: -pair[1])))
