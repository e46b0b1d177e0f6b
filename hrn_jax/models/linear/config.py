"""A linear model's config: the answers that it chooses among, and the shapes of its arrays."""

import collections
import dataclasses
import functools
import math
from collections.abc import Collection, Mapping, Sized
from typing import Any, Self

import numpy as np
from scipy import sparse

from hrn_jax.cases.case import CIRCUMSTANCES, KINDS, Judgment
from hrn_jax.cases.labels import article_order
from hrn_jax.cases.terms import TERM_CLASSES, Term
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.models.arrays import membership
from hrn_jax.models.linear.heads import DEFAULT_WEIGHTS
from hrn_jax.models.linear.relationships import relationship_shapes
from hrn_jax.models.linear.ridge import ridge_shapes
from hrn_jax.models.linear.views import STATISTICS, VIEWS

Arrays = dict[str, np.ndarray]
LabelSet = tuple[Any, ...]  # For a term, its class alone.

_MOST_NGRAMS, _NGRAMS_PER_CASE = 2**16, 256  # A small corpus shares few n-grams, and so gets small arrays.
_LIFE_IN_MONTHS, _MONTHS_OFFSET = 300, 3
_ORDER: dict[str, Any] = {"circumstances": CIRCUMSTANCES.index, "articles": article_order}


@dataclasses.dataclass(frozen=True)
class LinearConfig:
    """The label sets and array sizes of a linear model."""

    kinds: tuple[str, ...]
    sets: Mapping[str, tuple[LabelSet, ...]]  # For each kind but relationships. The term's are its 11 classes.
    terms: tuple[Term, ...]  # The commonest term of each length.
    ngrams: int  # The size of the vocabulary, with its padding.
    statistics: int  # How many of `Views.statistics` it reads.
    redacted: bool  # Whether its vocabulary is free of rare text. Formats 2 and 3 kept what any two cases had.
    term_by_charges: bool  # Whether given charges inform its term. Formats 2 and 3 lack the array.

    @classmethod
    def of(cls, corpus: Corpus, kinds: Collection[str]) -> Self:
        kinds = tuple(kind for kind in KINDS if kind in kinds and kind in corpus.labels.kinds)
        judgments = collections.Counter(defendant.judgment for case in corpus for defendant in case.defendants)
        sets = {
            kind: tuple(sorted({found for one in judgments if (found := label_set(one, kind)) is not None}))
            for kind in kinds
            if kind != "relationships"
        }
        if "term" in sets:
            sets["term"] = tuple((term_class,) for term_class in range(TERM_CLASSES))
        counts = collections.Counter(one.term for one in judgments.elements())
        by_length = {term.months: term for term in sorted(corpus.labels.terms, key=counts.__getitem__)}
        ngrams = vocabulary_size(corpus)
        terms, term_by_charges = tuple(by_length.values()), {"charges", "term"} <= set(kinds)
        return cls(kinds, sets, terms, ngrams, STATISTICS, redacted=True, term_by_charges=term_by_charges)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        kinds = tuple(value["kinds"])
        sets = {kind: tuple(map(tuple, value["sets"][kind])) for kind in kinds if kind != "relationships"}
        terms = tuple(Term(**term) for term in value["terms"])
        since_format_4 = {key: value.get(key, False) for key in ("redacted", "term_by_charges")}
        return cls(kinds, sets, terms, value["ngrams"], value["statistics"], **since_format_4)

    @functools.cached_property
    def labels(self) -> dict[str, list[Any]]:
        return {kind: sorted(set().union(*sets)) for kind, sets in self.sets.items()}

    @functools.cached_property
    def members(self) -> dict[str, sparse.csr_array]:
        """For each kind, [sets, labels]: which labels each set holds."""
        return {kind: membership(sets, self.labels[kind]) for kind, sets in self.sets.items()}

    @functools.cached_property
    def outputs(self) -> dict[str, slice]:
        """Each kind's columns among the ridge scores: one for each label, and after the term's its log months."""
        columns, start = {}, 0
        for kind, labels in self.labels.items():
            columns[kind] = slice(start, start := start + len(labels) + (kind == "term"))
        return columns

    def param_shapes(self) -> dict[str, tuple[tuple[int, ...], type]]:
        """The shape and the type of each array that `fit` gives."""
        circumstances = len(self.labels.get("circumstances", ()))
        dense = {"circumstances": self.statistics, "term": self.statistics + 3 + 2 * circumstances}
        floats: dict[str, tuple[int, ...]] = {
            "ngrams.idf": (self.ngrams,),
            "statistics.mean": (self.statistics,),
            "statistics.scale": (self.statistics,),
        }
        for kind, members in self.members.items():
            floats[f"{kind}.weights"], floats[f"{kind}.counts"] = DEFAULT_WEIGHTS.shape, members.shape[:1]
            floats[f"{kind}.dense"] = (dense.get(kind, 1), members.shape[1])
        if "term" in self.kinds:
            floats["months.weights"] = (dense["term"],)
        if {"articles", "charges"} <= set(self.kinds):
            floats["articles.given_charges"] = (len(self.sets["charges"]), len(self.sets["articles"]))
        if self.term_by_charges:
            floats["term.given_charges"] = (len(self.sets["charges"]), TERM_CLASSES)
        shapes: dict[str, tuple[tuple[int, ...], type]] = {name: (shape, np.float32) for name, shape in floats.items()}
        shapes["ngrams.buckets"] = (self.ngrams,), np.int32
        shapes |= ridge_shapes(len(VIEWS) * self.ngrams, max(columns.stop for columns in self.outputs.values()))
        if "relationships" in self.kinds:
            shapes |= relationship_shapes(self.ngrams)
        # Checkpoints cannot hold an empty array, as of circumstances that no defendant has.
        return {name: (shape, dtype) for name, (shape, dtype) in shapes.items() if all(shape)}


def vocabulary_size(corpus: Sized) -> int:
    """It goes by the number of cases, since the number of characters would depend on the names in them."""
    return min(_MOST_NGRAMS, _NGRAMS_PER_CASE * len(corpus))


def label_set(judgment: Judgment, kind: str) -> LabelSet | None:
    """A judgment's labels of one kind, as `LinearConfig.sets` writes them."""
    if (value := getattr(judgment, kind)) is None:
        return None
    return (value.term_class,) if kind == "term" else tuple(sorted(set(value), key=_ORDER.get(kind)))


def log_months(term: Term) -> float:
    return math.log(_MONTHS_OFFSET + (_LIFE_IN_MONTHS if term.months is None else term.months))


def from_log_months(values: np.ndarray) -> np.ndarray:
    return np.clip(np.exp(values) - _MONTHS_OFFSET, 0, _LIFE_IN_MONTHS)
