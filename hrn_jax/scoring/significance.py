"""Whether two systems differ by more than the choice of test cases would explain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hrn_jax.scoring.metrics import METRICS, Tally

RESAMPLES = 2000
FEWEST_CASES = 20  # With fewer, the bootstrap finds differences that are not there.
_AT_ONCE = 100  # Resamples held in memory.


class Difference(NamedTuple):
    """Between two systems, in one metric."""

    value: float
    p: float | None  # None where there are too few cases to test.


def paired_bootstrap(system: Sequence[Tally], reference: Sequence[Tally]) -> dict[str, Difference]:
    """Each metric's difference between the two means over seeds, and its two-sided p-value.

    Whole cases are drawn, the same ones for both sides, because co-defendants tend to be right or wrong together.
    """
    scored = np.flatnonzero(reference[0].defendants)

    def differences(draws: np.ndarray) -> np.ndarray:
        weights = np.zeros((len(draws), len(reference[0].defendants)))
        weights[:, scored] = draws
        return (_mean_over_seeds(system, weights) - _mean_over_seeds(reference, weights)).round(12)

    observed = differences(np.ones((1, len(scored))))[0].tolist()
    if len(scored) < FEWEST_CASES:
        return {metric: Difference(value, None) for metric, value in zip(METRICS, observed, strict=True)}
    rng, evenly = np.random.default_rng(0), np.full(len(scored), 1 / len(scored))
    batches = (rng.multinomial(len(scored), evenly, _AT_ONCE) for _ in range(RESAMPLES // _AT_ONCE))
    resampled = np.concatenate([differences(draws) for draws in batches])  # [resamples, metrics]
    rarer_side = np.minimum((resampled <= 0).sum(0), (resampled >= 0).sum(0))
    p_values = np.minimum(2 * (rarer_side + 1) / (RESAMPLES + 1), 1).tolist()
    return dict(zip(METRICS, map(Difference, observed, p_values), strict=True))


def _mean_over_seeds(seeds: Sequence[Tally], weights: np.ndarray) -> np.ndarray:
    return np.mean([np.stack(list(seed.metrics(weights).values()), axis=-1) for seed in seeds], axis=0)
