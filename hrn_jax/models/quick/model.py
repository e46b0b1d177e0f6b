"""A `quick` model with its weights: circumstances and charges from the fact, and then the term from those."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.prediction import GIVEN_KINDS, NEVER_NAMED, DefendantPrediction, Prediction, TermOfClass
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.law.neutral import neutral_case
from hrn_jax.models.decisions import Candidates, Choice, defendant_prediction
from hrn_jax.models.linear.relationships import RelationshipFinder
from hrn_jax.models.linear.ridge import Ridge
from hrn_jax.models.quick import circumstances
from hrn_jax.models.quick.charges import ChargeScorer
from hrn_jax.models.quick.config import QuickConfig, articles_of
from hrn_jax.models.quick.reading import VIEWS, FactReadings
from hrn_jax.models.seam import AnswerScores
from hrn_jax.models.sentencing import Accused, Sentencer, TermAnswer
from hrn_jax.text.tfidf import Vectorizer

_CASES_AT_ONCE = 256  # Bounds the memory of a prediction.
_LEAST_PROBABILITY = 1e-6  # Of any answer in an ensemble's prior. The network may choose other charges.
_CIRCUMSTANCES = Candidates.of("circumstances", circumstances.SETS)
_TERM_CLASSES = Candidates.of("term", (TermOfClass(stated_class=term_class) for term_class in range(TERM_CLASSES)))


class _Scored(NamedTuple):
    """One named defendant."""

    case: int  # An index into the cases.
    defendant: int  # An index into that case's defendants.
    probabilities: dict[str, np.ndarray]  # By decision, but for the term.
    sentence: TermAnswer | None


class QuickModel:
    """It runs on the host, reads the whole fact, and has no attention to show."""

    def __init__(self, config: QuickConfig, params: Mapping[str, Any]) -> None:
        self.config = config
        self._params = {name: np.asarray(params[name]) for name in config.param_shapes()}
        self._vectorizer = Vectorizer(self._params["ngrams.buckets"], self._params["ngrams.idf"])
        self._ridge = Ridge(self._params, len(VIEWS), config.ngrams)
        self._relationships = RelationshipFinder(self._params) if "relationships" in config.kinds else None
        self._sentencer = Sentencer(self._params) if "term" in config.kinds else None
        if config.offences:
            index = config.charge_index
            self._charges = ChargeScorer(index, self._vectorizer, self._params)
            # A set of charges shares its probability among the articles that training saw with it.
            self._set_of_row = np.array([index.sets.index(row[-1]) for row in config.offences.rows])
            self._share_of_row = np.array(config.offences.counts) / index.set_counts[self._set_of_row]

    def warm_up(self) -> None:
        """There is nothing to compile."""

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        defendants = [[DefendantPrediction(name, no_judgment=NEVER_NAMED) for name in case.names] for case in cases]
        for scored in self._score(cases, given):
            defendant = cases[scored.case].defendants[scored.defendant]
            choices = self._choices(scored, defendant.judgment.charges if "charges" in given else None)
            defendants[scored.case][scored.defendant] = defendant_prediction(defendant.name, choices)
        finder = self._relationships
        return [
            Prediction(case.id, tuple(own), finder.find(neutral_case(case)) if finder else None, fact_read=1.0)
            for case, own in zip(cases, defendants, strict=True)
        ]

    def score(self, cases: Sequence[Case], *, given: Collection[str] = ()) -> AnswerScores:
        scored = self._score(cases, given)
        answers: dict[str, list[Any]] = {}
        rows: dict[str, list[np.ndarray]] = {}
        if "circumstances" in self.config.kinds:
            answers["circumstances"] = [tuple(sorted(own)) for own in circumstances.SETS]
            rows["circumstances"] = [one.probabilities["circumstances"] for one in scored]
        for kind, (distinct, answer_of_row) in self._offence_answers.items():
            answers[kind] = distinct
            rows[kind] = [np.bincount(answer_of_row, self._by_row(one.probabilities["offence"])) for one in scored]
        if "term" in self.config.kinds:
            answers["term"] = list(range(TERM_CLASSES))
            rows["term"] = [one.sentence.class_probabilities for one in scored if one.sentence]
        floored = {kind: np.reshape(own, (-1, len(answers[kind]))) + _LEAST_PROBABILITY for kind, own in rows.items()}
        log_probs = {kind: np.log(own / own.sum(axis=1, keepdims=True)) for kind, own in floored.items()}
        return AnswerScores([(one.case, cases[one.case].names[one.defendant]) for one in scored], answers, log_probs)

    @functools.cached_property
    def _offence_answers(self) -> dict[str, tuple[list[Any], np.ndarray]]:
        """By kind: its distinct answers, and which of them each row of the offences gives."""
        found, offences = {}, self.config.offences
        for column, kind in enumerate(offences.kinds if offences else ()):
            assert offences
            numbers: dict[Any, int] = {}
            answer_of_row = [numbers.setdefault(tuple(sorted(row[column])), len(numbers)) for row in offences.rows]
            found[kind] = list(numbers), np.array(answer_of_row)
        return found

    def _score(self, cases: Sequence[Case], given: Collection[str]) -> list[_Scored]:
        scored = []
        for start in range(0, len(cases), _CASES_AT_ONCE):
            reading = FactReadings.of(cases[start : start + _CASES_AT_ONCE])
            if not reading.readings:
                continue
            probabilities, sentences = self._score_reading(reading, given)
            places = ((start + one.position, index) for one in reading.readings for index in one.named)
            for row, place in enumerate(places):
                own = {decision: values[row] for decision, values in probabilities.items()}
                scored.append(_Scored(*place, own, sentences[row] if sentences else None))
        return scored

    def _score_reading(
        self, reading: FactReadings, given: Collection[str]
    ) -> tuple[dict[str, np.ndarray], list[TermAnswer]]:
        views = reading.views(reading.view_texts(reading.texts()), self._vectorizer)
        all_scores = self._ridge.scores(views)
        scores = {decision: all_scores[:, columns] for decision, columns in self.config.outputs.items()}
        probabilities = {}
        if "circumstances" in scores:
            by_set = circumstances.set_probabilities(self._params, reading, scores["circumstances"])
            probabilities["circumstances"] = by_set
        if "offence" in scores:
            by_ridge = self.config.charge_index.scores(scores["offence"])
            probabilities["offence"] = self._charges.probabilities(reading, views, by_ridge)
        if not self._sentencer:
            return probabilities, []
        rows = accused(self.config, reading, probabilities, scores["term"], given)
        return probabilities, self._sentencer.predict(rows)

    def _choices(self, scored: _Scored, given_charges: tuple[str, ...] | None) -> list[Choice]:
        choices, offences = [], self.config.offences
        if (by_set := scored.probabilities.get("circumstances")) is not None:
            choices.append(_CIRCUMSTANCES.choice(by_set, _CIRCUMSTANCES.best(by_set)))
        if offences:
            by_row = self._by_row(scored.probabilities["offence"])
            if given_charges and len(offences.kinds) > 1:
                offences = _with_only(offences, tuple(sorted(given_charges)))
                by_row = offences.shares
            choices.append(offences.choice(by_row, offences.best(by_row)))
        if scored.sentence:
            term, by_class = scored.sentence
            choices.append(_TERM_CLASSES.choice(by_class, term.term_class)._replace(labels={"term": term}))
        return choices

    def _by_row(self, by_set: np.ndarray) -> np.ndarray:
        return by_set[self._set_of_row] * self._share_of_row


def accused(
    config: QuickConfig,
    reading: FactReadings,
    probabilities: Mapping[str, np.ndarray],
    opinions: np.ndarray,
    given: Collection[str],
) -> list[Accused]:
    """What the sentencing stage is told: the likeliest labels, or the case's own for the `given` kinds."""
    rows = []
    for row, judgment in enumerate(reading.judgments):
        likeliest = Judgment(circumstances=tuple(sorted(reading.signs[row].stated)), charges=())
        if "circumstances" in probabilities:
            found = circumstances.SETS[probabilities["circumstances"][row].argmax()]
            likeliest = dataclasses.replace(likeliest, circumstances=found)
        if "offence" in probabilities and "charges" in config.kinds:
            found = config.charge_index.sets[probabilities["offence"][row].argmax()]
            likeliest = dataclasses.replace(likeliest, charges=found)
        taken = {kind for kind in GIVEN_KINDS if kind in given and getattr(judgment, kind) is not None}
        labels = {kind: getattr(judgment if kind in taken else likeliest, kind) for kind in GIVEN_KINDS}
        rows.append(
            Accused(
                **labels,
                quantities=reading.quantities[row],
                opinion=opinions[row],
                case=int(reading.cases[row]),
                cues=frozenset(reading.signs[row].cues),
                given=frozenset(taken),
            )
        )
    return rows


def _with_only(offences: Candidates, charges: tuple[str, ...]) -> Candidates:
    """The articles that can go with some given charges."""
    rows = {row: count for row, count in zip(offences.rows, offences.counts, strict=True) if row[-1] == charges}
    rows = rows or {(articles_of(charges, offences), charges): 1}
    return Candidates(offences.kinds, tuple(rows), tuple(rows.values()))
