"""Cases from a file of any type and schema that is read, or from a program's own values."""

import collections
import io
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import IO

from hrn_jax.cases.case import Case
from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike
from hrn_jax.formats.entries import Entry, LeftOut, Note, Problem, Unusable
from hrn_jax.formats.fields import shown
from hrn_jax.formats.inputs import file_type, open_input
from hrn_jax.formats.json_stream import Value, json_values
from hrn_jax.formats.schemas import read_record
from hrn_jax.formats.sheets import TABLE_TYPES
from hrn_jax.formats.tables import table_entries
from hrn_jax.formats.validation import valid_id

_JSON_TYPES = (".jsonl", ".json", ".ndjson")
_WHAT_IS_READ = (
    "Cases are read from JSON Lines or JSON (.jsonl, .json), CSV (.csv, .tsv) and Excel (.xlsx) files, gzipped or not. "
    "A judgment or an indictment (.txt, .docx) is for python -m hrn_jax.extract, or for predict --fact."
)
_WARNINGS_SHOWN = 5


def read_cases(path: PathLike, columns: str = "") -> Iterator[Case]:
    """The cases that can be used. It warns of those that cannot, and of labels that it leaves out.

    `columns` names a table's unusual headers, as in "fact=案情摘要,defendant=当事人".
    """
    entries = with_warnings(read_entries(path, columns), path)
    return (entry.case for entry in entries if isinstance(entry, Entry))


def with_warnings(
    entries: Iterable[Entry | LeftOut], path: PathLike, problems: Container[str] = tuple(Problem)
) -> Iterator[Entry | LeftOut]:
    counts = collections.Counter[str]()
    for entry in entries:
        notes = entry.notes if isinstance(entry, Entry) else [Note(Problem.LEFT_OUT, entry.cause)]
        for problem, detail in (note for note in notes if note.problem in problems):
            counts[problem] += 1
            if counts[problem] <= _WARNINGS_SHOWN:
                log.warning(f"{path}, line {entry.line}: {detail} ({problem}).")
        yield entry
    for problem, count in counts.items():
        if count > _WARNINGS_SHOWN:
            log.warning(f"{path}: {problem}: {count:,} in all, which python -m hrn_jax.check --all lists.")


def read_entries(path: PathLike, columns: str = "") -> Iterator[Entry | LeftOut]:
    """Every record in order. A broken file, or one with no case at all, is an error."""
    if file_type(path) in TABLE_TYPES:
        yield from _at_least_one(table_entries(path, columns), os.fspath(path))
    else:
        with open_input(path) as file:
            yield from json_entries(file, os.fspath(path))


def json_entries(file: IO[bytes], name: str, *, skip_broken: bool = False) -> Iterator[Entry | LeftOut]:
    return _at_least_one(_json_entries(file, name, skip_broken), name)


def _json_entries(file: IO[bytes], name: str, skip_broken: bool) -> Iterator[Entry | LeftOut]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    lines_by_id: dict[str, int] = {}
    for position, found in enumerate(json_values(text, nan_is_null=True)):  # pandas writes NaN for an absent key.
        if position == 0 and not isinstance(found.value, dict) and file_type(name) not in _JSON_TYPES:
            raise UserError(f"{name} is not a file of cases. {_WHAT_IS_READ}")
        try:
            yield _entry(found, position, lines_by_id)
        except UserError as error:
            if not skip_broken:
                raise UserError(f"{name}, line {found.line}: {error}.") from None
            yield LeftOut(found.line, str(error), position)


def _entry(found: Value, position: int, lines_by_id: dict[str, int]) -> Entry | LeftOut:
    if found.broken:
        raise UserError(found.broken)
    notes: list[Note] = []
    try:
        case = read_record(found.value, position, notes)
    except Unusable as error:
        return LeftOut(found.line, str(error), valid_id(found.value.get("id"), position), error.names)
    if str(case.id) in lines_by_id:
        raise UserError(f"the id {case.id} is repeated from line {lines_by_id[str(case.id)]}. Ids must differ")
    lines_by_id[str(case.id)] = found.line
    return Entry(found.line, case, tuple(dict.fromkeys(notes)))


def _at_least_one(entries: Iterable[Entry | LeftOut], name: str) -> Iterator[Entry | LeftOut]:
    has_case, causes = False, list[str]()
    for entry in entries:
        has_case |= isinstance(entry, Entry)
        if isinstance(entry, LeftOut) and len(causes) < _WARNINGS_SHOWN:
            causes.append(f"{name}, line {entry.line}: {entry.cause}.")
        yield entry
    if not has_case:
        advice = causes or ["It needs a JSON object a line, one JSON array, or a table with rows under its header."]
        raise UserError("\n  ".join([f"{name} holds no cases that can be read.", *advice]))


def make_case(fact: str, names: Sequence[str], id: str | int = 0) -> Case:
    """An unlabelled case, checked as one from a file is."""
    return read_record({"id": id, "fact": fact, "defendants": names}, 0)


def as_case(value: object, position: int) -> Case:
    """From a `Case`, a (fact, defendants) pair or a dict in any case schema. `position` is its id if it has none."""
    try:
        match value:
            case Case():
                return value
            case Mapping():
                return read_record(dict(value), position)
            case (str(fact), str(names)):
                return make_case(fact, names, position)
            case (str(fact), Iterable() as names) if not isinstance(names, Mapping):
                return make_case(fact, list(names), position)
    except UserError as error:
        raise UserError(f"Case {position}: {error}.") from None
    raise UserError(
        f"Case {position} is {shown(value)}. Give a list of cases, each a Case, a dict such as "
        '{"fact": "…", "defendants": ["王某"]}, or a pair of a fact and a list of names.'
    )
