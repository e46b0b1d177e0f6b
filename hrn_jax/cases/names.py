"""Where a fact names its defendants, and not other people with similar names.

Courts anonymise people as 王某, 王某某, 王某1, 王某甲 or 王某C, and Chinese has no spaces. So what follows
a name decides whether it is whole: 王某1 is someone else, while 王某5000元 is 王某 and a sum of money.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hrn_jax.cases.characters import folded, half_width

_LOOK_BEHIND, _LOOK_AHEAD = 24, 12  # Characters around a name that the patterns below can need.

_MASKS = "某*×Xx"
_SUFFIX = re.compile(
    r"""
      0(?!\.\d)                                           # 李某1|0, since no number starts so
    | [1-9](?=(?:19|20)\d\d年)                            # 王某|1 2018年
    | \d{1,2}(?!\d|[.:~*×-]\d|,\d{3}|[*×Xx?]+[\d万元克]   # 王某|12, but not 1.5, 1,600, 8**元
        |[万千百亿元块余克斤吨岁年月%]|多[万元克]|公[斤里]|[千毫]克|美元|小时|周岁)  # or 5万, 3公斤
    | [A-Za-z](?![A-Za-z]|[粉股盘恤罪]|[\d×*]{4}(?![\d年元]))  # 王某|C, but not K粉 or a number plate,
      (?!\d{1,3}[A-Za-z]?[\u4e00-\u9fff]{0,3}?(?:[型枪纸]|手机|电脑|[轿汽货]车|驾驶?[证照]))  # or a model: M4仿真枪
    | (?!QQ|I[CDP]|LV|CT)[A-Z]{2}(?![A-Za-z\d]|[卡牌型机电手])    # 王某|AB, but not QQ or OPPO
    | [Xx]{2}                                             # 王|xx
    | 甲(?![基卡方]) | [乙丙](?![方醇酮]) | 丁(?!某)      # 王某|甲, but not 甲基苯丙胺
    | [戊庚壬癸] | 己(?![经被于]) | 辛(?![苦某])
    | [一二三四五六七八九](?=[,。;()的]|、[^二三四五六七八九十]|等人)  # 王某|二。
    """,
    re.VERBOSE,
)
# After a short number these may count things (王某2次) or start the next word (王某2次日).
_MEASURE_WORD = re.compile(
    r"""
      人(?![民身]) | 次(?!日) | 名(?![下义字叫为]) | 支(?![付持取配使]) | 部(?![分门]) | 包(?![庇括养])
    | 只(?![是好得能]) | 条(?!件) | 股(?![东权]) | 期(?!间) | 套(?![取现]) | 笔(?![录记]) | 点(?![燃火击了])
    | 个(?!人(?:[账帐所名信财消使的]|银行))               # 2个人 are two people, but 2个人账户 is 2's account
    | (?<=0)[多来几]                                     # Only a round number is rough: 20多次, but 王某2|多次
    | 分钟 | [箱袋盒瓶粒颗片件辆台张份天日时号]
    """,
    re.VERBOSE,
)
_PLACE = re.compile("[省市县区镇乡村国地路街巷号栋幢室楼组]|公司|小区|大道|单元")

# Any character may end a given name (王某军), and most may also start the next word (王某明知).
_GIVEN_NAME = re.compile(
    r"""
    (?![的等家处说称述证伤后时某甲乙丙丁己辛一二三四五六七八九]
      |明知|强行|强迫|平时|成立|安排|利用|全部|根据|顺手|清楚|金额|财物)
    [\u4e00-\u9fff]
    """,
    re.VERBOSE,
)
_ONLY_IN_NAMES = (
    "霞芳涛娟婷娜莉玲燕萍琴梅兰凤艳丽秀珍敏慧娥娇妮媛倩莹琳璐瑶茹蓉薇芬芝菊莲淑珊婵嫦娣"
    "伟杰辉鹏磊鑫斌彬浩昊宇峰锋坤鸿彪旭晖晨凯俊勇翔毅楠栋炜煜霖琪琦璇瑜钧铭森淼"
)
_OFTEN_IN_NAMES = (
    "军华明平强红生林龙国文东海成玉英云飞刚波亮超兵民春荣祥福贵才财新忠志安康宝德良山江清青松庆永"
    "友元光全根金银香美雪洁静丹虎武雄豪阳洋达顺胜利兴旺喜义仁礼智中群权泉南北昌富健君"
)
_NAME_ENDS = re.compile("[、,。;()的与和及等]")
_ROLE = re.compile("被害人|受害人|被害者|受害者|证人(?<![保公见]证人)|失主|事主|死者|案外人")
_AFTER_ANOTHER_ROLE = re.compile(
    rf"""
    ({_ROLE.pattern})[:：]?                   # 被害人|孙某
    (?:[\u4e00-\u9fff][某*＊×Xx]{{1,2}}\w?、)*$  # 证人吕某芳、|冯某
    """,
    re.VERBOSE,
)
# Nobody is their own relative, so the second 吕某 in 吕某藏在其父亲吕某家中 is someone else.
_OWN_RELATIVE = re.compile(
    r"""
    (?: 的? | [^。；;\n某*×]* (?<!被害人) 其 )
    (?: [父母]亲? | 儿?子 | 女儿? | 丈?夫 | 妻子?
      | [堂表胞]?(?:[哥姐弟妹]{1,2}|兄) | [叔伯舅姑姨爷奶]{1,2}父? | [侄孙][子女] )
    """,
    re.VERBOSE,
)
_PLACEHOLDER_ENDINGS = ("]", ">", ")", "】")
_DEFENDANT_PLACEHOLDER = re.compile(r"[\[<【]被告人?[A-Z\dＡ-Ｚ]{1,3}[\]>】]")
_DOUBLE_SURNAMES = ("欧阳", "诸葛", "夏侯", "上官", "慕容")


class Mention(NamedTuple):
    """Where a fact names a defendant."""

    start: int
    end: int
    defendant: int  # An index into the names.


class Segment(NamedTuple):
    """A span of a fact: one mention of a defendant, or the text between two mentions."""

    start: int
    end: int
    rank: int | None  # The mentioned defendant's, counted from 0. None for the text between mentions.


class SplitFact(NamedTuple):
    """A fact cut at its mentions, with the defendants ranked by first mention.

    Models know a defendant by rank, so that neither the names nor the order in which a file lists them can matter.
    """

    fact: str
    named: tuple[int, ...]  # For each rank, an index into the names. A defendant who is never mentioned has no rank.
    segments: tuple[Segment, ...]  # They cover the fact: text, mention, text and so on. A text may be empty.

    def with_mentions_as(self, replacement: Callable[[int], str]) -> str:
        """The fact with `replacement(rank)` in place of each mention."""
        return "".join(
            self.fact[start:end] if rank is None else replacement(rank) for start, end, rank in self.segments
        )


class _Occurrence(NamedTuple):
    """A name's characters in a fact. They may be only the start of another person's name."""

    start: int
    before: str
    name: str
    after: str  # In half width, like the name.


def find_mentions(fact: str, names: Sequence[str]) -> list[Mention]:
    """The defendants' mentions, in order and without overlaps. The longest name is tried first, in either script."""
    plain, _ = _forms(fact)
    candidates = [
        (start, -len(name), not fact.startswith(name, start), defendant)
        for defendant, name in enumerate(names)
        for start in _own_starts(name, fact)
    ]
    mentions, last_end, last_defendant = [], 0, None
    for start, minus_length, _, defendant in sorted(candidates):
        if start < last_end:
            continue
        is_repeated = defendant == last_defendant and _is_masked(names[defendant])
        if not (is_repeated and _OWN_RELATIVE.fullmatch(plain, last_end, start)):
            mentions.append(Mention(start, start - minus_length, defendant))
        last_end, last_defendant = start - minus_length, defendant
    return mentions


