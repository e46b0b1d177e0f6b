"""What the sentencing stage knows of a defendant, as numbers, each with the way that it may move a term.

Whatever depends on an amount or on a circumstance has a sign. The rest is read from the story without them.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hrn_jax.law.bands import LIFE_AS_MONTHS, guideline_months, place, scale_at_trial
from hrn_jax.law.limits import distinct_charges
from hrn_jax.law.measures import FACTS, MEASURES
from hrn_jax.law.quantities import Quantities
from hrn_jax.law.ranges import MITIGATING
from hrn_jax.law.statute import Charge, all_charges

OPINIONS = 2
CHARGE_SLOTS = 512  # Slot 0 is for a charge that the law lacks.
_MONTHS_ADDED = 3  # Before taking logarithms, so that no penalty is not infinitely far from a month.
_UNKNOWN_CHARGE_MONTHS = 24
_FURTHER_CHARGES = 0.7  # The share of each lighter charge's term that a combined sentence keeps.

# The usual change to a term: about the middle of what part 3 of the guidelines of 2021 allows.
ADJUSTMENTS = {
    "年龄大于75岁": -0.2,
    "聋哑或盲人": -0.25,
    "犯罪未遂": -0.3,
    "从犯": -0.35,
    "自首": -0.15,  # On top of 坦白, which it includes.
    "坦白": -0.1,
    "立功": -0.15,
    "minor": -0.3,
    "repaid": -0.1,
    "forgiven": -0.1,
    "累犯": 0.15,  # On top of a prior conviction, which it includes.
    "prior_conviction": 0.05,
    "served_prison": 0.02,
    "principal": 0.02,
}
_INCLUDES = {"自首": "坦白", "累犯": "prior_conviction"}
_CASE_MEASURES = ("yuan", "grams", "profit", "people", "times", "deaths", "serious_injuries")

# 1 if a larger value never lightens a term, -1 if it never adds to it, and 0 if it is free.
SIGNS = {
    "usual": 0,  # The guidelines' term for the charges, were nothing known of the amounts.
    "by_amount": 1,  # What the amounts add to that.
    **{name: 1 if change > 0 else -1 for name, change in ADJUSTMENTS.items()},
    **dict.fromkeys(("opinion", "opinion_beyond_law", "case_opinion", "case_opinion_beyond_law"), 0),
    **dict.fromkeys(("guideline", "guideline_of_case", "adjusted", "floor", "unmitigated_floor", "ceiling"), 1),
    **dict.fromkeys(MEASURES, 1),
    **dict.fromkeys((f"{measure}_in_case" for measure in _CASE_MEASURES), 1),
    **dict.fromkeys(("yuan_at_least", "grams_at_least"), 1),
    **dict.fromkeys(("charges", "article", "heaviest_penalty", "year", "given", "has_amount"), 0),
    **dict.fromkeys(("defendants", "rank", "mentions", "share_of_mentions", "counts", "share_of_counts"), 0),
    **dict.fromkeys(FACTS, 0),
}
COLUMNS = {name: column for column, name in enumerate(SIGNS)}


@dataclasses.dataclass(frozen=True)
class Accused:
    """A defendant about to be sentenced. The labels may be a model's or the user's."""

    charges: tuple[str, ...]
    circumstances: tuple[str, ...]
    quantities: Quantities
    opinion: np.ndarray  # [OPINIONS]: a model's estimates of `opinion_targets`, from `law.neutral.neutral_case`.
    case: int  # The same for the defendants of one case.
    cues: frozenset[str] = frozenset()  # From `law.circumstances`.
    given: frozenset[str] = frozenset()  # The label kinds that came from the user.


class Features(NamedTuple):
    """Of some defendants."""

    values: np.ndarray  # [defendants, SIGNS]
    charges: np.ndarray  # [defendants]: the slot of the charge with the heaviest usual term.

    def take(self, rows: Sequence[int] | np.ndarray) -> "Features":
        return Features(self.values[rows], self.charges[rows])


class _Assessment(NamedTuple):
    """One charge's terms in months."""

    usual: float
    guideline: float
    guideline_of_case: float
    floor: float
    ceiling: float


def log_months(months: float | None) -> float:
    return math.log((LIFE_AS_MONTHS if months is None else months) + _MONTHS_ADDED)


