"""Tells the line breaks that end a paragraph from those that only wrap it, and finds page numbers among them.

A break inside a sentence is a wrap, unless it ends a heading or comes before a numbered item. A break after a sentence
ends a paragraph, unless its line is as full as the lines that were wrapped.
"""

import itertools
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_BREAKS = "\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_BREAK = re.compile(f"\r?\r?\n|[{_BREAKS}]")
_LINE = re.compile(rf"\S(?:[^{_BREAKS}]*\S)?")  # Without the spaces around it.

_ENDS_A_SENTENCE = re.compile(r"""(?:[。｡！？；：!?;:…]|[^\d\s]\s?[.．])[\s”’」』"'）)]*$""")
_CANNOT_START_A_LINE = re.compile("[，。、；：！？）》”’」』,.;:!?)]")
_ITEM = re.compile(
    r"""
      [一二三四五六七八九十]{1,3}、                           # 二、
    | [（(] \s? [一二三四五六七八九十\d]{1,3} \s? [）)]       # （二）
    | \d{1,2} \s? (?: 、 | [.．] \s* (?:[^\d\s]|\d{4}\s?年) )  # 2、 and 2.2018年, but not 2.5万元
    | [①-⒛]
    """,
    re.VERBOSE,
)
_HAN_PAIR = re.compile("[\u3400-\u9fff]{2}")
_SECTION_TITLE = re.compile("(?:事实|部分|如下|查明|指控|罪)$")
_LONGEST_HEADING = 30

