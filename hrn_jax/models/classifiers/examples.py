"""From a case to one row of tokens for each defendant, and the training cases as tokens, prepared once.

No defendant's name is in the tokens.
"""

import collections
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.labels import Labels
from hrn_jax.cases.names import split_at_mentions
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.records import prepare_records
from hrn_jax.errors import UserError
from hrn_jax.files import fingerprint
from hrn_jax.models.classifiers.architecture import FactTokenizer, SpecialIds, Tokens
from hrn_jax.models.classifiers.network import NOT_A_NUMBER, Inputs

_VERSION = 1  # Raise it whenever the same cases and vocabulary would give other records.


class FactTokens(NamedTuple):
    """A fact's tokens, in which a defendant is known only by the rank of their first mention."""

    fact: Tokens  # A mention's id is `mention_id(rank)`.
    named: tuple[int, ...]  # For each rank, an index into the case's defendants.


class Row(NamedTuple):
    """What a network reads for one defendant."""

    input_ids: np.ndarray
    numbers: np.ndarray
    positions: np.ndarray  # Which tokens of the fact lie between the prefix and the suffix.


def mention_id(rank: int) -> int:
    return -1 - rank


def tokenize_case(case: Case, vocabulary: FactTokenizer) -> FactTokens:
    split, parts = split_at_mentions(case.fact, case.names), []
    for start, end, rank in split.segments:
        if rank is None:
            tokens = vocabulary.tokenize(case.fact[start:end])
            parts.append(np.array([tokens.ids, tokens.starts + start, tokens.numbers], np.int32))
        else:
            parts.append(np.array([[mention_id(rank)], [start], [NOT_A_NUMBER]], np.int32))
    return FactTokens(Tokens(*np.concatenate(parts, axis=1)), split.named)


def row_for(fact: Tokens, rank: int, special: SpecialIds, max_tokens: int) -> Row:
    """The row that asks about the defendant with this rank."""
    is_asked = fact.ids == mention_id(rank)
    room = max(1, max_tokens - len(special.prefix) - len(special.suffix))
    positions = _positions_read(len(fact.ids), int(is_asked.argmax()), room)
    ids = fact.ids[positions]
    is_mention = ids < 0
    ids[is_mention] = np.take(special.defendant_ids, -1 - ids[is_mention], mode="clip")
    ids[is_asked[positions]] = special.asked_id
    frame = (len(special.prefix), len(special.suffix))
    return Row(
        input_ids=np.concatenate([special.prefix, ids, special.suffix]).astype(np.int32),
        numbers=np.pad(fact.numbers[positions], frame, constant_values=NOT_A_NUMBER),
        positions=positions,
    )


def stack_rows(rows: Sequence[Row], count: int, length: int) -> Inputs:
    """Padded to `count` rows of `length` tokens."""
    inputs = Inputs(
        input_ids=np.zeros((count, length), np.int32),
        numbers=np.full((count, length), NOT_A_NUMBER, np.int32),
        lengths=np.ones(count, np.int32),
    )
    for index, row in enumerate(rows):
        inputs.lengths[index] = len(row.input_ids)
        inputs.input_ids[index, : len(row.input_ids)] = row.input_ids
        inputs.numbers[index, : len(row.numbers)] = row.numbers
    return inputs


def _positions_read(length: int, first_mention: int, room: int) -> np.ndarray:
    """The start of the fact. If that would miss the defendant, half the room goes to where the name first comes."""
    if first_mention < room:
        return np.arange(min(length, room))
    opening = room // 2
    passage = room - opening
    start = min(first_mention - passage // 4, length - passage)
    return np.concatenate([np.arange(opening), np.arange(start, start + passage)])


class LabelledDefendant(NamedTuple):
    """A training defendant's rank and gold labels."""

    rank: int
    gold: dict[str, list[int]]  # The indices of the labels, for the kinds that this defendant has.


class LabelledFact(NamedTuple):
    """A training fact's tokens, and its defendants who have labels."""

    fact: Tokens
    questions: list[LabelledDefendant]


class LabelledFacts:
    """The training cases whose fact names a defendant who has a label of these kinds, with figures about them."""

    def __init__(self, corpus: Corpus, vocabulary: FactTokenizer, kinds: Sequence[str]) -> None:
        key = fingerprint(_VERSION, corpus.cache_key, vocabulary.fingerprint, tuple(kinds))
        self._records = prepare_records("tokens", key, lambda metadata: _tokenize(corpus, vocabulary, kinds, metadata))
        metadata = self._records.metadata
        self.questions: list[int] = metadata["questions"]  # How many each example has.
        self.lengths: list[int] = metadata["lengths"]  # Of each example's fact.
        self.labelled: dict[str, int] = metadata["labelled"]  # How many questions have each kind.
        self.multi_label: tuple[str, ...] = tuple(metadata["multi_label"])
        self.median_months: tuple[int | None, ...] = tuple(metadata["median_months"])

    def __getitem__(self, index: int) -> LabelledFact:
        fact, questions = msgpack.unpackb(self._records[index])
        tokens = Tokens(*np.frombuffer(fact, np.int32).reshape(len(Tokens._fields), -1))
        return LabelledFact(tokens, [LabelledDefendant(*question) for question in questions])


def _tokenize(
    corpus: Corpus, vocabulary: FactTokenizer, kinds: Sequence[str], metadata: dict[str, Any]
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
                questions.append(LabelledDefendant(rank, gold))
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
