"""Makes a SentencePiece vocabulary from the training cases, for a model that starts from nothing."""

import collections
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import sentencepiece

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import split_at_mentions
from hrn_jax.text.vocabulary import SentencePiece  # noqa: F401

_TRAINING_CHARACTERS = 3_000_000
_HAN_WORD = re.compile("[\u4e00-\u9fff]{2,}")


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


def _passages_without_names(cases: Iterable[Case]) -> Iterator[str]:
    characters = 0
    for case in cases:
        for start, end, rank in split_at_mentions(case.fact, case.names).segments:
            if rank is None:
                yield from re.findall(".{1,500}", case.fact[start:end])  # The trainer skips long sentences.
        characters += len(case.fact)
        if characters > _TRAINING_CHARACTERS:
            return
