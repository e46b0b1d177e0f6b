"""What `quick` reads of some cases, before any weight is applied.

A fact is read in two parts. Its story, without circumstances, records and the size of amounts, gives the charges and
an opinion of the term. What it says of arrests and pleas gives 自首 and 坦白. So a sentence about one circumstance
changes no charge and no other circumstance, and moves the term only through the sentencing stage.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.names import split_at_mentions
from hrn_jax.law.circumstances import Signs, read_circumstances
from hrn_jax.law.neutral import Story, neutral_case, story_of
from hrn_jax.law.quantities import Quantities, read_quantities
from hrn_jax.models.linear.ridge import View
from hrn_jax.models.linear.views import fact_with_placeholders, texts_by_view
from hrn_jax.models.quick.story import AttributedStory
from hrn_jax.text.redaction import redact
from hrn_jax.text.tfidf import Vectorizer

# The ridge's views, by index. The first three are `linear`'s, of the story. The last holds numbers, not n-grams.
VIEWS = FACT, SENTENCES, CLAUSES, ARRESTS, OWN_ARREST, PROMINENCE = range(6)
PROMINENCE_FEATURES = 6


class CaseReading(NamedTuple):
    """One case that names a defendant."""

    position: int  # Among the cases that were read.
    case: Case
    named: tuple[int, ...]  # Indices into its defendants, by first mention, so that a file's order cannot matter.
    parts: Story
    story: Case
    signs: list[Signs]  # For each of `named`.


class Texts(NamedTuple):
    """The words of one case that become n-grams."""

    story: Case
    arrests: list[str]  # For each named defendant.


@dataclasses.dataclass(frozen=True)
class FactReadings:
    """Some cases. Its arrays and lists have a row for each named defendant."""

    readings: Sequence[CaseReading]

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Self:
        readings = []
        for index, case in enumerate(cases):
            if named := split_at_mentions(case.fact, case.names).named:
                parts, signs = story_of(case), read_circumstances(case)
                story = neutral_case(case, parts)
                readings.append(CaseReading(index, case, named, parts, story, [signs[one] for one in named]))
        return cls(readings)

    def of_rows(self, rows: np.ndarray) -> Self:
        """The cases that these rows belong to."""
        if len(rows) == len(self.cases):
            return self
        return type(self)([self.readings[case] for case in np.unique(self.cases[rows])])

    def by_case(self, rows: np.ndarray) -> list[np.ndarray]:
        """Views of an array's rows, one for each case."""
        return np.split(rows, np.flatnonzero(np.diff(self.cases)) + 1)

    @functools.cached_property
    def cases(self) -> np.ndarray:
        """An index into `readings`."""
        return np.repeat(np.arange(len(self.readings)), [len(one.named) for one in self.readings])

    @functools.cached_property
    def row_weights(self) -> np.ndarray:
        """In fitting. Co-defendants are much alike, so a case of a hundred is worth about ten cases of one."""
        return np.bincount(self.cases)[self.cases] ** -0.5

    @functools.cached_property
    def judgments(self) -> list[Judgment]:
        return [one.case.defendants[index].judgment for one in self.readings for index in one.named]

    @functools.cached_property
    def signs(self) -> list[Signs]:
        return [signs for one in self.readings for signs in one.signs]

    @functools.cached_property
    def quantities(self) -> list[Quantities]:
        by_case = ((read_quantities(one.case, one.parts), one.named) for one in self.readings)
        return [found[index] for found, named in by_case for index in named]

    @functools.cached_property
    def stories(self) -> list[AttributedStory]:
        """One for each case."""
        return [AttributedStory(one.story, one.named) for one in self.readings]

    @functools.cached_property
    def prominence(self) -> np.ndarray:
        """[defendants, PROMINENCE_FEATURES]: how many they are, and how early and how often the story names each."""
        rows = []
        for story in self.stories:
            mentions, size = story.mentions + 1, len(story.mentions)
            for rank, count in zip(story.ranks, mentions, strict=True):
                shares = [np.log(count * size / mentions.sum()), count / mentions.max()]
                rows.append([size > 1, np.log(size), np.log(count), *shares, rank / size])
        return np.array(rows, np.float32)

    def texts(self) -> list[Texts]:
        return [Texts(one.story, ["，".join(signs.arrest) for signs in one.signs]) for one in self.readings]

    def redacted_texts(self) -> tuple[list[Texts], np.ndarray]:
        """For training: without names and other rare text, and with each case's group of near-duplicates."""
        texts = self.texts()
        joined = (dataclasses.replace(story, fact="\n".join([story.fact, *arrests])) for story, arrests in texts)
        cases, groups = redact(joined)
        parts = (case.fact.rsplit("\n", len(own.arrests)) for case, own in zip(cases, texts, strict=True))
        pairs = zip(cases, parts, strict=True)
        return [Texts(dataclasses.replace(case, fact=fact), arrests) for case, (fact, *arrests) in pairs], groups

    def view_texts(self, texts: Sequence[Texts]) -> list[dict[int, list[str]]]:
        """For each case, by view. A defendant whom the story does not name has no sentences and no clauses."""
        found = []
        for one, (story, arrests) in zip(self.readings, texts, strict=True):
            named, fact = fact_with_placeholders(story)
            by_name = texts_by_view(fact, len(named))
            by_view = {FACT: by_name["fact"], ARRESTS: ["。".join(dict.fromkeys(arrests))], OWN_ARREST: arrests}
            for view, name in ((SENTENCES, "sentences"), (CLAUSES, "clauses")):
                own = dict(zip(named, by_name[name], strict=True))
                by_view[view] = [own.get(index, "") for index in one.named]
            found.append(by_view)
        return found

    def views(self, view_texts: Sequence[dict[int, list[str]]], vectorizer: Vectorizer) -> list[View]:
        """In the order of `VIEWS`."""
        views = []
        for view in range(PROMINENCE):
            texts = [text for own in view_texts for text in own[view]]
            views.append(View.of(vectorizer, texts, self.cases if view in (FACT, ARRESTS) else None))
        prominence = sparse.csr_array(self.prominence)
        prominence.resize(len(self.cases), views[FACT].features.shape[1])  # All views are stored with one width.
        return [*views, View(prominence, np.arange(len(self.cases)))]
