"""Turns an answer's probability into the chance that it is right, and measures how well that worked."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS, Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.scoring.matching import Matching, match

BINS = 10
_LEAST, _MOST = 1e-30, 1 - 1e-7  # Nearer to 1 than this, a float32 probability is rounding noise.
_LEAST_SLOPE = 1e-3  # Above 0, so that answers keep their order.
_PULL_TO_UNIT_SLOPE = 0.1  # Settles the slope where a few defendants cannot.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Platt scaling: a straight line in log-odds. Two numbers can be fitted on a small validation set."""

    slope: float
    intercept: float

    def apply(self, raw_confidence: float) -> float:
        log_odds = self.slope * _log_odds(raw_confidence) + self.intercept
        return float(np.exp(-np.logaddexp(0, -log_odds)))


def fit_calibration(
    cases: Iterable[Case], predictions: Iterable[Prediction], *, multiljp: bool = False
) -> Calibration | None:
    """Fits to predictions whose confidence is raw. None if no defendant can be scored."""
    raw, right = _confidence_and_outcome(match(cases, predictions, multiljp=multiljp))
    if not len(raw):
        return None
    # Platt's targets stop short of 0 and 1, so a set that is all right or all wrong does not promise certainty.
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    return _fit_line(np.array([_log_odds(confidence) for confidence in raw]), targets)


def calibration_scores(matching: Matching) -> dict[str, Any] | None:
    """The expected calibration error over equal-width bins of confidence, and the bins that are not empty."""
    confidence, right = _confidence_and_outcome(matching)
    if not len(confidence):
        return None
    bin_of = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [
        {
            "defendants": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (bin_of == index for index in np.unique(bin_of))
    ]
    error = sum(one["defendants"] * abs(one["confidence"] - one["accuracy"]) for one in bins) / len(confidence)
    return {"defendants": len(confidence), "calibrated": matching.calibrated, "error": error, "bins": bins}


def _confidence_and_outcome(matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    # Confidence is about all the kinds predicted, so a defendant who lacks one of them cannot test it.
    kinds = matching.predicted_kinds.intersection(OUTCOME_KINDS)
    scored = [
        (pair.prediction.confidence, pair.is_right(kinds))
        for pair in matching.pairs
        if kinds and kinds <= pair.gold.keys() and pair.prediction and pair.prediction.confidence is not None
    ]
    confidence, right = np.array(scored, float).reshape(-1, 2).T
    finite = np.isfinite(confidence)  # A diverged model gives NaN.
    return confidence[finite], right[finite].astype(bool)


def _fit_line(log_odds: np.ndarray, targets: np.ndarray) -> Calibration:
    from scipy import optimize, special  # Slow to import, and predicting needs only `apply`.

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        slope, intercept = line
        logits = slope * log_odds + intercept
        loss = np.sum(np.logaddexp(0, logits) - targets * logits) + _PULL_TO_UNIT_SLOPE * (slope - 1) ** 2
        residuals = special.expit(logits) - targets
        return loss, np.array([residuals @ log_odds + 2 * _PULL_TO_UNIT_SLOPE * (slope - 1), residuals.sum()])

    fit = optimize.minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=[(_LEAST_SLOPE, None), (None, None)])
    return Calibration(*fit.x.tolist())


def _log_odds(probability: float) -> float:
    probability = min(max(probability, _LEAST), _MOST)
    return math.log(probability) - math.log1p(-probability)
