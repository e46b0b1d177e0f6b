"""The documents in files, folders and tables, one at a time."""

import collections
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike, resolve_path
from hrn_jax.formats import fields
from hrn_jax.formats.inputs import file_type, open_input
from hrn_jax.formats.json_stream import json_values
from hrn_jax.formats.sheets import HEADER_ROWS, TABLE_TYPES, read_rows
from hrn_jax.formats.validation import valid_id
from hrn_jax.judgments.containers import DOCUMENT_TYPES, read_text, without_markup
from hrn_jax.judgments.layout import FEWEST_PARTS, PART_OF_LABEL, Part

_JSON_TYPES = (".jsonl", ".json", ".ndjson")
_TEXT_COLUMNS = (
    "text",
    "全文",
    "文书全文",
    "判决书全文",
    "文书内容",
    "文书正文",
    "正文",
    "判决书",
    "内容",
    "content",
    "qw",
)
_ID_COLUMNS = ("id", "案号", "文书id", "编号")
_WHAT_IS_READ = "extract reads .txt, .docx and .html files, and JSON Lines, CSV and XLSX tables that are named to it."


class Document(NamedTuple):
    """A judgment's text, or why it could not be had."""

    id: str | int
    text: str = ""
    unreadable: str | None = None


class Source(NamedTuple):
    """A file to read."""

    path: Path
    id: str  # Its name, or its path if another file has that name.
    is_table: bool


def sources_in(paths: Iterable[PathLike]) -> list[Source]:
    """Folders are searched to any depth, in order of name, for all but hidden files and Word's lock files."""
    is_table: dict[Path, bool] = {}
    for path in map(resolve_path, paths):
        if path.is_dir():
            is_table |= {file: False for file in _files_under(path) if file not in is_table}
        elif path.exists():
            is_table[path] = file_type(path) in (*_JSON_TYPES, *TABLE_TYPES)
        else:
            raise UserError(f"{path}: no such file or folder. Check the path.")
    names = collections.Counter(path.name for path in is_table)
    return [
        Source(path, _as_valid_text(path.name if names[path.name] == 1 else os.fspath(path)), table)
        for path, table in is_table.items()
    ]


def documents_in(source: Source, text_column: str | None = None) -> Iterator[Document]:
    """A file that cannot be read, or not to its end, gives one document that says so."""
    kind = file_type(source.path)
    try:
        if source.is_table:
            yield from (_json_documents if kind in _JSON_TYPES else _sheet_documents)(source, text_column)
        elif kind in DOCUMENT_TYPES:
            yield Document(source.id, read_text(source.path))
        else:
            raise UserError(f"{source.path} is not read. {_WHAT_IS_READ}")
    except (UserError, OSError) as error:
        yield Document(source.id, unreadable=_as_valid_text(str(error)))


def _files_under(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder above.
        return
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "~$", "__MACOSX")):
            yield from _files_under(path, (*above, real)) if path.is_dir() else [path]


def _as_valid_text(text: str) -> str:
    """Escapes the bytes of a file's name that are not UTF-8, as in an archive from Chinese Windows."""
    return os.fsencode(text).decode(errors="backslashreplace")


def _json_documents(source: Source, text_column: str | None) -> Iterator[Document]:
    with open_input(source.path) as file:
        for line, value, broken in json_values(io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape")):
            id: str | int = f"{source.id}:{line}"
            try:
                if broken:
                    raise UserError(broken)
                keys, cells = list(fields.as_object(value, "a judgment")), list(value.values())
                id = _row_id(cells, _column(keys, _ID_COLUMNS), id)
                columns = _text_columns(keys, text_column)
                if not columns:
                    raise UserError(_no_text_column(keys, text_column))
                yield Document(id, _row_text(cells, columns))
            except UserError as error:
                yield Document(id, unreadable=f"{source.path}, line {line}: {error}.")


def _sheet_documents(source: Source, text_column: str | None) -> Iterator[Document]:
    rows = read_rows(source.path)
    widest: list[str] = []
    for _, header in itertools.islice(rows, HEADER_ROWS):
        columns = _text_columns(header, text_column)
        if columns and not any("。" in cell for cell in header):  # A row of data may have a cell that says 判决书.
            break
        widest = max(widest, header, key=len)
    else:
        raise UserError(f"{source.path}: {_no_text_column(widest, text_column)}.")
    id_column = _column(header, _ID_COLUMNS)
    for line, cells in rows:
        if cells != header:  # Exports that were joined end to end repeat it.
            cells = cells + [""] * (len(header) - len(cells))
            yield Document(_row_id(cells, id_column, f"{source.id}:{line}"), _row_text(cells, columns))


def _text_columns(header: Sequence[str], text_column: str | None) -> list[tuple[int, str]]:
    """The column that holds a judgment or, in an export such as OpenLaw's, those that hold its parts.

    Each comes with what goes before its text: a part's label on a line of its own, as in a form.
    """
    if text_column:
        whole = _column(header, [text_column])
        return [] if whole is None else [(whole, "")]
    labels = [_plain(cell).rstrip("0123456789") for cell in header]  # A long part goes on in 庭审过程2.
    parts = {index: PART_OF_LABEL[label] for index, label in enumerate(labels) if label in PART_OF_LABEL}
    if Part.PARTIES in parts.values():  # Then a column 被告人 only repeats the names.
        parts = {index: part for index, part in parts.items() if part != Part.DEFENDANT}
    whole = _column(header, _TEXT_COLUMNS)
    if whole is not None:
        return [(whole, "")]
    if Part.VERDICT not in parts.values() or len(set(parts.values())) < FEWEST_PARTS:
        return []
    in_order = sorted(parts, key=lambda index: (parts[index], _plain(header[index])))
    return [(index, "" if header[index][-1].isdigit() else f"\n{labels[index]}\n") for index in in_order]


def _row_text(cells: Sequence[Any], columns: Sequence[tuple[int, str]]) -> str:
    texts = ((label, fields.as_text(cells[index] or "", "the judgment")) for index, label in columns)
    return "".join(label + without_markup(text) for label, text in texts if text)


def _column(header: Sequence[str], names: Iterable[str]) -> int | None:
    plain = [_plain(cell) for cell in header]
    return next((plain.index(name) for name in map(_plain, names) if name in plain), None)


def _plain(name: str) -> str:
    return "".join(name.split()).lower()


def _row_id(cells: Sequence[Any], column: int | None, default: str | int) -> str | int:
    return default if column is None or cells[column] in (None, "") else valid_id(cells[column], 0)


def _no_text_column(header: Sequence[str], text_column: str | None) -> str:
    wanted = text_column or "text or 全文"
    return f"no column is called {wanted}. Name the judgment's with --text_column; there are {fields.shown(header)}"
