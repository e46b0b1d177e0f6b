"""Who helped whom: logistic regression on the words around two defendants who are named close together."""

import collections
import itertools
from collections.abc import Mapping

import numpy as np

from hrn_jax.cases.case import Case, Relationship
from hrn_jax.models.linear.views import DEFENDANT, OTHER, SELF, fact_with_placeholders, placeholder
from hrn_jax.text.redaction import RedactedCases
from hrn_jax.text.tfidf import Vectorizer, fit_vocabulary

_HELPED = "\ue002"
_NEIGHBOURS, _FARTHEST = 3, 40  # A pair is at most this many mentions, and this many characters, apart.
_MARGIN = 12  # Characters read after a pair. Half as many are read before it.
_MOST_PAIRS, _LONGEST_TEXT = 50_000, 500


def relationship_shapes(ngrams: int) -> dict[str, tuple[tuple[int, ...], type]]:
    """The shape and the type of each array that `fit_relationships` gives."""
    return {
        "relationships.buckets": ((ngrams,), np.int32),
        "relationships.idf": ((ngrams,), np.float32),
        "relationships.weights": ((ngrams + 1,), np.float32),
    }


def fit_relationships(training: RedactedCases, ngrams: int) -> dict[str, np.ndarray]:
    from sklearn.linear_model import LogisticRegression  # Slow to import, and predicting does not need it.

    texts, groups, holds = _labelled_pairs(training)
    buckets, idf = fit_vocabulary(texts, groups, ngrams)
    weights = np.append(np.zeros(ngrams), 1 if any(holds) else -1)  # The last is the bias.
    if len(set(holds)) == 2:
        model = LogisticRegression(C=30, solver="liblinear", random_state=0)
        model.fit(Vectorizer(buckets, idf).transform(texts), holds)
        weights = np.append(model.coef_, model.intercept_)
    return {"relationships.buckets": buckets, "relationships.idf": idf, "relationships.weights": weights}


def _labelled_pairs(training: RedactedCases) -> tuple[list[str], list[int], list[bool]]:
    """For each ordered pair of defendants: its text, its case's group, and whether the first helped the second."""
    pairs = (
        (text, group, pair in case.relationships)
        for case, group in zip(training.cases, training.groups, strict=True)
        if case.relationships is not None
        for pair, text in _pair_texts(case).items()
    )
    kept = list(itertools.islice(pairs, _MOST_PAIRS))
    return [text for text, _, _ in kept], [group for _, group, _ in kept], [holds for _, _, holds in kept]


class RelationshipFinder:
    """Predicts a case's relationships with the arrays of `fit_relationships`."""

    def __init__(self, params: Mapping[str, np.ndarray]) -> None:
        self._vectorizer = Vectorizer(params["relationships.buckets"], params["relationships.idf"])
        self._weights = params["relationships.weights"]

    def find(self, case: Case) -> tuple[Relationship, ...]:
        if not (candidates := _pair_texts(case)):
            return ()
        scores = self._vectorizer.transform(list(candidates.values())) @ self._weights[:-1] + self._weights[-1]
        return tuple(itertools.compress(candidates, scores > 0))


def _pair_texts(case: Case) -> dict[Relationship, str]:
    named, fact = fact_with_placeholders(case)
    names = {placeholder(rank): case.names[index] for rank, index in enumerate(named)}
    mentions = [found.start() for found in DEFENDANT.finditer(fact)]
    passages = collections.defaultdict(list)
    for position, first in enumerate(mentions):
        for second in mentions[position + 1 : position + 1 + _NEIGHBOURS]:
            if fact[first] != fact[second] and second - first <= _FARTHEST:
                passage = fact[max(first - _MARGIN // 2, 0) : second + _MARGIN]
                passages[fact[first], fact[second]].append(passage)
                passages[fact[second], fact[first]].append(passage)
    return {
        Relationship(names[helper], names[helped]): DEFENDANT.sub(
            OTHER, " ".join(found)[:_LONGEST_TEXT].replace(helper, SELF).replace(helped, _HELPED)
        )
        for (helper, helped), found in sorted(passages.items())
    }
