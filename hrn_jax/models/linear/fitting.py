"""Fits a linear model: ridge regression on the text, then each kind's head on scores that are out of fold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hrn_jax.cases.case import Judgment
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.errors import UserError
from hrn_jax.models.linear import heads, ridge
from hrn_jax.models.linear.config import Arrays, LabelSet, LinearConfig, label_set, log_months
from hrn_jax.models.linear.relationships import fit_relationships
from hrn_jax.models.linear.scorer import Block, Heads, Reading
from hrn_jax.models.linear.views import VIEWS, views_of
from hrn_jax.text.tfidf import Vectorizer, fit_vocabulary

BLOCK_DEFENDANTS = 6000  # Solved exactly at a time. Memory grows with its square.
_FEWEST_CASES = 30  # With fewer, held-out scores are noise, so the heads keep their defaults.
# The weight of each view in the kernel, whose penalty is 1. They were chosen by leaving out one case at a time.
_VIEW_WEIGHTS = {
    "circumstances": (0.35, 0.25, 0.5),
    "articles": (3.0, 1.5, 1.0),
    "charges": (3.0, 1.5, 1.0),
    "term": (1.6, 0.8, 0.8),
}
_MONTHS_PENALTY = 3000.0


def fit(outline: LinearConfig, corpus: Corpus) -> tuple[Arrays, dict[str, float]]:
    """The arrays of `outline.param_shapes()`, and each kind's cross-entropy out of fold. Nothing in it is random."""
    blocks = math.ceil(corpus.summary.defendants / BLOCK_DEFENDANTS)
    sample = (views_of(corpus[index]).texts for index in range(0, len(corpus), math.ceil(blocks / 2)))
    buckets, idf = fit_vocabulary((" ".join(texts["fact"] + texts["clauses"]) for texts in sample), outline.ngrams)
    vectorizer = Vectorizer(buckets, idf)
    everyone = _Targets(outline, [defendant.judgment for case in corpus for defendant in case.defendants])
    regression, held_out = _Regression(outline, everyone), None
    for start in range(blocks):
        cases = [corpus[index] for index in range(start, len(corpus), blocks)]
        views = list(map(views_of, cases))
        named = [case.defendants[index] for case, one in zip(cases, views, strict=True) for index in one.named]
        if named:
            targets = _Targets(outline, [defendant.judgment for defendant in named])
            held_out = regression.add(Block(views, vectorizer, outline), targets), targets
    if held_out is None:
        raise UserError(f"No fact in {corpus.source} names one of its defendants, so there is nothing to learn from.")
    params = {"ngrams.buckets": buckets, "ngrams.idf": idf} | regression.params()
    model = Heads(outline, params)
    _fit_heads(model, *held_out, everyone)
    if "relationships" in outline.kinds:
        params |= fit_relationships(corpus, outline.ngrams)
    arrays: Arrays = {name: params[name].astype(dtype) for name, (_, dtype) in outline.param_shapes().items()}
    return arrays, _losses(model, *held_out)


class _Targets:
    """Some defendants' labels as numbers."""

    def __init__(self, outline: LinearConfig, judgments: Sequence[Judgment]) -> None:
        self.outline = outline
        self.sets: Arrays = {}  # An index into the kind's sets, or -1 if it is unlabelled.
        for kind, sets in outline.sets.items():
            index: dict[LabelSet | None, int] = {labels: position for position, labels in enumerate(sets)}
            self.sets[kind] = np.array([index.get(label_set(one, kind), -1) for one in judgments])
        self.log_months = np.array([log_months(one.term) if one.term else 0 for one in judgments], np.float32)

    def labels(self, kind: str) -> np.ndarray:
        """[defendants, labels], with NaN for the unlabelled."""
        sets = self.sets[kind]
        return np.where(sets[:, None] < 0, np.nan, self.outline.members[kind][sets].toarray())

    def outputs(self, kind: str) -> np.ndarray:
        """What the ridge regression should give for the labelled."""
        values = np.column_stack([self.labels(kind), self.log_months]) if kind == "term" else self.labels(kind)
        return values[self.sets[kind] >= 0]

    def counts(self, kind: str) -> np.ndarray:
        return np.bincount(self.sets[kind] + 1, minlength=len(self.outline.sets[kind]) + 1)[1:]


