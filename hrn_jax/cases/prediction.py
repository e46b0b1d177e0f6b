"""What a model says about a case, and its line in a prediction file."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from hrn_jax.cases.case import Judgment, Relationship
from hrn_jax.cases.terms import LONGEST_OF_EACH_CLASS, Term

Span = tuple[int, int]  # Start and end, in characters of the fact.


@dataclasses.dataclass(frozen=True, kw_only=True)
class TermOfClass(Term):
    """Another system's term, known by its class. It has months only if that system gave them."""

    kind: str = "unknown"
    months: int | None = None
    stated_class: int

    @property
    def term_class(self) -> int:
        return self.stated_class

    @property
    def text(self) -> str:
        return f"class {self.stated_class}"


class Alternative(NamedTuple):
    """One answer that a model weighed for a label kind."""

    answer: tuple[str, ...] | int  # A set of labels, or a term's class.
    probability: float

    def to_json(self) -> dict[str, Any]:
        answer = {"labels": list(self.answer)} if isinstance(self.answer, tuple) else {"class": self.answer}
        return {**answer, "probability": self.probability}


@dataclasses.dataclass(frozen=True)
class TermRange:
    """A run of neighbouring term classes. Classes count down as terms grow, so the lightest has the larger number."""

    lightest_class: int
    heaviest_class: int
    coverage: float  # How often such a range is meant to hold the truth.

    @property
    def text(self) -> str:
        """Such as "1 to 36 months"."""
        fewest = LONGEST_OF_EACH_CLASS[9 - self.lightest_class] + 1 if self.lightest_class < 10 else 0
        if self.heaviest_class == 0:
            return f"{fewest} months to life or death"
        most = LONGEST_OF_EACH_CLASS[10 - self.heaviest_class]
        return f"{fewest} to {most} months" if most else "no penalty"

    @property
    def classes(self) -> range:
        return range(self.heaviest_class, self.lightest_class + 1)

    def to_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "text": self.text}


@dataclasses.dataclass(frozen=True)
class DefendantPrediction:
    """What a model says about one defendant."""

    name: str
    judgment: Judgment = Judgment()  # Label kinds that the model was not trained on are None.
    confidence: float | None = None  # The chance that articles, charges and term class are all right.
    chain: str | None = None  # The task whose answer won, where several gave the whole outcome or one did.
    chains: Mapping[str, Judgment] = dataclasses.field(default_factory=dict)  # Each of those tasks' own answer.
    no_judgment: str | None = None  # Why there is none, if so.
    attention: tuple[tuple[Span, float], ...] = ()  # Each sentence's share of the decoder's attention, if asked for.
    confidences: Mapping[str, float] = dataclasses.field(default_factory=dict)  # That each label kind is right.
    alternatives: Mapping[str, tuple[Alternative, ...]] = dataclasses.field(default_factory=dict)  # Likeliest first.
    term_range: TermRange | None = None

    @property
    def chains_agree(self) -> bool | None:
        """Whether the chains give the same articles, charges and term class. None with fewer than two."""
        outcomes = [
            (frozenset(own.articles or ()), frozenset(own.charges or ()), own.term and own.term.term_class)
            for own in self.chains.values()
        ]
        return len(set(outcomes)) == 1 if len(outcomes) > 1 else None

    def to_json(self) -> dict[str, Any]:
        alternatives = {kind: [one.to_json() for one in weighed] for kind, weighed in self.alternatives.items()}
        return _without_nones(
            name=self.name,
            **_judgment_to_json(self.judgment),
            confidence=self.confidence,
            confidences=dict(self.confidences) or None,
            alternatives=alternatives or None,
            term_range=self.term_range and self.term_range.to_json(),
            chain=self.chain,
            chains_agree=self.chains_agree,
            chains={chain: _judgment_to_json(judgment) for chain, judgment in self.chains.items()} or None,
            no_judgment=self.no_judgment,
        )


@dataclasses.dataclass(frozen=True)
class Prediction:
    """What a model says about a case."""

    id: str | int
    defendants: tuple[DefendantPrediction, ...]
    relationships: tuple[Relationship, ...] | None = None
    fact_read: float | None = None  # The share of the fact that the model saw.
    calibrated: bool = False
    unread: tuple[Span, ...] = ()  # The parts that it did not see, if asked for.
    unfamiliar: bool | None = None  # Whether the case is unlike the training cases, if the model can tell.

    def to_json(self) -> dict[str, Any]:
        """The line that `predict` writes. What the model did not give is left out."""
        has_confidence = any(defendant.confidence is not None for defendant in self.defendants)
        return _without_nones(
            id=self.id,
            fact_read=self.fact_read,
            calibrated=self.calibrated if has_confidence else None,
            unfamiliar=self.unfamiliar,
            relationships=None if self.relationships is None else [pair._asdict() for pair in self.relationships],
            defendants=[defendant.to_json() for defendant in self.defendants],
        )


def _judgment_to_json(judgment: Judgment) -> dict[str, Any]:
    lists = {"circumstances": judgment.circumstances, "articles": judgment.articles, "charges": judgment.charges}
    record: dict[str, Any] = {kind: list(labels) for kind, labels in lists.items() if labels is not None}
    return record | {"term": _term_to_json(judgment.term)} if judgment.term else record


def _term_to_json(term: Term) -> dict[str, Any]:
    if isinstance(term, TermOfClass):
        return _without_nones(months=term.months) | {"class": term.term_class}
    return {"kind": term.kind, "months": term.months, "class": term.term_class, "text": term.text}


def _without_nones(**record: Any) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value is not None}
