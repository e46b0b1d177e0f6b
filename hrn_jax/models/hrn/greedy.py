"""The host's side of greedy decoding: prompts in, labels out."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from hrn_jax.chain.grammar import FINISHED
from hrn_jax.chain.questions import Question
from hrn_jax.chain.tasks import Task
from hrn_jax.hardware.sharding import BY_DEVICE, sharded_shapes
from hrn_jax.models.hrn.answering import GROWTH, PROMPT_TOKENS, Asked, EncodedBatch, longest_prompt
from hrn_jax.models.hrn.decoding import Prompts
from hrn_jax.models.hrn.programs import decode_step

if TYPE_CHECKING:
    from hrn_jax.models.hrn.spec import HrnSpec

_SEQUENCES = 8  # Of a case that is read once, decoded together: forward and backward for four defendants.
_ANSWER_TOKENS = 48


class _Buffers(NamedTuple):
    sequences: int
    prompt: int
    answer: int


class GreedyAnswerer:
    """Follows the likeliest token that the grammar allows, as the paper does."""

    def __init__(self, spec: "HrnSpec", tasks: Sequence[Task]) -> None:
        self.spec, self._longest_prompt = spec, longest_prompt(spec, tasks)
        sequences = _SEQUENCES if spec.reader.shares_encodings and not all(task.per_case for task in tasks) else 1
        self.usual = _Buffers(
            sequences, min(PROMPT_TOKENS, self._longest_prompt), min(_ANSWER_TOKENS, spec.answer_tokens)
        )

    def answer(self, batch: EncodedBatch, asked: Sequence[Asked]) -> None:
        for one in self._decode_all(batch, asked, self.usual):
            alone = batch.only(one.row)
            for buffers in self._larger():
                if not self._decode_all(alone, [one._replace(row=0)], buffers):
                    break

    def warm_up(self, batch: EncodedBatch) -> None:
        self._decode(batch, [], self.usual)
        buffers, larger = self.usual, self._larger()
        while buffers.prompt < self._longest_prompt or buffers.answer < self.spec.answer_tokens:
            self._decode(batch.only(0), [], buffers := next(larger))

    def trace(self, batch: EncodedBatch) -> jax.stages.Traced:
        prompts = sharded_shapes(self._prompts([], batch.size, self.usual), batch.target.mesh, BY_DEVICE)
        lengths = self.usual.answer, self.spec.answer_tokens
        return decode_step.trace(batch.target, *lengths, batch.loaded, batch.encoded, prompts)

    def start_state(self, question: Question) -> int:
        return self.spec.grammar.starts[question.task]

    def _prompts(self, rows: Sequence[Sequence[Asked]], size: int, buffers: _Buffers) -> Prompts:
        tokens = np.full((size, buffers.sequences, 1 + buffers.prompt), self.spec.tokenizer.pad_id, np.int32)
        lengths, subjects, defendants = np.zeros((3, size, buffers.sequences), np.int32)
        starts = np.full_like(lengths, FINISHED)
        for row, asked in enumerate(rows):
            for place, (_, state, question) in enumerate(asked):
                prompt, subject = question.prompt, self.spec.reader.subject_id(question)
                tokens[row, place, 1 : len(prompt) + 1] = prompt
                lengths[row, place], subjects[row, place] = len(prompt) + 1, subject
                starts[row, place], defendants[row, place] = self.start_state(question), len(state.placeholders)
        arrays: Any = tokens, lengths, subjects, starts, defendants
        return Prompts(*arrays)

    def _larger(self) -> Iterator[_Buffers]:
        for factor in (GROWTH**power for power in itertools.count(1)):
            yield _Buffers(1, self.usual.prompt * factor, min(self.usual.answer * factor, self.spec.answer_tokens))

    def _decode_all(self, batch: EncodedBatch, asked: Sequence[Asked], buffers: _Buffers) -> list[Asked]:
        """Gives back those that the buffers could not hold."""
        left = [one for one in asked if len(one.question.prompt) > buffers.prompt]
        rows: list[list[Asked]] = [[] for _ in batch.readings]
        for one in asked:
            if len(one.question.prompt) <= buffers.prompt:
                rows[one.row].append(one)
        for start in range(0, max(map(len, rows)), buffers.sequences):
            left += self._decode(batch, [row[start : start + buffers.sequences] for row in rows], buffers)
        return left

    def _decode(self, batch: EncodedBatch, rows: Sequence[Sequence[Asked]], buffers: _Buffers) -> list[Asked]:
        spec, prompts, unfinished = self.spec, self._prompts(rows, batch.size, buffers), []
        decoded = decode_step(batch.target, buffers.answer, spec.answer_tokens, batch.loaded, batch.encoded, prompts)
        decoded = jax.device_get(decoded if batch.explain else decoded._replace(attention=None))
        for row, asked in enumerate(rows):
            for place, one in enumerate(asked):
                if not decoded.finished[row, place]:
                    unfinished.append(one)
                    continue
                tokens = decoded.tokens[row, place].tolist()
                tokens = tuple(tokens[: tokens.index(spec.tokenizer.eos_id) + 1])
                fields = spec.prompt_builder.answers.read(spec.chain.tasks[one.question.task].answers, tokens)
                attention = decoded.attention[row, place] if batch.explain else None
                score = float(decoded.log_probability[row, place])
                one.state.record(one.question, batch.answer(row, fields, attention, log_probability=score))
        return unfinished
