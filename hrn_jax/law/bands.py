"""Which of a charge's bands a defendant's quantities lead to, by the thresholds in `common_charges.toml`."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.law.limits import LONGEST_DETENTION
from hrn_jax.law.measures import MEASURES
from hrn_jax.law.quantities import Amounts, Quantities
from hrn_jax.law.statute import Band, Charge, read_table

LIFE_AS_MONTHS = 300
_USUAL_START = 6  # Months above a band's floor, where the guidelines set no starting point.
# Beyond the outermost thresholds a term goes as a power of the amount, and a long term has less room to grow.
_GROWTH, _GROWTH_OF_LONG_TERMS, _LONG_TERM = 0.25, 0.1, 84
# A sum taken is at least the loss, the gain or the price; a fact may give only those.
_STANDS_IN_FOR = {"yuan": ("loss", "profit", "price"), "loss": ("yuan",)}


@dataclasses.dataclass(frozen=True)
class Grade:
    """A band, with what brings a case into it."""

    band: Band
    start: float  # The usual term at its threshold, in months.
    name: str = ""
    # By measure: from where it may apply, and from where it does.
    thresholds: Mapping[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    facts: frozenset[str] = frozenset()
    may_if: frozenset[str] = frozenset()
    is_open: bool = False


@dataclasses.dataclass(frozen=True)
class Scale:
    """A charge's bands under the law of one time."""

    grades: tuple[Grade, ...]
    usual: int = 0
    lowered_to: float = 1  # With one of the next facts, this share of a threshold may be enough.
    lowered_by: frozenset[str] = frozenset()

    @functools.cached_property
    def knots(self) -> dict[str, tuple[list[float], list[float]]]:
        """By measure: its usual thresholds, and the usual term at each."""
        knots: dict[str, tuple[list[float], list[float]]] = {}
        for grade in self.grades:
            for measure, threshold in grade.thresholds.items():
                thresholds, starts = knots.setdefault(measure, ([], []))
                thresholds.append(_usual_threshold(threshold))
                starts.append(grade.start)
        return knots

    @functools.cached_property
    def ceiling(self) -> int:
        """In months."""
        return max(ceiling_months(grade.band) for grade in self.grades)


class PossibleBands(NamedTuple):
    """The bands that a case may be in, as indices into a scale's grades."""

    lowest: int
    highest: int
    reason: str  # The figure or fact that decided it, or "" if none did.


def scales_of(charge: Charge, years: tuple[int, int] | None) -> tuple[Scale, Scale | None]:
    """Today's scale, and the earlier one if the offence may be older than the change."""
    changed = _year_of_change(charge)
    may_be_older = changed and (years is None or years[0] <= changed)
    return _scale(charge, is_earlier=False), _scale(charge, is_earlier=True) if may_be_older else None


def may_be_tried_earlier(charge: Charge, years: tuple[int, int] | None) -> bool:
    """Whether the trial too may be older than the change. Only then can an earlier, heavier band apply (article 12)."""
    return years is not None and years[1] < _year_of_change(charge)


def scale_at_trial(charge: Charge, years: tuple[int, int] | None) -> Scale:
    """The likelier one. A trial comes about a year after the last date of its story."""
    return _scale(charge, is_earlier=years is not None and years[1] + 1 < _year_of_change(charge))


def _year_of_change(charge: Charge) -> int:
    """Of its thresholds, or else of its bands. 0 if the tables have only today's."""
    earlier = read_table("common_charges").get(charge.name, {}).get("earlier", {})
    return earlier.get("until", charge.amended_in)


def place(scale: Scale, quantities: Quantities) -> PossibleBands:
    """The lowest band rests on what is sure of the defendant, and the highest on all that the case holds."""
    lowest, reason = 0, ""
    for index, grade in enumerate(scale.grades):
        if sure := next(_sure_grounds(grade, quantities), ""):
            lowest, reason = index, sure
    possible = (index for index, grade in enumerate(scale.grades) if _is_possible(grade, scale, quantities))
    return PossibleBands(lowest, max(lowest, scale.usual, *possible), reason)


