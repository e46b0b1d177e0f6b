"""What the sentencing stage knows of a defendant, as numbers, each with the way that it may move a term.

Whatever depends on an amount or on a circumstance has a sign. The rest is read from the story without them.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from hrn_jax.law.bands import LIFE_AS_MONTHS, Grade, Scale, ceiling_months, guideline_months, place, scale_at_trial
from hrn_jax.law.limits import ANY_PENALTY, distinct_charges
from hrn_jax.law.measures import FACTS, MEASURES
from hrn_jax.law.quantities import Amounts, Quantities
from hrn_jax.law.ranges import MITIGATING
from hrn_jax.law.statute import Charge, all_charges

OPINIONS = 2
CHARGE_SLOTS = 512  # Slot 0 is for a charge that the law lacks.
_MONTHS_ADDED = 8  # Before taking logarithms, so that no penalty is not infinitely far from a month.
_UNKNOWN_SCALE = Scale((Grade(ANY_PENALTY, start=24),))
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
_CUES = frozenset({"prior_conviction", "served_prison", "principal"})
_INCLUDES = {"自首": "坦白", "累犯": "prior_conviction"}
# A fact's figures can be read in several ways, none always right. The measures that are given for each:
_READINGS = {
    "amounts": tuple(MEASURES),
    "beside_name": ("yuan", "grams", "profit"),
    "at_least": ("yuan", "grams"),
    "in_case": ("yuan", "grams", "profit", "people", "times", "deaths", "serious_injuries"),
}
# Cases may show these and no amounts, so each group has its own weight.
_HARMS = frozenset({"deaths", "serious_injuries", "light_injuries", "times", "people"})

# 1 if a larger value never lightens a term, -1 if it never adds to it, and 0 if it is free.
SIGNS = {
    "usual": 0,  # The guidelines' term for the charges, were nothing known of the facts.
    "by_amount": 1,  # What sums and weights add to that,
    "by_harm": 1,  # and what injuries, repetition and aggravating facts do.
    **{name: 1 if change > 0 else -1 for name, change in ADJUSTMENTS.items()},
    **dict.fromkeys(("opinion", "opinion_beyond_law", "case_opinion", "case_opinion_beyond_law"), 0),
    **dict.fromkeys((f"guideline_{reading}" for reading in _READINGS), 1),
    **dict.fromkeys(("adjusted", "floor", "raised_floor", "ceiling", "is_unmitigated"), 1),
    **dict.fromkeys(("likely_floor", "ceiling_one_band_down"), 1),  # Of the band that the guidelines' term lies in.
    **{f"{measure}_{reading}": 1 for reading, measures in _READINGS.items() for measure in measures},
    **dict.fromkeys(("charges", "article", "heaviest_penalty", "year", "given", "has_amount"), 0),
    **dict.fromkeys(("defendants", "rank", "mentions", "share_of_mentions", "counts", "share_of_counts", "clauses"), 0),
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


class SentencingFeatures(NamedTuple):
    """Of some defendants."""

    values: np.ndarray  # [defendants, SIGNS]
    charges: np.ndarray  # [defendants]: the slot of the charge that comes first by `_gravest_first`.

    def take(self, rows: Sequence[int] | np.ndarray) -> "SentencingFeatures":
        return SentencingFeatures(self.values[rows], self.charges[rows])


def log_months(months: float | None) -> float:
    return math.log((LIFE_AS_MONTHS if months is None else months) + _MONTHS_ADDED)


def features_of(rows: Sequence[Accused]) -> SentencingFeatures:
    described = [_describe(row) for row in rows]
    values = np.array([[own.get(name, 0) for name in SIGNS] for own, _ in described], np.float32)
    values = values.reshape(len(rows), len(SIGNS))
    _, cases = np.unique([row.case for row in rows], return_inverse=True)
    for name in ("opinion", "opinion_beyond_law"):
        means = np.bincount(cases, values[:, COLUMNS[name]]) / np.bincount(cases)
        values[:, COLUMNS[f"case_{name}"]] = means[cases]
    return SentencingFeatures(values, np.array([slot for _, slot in described], np.int32))


def _describe(row: Accused) -> tuple[dict[str, float], int]:
    charges = sorted(distinct_charges(row.charges).values(), key=_gravest_first) or [None]
    gravest, holds = charges[0], _what_holds(row)
    by_law = _by_law(charges, row.quantities)
    adjustment = sum(math.log1p(change) for name, change in ADJUSTMENTS.items() if name in holds)
    values = {
        **by_law,
        **dict.fromkeys(holds | row.quantities.facts, 1.0),
        "opinion": row.opinion[0],
        "opinion_beyond_law": row.opinion[1],
        "adjusted": (by_law["guideline_beside_name"] + by_law["guideline_at_least"]) / 2 + adjustment,
        "is_unmitigated": not holds & {*MITIGATING, "minor"},
        "charges": len(charges),
        "article": int(gravest.articles[0].partition("之")[0]) if gravest else 0,
        "heaviest_penalty": gravest.bands[-1].max_months if gravest else 0,
        "given": "charges" in row.given,
        **_part_played(row.quantities),
    }
    for reading, amounts in _readings(row.quantities).items():
        values |= {f"{measure}_{reading}": math.log1p(amounts.get(measure, 0)) for measure in _READINGS[reading]}
    return values, _slots()[gravest.name] if gravest else 0


def _what_holds(row: Accused) -> set[str]:
    """Of `ADJUSTMENTS`. The cue for a minor may be about a victim, so that is read from the quantities."""
    holds = {*row.circumstances, *row.quantities.amends, *(row.cues & _CUES)}
    holds |= {_INCLUDES[name] for name in holds & _INCLUDES.keys()}
    return holds | {"minor"} if row.quantities.is_minor else holds


def _by_law(charges: Sequence[Charge | None], quantities: Quantities) -> dict[str, float]:
    """What the law and the guidelines make of all the charges: log months, but the floor and the ceiling in months."""
    each = [_months(charge, quantities.of_charge(charge, charges) if charge else quantities) for charge in charges]
    combined = {name: _combined([one[name] for one in each]) for name in each[0]}
    values = {name: log_months(months) for name, months in combined.items()}
    return values | {
        "by_amount": values["by_amount"] - values["usual"],
        "by_harm": values["by_harm"] - values["usual"],
        **{name: max(one[name] for one in each) for name in ("floor", "raised_floor", "likely_floor")},
        **{name: sum(one[name] for one in each) for name in ("ceiling", "ceiling_one_band_down")},
    }


def _months(charge: Charge | None, quantities: Quantities) -> dict[str, float]:
    scale = scale_at_trial(charge, quantities.years) if charge else _UNKNOWN_SCALE
    lowest, highest, _ = place(scale, quantities)
    heaviest, readings = scale.grades[highest].band, _readings(quantities)
    amounts = [
        {measure: value for measure, value in readings[name].items() if measure not in _HARMS}
        for name in ("beside_name", "at_least")
    ]
    harms = {measure: value for measure, value in readings["beside_name"].items() if measure in _HARMS}
    guidelines = {name: guideline_months(scale, own, quantities.facts) for name, own in readings.items()}
    guideline = geometric_mean([guidelines["beside_name"], guidelines["at_least"]])
    floor = max(grade.band.min_months for grade in scale.grades[: lowest + 1])
    reached = [grade.band for grade in scale.grades if grade.band.min_months <= guideline] or [scale.grades[0].band]
    return {
        "likely_floor": max(band.min_months for band in reached),
        "ceiling_one_band_down": max(map(ceiling_months, reached[:-1] or reached)),
        "usual": guideline_months(scale, {}, set()),
        "by_amount": geometric_mean(guideline_months(scale, own, set()) for own in amounts),
        "by_harm": guideline_months(scale, harms, quantities.facts),
        **{f"guideline_{name}": months for name, months in guidelines.items()},
        "floor": floor,
        "raised_floor": floor if lowest else 0,
        "ceiling": ceiling_months(heaviest),
    }


def _readings(quantities: Quantities) -> dict[str, Amounts]:
    return {
        "amounts": quantities.amounts,
        "beside_name": quantities.beside_name,
        "at_least": quantities.amounts | quantities.at_least,
        "in_case": quantities.in_case,
    }


def _combined(months: Sequence[float]) -> float:
    return max(months) + _FURTHER_CHARGES * (sum(months) - max(months))


def _part_played(quantities: Quantities) -> dict[str, float]:
    mentions = quantities.mentions[quantities.defendant] if quantities.mentions else 0
    return {
        "year": quantities.years[1] if quantities.years else 0,
        "has_amount": bool(quantities.amounts.keys() & {"yuan", "grams"}),
        "defendants": len(quantities.mentions),
        "rank": quantities.rank,
        "mentions": mentions,
        "share_of_mentions": mentions / max((1, *quantities.mentions)),
        "clauses": sum(count.clauses for count in quantities.counts),
        "counts": len(quantities.counts),
        "share_of_counts": len(quantities.counts) / max(len(quantities.counts_in_case), 1),
    }


def _gravest_first(charge: Charge | None) -> tuple[float, float, str]:
    """By the article alone, so that an amount cannot change the order."""
    if charge is None:
        return 0, 0, ""
    return -charge.bands[0].min_months, -charge.bands[-1].max_months, charge.name


@functools.cache
def _slots() -> dict[str, int]:
    """Stored models know a charge by its place in the table, so a new charge goes at the table's end."""
    return {name: slot for slot, name in enumerate(all_charges(), 1)}
