"""Answers a question by probability: each of its decisions in turn, given those before it."""

import itertools
from collections.abc import Generator, Mapping
from typing import NamedTuple

import numpy as np

from hrn_jax.chain.answers import AnswerFormat, Tokens, join
from hrn_jax.chain.questions import Question
from hrn_jax.chain.tasks import Chain, Task
from hrn_jax.models.decisions import DECISION_OF, Candidates
from hrn_jax.models.hrn.search import Search, Tree, Trie

# Another model's view of one defendant: by decision, a row of `Candidates.aligned`.
Opinion = Mapping[str, np.ndarray]
_PRIOR_FROM_COUNTS = 0.02  # So that an opinion rules nothing out.


class Weighed(NamedTuple):
    """One task's view of one decision."""

    decision: str
    kinds: tuple[str, ...]  # Those of the decision that the task answers here.
    probabilities: np.ndarray  # The network's own, over the decision's candidates.
    best: int


class Decider:
    """Turns the network's probabilities over candidates, and any second opinion, into choices."""

    def __init__(
        self, chain: Chain, answers: AnswerFormat, candidates: Mapping[str, Candidates], head_tokens: np.ndarray
    ) -> None:
        self.candidates, self.weight, self.head_tokens = candidates, chain.ngram_weight, head_tokens
        self._start = answers.tokenizer.pad_id
        self._steps = [[] if task.per_case else self._steps_of(task, answers) for task in chain.tasks]

    @property
    def longest_answer(self) -> int:
        return max(sum(max(map(len, trie.spellings)) for _, _, trie in steps) for steps in self._steps)

    def pooled(self, decision: str, probabilities: np.ndarray, opinion: Opinion | None) -> np.ndarray:
        candidates = self.candidates[decision]
        return candidates.pooled(probabilities, opinion[decision], self.weight) if opinion else probabilities

    def deliberate(self, question: Question, opinion: Opinion | None) -> Generator[Tree, np.ndarray, list[Weighed]]:
        """Yields trees, and must be sent the logits at the tokens that each asks for."""
        prefix, weighed = (self._start, *question.prompt), []
        for decision, kinds, trie in self._steps[question.task]:
            search = Search(trie, self._prior(decision, opinion), self.head_tokens)
            while tree := search.next_tree(prefix):
                search.update((yield tree))
            probabilities = search.probabilities()
            best = self.candidates[decision].best(self.pooled(decision, probabilities, opinion))
            weighed.append(Weighed(decision, kinds, probabilities, best))
            prefix += trie.spellings[best]
        return weighed

    def _prior(self, decision: str, opinion: Opinion | None) -> np.ndarray:
        candidates = self.candidates[decision]
        shares = candidates.shares
        if not opinion:
            return shares
        theirs = candidates.pooled(shares, opinion[decision], 1.0)
        return _PRIOR_FROM_COUNTS * shares + (1 - _PRIOR_FROM_COUNTS) * theirs

    def _steps_of(self, task: Task, answers: AnswerFormat) -> list[tuple[str, tuple[str, ...], Trie]]:
        """A task's answer, cut where one decision ends and the next begins."""
        steps, tokenizer = [], answers.tokenizer

        def tokenize(fields: dict, kinds: tuple[str, ...]) -> Tokens:
            # Training wrote articles that nobody labelled as missing.
            values = (None if (kind, fields[kind]) == ("articles", ()) else fields[kind] for kind in kinds)
            closer = tokenizer.eos_id if kinds[-1] == task.answers[-1] else tokenizer.sep
            return (*join(map(answers.write_field, kinds, values), tokenizer.sep), closer)

        for decision, group in itertools.groupby(task.answers, DECISION_OF.__getitem__):
            kinds, candidates = tuple(group), self.candidates[decision]
            spellings = [tokenize(candidates.fields(row), kinds) for row in range(len(candidates.rows))]
            steps.append((decision, kinds, Trie(spellings)))
        return steps
