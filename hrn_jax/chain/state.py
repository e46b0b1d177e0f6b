"""One case on its way through the chain: what to ask next, and what the answers add up to."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS, Case, Judgment, Relationship
from hrn_jax.cases.explanation import attention_by_sentence, unread_spans
from hrn_jax.cases.prediction import NEVER_NAMED, DefendantPrediction, Prediction, Span
from hrn_jax.chain.questions import WHOLE_CASE, PromptBuilder, Question, tokenize_case
from hrn_jax.chain.tasks import Task


class Answer(NamedTuple):
    """What the model said to one question."""

    fields: dict[str, Any]
    positions: np.ndarray  # The tokens of the fact that were read for it,
    attention: np.ndarray  # and the decoder's attention to each.
    log_probs: Mapping[str, float] = {}  # Of each label kind's tokens, if it was decoded greedily.

    @property
    def log_probability(self) -> float:
        return sum(self.log_probs.values())


class ChainState:
    """The answers that one case has had so far. As in the paper, the most confident of rival answers wins."""

    def __init__(self, case: Case, prompt_builder: PromptBuilder, given: Collection[str] = ()) -> None:
        """The `given` label kinds go into later prompts as the case has them, in place of the model's answers."""
        self.prompt_builder, self.tasks = prompt_builder, prompt_builder.chain.tasks
        self.case = tokenize_case(case, prompt_builder.tokenizer)
        self.placeholders = list(self.case.placeholders.values())
        self._names = {placeholder: name for name, placeholder in self.case.placeholders.items()}
        self._answers: dict[int, dict[int, Answer]] = {subject: {} for subject in (WHOLE_CASE, *self.placeholders)}
        self._given_kinds, self._gold = given, self.case.gold() if given else {}
        self._was_read = np.zeros(len(self.case.fact), bool)

    def questions(self, stage: Iterable[int]) -> list[Question]:
        known = {subject: self._known(subject) | self.given(subject) for subject in self._answers}
        return [question for index in stage for question in self.prompt_builder.ask(index, self.case, known)]

    def given(self, subject: int) -> dict[str, Any]:
        """By label kind, with each set of labels sorted, as answers have it."""
        gold = self._gold.get(subject, {})
        kinds = (kind for kind in self._given_kinds if gold.get(kind) is not None)
        return {kind: gold[kind] if kind == "term" else tuple(sorted(gold[kind])) for kind in kinds}

    def record(self, question: Question, answer: Answer) -> None:
        self._answers[question.subject][question.task] = answer
        self._was_read[answer.positions] = True

    def prediction(self, *, explain: bool) -> Prediction:
        """With raw probabilities. `explain` adds attention by sentence and the unread parts."""
        case = self.case.case
        starts = self.prompt_builder.tokenizer.fact_starts(self.case.split) if explain else None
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

    def _defendant(self, name: str, starts: np.ndarray | None) -> DefendantPrediction:
        if (subject := self.case.placeholders.get(name)) is None:
            return DefendantPrediction(name, no_judgment=NEVER_NAMED)
        judgment = self._known(subject)
        outcome = judgment.keys() & OUTCOME_KINDS
        whole = {task.name: answer for task, answer in self._answered(subject) if outcome <= answer.fields.keys()}
        deciding = self._deciding_answers(subject)
        prediction = DefendantPrediction(
            name,
            Judgment(**judgment),
            chain=next(iter(deciding)) if len(deciding) == 1 else None,
            chains={task: Judgment(**answer.fields) for task, answer in whole.items()},
            attention=() if starts is None else _attention(self.case.case.fact, starts, deciding.values()),
        )
        return self._with_confidence(prediction, subject)

    def _deciding_answers(self, subject: int) -> dict[str, Answer]:
        """By task, the answers that gave the articles, charges and term."""
        return {task.name: answer for kind, (task, answer) in self._winners(subject).items() if kind in OUTCOME_KINDS}

    def _with_confidence(self, prediction: DefendantPrediction, subject: int) -> DefendantPrediction:
        log_probability = sum(answer.log_probability for answer in self._deciding_answers(subject).values())
        by_kind = {kind: math.exp(answer.log_probs[kind]) for kind, (_, answer) in self._winners(subject).items()}
        return dataclasses.replace(prediction, confidence=math.exp(log_probability), confidences=by_kind)


def _attention(fact: str, starts: np.ndarray, answers: Collection[Answer]) -> tuple[tuple[Span, float], ...]:
    positions = np.concatenate([answer.positions for answer in answers])
    return attention_by_sentence(fact, starts, positions, np.concatenate([answer.attention for answer in answers]))
