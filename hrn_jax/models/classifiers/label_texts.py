"""What the law says of each label, and which labels it describes alike. LADAN and NeurJudge read both."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from hrn_jax.cases.labels import Labels
from hrn_jax.console import log
from hrn_jax.datasets.law import statutes_by_charge, text_of_charge
from hrn_jax.models.classifiers.examples import Row, stack_rows
from hrn_jax.models.classifiers.network import Inputs
from hrn_jax.models.classifiers.words import WordVocabulary, segment

_NAMES_SHOWN = 8


@dataclasses.dataclass(frozen=True, eq=False)
class LabelTexts:
    """A text for each label of one kind, in the labels' order."""

    inputs: Inputs
    links: np.ndarray  # bool [labels, labels], symmetric, and False on the diagonal

    def neighbour_shares(self) -> np.ndarray:
        """Multiplying by it takes the mean over each label's neighbours, or gives 0 where there are none."""
        return (self.links / np.maximum(self.links.sum(axis=1, keepdims=True), 1)).astype(np.float32)


def find_texts(kind: str, labels: Labels, statutes: Mapping[str, str], definitions: Mapping[str, str]) -> list[str]:
    """An article's statute. A charge's definition, or else its name with its article's statute, or its name alone."""
    names, by_charge = getattr(labels, kind), statutes_by_charge(statutes)

    def find(name: str) -> str | None:
        if kind == "articles":
            return statutes.get(name)
        statute = text_of_charge(name, by_charge)
        return text_of_charge(name, definitions) or (statute and name + statute)

    texts = [find(name) for name in names]
    if missing := [name for name, text in zip(names, texts, strict=True) if not text]:
        shown = " ".join(missing[:_NAMES_SHOWN]) + " …" * (len(missing) > _NAMES_SHOWN)
        log.info(f"The law files lack {len(missing)} of {len(names)} {kind}, so their names stand in: {shown}")
    return [text or name for name, text in zip(names, texts, strict=True)]


def encode_texts(texts: Sequence[str], vocabulary: WordVocabulary, *, max_words: int, threshold: float) -> LabelTexts:
    tokens = [vocabulary.tokenize(text) for text in texts]
    rows = [Row(one.ids[:max_words], one.numbers[:max_words], one.starts[:max_words]) for one in tokens]
    inputs = stack_rows(rows, len(rows), max(len(row.input_ids) for row in rows))
    return LabelTexts(inputs, similarities(texts) - np.eye(len(texts)) > threshold)


def similarities(texts: Sequence[str]) -> np.ndarray:
    """The cosines of the texts' TF-IDF, over words of two characters or more."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # It is slow to import, and only a new run needs it.

    words = [[word for word, _, _ in segment(text) if len(word) > 1] for text in texts]
    if not any(words):
        return np.eye(len(texts))
    vectors = TfidfVectorizer(analyzer=list).fit_transform(words)
    return (vectors @ vectors.T).toarray()
