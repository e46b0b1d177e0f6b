"""The training corpus as tokens, prepared once, with the figures that the spec and the step's shapes need."""

import collections
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from hrn_jax.cases.case import Judgment
from hrn_jax.cases.labels import Labels
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.records import prepare_records
from hrn_jax.errors import UserError
from hrn_jax.files import fingerprint
from hrn_jax.models.classifiers.architecture import Tokens, Vocabulary
from hrn_jax.models.classifiers.features import tokenize_case

_VERSION = 1  # Raise it whenever the same cases and vocabulary would give other records.


class Question(NamedTuple):
    """A defendant to learn from."""

    rank: int
    gold: dict[str, list[int]]  # The indices of the labels, for the kinds that this defendant has.


class Example(NamedTuple):
    """A case to learn from."""

    fact: Tokens
    questions: list[Question]


class Examples:
    """The cases whose fact names a defendant who has a label of these kinds."""

    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, kinds: Sequence[str]) -> None:
        key = fingerprint(_VERSION, corpus.cache_key, vocabulary.fingerprint, tuple(kinds))
        self._records = prepare_records("tokens", key, lambda metadata: _tokenize(corpus, vocabulary, kinds, metadata))
        metadata = self._records.metadata
        self.questions: list[int] = metadata["questions"]  # How many each example has.
        self.lengths: list[int] = metadata["lengths"]  # Of each example's fact.
        self.labelled: dict[str, int] = metadata["labelled"]  # How many questions have each kind.
        self.multi_label: tuple[str, ...] = tuple(metadata["multi_label"])
        self.median_months: tuple[int | None, ...] = tuple(metadata["median_months"])

    def __getitem__(self, index: int) -> Example:
        fact, questions = msgpack.unpackb(self._records[index])
        tokens = Tokens(*np.frombuffer(fact, np.int32).reshape(len(Tokens._fields), -1))
        return Example(tokens, [Question(*question) for question in questions])


def _tokenize(
    corpus: Corpus, vocabulary: Vocabulary, kinds: Sequence[str], metadata: dict[str, Any]
) -> Iterator[bytes]:
    counts, lengths = [], []
    labelled, most_labels = dict.fromkeys(kinds, 0), dict.fromkeys(kinds, 0)
    months = collections.defaultdict(list)
    for case in corpus:
        fact, named = tokenize_case(case, vocabulary)
        questions = []
        for rank, index in enumerate(named):
            judgment = case.defendants[index].judgment
            if gold := _gold_indices(judgment, corpus.labels, kinds):
                questions.append(Question(rank, gold))
            for kind, indices in gold.items():
                labelled[kind] += 1
                most_labels[kind] = max(most_labels[kind], len(indices))
            if judgment.term and judgment.term.months is not None:
                months[judgment.term.term_class].append(judgment.term.months)
        if questions:
            counts.append(len(questions))
            lengths.append(len(fact.ids))
            yield msgpack.packb((np.stack(fact).tobytes(), questions))
    if not counts:
        raise UserError(
            f"{corpus.source} has nothing to train on: no fact names a defendant who has {' or '.join(kinds)}. "
            "`python -m hrn_jax.check` lists the names that are missing."
        )
    metadata.update(
        questions=counts,
        lengths=lengths,
        labelled=labelled,
        multi_label=[kind for kind in kinds if most_labels[kind] > 1],
        median_months=[statistics.median_low(months[one]) if months[one] else None for one in range(TERM_CLASSES)],
    )


def _gold_indices(judgment: Judgment, labels: Labels, kinds: Sequence[str]) -> dict[str, list[int]]:
    gold = {}
    for kind in kinds:
        if value := getattr(judgment, kind):
            gold[kind] = [value.term_class] if kind == "term" else sorted(set(map(getattr(labels, kind).index, value)))
    return gold
