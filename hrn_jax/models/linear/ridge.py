"""Ridge regression on several views of a defendant, in its dual form, with scores for cases as if they were unseen.

Up to `MOST_HELD_OUT` defendants, a Cholesky factor gives the solution and, in closed form, each case's scores under a
fit without it. A larger corpus is solved a random block of cases at a time, each exactly given the others. That
never holds the whole kernel, and its time is linear in the cases. An evenly spaced sample of them gets such scores.
"""

import concurrent.futures
import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # Its linalg is slow to import, so it is left to load when fitting first uses it.
from scipy import sparse
from threadpoolctl import threadpool_limits

from hrn_jax.text.tfidf import Vectorizer

MOST_HELD_OUT = 10_000  # Defendants. Memory grows with its square.
_MOST_WEIGHTS = 2**22  # With hundreds of labels, most of the others are near zero.
_PASSES = 2  # Over a large corpus, after the one that adds each case. More do not predict new cases any better.
_DENSE_SHARE = 0.04  # A column that is fuller than this multiplies faster as a dense one.
_ROWS_AT_ONCE = 1000  # Bounds temporary arrays.
_TEXTS_AT_ONCE = 32  # In predicting. Bounds the dense weights to some megabytes.
_DEFENDANTS_IN_A_BLOCK, _COLUMNS_AT_ONCE = 1000, 64  # Their scores fit in the processor's cache.


class View(NamedTuple):
    """One kind of text. What co-defendants share, such as the whole fact, is stored once."""

    features: sparse.csr_array  # [texts, n-grams]
    rows: np.ndarray  # Each defendant's text.

    @classmethod
    def of(cls, vectorizer: Vectorizer, texts: Sequence[str], rows: np.ndarray | None = None) -> Self:
        """Without `rows`, there is a text for each defendant."""
        starts = range(0, len(texts), _ROWS_AT_ONCE)
        parts = [vectorizer.transform(texts[start : start + _ROWS_AT_ONCE]) for start in starts]
        features = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        return cls(features, np.arange(len(texts)) if rows is None else rows)


class Regression(NamedTuple):
    """Outputs that weigh the views alike."""

    view_weights: Mapping[int, float]  # In the kernel, whose penalty is 1, by the view's index.
    targets: np.ndarray  # [defendants, outputs], with NaN for the unlabelled.


class RidgeFit(NamedTuple):
    """The regressions' outputs are side by side, in order."""

    arrays: dict[str, np.ndarray]  # Of `ridge_shapes`.
    held_out: np.ndarray  # The defendants who have `scores`.
    scores: np.ndarray  # [held out, outputs]. A labelled defendant's are by a fit without their case.


def ridge_shapes(features: int, outputs: int) -> dict[str, tuple[tuple[int, ...], type]]:
    """`features` counts the n-grams of all the views."""
    kept = (min(features * outputs, _MOST_WEIGHTS),)
    places = dict.fromkeys(("ridge.rows", "ridge.columns"), (kept, np.int32))
    return {**places, "ridge.values": (kept, np.float32), "ridge.bias": ((outputs,), np.float32)}


class Ridge:
    """Predicts with the arrays of `fit_ridge`."""

    def __init__(self, arrays: Mapping[str, np.ndarray], views: int, ngrams: int) -> None:
        values, rows, columns, self._bias = (arrays[f"ridge.{name}"] for name in ("values", "rows", "columns", "bias"))
        self._ngrams, shape = ngrams, (views * ngrams, len(self._bias))
        if (rows[1:] >= rows[:-1]).all():  # Then they need no copy. Up to format 4 they were stored in another order.
            starts = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=np.int32)).astype(np.int32)
            self._weights = sparse.csr_array((values, columns, starts), shape)
        else:
            self._weights = sparse.csr_array((values, (rows, columns)), shape)

    def scores(self, views: Sequence[View]) -> np.ndarray:
        """[defendants, outputs]"""
        return sum(self._by_text(index, view.features)[view.rows] for index, view in enumerate(views)) + self._bias

    def _by_text(self, view: int, features: sparse.csr_array) -> np.ndarray:
        """A few texts use few n-grams, and those n-grams' weights multiply far faster as a dense array."""
        scores = []
        for start in range(0, features.shape[0], _TEXTS_AT_ONCE):
            starts = features.indptr[start : start + _TEXTS_AT_ONCE + 1]
            own = slice(starts[0], starts[-1])
            used, columns = np.unique(features.indices[own], return_inverse=True)
            texts = sparse.csr_array((features.data[own], columns, starts - starts[0]), (len(starts) - 1, len(used)))
            scores.append(texts @ self._weights[view * self._ngrams + used].toarray())
        return np.vstack(scores)