def split_at_mentions(fact: str, names: Sequence[str]) -> SplitFact:
    ranks: dict[int, int] = {}
    segments, position = [], 0
    for start, end, defendant in find_mentions(fact, names):
        segments.append(Segment(position, start, None))
        segments.append(Segment(start, end, ranks.setdefault(defendant, len(ranks))))
        position = end
    segments.append(Segment(position, len(fact), None))
    return SplitFact(fact, tuple(ranks), tuple(segments))


def namesakes(fact: str, names: Sequence[str]) -> list[str]:
    """The victims and witnesses who bear a defendant's masked name or placeholder, as in 被害人[被告B]."""
    shareable = (name for name in names if _is_masked(name) or _is_placeholder(name))
    plain, narrow = _forms(fact)
    near_roles = "".join(narrow[role.end() : role.end() + 2 * _LOOK_BEHIND] for role in _ROLE.finditer(narrow))
    longest_last = sorted((name for name in shareable if _comparable(name) in near_roles), key=len)
    by_start = {start: name for name in longest_last for start in _whole_starts(name, fact)}
    with_roles = (role + name for start, name in by_start.items() if (role := _role(_before(plain, start))))
    return list(dict.fromkeys(with_roles))


def strangers(fact: str, names: Sequence[str]) -> list[str]:
    """The placeholders in the fact that are none of these defendants', as [被告C] beside [被告A] and [被告B]."""
    if not any(map(_is_placeholder, names)):
        return []
    known = set(map(_comparable, names))
    found = _DEFENDANT_PLACEHOLDER.findall(_forms(fact)[0])
    return list(dict.fromkeys(one for one in found if _comparable(one) not in known))


