"""SentencePiece, plus the control tokens and defendants' placeholders that no text can produce."""

import hashlib
import io
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import sentencepiece
from google.protobuf.message import DecodeError
from sentencepiece import sentencepiece_model_pb2

from hrn_jax.cases.case import MAX_DEFENDANTS, Case
from hrn_jax.cases.names import Mention, find_mentions
from hrn_jax.errors import UserError
from hrn_jax.files import Path

TOKENS_VERSION = 1  # Of cached tokenizers and tokens. Raise it whenever the same cases would give others.
PAD, END, UNSPELLABLE = 0, 1, 2
_LETTERS = [first + second for first in ["", *string.ascii_uppercase] for second in string.ascii_uppercase]
# What each added token means, in the order of their ids. A pretrained model starts them from these words.
ADDED_TOKEN_WORDS = ("。", "、", "无", "未知", "帮助", *(f"被告{letters}" for letters in _LETTERS[:MAX_DEFENDANTS]))
_TRAINING_CHARACTERS = 3_000_000


class Tokenizer:
    def __init__(self, spiece: bytes, first_added: int | None = None) -> None:
        """`first_added` is the id of the first added token; mT5's embedding has spare rows after its pieces."""
        self.spiece = spiece
        self.fingerprint = hashlib.sha256(spiece).hexdigest()[:16]
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=_for_plain_text(spiece))
        self.piece_count: int = self._pieces.vocab_size()
        self.first_added = first_added or self.piece_count
        self.sep, self.also, self.none, self.missing_label_id, self.helped, self.first_placeholder = range(
            self.first_added, self.first_added + 6
        )
        self.size = self.first_placeholder + MAX_DEFENDANTS

    @classmethod
    def read(cls, path: Path, first_added: int) -> Self:
        try:
            return cls(path.read_bytes(), first_added)
        except (DecodeError, RuntimeError) as error:
            raise UserError(f"{path} is damaged or is not a SentencePiece model. Fetch it again.") from error

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._pieces.encode(text))

    def encode_fact(self, fact: str, mentions: Sequence[Mention], placeholders: dict[int, int]) -> np.ndarray:
        """The fact's tokens, with each mention replaced by the placeholder of its defendant."""
        tokens: list[int] = []
        for start, end, mention in _between(fact, mentions):
            tokens += self._pieces.encode(fact[start:end])
            if mention:
                tokens.append(placeholders[mention.defendant])
        return np.array(tokens, np.int32)

    def token_starts(self, fact: str, mentions: Sequence[Mention]) -> np.ndarray:
        """The character at which each token of `encode_fact` starts."""
        starts: list[int] = []
        for start, end, mention in _between(fact, mentions):
            starts += [
                start + offset for offset, _ in self._pieces.encode_as_offset_mapping(fact[start:end])["offsets"]
            ]
            if mention:
                starts.append(mention.start)
        return np.array(starts)


def train_spiece(cases: Iterable[Case], *, words: Sequence[str], size: int) -> bytes:
    """A SentencePiece model of about `size` pieces, in which each of `words` is one piece."""
    symbols = sorted({part for word in words for part in unicodedata.normalize("NFKC", word).split()})
    sentences = [*_passages_without_names(cases), *words]
    unavoidable = len(set(unicodedata.normalize("NFKC", "".join(sentences)))) + len(symbols) + 256 + 4
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=max(size, unavoidable),
        hard_vocab_limit=False,
        user_defined_symbols=symbols,
        byte_fallback=True,  # So that a later fine-tuning can spell any label.
        add_dummy_prefix=False,
        pad_id=PAD,
        eos_id=END,
        unk_id=UNSPELLABLE,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _for_plain_text(spiece: bytes) -> bytes:
    model = sentencepiece_model_pb2.ModelProto.FromString(spiece)  # type: ignore[attr-defined]
    model.normalizer_spec.add_dummy_prefix = False  # It would put a stray ▁ after every placeholder.
    for piece in model.pieces:
        if "<extra_id_" in piece.piece:
            piece.type = piece.CONTROL  # Text never matches a control piece.
    return model.SerializeToString()


def _between(fact: str, mentions: Sequence[Mention]) -> Iterator[tuple[int, int, Mention | None]]:
    """The start and end of each stretch of text, with the mention that follows it."""
    start = 0
    for mention in mentions:
        yield start, mention.start, mention
        start = mention.end
    yield start, len(fact), None


def _passages_without_names(cases: Iterable[Case]) -> Iterator[str]:
    characters = 0
    for case in cases:
        for start, end, _ in _between(case.fact, find_mentions(case.fact, case.names)):
            yield from re.findall(".{1,500}", case.fact[start:end])  # The trainer skips long sentences.
        characters += len(case.fact)
        if characters > _TRAINING_CHARACTERS:
            return
