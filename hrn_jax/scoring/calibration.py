"""Turns a model's raw probabilities into the chance of being right, as fitted on the validation split.

A raw prediction's `alternatives` hold each label kind's distribution, likeliest first, and the first is its answer.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS, Case
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction
from hrn_jax.scoring.matching import Matching, match
from hrn_jax.scoring.reliability import Trial, kind_trials, outcome_trials
from hrn_jax.scoring.term_ranges import fit_tail, term_range

# In cases, since co-defendants tend to be right or wrong together. A share of 30 has a standard error of 9 points.
FEWEST_CASES = 30
RUNNERS_UP = 3
_LEAST, _MOST = 1e-30, 1 - 1e-7  # Nearer to 1 than this, a float32 probability is rounding noise.
_LEAST_SLOPE = 1e-3  # Above 0, so that answers keep their order.
_PULL_TO_UNIT_SLOPE = 0.1  # Settles the slope where a few defendants cannot.


@dataclasses.dataclass(frozen=True)
class Line:
    """Platt scaling: a straight line in log-odds. Two numbers can be fitted on a small validation set."""

    slope: float
    intercept: float

    def apply(self, raw_probability: float) -> float:
        log_odds = self.slope * _log_odds(raw_probability) + self.intercept
        return float(np.exp(-np.logaddexp(0, -log_odds)))


@dataclasses.dataclass(frozen=True)
class Calibration(Line):
    """All that is fitted on the validation split. Its own line is for the confidence in the whole outcome."""

    kinds: Mapping[str, Line] = dataclasses.field(default_factory=dict)  # For the confidence in each label kind.
    term_tail: float | None = None  # The raw probability that a term's range may leave outside.

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        kinds = {kind: Line(**line) for kind, line in value["kinds"].items()}
        return cls(value["slope"], value["intercept"], kinds, value["term_tail"])


def fit_calibration(
    cases: Iterable[Case], raw_predictions: Iterable[Prediction], *, multiljp: bool = False
) -> Calibration | None:
    """None if fewer than `FEWEST_CASES` cases can test the confidence. A label kind with fewer is left out."""
    matching = match(cases, map(_with_raw_confidences, raw_predictions), multiljp=multiljp)
    outcome = _fit_line(outcome_trials(matching))
    if outcome is None:
        return None
    kinds = {kind: line for kind in matching.kinds if (line := _fit_line(kind_trials(matching, kind)))}
    return Calibration(outcome.slope, outcome.intercept, kinds, _fit_term_tail(matching) if "term" in kinds else None)


def finished(raw_prediction: Prediction, calibration: Calibration | None) -> Prediction:
    """A model's prediction as users get it. With no calibration its probabilities stay raw, and it has no range."""
    defendants: Iterable[DefendantPrediction] = _with_raw_confidences(raw_prediction).defendants
    if calibration:
        defendants = (_calibrated(defendant, calibration) for defendant in defendants)
    return dataclasses.replace(
        raw_prediction, defendants=tuple(map(_trimmed, defendants)), calibrated=bool(calibration)
    )


def _with_raw_confidences(prediction: Prediction) -> Prediction:
    def with_confidences(defendant: DefendantPrediction) -> DefendantPrediction:
        alternatives = {
            kind: tuple(Alternative(answer, min(float(probability), 1.0)) for answer, probability in weighed)
            for kind, weighed in defendant.alternatives.items()
            if weighed and all(math.isfinite(one.probability) for one in weighed)  # A diverged model gives NaN.
        }
        confidences = {kind: weighed[0].probability for kind, weighed in alternatives.items()}
        return dataclasses.replace(defendant, confidences=confidences, alternatives=alternatives)

    return dataclasses.replace(prediction, defendants=tuple(map(with_confidences, prediction.defendants)))


def _calibrated(raw: DefendantPrediction, calibration: Calibration) -> DefendantPrediction:
    # A kind that validation could not test is left out, so that all in a calibrated prediction is calibrated.
    lines = calibration.kinds
    confidences = {kind: lines[kind].apply(confidence) for kind, confidence in raw.confidences.items() if kind in lines}
    alternatives = {kind: _rescaled(raw.alternatives[kind], confidence) for kind, confidence in confidences.items()}
    # The whole outcome cannot be likelier than one of its parts.
    parts = [confidence for kind, confidence in confidences.items() if kind in OUTCOME_KINDS]
    confidence = None if raw.confidence is None else min([calibration.apply(raw.confidence), *parts])
    terms, tail = raw.alternatives.get("term"), calibration.term_tail
    return dataclasses.replace(
        raw,
        confidence=confidence,
        confidences=confidences,
        alternatives=alternatives,
        term_range=term_range(terms, tail) if terms and tail is not None else None,
    )


def _rescaled(raw: Sequence[Alternative], confidence: float) -> tuple[Alternative, ...]:
    """The runners-up share what the answer leaves as they did before, but none passes it."""
    first, *others = raw
    left_before = max(1 - first.probability, sum(other.probability for other in others), _LEAST)
    scale = (1 - confidence) / left_before
    runners_up = (Alternative(other.answer, min(other.probability * scale, confidence)) for other in others)
    return Alternative(first.answer, confidence), *runners_up


def _trimmed(defendant: DefendantPrediction) -> DefendantPrediction:
    alternatives = {kind: weighed[: 1 + RUNNERS_UP] for kind, weighed in defendant.alternatives.items()}
    return dataclasses.replace(defendant, alternatives=alternatives)


def _fit_term_tail(matching: Matching) -> float:
    scored = [
        (pair.prediction.alternatives["term"], term.term_class)
        for pair in matching.pairs
        if pair.prediction and "term" in pair.prediction.alternatives and (term := pair.defendant.judgment.term)
    ]
    return fit_tail(*zip(*scored, strict=True))


def _fit_line(trials: Sequence[Trial]) -> Line | None:
    if len({trial.case_index for trial in trials}) < FEWEST_CASES:
        return None
    from scipy import optimize, special  # Slow to import, and predicting needs only `apply`.

    log_odds = np.array([_log_odds(trial.probability) for trial in trials])
    right = np.array([trial.right for trial in trials])
    # Platt's targets stop short of 0 and 1, so a set that is all right or all wrong does not promise certainty.
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        slope, intercept = line
        logits = slope * log_odds + intercept
        loss = np.sum(np.logaddexp(0, logits) - targets * logits) + _PULL_TO_UNIT_SLOPE * (slope - 1) ** 2
        residuals = special.expit(logits) - targets
        return loss, np.array([residuals @ log_odds + 2 * _PULL_TO_UNIT_SLOPE * (slope - 1), residuals.sum()])

    fit = optimize.minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=[(_LEAST_SLOPE, None), (None, None)])
    return Line(*fit.x.tolist())


def _log_odds(probability: float) -> float:
    probability = min(max(probability, _LEAST), _MOST)
    return math.log(probability) - math.log1p(-probability)
