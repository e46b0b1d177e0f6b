"""The text of a document in a text, Word or HTML file."""

import re
import zipfile
import zlib
from typing import IO

import docx.oxml
import lxml.etree
import lxml.html
from docx.oxml.ns import qn

from hrn_jax.cases.case import MAX_FACT_CHARACTERS
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike
from hrn_jax.formats.inputs import encoding_of, file_type, open_input

DOCUMENT_TYPES = (".txt", ".docx", ".html", ".htm")

_UNREAD_TYPES = (".doc", ".wps", ".rtf", ".odt", ".pdf", ".xls", ".xlsx", ".zip")
_MOST_BYTES = 8 * MAX_FACT_CHARACTERS  # Of text or markup, once unpacked.
_WORD_BODY = re.compile(r"word/document\d*\.xml")
_WORD_BREAKS = (qn("w:p"), qn("w:br"), qn("w:cr"), qn("w:tab"))
_WORD_UNSEEN = ("{*}Fallback", qn("w:moveFrom"))  # Second copies of a text box, and of a tracked move.
_HTML_BREAKS = ("p", "div", "br", "li", "tr", "td", "h1", "h2", "h3", "h4", "h5", "h6", "section", "article")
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
    return html_text(text) if kind in (".html", ".htm") else "\n".join(text.splitlines())


def html_text(markup: str) -> str:
    """What a browser would show, less menus, with each block on its own line."""
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    page = lxml.etree.fromstring(markup.encode(errors="replace"), parser)
    if page is None:
        return ""
    lxml.etree.strip_elements(page, *_HTML_UNSEEN, with_tail=False)
    parts = []
    for event, node in lxml.etree.iterwalk(page, events=("start", "end")):
        parts += ["\n" if node.tag in _HTML_BREAKS else "", (node.text if event == "start" else node.tail) or ""]
    return "\n".join(filter(None, map(str.strip, "".join(parts).splitlines())))


def _word_text(file: IO[bytes], path: PathLike) -> str:
    """`docx.Document` would unpack every part with no limit, and drop the dates and names inside smart tags."""
    try:
        with zipfile.ZipFile(file) as archive:
            name = next(filter(_WORD_BODY.fullmatch, archive.namelist()), "word/document.xml")
            with archive.open(name) as part:
                body = docx.oxml.parse_xml(_within_the_limit(part, path))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, lxml.etree.XMLSyntaxError) as error:
        raise UserError(
            f"{path} cannot be read as a Word document ({error}). Save it again as .docx, with no password."
        ) from None
    if body.getroottree().docinfo.doctype:
        raise UserError(f"{path} declares XML entities, which no Word document needs. Save it again from Word.")
    lxml.etree.strip_elements(body, *_WORD_UNSEEN)
    nodes = body.iter(qn("w:t"), *_WORD_BREAKS)
    return "".join("\n" if node.tag in _WORD_BREAKS else node.text or "" for node in nodes).strip()


def _within_the_limit(file: IO[bytes], path: PathLike) -> bytes:
    data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise UserError(f"{path} holds over {_MOST_BYTES // 10**6} MB of text, which is too large for one document.")
    return data
