"""Ridge regression in its dual form, where hundreds of labels cost hardly more than one."""

import itertools

import numpy as np
from scipy import linalg, sparse

_DENSE_SHARE = 0.04  # A column that is fuller than this multiplies faster as a dense one.


def gram(features: sparse.csr_array) -> np.ndarray:
    """The dot product of every two rows."""
    from sklearn.utils.extmath import safe_sparse_dot  # Slow to import, and predicting does not need it.

    is_full = np.bincount(features.indices, minlength=features.shape[1]) > _DENSE_SHARE * features.shape[0]
    full, rest = features[:, is_full].toarray(), features[:, ~is_full]
    products = safe_sparse_dot(rest, rest.T.tocsr(), dense_output=True)
    products += full @ full.T
    return products


def solve(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dual coefficients under a penalty of 1, and each row's exact error by a fit without its group.

    `groups` is sorted, and `kernel` is overwritten.
    """
    kernel[np.diag_indices_from(kernel)] += 1
    factor = linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    dual = linalg.cho_solve((factor, True), targets, check_finite=False)
    inverse_factor, _ = linalg.get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)
    errors = np.empty_like(dual)
    for start, end in itertools.pairwise([*np.unique(groups, return_index=True)[1], len(groups)]):
        columns = inverse_factor[start:, start:end]
        errors[start:end] = np.linalg.solve(columns.T @ columns, dual[start:end])
    return dual, errors
