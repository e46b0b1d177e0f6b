"""Takes cases through the chain, in batches of a few fixed shapes on this process's devices."""

import dataclasses
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from hrn_jax.cases.case import OUTCOME_KINDS, Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading
from hrn_jax.chain.shapes import Shape, every_shape, group_by_shape, smallest_holding
from hrn_jax.chain.state import ChainState
from hrn_jax.errors import UserError
from hrn_jax.hardware.devices import is_cpu, total_memory
from hrn_jax.hardware.sharding import REPLICATED, make_mesh
from hrn_jax.models.hrn.config import HrnConfig
from hrn_jax.models.hrn.greedy import GreedyAnswerer
from hrn_jax.models.hrn.programs import (
    Answerer,
    CompileConfig,
    DeviceParams,
    EncodedBatch,
    PendingQuestion,
    decoder_weights_program,
    encode,
    on_each_device,
    select_program,
)
from hrn_jax.models.hrn.rerank import CandidateScorer, PriorLogProbs, RerankAnswerer, RerankState
from hrn_jax.models.seam import Params
from hrn_jax.nn.execution import Execution

_MAX_READINGS = 64  # On one device. More would mostly be padding.
# Enough questions to share each decoding step's pass over the weights. On a CPU, more would only add padding.
_CPU_BATCH_TOKENS = {"per_question": 8192, "once": 1536}
_MAX_BATCH_TOKENS = 2**17


class HrnModel:
    """An HRN with its weights: cases in, uncalibrated predictions out."""

    def __init__(self, config: HrnConfig, params: Params, execution: Execution) -> None:
        self.config, self.runner = config, local_runner(config, execution)
        self.device_params = self.runner.load(config.network_params(params) | config.base_params)

    def predict(
        self,
        cases: Sequence[Case],
        *,
        explain: bool,
        given: Collection[str] = (),
        priors: Sequence[Mapping[str, PriorLogProbs]] | None = None,
    ) -> list[Prediction]:
        """`priors` has another model's log-probabilities for each case, by the defendants' names."""
        # Greedy decoding cannot be held to a part of its answer, so a given outcome is completed by probability.
        runner = self._reranking_runner if set(given) & set(OUTCOME_KINDS) else self.runner
        states = [runner.start(case, given, priors[index] if priors else {}) for index, case in enumerate(cases)]
        runner.run_chain(self.device_params, states, explain=explain)
        return [state.prediction(explain=explain) for state in states]

    def warm_up(self) -> None:
        for traced in self.runner.trace_all():
            traced.lower().compile()

    @functools.cached_property
    def _reranking_runner(self) -> "ChainRunner":
        if not self.config.candidates:
            raise UserError(
                "An earlier release trained this model. To give it charges, use its work directory, and add "
                "--decision=probability."
            )
        chain = dataclasses.replace(self.config.chain, decision="probability")
        return local_runner(dataclasses.replace(self.config, chain=chain), self.runner.compile_config.execution)


