"""Predictions as a spreadsheet, one row a defendant, in which a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from hrn_jax.cases.case import KINDS
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction, TermRange
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike, atomic_write
from hrn_jax.formats.inputs import file_type

Cell = str | int | float | bool | None

SHEET_TYPES = (".csv", ".xlsx")

_OWN_KINDS = KINDS[1:]  # Relationships belong to the case.
_HEADERS = (
    *("id", "defendant", "charges", "articles", "term", "term_months", "term_class", "term_range"),
    *("circumstances", "helped", "confidence", "calibrated", "unfamiliar", "no_judgment", "fact_read"),
    *(f"{kind}_confidence" for kind in _OWN_KINDS),
    *(f"{kind}_alternatives" for kind in _OWN_KINDS),
)
_WIDE = ("id", "charges", "term", "term_range", "circumstances", "no_judgment", "_alternatives")
_MOST_ROWS = 1_048_576
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


def write_prediction_sheet(path: PathLike, predictions: Iterable[Prediction]) -> None:
    rows = ([row.get(header) for header in _HEADERS] for prediction in predictions for row in _rows(prediction))
    with atomic_write(path) as file:
        (_write_xlsx if file_type(path) == ".xlsx" else _write_csv)(file, rows)


def _rows(prediction: Prediction) -> Iterator[dict[str, Cell]]:
    for defendant in prediction.defendants:
        judgment = defendant.judgment
        term = judgment.term
        yield {
            "id": str(prediction.id),  # Excel keeps only 15 digits of a number.
            "defendant": defendant.name,
            **{kind: _listed(getattr(judgment, kind)) for kind in ("charges", "articles", "circumstances")},
            "term": term.text if term else None,
            "term_months": term.months if term else None,
            "term_class": term.term_class if term else None,
            "term_range": defendant.term_range.text if defendant.term_range else None,
            "helped": _listed(
                [pair.helped for pair in prediction.relationships or () if pair.helper == defendant.name]
            ),
            "calibrated": None if defendant.confidence is None else prediction.calibrated,
            "unfamiliar": prediction.unfamiliar,
            "no_judgment": defendant.no_judgment,
            "fact_read": _rounded(prediction.fact_read),
            **_doubts(defendant),
        }


def _doubts(defendant: DefendantPrediction) -> dict[str, Cell]:
    return {
        "confidence": _rounded(defendant.confidence),
        **{f"{kind}_confidence": _rounded(chance) for kind, chance in defendant.confidences.items()},
        **{f"{kind}_alternatives": " | ".join(map(_worded, some)) for kind, some in defendant.alternatives.items()},
    }


def _worded(alternative: Alternative) -> str:
    answer, probability = alternative
    words = _listed(answer) or "none" if isinstance(answer, tuple) else TermRange(answer, answer, coverage=1).text
    return f"{words} ({probability:.0%})"


def _listed(labels: Sequence[str] | None) -> str | None:
    return "; ".join(labels or ()) or None  # Not 、 because charges contain it.


def _rounded(share: float | None) -> float | None:
    return None if share is None else float(f"{share:.3g}")


def _write_csv(file: IO[bytes], rows: Iterable[list[Cell]]) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")  # Without the mark Excel assumes a local encoding.
    writer = csv.writer(text)
    writer.writerow(_HEADERS)
    for row in rows:
        writer.writerow("'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    text.detach()


def _write_xlsx(file: IO[bytes], rows: Iterable[list[Cell]]) -> None:
    import openpyxl  # Here, because it is slow to import.
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def as_text(value: str) -> object:
        cell = WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", value))
        cell.data_type, cell.quotePrefix = "s", bool(_FORMULA.match(value))  # The prefix outlasts an edit.
        return cell

    sheet.freeze_panes = "C2"
    for column, header in enumerate(_HEADERS, 1):
        sheet.column_dimensions[get_column_letter(column)].width = 28 if header.endswith(_WIDE) else len(header) + 4
    sheet.append(_HEADERS)
    try:
        for number, row in enumerate(rows, 2):
            if number > _MOST_ROWS:
                raise UserError(f"An Excel sheet holds {_MOST_ROWS:,} rows, which is too few. Write .csv or .jsonl.")
            sheet.append([as_text(cell) if isinstance(cell, str) else cell for cell in row])
    finally:
        book.save(file)  # Only saving frees the sheet's temporary file.
