"""The training corpus as tokens, prepared once, with the sizes that fix the step's shapes."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgpack
import numpy as np

from hrn_jax.chain.questions import PromptBuilder, Question, tokenize_case
from hrn_jax.chain.readings import prefix_for
from hrn_jax.chain.shapes import Shape, shape_for
from hrn_jax.chain.tasks import Chain
from hrn_jax.chain.tokenizer import TOKENS_VERSION
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.records import prepare_records
from hrn_jax.errors import UserError
from hrn_jax.files import fingerprint


class Example(NamedTuple):
    fact: np.ndarray
    placeholders: tuple[int, ...]
    questions: list[Question]


@dataclasses.dataclass
class Sizes:
    questions: list[int] = dataclasses.field(default_factory=list)  # Of each example.
    shapes: collections.Counter[Shape] = dataclasses.field(default_factory=collections.Counter)  # Of the readings.
    longest_answer: int = 0
    longest_sequence: int = 0  # In the decoder: an answer, after its prompt if the fact is read once.
    longest_reading: int = 0  # All of one reading's sequences together.

    def add(self, example: Example, chain: Chain) -> None:
        questions, once = example.questions, chain.reading == "once"
        sequences = [len(question.prompt) * once + len(question.answer) for question in questions]
        prefixes = [0] if once else [len(prefix_for(question, chain)) for question in questions]
        self.questions.append(len(questions))
        self.shapes.update(shape_for(len(example.fact), prefix, chain) for prefix in prefixes)
        self.longest_answer = max(self.longest_answer, *(len(question.answer) for question in questions))
        self.longest_sequence = max(self.longest_sequence, *sequences)
        self.longest_reading = max(self.longest_reading, sum(sequences) if once else max(sequences))


class Examples:
    """The cases that have a question to learn from."""

    def __init__(self, corpus: Corpus, prompt_builder: PromptBuilder) -> None:
        tokenizer = prompt_builder.tokenizer
        key = fingerprint(
            TOKENS_VERSION, corpus.fingerprint, tokenizer.fingerprint, tokenizer.first_added, prompt_builder.chain
        )
        self._records = prepare_records("tokens", key, lambda metadata: _tokenize(corpus, prompt_builder, metadata))
        self.sizes = Sizes(**self._records.metadata)
        self.sizes.shapes = collections.Counter({Shape(*shape): n for shape, n in self._records.metadata["shapes"]})

    def __getitem__(self, index: int) -> Example:
        fact, placeholders, questions = msgpack.unpackb(self._records[index], use_list=False)
        return Example(np.frombuffer(fact, np.int32), placeholders, [Question(*question) for question in questions])


def _tokenize(corpus: Corpus, prompt_builder: PromptBuilder, metadata: dict[str, Any]) -> Iterator[bytes]:
    sizes = Sizes()
    for case in corpus:
        tokenized = tokenize_case(case, prompt_builder.tokenizer)
        if questions := prompt_builder.with_gold_answers(tokenized):
            example = Example(tokenized.fact, tuple(tokenized.placeholders.values()), questions)
            sizes.add(example, prompt_builder.chain)
            yield msgpack.packb((example.fact.tobytes(), example.placeholders, questions))
    if not sizes.questions:
        raise UserError(
            f"{corpus.source} has nothing to train on: no fact names a defendant who has a label that the chain asks "
            "for. `python -m hrn_jax.check` lists the names that are missing."
        )
    metadata.update(vars(sizes) | {"shapes": list(sizes.shapes.items())})
