"""Cases in, predictions out. Validation, `eval`, `predict` and the Python API all go through here."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import jax

from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.formats.readers import make_case
from hrn_jax.hardware import cluster
from hrn_jax.hardware.devices import is_cpu, total_memory
from hrn_jax.hardware.sharding import make_mesh, replicate_locally
from hrn_jax.models.hrn.chain_state import ChainState
from hrn_jax.models.hrn.fusion import Params
from hrn_jax.models.hrn.generation import Generator
from hrn_jax.models.hrn.programs import Target
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.nn.architecture import Execution
from hrn_jax.scoring.calibration import Calibration

# Cases are sorted by length within a chunk. Its size for each device bounds memory, whatever the file's size.
_CHUNK_CASES, _CHUNK_CHARACTERS = 256, 2_000_000
# Enough questions to share each decoding step's pass over the weights. On a CPU, more would only add padding.
_CPU_BATCH_TOKENS = {"per_question": 8192, "once": 1536}


class Predictor:
    def __init__(
        self, spec: HrnSpec, weights: Params, execution: Execution, calibration: Calibration | None = None
    ) -> None:
        self.spec, self.calibration = spec, calibration
        self.generator = local_generator(spec, execution)
        self.loaded = self.generator.load(replicate_locally(weights, make_mesh(jax.local_devices())))

    def predict(self, fact: str, defendants: Sequence[str], *, explain: bool = False) -> Prediction:
        """`explain` adds the decoder's attention to each sentence, and the parts of the fact that were not read."""
        return next(self.predict_many([(fact, defendants)], explain=explain))

    def predict_many(
        self,
        cases: Iterable[Case | tuple[str, Sequence[str]]],
        *,
        explain: bool = False,
        gold_first_level: bool = False,
    ) -> Iterator[Prediction]:
        """Predictions in the order of `cases`, which may be a stream of `Case`s or of (fact, defendants) pairs."""
        as_cases = (case if isinstance(case, Case) else make_case(*case, id=i) for i, case in enumerate(cases))
        for chunk in in_chunks(as_cases):
            yield from self.predict_chunk(chunk, explain=explain, gold_first_level=gold_first_level)

    def predict_chunk(
        self, cases: Sequence[Case], *, explain: bool = False, gold_first_level: bool = False
    ) -> list[Prediction]:
        """Several processes must all pass the same cases. Each works on its share, and all get every prediction."""
        processes = jax.process_count()
        share = cases[jax.process_index() :: processes]
        states = [ChainState(case, self.spec.prompt_builder, gold_first_level=gold_first_level) for case in share]
        self.generator.run_chain(self.loaded, states)
        shares = cluster.gather([calibrated(h.prediction(explain=explain), self.calibration) for h in states])
        return [shares[index % processes][index // processes] for index in range(len(cases))]


def local_generator(spec: HrnSpec, execution: Execution) -> Generator:
    device, architecture = jax.local_devices()[0], spec.architecture
    tokens = _CPU_BATCH_TOKENS[spec.chain.reading] if is_cpu(device) else batch_tokens(spec, total_memory(device))
    return Generator(spec, Target(architecture, execution, make_mesh(jax.local_devices())), tokens)


def batch_tokens(spec: HrnSpec, memory: int) -> int:
    """Fact tokens that fit in a quarter of an accelerator's memory, which leaves room for a training run's state."""
    sizes = spec.architecture
    keys_and_values = 2 * sizes.decoder_layers * sizes.heads * sizes.head_size
    attention_weights = sizes.heads * spec.chain.paragraph_tokens
    return min(memory // 4 // (8 * (keys_and_values + attention_weights)), 2**17)


def calibrated(prediction: Prediction, calibration: Calibration | None) -> Prediction:
    if calibration is None:
        return prediction
    defendants = tuple(
        one if one.confidence is None else dataclasses.replace(one, confidence=calibration.apply(one.confidence))
        for one in prediction.defendants
    )
    return dataclasses.replace(prediction, defendants=defendants, calibrated=True)


def in_chunks(cases: Iterable[Case]) -> Iterator[list[Case]]:
    chunk: list[Case] = []
    characters, devices = 0, jax.device_count()
    for case in cases:
        chunk.append(case)
        characters += len(case.fact)
        if len(chunk) >= _CHUNK_CASES * devices or characters >= _CHUNK_CHARACTERS * devices:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
