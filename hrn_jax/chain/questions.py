"""From a case to its questions. Names go no further than this file: the model sees placeholders."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import SplitFact, split_at_mentions
from hrn_jax.chain.answers import AnswerFormat, Fields, Tokens, join
from hrn_jax.chain.tasks import Chain
from hrn_jax.text.tokenizer import Tokenizer

WHOLE_CASE = 0  # The subject of a question that is about no one defendant.
Known = Mapping[int, Fields]  # The labels of each subject: gold in training, the model's own in prediction.


class Question(NamedTuple):
    """One task, asked about one subject."""

    task: int  # Its index in the chain.
    subject: int  # A defendant's placeholder, or WHOLE_CASE.
    prompt: Tokens
    answer: Tokens = ()  # The gold answer, in training.


@dataclasses.dataclass(frozen=True)
class TokenizedCase:
    """A case whose fact is tokens, with placeholders for its defendants."""

    case: Case
    fact: np.ndarray
    split: SplitFact
    placeholders: dict[str, int]  # Of the defendants whom the fact names, in order of first mention.

    def gold(self) -> dict[int, dict[str, Any]]:
        named = self.placeholders
        pairs = self.case.relationships and [
            (named[helper], named[helped])
            for helper, helped in self.case.relationships
            if {helper, helped} <= set(named)
        ]
        judgments = {named[d.name]: dict(vars(d.judgment)) for d in self.case.defendants if d.name in named}
        return {WHOLE_CASE: {"relationships": pairs}} | judgments


def tokenize_case(case: Case, tokenizer: Tokenizer) -> TokenizedCase:
    # Placeholders go by first mention, so that neither the names nor the order in which a file lists them can matter.
    split = split_at_mentions(case.fact, case.names)
    placeholders = {case.names[index]: tokenizer.first_placeholder + rank for rank, index in enumerate(split.named)}
    return TokenizedCase(case, tokenizer.fact_ids(split), split, placeholders)


class PromptBuilder:
    """Writes the questions of a chain."""

    def __init__(self, chain: Chain, answers: AnswerFormat) -> None:
        self.chain, self.answers, self.tokenizer = chain, answers, answers.tokenizer
        self._descriptions = [self.tokenizer.encode(task.prompt) for task in chain.tasks]

    def ask(self, index: int, case: TokenizedCase, known: Known) -> list[Question]:
        """The questions of one task, given the labels known so far."""
        placeholders = tuple(case.placeholders.values())
        if not self.chain.tasks[index].per_case:
            return [Question(index, one, self._prompt(index, (one,), _about(one, known))) for one in placeholders]
        return [Question(index, WHOLE_CASE, self._prompt(index, placeholders, {}))] if placeholders else []

    def with_gold_answers(self, case: TokenizedCase) -> list[Question]:
        """Every question that has something to teach, with gold labels in its prompt and its answer."""
        gold = case.gold()
        return [
            question._replace(answer=self.answers.write(task.answers, gold[question.subject]))
            for index, task in enumerate(self.chain.tasks)
            for question in self.ask(index, case, gold)
            if any(self.answers.can_write(kind, gold[question.subject][kind]) for kind in task.answers)
        ]

    def _prompt(self, index: int, names: Tokens, fields: Fields) -> Tokens:
        needed = [self.answers.write_field(kind, fields.get(kind)) for kind in self.chain.tasks[index].needs]
        return (*join([self._descriptions[index], names, *needed], self.tokenizer.sep), self.tokenizer.sep)


def _about(subject: int, known: Known) -> Fields:
    pairs = known[WHOLE_CASE].get("relationships")
    return {**known[subject], "relationships": pairs and [pair for pair in pairs if subject in pair]}
