"""The rows of a CSV or XLSX file, as text. What the columns mean is for the caller."""

import csv
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

import python_calamine

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike
from hrn_jax.formats.inputs import encoding_of, file_type, open_input

Row = tuple[int, list[str]]  # The line that it starts on, and its cells.

TABLE_TYPES = (".csv", ".tsv", ".xlsx")
HEADER_ROWS = 30  # A header is among the first rows, below any title.

_SEPARATORS = ",\t;|，"
_SAMPLE_BYTES = 1 << 20
_LONGEST_HEADER = 40
_LONGEST_CELL = 1 << 24

_MOST_UNPACKED_BYTES = 1 << 30
_SMALL_BYTES, _MOST_COMPRESSION = 50 << 20, 100  # Prose packs about 4 to 1, and a bomb 1,000 to 1.
_MOST_CELLS = 20_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>""")


def read_rows(path: PathLike) -> Iterator[Row]:
    """The rows of the first sheet that is not empty."""
    sheets = read_sheets(path)
    for _, rows in itertools.islice(sheets, 1):
        yield from rows
    if others := [name for name, _ in sheets]:
        log.warning(f"{path}: only the first sheet is read, and not {', '.join(others)}.")


def read_sheets(path: PathLike) -> Iterator[tuple[str, Iterator[Row]]]:
    """Each visible sheet's name and rows. Cells are stripped, and empty rows and sheets are left out."""
    sheets = _xlsx_sheets(path) if file_type(path) == ".xlsx" else [("", _csv_rows(path))]
    for name, rows in sheets:
        stripped = _stripped_rows(rows)
        if first := next(stripped, None):
            yield name, itertools.chain([first], stripped)


def _stripped_rows(rows: Iterable[Row]) -> Iterator[Row]:
    for line, row in rows:
        cells = [cell.replace("\r\n", "\n").strip("\ufeff\0").strip() for cell in row]
        if any(cells):
            yield line, cells


def _csv_rows(path: PathLike) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with open_input(path) as file:
        sample = file.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            sample = sample.rpartition(b"\n")[0]  # So as not to end inside a character.
        encoding = encoding_of(sample, path).replace("utf_8", "utf_8_sig")
        separator = max(_SEPARATORS, key=lambda one: _separator_score(sample.decode(encoding), one))
        file.seek(0)
        text = io.TextIOWrapper(file, encoding, newline="")
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{path}, line {line}: broken CSV ({error}). Check its quotation marks.") from None
        except UnicodeDecodeError:
            raise UserError(f"{path} changes its encoding after line {line}. Save all of it as UTF-8.") from None


def _separator_score(sample: str, separator: str) -> tuple[int, int]:
    """How well a separator splits a file: the width of its likeliest header, and the number of rows that wide.

    `csv.Sniffer` is misled by the punctuation in long cells, so only rows of short cells are taken for a header.
    """
    rows = list(itertools.islice(csv.reader(io.StringIO(sample, newline=""), delimiter=separator), HEADER_ROWS))
    headers = [row for row in rows if all(len(cell) <= _LONGEST_HEADER and "。" not in cell for cell in row)]
    width = max(map(len, headers), default=0)
    return max(width, 1), sum(len(row) == width for row in rows)


def _xlsx_sheets(path: PathLike) -> Iterator[tuple[str, Iterator[Row]]]:
    with open_input(path) as file:
        try:
            _refuse_oversized(file, path)
            file.seek(0)
            book = python_calamine.CalamineWorkbook.from_filelike(file)
            for sheet in book.sheets_metadata:
                if sheet.visible == python_calamine.SheetVisibleEnum.Visible:
                    yield sheet.name, _sheet_rows(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
        except (zipfile.BadZipFile, zlib.error, RuntimeError, python_calamine.CalamineError) as error:
            raise UserError(
                f"{path} cannot be read as an Excel workbook ({error}). Save it again as .xlsx, with no password."
            ) from None


def _refuse_oversized(file: IO[bytes], path: PathLike) -> None:
    """Calamine holds a sheet as one dense block, and ends the process if that does not fit in memory."""
    with zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
        unpacked, packed = sum(part.file_size for part in parts), sum(part.compress_size for part in parts)
        if unpacked > min(_MOST_UNPACKED_BYTES, max(_SMALL_BYTES, _MOST_COMPRESSION * packed)):
            raise UserError(f"{path} would unpack to {unpacked >> 20:,} MB, which is too much. Save it as CSV.")
        for part in parts:
            content = archive.read(part)
            if part.filename.endswith(".xml") and b"<!ENTITY" in content:
                raise UserError(f"{path} declares XML entities, which no workbook needs. Save it again from Excel.")
            if _cells_spanned(content) > _MOST_CELLS:
                raise UserError(f"{path} spans over {_MOST_CELLS:,} cells. Delete those far from the table.")


def _cells_spanned(sheet: bytes) -> int:
    rows, letters = 0, b""
    for cell in _FILLED_CELL.finditer(sheet):
        rows, letters = max(rows, int(cell[2])), max(letters, cell[1].rjust(3, b"@"))
    return rows * sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))


def _sheet_rows(sheet: python_calamine.CalamineSheet) -> Iterator[Row]:
    rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell merged downwards belongs to each of its rows. One merged across is a title, or one column's value.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]
    return enumerate(rows, 1)


def _text(value: object) -> str:
    """A cell as text. A whole number loses the .0 with which Excel stores it."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
