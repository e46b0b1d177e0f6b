"""A reading is some paragraphs of a fact, and the questions whose answers attend to them.

The paper's layout has one question per reading, with its prompt in front of each paragraph. Reading once has all of
a case's questions, and their prompts go to the decoder.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from hrn_jax.chain.answers import Tokens
from hrn_jax.chain.questions import WHOLE_CASE, Question
from hrn_jax.chain.shapes import Shape, shape_for
from hrn_jax.chain.tasks import Chain
from hrn_jax.chain.tokenizer import END


@dataclasses.dataclass(frozen=True)
class Reading:
    fact: np.ndarray
    prefix: Tokens  # In front of every paragraph.
    positions: list[np.ndarray]  # For each paragraph, which tokens of the fact it holds.
    questions: Sequence[Question]  # Their prompts are what the decoder starts with.
    shape: Shape

    @property
    def lengths(self) -> list[int]:
        return [len(self.prefix) + len(positions) + 1 for positions in self.positions]

    @property
    def sequence_lengths(self) -> list[int]:
        return [len(question.prompt) + len(question.answer) for question in self.questions]

    def fact_mask(self) -> np.ndarray:
        """Which tokens of the paragraphs, laid end to end, come from the fact."""
        return np.concatenate([np.pad(np.ones(len(p), bool), (len(self.prefix), 1)) for p in self.positions])

    def write_into(self, paragraphs: np.ndarray, lengths: np.ndarray) -> None:
        """Fills a zeroed [K, M] and [K]."""
        for row, (positions, length) in enumerate(zip(self.positions, self.lengths, strict=True)):
            paragraphs[row, : len(self.prefix)] = self.prefix
            paragraphs[row, len(self.prefix) : length - 1] = self.fact[positions]
            paragraphs[row, length - 1] = END
            lengths[row] = length


def prefix_for(question: Question, chain: Chain) -> Tokens:
    return question.prompt[: chain.paragraph_tokens // 2]  # Scores of names must not crowd out the fact.


def read_for_question(fact: np.ndarray, question: Question, chain: Chain) -> Reading:
    subjects = [] if question.subject == WHOLE_CASE else [question.subject]
    return _read(fact, prefix_for(question, chain), subjects, [question._replace(prompt=())], chain)


def read_once(fact: np.ndarray, placeholders: Sequence[int], questions: Sequence[Question], chain: Chain) -> Reading:
    return _read(fact, (), placeholders, questions, chain)


def _read(
    fact: np.ndarray, prefix: Tokens, subjects: Sequence[int], asked: Sequence[Question], chain: Chain
) -> Reading:
    positions = cut(fact, subjects, room=chain.paragraph_tokens - len(prefix) - 1, paragraphs=chain.paragraphs)
    return Reading(fact, prefix, positions, asked, shape_for(len(fact), len(prefix), chain))


def cut(fact: np.ndarray, subjects: Sequence[int], *, room: int, paragraphs: int) -> list[np.ndarray]:
    """The fewest paragraphs that hold what is read of the fact, equally long so that none is mostly padding."""
    fits = len(fact) <= room * paragraphs
    positions = np.arange(len(fact)) if fits else _choose_positions(fact, subjects, room, paragraphs)
    return np.array_split(positions, max(1, math.ceil(len(positions) / room)))


def _choose_positions(fact: np.ndarray, subjects: Sequence[int], size: int, count: int) -> np.ndarray:
    """`count` passages of `size` tokens: enough to mention every subject, and otherwise the earliest."""
    passage_of = np.arange(len(fact)) // size
    mentioned = np.zeros((passage_of[-1] + 1, len(subjects)), bool)
    for column, subject in enumerate(subjects):
        mentioned[passage_of[fact == subject], column] = True
    chosen = [] if mentioned[:count].any(axis=0).all() else _covering_passages(mentioned)
    if len(chosen) > count and size > 1:
        return _choose_positions(fact, subjects, size // 2, size * count // (size // 2))
    chosen += [passage for passage in range(count) if passage not in chosen]
    return np.flatnonzero(np.isin(passage_of, chosen[:count]))


def _covering_passages(mentioned: np.ndarray) -> list[int]:
    chosen = []
    while mentioned.any():
        chosen.append(int(mentioned.sum(axis=1).argmax()))
        mentioned = mentioned[:, ~mentioned[chosen[-1]]]
    return chosen
