"""Deciding by probability: every candidate answer is scored and pooled with any prior, and the best is taken."""

import dataclasses
import itertools
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hrn_jax.cases.case import OUTCOME_KINDS, Case
from hrn_jax.cases.prediction import Alternative, DefendantPrediction
from hrn_jax.chain.answers import Fields, Tokens, join
from hrn_jax.chain.questions import WHOLE_CASE, Question
from hrn_jax.chain.shapes import round_up
from hrn_jax.chain.state import Answer, ChainState
from hrn_jax.chain.tasks import Task
from hrn_jax.models.arrays import softmax
from hrn_jax.models.decisions import DECISION_OF, Candidates
from hrn_jax.models.hrn.backbones import Encoded, Network
from hrn_jax.models.hrn.config import HrnConfig
from hrn_jax.models.hrn.fusion import PackedTrees
from hrn_jax.models.hrn.programs import (
    BUFFER_GROWTH,
    USUAL_PROMPT_TOKENS,
    DeviceParams,
    EncodedBatch,
    PendingQuestion,
    in_tokens,
    longest_prompt,
    on_each_device,
)
from hrn_jax.models.hrn.search import TREE_TOKENS, Search, Tree, Trie

PriorLogProbs = Mapping[str, np.ndarray]  # For one defendant, by decision: a row of `Candidates.aligned`.

_SHARE_FROM_COUNTS = 0.02  # Of where a search starts, so that the prior rules nothing out.
_TINY = 1e-300


class CandidateScores(NamedTuple):
    """What the network made of one decision, in one task."""

    decision: str
    probabilities: np.ndarray  # The network's own, over the decision's candidates.
    fields: dict[str, Any]  # The best candidate's labels, of the kinds that the task answers here.
    saw_given: bool  # Whether the labels that the user gave stood before it, in the prompt or in the answer.


class _AnswerPart(NamedTuple):
    """The stretch of a task's answer that one decision settles."""

    decision: str
    kinds: tuple[str, ...]
    trie: Trie


class CandidateScorer:
    """Scores the decisions of a question in turn, each after the best answer to those before it."""

    def __init__(self, config: HrnConfig) -> None:
        self.config, self.candidates = config, config.candidates
        self.parts = [[] if task.per_case else self._parts_of(task) for task in config.chain.tasks]

    @property
    def longest_answer(self) -> int:
        return max(sum(max(map(len, part.trie.spellings)) for part in parts) for parts in self.parts)

    def pooled(self, decision: str, probabilities: np.ndarray, prior: PriorLogProbs) -> np.ndarray:
        if decision not in prior:
            return probabilities
        return self.candidates[decision].pooled(probabilities, prior[decision], self.config.chain.ngram_weight)

    def score(
        self, question: Question, prior: PriorLogProbs, given: Fields
    ) -> Generator[Tree, np.ndarray, list[CandidateScores]]:
        """Yields trees, and must be sent the logits at each one's `logit_positions`."""
        task, scores = self.config.chain.tasks[question.task], []
        prefix, seen = (self.config.tokenizer.decoder_start_id, *question.prompt), set(task.needs)
        for decision, kinds, trie in self.parts[question.task]:
            candidates = self.candidates[decision]
            search = Search(trie, self._starting_shares(decision, prior), self.config.grammar.pieces)
            while tree := search.next_tree(prefix):
                search.update((yield tree))
            probabilities = search.probabilities()
            best = candidates.best(self.pooled(decision, probabilities, prior))
            fields = {kind: candidates.fields(best)[kind] for kind in kinds}
            scores.append(CandidateScores(decision, probabilities, fields, seen >= given.keys() & OUTCOME_KINDS))
            is_given = candidates.scored_kind in given
            prefix += self._spell(task, kinds, _given_fields(candidates, given)) if is_given else trie.spellings[best]
            seen.update(kinds)
        return scores

    def _starting_shares(self, decision: str, prior: PriorLogProbs) -> np.ndarray:
        """They decide which branches the search scores first, and stand in for those that it never scores."""
        candidates = self.candidates[decision]
        if decision not in prior:
            return candidates.shares
        from_prior = candidates.pooled(candidates.shares, prior[decision], 1.0)
        return _SHARE_FROM_COUNTS * candidates.shares + (1 - _SHARE_FROM_COUNTS) * from_prior

    def _parts_of(self, task: Task) -> list[_AnswerPart]:
        parts = []
        for decision, group in itertools.groupby(task.answers, DECISION_OF.__getitem__):
            kinds, candidates = tuple(group), self.candidates[decision]
            spellings = [self._spell(task, kinds, fields) for fields in _as_labelled(candidates)]
            parts.append(_AnswerPart(decision, kinds, Trie(spellings)))
        return parts

    def _spell(self, task: Task, kinds: tuple[str, ...], fields: Fields) -> Tokens:
        tokenizer, answers = self.config.tokenizer, self.config.prompt_builder.answers
        # Training wrote articles that nobody labelled as missing.
        values = ((fields.get(kind) or None) if kind == "articles" else fields[kind] for kind in kinds)
        closer = tokenizer.eos_id if kinds[-1] == task.answers[-1] else tokenizer.sep
        return (*join(map(answers.write_field, kinds, values), tokenizer.sep), closer)


