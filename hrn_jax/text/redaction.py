"""Takes names and other rare text out of the training cases, before any vocabulary is made from them.

An export ships its vocabularies, and n-grams can be chained back into sentences even when they are hashed. So a
vocabulary holds only what `FEWEST_CASES` cases share, and near-duplicate cases count as one.

That alone would let a name's characters count towards common n-grams and lengths. So a fact is cut into the words of
jieba's public dictionary, numbers, punctuation and the defendants' mentions. What lies between those is a run of loose
characters, and that is where other people's names are. A rare run becomes one `MASK`, whatever its length and its
characters, so nothing that is counted later depends on it.
"""

import collections
import dataclasses
import functools
import itertools
import re
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import rjieba

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import split_at_mentions

FEWEST_CASES = 5
MASK = "□"

_NUMBER = re.compile(r"(\d+[余多万亿千]*(?:[元克年月日时]|公斤)?)")
_LETTERS = re.compile(r"[^\W\d_]+|[·•*×]")  # With the dots of 买买提·艾力 and the stars of 王**.
_CHINESE_WORD = re.compile("[\u4e00-\u9fff]{2,}")
_PARTICLES = frozenset("的了将被把在与及等给对并后到至用持让称是又再已都还")  # Names hardly ever have these.
_ROLES = {"被害人", "受害人", "被害者", "受害者", "证人", "死者", "失主", "事主"}
# The common surnames, but for those that are also everyday words, such as 于, 向 and 曾.
_SURNAMES = frozenset(
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐许韩冯邓曹彭肖田董袁潘蒋蔡杜叶程苏魏吕丁沈姚卢姜崔钟谭陆汪范金石廖"
    "贾夏韦傅方白邹孟熊秦邱江尹薛闫阎段雷侯龙史陶黎贺顾毛郝龚邵严覃武戴莫孔汤温康施文牛樊葛邢齐乔伍庞颜倪庄聂章鲁岳翟殷詹"
    "申耿兰焦俞柳甘祝宁尚符舒阮柯纪梅童凌毕季裴霍涂苗谷盛曲翁冉骆蓝游辛靳柴蒙鲍华喻祁蒲滕屈饶牟艾穆卓古吉缪褚娄窦戚岑"
)

# Two cases are near-duplicates if they share this much of their word triples, as MinHash estimates it.
_DUPLICATE_SHARE, _HASHES, _HASHES_PER_BAND = 0.4, 126, 3
_MULTIPLIERS = np.array([pow(0x9E3779B97F4A7C15, 1 + power, 2**64) for power in range(_HASHES)], np.uint64)


class RedactedCases(NamedTuple):
    """Training cases with `MASK` in place of their rare text. Labels and defendants are as they were."""

    cases: list[Case]
    groups: np.ndarray  # A number for each case, which near-duplicates share.


class _Piece(NamedTuple):
    text: str
    kind: Literal["word", "loose", "number", "other"]  # Others are mentions, particles and punctuation.


def redact(cases: Iterable[Case]) -> RedactedCases:
    """Nothing in it is random."""
    cases = list(cases)
    facts = [list(_pieces(case)) for case in cases]
    groups = _duplicate_groups(facts)
    words = _shared(([piece.text for piece in fact if piece.kind == "word"] for fact in facts), groups)
    facts = [_with_runs(fact, words) for fact in facts]
    runs = _shared(([piece.text for piece in fact if piece.kind == "loose"] for fact in facts), groups)
    masked = [dataclasses.replace(case, fact=_masked(fact, runs)) for case, fact in zip(cases, facts, strict=True)]
    return RedactedCases(masked, groups)


def _masked(pieces: Iterable[_Piece], common_runs: Container[str]) -> str:
    """One character is no name, so it stays."""
    return "".join(
        MASK if kind == "loose" and len(text) > 1 and text not in common_runs else text for text, kind in pieces
    )


def _shared(texts_by_case: Iterable[Iterable[str]], groups: np.ndarray) -> set[str]:
    """The texts that enough groups of cases have."""
    groups_of = collections.defaultdict[str, set[int]](set)
    for texts, group in zip(texts_by_case, groups.tolist(), strict=True):
        for text in set(texts):
            if len(groups_of[text]) < FEWEST_CASES:
                groups_of[text].add(group)
    return {text for text, found in groups_of.items() if len(found) >= FEWEST_CASES}


def _with_runs(pieces: Iterable[_Piece], common_words: Container[str]) -> list[_Piece]:
    """Joins neighbouring loose pieces. A rare word after one, or after a role, may be a name too, and joins them."""
    joined = [_Piece("", "other")]
    for piece in pieces:
        last = joined[-1]
        may_be_name = piece.kind == "loose" or (piece.kind == "word" and piece.text not in common_words)
        if may_be_name and last.kind == "loose":
            joined[-1] = _Piece(last.text + piece.text, "loose")
        else:
            joined.append(_Piece(piece.text, "loose") if may_be_name and last.text in _ROLES else piece)
    return joined


def _pieces(case: Case) -> Iterator[_Piece]:
    for start, end, rank in split_at_mentions(case.fact, case.names).segments:
        text = case.fact[start:end]
        yield from _pieces_between_mentions(text) if rank is None else [_Piece(text, "other")]


def _pieces_between_mentions(text: str) -> Iterator[_Piece]:
    for index, part in enumerate(_NUMBER.split(text)):
        if index % 2:
            yield _Piece(part, "number")
            continue
        # Without its hidden Markov model, jieba makes up no words.
        for before, word in itertools.pairwise(["", *rjieba.cut(part, False)]):
            # Some names are ordinary words: 王|成功, 被害人|高峰.
            is_name = len(word) == 2 and (before in _SURNAMES or (before in _ROLES and word[0] in _SURNAMES))
            yield _Piece(word, "loose") if is_name else _piece_of(word)


@functools.lru_cache(maxsize=1 << 18)
def _piece_of(word: str) -> _Piece:
    if _CHINESE_WORD.fullmatch(word) and not any(tag.startswith("nr") for _, tag in rjieba.tag(word, False)):
        return _Piece(word, "word")  # The tag nr marks the dictionary's personal names.
    return _Piece(word, "loose" if _LETTERS.search(word) and word not in _PARTICLES else "other")


def _duplicate_groups(facts: Sequence[Sequence[_Piece]]) -> np.ndarray:
    """Each case joins the group of the earlier case that is most like it, if that one is a near-duplicate."""
    signatures = np.array([_signature(fact) for fact in facts])
    groups, latest_with_band = np.arange(len(facts)), dict[tuple[int, bytes], int]()
    for index, signature in enumerate(signatures):
        bands = list(enumerate(map(bytes, signature.reshape(-1, _HASHES_PER_BAND))))
        if earlier := sorted({latest_with_band[band] for band in bands if band in latest_with_band}):
            shares = (signatures[earlier] == signature).mean(axis=1)
            if shares.max() >= _DUPLICATE_SHARE:
                groups[index] = groups[earlier[shares.argmax()]]
        latest_with_band.update(dict.fromkeys(bands, index))
    return groups


def _signature(fact: Sequence[_Piece]) -> np.ndarray:
    """The MinHash of a fact's words and numbers, three at a time. Names take no part in it."""
    words = ["", "", *(text for text, kind in fact if kind in ("word", "number")), ""]
    triples = ("|".join(triple) for triple in zip(words, words[1:], words[2:], strict=False))
    hashes = np.array([zlib.crc32(triple.encode()) for triple in triples], np.uint64)
    return (hashes[:, None] * _MULTIPLIERS).min(axis=0)
