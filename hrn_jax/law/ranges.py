"""A defendant's statutory range (法定刑), with its basis.

Where a fact does not settle the band, the province's threshold or the version of the law, the range takes in each.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hrn_jax.cases.prediction import StatutoryRange
from hrn_jax.cases.terms import HEAVIEST_FIRST, Term
from hrn_jax.law.bands import Grade, Scale, describe, may_be_tried_earlier, place, scales_of
from hrn_jax.law.limits import ANY_PENALTY, LONGEST_IMPRISONMENT, SHORTEST, Limits, combined_limits, distinct_charges
from hrn_jax.law.quantities import Quantities
from hrn_jax.law.statute import Band, Charge

# Articles 17a, 19, 23, 27, 67 and 68. 坦白 only lightens a term within its band.
MITIGATING = frozenset({"年龄大于75岁", "聋哑或盲人", "犯罪未遂", "从犯", "自首", "立功"})
_AGGRAVATED_FORMS = ("115", "119")  # The lighter band of these charges is in another article.
_NO_LENGTH = frozenset({"fine", "deprivation_of_rights"})
_WORDS = {
    "fine": "a fine",
    "deprivation_of_rights": "loss of political rights",
    "surveillance": "surveillance",
    "detention": "detention",
}


class _ChargeRange(NamedTuple):
    """The bands that one charge may be in."""

    bands: list[Band]
    basis: str
    heavier: list[Band]  # The article's others, which the fact as it was read does not reach. Lightest first.


def statutory_range(
    charges: Sequence[str],
    circumstances: Collection[str] = (),
    quantities: Quantities | None = None,
    term: Term | None = None,
) -> StatutoryRange:
    """If a lawful `term` lies above the bands that the fact shows, the range is widened to hold it, and says so."""
    quantities = quantities or Quantities()
    known = distinct_charges(charges)
    ranges = [
        _range_of(charge, quantities.of_charge(charge, known.values())) if charge else _general_range(name)
        for name, charge in known.items()
    ] or [_general_range("The charge")]
    notes = [one.basis for one in ranges]
    if len(ranges) > 1:
        notes.append("Article 69: one sentence for several charges")
    if term and term.kind not in _WORDS and _widen(ranges, term):
        notes.append("the term needs a heavier band than the fact was read to show")
    limits = combined_limits([one.bands for one in ranges])
    floor = max(min(map(_floor, one.bands)) for one in ranges)
    kinds = _kinds(ranges, floor)
    longest = limits.longest.get("imprisonment") or max(limits.longest[kind] for kind in kinds if kind in SHORTEST)
    grounds = [name for name in circumstances if name in MITIGATING] + ["未成年"] * quantities.is_minor
    is_below = bool(term and term.months is not None and term.months < min(floor, longest))
    if grounds:
        notes.append(f"{'、'.join(grounds)} allows less")
    elif is_below:
        notes.append("the term needs a ground for mitigation (article 63) that the fact was not read to show")
    return StatutoryRange(
        min_months=min(floor, longest),
        max_months=longest,
        life="life" in kinds,
        death="death" in kinds,
        may_be_mitigated=bool(grounds) or is_below,
        text=_text(kinds, floor, limits),
        basis="; ".join(notes),
        kinds=kinds,
    )


def _general_range(name: str) -> _ChargeRange:
    basis = f"{name} is not in the Criminal Law's list, so only its general limits apply"
    return _ChargeRange([ANY_PENALTY], basis, [])


def _range_of(charge: Charge, quantities: Quantities) -> _ChargeRange:
    scale, earlier = scales_of(charge, quantities.years)
    grades, basis = _grades_and_basis(scale, quantities)
    bands = [grade.band for grade in grades]
    if earlier:
        older = [grade.band for grade in _grades_and_basis(earlier, quantities)[0]]
        if not may_be_tried_earlier(charge, quantities.years):
            older = [band for band in older if _ceiling(band) <= max(map(_ceiling, bands))]
        if older and _extent(bands + older) != _extent(bands):
            bands += older
            basis += ", and the earlier law may apply"
    heavier = [band for band in charge.bands + charge.earlier_bands if _ceiling(band) > max(map(_ceiling, bands))]
    articles = " and ".join(sorted(charge.articles)) if charge.articles[0] in _AGGRAVATED_FORMS else charge.articles[0]
    return _ChargeRange(bands, f"Article {articles}{basis}", sorted(heavier, key=_ceiling))


def _grades_and_basis(scale: Scale, quantities: Quantities) -> tuple[Sequence[Grade], str]:
    lowest, highest, reason = place(scale, quantities)
    grades = scale.grades[lowest : highest + 1]
    measures = (measure for measure in scale.grades[0].thresholds if measure in quantities.amounts)
    reason = reason or next((describe(measure, quantities.amounts[measure]) for measure in measures), "")
    if len(scale.grades) == 1:
        return grades, ""
    if not reason:
        return grades, ": the fact does not settle the band" if highest else ": nothing read calls for a heavier band"
    by_own_figures = place(scale, dataclasses.replace(quantities, in_case=quantities.amounts)).highest
    basis = f": {reason} is {_names(scale.grades[lowest : min(by_own_figures, highest) + 1])}"
    if by_own_figures < highest:
        basis += f", and the whole case may be {_names(scale.grades[by_own_figures + 1 : highest + 1])}"
    return grades, basis


def _names(grades: Sequence[Grade]) -> str:
    return " or ".join(dict.fromkeys(grade.name or "in the basic band" for grade in grades))


def _widen(ranges: Sequence[_ChargeRange], term: Term) -> bool:
    """Adds the lightest of the heavier bands until the term is within them. Says whether it added any."""
    heavier = sorted(((band, one) for one in ranges for band in one.heavier), key=lambda pair: _ceiling(pair[0]))
    added = False
    for band, one in heavier:
        if combined_limits([one.bands for one in ranges]).reaches(term):
            break
        one.bands.append(band)
        added = True
    return added


def _floor(band: Band) -> int:
    """In months. A band of life or death alone has no length, and counts as the longest single term."""
    if band.kinds & _NO_LENGTH:
        return 0
    return min(
        (SHORTEST[kind] for kind in band.kinds & {"detention", "surveillance"}),
        default=band.min_months or LONGEST_IMPRISONMENT,
    )


def _ceiling(band: Band) -> tuple[bool, bool, int]:
    return "death" in band.kinds, "life" in band.kinds, band.max_months


def _extent(bands: Sequence[Band]) -> tuple[int, tuple[bool, bool, int]]:
    return min(map(_floor, bands)), max(map(_ceiling, bands))


def _kinds(ranges: Sequence[_ChargeRange], floor: int) -> tuple[str, ...]:
    """Lightest first. Where one charge needs imprisonment, it absorbs the others' lighter penalties (article 69)."""
    kinds = {kind for one in ranges for band in one.bands for kind in band.kinds}
    if floor >= SHORTEST["imprisonment"]:
        kinds -= _WORDS.keys()
    elif floor:
        kinds -= _NO_LENGTH
    return tuple(kind for kind in reversed(HEAVIEST_FIRST) if kind in kinds)


def _text(kinds: Sequence[str], floor: int, limits: Limits) -> str:
    """Such as "3 to 10 years", or "a fine, detention or up to 3 years"."""
    choices = [_WORDS[kind] for kind in kinds if kind in _WORDS]
    if "imprisonment" in kinds:
        most = limits.longest["imprisonment"]
        fewest = "up to " if floor <= SHORTEST["imprisonment"] else f"{floor // 12} to " if floor < most else ""
        choices.append(f"{fewest}{most / 12:g} {'year' if most == 12 else 'years'}")
    elif "detention" in kinds:
        choices[-1] += f" of 1 to {limits.longest['detention']} months"
    choices += [kind for kind in kinds if kind in ("life", "death")]
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))
