"""A neural baseline: its spec, which is all but the weights, and the model that predicts with the weights."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from flax import nnx

from hrn_jax.cases.case import Case
from hrn_jax.cases.explanation import attention_by_sentence, unread_spans
from hrn_jax.cases.labels import Labels
from hrn_jax.cases.prediction import NEVER_NAMED, DefendantPrediction, Prediction, TermOfClass
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.hardware.devices import compiler_options, is_cpu, memory_needed
from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED, make_mesh
from hrn_jax.models.classifiers.architecture import ClassifierArchitecture
from hrn_jax.models.classifiers.examples import FactTokens, Row, row_for, stack_rows, tokenize_case
from hrn_jax.models.classifiers.network import ClassifierNetwork, Head, Heads, Inputs, Outputs
from hrn_jax.models.decisions import Candidates, Choice, choose_by_sigmoids, choose_by_softmax, defendant_prediction
from hrn_jax.models.seam import Model, Params, ParamShapes
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import assemble, named_params, param_shapes

# Rows are padded to one of these lengths, or to `max_tokens`. An accelerator compiles slowly, so it has few.
_CPU_LENGTHS, _ACCELERATOR_LENGTHS = (128, 256, 384, 512, 1024), (256, 1024)
_MOST_CPU_ROWS, _MOST_ACCELERATOR_ROWS = 8, 64  # On one device at a time.
_CASES_AT_ONCE = 512


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ClassifierSpec:
    """One baseline's architecture, with a head for each label kind of its training cases."""

    family: str
    dataset: str
    labels: Labels
    architecture: ClassifierArchitecture
    kinds: tuple[str, ...]
    multi_label: tuple[str, ...]  # The kinds of which some training defendant has several.
    median_months: tuple[int | None, ...]  # Of the training terms in each class.

    @property
    def max_tokens(self) -> int:
        return self.architecture.max_tokens

    @property
    def heads(self) -> Heads:
        sizes = {"articles": len(self.labels.articles), "charges": len(self.labels.charges), "term": TERM_CLASSES}
        return {kind: Head(sizes[kind], kind in self.multi_label) for kind in self.kinds}

    def to_json(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture.to_json(),
            "max_tokens": self.max_tokens,
            "kinds": list(self.kinds),
            "multi_label": list(self.multi_label),
            "median_months": list(self.median_months),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], architecture: ClassifierArchitecture) -> Self:
        return cls(
            family=saved["family"],
            dataset=saved["dataset"],
            labels=Labels.from_json(saved["labels"]),
            architecture=architecture,
            kinds=tuple(saved["kinds"]),
            multi_label=tuple(saved["multi_label"]),
            median_months=tuple(saved["median_months"]),
        )

    def files(self) -> dict[str, bytes]:
        return self.architecture.files()

    def describe(self) -> dict[str, str]:
        return self.architecture.describe() | {"Reads": f"up to {self.max_tokens:,} tokens for each defendant"}

    def param_shapes(self) -> ParamShapes:
        return param_shapes(self._build, Execution())

    def random_params(self, seed: int) -> dict[str, np.ndarray]:
        return jax.device_get(jax.jit(lambda seed: named_params(self._build(Execution(), seed)))(seed))

    def network(self, params: Params, execution: Execution) -> ClassifierNetwork:
        return assemble(params, self._build, execution)

    def bind(self, params: Params, precision: str) -> Model:
        return ClassifierModel(self, params, precision)

    def compile_prediction(self, precision: str) -> int:
        """Compiles every program that `predict` can run, and gives the most bytes that one needs on a device."""
        programs, whole = (
            _local_programs(self, precision),
            jax.NamedSharding(make_mesh(jax.local_devices()), REPLICATED),
        )
        params = {name: leaf.update(sharding=whole) for name, leaf in self.param_shapes().items()}
        lowered = [programs.encode_labels.lower(params)]
        labels = lowered[0].out_info
        lowered += [programs.score.lower(params, labels, stack_rows([], *shape)) for shape in programs.shapes]
        return max(memory_needed(program.compile()) for program in lowered)

    def _build(self, execution: Execution, seed: int = 0) -> ClassifierNetwork:
        return self.architecture.network(self.heads, execution, nnx.Rngs(jax.random.key(seed)))


class _Programs(NamedTuple):
    """The jitted functions of prediction, and the shapes that they run in."""

    encode_labels: Any
    score: Any
    shapes: list[tuple[int, int]]  # Rows over all local devices, and their length. The shortest comes first.


