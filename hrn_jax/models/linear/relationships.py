"""Who helped whom: logistic regression on the words around two defendants who are named close together."""

import collections
import itertools
from collections.abc import Mapping

import numpy as np

from hrn_jax.cases.case import Case, Relationship
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.models.linear.views import DEFENDANT, OTHER, SELF, mark, marked_fact
from hrn_jax.text.tfidf import Vectorizer, fit_vocabulary

_HELPED = "\ue002"
_NEIGHBOURS, _FARTHEST, _MARGIN = 3, 40, 12  # In mentions, and twice in characters.
_MOST_PAIRS, _LONGEST_TEXT = 50_000, 500


def fit_relationships(corpus: Corpus, ngrams: int) -> dict[str, np.ndarray]:
    from sklearn.linear_model import LogisticRegression  # Slow to import, and predicting does not need it.

    labelled = (
        (text, pair in case.relationships)
        for case in corpus
        if case.relationships is not None
        for pair, text in _candidates(case).items()
    )
    examples = list(itertools.islice(labelled, _MOST_PAIRS))
    texts, holds = [text for text, _ in examples], [holds for _, holds in examples]
    buckets, idf = fit_vocabulary(texts, ngrams)
    weights = np.append(np.zeros(ngrams), 1 if any(holds) else -1)  # The last is the bias.
    if len(set(holds)) == 2:
        model = LogisticRegression(C=30, solver="liblinear", random_state=0)
        model.fit(Vectorizer(buckets, idf).transform(texts), holds)
        weights = np.append(model.coef_, model.intercept_)
    return {"relationships.buckets": buckets, "relationships.idf": idf, "relationships.weights": weights}


class RelationshipFinder:
    """The fitted regression."""

    def __init__(self, params: Mapping[str, np.ndarray]) -> None:
        self._vectorizer = Vectorizer(params["relationships.buckets"], params["relationships.idf"])
        self._weights = params["relationships.weights"]

    def find(self, case: Case) -> tuple[Relationship, ...]:
        if not (candidates := _candidates(case)):
            return ()
        scores = self._vectorizer.transform(list(candidates.values())) @ self._weights[:-1] + self._weights[-1]
        return tuple(itertools.compress(candidates, scores > 0))


def _candidates(case: Case) -> dict[Relationship, str]:
    named, fact = marked_fact(case)
    names = {mark(rank): case.names[index] for rank, index in enumerate(named)}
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
