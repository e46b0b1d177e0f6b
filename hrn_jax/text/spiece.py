"""Makes a SentencePiece vocabulary from the training cases, for a model that starts from nothing."""

import collections
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import rjieba
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from hrn_jax.cases.case import Case
from hrn_jax.text.redaction import MASK, RedactedCases, redact, shared_texts, texts_between_mentions

_MOST_CASES = 4000
_HAN_WORD = re.compile("[\u4e00-\u9fff]{2,}")
_REDACTED = "redacted"  # As a model's name, it says that the model holds no rare text. Fine-tuning passes it on.


def train_spiece(cases: Iterable[Case], *, words: Sequence[str], size: int, are_real: bool = True) -> bytes:
    """A model of about `size` pieces, in which each of `words` is one piece.

    Exports ship it, so of real cases it takes only the single characters and dictionary words that several share.
    Free merges would spell out whoever a corpus names often.
    """
    symbols = {part for word in words for part in unicodedata.normalize("NFKC", word).split()}
    cases = itertools.islice(cases, _MOST_CASES)
    if are_real:
        training = redact(cases)
        texts = _texts_of_shared_characters(training)
    else:
        texts = (text for case in cases for text in texts_between_mentions(case))
    # The trainer skips long sentences.
    sentences = [*(part for text in texts for part in re.findall(".{1,500}", text)), *words]
    unavoidable = len(set(unicodedata.normalize("NFKC", "".join(sentences)))) + len(symbols) + 256 + 4
    if are_real and size > unavoidable:
        symbols |= set(_dictionary_words(training, size - unavoidable))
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
    return as_redacted(model.getvalue())


def may_hold_rare_text(content: bytes) -> bool:
    """Whether an earlier release made this model from a run's cases. Pretrained ones were trained in other ways."""
    model = _parsed(content)
    trainer = model.trainer_spec
    is_ours = trainer.model_type == trainer.BPE and trainer.bos_id == -1 and not model.normalizer_spec.add_dummy_prefix
    return is_ours and not trainer.model_prefix


def without_rare_pieces(content: bytes, training: RedactedCases, words: Sequence[str]) -> bytes:
    """Blanks the pieces that are in none of `words` and in too few cases. The others keep their ids."""
    model = _parsed(content)
    pieces = [piece for piece in model.pieces if piece.type in (piece.NORMAL, piece.USER_DEFINED)]

    def as_pieces_spell(texts: Iterable[str]) -> str:
        return unicodedata.normalize("NFKC", MASK.join(texts)).replace(" ", "▁")

    spellings, public = [piece.piece for piece in pieces], as_pieces_spell(words)
    facts = (as_pieces_spell(texts_between_mentions(case)) for case in training.cases[:_MOST_CASES])
    found = ([spelling for spelling in spellings if spelling in fact] for fact in facts)
    shared = shared_texts(found, training.groups[:_MOST_CASES])
    for number, piece in enumerate(pieces):
        if piece.piece not in shared and piece.piece not in public:
            piece.piece, piece.type = f"<unused_{number}>", piece.CONTROL  # Text never matches a control piece.
    model.trainer_spec.ClearField("user_defined_symbols")  # A second copy of the words.
    return as_redacted(model.SerializeToString())


def as_redacted(content: bytes) -> bytes:
    """The same model, with the note that it holds no rare text."""
    model = _parsed(content)
    model.trainer_spec.model_prefix = _REDACTED
    return model.SerializeToString()


def _parsed(content: bytes) -> Any:
    return sentencepiece_model_pb2.ModelProto.FromString(content)  # type: ignore[attr-defined]


def _texts_of_shared_characters(training: RedactedCases) -> Iterator[str]:
    """The facts, less their names and their rare characters."""
    by_case = [texts_between_mentions(case) for case in training.cases]
    shared = shared_texts(map("".join, by_case), training.groups)
    return ("".join(filter(shared.__contains__, text)) for texts in by_case for text in texts)


def _dictionary_words(training: RedactedCases, count: int) -> list[str]:
    """The commonest shared words that jieba's dictionary lists, other than as names of people, places or bodies."""

    def words_of(case: Case) -> list[str]:
        tagged = (pair for text in texts_between_mentions(case) for pair in rjieba.tag(text, False))
        return [word for word, tag in tagged if _HAN_WORD.fullmatch(word) and tag[:2] not in ("nr", "ns", "nt", "nz")]

    by_case = [words_of(case) for case in training.cases]
    shared = shared_texts(by_case, training.groups)
    counts = collections.Counter(word for words in by_case for word in words if word in shared)
    return [word for word, _ in counts.most_common(count)]
