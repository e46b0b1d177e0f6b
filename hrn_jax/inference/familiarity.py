"""Whether a case is like those that a model trained on. It asks the model nothing, as a model can be sure and wrong.

Each training charge has a centroid: the mean TF-IDF of its facts, less what all charges share. A case is unfamiliar
if its cosine with the nearest, times the share of its n-grams that training had, is low.
"""

import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from scipy import sparse

from hrn_jax.cases.case import Case
from hrn_jax.cases.characters import simplified_case
from hrn_jax.cases.names import find_mentions
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.text.tfidf import Vectorizer, fit_vocabulary

FEWEST_CASES = 30
_MOST_CASES, _MOST_CHARGES, _NGRAMS, _FOLDS = 6000, 128, 2**14, 5
_OPENING = 600  # Characters. The offence comes first, and reading on told known charges from new ones no better.
# The threshold marks at most this share of held-out training cases, and fewer where all are much alike.
_MARKED_SHARE, _SHARE_OF_MEDIAN = 0.09, 0.7
_LEAST_NEARNESS = 0.1  # A cosine can be negative.


class Familiarity:
    """Its arrays hold no text: the n-grams are hashed, and only those of several cases count."""

    def __init__(self, buckets: np.ndarray, idf: np.ndarray, centroids: np.ndarray, threshold: np.ndarray) -> None:
        self._arrays = {"buckets": buckets, "idf": idf, "centroids": centroids, "threshold": threshold}
        self._vectorizer = Vectorizer(buckets, idf)

    @classmethod
    def fit(cls, corpus: Corpus | Sequence[Case]) -> Self | None:
        """None with fewer than `FEWEST_CASES` cases, which cannot show what is usual. Nothing in it is random."""
        if len(corpus) < FEWEST_CASES:
            return None
        sample = (corpus[index] for index in range(0, len(corpus), math.ceil(len(corpus) / _MOST_CASES)))
        openings, offences = zip(*((_opening(case), _offences(case)) for case in sample), strict=True)
        counts = collections.Counter(offence for own in offences for offence in own)
        commonest = [offence for offence, _ in counts.most_common(_MOST_CHARGES)]
        has = np.array([[offence in own for offence in commonest] for own in offences], np.float32)
        texts, folds = np.array(openings, object), np.arange(len(openings)) % _FOLDS
        held_out = np.zeros(len(texts))
        for is_held in (folds == fold for fold in range(_FOLDS)):
            held_out[is_held] = cls._from_texts(texts[~is_held], has[~is_held])._similarities(texts[is_held])
        threshold = min(np.quantile(held_out, _MARKED_SHARE), _SHARE_OF_MEDIAN * np.median(held_out))
        return cls._from_texts(texts, has, threshold)

    @classmethod
    def _from_texts(cls, texts: np.ndarray, has: np.ndarray, threshold: float = 0.0) -> Self:
        buckets, idf = fit_vocabulary(texts, _NGRAMS)
        centroids = _centroids(Vectorizer(buckets, idf).transform(list(texts)), has)
        return cls(buckets, idf, centroids, np.array([threshold], np.float32))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return dict(self._arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(*(np.asarray(arrays[name]) for name in ("buckets", "idf", "centroids", "threshold")))

    def is_unfamiliar(self, case: Case) -> bool:
        return self._nearness(case) < 1

    def apply(self, case: Case, prediction: Prediction) -> Prediction:
        """A finished prediction with `unfamiliar` set. If it is, every probability falls; the answers stay."""
        if (nearness := self._nearness(case)) >= 1:
            return dataclasses.replace(prediction, unfamiliar=False)
        defendants = tuple(_doubted(one, max(nearness, _LEAST_NEARNESS)) for one in prediction.defendants)
        return dataclasses.replace(prediction, unfamiliar=True, defendants=defendants)

    def _nearness(self, case: Case) -> float:
        """1 at the threshold."""
        [similarity], [threshold] = self._similarities([_opening(simplified_case(case))]), self._arrays["threshold"]
        return float(similarity / threshold) if threshold > 0 else 1.0

    def _similarities(self, texts: Iterable[str]) -> np.ndarray:
        texts = list(texts)
        cosines = self._vectorizer.transform(texts) @ self._arrays["centroids"]
        return cosines.max(axis=1) * [self._vectorizer.coverage(text) for text in texts]


def _opening(case: Case) -> str:
    """Without the defendants' names, and with all numbers alike."""
    fact, parts, position = case.fact[: 2 * _OPENING], [], 0
    for start, end, _ in find_mentions(fact, case.names):
        parts.append(fact[position:start])
        position = end
    return re.sub(r"\d+", "0", "".join([*parts, fact[position:]]))[:_OPENING]


def _offences(case: Case) -> list[str]:
    """Its charges, or else its articles. Cases with neither make one group."""
    judgments = (defendant.judgment for defendant in case.defendants)
    return sorted({label for one in judgments for label in one.charges or one.articles or [""]})


def _centroids(features: sparse.csr_array, has: np.ndarray) -> np.ndarray:
    """[n-grams, charges]. A charge that no case has gets zeros."""
    means, is_seen = _unit_columns(features.T @ has), has.any(axis=0)
    shared = means.sum(axis=1, keepdims=True) / (int(is_seen.sum()) + 1)  # One more, or a lone charge would vanish.
    return _unit_columns((means - shared) * is_seen)


def _unit_columns(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-12)


def _doubted(defendant: DefendantPrediction, nearness: float) -> DefendantPrediction:
    def lowered(probability: float) -> float:
        return nearness * probability / (1 + probability**2)  # It keeps the order, and stays under a half.

    return dataclasses.replace(
        defendant,
        term_range=None,  # Its coverage was fitted on familiar cases.
        confidence=None if defendant.confidence is None else lowered(defendant.confidence),
        confidences={kind: lowered(confidence) for kind, confidence in defendant.confidences.items()},
        alternatives={
            kind: tuple(one._replace(probability=lowered(one.probability)) for one in weighed)
            for kind, weighed in defendant.alternatives.items()
        },
    )
