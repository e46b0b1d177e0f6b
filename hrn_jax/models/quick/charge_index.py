"""The training cases' charges as the law groups them, and the ridge regressions that score them.

A charge is a label as courts write it, such as 贩卖、运输毒品罪. Its offence is the official name that all its wordings
share, its parts are the words that it selects, and a family is some offences that are easily confused.
"""

import collections
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hrn_jax.law.elements import families_among
from hrn_jax.law.statute import charge_parts, find_charge
from hrn_jax.models.arrays import membership
from hrn_jax.models.linear.ridge import Regression
from hrn_jax.models.quick.reading import CLAUSES, FACT, PROMINENCE, SENTENCES

_VIEW_WEIGHTS = {FACT: 1.8, SENTENCES: 0.9, CLAUSES: 0.7}
_FAMILY_VIEW_WEIGHTS = {FACT: 0.6, SENTENCES: 0.5, CLAUSES: 0.7, PROMINENCE: 0.07}
_FEWEST_FOR_A_PART = 5  # Defendants with a part of a selective charge, and without it, for it to get a ridge score.


class ChargeScores(NamedTuple):
    """The ridge's scores, with a row for each defendant."""

    offences: np.ndarray
    within_families: np.ndarray  # The offences again.
    parts: np.ndarray  # The scored ones.


class ChargeGroups(NamedTuple):
    """What the law says of some charges. It decides arrays' shapes and the tables may change, so a model stores it."""

    offence_of: Mapping[str, str]  # A charge that the law lacks is an offence of its own.
    parts_of: Mapping[str, Sequence[str]]
    families: Sequence[Sequence[int]]  # Indices into the sorted offences.

    @classmethod
    def of(cls, charges: Collection[str]) -> Self:
        offence_of = {charge: known.name if (known := find_charge(charge)) else charge for charge in sorted(charges)}
        parts_of = {charge: charge_parts(charge) for charge in offence_of}
        return cls(offence_of, parts_of, families_among(sorted(set(offence_of.values()))))


class ChargeIndex:
    """The training labels, their offences and their parts, as numbers."""

    def __init__(self, counts: Mapping[tuple[str, ...], int], groups: ChargeGroups) -> None:
        """`counts` has the number of training defendants for each set of charges as written."""
        self.sets, self.set_counts = list(counts), np.array(list(counts.values()))
        self.charges = sorted({charge for charges in counts for charge in charges})
        self.offences = sorted(set(groups.offence_of.values()))
        self.offence_of_charge = _numbers([groups.offence_of[charge] for charge in self.charges], self.offences)
        self.charges_of_set = membership(self.sets, self.charges)
        self.charge_counts = self.set_counts @ self.charges_of_set

        as_offences = [tuple(sorted({groups.offence_of[charge] for charge in charges})) for charges in self.sets]
        offence_sets = sorted(set(as_offences))
        self.offence_set_of_set = _numbers(as_offences, offence_sets)
        self.offences_of_offence_set = membership(offence_sets, self.offences)
        self.offence_set_counts = np.bincount(self.offence_set_of_set, self.set_counts)
        self.offence_counts = self.offence_set_counts @ self.offences_of_offence_set

        parts = [[(groups.offence_of[charge], part) for part in groups.parts_of[charge]] for charge in self.charges]
        with_part = collections.Counter[tuple[str, str]]()
        for own, count in zip(parts, self.charge_counts, strict=True):
            with_part.update(dict.fromkeys(own, count))
        totals = dict(zip(self.offences, np.bincount(self.offence_of_charge, self.charge_counts), strict=True))
        minority = {part: min(count, totals[part[0]] - count) for part, count in with_part.items()}
        # Those that tell an offence's wordings apart, the best attested first.
        self.parts = sorted((part for part in minority if minority[part]), key=lambda part: (-minority[part], part))
        self.scored_parts = len([part for part in self.parts if minority[part] >= _FEWEST_FOR_A_PART])
        self.offence_of_part = _numbers([offence for offence, _ in self.parts], self.offences)
        self.parts_of_charge = membership(parts, self.parts)

        self.families = list(map(list, groups.families))
        self.outputs = len(self.offences) + self.scored_parts + sum(map(len, self.families))  # Of the ridge.

    def regressions(self, truth: np.ndarray, cases: np.ndarray) -> list[Regression]:
        """One for all offences and scored parts, and one for each family. `truth` indexes `sets`, or is -1.

        A family's learns from the family's own cases alone, so that it is all about what parts one from another.
        """
        offences = self.offences_of_offence_set[self.offence_set_of_set]
        parts = (self.charges_of_set @ self.parts_of_charge)[:, : self.scored_parts]
        targets = np.minimum(sparse.hstack([offences, parts]).toarray(), 1)[truth]
        targets[truth < 0] = np.nan
        regressions = [Regression(_VIEW_WEIGHTS, targets)]
        for family in self.families:
            is_inside = np.isin(cases, cases[(targets[:, family] == 1).any(axis=1)])
            regressions.append(
                Regression(_FAMILY_VIEW_WEIGHTS, np.where(is_inside[:, None], targets[:, family], np.nan))
            )
        return regressions

    def scores(self, outputs: np.ndarray) -> ChargeScores:
        """From the outputs of `regressions`. A family's scores count as far as the family itself is likely."""
        ends = np.cumsum([len(self.offences), self.scored_parts, *map(len, self.families)])
        offences, parts, *by_family = np.hsplit(outputs, ends[:-1])
        totals, families = np.zeros_like(offences), np.zeros(len(self.offences), np.float32)
        for family, own in zip(self.families, by_family, strict=True):
            totals[:, family] += own * offences[:, family].sum(axis=1, keepdims=True).clip(0, 1)
            families[family] += 1
        return ChargeScores(offences, np.where(families > 0, totals / np.maximum(families, 1), offences), parts)


def _numbers(values: Sequence[Hashable], among: Sequence[Hashable]) -> np.ndarray:
    numbers = {value: number for number, value in enumerate(among)}
    return np.array([numbers[value] for value in values], int)
