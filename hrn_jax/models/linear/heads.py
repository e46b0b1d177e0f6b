"""Probabilities over the label sets of training: a small log-linear model on top of the ridge scores."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy  # Its optimize is slow to import, so it is left to load when fitting first uses it.
from scipy import sparse

from hrn_jax.models.arrays import log_softmax

# The weights of a label's score, of its root, of the same two averaged over the case, of the set's size and of its log
# count. These defaults pick the set nearest to the scores. A corpus that is too small to fit the weights keeps them.
DEFAULT_WEIGHTS = np.array([10, 0, 0, 0, -5, 0], np.float32)
_PULL_TO_DEFAULT, _DENSE_PENALTY = 0.01, 100.0
_IMPOSSIBLE = -1e4


class HeadInputs(NamedTuple):
    """What a head reads of some defendants."""

    scores: np.ndarray  # [defendants, labels], from the ridge regression.
    dense: np.ndarray  # [defendants, features]. Each label has its own weights for these.
    cases: np.ndarray  # [defendants], the number of each one's case.


def case_means(values: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """For each row, the mean of the rows of its case."""
    sizes = np.bincount(cases)[cases, None].astype(np.float32)
    return _case_sums(values, cases) / sizes


def log_probabilities(head: Mapping[str, np.ndarray], members: sparse.csr_array, inputs: HeadInputs) -> np.ndarray:
    """[defendants, sets]. `members` is [sets, labels]."""
    features = _label_features(inputs)
    return _log_softmax(head["weights"], head["dense"], members, features, inputs.dense, *_prior(head["counts"]))


def fit_head(members: sparse.csr_array, inputs: HeadInputs, truth: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """The weights and the dense weights, by maximum likelihood. `truth` is each defendant's set, or -1."""
    is_true = (truth[:, None] == np.arange(len(counts))).astype(np.float32)
    # The scores were made without the defendant's own case, so the counts must be too.
    elsewhere = counts - _case_sums(is_true, inputs.cases)
    rows = (is_true * elsewhere).any(axis=1)
    features, dense, is_true = _label_features(inputs)[rows], inputs.dense[rows], is_true[rows]
    log_counts, ruled_out = _prior(elsewhere[rows])

    def unpack(flat: np.ndarray) -> list[np.ndarray]:
        weights, dense_weights = np.split(flat.astype(np.float32), [len(DEFAULT_WEIGHTS)])
        return [DEFAULT_WEIGHTS + weights, dense_weights.reshape(dense.shape[1], members.shape[1])]

    penalties = np.repeat([_PULL_TO_DEFAULT, _DENSE_PENALTY], [len(DEFAULT_WEIGHTS), dense.shape[1] * members.shape[1]])

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, dense_weights = unpack(flat)
        predicted = _log_softmax(weights, dense_weights, members, features, dense, log_counts, ruled_out)
        by_set = np.exp(predicted) - is_true
        by_label = by_set @ members
        gradients = np.tensordot(by_label, features), np.vdot(by_set, log_counts), (dense.T @ by_label).ravel()
        loss = -np.sum(predicted * is_true, dtype=np.float64) + penalties @ flat**2
        return loss, np.hstack(gradients) + 2 * penalties * flat

    # A true set's count is the lower for leaving its case out, which a large weight could use to find it.
    bounds = [(-1, 1) if index == len(DEFAULT_WEIGHTS) - 1 else (None, None) for index in range(len(penalties))]
    start = np.zeros(len(penalties))
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": 100})
    return unpack(best.x)


def _prior(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sets' log counts, and a penalty that rules out the sets that never occur."""
    return np.log(np.maximum(counts, 1), dtype=np.float32), np.where(counts > 0, 0, _IMPOSSIBLE).astype(np.float32)


def _label_features(inputs: HeadInputs) -> np.ndarray:
    """[defendants, labels, features], in the order of `DEFAULT_WEIGHTS`. The ones add up to the set's size."""
    own, of_case = inputs.scores, case_means(inputs.scores, inputs.cases)
    roots = np.sqrt(np.maximum([own, of_case], 0))
    return np.stack([own, roots[0], of_case, roots[1], np.ones_like(own)], axis=-1)


def _log_softmax(
    weights: np.ndarray,
    dense_weights: np.ndarray,
    members: sparse.csr_array,
    features: np.ndarray,
    dense: np.ndarray,
    log_counts: np.ndarray,
    ruled_out: np.ndarray,
) -> np.ndarray:
    by_label = np.tensordot(features, weights[:-1], 1) + dense @ dense_weights
    return log_softmax(by_label @ members.T + weights[-1] * log_counts + ruled_out)


def _case_sums(values: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """For each row, the sum of the rows of its case. A case's rows are neighbours."""
    is_first = np.diff(cases, prepend=-1) != 0
    return np.add.reduceat(values, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
