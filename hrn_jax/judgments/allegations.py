"""The charges that an indictment brings against each defendant, from the prosecutor's opinion (本院认为)."""

import re
from collections.abc import Iterator, Sequence

from hrn_jax.formats.fields import read_charges
from hrn_jax.judgments.scrubbing import charges_named
from hrn_jax.text.subjects import DEFENDANT, DEFENDANTS, Subjects, defendants_in, marked

_CLAUSE = re.compile("[^，；。：\n]+")
_BRINGS_A_CHARGE = re.compile(f"追究|构成|定罪|论处|(?:应当?|分别|均)以|{DEFENDANT}犯")
_NOT_THIS_CHARGE = re.compile("不构成|不应当?以|不予|不以|曾|因犯|前罪|被判处|辩")
# Only those who open a clause are its subject. Others come up as the people whom they helped.
_SUBJECT = re.compile(rf"(?:.{{0,12}}认为|其中|且)?(?:被告人)?({DEFENDANTS}(?:伙同(?:被告人)?{DEFENDANTS})?)")
_SOMEONE = re.compile(f"{DEFENDANT}|被告人|[二两三四五六七八九]人的?行为")
_ON_A_CIRCUMSTANCE = re.compile("[系是属](?:共同犯罪|[主从累]犯|自首|坦白|立功)")

Group = tuple[int, ...]  # Defendants whom a clause is about.


def alleged_charges(opinion: str, names: Sequence[str]) -> list[tuple[str, ...] | None]:
    """None for a defendant whose charges the opinion does not settle."""
    charges: list[list[str]] = [[] for _ in names]
    unsettled: set[int] = set()
    for group, own in _charges_by_group(marked(opinion, names), len(names)):
        if own is None:
            unsettled.update(group)
        for defendant in group:
            charges[defendant] += own or []
    return [None if index in unsettled else read_charges(own) for index, own in enumerate(charges)]


def _charges_by_group(opinion: str, defendants: int) -> Iterator[tuple[Group, list[str] | None]]:
    """A clause that brings a charge and names nobody is about those whose conduct has just been described."""
    subjects, latest = Subjects(defendants), [tuple(range(defendants))]
    for sentence in opinion.split("。"):
        described: list[Group] = []
        for clause in _CLAUSE.findall(sentence):
            subjects.read(clause, 0, len(clause))
            subject, brought = _SUBJECT.match(clause), _charges_brought(clause)
            if _SOMEONE.search(clause) and (brought or not defendants_in(clause)):
                described = [defendants_in(clause) or subjects.defendants] if subjects.certain or subject else []
            elif subject and not any(set(defendants_in(subject[1])) <= set(group) for group in described):
                described.append(defendants_in(subject[1]))
            latest = described or latest
            if brought and (_SOMEONE.search(clause) or "被告单位" not in clause):
                yield from _shares(latest, brought, respectively="分别" in clause)
                described = []
            elif _ON_A_CIRCUMSTANCE.search(clause):
                described = []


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
