"""From cases to each named defendant's probabilities: TF-IDF features, the ridge regression, and the heads."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.models.arrays import log_softmax
from hrn_jax.models.linear import heads
from hrn_jax.models.linear.config import Arrays, LinearConfig, from_log_months
from hrn_jax.models.linear.heads import HeadInputs
from hrn_jax.models.linear.ridge import Ridge, View
from hrn_jax.models.linear.views import VIEWS, Views, views_of
from hrn_jax.text.tfidf import Vectorizer

_MOST_DEVIATIONS = 4  # A statistic further from its mean counts as this far.


class RidgeScores(NamedTuple):
    """What the heads need to know of some cases. Each array has one row for each named defendant."""

    cases: np.ndarray  # An index into the cases.
    defendants: np.ndarray  # An index into that case's defendants.
    statistics: np.ndarray
    scores: np.ndarray  # In the columns of `LinearConfig.outputs`.


class Features:
    """The TF-IDF and the statistics of some cases, at least one of which names a defendant."""

    def __init__(self, views: Sequence[Views], vectorizer: Vectorizer, config: LinearConfig) -> None:
        self.cases = np.repeat(np.arange(len(views)), [len(one.named) for one in views])
        self.defendants = np.array([index for one in views for index in one.named])
        self.statistics = np.concatenate([one.statistics[:, : config.statistics] for one in views])
        texts = {view: [text for one in views for text in one.texts[view]] for view in VIEWS}
        # A fact's features are stored once for all its defendants.
        self.views = [View.of(vectorizer, texts[view], self.cases if view == "fact" else None) for view in VIEWS]


class HeadScorer:
    """From ridge scores to probabilities. Training uses it too, as its arrays are fitted one after another."""

    def __init__(self, config: LinearConfig, params: Arrays) -> None:
        self.config, self.params = config, params

    def log_probabilities(self, scored: RidgeScores, kind: str, circumstances: np.ndarray | None = None) -> np.ndarray:
        """[defendants, `config.sets[kind]`], by that kind's own head.

        The term alone depends on `circumstances`: [defendants, `config.labels["circumstances"]`], 1 where one holds
        or else its probability, and NaN where the model's own should stand.
        """
        if len(self.config.sets[kind]) == 1:
            return np.zeros((len(scored.cases), 1), np.float32)
        head = {name: self.params[f"{kind}.{name}"] for name in ("weights", "dense", "counts")}
        return heads.log_probabilities(head, self.config.members[kind], self.head_inputs(scored, kind, circumstances))

    def term_given_charges(self, log_terms: np.ndarray, log_charges: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Corrects the term by how the given charges' usual terms differ from those of the charges that were expected.

        `given` has an index into the sets of charges for each defendant, or -1.
        """
        usual = self.params["term.given_charges"]
        correction = np.log(usual[given] / (np.exp(log_charges) @ usual)) * (given >= 0)[:, None]
        return log_softmax(log_terms + correction)

    def months(self, scored: RidgeScores, circumstances: np.ndarray | None = None) -> np.ndarray:
        """The median length of each term, with life and death as 300."""
        correction = self.head_inputs(scored, "term", circumstances).dense @ self.params["months.weights"]
        return from_log_months(scored.scores[:, -1] + correction)

    def circumstances_of(self, judgments: Sequence[Judgment]) -> np.ndarray:
        """Given circumstances as the methods above take them."""
        labels, found = self.config.labels.get("circumstances", []), (one.circumstances for one in judgments)
        return np.array([[np.nan if own is None else label in own for label in labels] for own in found], np.float32)

    def head_inputs(self, scored: RidgeScores, kind: str, circumstances: np.ndarray | None = None) -> HeadInputs:
        scores = scored.scores[:, self.config.outputs[kind]]
        if kind in ("articles", "charges"):  # The statistics did not help with these.
            return HeadInputs(scores, np.zeros((len(scores), 1), np.float32), scored.cases)
        deviations = (scored.statistics - self.params["statistics.mean"]) / self.params["statistics.scale"]
        statistics = np.clip(deviations, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        if kind == "circumstances":
            return HeadInputs(scores, statistics, scored.cases)
        expected = np.zeros((len(scores), 0), np.float32)
        if "circumstances" in self.config.kinds:
            expected = np.exp(self.log_probabilities(scored, "circumstances")) @ self.config.members["circumstances"]
        surprise = np.zeros_like(expected) if circumstances is None else np.nan_to_num(circumstances - expected)
        length = scores[:, -1:] - self.params["ridge.bias"][-1]
        lengths = [length, length**2, heads.case_means(length, scored.cases)]
        # All share one penalty, so a larger scale lets a feature count for more.
        scaled = [0.3 * statistics, *(10 * one for one in lengths), 3 * expected, 10 * surprise]
        return HeadInputs(scores[:, :-1], np.hstack(scaled, dtype=np.float32), scored.cases)


class Scorer(HeadScorer):
    """A fitted model. `ridge_scores` does the slow part once, and the methods of `HeadScorer` take its result."""

    def __init__(self, config: LinearConfig, params: Mapping[str, Any]) -> None:
        super().__init__(config, {name: np.asarray(params[name]) for name in config.param_shapes()})
        self._ridge = Ridge(self.params, len(VIEWS), config.ngrams)
        self._vectorizer = Vectorizer(self.params["ngrams.buckets"], self.params["ngrams.idf"])

    def ridge_scores(self, cases: Sequence[Case]) -> RidgeScores | None:
        """None if no fact names a defendant."""
        views = list(map(views_of, cases))
        if not any(one.named for one in views):
            return None
        features = Features(views, self._vectorizer, self.config)
        return RidgeScores(features.cases, features.defendants, features.statistics, self._ridge.scores(features.views))
