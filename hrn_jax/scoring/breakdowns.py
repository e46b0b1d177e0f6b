"""The scores again, within groups of cases."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from hrn_jax.scoring.matching import Matching, Pair
from hrn_jax.scoring.metrics import Tally

_FACT_LENGTHS = (500, 1000, 2000, 4000)


class Breakdown(NamedTuple):
    """One way of grouping cases."""

    title: str
    groups: tuple[str, ...]
    group_of: Callable[[Sequence[Pair], str], int]  # From a case's defendants and the label kind being scored.


def _by_defendants(case: Sequence[Pair], kind: str) -> int:
    return min(len(case), 5) - 1


def _by_fact_length(case: Sequence[Pair], kind: str) -> int:
    return bisect.bisect_right(_FACT_LENGTHS, len(case[0].case.fact))


def _by_difference(case: Sequence[Pair], kind: str) -> int:
    labels = [pair.gold[kind] for pair in case if kind in pair.gold]
    if len(labels) < 2:
        return 0
    return 1 if len(set(labels)) == 1 else 2


BREAKDOWNS = {
    "defendants": Breakdown("Defendants in the case", ("1", "2", "3", "4", "5+"), _by_defendants),
    "fact_length": Breakdown(
        "Characters in the fact", ("0-499", "500-999", "1000-1999", "2000-3999", "4000+"), _by_fact_length
    ),
    "co_defendants": Breakdown("Co-defendants' labels", ("alone", "same", "differ"), _by_difference),
}


def break_down(matching: Matching, tallies: Mapping[str, Tally]) -> dict[str, Any]:
    """Scores by breakdown, group and label kind. Groups with nobody in them are left out."""
    return {name: _score_groups(breakdown, matching, tallies) for name, breakdown in BREAKDOWNS.items()}


def _score_groups(breakdown: Breakdown, matching: Matching, tallies: Mapping[str, Tally]) -> dict[str, Any]:
    groups: dict[str, dict[str, Any]] = {group: {} for group in breakdown.groups}
    for kind, counts in tallies.items():
        members = [breakdown.group_of(case, kind) if case else None for case in matching.cases]
        for index, group in enumerate(breakdown.groups):
            summary = counts.summary([member == index for member in members])
            if summary["defendants"]:
                groups[group][kind] = summary
    return {group: scores for group, scores in groups.items() if scores}
