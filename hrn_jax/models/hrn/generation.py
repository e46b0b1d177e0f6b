"""Takes cases through the chain, in batches of a few fixed shapes on this process's devices."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.chain.grammar import FINISHED
from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading
from hrn_jax.chain.shapes import Shape, group_by_shape, round_up
from hrn_jax.hardware.devices import is_cpu, memory_needed, total_memory
from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED, make_mesh, sharded_shapes
from hrn_jax.models.hrn.chain_state import Answer, ChainState
from hrn_jax.models.hrn.decoding import Prompts
from hrn_jax.models.hrn.fusion import EncoderOutputs, param_shapes
from hrn_jax.models.hrn.programs import Loaded, Target, decode_step, encode_step, layers_step
from hrn_jax.models.seam import Params
from hrn_jax.nn.architecture import Execution

if TYPE_CHECKING:
    from hrn_jax.models.hrn.spec import HrnSpec

_SEQUENCES = 8  # Of a case that is read once, decoded together: forward and backward for four defendants.
_PROMPT_TOKENS = 24  # Holds most prompts. It is doubled for longer ones, so that few programs are compiled.
_MOST_READINGS = 64  # On one device. More would mostly be padding.
# Enough questions to share each decoding step's pass over the weights. On a CPU, more would only add padding.
_CPU_BATCH_TOKENS = {"per_question": 8192, "once": 1536}


class HrnModel:
    """HRN's side of `seam.Model`."""

    def __init__(self, spec: "HrnSpec", params: Params, execution: Execution) -> None:
        self.spec, self.generator = spec, local_generator(spec, execution)
        self.loaded = self.generator.load(params)

    def predict(self, cases: Sequence[Case], *, explain: bool, gold_first_level: bool) -> list[Prediction]:
        states = [ChainState(case, self.spec.prompt_builder, gold_first_level=gold_first_level) for case in cases]
        self.generator.run_chain(self.loaded, states)
        return [state.prediction(explain=explain) for state in states]

    def warm_up(self) -> None:
        raise NotImplementedError


