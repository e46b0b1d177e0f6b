"""The charges that an indictment brings against each defendant, from the prosecutor's opinion (本院认为)."""

import re
from collections.abc import Sequence

from hrn_jax.formats.fields import read_charges
from hrn_jax.judgments.scrubbing import charges_named
from hrn_jax.text.subjects import DEFENDANT, Subjects, defendants_in, marked

_CLAUSE = re.compile("[^，；。：\n]+")
_BRINGS_A_CHARGE = re.compile("追究|构成|涉嫌|定罪|论处|(?:应当?|分别|均)以")
_NOT_THIS_CHARGE = re.compile("不构成|不应当?以|不予|不以|曾|前罪|被判处|辩")
_SOMEONE = re.compile(f"{DEFENDANT}|被告人")
_COMPANY = re.compile("被告单位")

Group = tuple[int, ...]  # Defendants whom a clause is about.


def alleged_charges(opinion: str, names: Sequence[str]) -> list[tuple[str, ...] | None]:
    """None for a defendant whose charges the opinion does not settle."""
    charges: list[list[str]] = [[] for _ in names]
    unsettled: set[int] = set()
    subjects = Subjects(len(names))
    described: list[Group] = []  # Those whose conduct has been told since the last charge.
    for clause in _CLAUSE.findall(marked(opinion, names)):
        if _SOMEONE.search(clause) or not described:
            subjects.read(clause, 0, len(clause))
        brought = _charges_brought(clause)
        if not brought:
            if _SOMEONE.match(clause.lstrip("其中")) and subjects.defendants not in described:
                described.append(subjects.defendants)
            continue
        if _COMPANY.match(clause) and not _SOMEONE.search(clause):
            continue
        groups = [defendants_in(clause) or subjects.defendants] if _SOMEONE.search(clause) else described
        shares = _shares(groups or [subjects.defendants], brought, respectively="分别" in clause)
        for group, own in shares:
            for defendant in group:
                charges[defendant] += own or []
            unsettled.update(group if own is None else ())
        described = []
    return [None if index in unsettled else read_charges(own) for index, own in enumerate(charges)]


def _charges_brought(clause: str) -> list[str]:
    if not _BRINGS_A_CHARGE.search(clause) or _NOT_THIS_CHARGE.search(clause):
        return []
    return [clause[start:end] for start, end in charges_named(clause)]


def _shares(groups: Sequence[Group], charges: list[str], *, respectively: bool) -> list[tuple[Group, list[str] | None]]:
    """Each group's part of the charges that one clause brings. None where the clause does not say whose is which."""
    if len(groups) == 1 and respectively and len(groups[0]) > 1 and len(charges) > 1:
        return [(groups[0], None)]  # Each may have one of the charges, or all of them.
    if len(groups) == 1 or len(charges) == 1:
        return [(group, charges) for group in groups]
    if respectively and len(groups) == len(charges):
        return [(group, [charge]) for group, charge in zip(groups, charges, strict=True)]
    return [(group, None) for group in groups]
