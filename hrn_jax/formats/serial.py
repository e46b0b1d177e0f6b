"""Cases in our own schema. Work directories hold it, so later versions must go on reading it."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from hrn_jax.cases.case import Case, Defendant, Judgment, Relationship
from hrn_jax.cases.terms import Term
from hrn_jax.files import PathLike, atomic_write

_LIST_KINDS = ("circumstances", "articles", "charges")


def write_cases(path: PathLike, cases: Iterable[Case]) -> None:
    with atomic_write(path) as file:
        for case in cases:
            file.write(json.dumps(case_to_json(case), ensure_ascii=False).encode() + b"\n")


def case_to_json(case: Case) -> dict[str, Any]:
    value = {"id": case.id, "fact": case.fact, "defendants": list(map(_defendant_to_json, case.defendants))}
    if case.relationships is not None:
        value["relationships"] = [relationship._asdict() for relationship in case.relationships]
    return value


def case_from_json(value: dict[str, Any]) -> Case:
    """The exact inverse of `case_to_json`. It checks nothing: a user's file goes through `read_cases`."""
    rows = value.get("relationships")
    relationships = None if rows is None else tuple(Relationship(**row) for row in rows)
    return Case(value["id"], value["fact"], tuple(map(_defendant_from_json, value["defendants"])), relationships)


def _defendant_to_json(defendant: Defendant) -> dict[str, Any]:
    judgment = defendant.judgment
    value: dict[str, Any] = {"name": defendant.name}
    value |= {kind: list(labels) for kind in _LIST_KINDS if (labels := getattr(judgment, kind)) is not None}
    if judgment.term is not None:
        value["term"] = dataclasses.asdict(judgment.term)
    if defendant.written_term is not None:
        value["written_term"] = defendant.written_term
    return value


def _defendant_from_json(value: dict[str, Any]) -> Defendant:
    circumstances, articles, charges = (tuple(value[kind]) if kind in value else None for kind in _LIST_KINDS)
    term = Term(**value["term"]) if "term" in value else None
    return Defendant(value["name"], Judgment(circumstances, articles, charges, term), value.get("written_term"))
