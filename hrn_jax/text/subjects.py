"""Whom a clause is about: one defendant, a list of them, "both defendants" or "the others".

Each defendant is first marked as one character, so that one pattern fits every text and no name is read as a word.
"""

import re
from collections.abc import Sequence

from hrn_jax.cases.names import find_mentions
from hrn_jax.text.memo import memoized

_FIRST = 0xF0000  # A private plane of Unicode.
DEFENDANT = "[\U000f0000-\U000f0fff]"
# 王某、李某及被告人赵某, even with someone else in between.
DEFENDANTS = rf"{DEFENDANT}(?:(?:、\w{{2,3}}、|[、和及与]|以及)(?:被告人)?{DEFENDANT}){{0,200}}"

_DEFENDANT = re.compile(DEFENDANT)
_COUNTS = {word: count for count, word in enumerate("一二三四五六七八九", 1)} | {"两": 2}
_COUNT = r"(?:[二三四五六七八九]?十[一二三四五六七八九]?|[二两三四五六七八九]|\d{1,3})"
_SUBJECT = re.compile(
    rf"""
    (?P<list>{DEFENDANTS})(?P<more>等)?(?:(?P<size>{_COUNT})[名位]?(?:被告)?人)?       # 王某、李某等二人
    | (?P<others>其[余他它][^，]{{0,3}}被告人?)                                        # 其余被告人
    | (?<!第)(?P<count>{_COUNT})(?:[名位个]?被告人?|人(?=[均系都在到归案犯能如的自主具有被]))  # 二被告人
    | (?:各|全体|全部|所有|众|[上前]述|以上)[名位]?被告人?(?![^，]?的辩护)             # 各被告人
    """,
    re.VERBOSE,
)
# 王某协助抓获李某，构成立功 is about 王某.
_BEFORE_AN_OBJECT = re.compile(
    "(?:[被受向给为同与较比系经由将在]|抓[获捕]了?|协助|帮助|检举|举报|揭发|规劝|劝说|指使|安排|纠集|雇佣|听从|明知|跟随|配合"
    "|相对于?|[小轻次低大]于|按照?|供述了?|供出|提供|同案[犯人]?|带领|陪同|邀约|通知)(?:同案|本案)?(?:被告人|犯|人)?$"
)


def marked(text: str, names: Sequence[str]) -> str:
    text = _DEFENDANT.sub("?", text)
    parts, position = [], 0
    for start, end, defendant in find_mentions(text, names):
        parts += [text[position:start], chr(_FIRST + defendant)]
        position = end
    return "".join([*parts, text[position:]])


@memoized
def defendants_in(marked_text: str) -> tuple[int, ...]:
    """As indices into the names."""
    return tuple(dict.fromkeys(ord(mark) - _FIRST for mark in _DEFENDANT.findall(marked_text)))


class Subjects:
    """Follows the subject through marked text. Until someone is named it is every defendant."""

    def __init__(self, count: int) -> None:
        self._everyone = tuple(range(count))
        self._last_list: tuple[int, ...] = ()
        self._last_named: tuple[int, ...] = ()  # The last two lists together.
        self._excepted = False  # After 除王某外, 各被告人 leaves 王某 out.
        self.defendants = self._everyone
        self.certain = True  # False after 二被告人 where there are three, and no two have just been named.

    def read(self, clause: str, start: int, end: int) -> None:
        if len(self._everyone) == 1:
            return
        for found in _SUBJECT.finditer(clause, start, end):
            before = clause[max(found.start() - 10, 0) : found.start()]
            if not _BEFORE_AN_OBJECT.search(before) or re.search("(?:认为|因为|鉴于)(?:被告人)?$", before):
                self.defendants, self.certain = self._meant(found, before)

    def _meant(self, found: re.Match[str], before: str) -> tuple[tuple[int, ...], bool]:
        if found["list"]:
            named = defendants_in(found["list"])
            self._last_named, self._last_list = tuple(dict.fromkeys(self._last_list + named)), named
            self._excepted = bool(re.search("除了?(?:被告人)?$", before))
            if self._excepted:
                return self._others(), True
            is_everyone = found["size"] and _number(found["size"]) == len(self._everyone)
            return self._everyone if is_everyone else self._last_list, True
        if found["others"] or self._excepted:
            self._excepted = False
            return self._others(), True
        if not found["count"] or _number(found["count"]) == len(self._everyone):
            return self._everyone, True
        for named in (self._last_list, self._last_named):  # 王某负责销售，李某负责记账，二人均系从犯
            if _number(found["count"]) == len(named):
                return named, True
        return self._everyone, False

    def _others(self) -> tuple[int, ...]:
        return tuple(defendant for defendant in self._everyone if defendant not in self._last_list)


def _number(words: str) -> int:
    tens, ten, ones = words.partition("十")
    if not ten:
        return int(words) if words.isdigit() else _COUNTS.get(words, 0)
    return 10 * _COUNTS.get(tens, 1) + _COUNTS.get(ones, 0)
