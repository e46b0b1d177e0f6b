"""A document as sentences, the same however it was laid out, and in the two spellings that the rules need."""

import dataclasses
import itertools
import re
from collections.abc import Iterable
from typing import Self

from hrn_jax.cases.characters import simplified

DATE = r"(?:(?:19|20)[\d×Xx*某]{2}|[一二][九〇○零Oo０0][〇○零Oo0一二三四五六七八九]{2})年"
NUMBERING = r"""(?:
    （(?:\d{1,3}|[一二三四五六七八九十]{1,3})）[、.]?                # （1） （一）
    | [一二三四五六七八九十]{1,3}[、.]                               # 一、
    | \d{1,3}(?:[、）]|\.(?!\d)|\.(?=(?:19|20)\d\d年))               # 1、 1.2016年, but not 1.5克
    | [㈠-㈩⑴-⒇①-⑳⒈-⒛][、.]?                                     # ㈠ ⑴
    | 第[一二三四五六七八九十]{1,3}[起节笔宗][、：，]?               # 第二起
)"""

_ONE_WIDTH = dict(zip(",;:()!?﹙﹚．０１２３４５６７８９", "，；：（）！？（）.0123456789", strict=True))
_OTHER_WIDTH = re.compile(f"[{''.join(_ONE_WIDTH)}]")
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff\x00-\x08\x1a]")
_STARTS_A_LINE = re.compile(
    rf"""{NUMBERING} | 经审理查明 | 另查明 | 本院认为[，：] | 上述事实[，有] | 被告人[^，。]{{2,8}}，[男女]
    | (?:公诉机关|[^，。]{{2,20}}检察院)(?:以[^，。]{{0,20}}诉|指控[，：])""",
    re.VERBOSE,
)
_HEADING = re.compile(f"{NUMBERING}[^，。]{{1,40}}[^，。\\d年月]", re.VERBOSE)
_SENTENCE_END = re.compile(rf"。[”）]?|\n|[：；](?={NUMBERING})", re.VERBOSE)


@dataclasses.dataclass(frozen=True, slots=True)
class Passage:
    """Some text twice over, character for character: rules read `text`, and cases keep `own`."""

    text: str  # In simplified characters, with full-width punctuation and half-width digits.
    own: str

    @classmethod
    def of(cls, own: str) -> Self:
        return cls(_OTHER_WIDTH.sub(lambda found: _ONE_WIDTH[found[0]], simplified(own)), own)

    def __getitem__(self, part: slice) -> "Passage":
        return Passage(self.text[part], self.own[part])

    def __len__(self) -> int:
        return len(self.text)

    def split_after(self, pattern: re.Pattern[str]) -> list["Passage"]:
        ends = [found.end() for found in pattern.finditer(self.text)]
        return [self[start:end] for start, end in zip([0, *ends], [*ends, len(self)], strict=True) if start < end]

    def replace(self, pattern: re.Pattern[str], new: str = "") -> "Passage":
        """`new` must be written alike in simplified and traditional characters."""
        passage = self
        for found in reversed(list(pattern.finditer(self.text))):
            passage = joined([passage[: found.start()], Passage(new, new), passage[found.end() :]])
        return passage


def joined(passages: Iterable[Passage]) -> Passage:
    parts = list(passages)
    return Passage("".join(part.text for part in parts), "".join(part.own for part in parts))


def sentences_of(document: str) -> list[Passage]:
    """A heading, or an item of a numbered list, is a sentence too."""
    whole = Passage.of(_INVISIBLE.sub("", document))
    pieces = list(map(Passage, whole.text.split(), whole.own.split()))
    parts = pieces[:1]
    for before, after in itertools.pairwise(pieces):
        gap = _gap(before.text, after.text)
        parts += [Passage(gap, gap), after]
    return joined(parts).split_after(_SENTENCE_END)


def _gap(before: str, after: str) -> str:
    """White space may end a paragraph, wrap a line or spread a title. Only punctuation and numbering tell which."""
    if before[-1] in "。：；，、" or before.endswith(("。”", "。）")):
        return ""
    if (_STARTS_A_LINE.match(after) and before[-1] != "某") or _HEADING.fullmatch(before):  # Not within 王某2、
        return "\n"
    return " " if re.fullmatch("[A-Za-z]{2}", before[-1] + after[0]) else ""
