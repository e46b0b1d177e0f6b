"""Where a fact names its defendants, and not other people with similar names.

Courts anonymise people as 王某, 王某某, 王某1, 王某甲 or 王某C, and Chinese has no spaces. So what follows
a name decides whether it is whole: 王某1 is someone else, while 王某5000元 is 王某 and a sum of money.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

_FULL_WIDTH_OFFSET = 0xFEE0
_HALF_WIDTH = {code + _FULL_WIDTH_OFFSET: code for code in range(0x21, 0x7F)}
_LOOK_AHEAD = 12  # Characters after a name that the patterns below can need.

_MASKS = "某*×Xx"
_TAG = re.compile(
    r"0(?!\.\d)"  # No number starts so: 李某1 is not in 李某10 or 李某1000元.
    r"|[1-9](?=(?:19|20)\d\d年)"
    r"|\d{1,2}(?!\d|[.:~*×-]\d|,\d{3}|[万千百亿元块余克斤吨岁年月%]|多[万元克]|公[斤里]|[千毫]克|美元|小时)"
    r"|[A-Za-z](?![A-Za-z]|[粉股盘恤罪]|[\d×*]{4}(?![\d年元]))|[Xx]{2}"
    r"|甲(?![基卡方])|[乙丙](?![方醇酮])|丁(?!某)|[戊庚壬癸]|己(?![经被于])|辛(?![苦某])"
    r"|[一二三四五六七八九](?=[,。;()的]|、[^二三四五六七八九十]|等人)"
)
_MASKED_PLACE = re.compile("某[省市县区镇乡村国地]")
# After a short number these may count things (王某2次) or start the next word (王某2次日).
_MEASURE = re.compile(
    "人(?!民)|次(?!日)|个(?!人)|名(?!下)|支(?!付)|部(?!分)|分钟|[包箱袋盒瓶粒颗片只条件辆台张笔份套股期天日时号]"
)
# Any character may end a given name (王某军), so one counts only where a role introduces it: 被害人王某军，
_GIVEN_NAME = re.compile("(?![的等家处说称述证伤后时某甲乙丙丁己辛一二三四五六七八九])[\u4e00-\u9fff]")
_OTHER_ROLES = ("被害人", "受害人", "证人")
_NAME_ENDS = re.compile("[、,。;(的]")
_CLOSED_ENDINGS = ("]", ">", ")", "】", "公司")  # Nothing extends a placeholder or a company's name.
_DOUBLE_SURNAMES = ("欧阳", "诸葛", "夏侯", "上官", "慕容")


class Mention(NamedTuple):
    start: int
    end: int
    defendant: int  # An index into the names.


class _Occurrence(NamedTuple):
    """A name's characters in a fact. They may be only the start of another person's name."""

    before: str
    name: str
    after: str


def find_mentions(fact: str, names: Sequence[str]) -> list[Mention]:
    """In order and without overlaps. The longest name is tried first."""
    candidates = [
        (start, -end, defendant) for defendant, name in enumerate(names) for start, end in _spans_of(name, fact)
    ]
    mentions: list[Mention] = []
    for start, minus_end, defendant in sorted(candidates):
        if not mentions or start >= mentions[-1].end:
            mentions.append(Mention(start, -minus_end, defendant))
    return mentions


def _spans_of(name: str, fact: str) -> list[tuple[int, int]]:
    name = name.translate(_HALF_WIDTH)
    spans = [found.span() for found in _in_either_width(name).finditer(fact)]
    if name.endswith(_CLOSED_ENDINGS):
        return spans
    occurrences = [
        _Occurrence(fact[max(start - 3, 0) : start], name, fact[end : end + _LOOK_AHEAD].translate(_HALF_WIDTH))
        for start, end in spans
    ]
    tags = list(map(_tag, occurrences))
    others = {tag for found, tag in zip(occurrences, tags, strict=True) if tag and _is_certain(found, tag)}
    found_spans = zip(spans, occurrences, tags, strict=True)
    return [span for span, found, tag in found_spans if tag not in others and not _is_inside_a_word(found)]


@functools.lru_cache(maxsize=1 << 14)
def _in_either_width(name: str) -> re.Pattern[str]:
    def either(character: str) -> str:
        wide = ord(character) + _FULL_WIDTH_OFFSET
        return f"[{re.escape(character)}{chr(wide)}]" if wide in _HALF_WIDTH else re.escape(character)

    return re.compile("".join(map(either, name)))


def _tag(found: _Occurrence) -> str:
    """The characters that might turn this name into another person's."""
    _, name, after = found
    if name[-1] in _MASKS and after.startswith(name[-1]):
        return "" if _MASKED_PLACE.match(after) else name[-1]
    tag = _TAG.match(after) or _GIVEN_NAME.match(after)
    return tag[0] if tag else ""


def _is_certain(found: _Occurrence, tag: str) -> bool:
    """A doubtful tag counts only if the fact has it beyond doubt somewhere else."""
    if tag.isdigit():
        return tag == "0" or not _MEASURE.match(found.after, len(tag))
    if tag in _MASKS or _TAG.match(found.after):
        return True
    return found.before.endswith(_OTHER_ROLES) and bool(_NAME_ENDS.match(found.after, len(tag)))


def _is_inside_a_word(found: _Occurrence) -> bool:
    left, right = found.before[-1:].translate(_HALF_WIDTH) + found.name[0], found.name[-2:] + found.after[:1]
    return left in _DOUBLE_SURNAMES or _is_latin(left, 2) or _is_latin(right, 3)


def _is_latin(text: str, letters: int) -> bool:
    return len(text) == letters and text.isascii() and text.isalpha()
