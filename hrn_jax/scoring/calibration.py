"""Turns a model's raw probabilities into the chance of being right, and measures how well that holds.

The scalers and the width of term ranges are fitted on the validation split. A raw prediction's `alternatives` hold
each label kind's distribution, likeliest first, and the first is its answer.
"""

import bisect
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS, Case
from hrn_jax.cases.prediction import Alternative, Ceiling, DefendantPrediction, Prediction, TermRange
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.scoring.matching import Matching, match

# In cases, since co-defendants tend to be right or wrong together. A share of 30 has a standard error of 9 points.
FEWEST_CASES = 30
RUNNERS_UP = 3
_LEAST, _MOST = 1e-30, 1 - 1e-7  # Nearer to 1 than this, a float32 probability is rounding noise.
_LEAST_SLOPE = 1e-3  # Above 0, so that answers keep their order.
_PULL_TO_UNIT_SLOPE = 0.1  # Settles the slope where a few defendants cannot.
COVERAGE = 0.8
_CLASSES = np.arange(TERM_CLASSES)
_UNSEEN = 1e-12  # For classes that a model rules out, so that a range can still grow to them, nearest first.
# A fitted tail is exactly one validation defendant's, whose range must not turn on float32's last bits.
_ROUNDING = 1e-6
BINS = 10


class Trial(NamedTuple):
    """A probability that was stated for one defendant, and whether the answer was right."""

    case_index: int
    probability: float
    right: bool


@dataclasses.dataclass(frozen=True)
class PlattScaler:
    """Platt scaling: a straight line in log-odds. Two numbers can be fitted on a small validation set."""

    slope: float
    intercept: float

    def apply(self, raw_probability: float) -> float:
        log_odds = self.slope * _log_odds(raw_probability) + self.intercept
        return float(np.exp(-np.logaddexp(0, -log_odds)))


@dataclasses.dataclass(frozen=True)
class Calibration(PlattScaler):
    """All that is fitted on the validation split. Its own slope and intercept are for the whole outcome."""

    kinds: Mapping[str, PlattScaler] = dataclasses.field(default_factory=dict)  # For the confidence in each label kind.
    term_tail: float | None = None  # The raw probability that a term's range may leave outside.

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        kinds = {kind: PlattScaler(**scaler) for kind, scaler in value["kinds"].items()}
        return cls(value["slope"], value["intercept"], kinds, value["term_tail"])


def fit_calibration(
    cases: Iterable[Case], raw_predictions: Iterable[Prediction], *, multiljp: bool = False
) -> Calibration | None:
    """None if fewer than `FEWEST_CASES` cases can test the confidence. A label kind with fewer is left out."""
    matching = match(cases, map(_with_raw_confidences, raw_predictions), multiljp=multiljp)
    outcome = _fit_scaler(outcome_trials(matching))
    if outcome is None:
        return None
    kinds = {kind: scaler for kind in matching.kinds if (scaler := _fit_scaler(kind_trials(matching, kind)))}
    return Calibration(outcome.slope, outcome.intercept, kinds, _fit_term_tail(matching) if "term" in kinds else None)


def finished(raw_prediction: Prediction, calibration: Calibration | None) -> Prediction:
    """A model's prediction as users get it. With no calibration its probabilities stay raw, and it has no range."""
    if calibration and not calibration.kinds and any(map(_is_not_a_greedy_answer, raw_prediction.defendants)):
        calibration = None  # It was fitted on greedy answers, whose confidence is of another kind.
    defendants: Iterable[DefendantPrediction] = _with_raw_confidences(raw_prediction).defendants
    if calibration:
        defendants = (_calibrated(defendant, calibration) for defendant in defendants)
    return dataclasses.replace(
        raw_prediction, defendants=tuple(map(_trimmed, defendants)), calibrated=bool(calibration)
    )


def _is_not_a_greedy_answer(raw: DefendantPrediction) -> bool:
    """A greedy model that is given the charges decides the rest by probability."""
    return "charges" in raw.given or bool(raw.alternatives)


def _with_raw_confidences(prediction: Prediction) -> Prediction:
    def with_confidences(defendant: DefendantPrediction) -> DefendantPrediction:
        alternatives = {
            kind: tuple(Alternative(answer, min(float(probability), 1.0)) for answer, probability in ranked)
            for kind, ranked in defendant.alternatives.items()
            if ranked and all(math.isfinite(one.probability) for one in ranked)  # A diverged model gives NaN.
        }
        confidences = {kind: ranked[0].probability for kind, ranked in alternatives.items()}
        return dataclasses.replace(defendant, confidences=confidences, alternatives=alternatives)

    return dataclasses.replace(prediction, defendants=tuple(map(with_confidences, prediction.defendants)))


def _calibrated(raw: DefendantPrediction, calibration: Calibration) -> DefendantPrediction:
    # A kind that validation could not test is left out, so that all in a calibrated prediction is calibrated.
    scalers = calibration.kinds
    confidences = {
        kind: scalers[kind].apply(confidence) for kind, confidence in raw.confidences.items() if kind in scalers
    }
    alternatives = {kind: _rescaled(raw.alternatives[kind], confidence) for kind, confidence in confidences.items()}
    # The whole outcome cannot be likelier than one of its parts.
    parts = [confidence for kind, confidence in confidences.items() if kind in OUTCOME_KINDS]
    confidence = None if raw.confidence is None else min([calibration.apply(raw.confidence), *parts])
    if "charges" in raw.given:  # Only the term is in doubt.
        confidence = confidences.get("term", confidence)
    terms, tail = raw.alternatives.get("term"), calibration.term_tail
    return dataclasses.replace(
        raw,
        confidence=confidence,
        confidences=confidences,
        alternatives=alternatives,
        term_range=term_range(terms, tail, raw.ceiling) if terms and tail is not None else None,
    )


