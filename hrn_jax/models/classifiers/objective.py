"""A baseline's batches, and its gradient over one device's share of them.

    loss = Σ over defendants and their labelled kinds ÷ defendants in the whole batch

A device's rows are sorted by length and cut into micro-batches, each of which runs at the shortest of a few lengths
that holds it.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hrn_jax.config import Config
from hrn_jax.hardware.devices import is_cpu
from hrn_jax.models.classifiers.examples import LabelledFacts, Row, row_for, stack_rows
from hrn_jax.models.classifiers.model import ClassifierSpec
from hrn_jax.models.classifiers.network import NOT_A_NUMBER, Inputs, Targets
from hrn_jax.models.gradient import Sampler
from hrn_jax.models.seam import Params
from hrn_jax.models.step import LocalBatch, Placement, Sums
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution, training_precision

_LENGTH_QUANTILES = (0.35, 0.75, 1.0)  # Each length costs a compilation of the network.
_LENGTH_STEP = 32


class RowBatch(NamedTuple):
    """One device's rows of a step. Those without a target are padding."""

    inputs: Inputs
    targets: Targets
    seeds: Any  # uint32 [B], for dropout


class _TrainingRow(NamedTuple):
    """One defendant of a batch, with the seed of its dropout."""

    row: Row
    gold: dict[str, list[int]]
    seed: int


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ClassifierObjective:
    """The loss, at one size of micro-batch."""

    spec: ClassifierSpec
    config: Config
    examples: LabelledFacts
    sampler: Sampler
    execution: Execution
    micro_batches: int  # On each device,
    rows: int  # of this many rows each.

    @property
    def tasks(self) -> tuple[str, ...]:
        return self.spec.kinds

    @property
    def matmul_precision(self) -> str | None:
        return self.execution.matmul_precision

    @functools.cached_property
    def lengths(self) -> list[int]:
        lengths = _padded_lengths(self.spec, self.examples)
        return lengths if self.micro_batches > 1 else lengths[-1:]

    def describe(self) -> str:
        shapes = ", ".join(f"{self.rows}×{length}" for length in self.lengths)
        return self.execution.describe(shapes)

    def accumulate(self, params: Params, batch: RowBatch) -> Sums:
        """The labels are encoded once, and all micro-batches' gradient goes back through them together."""
        assemble = functools.partial(self.spec.network, execution=self.execution)
        labels, through_labels = jax.vjp(lambda params: assemble(params).encode_labels(), params)

        def loss_at(length: int, params: Params, labels: Any, rows: RowBatch) -> tuple[Array, Array]:
            network = assemble(params)
            outputs = network(rows.inputs.cut(length), labels, Dropout(rows.seeds, self.config.train.dropout))
            heads = self.spec.heads.items()
            losses = jnp.stack([network.loss(head, outputs.logits[kind], rows.targets[kind]) for kind, head in heads])
            labelled = self._labelled(rows)
            by_task = (losses * labelled).sum(axis=1)
            extra = network.extra_loss(outputs, labels, rows.targets) * labelled.any(axis=0)
            return by_task.sum() + extra.sum(), by_task

        branches = [jax.value_and_grad(functools.partial(loss_at, n), (0, 1), has_aux=True) for n in self.lengths]

        def add_micro_batch(totals: Any, rows: RowBatch) -> tuple[Any, None]:
            branch = (rows.inputs.lengths.max() > jnp.array(self.lengths)).sum()
            return _add(totals, jax.lax.switch(branch, branches, params, labels, rows)), None

        zeros = (jnp.zeros(()), jnp.zeros(len(self.tasks))), jax.tree.map(jnp.zeros_like, (params, labels))
        micro_batches = jax.tree.map(lambda array: array.reshape(-1, self.rows, *array.shape[1:]), batch)
        ((loss, by_task), (gradient, labels_gradient)), _ = jax.lax.scan(add_micro_batch, zeros, micro_batches)
        if labels is not None:
            gradient = _add(gradient, through_labels(labels_gradient)[0])
        labelled = self._labelled(batch)
        return Sums(gradient, loss, labelled.any(axis=0).sum(dtype=float), by_task, labelled.sum(axis=1, dtype=float))

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        readings = self.sampler.readings(step)
        # Dealt out longest first, so that every device has about as much to do.
        places = sorted(range(len(readings)), key=lambda place: -self.examples.lengths[readings[place][0]])
        devices, first = placement.local_devices * placement.processes, placement.local_devices * placement.process
        shares = [
            self._stack([self._draw(step, place, *readings[place]) for place in places[device::devices]])
            for device in range(first, first + placement.local_devices)
        ]
        return LocalBatch(jax.tree.map(lambda *arrays: np.concatenate(arrays), *shares), flops=0.0)

    def largest_batch(self, devices: int) -> RowBatch:
        return jax.tree.map(lambda array: np.concatenate([array] * devices), self._stack([]))

    def _labelled(self, rows: RowBatch) -> Array:  # bool [tasks, B]
        return jnp.stack([rows.targets[kind].any(axis=-1) for kind in self.tasks])

    def _draw(self, step: int, place: int, index: int, asked: Sequence[int]) -> _TrainingRow:
        """The row at this place of the whole batch. The place seeds its dropout, so the device cannot matter."""
        example, special = self.examples[index], self.spec.architecture.vocabulary.special
        rank, gold = example.questions[asked[0]]
        row = row_for(example.fact, rank, special, self.spec.max_tokens)
        random = np.random.default_rng([self.config.seed, step, place])
        is_hidden = random.random(len(row.positions)) < self.config.train.token_dropout
        hidden = len(special.prefix) + np.flatnonzero(is_hidden & (example.fact.ids[row.positions] >= 0))
        row.input_ids[hidden], row.numbers[hidden] = special.unk_id, NOT_A_NUMBER
        return _TrainingRow(row, gold, int(random.integers(2**32)))

    def _stack(self, drawn: Sequence[_TrainingRow]) -> RowBatch:
        count = self.micro_batches * self.rows
        targets = {kind: np.zeros((count, head.size), np.float32) for kind, head in self.spec.heads.items()}
        seeds = np.zeros(count, np.uint32)
        for index, (_, gold, seed) in enumerate(drawn):
            seeds[index] = seed
            for kind, labels in gold.items():
                targets[kind][index, labels] = 1
        return RowBatch(stack_rows([one.row for one in drawn], count, self.lengths[-1]), targets, seeds)


