"""The lines of a PDF's pages, with their places. `pages` makes paragraphs of them."""

import collections
import ctypes
import math
import re
import statistics
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from hrn_jax.cases.case import MAX_FACT_CHARACTERS
from hrn_jax.errors import UserError
from hrn_jax.judgments.pages import PrintedLine, paragraphs_of, without_running_heads

_PDFIUM = threading.Lock()  # It may not be called from two threads at once, even for two files.
_MOST_PAGES = 5_000

_OCR = "Run OCR on it, as with OCRmyPDF or WPS, and use the PDF or the text that this gives."
_FEWEST_CHARACTERS = 20  # A scanner's app may stamp its name on a page.
_SPARSE_CHARACTERS = 300  # Running heads have fewer. Looking for pictures among more is slow.
_SCANNED_SHARE = 0.5  # Of a page, covered by pictures.
_LEAST_CHINESE = 0.2  # Of the characters. A font that does not say which its characters are gives hardly any.
_HAN = re.compile("[\u3400-\u9fff]")

_MOST_TILT = 10  # In degrees. Text that is tilted more is a watermark or a seal.
# Gaps, in the font's size. Justifying a line, and setting digits off from Han characters, opens smaller ones.
_WORD_GAP, _SPACE_GAP, _CELL_GAP = 0.2, 0.6, 1.5

# A font draws a radical and its character with one glyph, and some programs then name the radical.
_RESPELT: dict[int, str | int] = {
    **{code: unicodedata.normalize("NFKC", chr(code)) for code in range(0x2E80, 0x2FD6)},
    **str.maketrans(
        "⺠⻁⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳",
        "民虎西见角贝车长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟",
    ),
    0x02: "-",  # PDFium's code for a hyphen that ends a line.
}


class _Glyph(NamedTuple):
    """A character, placed as on a page that is turned for reading."""

    text: str
    left: float
    right: float
    baseline: float
    size: float


def pdf_text(data: bytes, path: str) -> str:
    """A line for each paragraph, without page numbers, running heads or watermarks."""
    try:
        with _PDFIUM, pypdfium2.PdfDocument(data) as pdf:
            pages, pictured = _read(pdf, path)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise UserError(f"{path} is encrypted. Open it with its password, and save a copy without one.") from None
        raise UserError(f"{path} is damaged, or is not a PDF. Copy or save it again.") from None
    pages = without_running_heads(pages)
    scans = [index + 1 for index in pictured if _characters(pages[index]) < _FEWEST_CHARACTERS]
    if len(scans) == len(pages) or not any(pages):
        raise UserError(f"{path} is a scan, with no text to read. {_OCR}")
    if scans:
        raise UserError(f"{path} is partly a scan: page {scans[0]} has no text to read. {_OCR} Or take that page out.")
    text = paragraphs_of(pages)
    if len(_HAN.findall(text)) < _LEAST_CHINESE * len(text):
        raise UserError(f"{path} has hardly any Chinese text that can be copied from it. {_OCR}")
    return text


def _read(pdf: pypdfium2.PdfDocument, path: str) -> tuple[list[list[PrintedLine]], list[int]]:
    """Each page's lines, and the indices of the pages that are mostly pictures."""
    pages, pictured, characters = [], [], 0
    for index, page in enumerate(pdf):
        _outline_blank_characters(page)
        text_page = page.get_textpage()
        characters += text_page.count_chars()
        if characters > MAX_FACT_CHARACTERS or len(pdf) > _MOST_PAGES:
            limits = f"{_MOST_PAGES:,} pages or {MAX_FACT_CHARACTERS:,} characters"
            raise UserError(f"{path} has over {limits}, which is too large for one document. Split it.")
        pages.append(_lines(text_page, page.get_bbox()))
        if _characters(pages[-1]) < _SPARSE_CHARACTERS and _is_mostly_pictures(page):
            pictured.append(index)
        page.close()
    return pages, pictured


def _outline_blank_characters(page: pypdfium2.PdfPage) -> None:
    """PDFium drops text of no width, such as a lone character whose font neither the file nor the system has."""
    for text in page.get_objects([pdfium.FPDF_PAGEOBJ_TEXT]):
        left, _, right, _ = text.get_bounds()
        if left == right and not pdfium.FPDFFont_GetIsEmbedded(pdfium.FPDFTextObj_GetFont(text)):
            pdfium.FPDFTextObj_SetTextRenderMode(text, pdfium.FPDF_TEXTRENDERMODE_STROKE)
            text.transform(pypdfium2.PdfMatrix())  # So that its bounds are found again, with the outline's width.


