"""Fits a `quick` model: ridge regression on the text, then each later step on scores that are held out by case."""

from collections.abc import Sequence

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import GIVEN_KINDS
from hrn_jax.errors import UserError
from hrn_jax.models import sentencing
from hrn_jax.models.linear.relationships import fit_relationships
from hrn_jax.models.linear.ridge import Regression, View, fit_ridge
from hrn_jax.models.quick import circumstances
from hrn_jax.models.quick.charges import ChargeScorer
from hrn_jax.models.quick.config import QuickConfig
from hrn_jax.models.quick.model import accused
from hrn_jax.models.quick.reading import ARRESTS, CLAUSES, FACT, SENTENCES, FactReadings
from hrn_jax.text.redaction import RedactedCases
from hrn_jax.text.tfidf import Vectorizer, fit_vocabulary

Arrays = dict[str, np.ndarray]

_OPINION_VIEW_WEIGHTS = {FACT: 1.6, SENTENCES: 0.8, CLAUSES: 0.8}
_LEAST_PROBABILITY = 1e-6  # Keeps the loss finite for an answer that the law rules out.


def fit(config: QuickConfig, cases: Sequence[Case], source: str) -> tuple[Arrays, dict[str, float]]:
    """The arrays of `config.param_shapes()`, and each kind's cross-entropy on held-out scores. It is not random."""
    reading = FactReadings.of(cases)
    if not reading.readings:
        raise UserError(f"No fact in {source} names one of its defendants, so there is nothing to learn from.")
    params, vectorizer, views = _fit_ngrams(config, reading)
    ridge = fit_ridge(views, _regressions(config, reading), reading.cases)
    params |= ridge.arrays
    held_out = [View(features, rows[ridge.held_out]) for features, rows in views]
    losses = _fit_decisions(config, params, vectorizer, reading.of_rows(ridge.held_out), held_out, ridge.scores)
    return {name: params[name].astype(dtype) for name, (_, dtype) in config.param_shapes().items()}, losses


def _fit_ngrams(config: QuickConfig, reading: FactReadings) -> tuple[Arrays, Vectorizer, list[View]]:
    """All that is made from the redacted text."""
    texts, groups = reading.redacted_texts()
    view_texts = reading.view_texts(texts)
    # The clauses add the n-grams around the defendant's own placeholder.
    documents = [" ".join(own[FACT] + own[CLAUSES] + own[ARRESTS]) for own in view_texts]
    buckets, idf = fit_vocabulary(documents, groups, config.ngrams)
    params = {"ngrams.buckets": buckets, "ngrams.idf": idf}
    if "relationships" in config.kinds:
        params |= fit_relationships(RedactedCases([own.story for own in texts], groups), config.ngrams)
    vectorizer = Vectorizer(buckets, idf)
    return params, vectorizer, reading.views(view_texts, vectorizer)


def _regressions(config: QuickConfig, reading: FactReadings) -> list[Regression]:
    """In the order of `config.outputs`."""
    regressions = []
    if "circumstances" in config.outputs:
        regressions += circumstances.regressions(reading.judgments)
    if "offence" in config.outputs:
        regressions += config.charge_index.regressions(config.charge_sets(reading.judgments), reading.cases)
    if "term" in config.outputs:
        gold = accused(config, reading, {}, np.zeros((len(reading.cases), sentencing.OPINIONS)), GIVEN_KINDS)
        targets = sentencing.opinion_targets(gold, [judgment.term for judgment in reading.judgments])
        regressions.append(Regression(_OPINION_VIEW_WEIGHTS, targets))
    return regressions


def _fit_decisions(
    config: QuickConfig,
    params: Arrays,
    vectorizer: Vectorizer,
    reading: FactReadings,
    views: Sequence[View],
    ridge_scores: np.ndarray,
) -> dict[str, float]:
    """Adds to `params`, and gives the losses."""
    scores = {decision: ridge_scores[:, columns] for decision, columns in config.outputs.items()}
    probabilities, losses = {}, {}
    if "circumstances" in scores:
        params |= circumstances.fit(reading, scores["circumstances"])
        probabilities["circumstances"] = circumstances.set_probabilities(params, reading, scores["circumstances"])
        losses["circumstances"] = _loss(probabilities["circumstances"], circumstances.set_numbers(reading.judgments))
    if config.offences:
        scorer, truth = ChargeScorer(config.charge_index, vectorizer, params), config.charge_sets(reading.judgments)
        probabilities["offence"] = scorer.fit(reading, views, config.charge_index.scores(scores["offence"]), truth)
        losses[config.offences.scored_kind] = _loss(probabilities["offence"], truth)
    if "term" in scores:
        gold, predicted = (
            accused(config, reading, probabilities, scores["term"], given) for given in (GIVEN_KINDS, ())
        )
        terms = [judgment.term for judgment in reading.judgments]
        params |= sentencing.fit(gold, predicted, terms)
        by_class = np.array([one.class_probabilities for one in sentencing.Sentencer(params).predict(predicted)])
        losses["term"] = _loss(by_class, np.array([term.term_class if term else -1 for term in terms]))
    return losses


def _loss(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """`truth` is -1 for the unlabelled."""
    chances = probabilities[truth >= 0, truth[truth >= 0]]
    return -float(np.log(chances + _LEAST_PROBABILITY).sum()) / max(len(chances), 1)
