"""What a model says about a case."""

import dataclasses
from collections.abc import Mapping

from hrn_jax.cases.case import Judgment, Relationship

Span = tuple[int, int]  # Start and end, in characters of the fact.


@dataclasses.dataclass(frozen=True)
class DefendantPrediction:
    name: str
    judgment: Judgment = Judgment()  # Label kinds that the model was not trained on are None.
    confidence: float | None = None  # The chance that articles, charges and term class are all right.
    chain: str | None = None  # The task whose answer won, where several gave the whole outcome or one did.
    chains: Mapping[str, Judgment] = dataclasses.field(default_factory=dict)  # Each of those tasks' own answer.
    no_judgment: str | None = None  # Why there is none, if so.
    attention: tuple[tuple[Span, float], ...] = ()  # Each sentence's share of the decoder's attention, if asked for.


@dataclasses.dataclass(frozen=True)
class Prediction:
    id: str | int
    defendants: tuple[DefendantPrediction, ...]
    relationships: tuple[Relationship, ...] | None = None
    fact_read: float | None = None  # The share of the fact that the model saw.
    calibrated: bool = False
    unread: tuple[Span, ...] = ()  # The parts that it did not see, if asked for.
