"""One case on its way through the chain: what to ask next, and what the answers add up to."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS, Case, Judgment, Relationship
from hrn_jax.cases.explanation import attention_by_sentence, unread_spans
from hrn_jax.cases.no_judgment import NEVER_NAMED
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction, Span
from hrn_jax.chain.questions import WHOLE_CASE, PromptBuilder, Question, tokenize_case
from hrn_jax.chain.tasks import FIRST_LEVEL, Task
from hrn_jax.models.decisions import Candidates, normalized
from hrn_jax.models.hrn.deliberation import Decider, Opinion, Weighed

_TINY = 1e-300


class Answer(NamedTuple):
    """What the model said to one question."""

    fields: dict[str, Any]
    positions: np.ndarray  # The tokens of the fact that were read for it,
    attention: np.ndarray  # and the decoder's attention to each.
    log_probability: float = 0.0  # If it was decoded greedily.
    weighed: Sequence[Weighed] = ()  # If it was decided by probability.


class ChainState:
    """The answers that one case has had so far. As in the paper, the most confident of rival answers wins."""

    def __init__(self, case: Case, prompt_builder: PromptBuilder, *, gold_first_level: bool = False) -> None:
        self.prompt_builder, self.tasks = prompt_builder, prompt_builder.chain.tasks
        self.case = tokenize_case(case, prompt_builder.tokenizer)
        self.placeholders = list(self.case.placeholders.values())
        self._names = {placeholder: name for name, placeholder in self.case.placeholders.items()}
        self._answers: dict[int, dict[int, Answer]] = {subject: {} for subject in (WHOLE_CASE, *self.placeholders)}
        self._gold = self.case.gold() if gold_first_level else {}
        self._was_read = np.zeros(len(self.case.fact), bool)

    def questions(self, stage: Iterable[int]) -> list[Question]:
        known = {subject: self._known(subject) | self._given(subject) for subject in self._answers}
        return [question for index in stage for question in self.prompt_builder.ask(index, self.case, known)]

    def record(self, question: Question, answer: Answer) -> None:
        self._answers[question.subject][question.task] = answer
        self._was_read[answer.positions] = True

    def prediction(self, *, explain: bool) -> Prediction:
        """With raw probabilities. `explain` adds attention by sentence and the unread parts."""
        case = self.case.case
        starts = self.prompt_builder.tokenizer.token_starts(case.fact, self.case.mentions) if explain else None
        pairs = self._known(WHOLE_CASE).get("relationships", ())
        relationships = tuple(Relationship(self._names[helper], self._names[helped]) for helper, helped in pairs)
        return Prediction(
            id=case.id,
            defendants=tuple(self._defendant(name, starts) for name in case.names),
            relationships=relationships if any(task.per_case for task in self.tasks) else None,
            fact_read=float(self._was_read.mean()) if self._was_read.any() else 0.0,
            unread=() if starts is None else unread_spans(self._was_read, starts, len(case.fact)),
        )

    def _answered(self, subject: int) -> list[tuple[Task, Answer]]:
        return [(self.tasks[index], answer) for index, answer in sorted(self._answers[subject].items())]

    def _winners(self, subject: int) -> dict[str, tuple[Task, Answer]]:
        """By label kind. Of tasks that answer the same kinds the most confident wins; otherwise the later one does."""
        rivals: dict[frozenset[str], list[tuple[Task, Answer]]] = {}
        for task, answer in self._answered(subject):
            rivals.setdefault(frozenset(task.answers), []).append((task, answer))
        best = {kinds: max(pairs, key=lambda pair: pair[1].log_probability) for kinds, pairs in rivals.items()}
        return {kind: pair for kinds, pair in best.items() for kind in sorted(kinds)}

    def _known(self, subject: int) -> dict[str, Any]:
        return {kind: answer.fields[kind] for kind, (_, answer) in self._winners(subject).items()}

    def _given(self, subject: int) -> dict[str, Any]:
        gold = self._gold.get(subject, {})
        return {kind: gold[kind] for kind in FIRST_LEVEL if gold.get(kind) is not None}

    def _defendant(self, name: str, starts: np.ndarray | None) -> DefendantPrediction:
        if (subject := self.case.placeholders.get(name)) is None:
            return DefendantPrediction(name, no_judgment=NEVER_NAMED)
        judgment = self._known(subject)
        outcome = judgment.keys() & OUTCOME_KINDS
        whole = {task.name: answer for task, answer in self._answered(subject) if outcome <= answer.fields.keys()}
        prediction, deciding = self._explained(DefendantPrediction(name, Judgment(**judgment)), subject)
        return dataclasses.replace(
            prediction,
            chains={task: Judgment(**answer.fields) for task, answer in whole.items()},
            attention=() if starts is None else _attention(self.case.case.fact, starts, deciding),
        )

    def _explained(self, prediction: DefendantPrediction, subject: int) -> tuple[DefendantPrediction, list[Answer]]:
        """With its confidence, and the answers that decided its outcome."""
        winners = {
            task.name: answer for kind, (task, answer) in self._winners(subject).items() if kind in OUTCOME_KINDS
        }
        confidence = math.exp(sum(answer.log_probability for answer in winners.values()))
        chain = next(iter(winners)) if len(winners) == 1 else None
        return dataclasses.replace(prediction, confidence=confidence, chain=chain), list(winners.values())


class DeliberatingChainState(ChainState):
    """Decides by probability: tasks that take the same decision are averaged, where the paper lets them compete."""

    def __init__(
        self,
        case: Case,
        prompt_builder: PromptBuilder,
        decider: Decider,
        opinions: Mapping[str, Opinion],
        *,
        gold_first_level: bool,
    ) -> None:
        super().__init__(case, prompt_builder, gold_first_level=gold_first_level)
        self.decider, self._opinions = decider, opinions
        self._taken: dict[tuple[int, str], tuple[np.ndarray, int]] = {}

    def opinion(self, subject: int) -> Opinion | None:
        return self._opinions.get(self._names[subject])

    def record(self, question: Question, answer: Answer) -> None:
        super().record(question, answer)
        subject = question.subject
        weighed = [one for _, earlier in self._answered(subject) for one in earlier.weighed]
        for decision in (one.decision for one in answer.weighed):
            views = [np.log(one.probabilities + _TINY) for one in weighed if one.decision == decision]
            probabilities = self.decider.pooled(decision, normalized(np.mean(views, axis=0)), self.opinion(subject))
            self._taken[subject, decision] = probabilities, self.decider.candidates[decision].best(probabilities)

    def _decided(self, subject: int) -> Iterator[tuple[Candidates, np.ndarray, int]]:
        """Each decision that some task has taken so far, with its probabilities and the best candidate."""
        for decision, candidates in self.decider.candidates.items():
            if taken := self._taken.get((subject, decision)):
                yield candidates, *taken

    def _known(self, subject: int) -> dict[str, Any]:
        if subject == WHOLE_CASE:
            return super()._known(subject)
        chosen = (candidates.fields(best) for candidates, _, best in self._decided(subject))
        return {kind: value for fields in chosen for kind, value in fields.items()}

    def _explained(self, prediction: DefendantPrediction, subject: int) -> tuple[DefendantPrediction, list[Answer]]:
        alternatives: dict[str, tuple[Alternative, ...]] = {}
        confidence = 1.0
        for candidates, probabilities, best in self._decided(subject):
            alternatives |= candidates.alternatives(probabilities, best)
            if candidates.scored_kind in OUTCOME_KINDS:
                confidence *= candidates.chance_right(probabilities, best)
        deciding = {task.name: answer for task, answer in self._answered(subject) if {*task.answers} & {*OUTCOME_KINDS}}
        chain = next(iter(deciding)) if len(deciding) == 1 else None
        prediction = dataclasses.replace(prediction, confidence=confidence, chain=chain, alternatives=alternatives)
        return prediction, list(deciding.values())


def _attention(fact: str, starts: np.ndarray, answers: Collection[Answer]) -> tuple[tuple[Span, float], ...]:
    positions = np.concatenate([answer.positions for answer in answers])
    return attention_by_sentence(fact, starts, positions, np.concatenate([answer.attention for answer in answers]))