def _rescaled(raw: Sequence[Alternative], confidence: float) -> tuple[Alternative, ...]:
    """Gives the answer `confidence`. The runners-up share the rest in their old proportions, and none exceeds it."""
    first, *others = raw
    left_before = max(1 - first.probability, sum(other.probability for other in others), _LEAST)
    scale = (1 - confidence) / left_before
    runners_up = (Alternative(other.answer, min(other.probability * scale, confidence)) for other in others)
    return Alternative(first.answer, confidence), *runners_up


def _trimmed(defendant: DefendantPrediction) -> DefendantPrediction:
    alternatives = {kind: ranked[: 1 + RUNNERS_UP] for kind, ranked in defendant.alternatives.items()}
    return dataclasses.replace(defendant, alternatives=alternatives)


def _fit_term_tail(matching: Matching) -> float:
    scored = [
        (pair.prediction.alternatives["term"], term.term_class, pair.prediction.ceiling)
        for pair in matching.pairs
        if pair.prediction and "term" in pair.prediction.alternatives and (term := pair.defendant.judgment.term)
    ]
    return fit_tail(*zip(*scored, strict=True))


def _fit_scaler(trials: Sequence[Trial]) -> PlattScaler | None:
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
    return PlattScaler(*fit.x.tolist())


def _log_odds(probability: float) -> float:
    probability = min(max(probability, _LEAST), _MOST)
    return math.log(probability) - math.log1p(-probability)


class _RangesByWidth:
    """For each width, the likeliest run that contains the answer, and the probability that it leaves outside.

    A run is cut off at the ceiling.
    """

    def __init__(self, alternatives: Sequence[Alternative], ceiling: Ceiling) -> None:
        classes, given = map(list, zip(*alternatives, strict=True))
        answer = classes[0]
        heaviest = min(ceiling.term_classes[0], answer)
        probabilities = _UNSEEN / (1 + abs(_CLASSES - answer))
        probabilities[classes] += given
        probabilities /= probabilities.sum()
        # The tails are summed, not the run: an overconfident model's runs all round to 1.
        before = np.append(0, probabilities.cumsum())
        after = np.append(probabilities[::-1].cumsum()[::-1], 0)
        self._runs: list[tuple[float, range]] = []
        for width in range(1, TERM_CLASSES + 1):
            starts = range(max(answer - width + 1, 0), min(answer, TERM_CLASSES - width) + 1)
            outside, start = min((float(before[start] + after[start + width]), start) for start in starts)
            self._runs.append((outside, range(max(start, heaviest), start + width)))

    @property
    def tails(self) -> list[float]:
        return [outside for outside, _ in self._runs]

    def narrowest(self, tail: float) -> range:
        return next(run for outside, run in self._runs if outside <= tail)


def term_range(alternatives: Sequence[Alternative], tail: float, ceiling: Ceiling) -> TermRange:
    """The narrowest run that contains the first alternative and leaves at most `tail` of the probability outside."""
    run = _RangesByWidth(alternatives, ceiling).narrowest(tail * (1 + _ROUNDING))
    return TermRange(lightest_class=run[-1], heaviest_class=run[0], coverage=COVERAGE, ceiling=ceiling)


def fit_tail(
    distributions: Sequence[Sequence[Alternative]], true_classes: Sequence[int], ceilings: Sequence[Ceiling]
) -> float:
    """The `tail` at which ranges just hold `COVERAGE` of the true classes. This is split conformal prediction."""
    candidates = list(map(_RangesByWidth, distributions, ceilings))
    needed = min(math.ceil((len(true_classes) + 1) * COVERAGE), len(true_classes))  # One more, for the case to come.

    def is_enough(tail: float) -> bool:
        held = sum(truth in runs.narrowest(tail) for runs, truth in zip(candidates, true_classes, strict=True))
        return held >= needed

    tails = sorted({tail for runs in candidates for tail in runs.tails}, reverse=True)
    # The last is the widest, which is all that can be done if too many true terms lie above their ceilings.
    return tails[bisect.bisect_left(tails, True, hi=len(tails) - 1, key=is_enough)]


def outcome_trials(matching: Matching) -> list[Trial]:
    # Confidence is about all the kinds predicted, so a defendant who lacks one of them cannot test it.
    outcome, trials = matching.predicted_kinds.intersection(OUTCOME_KINDS), []
    for pair in matching.pairs:
        if pair.prediction and (confidence := pair.prediction.confidence) is not None:
            kinds = outcome & {"term"} if "charges" in pair.prediction.given else outcome
            if kinds and kinds <= pair.gold.keys() and math.isfinite(confidence):  # A diverged model gives NaN.
                trials.append(Trial(pair.case_index, confidence, pair.is_right(kinds)))
    return trials


def kind_trials(matching: Matching, kind: str) -> list[Trial]:
    return [
        Trial(pair.case_index, confidence, pair.is_right([kind]))
        for pair in matching.pairs
        if kind in pair.gold and pair.prediction
        if math.isfinite(confidence := pair.prediction.confidences.get(kind, math.nan))
    ]


def calibration_scores(matching: Matching) -> dict[str, Any] | None:
    """The calibration error of the confidence in the whole outcome, and under `kinds` that of each label kind."""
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
