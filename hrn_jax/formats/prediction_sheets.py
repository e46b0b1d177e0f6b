"""Predictions as a spreadsheet, one row a defendant, in which a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from hrn_jax.cases.case import KINDS
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction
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
    *("statutory_range", "may_be_mitigated", "statutory_basis", "given", "document_cut"),
    *(f"{kind}_evidence" for kind in _OWN_KINDS),
    "fact_text",
)
_WIDE = (  # The endings of the headers of wide columns.
    *("id", "charges", "term", "circumstances", "no_judgment"),
    *("_range", "_alternatives", "_basis", "_evidence", "_text"),
)
_MOST_ROWS = 1_048_576
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


def write_prediction_sheet(path: PathLike, predictions: Iterable[tuple[str, Prediction]]) -> None:
    """Each prediction comes with its fact, from which its evidence is quoted."""
    rows = ([row.get(header) for header in _HEADERS] for pair in predictions for row in _rows(*pair))
    with atomic_write(path) as file:
        (_write_xlsx if file_type(path) == ".xlsx" else _write_csv)(file, rows)


def is_prediction_header(cells: Sequence[str]) -> bool:
    """Whether a row is the header of a sheet that any release of `predict` wrote."""
    return {"defendant", "term_class", "calibrated", "no_judgment"} <= set(cells)


def _rows(fact: str, prediction: Prediction) -> Iterator[dict[str, Cell]]:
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
            "document_cut": _rounded(prediction.document_cut),
            "fact_text": prediction.fact_text,
            "given": _listed(defendant.given),
            **_probabilities(defendant),
            **_reasons(fact, defendant),
        }


def _probabilities(defendant: DefendantPrediction) -> dict[str, Cell]:
    def in_words(alternative: Alternative) -> str:
        answer, probability = alternative
        words = _listed(answer) or "none" if isinstance(answer, tuple) else defendant.class_in_words(answer)
        return f"{words} ({probability:.0%})"

    return {
        "confidence": _rounded(defendant.confidence),
        **{f"{kind}_confidence": _rounded(chance) for kind, chance in defendant.confidences.items()},
        **{f"{kind}_alternatives": " | ".join(map(in_words, some)) for kind, some in defendant.alternatives.items()},
    }


def _reasons(fact: str, defendant: DefendantPrediction) -> dict[str, Cell]:
    cells: dict[str, Cell] = {
        f"{kind}_evidence": " | ".join(fact[start:end] for start, end in spans) or None
        for kind, spans in defendant.evidence.items()
    }
    if law := defendant.statutory_range:
        cells |= {"statutory_range": law.text, "may_be_mitigated": law.may_be_mitigated, "statutory_basis": law.basis}
    return cells


def _listed(labels: Sequence[str] | None) -> str | None:
    return "; ".join(labels or ()) or None  # Not 、 because charges contain it.


def _rounded(share: float | None) -> float | None:
    return None if share is None else float(f"{share:.3g}")


def _write_csv(file: IO[bytes], rows: Iterable[list[Cell]]) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")  # Excel needs the BOM to read UTF-8.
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