def features_of(rows: Sequence[Accused]) -> Features:
    described = [_describe(row) for row in rows]
    values = np.array([[own.get(name, 0) for name in SIGNS] for own, _ in described], np.float32)
    values = values.reshape(len(rows), len(SIGNS))
    _, cases = np.unique([row.case for row in rows], return_inverse=True)
    for name in ("opinion", "opinion_beyond_law"):
        means = np.bincount(cases, values[:, COLUMNS[name]]) / np.bincount(cases)
        values[:, COLUMNS[f"case_{name}"]] = means[cases]
    return Features(values, np.array([slot for _, slot in described], np.int32))


def _describe(row: Accused) -> tuple[dict[str, float], int]:
    quantities = row.quantities
    charges = sorted(distinct_charges(row.charges).values(), key=_usual_order) or [None]
    assessed = [_assess(charge, quantities.of_charge(charge, charges) if charge else quantities) for charge in charges]
    usual, guideline, of_case, _, ceiling = (log_months(_combined(months)) for months in zip(*assessed, strict=True))
    floor = max(one.floor for one in assessed)
    holds = {*row.circumstances, *quantities.amends, *(row.cues & ADJUSTMENTS.keys() - {"minor"})}
    holds |= {_INCLUDES[name] for name in holds & _INCLUDES.keys()} | ({"minor"} if quantities.is_minor else set())
    first = charges[0]
    values = {
        "usual": usual,
        "by_amount": guideline - usual,
        **dict.fromkeys(holds, 1.0),
        "opinion": row.opinion[0],
        "opinion_beyond_law": row.opinion[1],
        "guideline": guideline,
        "guideline_of_case": of_case,
        "adjusted": guideline + sum(math.log1p(change) for name, change in ADJUSTMENTS.items() if name in holds),
        "floor": floor,
        "unmitigated_floor": 0 if holds & {*MITIGATING, "minor"} else floor,
        "ceiling": ceiling,
        "charges": len(charges),
        "article": int(first.articles[0].partition("之")[0]) if first else 0,
        "heaviest_penalty": first.bands[-1].max_months if first else 0,
        "given": "charges" in row.given,
        **_amounts(quantities),
        **_part_played(quantities),
        **dict.fromkeys(quantities.facts, 1.0),
    }
    return values, _slots()[first.name] if first else 0


def _assess(charge: Charge | None, quantities: Quantities) -> _Assessment:
    if charge is None:
        return _Assessment(*[_UNKNOWN_CHARGE_MONTHS] * 3, 0, LIFE_AS_MONTHS)
    scale = scale_at_trial(charge, quantities.years)
    lowest, highest, _ = place(scale, quantities)
    heaviest = scale.grades[highest].band
    return _Assessment(
        usual=scale.grades[scale.usual].start,
        guideline=guideline_months(scale, quantities.amounts, quantities.facts),
        guideline_of_case=guideline_months(scale, quantities.in_case, quantities.facts_in_case),
        floor=max(grade.band.min_months for grade in scale.grades[: lowest + 1]),
        ceiling=LIFE_AS_MONTHS if heaviest.kinds & {"life", "death"} else heaviest.max_months,
    )


def _combined(months: Sequence[float]) -> float:
    return max(months) + _FURTHER_CHARGES * (sum(months) - max(months))


def _amounts(quantities: Quantities) -> dict[str, float]:
    amounts = {
        **quantities.amounts,
        **{f"{measure}_in_case": value for measure, value in quantities.in_case.items()},
        **{f"{measure}_at_least": value for measure, value in quantities.at_least.items()},
    }
    return {name: math.log1p(value) for name, value in amounts.items()}


def _part_played(quantities: Quantities) -> dict[str, float]:
    mentions = quantities.mentions[quantities.defendant] if quantities.mentions else 0
    return {
        "year": quantities.years[1] if quantities.years else 0,
        "has_amount": bool(quantities.amounts.keys() & {"yuan", "grams"}),
        "defendants": len(quantities.mentions),
        "rank": quantities.rank,
        "mentions": mentions,
        "share_of_mentions": mentions / max((1, *quantities.mentions)),
        "counts": len(quantities.counts),
        "share_of_counts": len(quantities.counts) / max(quantities.counts_in_case, 1),
    }


def _usual_order(charge: Charge | None) -> tuple[float, float, str]:
    """The gravest charge first, whatever the amounts."""
    if charge is None:
        return 0, 0, ""
    return -charge.bands[0].min_months, -charge.bands[-1].max_months, charge.name


@functools.cache
def _slots() -> dict[str, int]:
    """Stored models know a charge by its place in the table, so a new charge goes at the table's end."""
    return {name: slot for slot, name in enumerate(all_charges(), 1)}
