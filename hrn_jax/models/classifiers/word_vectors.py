"""Starts an embedding from a word2vec text file."""

import numpy as np

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.formats.inputs import open_input
from hrn_jax.models.classifiers.words import WordVocabulary

_SETTING = "model.classifier.word_vectors"


def with_word_vectors(embedding: np.ndarray, vocabulary: WordVocabulary, path: str) -> np.ndarray:
    """A copy, in which the words that the file has take their vectors."""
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
