"""Starts an embedding from a word2vec text file, or from the training facts."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.formats.inputs import open_input
from hrn_jax.models.classifiers.layers import EMBEDDING_STDDEV
from hrn_jax.models.classifiers.words import FULL_STOP_ID, WordVocabulary

_SETTING = "model.classifier.word_vectors"
_NO_VECTOR = 1e-6  # The size of a word that no fact has, but for rounding.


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