class ChainRunner:
    """Encodes readings and has their questions answered, stage by stage."""

    def __init__(self, config: HrnConfig, compile_config: CompileConfig, device: Any) -> None:
        """`device` is one of those that it will run on."""
        self.config, self.compile_config = config, compile_config
        self.batch_sizes = _batch_sizes(config, device, compile_config.mesh.size)
        self.scorer = CandidateScorer(config) if config.chain.decision == "probability" else None
        # Relationships are pairs of names, with no list of candidates, so they are always decoded greedily.
        tasks = config.chain.tasks
        greedy = [task for task in tasks if task.per_case or not self.scorer]
        reranked = [task for task in tasks if task not in greedy]
        self.answerers: list[tuple[Answerer, set[int]]] = []  # Each with the indices of its tasks.
        if greedy:
            self.answerers.append((GreedyAnswerer(config, greedy), set(map(tasks.index, greedy))))
        if self.scorer:
            self.answerers.append((RerankAnswerer(self.scorer, reranked), set(map(tasks.index, reranked))))

    def load(self, params: Params) -> DeviceParams:
        """From the network's weights."""
        replicated = jax.NamedSharding(self.compile_config.mesh, REPLICATED)
        params, grammar = jax.device_put((params, self.config.grammar), replicated)
        return DeviceParams(params, decoder_weights_program(self.compile_config)(params), grammar)

    def start(self, case: Case, given: Collection[str], priors: Mapping[str, PriorLogProbs]) -> ChainState:
        if self.scorer:
            return RerankState(case, self.scorer, priors, given)
        return ChainState(case, self.config.prompt_builder, given)

    def run_chain(self, device_params: DeviceParams, states: Sequence[ChainState], *, explain: bool = False) -> None:
        stages, reader = self.config.chain.stages(), self.config.reader
        states = [state for state in states if state.placeholders]
        # The stages in one group are answered from the same encodings.
        for first, *later in [stages] if reader.shares_encodings else [[stage] for stage in stages]:
            rows = [
                (state, reading)
                for state in states
                for reading in reader.read(state.case.fact, state.placeholders, state.questions(first))
            ]
            for members, batch in self._encode(device_params, [reading for _, reading in rows], explain):
                owners = [rows[member][0] for member in members]
                self._answer(batch, owners, [reading.questions for reading in batch.readings])
                for stage in later:
                    self._answer(batch, owners, [state.questions(stage) for state in owners])

    def trace_all(self) -> Iterator[jax.stages.Traced]:
        """Every program that prediction can need. It takes no weights."""
        params: Any = self.config.backbone.param_shapes()
        yield (lay_out := decoder_weights_program(self.compile_config).trace(params))
        device_params = DeviceParams(params, lay_out.out_info, self.config.grammar)
        encoder, selector = on_each_device(encode, self.compile_config), select_program(self.compile_config.mesh)
        for shape, sizes in self.batch_sizes.items():
            for size in sizes:
                yield (encoding := encoder.trace(device_params, *_paragraph_arrays([], size, shape)))
                yield (selecting := selector.trace(np.int32(0), encoding.out_info))
                batch = EncodedBatch(self.compile_config, device_params, [], encoding.out_info, explain=False)
                for answerer, _ in self.answerers:
                    yield from answerer.trace(batch, dataclasses.replace(batch, encoded=selecting.out_info))

    def _answer(self, batch: EncodedBatch, states: Sequence[ChainState], asked: Sequence[Sequence[Question]]) -> None:
        pending = [PendingQuestion(row, state, question) for row, state in enumerate(states) for question in asked[row]]
        for answerer, tasks in self.answerers:
            answerer.answer(batch, [one for one in pending if one.question.task in tasks])

    def _encode(
        self, device_params: DeviceParams, readings: Sequence[Reading], explain: bool
    ) -> Iterator[tuple[list[int], EncodedBatch]]:
        """Batches, each with the indices of its readings."""
        shapes = [smallest_holding(reading.shape, self.batch_sizes) for reading in readings]
        largest = {shape: sizes[0] for shape, sizes in self.batch_sizes.items()}
        # A CPU skips a batch's spare places, so a shorter reading would only cost more in one.
        for shape, members in group_by_shape(shapes, largest, fill=not self.compile_config.execution.on_cpu):
            size = min(size for size in self.batch_sizes[shape] if size >= len(members))
            own = [readings[member] for member in members]
            encoded = on_each_device(encode, self.compile_config)(device_params, *_paragraph_arrays(own, size, shape))
            yield members, EncodedBatch(self.compile_config, device_params, own, encoded, explain)


def local_runner(config: HrnConfig, execution: Execution) -> ChainRunner:
    devices = jax.local_devices()
    return ChainRunner(config, CompileConfig(config.backbone, execution, make_mesh(devices)), devices[0])


def _batch_sizes(config: HrnConfig, device: Any, devices: int) -> dict[Shape, list[int]]:
    """The shapes that readings are padded to. Each has a full batch, and smaller ones for when few cases are left.

    A CPU pays for every padded token, so it has many, and compiles each when it is first met. An accelerator has two
    shapes in two sizes, few enough to compile before training starts.
    """
    chain = config.chain
    if is_cpu(device):
        shapes, tokens = every_shape(chain), _CPU_BATCH_TOKENS[chain.reading]
    else:
        shapes = [Shape(count, chain.paragraph_tokens) for count in (math.ceil(chain.paragraphs / 3), chain.paragraphs)]
        memory = total_memory(device) // 4  # The rest is for a training run's state.
        tokens = min(memory // config.backbone.prediction_bytes(chain.paragraph_tokens), _MAX_BATCH_TOKENS)

    def sizes_for(shape: Shape) -> list[int]:
        sizes = [int(np.clip(tokens // shape.size, 1, _MAX_READINGS))]
        while sizes[-1] >= 4:
            sizes.append(sizes[-1] // 4 if is_cpu(device) else 1)
        return [size * devices for size in sizes]

    return {shape: sizes_for(shape) for shape in map(config.reader.as_encoded, shapes)}


def _paragraph_arrays(readings: Sequence[Reading], size: int, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    paragraphs, lengths = np.zeros((size, *shape), np.int32), np.zeros((size, shape.paragraphs), np.int32)
    for row, reading in enumerate(readings):
        reading.write_into(paragraphs[row], lengths[row])
    return paragraphs, lengths
