"""The narrowest run of term classes around an answer that is likely enough to hold the truth."""

import bisect
import math
from collections.abc import Sequence

import numpy as np

from hrn_jax.cases.prediction import Alternative, TermRange
from hrn_jax.cases.terms import TERM_CLASSES

COVERAGE = 0.8
_CLASSES = np.arange(TERM_CLASSES)
_UNSEEN = 1e-12  # For classes that a model rules out, so that a range can still grow to them, nearest first.


class _Runs:
    """For each width, the likeliest run that contains the answer, and the probability that it leaves outside."""

    def __init__(self, alternatives: Sequence[Alternative]) -> None:
        classes, given = map(list, zip(*alternatives, strict=True))
        answer = classes[0]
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
            self._runs.append((outside, range(start, start + width)))

    @property
    def tails(self) -> list[float]:
        return [outside for outside, _ in self._runs]

    def narrowest(self, tail: float) -> range:
        return next(run for outside, run in self._runs if outside <= tail)


def term_range(alternatives: Sequence[Alternative], tail: float) -> TermRange:
    """The narrowest run that contains the first alternative and leaves at most `tail` of the probability outside."""
    run = _Runs(alternatives).narrowest(tail)
    return TermRange(lightest_class=run[-1], heaviest_class=run[0], coverage=COVERAGE)


def fit_tail(distributions: Sequence[Sequence[Alternative]], true_classes: Sequence[int]) -> float:
    """The `tail` at which ranges just hold `COVERAGE` of the true classes. This is split conformal prediction."""
    every_runs = [_Runs(alternatives) for alternatives in distributions]
    needed = min(math.ceil((len(true_classes) + 1) * COVERAGE), len(true_classes))  # One more, for the case to come.

    def is_enough(tail: float) -> bool:
        held = sum(truth in runs.narrowest(tail) for runs, truth in zip(every_runs, true_classes, strict=True))
        return held >= needed

    tails = sorted({tail for runs in every_runs for tail in runs.tails}, reverse=True)
    return tails[bisect.bisect_left(tails, True, key=is_enough)]
