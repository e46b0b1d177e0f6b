"""The paper's loss, and its gradient over one device's readings.

    loss = Σ (task weight × an answer token's cross-entropy) ÷ answer tokens in the whole batch

Everything here is a sum. The step divides once, so the gradient cannot depend on how a batch is split.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hrn_jax.chain.shapes import Shape
from hrn_jax.config import Config
from hrn_jax.hardware.devices import is_cpu, total_memory
from hrn_jax.models.hrn.batch_spec import BatchPlanner
from hrn_jax.models.hrn.batches import Batch, Batches, Readings
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.flops import activation_bytes
from hrn_jax.models.hrn.fusion import EncoderOutputs, FusionInDecoder, assemble, param_shapes
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.models.objective import LocalBatch, Placement, Sums
from hrn_jax.models.sampler import Sampler
from hrn_jax.models.seam import Params
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.storage.trained import FROZEN

_CPU_TOKENS = 768  # Of facts in a micro-batch: a CPU is fastest while activations stay in its cache.
_SHARE_FOR_ACTIVATIONS = 0.8
_add = functools.partial(jax.tree.map, jnp.add)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HrnObjective:
    """HRN's side of `objective.Objective`."""

    batches: Batches
    execution: Execution
    tasks: tuple[str, ...]  # The chain's, then any that the cases have no labels for.
    dropout: float

    @property
    def matmul_precision(self) -> str | None:
        return self.execution.matmul_precision

    def describe(self) -> str:
        micro_batches = self.batches.sections[0].micro_batches
        shapes = ", ".join(f"{size}×{shape.paragraphs}×{shape.tokens}" for shape, size in micro_batches)
        return f"{self.execution.dtype}, micro-batches of {shapes}" + ", rematerialized" * self.execution.rematerialize

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        return self.batches.local_batch(step, placement)

    def largest_batch(self, devices: int) -> Batch:
        return self.batches.empty_batch(devices)

    def accumulate(self, params: Params, batch: Batch) -> Sums:
        """One loop for each shape, as long as the batch needs: padding that is never visited costs nothing."""
        zero, per_task = jnp.zeros(()), jnp.zeros(len(self.tasks))
        sums = Sums(jax.tree.map(jnp.zeros_like, params), zero, zero, per_task, per_task)
        for index, (batch_spec, section) in enumerate(zip(self.batches.sections, batch, strict=True)):
            # An outlier's self-attention is too large to keep for every layer.
            execution = dataclasses.replace(self.execution, rematerialize=True) if index else self.execution
            loss, start = _MicroBatchLoss(self, execution, params, batch_spec.rows_together), jnp.int32(0)
            for (shape, size), count in zip(batch_spec.micro_batches, section.micro_batches[0], strict=True):
                add = functools.partial(loss.add, section.readings, shape, size, start)
                sums, start = jax.lax.fori_loop(0, count, add, sums), start + count * size
        return sums


