"""From the linear model's probabilities to predictions."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.no_judgment import NEVER_NAMED
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction
from hrn_jax.cases.terms import TERM_CLASSES, Term
from hrn_jax.models.linear.config import LinearConfig, from_log_months, log_months
from hrn_jax.models.linear.relationships import RelationshipFinder
from hrn_jax.models.linear.scorer import Reading, Scorer
from hrn_jax.models.seam import AnswerScores


class LinearModel:
    """It runs on the host, reads the whole fact, and has no attention to show."""

    def __init__(self, outline: LinearConfig, params: Mapping[str, Any]) -> None:
        self.outline, self.scorer = outline, Scorer(outline, params)
        self._relationships = RelationshipFinder(self.scorer.params) if "relationships" in outline.kinds else None
        self._lengths = from_log_months(np.array([log_months(term) for term in outline.terms]))
        self._classes = np.array([term.term_class for term in outline.terms])

    def warm_up(self) -> None:
        """There is nothing to compile."""

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        defendants = [[DefendantPrediction(name, no_judgment=NEVER_NAMED) for name in case.names] for case in cases]
        if reading := self.scorer.read(cases):
            places = list(zip(reading.cases, reading.defendants, strict=True))
            named = [cases[case].defendants[index] for case, index in places]
            circumstances = self._given_circumstances(named, given)
            for (case, index), one, fields in zip(places, named, self._decide(reading, circumstances), strict=True):
                defendants[case][index] = DefendantPrediction(one.name, **fields)
        finder = self._relationships
        return [
            Prediction(case.id, tuple(own), finder.find(case) if finder else None, fact_read=1.0)
            for case, own in zip(cases, defendants, strict=True)
        ]

    def score(self, cases: Sequence[Case], *, given: Collection[str] = ()) -> AnswerScores:
        answers: dict[str, list[Any]] = {
            kind: [one[0] if kind == "term" else tuple(sorted(one)) for one in sets]
            for kind, sets in self.outline.sets.items()
        }
        if not (reading := self.scorer.read(cases)):
            return AnswerScores([], answers, {kind: np.zeros((0, len(own))) for kind, own in answers.items()})
        named = [cases[case].defendants[index] for case, index in zip(reading.cases, reading.defendants, strict=True)]
        circumstances = self._given_circumstances(named, given)
        log_probs = {kind: self.scorer.log_probabilities(reading, kind, circumstances) for kind in answers}
        rows = [(int(case), one.name) for case, one in zip(reading.cases, named, strict=True)]
        return AnswerScores(rows, answers, log_probs)

    def _given_circumstances(self, named: Sequence[Defendant], given: Collection[str]) -> np.ndarray | None:
        return self.scorer.circumstances_of([one.judgment for one in named]) if "circumstances" in given else None

    def _decide(self, reading: Reading, given: np.ndarray | None) -> Iterator[dict[str, Any]]:
        chances = {kind: np.exp(self.scorer.log_probabilities(reading, kind, given)) for kind in self.outline.sets}
        deciding = dict(chances)  # The outcome's parts multiply to its probability.
        if {"articles", "charges"} <= chances.keys():
            deciding["articles"] = self.scorer.articles_given(reading, chances["charges"].argmax(axis=1))
        if "term" in chances:
            months = self.scorer.months(reading, given)
        for row in range(len(reading.cases)):
            chosen = {kind: int(values[row].argmax()) for kind, values in deciding.items()}
            labels: dict[str, Any] = {kind: self.outline.sets[kind][index] for kind, index in chosen.items()}
            if "term" in chosen:
                labels["term"] = self._nearest_term(chosen["term"], months[row])
            parts = [float(deciding[kind][row, index]) for kind, index in chosen.items() if kind != "circumstances"]
            alternatives = {kind: self._alternatives(kind, chances[kind][row], index) for kind, index in chosen.items()}
            yield {"judgment": Judgment(**labels), "confidence": math.prod(parts), "alternatives": alternatives}

    def _nearest_term(self, term_class: int, months: float) -> Term:
        return self.outline.terms[np.where(self._classes == term_class, abs(self._lengths - months), np.inf).argmin()]

    def _alternatives(self, kind: str, chances: np.ndarray, answer: int) -> tuple[Alternative, ...]:
        """Articles that are likelier than the answer, but go with other charges, are held to its probability."""
        others = (index for index in np.argsort(-chances, kind="stable")[:TERM_CLASSES].tolist() if index != answer)
        sets = self.outline.sets[kind]
        return tuple(
            Alternative(index if kind == "term" else sets[index], float(min(chances[index], chances[answer])))
            for index in (answer, *others)
        )
