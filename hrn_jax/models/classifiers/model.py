"""A neural baseline with its weights: from cases to predictions."""

import bisect
import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.explanation import attention_by_sentence, unread_spans
from hrn_jax.cases.prediction import NEVER_NAMED, DefendantPrediction, Prediction, TermOfClass
from hrn_jax.hardware.devices import is_cpu
from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED, make_mesh
from hrn_jax.models.classifiers.features import Row, TokenizedCase, row_for, stack_rows, tokenize_case
from hrn_jax.models.classifiers.network import Inputs, Outputs
from hrn_jax.models.decisions import Candidates, Choice, choose_by_sigmoids, choose_by_softmax, defendant_prediction
from hrn_jax.models.seam import Params
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.execution import Execution

if TYPE_CHECKING:
    from hrn_jax.models.classifiers.spec import ClassifierSpec

_LENGTHS = (128, 256, 384, 512, 1024)
_MOST_ROWS = {"cpu": 8, "accelerator": 64}  # On one device.
_CASES_AT_ONCE = 512


class Classifier:
    """A row's own length decides the shape that it runs in, so no answer depends on the other cases."""

    def __init__(self, spec: "ClassifierSpec", params: Params, precision: str) -> None:
        self._spec, self._params = spec, params
        device = jax.local_devices()[0]
        self._encode_labels, self._score = _programs(spec, spec.architecture.execution(precision, device))
        self._lengths = [*(length for length in _LENGTHS if length < spec.max_tokens), spec.max_tokens]
        self._tokens = spec.architecture.micro_batch_tokens(is_cpu(device))
        self._most_rows = _MOST_ROWS["cpu" if is_cpu(device) else "accelerator"]
        terms = (TermOfClass(stated_class=index, months=months) for index, months in enumerate(spec.median_months))
        self._candidates = {
            "articles": Candidates.of("articles", ((article,) for article in spec.labels.articles)),
            "charges": Candidates.of("charges", ((charge,) for charge in spec.labels.charges)),
            "term": Candidates.of("term", terms),
        }

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        """A baseline has no first level to be given."""
        groups = (cases[start : start + _CASES_AT_ONCE] for start in range(0, len(cases), _CASES_AT_ONCE))
        return [prediction for group in groups for prediction in self._predict(group, explain)]

    def warm_up(self) -> None:
        for length in self._lengths:
            self._run([], length)

    @functools.cached_property
    def _labels(self) -> Any:
        return self._encode_labels(self._params)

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
        by_length: dict[int, list[int]] = {}
        for index, row in enumerate(rows):
            length = self._lengths[bisect.bisect_left(self._lengths, len(row.input_ids))]
            by_length.setdefault(length, []).append(index)
        outputs: dict[int, Outputs] = {}
        for length, indices in by_length.items():
            count = self._rows_at(length)
            for start in range(0, len(indices), count):
                chosen = indices[start : start + count]
                outputs.update(zip(chosen, self._run([rows[index] for index in chosen], length), strict=True))
        return [outputs[index] for index in range(len(rows))]

    def _rows_at(self, length: int) -> int:
        return min(max(1, self._tokens // length), self._most_rows) * jax.local_device_count()

    def _run(self, rows: Sequence[Row], length: int) -> list[Outputs]:
        inputs = stack_rows(rows, self._rows_at(length), length)
        arrays, structure = jax.tree.flatten(jax.device_get(self._score(self._params, self._labels, inputs)))
        return [jax.tree.unflatten(structure, [array[index] for array in arrays]) for index in range(len(rows))]

    def _prediction(
        self, case: Case, tokenized: TokenizedCase, answers: Sequence[tuple[Row, Outputs]], explain: bool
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


@functools.lru_cache(maxsize=4)  # Every validation binds new weights to the same spec.
def _programs(spec: "ClassifierSpec", execution: Execution) -> tuple[Any, Any]:
    mesh = make_mesh(jax.local_devices())

    def encode_labels(params: Params) -> Any:
        with jax.default_matmul_precision(execution.matmul_precision):
            return spec.network(params, execution).encode_labels()

    @jax.shard_map(mesh=mesh, in_specs=(REPLICATED, REPLICATED, BY_DEVICE), out_specs=BY_DEVICE, check_vma=False)
    def score(params: Params, labels: Any, inputs: Inputs) -> Outputs:
        with jax.default_matmul_precision(execution.matmul_precision):
            return spec.network(params, execution)(inputs, labels, no_dropout())

    return jax.jit(encode_labels), jax.jit(score)
