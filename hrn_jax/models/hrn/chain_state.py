"""One case on its way through the chain: what to ask next, and what the answers add up to."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS, Case, Judgment, Relationship
from hrn_jax.cases.explanation import attention_by_sentence, unread_spans
from hrn_jax.cases.prediction import DefendantPrediction, Prediction, Span
from hrn_jax.chain.answers import Tokens
from hrn_jax.chain.questions import WHOLE_CASE, PromptBuilder, Question, tokenize_case
from hrn_jax.chain.tasks import FIRST_LEVEL, Task

NEVER_NAMED = "The fact never names this defendant."


class Answer(NamedTuple):
    """What the model said to one question."""

    tokens: Tokens
    log_probability: float
    positions: np.ndarray  # The tokens of the fact that were read for it,
    attention: np.ndarray  # and the decoder's attention to each.


class _Finding(NamedTuple):
    task: Task
    fields: dict[str, Any]
    answer: Answer


class ChainState:
    """The answers that one case has had so far."""

    def __init__(self, case: Case, prompt_builder: PromptBuilder, *, gold_first_level: bool = False) -> None:
        self.prompt_builder = prompt_builder
        self.case = tokenize_case(case, prompt_builder.tokenizer)
        self.placeholders = list(self.case.placeholders.values())
        self._findings: dict[int, list[_Finding]] = {s: [] for s in (WHOLE_CASE, *self.placeholders)}
        self._gold = self.case.gold() if gold_first_level else {}
        self._was_read = np.zeros(len(self.case.fact), bool)

    def questions(self, stage: Iterable[int]) -> list[Question]:
        known = {subject: self._known(subject) | self._given(subject) for subject in self._findings}
        return [question for index in stage for question in self.prompt_builder.ask(index, self.case, known)]

    def record(self, question: Question, answer: Answer) -> None:
        task = self.prompt_builder.chain.tasks[question.task]
        findings = self._findings[question.subject]
        findings.append(_Finding(task, self.prompt_builder.answers.read(task.answers, answer.tokens), answer))
        findings.sort(key=lambda finding: self.prompt_builder.chain.tasks.index(finding.task))
        self._was_read[answer.positions] = True

    def prediction(self, *, explain: bool) -> Prediction:
        """With raw confidences. `explain` adds attention by sentence and the unread parts."""
        case = self.case.case
        starts = self.prompt_builder.tokenizer.token_starts(case.fact, self.case.mentions) if explain else None
        names = {placeholder: name for name, placeholder in self.case.placeholders.items()}
        pairs = self._known(WHOLE_CASE).get("relationships", ())
        predicts_pairs = any(task.per_case for task in self.prompt_builder.chain.tasks)
        return Prediction(
            id=case.id,
            defendants=tuple(self._defendant(name, starts) for name in case.names),
            relationships=tuple(Relationship(names[a], names[b]) for a, b in pairs) if predicts_pairs else None,
            fact_read=float(self._was_read.mean()) if self._was_read.any() else 0.0,
            unread=() if starts is None else unread_spans(self._was_read, starts, len(case.fact)),
        )

    def _winners(self, subject: int) -> dict[str, _Finding]:
        """By label kind. Of tasks that answer the same kinds the most confident wins; otherwise the later one does."""
        rivals: dict[frozenset[str], list[_Finding]] = {}
        for finding in self._findings[subject]:
            rivals.setdefault(frozenset(finding.fields), []).append(finding)
        return {
            kind: max(findings, key=lambda finding: finding.answer.log_probability)
            for kinds, findings in rivals.items()
            for kind in sorted(kinds)
        }

    def _known(self, subject: int) -> dict[str, Any]:
        return {kind: finding.fields[kind] for kind, finding in self._winners(subject).items()}

    def _given(self, subject: int) -> dict[str, Any]:
        gold = self._gold.get(subject, {})
        return {kind: gold[kind] for kind in FIRST_LEVEL if gold.get(kind) is not None}

    def _defendant(self, name: str, starts: np.ndarray | None) -> DefendantPrediction:
        if (subject := self.case.placeholders.get(name)) is None:
            return DefendantPrediction(name, no_judgment=NEVER_NAMED)
        winners = {kind: finding for kind, finding in self._winners(subject).items() if kind in OUTCOME_KINDS}
        deciding = {finding.task.name: finding.answer for finding in winners.values()}
        whole_outcomes = [f for f in self._findings[subject] if winners and f.fields.keys() >= winners.keys()]
        return DefendantPrediction(
            name,
            Judgment(**self._known(subject)),
            confidence=math.exp(sum(answer.log_probability for answer in deciding.values())) if deciding else None,
            chain=next(iter(deciding)) if len(deciding) == 1 else None,
            chains={finding.task.name: Judgment(**finding.fields) for finding in whole_outcomes},
            attention=() if starts is None else _attention(self.case.case.fact, starts, deciding.values()),
        )


def _attention(fact: str, starts: np.ndarray, answers: Collection[Answer]) -> tuple[tuple[Span, float], ...]:
    if not answers:
        return ()
    positions = np.concatenate([answer.positions for answer in answers])
    return attention_by_sentence(fact, starts, positions, np.concatenate([answer.attention for answer in answers]))