def _as_labelled(candidates: Candidates) -> list[dict[str, Any]]:
    """Each candidate as training spelled it, with no articles filled in from the law."""
    return [dict(zip(candidates.kinds, row, strict=True)) for row in candidates.rows]


def _given_fields(candidates: Candidates, given: Fields) -> Fields:
    """Given charges take the articles that they most often had in training."""
    kind, counted = candidates.scored_kind, zip(candidates.counts, _as_labelled(candidates), strict=True)
    matching = [(count, fields) for count, fields in counted if fields[kind] == given[kind]]
    _, usual = max(matching, key=lambda pair: pair[0], default=(0, {}))
    return usual | dict(given)


class RerankState(ChainState):
    """Tasks that take the same decision are averaged, where the paper lets them compete."""

    def __init__(
        self, case: Case, scorer: CandidateScorer, priors: Mapping[str, PriorLogProbs], given: Collection[str]
    ) -> None:
        """`priors` are by the defendants' names."""
        super().__init__(case, scorer.config.prompt_builder, given)
        self.scorer, self._priors = scorer, priors
        self._scores: dict[tuple[int, str], list[CandidateScores]] = {}  # By subject and decision, like the next.
        self._choices: dict[tuple[int, str], tuple[np.ndarray, int]] = {}

    def prior(self, subject: int) -> PriorLogProbs:
        return self._priors.get(self._names[subject], {})

    def record_scores(self, question: Question, answer: Answer, scores: Sequence[CandidateScores]) -> None:
        self.record(question, answer)
        for latest in scores:
            key, decision = (question.subject, latest.decision), latest.decision
            so_far = self._scores[key] = [*self._scores.get(key, ()), latest]
            counted = [one for one in so_far if one.saw_given] or so_far
            mean = softmax(np.mean([np.log(one.probabilities + _TINY) for one in counted], axis=0))
            probabilities = self.scorer.pooled(decision, mean, self.prior(question.subject))
            self._choices[key] = probabilities, self.scorer.candidates[decision].best(probabilities)

    def _decided(self, subject: int) -> Iterator[tuple[Candidates, np.ndarray, int]]:
        """Each decision that some task has taken so far, with its probabilities and the best candidate."""
        for decision, candidates in self.scorer.candidates.items():
            if choice := self._choices.get((subject, decision)):
                yield candidates, *choice

    def _known(self, subject: int) -> dict[str, Any]:
        if subject == WHOLE_CASE:
            return super()._known(subject)
        chosen = (candidates.fields(best) for candidates, _, best in self._decided(subject))
        return {kind: value for fields in chosen for kind, value in fields.items()}

    def _deciding_answers(self, subject: int) -> dict[str, Answer]:
        return {task.name: answer for task, answer in self._answered(subject) if {*task.answers} & {*OUTCOME_KINDS}}

    def _with_confidence(self, prediction: DefendantPrediction, subject: int) -> DefendantPrediction:
        alternatives: dict[str, tuple[Alternative, ...]] = {}
        confidence = 1.0
        for candidates, probabilities, best in self._decided(subject):
            alternatives |= candidates.alternatives(probabilities, best)
            if candidates.scored_kind in OUTCOME_KINDS:
                confidence *= candidates.chance_right(probabilities, best)
        return dataclasses.replace(prediction, confidence=confidence, alternatives=alternatives)


@dataclasses.dataclass
class _Scoring:
    """A question on its way through `CandidateScorer.score`."""

    pending: PendingQuestion
    state: RerankState
    steps: Generator[Tree, Any, list[CandidateScores]]
    tree: Tree | None = None  # What it waits to have scored.
    attention: Any = 0.0


