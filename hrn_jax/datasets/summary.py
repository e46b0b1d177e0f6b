"""Counts of what some cases hold, and of what in them would mislead."""

import collections
import dataclasses
from typing import Any, NamedTuple, Self

from hrn_jax.cases.case import KINDS, Case, Defendant
from hrn_jax.cases.names import find_mentions
from hrn_jax.formats import fields


class Finding(NamedTuple):
    line: int
    detail: str


@dataclasses.dataclass
class Summary:
    cases: int = 0
    defendants: int = 0
    characters: int = 0
    labelled: dict[str, int] = dataclasses.field(default_factory=collections.Counter)  # Defendants, by kind.
    labels: dict[str, int] = dataclasses.field(default_factory=collections.Counter)  # Their labels, by kind.
    unreadable_terms: list[Finding] = dataclasses.field(default_factory=list)
    never_named: list[Finding] = dataclasses.field(default_factory=list)
    skipped: list[Finding] = dataclasses.field(default_factory=list)

    def add(self, line: int, case: Case) -> None:
        self.cases += 1
        self.defendants += len(case.defendants)
        self.characters += len(case.fact)
        named = {mention.defendant for mention in find_mentions(case.fact, case.names)}
        for index, defendant in enumerate(case.defendants):
            self._count_labels(case, defendant)
            if index not in named:
                self.never_named.append(Finding(line, defendant.name))
            if defendant.written_term is not None and defendant.judgment.term is None:
                self.unreadable_terms.append(Finding(line, f"{defendant.name} {fields.shown(defendant.written_term)}"))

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
        findings = {key: [Finding(*row) for row in rows] for key, rows in value.items() if isinstance(rows, list)}
        return cls(**{**value, **findings})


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


def problems(summary: Summary) -> dict[str, list[Finding]]:
    return {
        "records skipped": summary.skipped,
        "unreadable terms, left out of the loss and the score": summary.unreadable_terms,
        "defendants never named in their fact": summary.never_named,
    }