def fit_ridge(views: Sequence[View], regressions: Sequence[Regression], cases: np.ndarray) -> RidgeFit:
    """`cases` numbers each defendant's case, and is sorted."""
    held_out, everyone = _sample_of_cases(cases), np.arange(len(cases))
    chance = np.random.default_rng(0)  # Seeded, so that the same cases give the same model.
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as threads:  # Sparse products release the GIL.
        solvers = [_Solver(regression, views[0].features.shape[1], threads) for regression in regressions]
        _make_pass(solvers, views, cases, np.setdiff1d(everyone, held_out), chance)
        block = _Block(views, held_out)
        scores = np.hstack([solver.add(block, cases) for solver in solvers])
        del block
        for _ in range(_PASSES if len(held_out) < len(cases) else 0):
            _make_pass(solvers, views, cases, everyone, chance)
    return RidgeFit(_largest_weights(views, solvers), held_out, scores)


def gram(features: sparse.csr_array | sparse.csc_array) -> np.ndarray:
    """The dot product of every two rows."""
    from sklearn.utils.extmath import safe_sparse_dot  # Slow to import, and predicting does not need it.

    by_ngram = features.tocsc()
    is_full = np.diff(by_ngram.indptr) > _DENSE_SHARE * features.shape[0]
    full, rest = by_ngram[:, is_full].toarray(), by_ngram[:, ~is_full]
    products = safe_sparse_dot(rest.tocsr(), rest.T, dense_output=True)
    products += full @ full.T
    return products


def solve(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dual coefficients under a penalty of 1, and each row's exact error by a fit without its group.

    `groups` is sorted, and `kernel` is overwritten.
    """
    factor = _factor(kernel)
    dual = scipy.linalg.cho_solve((factor, True), targets, check_finite=False)
    inverse_factor, _ = scipy.linalg.get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)
    errors = np.empty_like(dual)
    for start, end in itertools.pairwise([*np.unique(groups, return_index=True)[1], len(groups)]):
        columns = inverse_factor[start:, start:end]
        errors[start:end] = np.linalg.solve(columns.T @ columns, dual[start:end])
    return dual, errors


def _factor(kernel: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor of the kernel with its penalty, which takes the kernel's place in memory."""
    kernel[np.diag_indices_from(kernel)] += 1
    return scipy.linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)


class _Block:
    """Some defendants' features, and their dot products.

    The features are stored by n-gram. So a product runs through the weights in order, which is three times as fast.
    """

    def __init__(self, views: Sequence[View], defendants: np.ndarray) -> None:
        self.defendants = defendants
        texts, self._rows = zip(*(np.unique(view.rows[defendants], return_inverse=True) for view in views), strict=True)
        self._features = [view.features[own].tocsc() for view, own in zip(views, texts, strict=True)]
        self._grams = list(map(gram, self._features))

    def scores(self, view: int, weights: np.ndarray) -> np.ndarray:
        """[defendants, columns], from `weights` [n-grams, columns]."""
        return (self._features[view] @ weights)[self._rows[view]]

    def summed(self, view: int, values: np.ndarray) -> np.ndarray:
        """[n-grams, columns]: the defendants' features, weighted by `values` [defendants, columns]."""
        by_text = np.zeros((self._features[view].shape[0], values.shape[1]), np.float32)
        np.add.at(by_text, self._rows[view], values)
        return self._features[view].T @ by_text

    def kernel(self, view_weights: Mapping[int, float], places: np.ndarray) -> np.ndarray:
        """Among the defendants at these places in the block."""
        kernel = np.zeros((len(places), len(places)), np.float32)
        for view, weight in view_weights.items():
            texts = self._rows[view][places]
            for start in range(0, len(places), _ROWS_AT_ONCE):
                some = slice(start, start + _ROWS_AT_ONCE)
                kernel[some] += weight * self._grams[view][texts[some]].take(texts, axis=1)
        return kernel


