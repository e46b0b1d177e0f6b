"""Accuracy and macro precision, recall and F1, and a paired test of the difference between two systems.

Counts are kept for each case, so that cases can be resampled.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hrn_jax.cases.case import Relationship
from hrn_jax.cases.labels import MULTILJP_ARTICLES, MULTILJP_CHARGES
from hrn_jax.scoring.matching import NO_LABEL, LabelSet, Matching
from hrn_jax.scoring.paper import AUTHORS_TERM, authors_term_class

METRICS = ("accuracy", "macro_precision", "macro_recall", "macro_f1")
_MULTILJP_LABELS = {"articles": MULTILJP_ARTICLES, "charges": MULTILJP_CHARGES}
RESAMPLES = 2000
FEWEST_CASES_TO_TEST = 20  # With fewer, the bootstrap finds differences that are not there.
_RESAMPLES_AT_ONCE = 100  # It bounds memory.


class Instance(NamedTuple):
    """One defendant's gold and predicted labels of one kind."""

    case_index: int
    gold: LabelSet
    predicted: LabelSet | None  # No answer is wrong, even where the right answer is "none".

    @property
    def predicted_labels(self) -> LabelSet:
        return (self.predicted or frozenset()) - {NO_LABEL}


class LabelScore(NamedTuple):
    """The scores of one label."""

    label: Hashable
    support: int
    precision: float
    recall: float
    f1: float


@dataclasses.dataclass(frozen=True)
class Tally:
    """One label kind's counts, with a row for every case."""

    labels: tuple[Hashable, ...]
    fixed_labels: bool  # Whether labels that occur nowhere still count in the macro averages.
    defendants: np.ndarray  # [cases]
    right: np.ndarray  # [cases]
    gold: sparse.csr_array  # [cases, labels], like the next two. A case has a few labels out of hundreds.
    predicted: sparse.csr_array
    hits: sparse.csr_array

    def metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """The metrics when each case counts `weights` [..., cases] times."""
        gold, predicted, hits = weights @ self.gold, weights @ self.predicted, weights @ self.hits
        labels_counted = ((gold + predicted > 0) | self.fixed_labels).sum(-1)
        macro = [_ratio(score.sum(-1), labels_counted) for score in precision_recall_f1(hits, gold, predicted)]
        accuracy = _ratio(weights @ self.right, weights @ self.defendants)
        return dict(zip(METRICS, [accuracy, *macro], strict=True))

    def summary(self, chosen: Sequence[bool] | None = None) -> dict[str, float]:
        """The entry of `eval --json` for all cases, or the chosen ones."""
        weights = np.ones(len(self.defendants)) if chosen is None else np.array(chosen, float)
        metrics = {name: float(value) for name, value in self.metrics(weights).items()}
        return {"defendants": int(weights @ self.defendants), **metrics}

    def per_label(self) -> list[LabelScore]:
        gold = self.gold.sum(0)
        scores = np.stack(precision_recall_f1(self.hits.sum(0), gold, self.predicted.sum(0)), axis=-1)
        return [LabelScore(label, int(gold[i]), *scores[i].tolist()) for i, label in enumerate(self.labels)]


def tally(matching: Matching, kind: str, chain: str | None = None) -> Tally:
    """Counts a label kind, or `AUTHORS_TERM`, in the final answers or in one chain's own."""
    fixed = _MULTILJP_LABELS.get(kind) if matching.multiljp else None
    return _count(instances(matching, kind, chain), len(matching.cases), fixed)


def instances(matching: Matching, kind: str, chain: str | None = None) -> list[Instance]:
    """One for each defendant who has a gold label of this kind."""
    if kind == AUTHORS_TERM:
        return _under_authors_rule(matching)
    return [
        Instance(pair.case_index, pair.gold[kind], (pair.chains.get(chain, {}) if chain else pair.predicted).get(kind))
        for pair in matching.pairs
        if kind in pair.gold
    ]


def precision_recall_f1(
    hits: np.ndarray, gold: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return _ratio(hits, predicted), _ratio(hits, gold), _ratio(2 * hits, gold + predicted)


def _under_authors_rule(matching: Matching) -> list[Instance]:
    return [
        Instance(pair.case_index, frozenset([term_class]), pair.predicted.get("term"))
        for pair in matching.pairs
        if (term_class := authors_term_class(pair.defendant.written_term or "")) is not None
    ]


def _count(scored: Sequence[Instance], cases: int, fixed_labels: Iterable[Hashable] | None) -> Tally:
    occurring = {_label_of(item) for instance in scored for item in instance.gold | instance.predicted_labels}
    labels = tuple(sorted(fixed_labels or occurring, key=str))  # Sorted, so that sums repeat to the last bit.
    column = {label: index for index, label in enumerate(labels)}
    defendants, right = np.zeros((2, cases))
    for instance in scored:
        defendants[instance.case_index] += 1
        right[instance.case_index] += instance.gold == instance.predicted

    def counts(items_of: Callable[[Instance], LabelSet]) -> sparse.csr_array:
        places = [(one.case_index, column[_label_of(item)]) for one in scored for item in items_of(one)]
        rows, columns = np.array(places, int).reshape(-1, 2).T
        return sparse.csr_array((np.ones(len(places)), (rows, columns)), (cases, len(labels)))

    gold, predicted = counts(lambda one: one.gold), counts(lambda one: one.predicted_labels)
    hits = counts(lambda one: one.gold & one.predicted_labels)
    return Tally(labels, fixed_labels is not None, defendants, right, gold, predicted, hits)


def _label_of(item: Hashable) -> Hashable:
    # Names mean nothing across cases, so relationships are one label, and a hit needs both names right.
    return "helps" if isinstance(item, Relationship) else item


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Of two counts, and 0 where undefined."""
    return numerator / np.maximum(denominator, 1)


class Difference(NamedTuple):
    """The difference between two systems in one metric."""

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
    if len(scored) < FEWEST_CASES_TO_TEST:
        return {metric: Difference(value, None) for metric, value in zip(METRICS, observed, strict=True)}
    rng, evenly = np.random.default_rng(0), np.full(len(scored), 1 / len(scored))
    batches = (rng.multinomial(len(scored), evenly, _RESAMPLES_AT_ONCE) for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE))
    resampled = np.concatenate([differences(draws) for draws in batches])  # [resamples, metrics]
    rarer_side = np.minimum((resampled <= 0).sum(0), (resampled >= 0).sum(0))
    p_values = np.minimum(2 * (rarer_side + 1) / (RESAMPLES + 1), 1).tolist()
    return dict(zip(METRICS, map(Difference, observed, p_values), strict=True))


def _mean_over_seeds(seeds: Sequence[Tally], weights: np.ndarray) -> np.ndarray:
    return np.mean([np.stack(list(seed.metrics(weights).values()), axis=-1) for seed in seeds], axis=0)
