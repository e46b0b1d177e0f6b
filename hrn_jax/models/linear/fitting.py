"""Fits a linear model: ridge regression on the text, then each kind's head on scores that are out of fold."""

from collections.abc import Sequence

import numpy as np

from hrn_jax.cases.case import Judgment
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.errors import UserError
from hrn_jax.models.linear import heads
from hrn_jax.models.linear.config import Arrays, LabelSet, LinearConfig, label_set, log_months
from hrn_jax.models.linear.relationships import fit_relationships
from hrn_jax.models.linear.ridge import Regression, fit_ridge
from hrn_jax.models.linear.scorer import Features, HeadScorer, RidgeScores
from hrn_jax.models.linear.views import views_of
from hrn_jax.text.redaction import redact
from hrn_jax.text.tfidf import Vectorizer, fit_vocabulary

_FEWEST_CASES = 30  # With fewer, held-out scores are noise, so the heads keep their defaults.
# The weight of each view in the kernel, whose penalty is 1. They were chosen by cross-validation.
_VIEW_WEIGHTS = {
    "circumstances": (0.35, 0.25, 0.5),
    "articles": (1.0, 0.5, 0.35),
    "charges": (1.0, 0.5, 0.35),
    "term": (1.6, 0.8, 0.8),
}
_MONTHS_PENALTY = 3000.0
_TERM_SMOOTHING = 30  # A set of charges starts with this many defendants who have everyone's distribution of terms.


def fit(config: LinearConfig, corpus: Corpus) -> tuple[Arrays, dict[str, float]]:
    """The arrays of `config.param_shapes()`, and each kind's cross-entropy out of fold. Nothing in it is random."""
    training = redact(corpus)
    views = list(map(views_of, training.cases))
    named = [case.defendants[index] for case, own in zip(training.cases, views, strict=True) for index in own.named]
    if not named:
        raise UserError(f"No fact in {corpus.source} names one of its defendants, so there is nothing to learn from.")
    # The clauses add the n-grams around the defendant's own placeholder.
    texts = [" ".join(own.texts["fact"] + own.texts["clauses"]) for own in views]
    buckets, idf = fit_vocabulary(texts, training.groups, config.ngrams)
    features = Features(views, Vectorizer(buckets, idf), config)
    ridge = fit_ridge(features.views, _Targets(config, [one.judgment for one in named]).regressions(), features.cases)

    rows = ridge.held_out
    scored = RidgeScores(features.cases[rows], features.defendants[rows], features.statistics[rows], ridge.scores)
    targets = _Targets(config, [named[row].judgment for row in rows])
    everyone = _Targets(config, [defendant.judgment for case in training.cases for defendant in case.defendants])
    params = {"ngrams.buckets": buckets, "ngrams.idf": idf} | ridge.arrays
    model = HeadScorer(config, params)
    _fit_heads(model, scored, targets, everyone)
    params |= _given_charges(config, everyone)
    if "relationships" in config.kinds:
        params |= fit_relationships(training, config.ngrams)
    arrays: Arrays = {name: params[name].astype(dtype) for name, (_, dtype) in config.param_shapes().items()}
    return arrays, _losses(model, scored, targets)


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

    def regressions(self) -> list[Regression]:
        """In the order of `config.outputs`. Circumstances have no columns if no defendant has any."""
        regressions = []
        for kind in self.config.outputs:
            values = np.column_stack([self.labels(kind), self.log_months]) if kind == "term" else self.labels(kind)
            if values.size:
                regressions.append(Regression(dict(enumerate(_VIEW_WEIGHTS[kind])), values))
        return regressions

    def counts(self, kind: str) -> np.ndarray:
        return np.bincount(self.sets[kind] + 1, minlength=len(self.config.sets[kind]) + 1)[1:]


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


def _given_charges(config: LinearConfig, everyone: _Targets) -> Arrays:
    """For each set of charges: the sets of articles that training saw with it, and the distribution of its terms."""

    def counts(kind: str) -> np.ndarray:
        together = np.zeros((len(config.sets["charges"]) + 1, len(config.sets[kind]) + 1))
        np.add.at(together, (everyone.sets["charges"], everyone.sets[kind]), 1)
        return together[:-1, :-1]  # Less the unlabelled.

    arrays = {}
    if {"articles", "charges"} <= set(config.kinds):
        arrays["articles.given_charges"] = counts("articles") > 0
    if config.term_by_charges:
        overall = everyone.counts("term") + 1
        smoothed = counts("term") + _TERM_SMOOTHING * overall / overall.sum()
        arrays["term.given_charges"] = smoothed / smoothed.sum(axis=1, keepdims=True)
    return arrays


def _losses(model: HeadScorer, scored: RidgeScores, targets: _Targets) -> dict[str, float]:
    return {
        kind: -float(model.log_probabilities(scored, kind)[truth >= 0, truth[truth >= 0]].mean())
        for kind, truth in targets.sets.items()
        if truth.max() >= 0
    }