class ClassifierModel:
    """A row's own length decides the shape that it runs in, so no answer depends on the other cases."""

    def __init__(self, spec: ClassifierSpec, params: Params, precision: str) -> None:
        self._spec, self._params, self._programs = spec, params, _local_programs(spec, precision)
        terms = (TermOfClass(stated_class=index, months=months) for index, months in enumerate(spec.median_months))
        self._candidates = {
            "articles": Candidates.of("articles", ((article,) for article in spec.labels.articles)),
            "charges": Candidates.of("charges", ((charge,) for charge in spec.labels.charges)),
            "term": Candidates.of("term", terms),
        }

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        """`given` labels change nothing, since these networks take no label as an input."""
        groups = (cases[start : start + _CASES_AT_ONCE] for start in range(0, len(cases), _CASES_AT_ONCE))
        return [prediction for group in groups for prediction in self._predict(group, explain)]

    def warm_up(self) -> None:
        for shape in self._programs.shapes:
            self._run([], shape)

    @functools.cached_property
    def _labels(self) -> Any:
        return self._programs.encode_labels(self._params)

    def _predict(self, cases: Sequence[Case], explain: bool) -> Iterator[Prediction]:
        vocabulary = self._spec.architecture.vocabulary
        tokenized = [tokenize_case(case, vocabulary) for case in cases]
        rows = [
            [row_for(fact, rank, vocabulary.special, self._spec.max_tokens) for rank in range(len(named))]
            for fact, named in tokenized
        ]
        outputs = iter(self._outputs([row for own in rows for row in own]))
        for case, tokens, own in zip(cases, tokenized, rows, strict=True):
            yield self._prediction(case, tokens, [(row, next(outputs)) for row in own], explain)

    def _outputs(self, rows: Sequence[Row]) -> list[Outputs]:
        by_shape = collections.defaultdict(list)
        for index, row in enumerate(rows):
            shape = next(shape for shape in self._programs.shapes if len(row.input_ids) <= shape[1])
            by_shape[shape].append(index)
        outputs: dict[int, Outputs] = {}
        for (count, length), indices in by_shape.items():
            for start in range(0, len(indices), count):
                chosen = indices[start : start + count]
                outputs.update(zip(chosen, self._run([rows[index] for index in chosen], (count, length)), strict=True))
        return [outputs[index] for index in range(len(rows))]

    def _run(self, rows: Sequence[Row], shape: tuple[int, int]) -> list[Outputs]:
        outputs = self._programs.score(self._params, self._labels, stack_rows(rows, *shape))
        arrays, structure = jax.tree.flatten(jax.device_get(outputs))
        return [jax.tree.unflatten(structure, [array[index] for array in arrays]) for index in range(len(rows))]

    def _prediction(
        self, case: Case, tokenized: FactTokens, answers: Sequence[tuple[Row, Outputs]], explain: bool
    ) -> Prediction:
        starts, first = tokenized.fact.starts, len(self._spec.architecture.vocabulary.special.prefix)
        defendants = [DefendantPrediction(name, no_judgment=NEVER_NAMED) for name in case.names]
        was_read = np.zeros(len(starts), bool)
        for index, (row, outputs) in zip(tokenized.named, answers, strict=True):
            was_read[row.positions] = True
            attention: Any = ()
            if explain and outputs.attention is not None:
                weights = np.asarray(outputs.attention[first : first + len(row.positions)])
                attention = attention_by_sentence(case.fact, starts, row.positions, weights)
            choices = [self._choose(kind, np.asarray(outputs.logits[kind])) for kind in self._spec.kinds]
            defendants[index] = dataclasses.replace(
                defendant_prediction(case.names[index], choices), attention=attention
            )
        return Prediction(
            id=case.id,
            defendants=tuple(defendants),
            fact_read=float(was_read.mean()) if was_read.any() else 0.0,
            unread=unread_spans(was_read, starts, len(case.fact)) if explain else (),
        )

    def _choose(self, kind: str, logits: np.ndarray) -> Choice:
        if kind in self._spec.multi_label:
            return choose_by_sigmoids(kind, getattr(self._spec.labels, kind), logits)
        return choose_by_softmax(self._candidates[kind], logits)


def _local_programs(spec: ClassifierSpec, precision: str) -> _Programs:
    return _programs(spec, spec.architecture.execution(precision, jax.local_devices()[0]))


@functools.lru_cache(maxsize=4)  # Every validation binds new weights to the same spec.
def _programs(spec: ClassifierSpec, execution: Execution) -> _Programs:
    mesh, on_cpu = make_mesh(jax.local_devices()), is_cpu(jax.local_devices()[0])
    usual, most_rows = (_CPU_LENGTHS, _MOST_CPU_ROWS) if on_cpu else (_ACCELERATOR_LENGTHS, _MOST_ACCELERATOR_ROWS)
    lengths = [*(length for length in usual if length < spec.max_tokens), spec.max_tokens]
    tokens = spec.architecture.micro_batch_tokens(on_cpu)
    shapes = [(min(max(1, tokens // length), most_rows) * mesh.size, length) for length in lengths]

    def encode_labels(params: Params) -> Any:
        with jax.default_matmul_precision(execution.matmul_precision):
            return spec.network(params, execution).encode_labels()

    @jax.shard_map(mesh=mesh, in_specs=(REPLICATED, REPLICATED, BY_DEVICE), out_specs=BY_DEVICE, check_vma=False)
    def score(params: Params, labels: Any, inputs: Inputs) -> Outputs:
        with jax.default_matmul_precision(execution.matmul_precision):
            return spec.network(params, execution)(inputs, labels, no_dropout())

    # With the shardings stated, a program compiled from shapes alone is the one that real arrays run.
    whole, by_device = jax.NamedSharding(mesh, REPLICATED), jax.NamedSharding(mesh, BY_DEVICE)
    jit = functools.partial(jax.jit, compiler_options=compiler_options(mesh))
    return _Programs(
        jit(encode_labels, in_shardings=whole, out_shardings=whole),
        jit(score, in_shardings=(whole, whole, by_device)),
        shapes,
    )
