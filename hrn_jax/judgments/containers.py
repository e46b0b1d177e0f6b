"""The text of a document in a text, Word or HTML file."""

import re
import zipfile
import zlib
from collections.abc import Callable, Container
from typing import IO

import lxml.etree
import lxml.html

from hrn_jax.cases.case import MAX_FACT_CHARACTERS
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike
from hrn_jax.formats.inputs import encoding_of, file_type, open_input

DOCUMENT_TYPES = (".txt", ".docx", ".html", ".htm")

_UNREAD_TYPES = (".doc", ".wps", ".rtf", ".odt", ".pdf", ".xls", ".xlsx", ".zip")
_MOST_BYTES = 8 * MAX_FACT_CHARACTERS  # Of text or markup, once unpacked.
_WORD_BODY = re.compile(r"word/document\d*\.xml")
# Tags are matched in any namespace, since Strict OOXML has its own.
_WORD_BREAKS = ("p", "br", "cr")
_WORD_UNSEEN = ("{*}Fallback", "{*}moveFrom", "{*}pPr")  # Second copies of a text box and of a move, and tab stops.
_HTML_BREAKS = ("p", "div", "br", "li", "h1", "h2", "h3", "h4", "h5", "h6", "section", "article")
_CELLS = ("tc", "td", "th")  # In Word and in HTML.
_MARKUP = re.compile("</(?:p|div)>|<br ?/?>", re.IGNORECASE)
_HTML_UNSEEN = ("head", "script", "style", "template", "noscript", "nav", "aside", "footer")


def read_text(path: PathLike) -> str:
    """A file of no known type is plain text in UTF-8, GB18030 or UTF-16."""
    kind = file_type(path)
    if kind in _UNREAD_TYPES:
        raise UserError(f"{path}: a {kind} file cannot be read as a document. Save it as .docx, .txt or .html.")
    with open_input(path) as file:
        if kind == ".docx":
            return _word_text(file, path)
        data = _within_the_limit(file, path)
    text = data.decode(encoding_of(data, path)).removeprefix("\ufeff")
    return _html_text(text) if kind in (".html", ".htm") else without_markup("\n".join(text.splitlines()))


def without_markup(text: str) -> str:
    """Text that was copied or exported from a court's website often keeps the page's tags."""
    return _html_text(text) if _MARKUP.search(text) else text


def _html_text(markup: str) -> str:
    """What a browser would show, less menus, with each block on its own line."""
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    page = lxml.etree.fromstring(markup.encode(errors="replace"), parser)
    if page is None:
        return ""
    lxml.etree.strip_elements(page, *_HTML_UNSEEN, with_tail=False)
    return _shown_text(page, _HTML_BREAKS, lambda tag: True)


def _word_text(file: IO[bytes], path: PathLike) -> str:
    """python-docx would unpack every part with no limit, refuse Strict OOXML, and drop the text in smart tags."""
    try:
        with zipfile.ZipFile(file) as archive:
            name = next(filter(_WORD_BODY.fullmatch, archive.namelist()), "word/document.xml")
            with archive.open(name) as part:
                body = lxml.etree.fromstring(
                    _within_the_limit(part, path), lxml.etree.XMLParser(resolve_entities=False)
                )
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, lxml.etree.XMLSyntaxError) as error:
        raise UserError(
            f"{path} cannot be read as a Word document ({error}). Save it again as .docx, with no password."
        ) from None
    if body.getroottree().docinfo.doctype:
        raise UserError(f"{path} declares XML entities, which no Word document needs. Save it again from Word.")
    lxml.etree.strip_elements(body, *_WORD_UNSEEN)
    return _shown_text(body, _WORD_BREAKS, lambda tag: tag == "t")


def _shown_text(root: lxml.etree._Element, breaks: Container[str], holds_text: Callable[[str], bool]) -> str:
    """A line for each paragraph and each row of a table, with tabs between a row's cells."""
    parts, cell_depth = [], 0
    for event, node in lxml.etree.iterwalk(root, events=("start", "end"), tag="{*}*"):
        tag = node.tag.rpartition("}")[2]
        if tag in _CELLS:
            cell_depth += 1 if event == "start" else -1
        if tag in _CELLS or tag == "tab":
            parts.append("\t")
        elif tag == "tr" or tag in breaks:
            parts.append(" " if cell_depth and tag != "tr" else "\n")
        if holds_text(tag):
            text = (node.text if event == "start" else node.tail) or ""
            parts.append(re.sub(r"\s*\n\s*", " ", text) if cell_depth else text.replace("\t", " "))
    lines = (re.sub(r"\s*\t\s*", "\t", line).strip() for line in "".join(parts).splitlines())
    return "\n".join(filter(None, lines))


def _within_the_limit(file: IO[bytes], path: PathLike) -> bytes:
    data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise UserError(f"{path} holds over {_MOST_BYTES // 10**6} MB of text, which is too large for one document.")
    return data
