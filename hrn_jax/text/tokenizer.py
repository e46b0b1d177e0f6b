"""HRN's tokenizer: a vocabulary, plus the control tokens and defendants' placeholders that no text can produce."""

import itertools
import string
from collections.abc import Mapping
from typing import Any

import numpy as np

from hrn_jax.cases.case import MAX_DEFENDANTS
from hrn_jax.cases.names import SplitFact
from hrn_jax.files import Path, fingerprint
from hrn_jax.text.vocabulary import BytePairs, Vocabulary, load_vocabulary

TOKENS_VERSION = 5  # Of cached tokenizers and tokens. Raise it whenever the same cases would give others.
_LETTERS = [first + second for first in ["", *string.ascii_uppercase] for second in string.ascii_uppercase]
_PLACEHOLDER_WORDS = (*(f"被告{letters}" for letters in _LETTERS[: MAX_DEFENDANTS - 1]), "该被告人")
# What each added token means, in the order of their ids. A pretrained model starts them from these words.
ADDED_TOKEN_WORDS = ("。", "、", "无", "未知", "帮助", *_PLACEHOLDER_WORDS)
_CONTROL_SYMBOLS = "|+/?>"  # For a language model, in the same order. Labels and prompts rarely have them.
_DEFENDANT = "被告人"


class Tokenizer:
    """Gives the ids that HRN sees: a vocabulary's pieces, and after them the tokens that HRN adds."""

    joins_paragraphs = False  # Whether the network reads a fact's paragraphs as one text.

    def __init__(self, vocabulary: Vocabulary, first_added: int | None = None) -> None:
        """`first_added` is the id of the first added token; mT5's embedding has spare rows after its pieces."""
        self.vocabulary = vocabulary
        self.pad_id, self.eos_id, self.unk_id = vocabulary.pad_id, vocabulary.eos_id, vocabulary.unk_id
        self.decoder_start_id = vocabulary.decoder_start_id
        self.first_added = first_added or vocabulary.size
        added = itertools.count(self.first_added)
        self.sep = next(added)  # Between the parts of a prompt or an answer.
        self.also = next(added)  # Between labels of one kind.
        self.none = next(added)  # No label of a kind applies.
        self.missing_label_id = next(added)  # The case does not give that kind.
        self.helped = next(added)  # Between a helper and whoever was helped.
        self.first_placeholder = next(added)  # One for each defendant, in the order of their first mentions.
        self.size = self.first_placeholder + MAX_DEFENDANTS
        self.asked_id = self.size - 1  # The last placeholder also stands for the defendant who is asked about.
        self.fingerprint = fingerprint(vocabulary.fingerprint, self.first_added)

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.vocabulary.encode(text))

    def fact_ids(self, split: SplitFact) -> np.ndarray:
        """The fact's tokens, with each mention replaced by the placeholder of its defendant's rank."""
        ids: list[int] = []
        for start, end, rank in split.segments:
            ids += self.vocabulary.encode(split.fact[start:end]) if rank is None else self._mention(split, start, rank)
        return np.array(ids, np.int32)

    def fact_starts(self, split: SplitFact) -> np.ndarray:
        """The character at which each token of `fact_ids` starts."""
        starts: list[int] = []
        for start, end, rank in split.segments:
            offsets = (
                self.vocabulary.starts(split.fact[start:end])
                if rank is None
                else [0] * len(self._mention(split, start, rank))
            )
            starts += [start + offset for offset in offsets]
        return np.array(starts)

    def files(self) -> dict[str, bytes]:
        return self.vocabulary.files()

    def to_json(self) -> dict[str, Any]:
        return {"first_added": self.first_added} | self.vocabulary.to_json()

    def _mention(self, split: SplitFact, start: int, rank: int) -> list[int]:
        return [self.first_placeholder + rank]


class LanguageModelTokenizer(Tokenizer):
    """For a network whose embedding is not trained: each added token is only another id for an ordinary piece.

    A placeholder is a letter or two. In a fact it follows 被告人, which tells it from the A of a number plate.
    """

    joins_paragraphs = True

    def __init__(self, vocabulary: BytePairs, first_added: int) -> None:
        super().__init__(vocabulary, first_added)
        self.decoder_start_id, self._defendant = self.sep, vocabulary.encode(_DEFENDANT)
        letters = (piece for piece in vocabulary.pieces if piece.isascii() and piece.isalpha())
        names = sorted(letters, key=lambda piece: (not piece.isupper(), len(piece), piece))[:MAX_DEFENDANTS]
        if len(names) < MAX_DEFENDANTS or not vocabulary.pieces.keys() >= set(_CONTROL_SYMBOLS):
            raise ValueError(f"it needs a piece for each of {_CONTROL_SYMBOLS}, and {MAX_DEFENDANTS} of letters alone")
        # The language model's own id for each of HRN's.
        self.ordinary_ids = np.array([*range(first_added), *map(vocabulary.pieces.get, [*_CONTROL_SYMBOLS, *names])])

    def _mention(self, split: SplitFact, start: int, rank: int) -> list[int]:
        title = [] if split.fact.endswith(_DEFENDANT, 0, start) else self._defendant
        return [*title, self.first_placeholder + rank]


def make_tokenizer(vocabulary: Vocabulary, first_added: int) -> Tokenizer:
    if isinstance(vocabulary, BytePairs):
        return LanguageModelTokenizer(vocabulary, first_added)
    return Tokenizer(vocabulary, first_added)


def load_tokenizer(saved: Mapping[str, Any], folder: Path) -> Tokenizer:
    """From its `to_json()` and the folder that holds its `files()`."""
    return make_tokenizer(load_vocabulary(saved, folder), saved["first_added"])