class _Solver:
    """One regression's dual coefficients and weights. The coefficients are zero for defendants not yet fitted."""

    def __init__(self, regression: Regression, ngrams: int, threads: concurrent.futures.Executor) -> None:
        self.view_weights, self._threads = regression.view_weights, threads
        self._is_labelled = ~np.isnan(regression.targets).any(axis=1)
        labelled = regression.targets[self._is_labelled]
        self.bias = labelled.sum(axis=0) / max(len(labelled), 1)
        self._targets = (regression.targets - self.bias).astype(np.float32)
        self._dual = np.zeros_like(self._targets)
        self._parts = np.array_split(np.arange(len(self.bias)), math.ceil(len(self.bias) / _COLUMNS_AT_ONCE))
        self._weights = [
            {view: np.zeros((ngrams, len(columns)), np.float32) for view in self.view_weights}
            for columns in self._parts
        ]

    def weights(self, view: int) -> np.ndarray:
        """[n-grams, outputs]"""
        return np.hstack([part[view] for part in self._weights])

    def step(self, block: _Block) -> None:
        """Fits what is still wrong on a block."""
        places = np.flatnonzero(self._is_labelled[block.defendants])
        if places.size:
            own = block.defendants[places]
            residuals = self._targets[own] - self._dual[own] - self._scores(block)[places]
            factor = _factor(block.kernel(self.view_weights, places))
            self._update(block, places, scipy.linalg.cho_solve((factor, True), residuals, check_finite=False))

    def add(self, block: _Block, cases: np.ndarray) -> np.ndarray:
        """A step on new defendants, which gives their scores without their own cases."""
        scores = self._scores(block)
        places = np.flatnonzero(self._is_labelled[block.defendants])
        if places.size:
            own = block.defendants[places]
            kernel = block.kernel(self.view_weights, places)
            change, errors = solve(kernel, self._targets[own] - scores[places], cases[own])
            self._update(block, places, change)
            if len(places) < len(scores):  # The unlabelled get the scores of the whole fit.
                scores = self._scores(block)
            scores[places] = self._targets[own] - errors
        return scores + self.bias.astype(np.float32)

    def _scores(self, block: _Block) -> np.ndarray:
        """Without the bias."""

        def of_part(weights: Mapping[int, np.ndarray]) -> np.ndarray:
            return np.sum([block.scores(view, own) for view, own in weights.items()], axis=0)

        return np.hstack(list(self._threads.map(of_part, self._weights)))

    def _update(self, block: _Block, places: np.ndarray, change: np.ndarray) -> None:
        """Adds `change` to the dual coefficients at some places of the block, and keeps the weights in step."""
        changes = np.zeros((len(block.defendants), len(self.bias)), np.float32)
        changes[places] = change
        self._dual[block.defendants] += changes

        def update_part(columns: np.ndarray, weights: Mapping[int, np.ndarray]) -> None:
            for view, own in weights.items():
                own += block.summed(view, self.view_weights[view] * changes[:, columns])

        list(self._threads.map(update_part, self._parts, self._weights))


def _make_pass(
    solvers: Sequence[_Solver],
    views: Sequence[View],
    cases: np.ndarray,
    defendants: np.ndarray,
    chance: np.random.Generator,
) -> None:
    """A step on each of some defendants, in random blocks of whole cases.

    The solvers work side by side while the next block is made. BLAS's threads would spin between such small products.
    """
    import scipy.linalg  # noqa: F401  # It has a BLAS of its own, which can be limited only once it is loaded.

    blocks = math.ceil(len(defendants) / _DEFENDANTS_IN_A_BLOCK)
    block_of = chance.permutation(cases[-1] + 1)[cases[defendants]] % max(blocks, 1)
    with threadpool_limits(1, "blas"), concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as threads:
        steps: Iterable[None] = ()
        for number in np.unique(block_of):
            block = _Block(views, defendants[block_of == number])
            list(steps)
            steps = threads.map(_Solver.step, solvers, itertools.repeat(block))
        list(steps)


def _sample_of_cases(cases: np.ndarray) -> np.ndarray:
    """The defendants of evenly spaced cases, about `MOST_HELD_OUT` of them or else all."""
    _, numbers = np.unique(cases, return_inverse=True)
    share = min(MOST_HELD_OUT / len(cases), 1)
    return np.flatnonzero(np.ceil((numbers + 1) * share) > np.ceil(numbers * share))


def _largest_weights(views: Sequence[View], solvers: Sequence[_Solver]) -> dict[str, np.ndarray]:
    """Keeps the weights that move the scores most, as a sparse matrix [views × n-grams, outputs]."""
    bias, ngrams = np.concatenate([solver.bias for solver in solvers]), views[0].features.shape[1]
    shapes = ridge_shapes(len(views) * ngrams, len(bias))
    kept = math.prod(shapes["ridge.values"][0])
    lengths = [np.sqrt(view.features.power(2).sum(axis=0)) for view in views]
    found, first_column = [], 0
    for solver in solvers:
        for view in solver.view_weights:
            weights = solver.weights(view)
            effects = (np.abs(weights) * lengths[view][:, None]).ravel()
            largest = _largest(effects, kept)
            rows, columns = np.divmod(largest.astype(np.int32), weights.shape[1])
            found.append((effects[largest], view * ngrams + rows, first_column + columns, weights[rows, columns]))
        first_column += len(solver.bias)
    effects, *entries = map(np.concatenate, zip(*found, strict=True))
    largest = _largest(effects, kept)
    largest = largest[np.argsort(entries[0][largest], kind="stable")]  # By row, as `Ridge` holds them.
    arrays = [*(np.pad(entry[largest], (kept - len(largest), 0)) for entry in entries), bias]
    return {name: array.astype(dtype) for (name, (_, dtype)), array in zip(shapes.items(), arrays, strict=True)}


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Their indices, in order."""
    return np.arange(len(values)) if len(values) <= count else np.sort(np.argpartition(values, -count)[-count:])
