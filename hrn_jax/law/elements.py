"""The elements of offences from `elements.toml`, as patterns."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from hrn_jax.law.statute import read_table

_TERM = re.compile(r"\{([a-z_]+)\}")


class Elements(NamedTuple):
    """What a fact of one offence holds."""

    act: re.Pattern[str]
    requires: tuple[re.Pattern[str], ...]
    unless: re.Pattern[str] | None  # What makes the act another offence.


@functools.cache
def elements_of(charge: str) -> Elements | None:
    """By the charge's official name. None for the rare charges that the table lacks."""
    entry = read_table("elements")["charges"].get(charge)
    if entry is None:
        return None
    unless = _compiled(entry["unless"]) if "unless" in entry else None
    return Elements(_compiled(entry["act"]), tuple(map(_compiled, entry.get("requires", ()))), unless)


@functools.cache
def part_pattern(part: str) -> re.Pattern[str]:
    """How a fact tells of one word of a selective charge, such as the 运输 of 贩卖、运输毒品罪."""
    return _compiled(read_table("elements")["parts"].get(part, re.escape(part)))


def families_among(charges: Sequence[str]) -> list[list[int]]:
    """The groups of two or more of these official names that are easily confused, as indices. Groups may overlap."""
    patterns = read_table("elements")["families"].values()
    families = ([index for index, charge in enumerate(charges) if re.search(pattern, charge)] for pattern in patterns)
    return [family for family in families if len(family) > 1]


def _compiled(pattern: str) -> re.Pattern[str]:
    terms = read_table("elements")["terms"]
    return re.compile(_TERM.sub(lambda found: terms[found[1]], pattern))
