"""From cases to each named defendant's probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.models.linear import heads
from hrn_jax.models.linear.config import Arrays, LinearConfig, from_log_months
from hrn_jax.models.linear.heads import Evidence
from hrn_jax.models.linear.views import VIEWS, Views, views_of
from hrn_jax.text.tfidf import Vectorizer

_LEAST_PROBABILITY = 1e-30


class Reading(NamedTuple):
    """What the text says of the named defendants of some cases. Each array has one row for each of them."""

    cases: np.ndarray  # An index into the cases.
    defendants: np.ndarray  # An index into that case's defendants.
    statistics: np.ndarray
    scores: np.ndarray  # The ridge regression's.


class Block:
    """The features of some cases, at least one of which names a defendant."""

    def __init__(self, views: Sequence[Views], vectorizer: Vectorizer, outline: LinearConfig) -> None:
        self.cases = np.repeat(np.arange(len(views)), [len(one.named) for one in views])
        self.defendants = np.array([index for one in views for index in one.named])
        self.statistics = np.concatenate([one.statistics[:, : outline.statistics] for one in views])
        self.features = {
            view: vectorizer.transform([text for one in views for text in one.texts[view]]) for view in VIEWS
        }
        # A fact's features are stored once for all its defendants.
        self.rows = {view: self.cases if view == "fact" else np.arange(len(self.cases)) for view in VIEWS}

    def read(self, weights: Mapping[str, Any], bias: np.ndarray) -> Reading:
        """`weights` are [n-grams, outputs] for each view, dense or sparse."""
        products = {view: self.features[view] @ weights[view] for view in VIEWS}
        scores = sum(products[view][self.rows[view]] for view in VIEWS) + bias
        return Reading(self.cases, self.defendants, self.statistics, scores)


class Heads:
    """From a reading to probabilities. Training uses it too, as its arrays are fitted one after another."""

    def __init__(self, outline: LinearConfig, params: Arrays) -> None:
        self.outline, self.params = outline, params

    def log_probabilities(self, reading: Reading, kind: str, circumstances: np.ndarray | None = None) -> np.ndarray:
        """[defendants, `outline.sets[kind]`].

        The term alone depends on `circumstances`: [defendants, `outline.labels["circumstances"]`], 1 where one holds
        or else its probability, and NaN where the model's own should stand.
        """
        if kind == "articles" and "charges" in self.outline.kinds:
            marginal = np.exp(self.log_probabilities(reading, "charges"))
            own, allowed = np.exp(self._own(reading, kind), dtype=np.float64), self.params["articles.given_charges"]
            own += _LEAST_PROBABILITY
            return np.log(own * ((marginal / (own @ allowed.T)) @ allowed) + _LEAST_PROBABILITY).astype(np.float32)
        return self._own(reading, kind, circumstances)

    def articles_given(self, reading: Reading, charges: np.ndarray) -> np.ndarray:
        """Probabilities of the sets of articles, if each defendant has the set of charges with this index."""
        joint = (np.exp(self._own(reading, "articles")) + _LEAST_PROBABILITY) * self.params["articles.given_charges"][
            charges
        ]
        return joint / joint.sum(axis=1, keepdims=True)

    def months(self, reading: Reading, circumstances: np.ndarray | None = None) -> np.ndarray:
        """The median length of each term, with life and death as 300."""
        correction = self.evidence(reading, "term", circumstances).dense @ self.params["months.weights"]
        return from_log_months(reading.scores[:, -1] + correction)

    def circumstances_of(self, judgments: Sequence[Judgment]) -> np.ndarray:
        """Gold circumstances as the methods above take them."""
        labels, found = self.outline.labels.get("circumstances", []), (one.circumstances for one in judgments)
        return np.array([[np.nan if own is None else label in own for label in labels] for own in found], np.float32)

    def evidence(self, reading: Reading, kind: str, circumstances: np.ndarray | None = None) -> Evidence:
        scores = reading.scores[:, self.outline.outputs[kind]]
        standard = np.clip(
            (reading.statistics - self.params["statistics.mean"]) / self.params["statistics.scale"], -4, 4
        )
        if kind == "circumstances":
            return Evidence(scores, standard, reading.cases)
        if kind != "term":  # The statistics did not help with articles and charges.
            return Evidence(scores, np.zeros((len(scores), 1), np.float32), reading.cases)
        expected = np.zeros((len(scores), 0), np.float32)
        if "circumstances" in self.outline.kinds:
            expected = np.exp(self._own(reading, "circumstances")) @ self.outline.members["circumstances"]
        surprise = np.zeros_like(expected) if circumstances is None else np.nan_to_num(circumstances - expected)
        length = scores[:, -1:] - self.params["ridge.bias"][-1]
        lengths = [length, length**2, heads.case_means(length, reading.cases)]
        # All share one penalty, so a larger scale lets a feature count for more.
        dense = np.hstack(
            [0.3 * standard, *(10 * one for one in lengths), 3 * expected, 10 * surprise], dtype=np.float32
        )
        return Evidence(scores[:, :-1], dense, reading.cases)

    def _own(self, reading: Reading, kind: str, circumstances: np.ndarray | None = None) -> np.ndarray:
        if len(self.outline.sets[kind]) == 1:
            return np.zeros((len(reading.cases), 1), np.float32)
        head = {name: self.params[f"{kind}.{name}"] for name in ("weights", "dense", "counts")}
        return heads.log_probabilities(head, self.outline.members[kind], self.evidence(reading, kind, circumstances))


class Scorer(Heads):
    """A fitted model. `read` does the slow part once, and the methods of `Heads` take its result."""

    def __init__(self, outline: LinearConfig, params: Mapping[str, Any]) -> None:
        super().__init__(outline, {name: np.asarray(params[name]) for name in outline.param_shapes()})
        values, rows, columns = (self.params[f"ridge.{name}"] for name in ("values", "rows", "columns"))
        weights, ngrams = sparse.csr_array((values, (rows, columns)), outline.ridge_shape), outline.ngrams
        self._weights = {view: weights[index * ngrams : (index + 1) * ngrams] for index, view in enumerate(VIEWS)}
        self._vectorizer = Vectorizer(self.params["ngrams.buckets"], self.params["ngrams.idf"])

    def read(self, cases: Sequence[Case]) -> Reading | None:
        """None if no fact names a defendant."""
        views = list(map(views_of, cases))
        if not any(one.named for one in views):
            return None
        return Block(views, self._vectorizer, self.outline).read(self._weights, self.params["ridge.bias"])
