"""Cases from a file in any known schema, or from a fact and some names."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, NamedTuple

import charset_normalizer

from hrn_jax.cases.case import MAX_FACT_CHARACTERS, Case
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike
from hrn_jax.formats.fields import shown
from hrn_jax.formats.inputs import open_input
from hrn_jax.formats.json_stream import json_values
from hrn_jax.formats.schemas import read_record
from hrn_jax.formats.validation import valid_fact


class Entry(NamedTuple):
    line: int  # Where the case starts in its file.
    case: Case


def read_cases(path: PathLike) -> Iterator[Case]:
    return (entry.case for entry in read_entries(path))


def read_entries(path: PathLike) -> Iterator[Entry]:
    with open_input(path) as file:
        yield from entries_in(file, os.fspath(path))


def entries_in(file: IO[bytes], name: str, skip: Callable[[int, str], None] | None = None) -> Iterator[Entry]:
    """Stops at the first bad record, unless `skip` is there to be told its line and cause."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    lines_by_id: dict[str, int] = {}
    for position, (line, value, broken) in enumerate(json_values(text)):
        try:
            if broken:
                raise UserError(broken)
            case = read_record(value, position)
            if str(case.id) in lines_by_id:
                raise UserError(f"the id {case.id} is repeated from line {lines_by_id[str(case.id)]}. Ids must differ")
        except UserError as error:
            if skip is None:
                raise UserError(f"{name}, line {line}: {error}.") from None
            skip(line, str(error))
        else:
            lines_by_id[str(case.id)] = line
            yield Entry(line, case)
    if not lines_by_id:
        raise UserError(f"{name} holds no cases that can be read. It needs a JSON object a line, or one JSON array.")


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


def read_fact(path: PathLike) -> str:
    """The text of a file in UTF-8, GB18030 or UTF-16."""
    most_bytes = 4 * MAX_FACT_CHARACTERS
    with open_input(path) as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise UserError(f"{path}: the fact is over the limit of {MAX_FACT_CHARACTERS:,} characters.")
    text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "gb18030", "utf_16"], threshold=1.0).best()
    if text is None:
        raise UserError(f"{path} is not plain text in UTF-8, GB18030 or UTF-16. Save it as a UTF-8 text file.")
    try:
        return valid_fact("\n".join(str(text).splitlines()).strip())
    except UserError as error:
        raise UserError(f"{path}: {error}.") from None