class _Regression:
    """Each block corrects what the earlier ones get wrong on it, which is one pass of Gauss-Seidel in the dual."""

    def __init__(self, outline: LinearConfig, everyone: _Targets) -> None:
        self.outline = outline
        self.bias = np.concatenate([everyone.outputs(kind).mean(axis=0) for kind in outline.sets])
        self.weights = np.zeros((len(VIEWS), outline.ngrams, len(self.bias)), np.float32)
        self.squares = np.zeros((len(VIEWS), outline.ngrams), np.float32)  # Of each feature, summed over the rows.

    def add(self, block: Block, targets: _Targets) -> Reading:
        """Gives the block's reading, in which each case's scores are those of a model that did not train on it."""
        reading = block.read(dict(zip(VIEWS, self.weights, strict=True)), self.bias)
        grams = {view: ridge.gram(block.features[view]) for view in VIEWS}
        for kind, columns in self.outline.outputs.items():
            labelled, wanted = np.flatnonzero(targets.sets[kind] >= 0), targets.outputs(kind)
            if not wanted.size:
                continue
            rows = {view: block.rows[view][labelled] for view in VIEWS}
            view_weights = dict(zip(VIEWS, _VIEW_WEIGHTS[kind], strict=True))
            kernel: Any = sum(view_weights[view] * grams[view][rows[view]].take(rows[view], axis=1) for view in VIEWS)
            dual, errors = ridge.solve(kernel, wanted - reading.scores[labelled, columns], block.cases[labelled])
            reading.scores[labelled, columns] = wanted - errors
            for weights, view in zip(self.weights, VIEWS, strict=True):
                weights[:, columns] += block.features[view][rows[view]].T @ (view_weights[view] * dual)
        self.squares += [block.features[view].power(2).sum(axis=0) for view in VIEWS]
        return reading

    def params(self) -> Arrays:
        """The weights that move the scores most."""
        (kept,), _ = self.outline.param_shapes()["ridge.values"]
        effects = (np.abs(self.weights) * np.sqrt(self.squares[..., None])).ravel()
        largest = np.sort(np.argpartition(effects, -kept)[-kept:])
        rows, columns = np.divmod(largest, len(self.bias))
        values = self.weights.ravel()[largest]
        return {"ridge.rows": rows, "ridge.columns": columns, "ridge.values": values, "ridge.bias": self.bias}


def _fit_heads(model: Heads, reading: Reading, targets: _Targets, everyone: _Targets) -> None:
    """Adds to `model.params`. The term's head reads that of the circumstances, which comes before it."""
    outline, params = model.outline, model.params
    params["statistics.mean"] = reading.statistics.mean(axis=0)
    params["statistics.scale"] = np.maximum(reading.statistics.std(axis=0), 0.1)
    for kind, members in outline.members.items():
        evidence, truth, counts = model.evidence(reading, kind), targets.sets[kind], everyone.counts(kind)
        is_enough = len(np.unique(reading.cases[truth >= 0])) >= _FEWEST_CASES and len(counts) > 1
        if kind == "term" and "circumstances" in outline.kinds:  # It learns both with and without the gold ones.
            given = model.evidence(reading, kind, targets.labels("circumstances"))
            given = given._replace(cases=given.cases + given.cases.max() + 1)
            evidence, truth = heads.Evidence(*map(np.concatenate, zip(evidence, given, strict=True))), np.tile(truth, 2)
        fitted = [heads.DEFAULT_WEIGHTS, np.zeros((evidence.dense.shape[1], members.shape[1]), np.float32)]
        if is_enough:
            fitted = heads.fit_head(members, evidence, truth, counts)
        params[f"{kind}.weights"], params[f"{kind}.dense"] = fitted
        params[f"{kind}.counts"] = counts
        if kind == "term":
            errors = np.resize(targets.log_months - reading.scores[:, -1], len(truth))[truth >= 0]
            dense = evidence.dense[truth >= 0]
            curvature = dense.T @ dense + _MONTHS_PENALTY * np.eye(dense.shape[1])
            params["months.weights"] = np.linalg.solve(curvature, dense.T @ errors) * is_enough
    if {"articles", "charges"} <= set(outline.kinds):
        together = np.zeros((len(outline.sets["charges"]) + 1, len(outline.sets["articles"]) + 1), bool)
        together[everyone.sets["charges"], everyone.sets["articles"]] = True
        together = together[:-1, :-1]  # Less the unlabelled. Charges never seen with articles allow any.
        params["articles.given_charges"] = together | ~together.any(axis=1, keepdims=True)


def _losses(model: Heads, reading: Reading, targets: _Targets) -> dict[str, float]:
    return {
        kind: -float(model.log_probabilities(reading, kind)[truth >= 0, truth[truth >= 0]].mean())
        for kind, truth in targets.sets.items()
        if truth.max() >= 0
    }
