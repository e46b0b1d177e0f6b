"""The host's side of deciding by probability: it packs the trees that questions wait to have scored."""

import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from hrn_jax.chain.shapes import round_up
from hrn_jax.chain.tasks import Task
from hrn_jax.hardware.sharding import BY_DEVICE, sharded_shapes
from hrn_jax.models.hrn.answering import GROWTH, PROMPT_TOKENS, Asked, EncodedBatch, longest_prompt
from hrn_jax.models.hrn.chain_state import DeliberatingChainState
from hrn_jax.models.hrn.deliberation import Weighed
from hrn_jax.models.hrn.programs import score_step
from hrn_jax.models.hrn.search import TREE_TOKENS, Tree
from hrn_jax.models.hrn.trees import Trees

if TYPE_CHECKING:
    from hrn_jax.models.hrn.spec import HrnSpec


@dataclasses.dataclass
class _Deliberation:
    asked: Asked
    steps: Generator[Tree, Any, list[Weighed]]
    tree: Tree | None = None  # What it waits to have scored.
    attention: Any = 0.0


class ProbabilityAnswerer:
    """Scores every candidate answer, in a few passes over trees of their tokens."""

    def __init__(self, spec: "HrnSpec", tasks: Sequence[Task]) -> None:
        self.spec = spec
        answer, prompt = 1 + spec.decider.longest_answer + TREE_TOKENS, longest_prompt(spec, tasks)
        self.usual, self._longest = round_up(answer + min(PROMPT_TOKENS, prompt), 16), answer + prompt
        self._most_asked = max(self.usual // 2, TREE_TOKENS)  # About half of the tokens only lead to a fork.

    def answer(self, batch: EncodedBatch, asked: Sequence[Asked]) -> None:
        waiting = [self._begin(batch, one) for one in asked]
        while waiting := [one for one in waiting if one.tree]:
            rows: list[list[_Deliberation]] = [[] for _ in batch.readings]
            for one in waiting:
                if _tokens([one]) > self.usual:
                    size = next(size for size in self._larger() if size >= _tokens([one]))
                    self._score(batch, batch.only(one.asked.row), [[one]], size)
                elif self._fit_in_a_row([*rows[one.asked.row], one]):
                    rows[one.asked.row].append(one)
            if any(rows):
                self._score(batch, batch, rows, self.usual)

    def warm_up(self, batch: EncodedBatch) -> None:
        self._score(batch, batch, [], self.usual)
        for size in itertools.takewhile(lambda size: size // GROWTH < self._longest, self._larger()):
            self._score(batch, batch.only(0), [], size)

    def trace(self, batch: EncodedBatch) -> jax.stages.Traced:
        trees = sharded_shapes(self._trees([], batch.size, self.usual), batch.target.mesh, BY_DEVICE)
        return score_step.trace(batch.target, batch.loaded, batch.encoded, trees)

    def _begin(self, batch: EncodedBatch, asked: Asked) -> _Deliberation:
        assert isinstance(asked.state, DeliberatingChainState)
        steps = self.spec.decider.deliberate(asked.question, asked.state.opinion(asked.question.subject))
        self._advance(batch, deliberation := _Deliberation(asked, steps), None)
        return deliberation

    def _fit_in_a_row(self, row: Sequence[_Deliberation]) -> bool:
        return _tokens(row) <= self.usual and _forks(row) <= self._most_asked

    def _trees(self, rows: Sequence[Sequence[_Deliberation]], readings: int, size: int) -> Trees:
        widths = (self._most_asked if field == "asked" else size for field in Trees._fields)
        trees: Any = Trees._make(np.zeros((readings, width), np.int32) for width in widths)
        trees.ends[:] = np.arange(1, size + 1)  # Padding sees only itself.
        for row, one, tree, start, forks in _packed(rows):
            places = row, slice(start, start + len(tree.tokens))
            trees.tokens[places], trees.positions[places] = tree.tokens, tree.positions
            trees.ends[places] = np.add(tree.ends, start)
            trees.subjects[places] = self.spec.reader.subject_id(one.asked.question)
            trees.asked[row, forks] = np.add(tree.asked, start)
        return trees

    def _larger(self) -> Iterator[int]:
        return (self.usual * GROWTH**power for power in itertools.count(1))

    def _score(
        self, batch: EncodedBatch, part: EncodedBatch, rows: Sequence[Sequence[_Deliberation]], size: int
    ) -> None:
        """`rows` are those of `part`, which is the batch or one reading of it."""
        logits, attention = score_step(part.target, part.loaded, part.encoded, self._trees(rows, part.size, size))
        logits, attention = jax.device_get((logits, attention if batch.explain else None))
        for row, one, tree, _, forks in list(_packed(rows)):
            if batch.explain:
                one.attention += tree.weights @ attention[row, forks]
            self._advance(batch, one, logits[row, forks])

    def _advance(self, batch: EncodedBatch, one: _Deliberation, logits: np.ndarray | None) -> None:
        try:
            one.tree = one.steps.send(logits)
        except StopIteration as end:
            one.tree, weighed, candidates = None, end.value, self.spec.decider.candidates
            fields = {kind: candidates[w.decision].fields(w.best)[kind] for w in weighed for kind in w.kinds}
            attention = one.attention + np.zeros(batch.encoded.padding.shape[1]) if batch.explain else None
            one.asked.state.record(one.asked.question, batch.answer(one.asked.row, fields, attention, weighed=weighed))


def _tokens(row: Sequence[_Deliberation]) -> int:
    return sum(len(one.tree.tokens) for one in row if one.tree)


def _forks(row: Sequence[_Deliberation]) -> int:
    return sum(len(one.tree.asked) for one in row if one.tree)


def _packed(rows: Sequence[Sequence[_Deliberation]]) -> Iterator[tuple[int, _Deliberation, Tree, int, slice]]:
    """Each tree with its row, the place at which its tokens start, and its part of the row's `asked`."""
    for row, waiting in enumerate(rows):
        for place, one in enumerate(waiting):
            assert one.tree
            forks = slice(_forks(waiting[:place]), _forks(waiting[: place + 1]))
            yield row, one, one.tree, _tokens(waiting[:place]), forks
