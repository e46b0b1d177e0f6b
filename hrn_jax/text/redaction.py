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
from collections.abc import Container, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import split_at_mentions

FEWEST_CASES = 5
MASK = "□"

_NUMBER = re.compile(r"(\d+[余多万亿千]*(?:[元克年月日时]|公斤)?)")
_LETTERS = re.compile(r"[^\W\d_]+|[·•*×]")  # With the dots of 买买提·艾力 and the stars of 王**.
_CHINESE_WORD = re.compile("[\u4e00-\u9fff]{2,}")
_PARTICLES = frozenset("的了将被把在与及等给对并后到至用持让称是又再已都还")  # Names hardly ever have these.
ROLES = {"被害人", "受害人", "被害者", "受害者", "证人", "死者", "失主", "事主"}
# The common surnames, but for those that are also everyday words, such as 于, 向 and 曾.
_SURNAMES = frozenset(
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐许韩冯邓曹彭肖田董袁潘蒋蔡杜叶程苏魏吕丁沈姚卢姜崔钟谭陆汪范金石廖"
    "贾夏韦傅方白邹孟熊秦邱江尹薛闫阎段雷侯龙史陶黎贺顾毛郝龚邵严覃武戴莫孔汤温康施文牛樊葛邢齐乔伍庞颜倪庄聂章鲁岳翟殷詹"
    "申耿兰焦俞柳甘祝宁尚符舒阮柯纪梅童凌毕季裴霍涂苗谷盛曲翁冉骆蓝游辛靳柴蒙鲍华喻祁蒲滕屈饶牟艾穆卓古吉缪褚娄窦戚岑"
)
_BEFORE_A_NAME = ROLES | _SURNAMES

# Two cases are near-duplicates if they share this much of their word triples, as MinHash estimates it.
_DUPLICATE_SHARE, _HASHES, _HASHES_PER_BAND = 0.4, 126, 3
_MOST_TRIPLES = 2000
_MULTIPLIERS = np.array([pow(0x9E3779B97F4A7C15, 1 + power, 2**64) for power in range(_HASHES)], np.uint64)


class RedactedCases(NamedTuple):
    """Training cases with `MASK` in place of their rare text. Labels and defendants are as they were."""

    cases: list[Case]
    groups: np.ndarray  # A number for each case, which near-duplicates share.


_IN_DICTIONARY = ("word", "proper noun")


@dataclasses.dataclass(eq=False, slots=True)  # Facts share the piece of a word, so sets can hash it by identity.
class _Piece:
    text: str
    kind: Literal["word", "proper noun", "loose", "number", "other"]  # Others: mentions, particles and punctuation.


def redact(cases: Iterable[Case]) -> RedactedCases:
    """Nothing in it is random."""
    cases = list(cases)
    facts = [_pieces(case) for case in cases]
    groups = _duplicate_groups(facts)
    words = shared_texts(([one.text for one in set(fact) if one.kind in _IN_DICTIONARY] for fact in facts), groups)
    facts = [_with_runs(fact, words) for fact in facts]
    runs = shared_texts(([piece.text for piece in fact if piece.kind == "loose"] for fact in facts), groups)
    masked = [dataclasses.replace(case, fact=_masked(fact, runs)) for case, fact in zip(cases, facts, strict=True)]
    return RedactedCases(masked, groups)


def _masked(pieces: Iterable[_Piece], common_runs: Container[str]) -> str:
    """One character is no name, so it stays."""
    return "".join(
        [
            MASK if piece.kind == "loose" and len(piece.text) > 1 and piece.text not in common_runs else piece.text
            for piece in pieces
        ]
    )


def shared_texts(texts_by_case: Iterable[Iterable[str]], groups: np.ndarray) -> set[str]:
    """The texts that `FEWEST_CASES` groups of cases have."""
    groups_of, shared = collections.defaultdict[str, set[int]](set), set[str]()
    for texts, group in zip(texts_by_case, groups.tolist(), strict=True):
        for text in set(texts) - shared:
            groups_of[text].add(group)
            if len(groups_of[text]) == FEWEST_CASES:
                shared.add(text)
    return shared


def texts_between_mentions(case: Case) -> list[str]:
    """The stretches of a redacted fact that hold no mention of a defendant and no `MASK`."""
    return split_at_mentions(case.fact, case.names).with_mentions_as(lambda rank: MASK).split(MASK)


def _with_runs(pieces: Sequence[_Piece], common_words: Container[str]) -> list[_Piece]:
    """Joins neighbouring loose pieces, and the rare words that may be names or parts of them."""
    rare = {
        piece
        for piece in set(pieces)
        if piece.kind == "loose" or (piece.kind in _IN_DICTIONARY and piece.text not in common_words)
    }
    introduced = {piece.text for last, piece in itertools.pairwise(pieces) if piece in rare and last.text in ROLES}
    joined = [_Piece("", "other")]
    for piece in pieces:
        if piece not in rare and piece.text not in introduced:
            joined.append(piece)
        elif joined[-1].kind == "loose":
            joined[-1] = _Piece(joined[-1].text + piece.text, "loose")
        elif piece.text in introduced or piece.kind == "proper noun" or piece.text[:1] in _SURNAMES:
            joined.append(_Piece(piece.text, "loose"))
        else:
            joined.append(piece)
    return joined


def _pieces(case: Case) -> list[_Piece]:
    pieces = []
    for start, end, rank in split_at_mentions(case.fact, case.names).segments:
        if rank is not None:
            pieces.append(_Piece(case.fact[start:end], "other"))
            continue
        for index, part in enumerate(_NUMBER.split(case.fact[start:end])):
            if part:
                pieces += [_Piece(part, "number")] if index % 2 else _words(part)
    return pieces


def _words(text: str) -> list[_Piece]:
    import rjieba  # It takes 35 MB, and predicting needs only this module's constants.

    words = rjieba.cut(text, False)  # Without its hidden Markov model, jieba makes up no words.
    pieces = list(map(_piece_of, words))
    for index in itertools.compress(range(1, len(words)), map(_BEFORE_A_NAME.__contains__, words)):
        if _is_where_a_name_stands(words, index):
            pieces[index] = _Piece(words[index], "loose")
    return pieces


def _is_where_a_name_stands(words: Sequence[str], index: int) -> bool:
    """Some names are ordinary words: 王|成功, 被害人|高峰. But the 林 of 王林 ends a name, and starts none."""
    *earlier, last, word = words[max(index - 3, 0) : index + 1]
    if len(word) != 2:
        return False
    if last in ROLES:
        return word[0] in _SURNAMES
    return last in _SURNAMES and _SURNAMES.isdisjoint("".join(earlier)[-2:])


@functools.lru_cache(maxsize=1 << 18)
def _piece_of(word: str) -> _Piece:
    import rjieba

    if _CHINESE_WORD.fullmatch(word):
        tags = {tag[:2] for _, tag in rjieba.tag(word, False)}  # nr is a person, ns a place, nt a body, nz any other.
        return _Piece(word, "loose" if "nr" in tags else "proper noun" if tags & {"ns", "nt", "nz"} else "word")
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
    words = [b"", b"", *[piece.text.encode() for piece in fact if piece.kind in ("word", "number")], b""]
    triples = map(b"|".join, zip(words, words[1:], words[2:], strict=False))
    hashes = np.fromiter(map(zlib.crc32, triples), np.uint64)
    if len(hashes) > _MOST_TRIPLES:
        hashes = np.unique(hashes)[:_MOST_TRIPLES]  # Near-duplicates keep the same sample, and memory stays small.
    return (hashes[:, None] * _MULTIPLIERS).min(axis=0)
