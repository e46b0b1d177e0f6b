"""Sets stated probabilities beside how they turned out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.scoring.matching import Matching

BINS = 10


class Trial(NamedTuple):
    """A probability that was stated for one defendant, and whether the answer was right."""

    case_index: int
    probability: float
    right: bool


def outcome_trials(matching: Matching) -> list[Trial]:
    # Confidence is about all the kinds predicted, so a defendant who lacks one of them cannot test it.
    kinds = matching.predicted_kinds.intersection(OUTCOME_KINDS)
    return [
        Trial(pair.case_index, confidence, pair.is_right(kinds))
        for pair in matching.pairs
        if kinds and kinds <= pair.gold.keys() and pair.prediction
        if (confidence := pair.prediction.confidence) is not None and math.isfinite(confidence)  # NaN if diverged.
    ]


def kind_trials(matching: Matching, kind: str) -> list[Trial]:
    return [
        Trial(pair.case_index, confidence, pair.is_right([kind]))
        for pair in matching.pairs
        if kind in pair.gold and pair.prediction
        if math.isfinite(confidence := pair.prediction.confidences.get(kind, math.nan))
    ]


def calibration_scores(matching: Matching) -> dict[str, Any] | None:
    """Of the confidence in the whole outcome, and under `kinds` of that in each label kind."""
    trials = outcome_trials(matching)
    if not trials:
        return None
    kinds = {kind: _reliability(own) for kind in matching.kinds if (own := kind_trials(matching, kind))}
    return {**_reliability(trials), "calibrated": matching.calibrated, **({"kinds": kinds} if kinds else {})}


def _reliability(trials: Sequence[Trial]) -> dict[str, Any]:
    """The expected calibration error over equal-width bins of confidence, and the bins that are not empty."""
    _, confidence, right = np.array(trials, float).T
    bin_of = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [
        {
            "defendants": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (bin_of == index for index in np.unique(bin_of))
    ]
    error = sum(one["defendants"] * abs(one["confidence"] - one["accuracy"]) for one in bins) / len(trials)
    return {"defendants": len(trials), "error": error, "bins": bins}
