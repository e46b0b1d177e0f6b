"""Small array functions that the models on the host share.

SciPy has the first four, but `scipy.special` takes longer to import than such a model takes to predict a case.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along the last axis, like `log_softmax`."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(log_sigmoid(log_odds))


def log_sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return -np.logaddexp(0, -log_odds)


def membership(sets: Sequence[Iterable[Hashable]], among: Sequence[Hashable]) -> sparse.csr_array:
    """[sets, among]: 1 where a set holds the value."""
    column_of = {value: column for column, value in enumerate(among)}
    rows = [sorted({column_of[value] for value in own if value in column_of}) for own in sets]
    columns = np.array([column for row in rows for column in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(sets), len(among)))