class Generator:
    """Encodes readings and decodes their questions."""

    def __init__(self, spec: "HrnSpec", target: Target, batch_tokens: int) -> None:
        """`batch_tokens` is how many fact tokens one device holds at a time."""
        self.spec, self.target, self.batch_tokens = spec, target, batch_tokens
        self._sequences = _SEQUENCES if spec.reader.shares_encodings else 1

    def load(self, params: Params) -> Loaded:
        """From weights that each device holds whole."""
        grammar = jax.device_put(self.spec.grammar, jax.NamedSharding(self.target.mesh, REPLICATED))
        return Loaded(params, layers_step(self.target, params), grammar)

    def run_chain(self, loaded: Loaded, states: Sequence[ChainState]) -> None:
        """Takes the cases through every stage of the chain."""
        stages, reader = self.spec.chain.stages(), self.spec.reader
        states = [state for state in states if state.case.placeholders]
        for first, *later in [stages] if reader.shares_encodings else [[stage] for stage in stages]:
            rows = [
                (state, reading)
                for state in states
                for reading in reader.read(state.case.fact, state.placeholders, state.questions(first))
            ]
            for members, encoded in self._encode(loaded, [reading for _, reading in rows]):
                batch = [rows[member] for member in members]
                self._answer_all(loaded, encoded, batch, [reading.questions for _, reading in batch])
                for stage in later:
                    self._answer_all(loaded, encoded, batch, [state.questions(stage) for state, _ in batch])

    def trace_largest(self) -> tuple[jax.stages.Traced, jax.stages.Traced]:
        """Both programs, traced for the longest facts, with no arrays needed."""
        chain, mesh = self.spec.chain, self.target.mesh
        shape = Shape(chain.paragraphs, chain.paragraph_tokens)
        size = self._batch_size(shape)
        params: Any = param_shapes(self.target.architecture)
        loaded = Loaded(params, layers_step.eval_shape(self.target, params), self.spec.grammar)
        loaded = sharded_shapes(loaded, mesh, REPLICATED)
        inputs = sharded_shapes((*_paragraph_arrays([], size, shape), self._prompts([], size)), mesh, BY_DEVICE)
        encoder = encode_step.trace(self.target, loaded.params, *inputs[:2])
        return encoder, decode_step.trace(self.target, self.spec.answer_tokens, loaded, encoder.out_info, inputs[2])

    def most_memory(self) -> int:
        return max(memory_needed(traced.lower().compile()) for traced in self.trace_largest())

    def _encode(self, loaded: Loaded, readings: Sequence[Reading]) -> Iterator[tuple[list[int], EncoderOutputs]]:
        shapes = [reading.shape for reading in readings]
        for shape, members in group_by_shape(shapes, {shape: self._batch_size(shape) for shape in shapes}):
            size = self._batch_size(shape)
            while size >= 4 * round_up(len(members), self.target.mesh.size):  # A lone case does not pay for a batch.
                size = round_up(size // 4, self.target.mesh.size)
            arrays = _paragraph_arrays([readings[member] for member in members], size, shape)
            yield members, encode_step(self.target, loaded.params, *arrays)

    def _answer_all(
        self,
        loaded: Loaded,
        encoded: EncoderOutputs,
        rows: Sequence[tuple[ChainState, Reading]],
        questions: Sequence[Sequence[Question]],
    ) -> None:
        for start in range(0, max(map(len, questions)), self._sequences):
            self._answer(loaded, encoded, rows, [row[start : start + self._sequences] for row in questions])

    def _answer(
        self,
        loaded: Loaded,
        encoded: EncoderOutputs,
        rows: Sequence[tuple[ChainState, Reading]],
        questions: Sequence[Sequence[Question]],
    ) -> None:
        asked = [(len(state.placeholders), row) for (state, _), row in zip(rows, questions, strict=True)]
        prompts = self._prompts(asked, len(encoded.padding))
        decoded = decode_step(self.target, self.spec.answer_tokens, loaded, encoded, prompts)
        (tokens, log_probability, attention), padding = jax.device_get((decoded, encoded.padding))
        for row, (state, reading) in enumerate(rows):
            positions, is_fact = np.concatenate(reading.positions), reading.fact_mask()
            for place, question in enumerate(questions[row]):
                answer = tokens[row, place].tolist()
                on_fact = attention[row, place, padding[row] == 0][is_fact]
                answer = tuple(answer[: answer.index(self.spec.tokenizer.eos_id) + 1])
                state.record(question, Answer(answer, float(log_probability[row, place]), positions, on_fact))

    def _prompts(self, asked: Sequence[tuple[int, Sequence[Question]]], size: int) -> Prompts:
        """From each reading's number of defendants and its questions."""
        longest = max((len(question.prompt) for _, questions in asked for question in questions), default=0)
        room = _PROMPT_TOKENS * 2 ** (max(longest - 1, 0) // _PROMPT_TOKENS).bit_length() if self._sequences > 1 else 0
        tokens = np.full((size, self._sequences, 1 + room), self.spec.tokenizer.pad_id, np.int32)
        lengths, subjects, defendants = np.zeros((3, size, self._sequences), np.int32)
        starts = np.full_like(lengths, FINISHED)
        for row, (count, questions) in enumerate(asked):
            for place, (task, subject, prompt, _) in enumerate(questions):
                tokens[row, place, 1 : len(prompt) + 1] = prompt
                lengths[row, place], subjects[row, place] = len(prompt) + 1, subject
                starts[row, place], defendants[row, place] = self.spec.grammar.starts[task], count
        arrays: Any = tokens, lengths, subjects, starts, defendants
        return Prompts(*arrays)

    def _batch_size(self, shape: Shape) -> int:
        return int(np.clip(self.batch_tokens // shape.size, 1, _MOST_READINGS)) * self.target.mesh.size


def local_generator(spec: "HrnSpec", execution: Execution) -> Generator:
    device = jax.local_devices()[0]
    tokens = _CPU_BATCH_TOKENS[spec.chain.reading] if is_cpu(device) else batch_tokens(spec, total_memory(device))
    return Generator(spec, Target(spec.architecture, execution, make_mesh(jax.local_devices())), tokens)


def batch_tokens(spec: "HrnSpec", memory: int) -> int:
    """Fact tokens that fit in a quarter of an accelerator's memory, which leaves room for a training run's state."""
    sizes = spec.architecture
    keys_and_values = 2 * sizes.num_decoder_layers * sizes.num_heads * sizes.d_kv
    attention_weights = sizes.encoder_heads[0] * spec.chain.paragraph_tokens
    return min(memory // 4 // (8 * (keys_and_values + attention_weights)), 2**17)


def _paragraph_arrays(readings: Sequence[Reading], size: int, shape: Shape) -> tuple[Any, Any]:
    paragraphs, lengths = np.zeros((size, *shape), np.int32), np.zeros((size, shape.paragraphs), np.int32)
    for row, reading in enumerate(readings):
        reading.write_into(paragraphs[row], lengths[row])
    return paragraphs, lengths
