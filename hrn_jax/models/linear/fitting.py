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
from hrn_jax.models.linear.scorer import Features, HeadScorer, RidgeScores
from hrn_jax.models.linear.views import VIEWS, views_of
from hrn_jax.text.redaction import RedactedCases, redact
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
_TERM_SMOOTHING = 30  # A set of charges starts with this many defendants who have everyone's distribution of terms.


def fit(config: LinearConfig, corpus: Corpus) -> tuple[Arrays, dict[str, float]]:
    """The arrays of `config.param_shapes()`, and each kind's cross-entropy out of fold. Nothing in it is random."""
    blocks = math.ceil(corpus.summary.defendants / BLOCK_DEFENDANTS)
    training = redact(corpus)
    buckets, idf = fit_vocabulary(vocabulary_texts(training), training.groups, config.ngrams)
    vectorizer = Vectorizer(buckets, idf)
    everyone = _Targets(config, [defendant.judgment for case in training.cases for defendant in case.defendants])
    regression, held_out = _Regression(config, everyone), None
    for start in range(blocks):
        cases = training.cases[start::blocks]
        views = list(map(views_of, cases))
        named = [case.defendants[index] for case, one in zip(cases, views, strict=True) for index in one.named]
        if named:
            targets = _Targets(config, [defendant.judgment for defendant in named])
            held_out = regression.add(Features(views, vectorizer, config), targets), targets
    if held_out is None:
        raise UserError(f"No fact in {corpus.source} names one of its defendants, so there is nothing to learn from.")
    params = {"ngrams.buckets": buckets, "ngrams.idf": idf} | regression.params()
    model = HeadScorer(config, params)
    _fit_heads(model, *held_out, everyone)
    if "relationships" in config.kinds:
        params |= fit_relationships(training, config.ngrams)
    arrays: Arrays = {name: params[name].astype(dtype) for name, (_, dtype) in config.param_shapes().items()}
    return arrays, _losses(model, *held_out)


def vocabulary_texts(training: RedactedCases) -> list[str]:
    """One for each case. The clauses add the n-grams around the defendant's own placeholder."""
    views = (views_of(case).texts for case in training.cases)
    return [" ".join(texts["fact"] + texts["clauses"]) for texts in views]


class _Targets:
    """Some defendants' labels as numbers."""

    def __init__(self, config: LinearConfig, judgments: Sequence[Judgment]) -> None:
        self.config = config
        self.sets: Arrays = {}  # An index into the kind's sets, or -1 if it is unlabelled.
        for kind, sets in config.sets.items():
            index: dict[LabelSet | None, int] = {labels: position for position, labels in enumerate(sets)}
            self.sets[kind] = np.array([index.get(label_set(one, kind), -1) for one in judgments])
        self.log_months = np.array([log_months(one.term) if one.term else 0 for one in judgments], np.float32)

    def labels(self, kind: str) -> np.ndarray:
        """[defendants, labels], with NaN for the unlabelled."""
        sets = self.sets[kind]
        return np.where(sets[:, None] < 0, np.nan, self.config.members[kind][sets].toarray())

    def outputs(self, kind: str) -> np.ndarray:
        """What the ridge regression should give for the labelled."""
        values = np.column_stack([self.labels(kind), self.log_months]) if kind == "term" else self.labels(kind)
        return values[self.sets[kind] >= 0]

    def counts(self, kind: str) -> np.ndarray:
        return np.bincount(self.sets[kind] + 1, minlength=len(self.config.sets[kind]) + 1)[1:]


