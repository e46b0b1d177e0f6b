"""Gets states' questions answered, in batches of a few fixed shapes on this process's devices."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from hrn_jax.chain.grammar import FINISHED
from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading, read_for_question, read_once
from hrn_jax.chain.shapes import Shape, group_by_shape, round_up
from hrn_jax.chain.tokenizer import END
from hrn_jax.hardware.devices import memory_needed
from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED, sharded_shapes
from hrn_jax.models.hrn.chain_state import Answer, ChainState
from hrn_jax.models.hrn.decoding import Prompts
from hrn_jax.models.hrn.fusion import EncoderOutputs, Params, param_shapes
from hrn_jax.models.hrn.programs import Loaded, Target, decode_step, layers_step, read_step
from hrn_jax.models.hrn.spec import HrnSpec

_SEQUENCES = 8  # Of a case that is read once, decoded together: forward and backward for four defendants.
_PROMPT_TOKENS = 24  # Holds most prompts. It is doubled for longer ones, so that few programs are compiled.
_MOST_READINGS = 64  # On one device. More would mostly be padding.


class Generator:
    def __init__(self, spec: HrnSpec, target: Target, batch_tokens: int) -> None:
        """`batch_tokens` is how many fact tokens one device holds at a time."""
        self.spec, self.target, self.batch_tokens = spec, target, batch_tokens
        self._reads_once = spec.chain.reading == "once"
        self._sequences = _SEQUENCES if self._reads_once else 1

    def load(self, weights: Params) -> Loaded:
        """From weights that each device holds whole."""
        grammar = jax.device_put(self.spec.grammar, jax.NamedSharding(self.target.mesh, REPLICATED))
        return Loaded(weights, layers_step(self.target, weights), grammar)

    def run_chain(self, loaded: Loaded, states: Sequence[ChainState]) -> None:
        """Takes the states through every stage of the chain."""
        states = [state for state in states if state.case.placeholders]
        if self._reads_once:
            self._run_reading_once(loaded, states)
        else:
            for stage in self.spec.chain.stages():
                self._ask_reading_each(loaded, [(h, question) for h in states for question in h.questions(stage)])

    def trace_largest(self) -> tuple[jax.stages.Traced, jax.stages.Traced]:
        """Both programs, traced for the longest facts, with no arrays needed."""
        chain, mesh = self.spec.chain, self.target.mesh
        shape = Shape(chain.paragraphs, chain.paragraph_tokens)
        size = self._batch_size(shape)
        weights: Any = param_shapes(self.target.architecture)
        loaded = Loaded(weights, layers_step.eval_shape(self.target, weights), self.spec.grammar)
        loaded = sharded_shapes(loaded, mesh, REPLICATED)
        inputs = sharded_shapes((*_paragraph_arrays([], size, shape), self._prompts([], size)), mesh, BY_DEVICE)
        reader = read_step.trace(self.target, loaded.weights, *inputs[:2])
        return reader, decode_step.trace(self.target, self.spec.answer_tokens, loaded, reader.out_info, inputs[2])

    def most_memory(self) -> int:
        return max(memory_needed(traced.lower().compile()) for traced in self.trace_largest())

    def _run_reading_once(self, loaded: Loaded, states: Sequence[ChainState]) -> None:
        chain = self.spec.chain
        readings = [read_once(h.case.fact, list(h.case.placeholders.values()), (), chain) for h in states]
        for members, memory in self._read(loaded, readings):
            for stage in chain.stages():
                waiting = [states[member].questions(stage) for member in members]
                while any(waiting):
                    asked, waiting = [q[: self._sequences] for q in waiting], [q[self._sequences :] for q in waiting]
                    self._answer(loaded, memory, [(states[m], readings[m]) for m in members], asked)

    def _ask_reading_each(self, loaded: Loaded, asked: Sequence[tuple[ChainState, Question]]) -> None:
        readings = [read_for_question(h.case.fact, question, self.spec.chain) for h, question in asked]
        for members, memory in self._read(loaded, readings):
            rows = [(asked[member][0], readings[member]) for member in members]
            self._answer(loaded, memory, rows, [reading.questions for _, reading in rows])

    def _read(self, loaded: Loaded, readings: Sequence[Reading]) -> Iterator[tuple[list[int], EncoderOutputs]]:
        shapes = [reading.shape for reading in readings]
        for shape, members in group_by_shape(shapes, {shape: self._batch_size(shape) for shape in shapes}):
            size = self._batch_size(shape)
            while size >= 4 * round_up(len(members), self.target.mesh.size):  # A lone case does not pay for a batch.
                size = round_up(size // 4, self.target.mesh.size)
            arrays = _paragraph_arrays([readings[member] for member in members], size, shape)
            yield members, read_step(self.target, loaded.weights, *arrays)

    def _answer(
        self,
        loaded: Loaded,
        memory: EncoderOutputs,
        rows: Sequence[tuple[ChainState, Reading]],
        questions: Sequence[Sequence[Question]],
    ) -> None:
        asked = [(len(state.case.placeholders), row) for (state, _), row in zip(rows, questions, strict=True)]
        prompts = self._prompts(asked, len(memory.padding))
        decoded = decode_step(self.target, self.spec.answer_tokens, loaded, memory, prompts)
        (tokens, log_probability, attention), padding = jax.device_get((decoded, memory.padding))
        for row, (state, reading) in enumerate(rows):
            positions, is_fact = np.concatenate(reading.positions), reading.fact_mask()
            for place, question in enumerate(questions[row]):
                answer = tokens[row, place].tolist()
                on_fact = attention[row, place, padding[row] == 0][is_fact]
                answer = tuple(answer[: answer.index(END) + 1])
                state.record(question, Answer(answer, float(log_probability[row, place]), positions, on_fact))

    def _prompts(self, asked: Sequence[tuple[int, Sequence[Question]]], size: int) -> Prompts:
        """From each reading's number of defendants and its questions."""
        longest = max((len(question.prompt) for _, questions in asked for question in questions), default=0)
        room = _PROMPT_TOKENS * 2 ** (max(longest - 1, 0) // _PROMPT_TOKENS).bit_length() if self._reads_once else 0
        tokens = np.zeros((size, self._sequences, 1 + room), np.int32)
        lengths, subjects, defendants = np.zeros((3, size, self._sequences), np.int32)
        starts = np.full_like(lengths, FINISHED)
        for row, (count, questions) in enumerate(asked):
            for place, (task, subject, prompt, _) in enumerate(questions):
                tokens[row, place, 1 : len(prompt) + 1] = prompt
                lengths[row, place], subjects[row, place] = len(prompt) + 1, subject
                starts[row, place], defendants[row, place] = self.spec.grammar.starts[task], count
        return Prompts(tokens, lengths, subjects, starts, defendants)

    def _batch_size(self, shape: Shape) -> int:
        return int(np.clip(self.batch_tokens // shape.size, 1, _MOST_READINGS)) * self.target.mesh.size


def _paragraph_arrays(readings: Sequence[Reading], size: int, shape: Shape) -> tuple[Any, Any]:
    paragraphs, lengths = np.zeros((size, *shape), np.int32), np.zeros((size, shape.paragraphs), np.int32)
    for row, reading in enumerate(readings):
        reading.write_into(paragraphs[row], lengths[row])
    return paragraphs, lengths