class RerankAnswerer:
    """Packs the trees that questions wait on into rows, and has the network score them, a few passes in all."""

    def __init__(self, scorer: CandidateScorer, tasks: Sequence[Task]) -> None:
        self.scorer = scorer
        answer, prompt = 1 + scorer.longest_answer + TREE_TOKENS, longest_prompt(scorer.config, tasks)
        usual_prompt = min(in_tokens(scorer.config, USUAL_PROMPT_TOKENS), prompt)
        self._usual_size, self._longest = round_up(answer + usual_prompt, 16), answer + prompt
        self._max_logits = max(self._usual_size // 2, TREE_TOKENS)  # About half of the tokens only lead to a fork.

    def answer(self, batch: EncodedBatch, pending: Sequence[PendingQuestion]) -> None:
        waiting = [self._begin(batch, one) for one in pending]
        while waiting := [one for one in waiting if one.tree]:
            rows: list[list[_Scoring]] = [[] for _ in batch.readings]
            for one in waiting:
                if _tokens([one]) > self._usual_size:
                    size = next(size for size in self._larger_sizes() if size >= _tokens([one]))
                    self._score(batch, batch.only(one.pending.row), [[one]], size)
                elif self._fit_in_a_row([*rows[one.pending.row], one]):
                    rows[one.pending.row].append(one)
            if any(rows):
                self._score(batch, batch, rows, self._usual_size)

    def trace(self, batch: EncodedBatch, alone: EncodedBatch) -> Iterator[jax.stages.Traced]:
        larger = itertools.takewhile(lambda size: size // BUFFER_GROWTH < self._longest, self._larger_sizes())
        for part, size in [(batch, self._usual_size), *((alone, size) for size in larger)]:
            program = on_each_device(_score_trees, part.compile_config)
            yield program.trace(part.device_params, part.encoded, self._pack([], part.size, size))

    def _begin(self, batch: EncodedBatch, pending: PendingQuestion) -> _Scoring:
        _, state, question = pending
        assert isinstance(state, RerankState)
        steps = self.scorer.score(question, state.prior(question.subject), state.given(question.subject))
        self._advance(batch, scoring := _Scoring(pending, state, steps), None)
        return scoring

    def _fit_in_a_row(self, row: Sequence[_Scoring]) -> bool:
        return _tokens(row) <= self._usual_size and _logits(row) <= self._max_logits

    def _larger_sizes(self) -> Iterator[int]:
        return (self._usual_size * BUFFER_GROWTH**power for power in itertools.count(1))

    def _pack(self, rows: Sequence[Sequence[_Scoring]], readings: int, size: int) -> PackedTrees:
        widths = (self._max_logits if field == "logit_positions" else size for field in PackedTrees._fields)
        trees: Any = PackedTrees._make(np.zeros((readings, width), np.int32) for width in widths)
        trees.ends[:] = np.arange(1, size + 1)  # Padding sees only itself.
        for row, one, tree, start, logits in _placed(rows):
            tokens = row, slice(start, start + len(tree.tokens))
            trees.tokens[tokens], trees.positions[tokens] = tree.tokens, tree.positions
            trees.ends[tokens] = np.add(tree.ends, start)
            trees.subjects[tokens] = self.scorer.config.reader.subject_id(one.pending.question)
            trees.logit_positions[row, logits] = np.add(tree.logit_positions, start)
        return trees

    def _score(self, batch: EncodedBatch, part: EncodedBatch, rows: Sequence[Sequence[_Scoring]], size: int) -> None:
        """`rows` are those of `part`, which is the batch or one reading of it."""
        program = on_each_device(_score_trees, part.compile_config)
        logits, attention = program(part.device_params, part.encoded, self._pack(rows, part.size, size))
        logits, attention = jax.device_get((logits, attention if batch.explain else None))
        for row, one, tree, _, own in list(_placed(rows)):
            if batch.explain:
                one.attention += tree.weights @ attention[row, own]
            self._advance(batch, one, logits[row, own])

    def _advance(self, batch: EncodedBatch, one: _Scoring, logits: np.ndarray | None) -> None:
        try:
            one.tree = one.steps.send(logits)
        except StopIteration as end:
            one.tree, scores = None, end.value
            fields = {kind: labels for part in scores for kind, labels in part.fields.items()}
            attention = one.attention + np.zeros(batch.encoded.padding.shape[1]) if batch.explain else None
            one.state.record_scores(one.pending.question, batch.answer(one.pending.row, fields, attention), scores)


def _score_trees(network: Network, params: DeviceParams, encoded: Encoded, trees: PackedTrees) -> tuple[Array, Array]:
    decoder = network.incremental_decoder(params.decoder_weights, encoded)
    return decoder.score_trees(trees, jnp.asarray(params.grammar.pieces))


def _tokens(row: Sequence[_Scoring]) -> int:
    return sum(len(one.tree.tokens) for one in row if one.tree)


def _logits(row: Sequence[_Scoring]) -> int:
    return sum(len(one.tree.logit_positions) for one in row if one.tree)


def _placed(rows: Sequence[Sequence[_Scoring]]) -> Iterator[tuple[int, _Scoring, Tree, int, slice]]:
    """Each tree with its row, the index at which its tokens start, and its part of the row's `logit_positions`."""
    for row, waiting in enumerate(rows):
        for index, one in enumerate(waiting):
            assert one.tree
            logits = slice(_logits(waiting[:index]), _logits(waiting[: index + 1]))
            yield row, one, one.tree, _tokens(waiting[:index]), logits
