"""The word models' vocabulary. An export ships it, so it can hold nobody's name.

Text is cut only into single characters, numerals and words of jieba's public dictionary. A word that the dictionary
lists as a person's name is cut into characters too. Some names are ordinary words (高峰), so a word that follows a
victim's or witness's role is not counted in that case. What is stored of each word is a checksum, in numerical order.
"""

import collections
import dataclasses
import functools
import hashlib
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator

import cn2an
import numpy as np
import rjieba

from hrn_jax.cases.case import Case
from hrn_jax.cases.characters import folded
from hrn_jax.cases.names import find_mentions
from hrn_jax.models.classifiers.architecture import SpecialIds, Tokens
from hrn_jax.models.classifiers.network import NOT_A_NUMBER

_VERSION = 1  # Raise it whenever the same text would give other words.

SPECIAL = SpecialIds(unk_id=1, asked_id=2, defendant_ids=tuple(range(3, 11)))
FULL_STOP_ID = 11
_FIRST_WORD_ID = 12

DIGITS = 8  # A larger number counts as all nines.
_NUMERAL = re.compile(
    r"""
      (?P<arabic> [0-9]{1,3} (?: ,[0-9]{3} )+ (?![0-9])      # 12,500
                | [0-9]+ )                                   # 12500
      (?P<fraction> \.[0-9]+ )?                              # 3.5
      (?P<scale> [余多]?[万亿] )?                             # 3.5万, 20余万
    | (?P<chinese> [一二两三四五六七八九十] [零一二两三四五六七八九十百千万亿]{0,16}? )
      (?= [余多]? (?: 元 | 克 | 千克 | 公斤 | 个月 ) )         # 三万五千元, but not the 一 of 一起
    """,
    re.VERBOSE,
)
_SCALES = {"万": 10**4, "亿": 10**8}
_ROLES = {"被害人", "受害人", "证人"}
_HALF_WIDTH = str.maketrans("０１２３４５６７８９．", "0123456789.")
_CHINESE_WORD = re.compile("[\u4e00-\u9fff]+")


def segment(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word with its start, and a numeral's value. A numeral's word is its order of size: 5321 is 5000."""
    text, done = folded(text).translate(_HALF_WIDTH), 0
    for numeral in _NUMERAL.finditer(text):
        if (value := _value(numeral)) is not None:
            yield from _words(text[done : numeral.start()], done)
            yield str(value)[0].ljust(len(str(value)), "0"), numeral.start(), value
            done = numeral.end()
    yield from _words(text[done:], done)


def _words(text: str, start: int) -> Iterator[tuple[str, int, int]]:
    for word in rjieba.cut(text, False):  # Without its hidden Markov model, jieba makes up no words.
        for piece in _pieces(word):
            if not piece.isspace():
                yield piece, start, NOT_A_NUMBER
            start += len(piece)


@functools.lru_cache(maxsize=1 << 18)
def _pieces(word: str) -> tuple[str, ...]:
    is_name = any(tag.startswith("nr") for _, tag in rjieba.tag(word, False))
    return (word,) if _CHINESE_WORD.fullmatch(word) and not is_name else tuple(word)


def _value(numeral: re.Match[str]) -> int | None:
    if numeral["arabic"]:
        value = float(numeral["arabic"].replace(",", "") + (numeral["fraction"] or ""))
        value *= _SCALES[numeral["scale"][-1]] if numeral["scale"] else 1
    else:
        try:
            value = cn2an.cn2an(numeral["chinese"], "normal")
        except (ValueError, LookupError):
            return None
    return round(min(value, 10**DIGITS - 1))


def checksum(word: str) -> int:
    return zlib.crc32(word.encode(errors="surrogatepass"))


@dataclasses.dataclass(frozen=True, eq=False)
class WordVocabulary:
    """An id for each common word."""

    checksums: np.ndarray  # uint32, ascending

    @property
    def special(self) -> SpecialIds:
        return SPECIAL

    @property
    def size(self) -> int:
        return _FIRST_WORD_ID + len(self.checksums)

    @property
    def fingerprint(self) -> str:
        return f"words {_VERSION} {hashlib.sha256(self.checksums.tobytes()).hexdigest()}"

    def id_of(self, word: str) -> int:
        return self._ids.get(checksum(word), SPECIAL.unk_id)

    def tokenize(self, text: str) -> Tokens:
        tokens = [(self.id_of(word), start, value) for word, start, value in segment(text)]
        return Tokens(*np.array(tokens, np.int32).reshape(-1, len(Tokens._fields)).T)

    @functools.cached_property
    def _ids(self) -> dict[int, int]:
        ids = {value: index for index, value in enumerate(self.checksums.tolist(), _FIRST_WORD_ID)}
        return ids | {checksum("。"): FULL_STOP_ID}


def build_vocabulary(cases: Iterable[Case], min_count: int, label_texts: Iterable[str] = ()) -> WordVocabulary:
    """The words that the facts have `min_count` times outside the defendants' names, and all of the label texts'."""
    counts: collections.Counter[str] = collections.Counter()
    for case in cases:
        mentions, found = find_mentions(case.fact, case.names), list[str]()
        starts, ends = [0, *(mention.end for mention in mentions)], [*(mention.start for mention in mentions), None]
        for start, end in zip(starts, ends, strict=True):
            found += (word for word, _, _ in segment(case.fact[start:end]))
        introduced = {word for before, word in itertools.pairwise(found) if before in _ROLES}
        counts.update(word for word in found if word not in introduced)
    words = {word for word, count in counts.items() if count >= min_count}
    words.update(word for text in label_texts for word, _, _ in segment(text))
    return WordVocabulary(np.unique(np.array([checksum(word) for word in words - {"。"}], np.uint32)))
