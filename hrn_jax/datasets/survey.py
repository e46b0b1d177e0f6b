"""Everything that `check` reports about some files, gathered in one pass over each."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from hrn_jax.cases.case import CIRCUMSTANCES
from hrn_jax.cases.labels import article_order
from hrn_jax.datasets.summary import Finding, Summary, labels_of
from hrn_jax.files import PathLike
from hrn_jax.formats.entries import Entry, LeftOut, Problem
from hrn_jax.formats.readers import read_entries
from hrn_jax.text.normalizing import normalize_case

_LABEL_ORDER: dict[str, Any] = {
    "circumstances": CIRCUMSTANCES.index,
    "articles": article_order,
    "charges": str,
    "term": int,
}
COUNTED_KINDS = tuple(_LABEL_ORDER)


@dataclasses.dataclass
class Survey:
    """One file's summary, with its label counts and what it shares with the files before it."""

    name: str
    summary: Summary = dataclasses.field(default_factory=Summary)
    lengths: list[int] = dataclasses.field(default_factory=list)
    sizes: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)  # Defendants in a case.
    counts: dict[str, collections.Counter[str]] = dataclasses.field(
        default_factory=lambda: {kind: collections.Counter() for kind in COUNTED_KINDS}
    )
    duplicates: list[Finding] = dataclasses.field(default_factory=list)
    unseen: list[Finding] = dataclasses.field(default_factory=list)

    def add(self, entry: Entry | LeftOut, first: "Survey") -> None:
        if isinstance(entry, LeftOut):
            self.summary.add_left_out(entry)
            return
        line, case = entry.line, normalize_case(entry.case).case
        self.summary.add(entry, case)
        self.lengths.append(len(case.fact))
        self.sizes[len(case.defendants)] += 1
        for kind, counts in self.counts.items():
            for label in (label for defendant in case.defendants for label in labels_of(case, defendant, kind) or ()):
                counts[label] += 1
                if counts[label] == 1 and label not in first.counts[kind]:
                    self.unseen.append(Finding(line, f"term class {label}" if kind == "term" else label))

    def problems(self) -> dict[str, list[Finding]]:
        found = {"duplicate facts": self.duplicates, "labels absent from the first file": self.unseen}
        return {title: findings for title, findings in (self.summary.problems() | found).items() if findings}


def survey_files(paths: Sequence[PathLike], columns: str = "") -> list[Survey]:
    surveys = [Survey(os.fspath(path)) for path in paths]
    first_places: dict[str, tuple[str, int]] = {}
    for survey in surveys:
        for entry in read_entries(survey.name, columns):
            survey.add(entry, surveys[0])
        for line, digest in zip(survey.summary.lines, survey.summary.fact_digests, strict=True):
            if digest in first_places:
                survey.duplicates.append(Finding(line, "same as {}, line {}".format(*first_places[digest])))
            first_places.setdefault(digest, (survey.name, line))
    return surveys


def label_totals(surveys: Sequence[Survey], kind: str) -> dict[str, int]:
    """How many defendants have each label, in all the files together."""
    totals = sum((survey.counts[kind] for survey in surveys), collections.Counter[str]())
    return {label: totals[label] for label in sorted(totals, key=_LABEL_ORDER[kind])}


def totals_json(surveys: Sequence[Survey]) -> dict[str, Any]:
    return {
        "cases": sum(survey.summary.cases for survey in surveys),
        "defendants": sum(survey.summary.defendants for survey in surveys),
        "articles": label_totals(surveys, "articles"),
        "charges": label_totals(surveys, "charges"),
        "term_classes": label_totals(surveys, "term"),
        "unreadable_terms": sum(len(survey.summary.found(Problem.UNREADABLE_TERM)) for survey in surveys),
    }
