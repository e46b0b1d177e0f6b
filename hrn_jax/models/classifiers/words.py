"""The word models' vocabulary, and the first vector of each word.

An export ships the vocabulary, so it is made from redacted cases, and holds only what several of them share. Text is
cut only into single characters, numerals and words of jieba's public dictionary. A word that the dictionary lists as
a person's name is cut into characters too. What is stored of each word is a checksum, in numerical order.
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
from scipy.sparse import csr_array

from hrn_jax.cases.case import Case
from hrn_jax.cases.characters import folded
from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.formats.inputs import open_input
from hrn_jax.models.classifiers.architecture import SpecialIds, Tokens
from hrn_jax.models.classifiers.layers import EMBEDDING_STDDEV
from hrn_jax.models.classifiers.network import NOT_A_NUMBER
from hrn_jax.text.redaction import FEWEST_CASES, ROLES, RedactedCases, redact, shared_texts, texts_between_mentions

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
_HALF_WIDTH = str.maketrans("０１２３４５６７８９．", "0123456789.")
_CHINESE_WORD = re.compile("[\u4e00-\u9fff]+")
_SETTING = "model.classifier.word_vectors"
_NO_VECTOR = 1e-6  # The size of a word that no fact has, but for rounding.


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
    """The words that may be shared and that the facts have `min_count` times, and all of the label texts' words."""
    words = {word for word, count in shared_word_counts(redact(cases)).items() if count >= min_count}
    if not words:
        log.warning(f"No word is in {FEWEST_CASES} different training cases, and {min_count} times in all.")
    words.update(word for text in label_texts for word, _, _ in segment(text))
    return WordVocabulary(np.unique(np.array([checksum(word) for word in words - {"。"}], np.uint32)))


def shared_word_counts(training: RedactedCases) -> dict[str, int]:
    """How often the facts have each word that enough cases share, outside the defendants' names."""
    by_case = [_count_words(case) for case in training.cases]
    shared, totals = shared_texts(by_case, training.groups), collections.Counter[str]()
    for counts in by_case:
        totals.update(counts)
    return {word: totals[word] for word in shared}


def _count_words(case: Case) -> collections.Counter[str]:
    """A word that follows a role is taken for a name throughout that case, however many cases have it."""
    found = [word for text in texts_between_mentions(case) for word, _, _ in segment(text)]
    names = {word for before, word in itertools.pairwise(found) if before in ROLES}
    return collections.Counter(word for word in found if word not in names)


def with_word_vectors(embedding: np.ndarray, vocabulary: WordVocabulary, path: str) -> np.ndarray:
    """A copy, in which the words of a word2vec text file have that file's vectors."""
    embedding, found = embedding.copy(), set()
    with open_input(path) as file:
        for number, line in enumerate(file, 1):
            word, *values = line.split() or [b""]
            index = vocabulary.id_of(word.decode("utf-8-sig", errors="replace"))
            is_header = number == 1 and len(values) == 1  # The count of words, and their width.
            if index != vocabulary.special.unk_id and not is_header:
                embedding[index] = _vector(values, embedding.shape[1], f"{_SETTING}: {path}, line {number}")
                found.add(index)
    if not found:
        raise UserError(f"{_SETTING}: {path} has none of the training words. Give word2vec's text format, in UTF-8.")
    log.info(f"{path} has vectors for {len(found):,} of {len(vocabulary.checksums):,} words.")
    return embedding


def _vector(values: list[bytes], width: int, where: str) -> np.ndarray:
    try:
        vector = np.array(values, np.float32)
    except ValueError:
        vector = np.array([np.nan])
    if not np.isfinite(vector).all():
        raise UserError(f"{where} is not a word followed by numbers. Give word2vec's text format, not the binary one.")
    if len(vector) != width:
        raise UserError(f"{where} has {len(vector)} numbers, and model.classifier.embedding_size is {width}.")
    return vector


def with_latent_vectors(embedding: np.ndarray, facts: Iterable[np.ndarray]) -> np.ndarray:
    """A copy, in which words that come in the same facts start close together: latent semantic analysis."""
    from sklearn.feature_extraction.text import TfidfTransformer  # Slow to import, and only a new run needs them.
    from sklearn.utils.extmath import randomized_svd

    words, counts = zip(*(np.unique(ids[ids > FULL_STOP_ID], return_counts=True) for ids in facts), strict=True)
    ends = np.cumsum([0, *map(len, words)])
    table = csr_array((np.concatenate(counts), np.concatenate(words), ends), (len(words), len(embedding)), np.float32)
    if min(table.shape) <= embedding.shape[1]:  # Too few facts or words to fill every dimension.
        return embedding
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(table)
    _, strengths, directions = randomized_svd(weighted, embedding.shape[1], random_state=0)
    vectors = directions.T * strengths
    sizes = np.sqrt((vectors**2).mean(axis=1, keepdims=True))
    return np.divide(EMBEDDING_STDDEV * vectors, sizes, out=embedding.copy(), where=sizes > _NO_VECTOR)