_PAGE_LABEL = re.compile(
    r"""
      [-－—–·]{1,2} \d{1,3} [-－—–·]{1,2}                      # - 2 -
    | 第\d{1,3}[页頁] (?:[,，/／(（]?共\d{1,3}[页頁][)）]?)?   # 第2页，共5页
    | 共\d{1,3}[页頁] [,，/／]? 第\d{1,3}[页頁]
    | page\d{1,3} (?:(?:of|/)\d{1,3})?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BARE_NUMBER = re.compile(r"(\d{1,3})(?:[/／]\d{1,3})?")  # 2, or 2/5
_UNIT = re.compile("[元万千百亿余多克斤吨年月日时点分岁次%％]|公[斤里]|[人名个部台辆只件包张][，。、,]")
_LAST_LONE_PAGE = 30  # A larger number is a page's only if the page before or after it is numbered too.
_SHORTEST_PROSE = 8  # Shorter lines may be the cells of a table.

_RAGGED_COLUMNS = 2  # How far short of the margin a wrapped line can end: by one Han character.
_NEARLY_FULL = 0.7  # Of the usual length. Digits are narrow, so a page's lines differ in length this much.
_OVERLONG = 1.5  # A text with a line of this many times the usual width was not wrapped at that width.
_CONVINCING_CHARACTERS = 20  # In full lines. With fewer, two rows of a table could be as long by chance.


class _Line(NamedTuple):
    """A line that is not blank."""

    start: int
    end: int
    text: str
    indent: int  # The number of spaces before it.
    breaks_before: int  # 2 after a blank line.
    length: int  # In characters, with its indent, and with the space at which it may have been wrapped.

    @property
    def columns(self) -> int:
        """A Han character takes two."""
        return self.length + len(self.text) - len(self.text.encode("ascii", "ignore"))


class _Margin(NamedTuple):
    """The width at which a text was wrapped, and how the lines that go on from a wrap are set."""

    usual_length: int
    length: float  # Infinite if the lines agree better in columns,
    columns: float  # and the other way round.
    indent: int
    breaks_before: int
    is_certain: bool  # Otherwise the lines are ragged, or too few to show a width.
    parts_words: bool  # Whether some wrap falls between two Han characters of prose.

    def is_reached_by(self, line: _Line) -> bool:
        return line.length >= self.length or line.columns >= self.columns - _RAGGED_COLUMNS

    def wraps_a_number_after(self, line: _Line) -> bool:
        """Only a wrap can fall inside a number. After any other line, digits on the next are another number."""
        if self.is_certain and self.is_reached_by(line):
            return True
        is_long_enough = not self.is_certain or line.length >= _NEARLY_FULL * self.usual_length
        return self.parts_words and _is_prose(line) and is_long_enough

    def sets_apart(self, line: _Line) -> bool:
        """Whether it is indented, or follows a blank line, as only a new paragraph does."""
        return line.indent >= self.indent + 2 or line.breaks_before > self.breaks_before


def line_breaks(text: str) -> Iterator[tuple[int, int, str]]:
    """The start and end of each gap between lines, with what belongs there: a line break, a space or nothing."""
    lines = _without_page_numbers(_lines(text))
    margin = _margin(lines)
    yield 0, lines[0].start if lines else len(text), ""
    starts_paragraph = True
    for line, following in itertools.pairwise(lines):
        separator = _separator(line, following, margin, starts_paragraph)
        starts_paragraph = separator == "\n"
        yield line.end, following.start, separator
    if lines:
        yield lines[-1].end, len(text), ""


def _lines(text: str) -> list[_Line]:
    lines, position = [], 0
    for found in _LINE.finditer(text):
        *blank, indent = _BREAK.split(text[position : found.start()])
        length = len(indent) + len(found[0]) + text.startswith(" ", found.end())
        lines.append(_Line(*found.span(), found[0], len(indent), len(blank), length))
        position = found.end()
    return lines


def _separator(line: _Line, following: _Line, margin: _Margin | None, starts_paragraph: bool) -> str:
    is_full = margin is not None and margin.is_reached_by(line)
    if re.match(r"\d", following.text) and re.search(r"\d[.,，．]?$", line.text[-2:]):
        return "" if margin and margin.wraps_a_number_after(line) else " "
    if _CANNOT_START_A_LINE.match(following.text):
        return ""
    if _ends_a_sentence(line):
        return "" if margin and is_full and not margin.sets_apart(following) else "\n"
    is_set_apart = (starts_paragraph and _is_heading(line)) or _ITEM.match(following.text)
    return "\n" if is_set_apart and not is_full else ""


def _ends_a_sentence(line: _Line) -> bool:
    return bool(_ENDS_A_SENTENCE.search(line.text[-_SHORTEST_PROSE:]))


def _is_prose(line: _Line) -> bool:
    """Not a table's cell, nor a row of them."""
    return len(line.text) >= _SHORTEST_PROSE and len(line.text.split()) == 1


def _is_heading(line: _Line) -> bool:
    if len(line.text) > _LONGEST_HEADING or re.search("[，。,]", line.text):
        return False
    return bool(_ITEM.match(line.text) or _SECTION_TITLE.search(line.text))


def _margin(lines: Sequence[_Line]) -> _Margin | None:
    """From the lines that break off inside a sentence. None if they show no wrapping."""
    wraps = [
        (line, following)
        for line, following in itertools.pairwise(lines)
        if _CANNOT_START_A_LINE.match(following.text)
        or not (_ends_a_sentence(line) or _is_heading(line) or _ITEM.match(following.text))
    ]
    if not wraps:
        return None
    # Programs wrap at a number of characters, and pages at a number of columns. The steadier measure is the true one.
    lengths = [line.length for line, _ in wraps]
    columns = [line.columns for line, _ in wraps]
    length, column = statistics.median_high(lengths), statistics.median_high(columns)
    at_length, at_column = lengths.count(length), sum(abs(one - column) <= _RAGGED_COLUMNS for one in columns)
    if any(
        len(line.text) > _OVERLONG * length + _SHORTEST_PROSE and line.columns > _OVERLONG * column for line in lines
    ):
        return None
    full = max(at_length, at_column)
    return _Margin(
        usual_length=length,
        length=length if at_length == full else math.inf,
        columns=column if at_column == full else math.inf,
        indent=statistics.mode(following.indent for _, following in wraps),
        breaks_before=statistics.mode(following.breaks_before for _, following in wraps),
        is_certain=full * length >= _CONVINCING_CHARACTERS and 2 * full > len(wraps),
        parts_words=any(_is_prose(line) and _HAN_PAIR.match(line.text[-1] + after.text[0]) for line, after in wraps),
    )


def _without_page_numbers(lines: Sequence[_Line]) -> list[_Line]:
    if len(lines) < 2:
        return list(lines)
    squeezed = ["".join(line.text.split()) for line in lines]
    bare = {index: int(found[1]) for index, text in enumerate(squeezed) if (found := _BARE_NUMBER.fullmatch(text))}
    in_sequence = {index for pair in itertools.pairwise(bare) if bare[pair[1]] == bare[pair[0]] + 1 for index in pair}
    is_prose = 2 * sum(len(line.text) for line in lines if len(line.text) >= _SHORTEST_PROSE) > sum(map(len, squeezed))
    kept, after_a_page = [], False
    for index, line in enumerate(lines):
        if _PAGE_LABEL.fullmatch(squeezed[index]) or (
            index in bare and is_prose and (index in in_sequence or _is_lone_page_number(lines, index, bare[index]))
        ):
            after_a_page = True
        else:
            kept.append(line._replace(breaks_before=1) if after_a_page else line)  # Those blank lines say nothing.
            after_a_page = False
    return kept


def _is_lone_page_number(lines: Sequence[_Line], index: int, number: int) -> bool:
    """Not where the sentence needs it, as in 价值 / 20 / 元."""
    if number > _LAST_LONE_PAGE:
        return False
    if index == len(lines) - 1:
        return _ends_a_sentence(lines[index - 1])
    has_its_number = index > 0 and lines[index - 1].text[-1].isdigit()
    return has_its_number or not _UNIT.match(lines[index + 1].text)
