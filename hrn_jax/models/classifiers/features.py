"""From a case to one row of tokens for each defendant. No defendant's name is in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import find_mentions
from hrn_jax.models.classifiers.architecture import SpecialIds, Tokens, Vocabulary
from hrn_jax.models.classifiers.network import NOT_A_NUMBER, Inputs


class TokenizedCase(NamedTuple):
    """Defendants are ranked by first mention, so that neither their names nor their order in a file can matter."""

    fact: Tokens  # A mention's id is `mention_id(rank)`.
    named: tuple[int, ...]  # For each rank, an index into the case's defendants.


class Row(NamedTuple):
    """What a network reads for one defendant."""

    input_ids: np.ndarray
    numbers: np.ndarray
    positions: np.ndarray  # Which tokens of the fact lie between the prefix and the suffix.


def mention_id(rank: int) -> int:
    return -1 - rank


def tokenize_case(case: Case, vocabulary: Vocabulary) -> TokenizedCase:
    def text_between(start: int, end: int) -> np.ndarray:
        tokens = vocabulary.tokenize(case.fact[start:end])
        return np.array([tokens.ids, tokens.starts + start, tokens.numbers], np.int32)

    ranks: dict[int, int] = {}
    parts, done = [], 0
    for mention in find_mentions(case.fact, case.names):
        rank = ranks.setdefault(mention.defendant, len(ranks))
        parts.append(text_between(done, mention.start))
        parts.append(np.array([[mention_id(rank)], [mention.start], [NOT_A_NUMBER]], np.int32))
        done = mention.end
    parts.append(text_between(done, len(case.fact)))
    return TokenizedCase(Tokens(*np.concatenate(parts, axis=1)), tuple(ranks))


def row_for(fact: Tokens, rank: int, special: SpecialIds, max_tokens: int) -> Row:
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
