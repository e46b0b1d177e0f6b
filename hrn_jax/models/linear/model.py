"""A linear model with its weights: from cases to predictions, or to the scores that an ensemble takes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.cases.prediction import NEVER_NAMED, DefendantPrediction, Prediction, TermOfClass
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.models.decisions import Candidates, Choice, defendant_prediction
from hrn_jax.models.linear.config import Arrays, LinearConfig, from_log_months, label_set, log_months
from hrn_jax.models.linear.relationships import RelationshipFinder
from hrn_jax.models.linear.scorer import Scorer
from hrn_jax.models.seam import AnswerScores

_LEAST_PROBABILITY = 1e-30


class _ScoredDefendant(NamedTuple):
    case: int  # An index into the cases.
    defendant: int  # An index into that case's defendants.
    log_probs: Arrays  # By label kind, over its sets.
    months: float | None  # The estimated length of the term.
    given_charges: int  # An index into the sets of charges, or -1.


class LinearModel:
    """It runs on the host, reads the whole fact, and has no attention to show."""

    def __init__(self, config: LinearConfig, params: Mapping[str, Any]) -> None:
        self.config, self._scorer = config, Scorer(config, params)
        self._relationships = RelationshipFinder(self._scorer.params) if "relationships" in config.kinds else None
        self._charge_index: dict[Any, int] = {one: index for index, one in enumerate(config.sets.get("charges", ()))}
        self._candidates = {kind: Candidates.of(kind, sets) for kind, sets in config.sets.items() if kind != "term"}
        if "term" in config.kinds:
            # A class that training never saw has no term, but is listed among the alternatives.
            unseen = set(range(TERM_CLASSES)) - {term.term_class for term in config.terms}
            terms = [*config.terms, *(TermOfClass(stated_class=term_class) for term_class in unseen)]
            terms.sort(key=lambda term: term.term_class)
            self._candidates["term"] = Candidates.of("term", terms)
            self._term_classes = np.array([term.term_class for term in terms])
            self._term_months = from_log_months(np.array([log_months(term) for term in terms]))
        if {"articles", "charges"} <= set(config.kinds):  # One decision, among the pairs that training saw.
            seen = self._scorer.params["articles.given_charges"] > 0
            # A last, empty set of articles is for charges that were never seen with any. The law fills it in.
            self._pairs = np.nonzero(np.column_stack([seen, ~seen.any(axis=1)]))
            articles, charges = (*config.sets["articles"], ()), config.sets["charges"]
            rows = tuple((articles[column], charges[row]) for row, column in zip(*self._pairs, strict=True))
            self._candidates["charges"] = Candidates(("articles", "charges"), rows, (1,) * len(rows))
            del self._candidates["articles"]

    def warm_up(self) -> None:
        """There is nothing to compile."""

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        defendants = [[DefendantPrediction(name, no_judgment=NEVER_NAMED) for name in case.names] for case in cases]
        for scored in self._score(cases, given):
            choices = [self._choose(kind, scored) for kind in self._candidates]
            defendants[scored.case][scored.defendant] = defendant_prediction(
                cases[scored.case].names[scored.defendant], choices
            )
        finder = self._relationships
        return [
            Prediction(case.id, tuple(own), finder.find(case) if finder else None, fact_read=1.0)
            for case, own in zip(cases, defendants, strict=True)
        ]

    def score(self, cases: Sequence[Case], *, given: Collection[str] = ()) -> AnswerScores:
        """A term class that no training defendant had is not among the answers that it knows."""
        scored = self._score(cases, given)
        answers, log_probs = {}, {}
        for kind, sets in self.config.sets.items():
            known = np.flatnonzero(self._scorer.params[f"{kind}.counts"])
            answers[kind] = [sets[index][0] if kind == "term" else tuple(sorted(sets[index])) for index in known]
            log_probs[kind] = np.array([one.log_probs[kind][known] for one in scored]).reshape(-1, len(known))
        return AnswerScores([(one.case, cases[one.case].names[one.defendant]) for one in scored], answers, log_probs)

    def _score(self, cases: Sequence[Case], given: Collection[str]) -> list[_ScoredDefendant]:
        scorer = self._scorer
        if not (scored := scorer.ridge_scores(cases)):
            return []
        places = list(zip(scored.cases.tolist(), scored.defendants.tolist(), strict=True))
        named = [cases[case].defendants[index] for case, index in places]
        circumstances = scorer.circumstances_of([one.judgment for one in named]) if "circumstances" in given else None
        charges = np.array([self._index_of_charges(one) if "charges" in given else -1 for one in named])
        log_probs = {kind: scorer.log_probabilities(scored, kind, circumstances) for kind in self.config.sets}
        if self.config.term_by_charges and "charges" in given:
            log_probs["term"] = scorer.term_given_charges(log_probs["term"], log_probs["charges"], charges)
        months = scorer.months(scored, circumstances) if "term" in log_probs else [None] * len(named)
        return [
            _ScoredDefendant(*place, {kind: own[row] for kind, own in log_probs.items()}, months[row], charges[row])
            for row, place in enumerate(places)
        ]

    def _index_of_charges(self, defendant: Defendant) -> int:
        return self._charge_index.get(label_set(defendant.judgment, "charges"), -1)

    def _choose(self, kind: str, scored: _ScoredDefendant) -> Choice:
        candidates, probabilities = self._candidates[kind], np.exp(scored.log_probs[kind], dtype=np.float64)
        if kind == "term":
            # A class's probability is shared among its terms, and the one nearest to the estimate stands for it.
            classes = self._term_classes
            by_term = probabilities[classes] / np.bincount(classes)[classes]
            return candidates.choice(by_term, candidates.nearest(by_term, abs(self._term_months - scored.months)))
        if len(candidates.kinds) > 1:
            if scored.given_charges >= 0:  # So that the articles are those of the given charges.
                probabilities = np.eye(1, len(probabilities), scored.given_charges)[0]
            charges, articles = self._pairs
            weights = (
                np.append(np.exp(scored.log_probs["articles"], dtype=np.float64), 1)[articles] + _LEAST_PROBABILITY
            )
            probabilities = weights * (probabilities / np.bincount(charges, weights))[charges]
        return candidates.choice(probabilities, candidates.best(probabilities))
