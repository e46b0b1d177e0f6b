"""All of a `quick` model but its weights: the answers that it chooses among, and its arrays' shapes."""

import collections
import dataclasses
import difflib
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from hrn_jax.cases.case import CIRCUMSTANCES, KINDS, Judgment
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.models import sentencing
from hrn_jax.models.decisions import Candidates, articles_by_law, find_candidates
from hrn_jax.models.linear.config import vocabulary_size
from hrn_jax.models.linear.relationships import relationship_shapes
from hrn_jax.models.linear.ridge import ridge_shapes
from hrn_jax.models.quick import charges, circumstances
from hrn_jax.models.quick.charge_index import ChargeGroups, ChargeIndex
from hrn_jax.models.quick.reading import VIEWS
from hrn_jax.models.trees import Shapes


@dataclasses.dataclass(frozen=True)
class QuickConfig:
    """The label kinds, the training labels and the array sizes of a `quick` model."""

    kinds: tuple[str, ...]
    offences: Candidates | None  # The articles and charges of training. Without charges, articles take their place.
    groups: ChargeGroups
    ngrams: int  # The size of the vocabulary, with its padding.

    @classmethod
    def of(cls, corpus: Corpus, kinds: Collection[str]) -> Self:
        kinds = tuple(kind for kind in KINDS if kind in kinds and kind in corpus.labels.kinds)
        offences = find_candidates(corpus, kinds).get("offence")
        if offences and len(offences.kinds) > 1:
            rows = tuple((articles or articles_of(own, offences), own) for articles, own in offences.rows)
            offences = dataclasses.replace(offences, rows=rows)
        groups = ChargeGroups.of({charge for row in offences.rows for charge in row[-1]} if offences else ())
        return cls(kinds, offences, groups, vocabulary_size(corpus))

    def to_json(self) -> dict[str, Any]:
        offences = self.offences and self.offences.to_json()
        return {"kinds": self.kinds, "offences": offences, "groups": self.groups._asdict(), "ngrams": self.ngrams}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        offences = saved["offences"] and Candidates.from_json(saved["offences"])
        return cls(tuple(saved["kinds"]), offences, ChargeGroups(**saved["groups"]), saved["ngrams"])

    @functools.cached_property
    def charge_index(self) -> ChargeIndex:
        assert self.offences
        counts = collections.Counter[tuple[str, ...]]()
        for row, count in zip(self.offences.rows, self.offences.counts, strict=True):
            counts[row[-1]] += count
        return ChargeIndex(counts, self.groups)

    def charge_sets(self, judgments: Sequence[Judgment]) -> np.ndarray:
        """Each one's index into `charge_index.sets`, or -1."""
        assert self.offences
        numbers = {own: number for number, own in enumerate(self.charge_index.sets)}
        labels = (getattr(judgment, self.offences.scored_kind) or () for judgment in judgments)
        return np.array([numbers.get(tuple(sorted(own)), -1) for own in labels])

    @functools.cached_property
    def outputs(self) -> dict[str, slice]:
        """Each decision's columns among the ridge scores."""
        widths = {
            "circumstances": len(CIRCUMSTANCES) if "circumstances" in self.kinds else 0,
            "offence": self.charge_index.outputs if self.offences else 0,
            "term": sentencing.OPINIONS if "term" in self.kinds else 0,
        }
        ends = np.cumsum(list(widths.values())).tolist()
        return {name: slice(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True) if width}

    def param_shapes(self) -> Shapes:
        """The shape and the type of each array that `fit` gives."""
        shapes: Shapes = {"ngrams.buckets": ((self.ngrams,), np.int32), "ngrams.idf": ((self.ngrams,), np.float32)}
        shapes |= ridge_shapes(len(VIEWS) * self.ngrams, max(columns.stop for columns in self.outputs.values()))
        by_decision = {
            "circumstances": circumstances.param_shapes(),
            "offence": charges.param_shapes(),
            "term": sentencing.PARAM_SHAPES,
        }
        for decision in self.outputs:
            shapes |= by_decision[decision]
        return shapes | (relationship_shapes(self.ngrams) if "relationships" in self.kinds else {})


def articles_of(charges: tuple[str, ...], offences: Candidates) -> tuple[str, ...]:
    """For charges that training never saw with articles: the law's, or else those of the most similar name."""
    if by_law := articles_by_law(charges):
        return by_law
    known = {"".join(own): articles for articles, own in offences.rows if articles}
    closest = difflib.get_close_matches("".join(charges), known, n=1, cutoff=0)
    return known[closest[0]] if closest else ()