@functools.lru_cache(maxsize=1)  # Several questions are asked about one fact in a row.
def _forms(fact: str) -> tuple[str, str]:
    """In simplified characters; and that in half width, which is how names are compared."""
    plain = folded(fact)
    return plain, half_width(plain)


@functools.lru_cache(maxsize=1 << 14)
def _comparable(name: str) -> str:
    return half_width(folded(name))


@functools.lru_cache(maxsize=1 << 14)
def _is_masked(name: str) -> bool:
    return any(mask in name for mask in _MASKS) and not _is_placeholder(name) and not name.endswith("公司")


def _is_placeholder(name: str) -> bool:
    return name.endswith(_PLACEHOLDER_ENDINGS)


def _own_starts(name: str, fact: str) -> Sequence[int]:
    """A masked name after a role is another person's."""
    plain, starts = _forms(fact)[0], _whole_starts(name, fact)
    return [start for start in starts if not _role(_before(plain, start))] if _is_masked(_comparable(name)) else starts


@functools.lru_cache(maxsize=32)  # As for `_forms`.
def _whole_starts(name: str, fact: str) -> tuple[int, ...]:
    """Where the name stands whole, and not as a part of another name or of a word."""
    name, (plain, narrow) = _comparable(name), _forms(fact)
    starts = _starts(name, narrow)
    if _is_placeholder(name) or name.endswith("公司"):  # Nothing extends them.
        return tuple(starts)
    occurrences = (
        _Occurrence(start, _before(plain, start), name, narrow[start + len(name) : start + len(name) + _LOOK_AHEAD])
        for start in starts
    )
    with_suffixes = [(found, _possible_suffix(found)) for found in occurrences]
    others = {suffix for found, suffix in with_suffixes if suffix and _is_another_name(found, suffix)}
    return tuple(
        found.start for found, suffix in with_suffixes if suffix not in others and not _is_inside_a_word(found)
    )


def _starts(name: str, text: str) -> Iterator[int]:
    start = -len(name)
    for gap in text.split(name)[:-1]:
        start += len(name) + len(gap)
        yield start


def _before(text: str, start: int) -> str:
    return text[start - _LOOK_BEHIND : start] if start > _LOOK_BEHIND else text[:start]


def _role(before: str) -> str | None:
    """The word that makes the name after this text someone else's, such as 被害人."""
    found = _AFTER_ANOTHER_ROLE.search(before)
    return found[1] if found else None


def _possible_suffix(found: _Occurrence) -> str:
    """The characters that might turn this name into another person's."""
    last, after = found.name[-1], found.after
    if last in _MASKS and after.startswith(last):
        is_masked_text = last != "某" and after.startswith(2 * last)  # No name has three: 孙×|××至八个月.
        return "" if is_masked_text or _is_masked_place(after) else last
    suffix = _SUFFIX.match(after) or _GIVEN_NAME.match(after)
    return suffix[0] if suffix else ""


def _is_masked_place(text: str) -> bool:
    return text[0] == "某" and text[1:2] in tuple("省市县区镇乡村国地")


def _is_another_name(found: _Occurrence, suffix: str) -> bool:
    """Whether name and suffix are surely another person's name here. If so, they are throughout the fact."""
    if suffix.isdigit():
        return suffix == "0" or not _MEASURE_WORD.match(found.after, len(suffix))
    if suffix in _MASKS or _SUFFIX.match(found.after):
        return True
    is_short = len(found.name) == 2  # A name of three characters is whole.
    if is_short and suffix in _ONLY_IN_NAMES and found.after[1:2] not in tuple(_MASKS):
        return True
    if not _NAME_ENDS.match(found.after, len(suffix)):
        return False
    return (is_short and suffix in _OFTEN_IN_NAMES) or bool(_role(found.before))


def _is_inside_a_word(found: _Occurrence) -> bool:
    if not found.name.strip(_MASKS):  # The name XX is not in XX路, 138XX or XXX.
        return bool(_PLACE.match(found.after) or re.search(f"[{_MASKS}\\d]$", found.before))
    left, right = found.before[-1:] + found.name[0], found.name[-2:] + found.after[:1]
    if left in _DOUBLE_SURNAMES or _is_latin(right, 3):
        return True
    return found.name[0].isascii() and _is_latin(half_width(left), 2)


def _is_latin(text: str, letters: int) -> bool:
    return len(text) == letters and text.isascii() and text.isalpha()