def objectives(
    spec: ClassifierSpec, config: Config, examples: LabelledFacts, sampler: Sampler, device: Any, device_count: int
) -> Iterator[ClassifierObjective]:
    """Ways to compute the same update, each in less memory than the one before."""
    share = math.ceil(config.train.batch_size / device_count)
    tokens = config.train.micro_batch_tokens or spec.architecture.micro_batch_tokens(is_cpu(device))
    execution = spec.architecture.execution(training_precision(config.model.precision, device), device)
    objective = functools.partial(ClassifierObjective, spec=spec, config=config, examples=examples, sampler=sampler)
    most_rows = max(1, tokens // _padded_lengths(spec, examples)[-1])
    while most_rows:
        micro_batches = math.ceil(share / most_rows)
        rows = math.ceil(share / micro_batches)
        yield objective(execution=execution, micro_batches=micro_batches, rows=rows)
        most_rows = rows // 2
    yield objective(execution=dataclasses.replace(execution, rematerialize=True), micro_batches=share, rows=1)


def _padded_lengths(spec: ClassifierSpec, examples: LabelledFacts) -> list[int]:
    """The lengths that training rows are padded to, in ascending order. The last holds every row."""
    special = spec.architecture.vocabulary.special
    framed = np.repeat(examples.lengths, examples.questions) + len(special.prefix) + len(special.suffix)
    padded = np.ceil(np.quantile(framed, _LENGTH_QUANTILES) / _LENGTH_STEP) * _LENGTH_STEP
    return sorted({min(int(length), spec.max_tokens) for length in padded})


_add = functools.partial(jax.tree.map, jnp.add)
