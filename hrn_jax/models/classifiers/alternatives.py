"""From one head's scores to its likeliest answers."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import log_expit, logsumexp, softmax

from hrn_jax.cases.prediction import Alternative

_MOST_SETS = 8


def term_alternatives(logits: np.ndarray) -> tuple[Alternative, ...]:
    return tuple(Alternative(index, probability) for index, probability in _ranked(logits))


def label_alternatives(logits: np.ndarray, names: Sequence[str], multi_label: bool) -> tuple[Alternative, ...]:
    """With sigmoids, the first is every label above 0.5, or else the best one."""
    if not multi_label:
        return tuple(Alternative((names[index],), probability) for index, probability in _ranked(logits)[:_MOST_SETS])
    logits = logits.astype(np.float64)
    # A set's probability is in proportion to the product of its labels' odds. Nobody is convicted of nothing, so the
    # total leaves out the empty set: it is the sum, over each label, of the sets in which that label comes first.
    unconstrained = -log_expit(-logits)
    log_total = logsumexp(logits + unconstrained.sum() - np.cumsum(unconstrained))
    sets = (labels for labels in _likeliest_sets(logits) if labels)
    return tuple(
        Alternative(tuple(names[index] for index in labels), min(1.0, float(np.exp(logits[labels].sum() - log_total))))
        for _, labels in zip(range(_MOST_SETS), sets, strict=False)
    )


def _ranked(logits: np.ndarray) -> list[tuple[int, float]]:
    probabilities = softmax(logits.astype(np.float64))
    return [(int(index), float(probabilities[index])) for index in np.argsort(-logits, kind="stable")]


def _likeliest_sets(logits: np.ndarray) -> Iterator[list[int]]:
    """Every set, likeliest first. Each is the best set with some labels flipped, at a cost of |logit| each."""
    best, by_cost = set(np.flatnonzero(logits > 0).tolist()), np.argsort(np.abs(logits), kind="stable").tolist()
    costs = np.abs(logits[by_cost])
    yield sorted(best)
    queue = [(costs[0], [0])]
    while queue:
        _, flipped = heapq.heappop(queue)
        yield sorted(best ^ {by_cost[place] for place in flipped})
        if (following := flipped[-1] + 1) < len(costs):
            for successor in ([*flipped, following], [*flipped[:-1], following]):
                heapq.heappush(queue, (costs[successor].sum(), successor))