def guideline_months(scale: Scale, amounts: Amounts, facts: Set[str]) -> float:
    """The guidelines' 基准刑: the band's starting point, and more as the amount nears the next band's threshold."""
    months = [scale.grades[scale.usual].start]
    months += [grade.start for grade in scale.grades if grade.facts & facts]
    values = {measure: value for measure in scale.knots if (value := _value(amounts, measure))}
    if len(months) == 1 and values.keys() & scale.grades[0].thresholds:
        months = []  # A small amount may lie below the starting point.
    months += [_interpolated(scale, measure, value) for measure, value in values.items()]
    return min(max(months), scale.ceiling)


def ceiling_months(band: Band) -> int:
    return LIFE_AS_MONTHS if band.kinds & {"life", "death"} else band.max_months or LONGEST_DETENTION


def _interpolated(scale: Scale, measure: str, value: float) -> float:
    thresholds, starts = scale.knots[measure]
    nearest = min(max(value, thresholds[0]), thresholds[-1])
    if value < nearest and measure not in scale.grades[0].thresholds:
        return scale.grades[0].start + (starts[0] - scale.grades[0].start) * value / nearest
    months = float(np.interp(value, thresholds, starts))
    return months * (value / nearest) ** (_GROWTH if months < _LONG_TERM else _GROWTH_OF_LONG_TERMS)


def _usual_threshold(threshold: tuple[float, float]) -> float:
    may, does = threshold
    return 2 * may if does == math.inf else math.sqrt(may * does)


def _sure_grounds(grade: Grade, quantities: Quantities) -> Iterator[str]:
    for measure, (_, does) in grade.thresholds.items():
        if quantities.at_least.get(measure, 0) >= does:
            yield describe(measure, max(quantities.amounts[measure], quantities.at_least[measure]))
    yield from sorted(grade.facts & quantities.facts)


def _is_possible(grade: Grade, scale: Scale, quantities: Quantities) -> bool:
    facts = quantities.facts_in_case
    if grade.is_open or (grade.facts | grade.may_if | {grade.name}) & facts:
        return True
    share = scale.lowered_to if scale.lowered_by & facts else 1
    values = {measure: _value(quantities.in_case, measure) for measure in grade.thresholds}
    if any(values[measure] >= share * may for measure, (may, _) in grade.thresholds.items()):
        return True
    # Where the offence itself takes an amount and the fact gives none that could decide a band, nothing is ruled out.
    deciding = (measure for one in scale.grades for measure, (_, does) in one.thresholds.items() if does < math.inf)
    return bool(scale.grades[0].thresholds) and not any(_value(quantities.in_case, measure) for measure in deciding)


def _value(amounts: Amounts, measure: str) -> float:
    value = amounts.get(measure, 0)
    for other in _STANDS_IN_FOR.get(measure, ()):
        value = max(value, amounts.get(other, 0))
    return value


def describe(measure: str, value: float) -> str:
    number = f"{value:,.2f}".rstrip("0").rstrip(".") if value >= 1 else f"{value:.2g}"
    return MEASURES[measure].format(number, s="s" * (value != 1))


@functools.cache
def _scale(charge: Charge, *, is_earlier: bool) -> Scale:
    entry = read_table("common_charges").get(charge.name, {})
    bands = (is_earlier and charge.earlier_bands) or charge.bands
    rules: Sequence[dict[str, Any]] = entry.get("bands", [])
    if is_earlier and "earlier" in entry:
        rules = entry["earlier"]["bands"]
    elif len(rules) != len(bands):
        rules = [{"open": True}] * len(bands)
    lowered = entry.get("lowered", {"share": 1, "facts": ""})
    grades = tuple(_grade(band, rule) for band, rule in zip(bands, rules, strict=True))
    usual = 0 if is_earlier and charge.earlier_bands else entry.get("usual", 0)
    return Scale(grades, usual, lowered["share"], frozenset(lowered["facts"].split()))


def _grade(band: Band, rule: dict[str, Any]) -> Grade:
    figures = {measure: np.broadcast_to(rule[measure], 2).tolist() for measure in MEASURES if measure in rule}
    floor = band.min_months if band.max_months else LIFE_AS_MONTHS * bool(band.kinds & {"life", "death"})
    return Grade(
        band,
        float(np.mean(rule.get("start", floor + _USUAL_START))),
        rule.get("name", ""),
        {measure: (may, does) for measure, (may, does) in figures.items()},
        frozenset(rule.get("facts", "").split()),
        frozenset(rule.get("may_if", "").split()),
        rule.get("open", False),
    )
