"""Takes cases through the chain, in batches of a few fixed shapes on this process's devices."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading
from hrn_jax.chain.shapes import Shape, every_shape, group_by_shape
from hrn_jax.hardware.devices import is_cpu, memory_needed, total_memory
from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED, make_mesh, sharded_shapes
from hrn_jax.models.hrn.answering import Asked, EncodedBatch
from hrn_jax.models.hrn.by_probability import ProbabilityAnswerer
from hrn_jax.models.hrn.chain_state import ChainState
from hrn_jax.models.hrn.fusion import param_shapes
from hrn_jax.models.hrn.greedy import GreedyAnswerer
from hrn_jax.models.hrn.programs import Loaded, Target, encode_step, layers_step
from hrn_jax.models.seam import Params
from hrn_jax.nn.execution import Execution

if TYPE_CHECKING:
    from hrn_jax.models.hrn.spec import HrnSpec

_MOST_READINGS = 64  # On one device. More would mostly be padding.
# Enough questions to share each decoding step's pass over the weights. On a CPU, more would only add padding.
_CPU_BATCH_TOKENS = {"per_question": 8192, "once": 1536}


class Generator:
    """Encodes readings and has their questions answered."""

    def __init__(self, spec: "HrnSpec", target: Target, batch_tokens: int) -> None:
        """`batch_tokens` is how many fact tokens one device holds at a time."""
        self.spec, self.target, self.batch_tokens = spec, target, batch_tokens
        tasks = spec.chain.tasks
        # Relationships are pairs of names, with no list of candidates.
        self._is_greedy = [spec.chain.decision == "greedy" or task.per_case for task in tasks]
        self.answerers: dict[bool, GreedyAnswerer | ProbabilityAnswerer] = {}
        for is_greedy, answerer in ((True, GreedyAnswerer), (False, ProbabilityAnswerer)):
            if own := [task for task, greedy in zip(tasks, self._is_greedy, strict=True) if greedy == is_greedy]:
                self.answerers[is_greedy] = answerer(spec, own)

    def load(self, params: Params) -> Loaded:
        """From weights that each device holds whole."""
        grammar = jax.device_put(self.spec.grammar, jax.NamedSharding(self.target.mesh, REPLICATED))
        return Loaded(params, layers_step(self.target, params), grammar)

    def run_chain(self, loaded: Loaded, states: Sequence[ChainState], *, explain: bool = False) -> None:
        """Takes the cases through every stage of the chain."""
        stages, reader = self.spec.chain.stages(), self.spec.reader
        states = [state for state in states if state.placeholders]
        for first, *later in [stages] if reader.shares_encodings else [[stage] for stage in stages]:
            rows = [
                (state, reading)
                for state in states
                for reading in reader.read(state.case.fact, state.placeholders, state.questions(first))
            ]
            for members, batch in self._encode_all(loaded, [reading for _, reading in rows], explain):
                owners = [rows[member][0] for member in members]
                self._answer(batch, owners, [reading.questions for reading in batch.readings])
                for stage in later:
                    self._answer(batch, owners, [state.questions(stage) for state in owners])

    def warm_up(self, loaded: Loaded) -> None:
        for shape in every_shape(self.spec.chain):
            for size in self._batch_sizes(shape):
                batch = self._encode(loaded, [], size, shape, explain=False)
                for answerer in self.answerers.values():
                    answerer.warm_up(batch)

    def trace_largest(self) -> list[jax.stages.Traced]:
        """The encoder's program and then the decoder's, traced for the longest facts, with no arrays needed."""
        chain, mesh = self.spec.chain, self.target.mesh
        shape = Shape(chain.paragraphs, chain.paragraph_tokens)
        size = self._batch_sizes(shape)[0]
        params: Any = param_shapes(self.target.architecture)
        loaded = Loaded(params, layers_step.eval_shape(self.target, params), self.spec.grammar)
        loaded = sharded_shapes(loaded, mesh, REPLICATED)
        inputs = sharded_shapes(_paragraph_arrays([], size, shape), mesh, BY_DEVICE)
        encoder = encode_step.trace(self.target, loaded.params, *inputs)
        batch = EncodedBatch(self.target, loaded, [], encoder.out_info, explain=False)
        return [encoder, *(answerer.trace(batch) for answerer in self.answerers.values())]

    def most_memory(self) -> int:
        return max(memory_needed(traced.lower().compile()) for traced in self.trace_largest())

    def _answer(self, batch: EncodedBatch, states: Sequence[ChainState], asked: Sequence[Sequence[Question]]) -> None:
        questions = [Asked(row, state, one) for row, state in enumerate(states) for one in asked[row]]
        for is_greedy, answerer in self.answerers.items():
            answerer.answer(batch, [one for one in questions if self._is_greedy[one.question.task] == is_greedy])

    def _encode_all(
        self, loaded: Loaded, readings: Sequence[Reading], explain: bool
    ) -> Iterator[tuple[list[int], EncodedBatch]]:
        shapes = [reading.shape for reading in readings]
        for shape, members in group_by_shape(shapes, {shape: self._batch_sizes(shape)[0] for shape in set(shapes)}):
            size = min(size for size in self._batch_sizes(shape) if size >= len(members))
            yield members, self._encode(loaded, [readings[member] for member in members], size, shape, explain)

    def _encode(
        self, loaded: Loaded, readings: Sequence[Reading], size: int, shape: Shape, explain: bool
    ) -> EncodedBatch:
        encoded = encode_step(self.target, loaded.params, *_paragraph_arrays(readings, size, shape))
        return EncodedBatch(self.target, loaded, readings, encoded, explain)

    def _batch_sizes(self, shape: Shape) -> list[int]:
        """A full batch, and then smaller ones, so that a lone case does not pay for a batch."""
        sizes = [int(np.clip(self.batch_tokens // shape.size, 1, _MOST_READINGS))]
        while sizes[-1] >= 4:
            sizes.append(sizes[-1] // 4)
        return [size * self.target.mesh.size for size in sizes]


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