def _characters(page: Sequence[PrintedLine]) -> int:
    return sum(len(line.text) for line in page)


def _is_mostly_pictures(page: pypdfium2.PdfPage) -> bool:
    boxes = (picture.get_bounds() for picture in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return area > _SCANNED_SHARE * math.prod(page.get_size())


def _lines(text_page: pypdfium2.PdfTextPage, page_box: Sequence[float]) -> list[PrintedLine]:
    """In the order in which they were drawn, which keeps a table's cell together."""
    glyphs_by_turn = collections.defaultdict(list)
    for quarter_turns, glyph in _glyphs(text_page):
        glyphs_by_turn[quarter_turns].append(glyph)
    turns = [turn for turn in glyphs_by_turn if turn is not None]
    if not turns:
        return []
    turn = max(turns, key=lambda turn: len(glyphs_by_turn[turn]))
    glyphs = glyphs_by_turn[turn]
    if len(glyphs_by_turn) > 1:  # PDFium shuffles the lines that a rotated text crosses.
        glyphs.sort(key=lambda glyph: -glyph.baseline)
    bottom, top = sorted(_upright(x, y, turn)[1] for x, y in (page_box[:2], page_box[2:]))
    rows: list[list[_Glyph]] = []
    for glyph in glyphs:
        if rows and abs(glyph.baseline - rows[-1][-1].baseline) < max(glyph.size, rows[-1][-1].size) / 2:
            rows[-1].append(glyph)
        else:
            rows.append([glyph])
    return [line for row in rows if (line := _line(sorted(row, key=lambda glyph: glyph.left), top, bottom))]


def _glyphs(text_page: pypdfium2.PdfTextPage) -> Iterator[tuple[int | None, _Glyph]]:
    """Each with its rotation in quarter turns, or None if it is tilted. The spaces that PDFium guesses are left out."""
    handle, matrix, box = text_page.raw, pdfium.FS_MATRIX(), pdfium.FS_RECTF()
    x, y = ctypes.c_double(), ctypes.c_double()
    for index in range(text_page.count_chars()):
        code = pdfium.FPDFText_GetUnicode(handle, index)
        if not 0 < code <= 0x10FFFF or (chr(code).isspace() and pdfium.FPDFText_IsGenerated(handle, index)):
            continue
        pdfium.FPDFText_GetMatrix(handle, index, matrix)
        degrees = math.degrees(math.atan2(matrix.b, matrix.a))
        turn = round(degrees / 90)
        pdfium.FPDFText_GetLooseCharBox(handle, index, box)
        pdfium.FPDFText_GetCharOrigin(handle, index, x, y)
        left, baseline = _upright(x.value, y.value, turn)
        width = box.top - box.bottom if turn % 2 else box.right - box.left
        size = abs(pdfium.FPDFText_GetFontSize(handle, index)) * math.hypot(matrix.a, matrix.b)
        is_tilted = abs(degrees - 90 * turn) > _MOST_TILT
        yield None if is_tilted else turn % 4, _Glyph(chr(code), left, left + width, baseline, size)


def _upright(x: float, y: float, turn: int) -> tuple[float, float]:
    for _ in range(turn % 4):
        x, y = y, -x
    return x, y


def _line(row: Sequence[_Glyph], page_top: float, page_bottom: float) -> PrintedLine | None:
    seen = [glyph for glyph in row if not glyph.text.isspace()]
    if not seen:
        return None
    text = "".join(_gap(before, glyph) + glyph.text for before, glyph in zip([row[0], *row], row, strict=False))
    # PDFium gives a rare character, such as 𠮷, as the two halves that UTF-16 has for it.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_RESPELT).strip()
    baseline, size = seen[0].baseline, statistics.median(glyph.size for glyph in seen)
    return PrintedLine(text, seen[0].left, seen[-1].right, page_top - baseline, page_top - page_bottom, size)


def _gap(before: _Glyph, glyph: _Glyph) -> str:
    gap, pair = glyph.left - before.right, before.text + glyph.text
    if gap > _CELL_GAP * glyph.size:
        return "\t"
    return " " if gap > (_WORD_GAP if pair.isascii() and pair.isalpha() else _SPACE_GAP) * glyph.size else ""