@dataclasses.dataclass(frozen=True)
class _MicroBatchLoss:
    objective: HrnObjective
    execution: Execution
    params: Params
    rows_together: int

    def add(self, readings: Readings, shape: Shape, size: int, start: Array, index: Array, sums: Sums) -> Sums:
        """Encodes once, decodes the rows, and then takes all their gradient back through the encoder together."""
        own: Any = jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(array, start + index * size, size), readings)
        dropout = Dropout(own.seeds, self.objective.dropout)
        paragraphs, lengths = own.paragraphs[:, : shape.paragraphs, : shape.tokens], own.lengths[:, : shape.paragraphs]
        encoded, through_encoder = jax.vjp(
            lambda p: self._model(p).encode(paragraphs, lengths, dropout.at(0)), self.params
        )

        def add_rows(group: Array, totals: tuple[Sums, EncoderOutputs]) -> tuple[Sums, EncoderOutputs]:
            numbers = group * self.rows_together + jnp.arange(self.rows_together)
            differentiate = jax.value_and_grad(self._weighted_loss, argnums=(0, 1), has_aux=True)
            (loss, (by_task, tokens)), (gradient, of_encoded) = differentiate(
                self.params, encoded, own.rows, numbers, dropout
            )
            return _add(totals, (Sums(gradient, loss, tokens.sum(), by_task, tokens), of_encoded))

        totals = sums, jax.tree.map(jnp.zeros_like, encoded)
        if own.rows.labels.shape[1] == self.rows_together:
            sums, of_encoded = add_rows(jnp.int32(0), totals)
        else:
            rows_in_use = jnp.any(own.rows.segments > 0, axis=(0, 2)).sum()
            sums, of_encoded = jax.lax.fori_loop(0, -(-rows_in_use // self.rows_together), add_rows, totals)
        return sums._replace(gradient=_add(sums.gradient, through_encoder(of_encoded)[0]))

    def _weighted_loss(
        self, params: Params, encoded: EncoderOutputs, all_rows: Any, numbers: Array, dropout: Dropout
    ) -> tuple[Array, tuple[Array, Array]]:
        """Of the rows with these numbers. With each task's summed cross-entropy and its tokens."""
        rows = jax.tree.map(lambda array: array[:, numbers].swapaxes(0, 1), all_rows)  # [rows, B, T]

        def logits_of(row: Any, number: Array) -> Array:
            return self._model(params)(
                encoded, row.decoder_input_ids, row.segments, row.subjects, dropout.at(number + 1)
            )

        cross_entropy = optax.softmax_cross_entropy_with_integer_labels(jax.vmap(logits_of)(rows, numbers), rows.labels)
        in_task = jax.nn.one_hot(rows.tasks, len(self.objective.tasks))  # All zero where there is no loss.
        by_task = (cross_entropy[..., None] * in_task).sum(axis=(0, 1, 2))
        weights = jnp.array([task.weight for task in self.objective.batches.spec.chain.tasks])
        return (by_task[: len(weights)] * weights).sum(), (by_task, in_task.sum(axis=(0, 1, 2)))

    def _model(self, params: Params) -> FusionInDecoder:
        return assemble(self.objective.batches.spec.trained_architecture, self.execution, params)


def candidate_objectives(
    config: Config, spec: HrnSpec, examples: Examples, sampler: Sampler, device: Any, devices: int
) -> Iterable[HrnObjective]:
    """They compute the same update, each in less memory than the one before."""
    settings, execution, sizes = config.train, spec.execution(config.model.precision, device), examples.sizes
    planner = BatchPlanner(
        sizes=sizes,
        d_model=spec.architecture.d_model,
        batch_size=settings.batch_size,
        device_readings=math.ceil(sampler.most_readings() / devices),
        mean_readings=settings.batch_size * sizes.shapes.total() / sum(sizes.questions) / devices,
        on_cpu=is_cpu(device),
    )
    tokens = settings.micro_batch_tokens or (_CPU_TOKENS if is_cpu(device) else _tokens_that_fit(spec, device))
    choices = {}
    for share, rematerialize in ((1, False), (1 / 2, False), (1 / 2, True), (1 / 8, True), (0, True)):
        sections = planner.sections(int(tokens * share))
        batches = Batches(
            spec=spec,
            examples=examples,
            sampler=sampler,
            sections=sections,
            seed=config.seed,
            token_dropout=settings.token_dropout,
        )
        choices[sections, rematerialize] = HrnObjective(
            batches=batches,
            execution=dataclasses.replace(execution, rematerialize=rematerialize),
            tasks=tuple(dict.fromkeys(task.name for task in (*spec.chain.tasks, *config.chain.tasks))),
            dropout=settings.dropout,
        )
    return choices.values()


def _tokens_that_fit(spec: HrnSpec, device: Any) -> int:
    """An estimate for an accelerator. The compiler has the last word, and smaller candidates follow."""
    # The weights, Adam's two moments, the summed gradient and one micro-batch's.
    state = 5 * 4 * sum(leaf.size for leaf in param_shapes(spec.trained_architecture).values())
    frozen = 4 * sum(leaf.size for name, leaf in spec.param_shapes().items() if name.startswith(FROZEN))
    free = _SHARE_FOR_ACTIVATIONS * (total_memory(device) - state - frozen)
    return max(1, int(free // activation_bytes(spec.architecture, spec.chain.paragraph_tokens)))