class _Regression:
    """Each block corrects what the earlier ones get wrong on it, which is one pass of Gauss-Seidel in the dual."""

    def __init__(self, config: LinearConfig, everyone: _Targets) -> None:
        self.config = config
        self.bias = np.concatenate([everyone.outputs(kind).mean(axis=0) for kind in config.sets])
        self.weights = np.zeros((len(VIEWS), config.ngrams, len(self.bias)), np.float32)
        self.squares = np.zeros((len(VIEWS), config.ngrams), np.float32)  # Of each feature, summed over the rows.

    def add(self, block: Features, targets: _Targets) -> RidgeScores:
        """Gives the block's scores. Each case's are those of a model that did not train on it."""
        scored = block.ridge_scores(dict(zip(VIEWS, self.weights, strict=True)), self.bias)
        grams = {view: ridge.gram(block.tfidf[view]) for view in VIEWS}
        for kind, columns in self.config.outputs.items():
            labelled, wanted = np.flatnonzero(targets.sets[kind] >= 0), targets.outputs(kind)
            if not wanted.size:
                continue
            rows = {view: block.rows[view][labelled] for view in VIEWS}
            view_weights = dict(zip(VIEWS, _VIEW_WEIGHTS[kind], strict=True))
            kernel: Any = sum(view_weights[view] * grams[view][rows[view]].take(rows[view], axis=1) for view in VIEWS)
            dual, errors = ridge.solve(kernel, wanted - scored.scores[labelled, columns], block.cases[labelled])
            scored.scores[labelled, columns] = wanted - errors
            for weights, view in zip(self.weights, VIEWS, strict=True):
                weights[:, columns] += block.tfidf[view][rows[view]].T @ (view_weights[view] * dual)
        self.squares += [block.tfidf[view].power(2).sum(axis=0) for view in VIEWS]
        return scored

    def params(self) -> Arrays:
        """The weights that move the scores most."""
        (kept,), _ = self.config.param_shapes()["ridge.values"]
        effects = (np.abs(self.weights) * np.sqrt(self.squares[..., None])).ravel()
        largest = np.sort(np.argpartition(effects, -kept)[-kept:])
        rows, columns = np.divmod(largest, len(self.bias))
        values = self.weights.ravel()[largest]
        return {"ridge.rows": rows, "ridge.columns": columns, "ridge.values": values, "ridge.bias": self.bias}


def _fit_heads(model: HeadScorer, scored: RidgeScores, targets: _Targets, everyone: _Targets) -> None:
    """Adds to `model.params`. The term's head reads that of the circumstances, which comes before it."""
    config, params = model.config, model.params
    params["statistics.mean"] = scored.statistics.mean(axis=0)
    params["statistics.scale"] = np.maximum(scored.statistics.std(axis=0), 0.1)
    for kind, members in config.members.items():
        inputs, truth, counts = model.head_inputs(scored, kind), targets.sets[kind], everyone.counts(kind)
        is_enough = len(np.unique(scored.cases[truth >= 0])) >= _FEWEST_CASES and len(counts) > 1
        if kind == "term" and "circumstances" in config.kinds:  # It learns both with and without the gold ones.
            given = model.head_inputs(scored, kind, targets.labels("circumstances"))
            given = given._replace(cases=given.cases + given.cases.max() + 1)
            inputs, truth = heads.HeadInputs(*map(np.concatenate, zip(inputs, given, strict=True))), np.tile(truth, 2)
        fitted = [heads.DEFAULT_WEIGHTS, np.zeros((inputs.dense.shape[1], members.shape[1]), np.float32)]
        if is_enough:
            fitted = heads.fit_head(members, inputs, truth, counts)
        params[f"{kind}.weights"], params[f"{kind}.dense"] = fitted
        params[f"{kind}.counts"] = counts
        if kind == "term":
            errors = np.resize(targets.log_months - scored.scores[:, -1], len(truth))[truth >= 0]
            dense = inputs.dense[truth >= 0]
            curvature = dense.T @ dense + _MONTHS_PENALTY * np.eye(dense.shape[1])
            params["months.weights"] = np.linalg.solve(curvature, dense.T @ errors) * is_enough
    if {"articles", "charges"} <= set(config.kinds):
        together = np.zeros((len(config.sets["charges"]) + 1, len(config.sets["articles"]) + 1), bool)
        together[everyone.sets["charges"], everyone.sets["articles"]] = True
        together = together[:-1, :-1]  # Less the unlabelled. Charges never seen with articles allow any.
        params["articles.given_charges"] = together | ~together.any(axis=1, keepdims=True)
    if config.term_by_charges:
        counts = np.zeros((len(config.sets["charges"]) + 1, len(config.sets["term"]) + 1))
        np.add.at(counts, (everyone.sets["charges"], everyone.sets["term"]), 1)
        overall = everyone.counts("term") + 1
        smoothed = counts[:-1, :-1] + _TERM_SMOOTHING * overall / overall.sum()
        params["term.given_charges"] = smoothed / smoothed.sum(axis=1, keepdims=True)


def _losses(model: HeadScorer, scored: RidgeScores, targets: _Targets) -> dict[str, float]:
    return {
        kind: -float(model.log_probabilities(scored, kind)[truth >= 0, truth[truth >= 0]].mean())
        for kind, truth in targets.sets.items()
        if truth.max() >= 0
    }
