"""Boosted trees as arrays of a fixed shape: scikit-learn fits them, and NumPy alone predicts with them.

Every tree is stored whole, level by level, so the children of node i are 2i + 1 and 2i + 2.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

Shapes = dict[str, tuple[tuple[int, ...], type]]
_ALWAYS_LEFT = np.finfo(np.float32).max
_ROWS_AT_ONCE = 128  # So that their places in every tree fit in the processor's cache.


def forest_shapes(prefix: str, trees: int, depth: int) -> Shapes:
    """Arrays of zeros in these shapes are a forest that predicts 0."""
    return {
        f"{prefix}.features": ((trees, 2**depth - 1), np.int32),
        f"{prefix}.thresholds": ((trees, 2**depth - 1), np.float32),
        f"{prefix}.leaves": ((trees, 2**depth), np.float32),
    }


def fit_forest(prefix: str, estimator: Any, *data: np.ndarray) -> dict[str, np.ndarray]:
    """Fits on one thread. Several meet at every node, so a core that another program holds would stall them all."""
    with threadpool_limits(1, "openmp"):
        return forest_arrays(prefix, estimator.fit(*data))


def forest_arrays(prefix: str, estimator: Any) -> dict[str, np.ndarray]:
    """The arrays of a `HistGradientBoosting` regressor or binary classifier, fitted on float32 features with no NaN.

    Their shapes are `forest_shapes(prefix, estimator.max_iter, estimator.max_depth)`.
    """
    shapes = forest_shapes(prefix, estimator.max_iter, estimator.max_depth)
    arrays: dict[str, np.ndarray] = {name: np.zeros(shape, dtype) for name, (shape, dtype) in shapes.items()}
    features, thresholds, leaves = arrays.values()
    # scikit-learn has no public view of these trees. A test compares the two predictions.
    for tree, (predictor,) in enumerate(estimator._predictors):
        level = predictor.nodes[:1]
        for depth in range(estimator.max_depth):
            positions = slice(2**depth - 1, 2 ** (depth + 1) - 1)
            is_leaf = level["is_leaf"].astype(bool)
            features[tree, positions] = level["feature_idx"]
            thresholds[tree, positions] = np.where(is_leaf, _ALWAYS_LEFT, _rounded_down(level["num_threshold"]))
            left, right = (np.where(is_leaf, level, predictor.nodes[level[side]]) for side in ("left", "right"))
            level = np.column_stack([left, right]).ravel()
        leaves[tree] = level["value"]
    leaves[0] += estimator._baseline_prediction.item()
    return arrays


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """To float32, such that every float32 feature stays on its side."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -_ALWAYS_LEFT), nearest)


def predict_forest(prefix: str, arrays: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """The sum of the trees for each row of `features`: a regressor's prediction, or a classifier's log odds."""
    split_on, thresholds, leaves = (arrays[f"{prefix}.{name}"] for name in ("features", "thresholds", "leaves"))
    trees, inner_nodes = split_on.shape
    roots = inner_nodes * np.arange(trees)
    to_leaves = np.arange(trees) - inner_nodes  # A tree has one more leaf than inner nodes.
    sums = np.zeros(len(features), np.float32)
    for start in range(0, len(features), _ROWS_AT_ONCE):
        rows = features[start : start + _ROWS_AT_ONCE].astype(np.float32, order="C")
        row_starts = rows.shape[1] * np.arange(len(rows))[:, None]
        places = roots  # In the flattened arrays.
        for _ in range(inner_nodes.bit_length()):
            goes_right = rows.take(row_starts + split_on.take(places)) > thresholds.take(places)
            places = 2 * places + (1 - roots) + goes_right
        sums[start : start + _ROWS_AT_ONCE] = leaves.take(places + to_leaves).sum(axis=1)
    return sums
