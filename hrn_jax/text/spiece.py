"""SentencePiece vocabularies: a pretrained model's, or one made from the training cases."""

import collections
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import sentencepiece
from google.protobuf.message import DecodeError
from sentencepiece import sentencepiece_model_pb2

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import find_mentions
from hrn_jax.errors import UserError
from hrn_jax.text.tokenizer import stretches_between

_TRAINING_CHARACTERS = 3_000_000
_HAN_WORD = re.compile("[\u4e00-\u9fff]{2,}")


class SentencePiece:
    """Turns plain text into pieces. No text gives a control piece."""

    file_name = "spiece.model"
    opening: tuple[int, ...] = ()

    def __init__(self, content: bytes, source: object = file_name) -> None:
        self.content = content
        try:
            self._processor = sentencepiece.SentencePieceProcessor(model_proto=_for_plain_text(content))
        except (DecodeError, RuntimeError) as error:
            raise UserError(f"{source} is damaged or is not a SentencePiece model. Fetch it again.") from error
        self.size: int = self._processor.vocab_size()
        self.pad_id: int = self._processor.pad_id()
        self.eos_id: int = self._processor.eos_id()
        self.unk_id: int = self._processor.unk_id()

    def encode(self, text: str) -> list[int]:
        return self._processor.encode(text)

    def starts(self, text: str) -> list[int]:
        return [start for start, _ in self._processor.encode_as_offset_mapping(text)["offsets"]]


def train_spiece(cases: Iterable[Case], *, words: Sequence[str], size: int, are_real: bool = True) -> bytes:
    """A model of about `size` pieces, in which each of `words` is one piece.

    Exports ship it, so of real cases it takes only single characters and a public dictionary's common words.
    Free merges would spell out whoever a small corpus names often.
    """
    symbols = {part for word in words for part in unicodedata.normalize("NFKC", word).split()}
    sentences = [*_passages_without_names(cases), *words]
    unavoidable = len(set(unicodedata.normalize("NFKC", "".join(sentences)))) + len(symbols) + 256 + 4
    if are_real and size > unavoidable:
        symbols |= set(_dictionary_words(sentences, size - unavoidable))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=max(size, unavoidable),
        hard_vocab_limit=False,
        max_sentencepiece_length=1 if are_real else 16,
        user_defined_symbols=sorted(symbols),
        byte_fallback=True,  # So that a later fine-tuning can spell any label.
        add_dummy_prefix=False,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _dictionary_words(sentences: Iterable[str], count: int) -> list[str]:
    """The commonest words that jieba's dictionary lists, other than as names of people, places or bodies."""
    import rjieba  # Loading its dictionary takes a second.

    tagged = (pair for sentence in sentences for pair in rjieba.tag(sentence, False))
    common = (
        word for word, tag in tagged if _HAN_WORD.fullmatch(word) and not tag.startswith(("nr", "ns", "nt", "nz"))
    )
    return [word for word, times in collections.Counter(common).most_common(count) if times > 1]


def _for_plain_text(content: bytes) -> bytes:
    model = sentencepiece_model_pb2.ModelProto.FromString(content)  # type: ignore[attr-defined]
    model.normalizer_spec.add_dummy_prefix = False  # It would put a stray ▁ after every placeholder.
    for piece in model.pieces:
        if "<extra_id_" in piece.piece:
            piece.type = piece.CONTROL  # Text never matches a control piece.
    return model.SerializeToString()


def _passages_without_names(cases: Iterable[Case]) -> Iterator[str]:
    characters = 0
    for case in cases:
        for start, end, _ in stretches_between(case.fact, find_mentions(case.fact, case.names)):
            yield from re.findall(".{1,500}", case.fact[start:end])  # The trainer skips long sentences.
        characters += len(case.fact)
        if characters > _TRAINING_CHARACTERS:
            return
