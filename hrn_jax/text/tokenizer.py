"""A vocabulary of pieces, plus the control tokens and defendants' placeholders that no text can produce."""

import hashlib
import string
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from hrn_jax.cases.case import MAX_DEFENDANTS
from hrn_jax.cases.names import Mention

TOKENS_VERSION = 3  # Of cached tokenizers and tokens. Raise it whenever the same cases would give others.
_LETTERS = [first + second for first in ["", *string.ascii_uppercase] for second in string.ascii_uppercase]
_PLACEHOLDER_WORDS = (*(f"被告{letters}" for letters in _LETTERS[: MAX_DEFENDANTS - 1]), "该被告人")
# What each added token means, in the order of their ids. A pretrained model starts them from these words.
ADDED_TOKEN_WORDS = ("。", "、", "无", "未知", "帮助", *_PLACEHOLDER_WORDS)


class Vocabulary(Protocol):
    """SentencePiece or WordPiece."""

    file_name: str
    content: bytes  # Of that file.
    size: int
    pad_id: int  # Also starts the decoder.
    eos_id: int  # Ends a paragraph, and an answer.
    unk_id: int

    @property
    def opening(self) -> tuple[int, ...]:
        """What starts a paragraph, as BERT's [CLS] does."""

    def encode(self, text: str) -> Sequence[int]: ...

    def starts(self, text: str) -> Sequence[int]:
        """The character at which each piece starts."""


class Tokenizer:
    """Gives the ids that the model sees."""

    def __init__(self, vocabulary: Vocabulary, first_added: int | None = None) -> None:
        """`first_added` is the id of the first added token; mT5's embedding has spare rows after its pieces."""
        self.vocabulary = vocabulary
        self.fingerprint = hashlib.sha256(vocabulary.content).hexdigest()[:16]
        self.pad_id, self.eos_id, self.unk_id = vocabulary.pad_id, vocabulary.eos_id, vocabulary.unk_id
        self.first_added = first_added or vocabulary.size
        self.sep, self.also, self.none, self.missing_label_id, self.helped, self.first_placeholder = range(
            self.first_added, self.first_added + 6
        )
        self.size = self.first_placeholder + MAX_DEFENDANTS
        self.mark_id = self.size - 1  # The last placeholder doubles as the mark of the defendant asked about.

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.vocabulary.encode(text))

    def encode_fact(self, fact: str, mentions: Sequence[Mention], placeholders: dict[int, int]) -> np.ndarray:
        """The fact's tokens, with each mention replaced by the placeholder of its defendant."""
        tokens: list[int] = []
        for start, end, mention in stretches_between(fact, mentions):
            tokens += self.vocabulary.encode(fact[start:end])
            if mention:
                tokens.append(placeholders[mention.defendant])
        return np.array(tokens, np.int32)

    def token_starts(self, fact: str, mentions: Sequence[Mention]) -> np.ndarray:
        """The character at which each token of `encode_fact` starts."""
        starts: list[int] = []
        for start, end, mention in stretches_between(fact, mentions):
            starts += [start + offset for offset in self.vocabulary.starts(fact[start:end])]
            if mention:
                starts.append(mention.start)
        return np.array(starts)


def stretches_between(fact: str, mentions: Sequence[Mention]) -> Iterator[tuple[int, int, Mention | None]]:
    """The start and end of each stretch of text, with the mention that follows it."""
    start = 0
    for mention in mentions:
        yield start, mention.start, mention
        start = mention.end
    yield start, len(fact), None
