"""Which terms a court may pass for some charges, whatever the facts.

Ceilings are hard: the article's, the general ones of articles 38 to 45, and article 69's for several charges. An
article's floor is not, since a fact may omit what lets the court go below it (article 63) or waive the penalty (37).
"""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence

from hrn_jax.cases.prediction import TermOfClass
from hrn_jax.cases.terms import HEAVIEST_FIRST, Term
from hrn_jax.law.statute import SHORTEST_IMPRISONMENT, Band, Charge, find_charge

# In months, by articles 38, 42 and 45.
SHORTEST = {"surveillance": 3, "detention": 1, "imprisonment": SHORTEST_IMPRISONMENT}
LONGEST_SURVEILLANCE, LONGEST_DETENTION, LONGEST_IMPRISONMENT = 24, 6, 180
# Article 69. Imprisonment may reach 25 years only if the separate terms add up to 35.
_LONGEST_FOR_SEVERAL = {"surveillance": 36, "detention": 12, "imprisonment": 240}
_LONG_SUM, _LONGEST_AFTER_A_LONG_SUM = 420, 300
ANY_PENALTY = Band(frozenset({*SHORTEST, "fine", "life", "death"}), SHORTEST_IMPRISONMENT, LONGEST_IMPRISONMENT)


@dataclasses.dataclass(frozen=True)
class Limits:
    """The lawful kinds of term, and the longest of each kind that has a length."""

    kinds: frozenset[str]
    longest: Mapping[str, int]

    def allows(self, term: Term) -> bool:
        if isinstance(term, TermOfClass):
            return term.term_class in self.term_classes and self.reaches(term)
        if term.kind not in self.kinds:
            return False
        return term.kind not in self.longest or SHORTEST[term.kind] <= (term.months or 0) <= self.longest[term.kind]

    def reaches(self, term: Term) -> bool:
        """Whether the term is under the ceiling of its kind, or of any kind if its own is unknown."""
        if term.kind in SHORTEST:
            return (term.months or 0) <= self.longest.get(term.kind, 0)
        if term.months is not None:
            return term.months <= max(self.longest.values())
        return term.term_class in self.term_classes if isinstance(term, TermOfClass) else term.kind in self.kinds

    @functools.cached_property
    def term_classes(self) -> frozenset[int]:
        """Those that hold a lawful term."""
        terms = (
            Term(kind, months) for kind, most in self.longest.items() for months in range(SHORTEST[kind], most + 1)
        )
        return frozenset(term.term_class for term in (Term("none", 0), self.heaviest, *terms))

    @property
    def heaviest(self) -> Term:
        for kind in ("death", "life", "imprisonment"):
            if kind in self.kinds:
                return Term(kind, self.longest.get(kind))
        return Term("detention", self.longest["detention"])

    def nearest(self, term: Term) -> Term:
        """The term itself if it is lawful. Otherwise it keeps its length if it can, and then its kind."""
        if self.allows(term):
            return term
        if term.months is None:
            return self.heaviest
        kinds = dict.fromkeys(kind for kind in (term.kind, "detention", "imprisonment") if kind in self.longest)
        months = term.months
        lawful = (Term(kind, min(max(months, SHORTEST[kind]), self.longest[kind])) for kind in kinds)
        return min(lawful, key=lambda one: abs((one.months or 0) - months))


@functools.lru_cache(maxsize=1 << 12)
def limits_of(charges: tuple[str, ...]) -> Limits:
    """A charge that the law lacks may have any penalty. With no charges, so may each of any number."""
    known = distinct_charges(charges).values()
    bands = [charge.bands + charge.earlier_bands if charge else [ANY_PENALTY] for charge in known]
    return combined_limits(bands or [[ANY_PENALTY]] * 3)


def distinct_charges(names: Iterable[str]) -> dict[str, Charge | None]:
    """By official name, or as written if the law lacks it. Two selections of one selective charge are one offence."""
    found = ((name, find_charge(name)) for name in names)
    return {charge.name if charge else name: charge for name, charge in found}


def combined_limits(bands_of_each_charge: Sequence[Sequence[Band]]) -> Limits:
    """The limits of one sentence for all the charges, if each may fall in any of its bands."""
    # Mitigation can reach 拘役 from any imprisonment, a company can only be fined, and any penalty can be waived.
    kinds = {"detention", *HEAVIEST_FIRST[HEAVIEST_FIRST.index("surveillance") + 1 :]}
    totals = dict.fromkeys(SHORTEST, 0)
    for bands in bands_of_each_charge:
        own = {kind for band in bands for kind in band.kinds}
        kinds |= own
        if own & {"life", "death"}:  # Mitigation leads down from these through every longer term.
            kinds |= {"life", "imprisonment"}
        totals["imprisonment"] += (
            LONGEST_IMPRISONMENT if own & {"life", "death"} else max(band.max_months for band in bands)
        )
        totals["detention"] += LONGEST_DETENTION
        totals["surveillance"] += LONGEST_SURVEILLANCE * ("surveillance" in own)
    longest = {kind: min(total, _LONGEST_FOR_SEVERAL[kind]) for kind, total in totals.items() if total}
    if totals["imprisonment"] >= _LONG_SUM:
        longest["imprisonment"] = _LONGEST_AFTER_A_LONG_SUM
    if "death" in kinds:
        kinds.add("suspended_death")
    return Limits(frozenset(kinds), longest)
