"""Counts of what some cases hold, and of what in them would mislead."""

import collections
import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from hrn_jax.cases.case import KINDS, Case, Defendant
from hrn_jax.cases.characters import folded
from hrn_jax.cases.leaks import own_verdict
from hrn_jax.cases.names import find_mentions, namesakes, strangers
from hrn_jax.formats import fields
from hrn_jax.formats.entries import Entry, LeftOut, Note, Problem

_NOT_A_WORD = re.compile(r"\W+")


class Finding(NamedTuple):
    """One occurrence of a problem."""

    line: int
    detail: str


@dataclasses.dataclass
class Summary:
    """What some cases hold, gathered as they pass."""

    cases: int = 0
    defendants: int = 0
    characters: int = 0
    labelled: dict[str, int] = dataclasses.field(default_factory=collections.Counter)  # Defendants, by kind.
    labels: dict[str, int] = dataclasses.field(default_factory=collections.Counter)  # Their labels, by kind.
    findings: dict[str, list[Finding]] = dataclasses.field(default_factory=dict)  # By `Problem`.
    lines: list[int] = dataclasses.field(default_factory=list)  # Of each case.
    fact_digests: list[str] = dataclasses.field(default_factory=list)  # Of each case. Duplicates share one.

    def add_left_out(self, entry: LeftOut) -> None:
        self.findings.setdefault(Problem.LEFT_OUT, []).append(Finding(entry.line, entry.cause))

    def add(self, entry: Entry, case: Case) -> None:
        """`case` is the entry's, normalised."""
        line, written, notes = entry
        self.cases += 1
        self.defendants += len(case.defendants)
        self.characters += len(case.fact)
        self.lines.append(line)
        self.fact_digests.append(_fact_digest(case.fact))
        for defendant in case.defendants:
            self._count_labels(case, defendant)
        for problem, detail in (*notes, *_problems_of(case, written)):
            self.findings.setdefault(problem, []).append(Finding(line, detail))

    def found(self, problem: Problem) -> list[Finding]:
        return self.findings.get(problem, [])

    def problems(self) -> dict[str, list[Finding]]:
        """Those that were found, the gravest first."""
        return {problem: self.findings[problem] for problem in Problem if self.findings.get(problem)}

    def _count_labels(self, case: Case, defendant: Defendant) -> None:
        for kind in KINDS:
            if (labels := labels_of(case, defendant, kind)) is not None:
                self.labelled[kind] += 1
                self.labels[kind] += len(labels)

    def per_defendant(self, kind: str) -> float | None:
        """The mean over the defendants who are labelled with this kind."""
        return self.labels[kind] / self.labelled[kind] if self.labelled.get(kind) else None

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        findings = {key: [Finding(*row) for row in rows] for key, rows in value["findings"].items()}
        return cls(**{**value, "findings": findings})


def _problems_of(case: Case, written: Case) -> Iterator[Note]:
    if verdict := own_verdict(case):
        yield Note(Problem.VERDICT, fields.shown(verdict))
    if others := namesakes(case.fact, case.names) + strangers(case.fact, case.names):
        yield Note(Problem.NAMESAKE, "、".join(others))
    named = {mention.defendant for mention in find_mentions(case.fact, case.names)}
    for index, defendant in enumerate(written.defendants):
        if index not in named:
            yield Note(Problem.NEVER_NAMED, defendant.name)
        if defendant.written_term is not None and defendant.judgment.term is None:
            yield Note(Problem.UNREADABLE_TERM, f"{defendant.name} {fields.shown(defendant.written_term)}")


def _fact_digest(fact: str) -> str:
    """Of a normalised fact. Facts that differ only in punctuation or paragraphs are duplicates too."""
    words = folded(unicodedata.normalize("NFKC", _NOT_A_WORD.sub("", fact)))
    return hashlib.sha256(words.encode()).hexdigest()[:16]


def labels_of(case: Case, defendant: Defendant, kind: str) -> tuple[str, ...] | None:
    """A term counts as its class. A relationship counts for both of its people, as in the paper's table."""
    if kind == "relationships":
        pairs = case.relationships
        return None if pairs is None else tuple(" → ".join(pair) for pair in pairs if defendant.name in pair)
    if kind == "term":
        return (str(defendant.judgment.term.term_class),) if defendant.judgment.term else None
    return getattr(defendant.judgment, kind)


def describe(summary: Summary) -> str:
    means = [f"{mean:.2f} {kind}" for kind in KINDS[:-1] if (mean := summary.per_defendant(kind)) is not None]
    parts = [
        f"{summary.cases:,} cases, {summary.defendants:,} defendants",
        f"facts average {summary.characters / summary.cases:,.0f} characters",
        f"per defendant {', '.join(means)}" if means else "",
        f"{summary.labelled['term']:,} terms" if summary.labelled.get("term") else "",
    ]
    return "; ".join(filter(None, parts))
