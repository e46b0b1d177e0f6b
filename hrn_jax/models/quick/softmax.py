"""Conditional logistic regression: a softmax over options, each of which has features of its own."""

import numpy as np
import scipy  # Its optimize is slow to import, so it is left to load when fitting first uses it.

from hrn_jax.models.arrays import log_softmax

_RULED_OUT = -1e4  # Added to a score, it leaves that option no probability.


def fit_softmax(
    features: np.ndarray, truth: np.ndarray, is_option: np.ndarray, default: np.ndarray, penalty: float
) -> np.ndarray:
    """The weights of `features` [rows, options, weights], by maximum likelihood with a pull towards `default`.

    So a handful of cases leaves the weights near their defaults, which say what the law would. `truth` and `is_option`
    are [rows, options]. `truth` is how much each true option counts, and 0 for the others.
    """
    truth = (truth * is_option).astype(np.float32)
    rows = truth.any(axis=1)
    if not rows.any():
        return default.astype(np.float32)
    truth, own = truth[rows], features[rows].astype(np.float32)
    offsets = np.where(is_option[rows], 0, _RULED_OUT).astype(np.float32)
    flat = (own - own.mean(axis=1, keepdims=True)).reshape(-1, len(default))  # Centring changes no probability.
    totals = truth.sum(axis=1, keepdims=True)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = log_softmax((flat @ weights.astype(np.float32)).reshape(truth.shape) + offsets)
        pull = weights - default
        loss = -np.sum(log_probs * truth, dtype=np.float64) + penalty * pull @ pull
        return loss, (totals * np.exp(log_probs) - truth).ravel() @ flat + 2 * penalty * pull

    result = scipy.optimize.minimize(loss_and_gradient, default, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return result.x.astype(np.float32)


def fit_logistic(
    features: np.ndarray, holds: np.ndarray, row_weights: np.ndarray, default: np.ndarray, penalty: float
) -> np.ndarray:
    """The same for a yes or a no, with `features` [rows, weights]. The log odds are `features @ weights`."""
    options, truth = np.stack([features, np.zeros_like(features)], axis=1), np.column_stack([holds, ~holds])
    return fit_softmax(options, truth * row_weights[:, None], np.ones_like(truth), default, penalty)
