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
from hrn_jax.hardware.devices import is_cpu
from hrn_jax.models.hrn.batches import Batch, Batches, BatchSpec, Readings
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.fusion import EncoderOutputs, FusionInDecoder, assemble
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.models.objective import LocalBatch, Placement, Sums
from hrn_jax.models.sampler import Sampler
from hrn_jax.models.seam import Params
from hrn_jax.nn.architecture import Execution
from hrn_jax.nn.dropout import Dropout

# Fact tokens in a micro-batch. A CPU is fastest while activations stay in its cache. An accelerator needs enough work
# to fill it; beyond that, larger micro-batches only mix long readings with short ones.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 768, 9216
_ROW_TOKENS = 128  # Worth a pass over the decoder's weights. A narrow model gets less, or attention would dominate.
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
        micro_batches = self.batches.batch_spec.micro_batches
        shapes = ", ".join(f"{size}×{shape.paragraphs}×{shape.tokens}" for shape, size in micro_batches)
        return f"{self.execution.dtype}, micro-batches of {shapes}" + ", rematerialized" * self.execution.rematerialize

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        return self.batches.local_batch(step, placement)

    def largest_batch(self, devices: int) -> Batch:
        return self.batches.batch_spec.empty_batch(devices)

    def accumulate(self, params: Params, batch: Batch) -> Sums:
        """One loop for each shape, as long as the batch needs: padding that is never visited costs nothing."""
        zero, per_task = jnp.zeros(()), jnp.zeros(len(self.tasks))
        sums, start = Sums(jax.tree.map(jnp.zeros_like, params), zero, zero, per_task, per_task), jnp.int32(0)
        for (shape, size), count in zip(self.batches.batch_spec.micro_batches, batch.micro_batches[0], strict=True):
            add = functools.partial(self._add_micro_batch, params, batch.readings, shape, size, start)
            sums, start = jax.lax.fori_loop(0, count, add, sums), start + count * size
        return sums

    def _add_micro_batch(
        self, params: Params, readings: Readings, shape: Shape, size: int, start: Array, index: Array, sums: Sums
    ) -> Sums:
        """Encodes once, decodes row by row, and then takes all rows' gradient back through the encoder together."""
        readings = jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(array, start + index * size, size), readings)
        dropout = Dropout(jnp.asarray(readings.seeds), self.dropout)
        paragraphs = jnp.asarray(readings.paragraphs[:, : shape.paragraphs, : shape.tokens])
        lengths = jnp.asarray(readings.lengths[:, : shape.paragraphs])
        encoded, through_encoder = jax.vjp(lambda p: self._model(p).encode(paragraphs, lengths, dropout.at(0)), params)

        def add_row(row: Array, totals: tuple[Sums, EncoderOutputs]) -> tuple[Sums, EncoderOutputs]:
            rows = jax.tree.map(lambda array: array[:, row], readings.rows)
            differentiate = jax.value_and_grad(self._weighted_loss, argnums=(0, 1), has_aux=True)
            (loss, (by_task, tokens)), (gradient, of_encoded) = differentiate(
                params, encoded, rows, dropout.at(row + 1)
            )
            return _add(totals, (Sums(gradient, loss, tokens.sum(), by_task, tokens), of_encoded))

        rows_in_use = jnp.any(readings.rows.segments > 0, axis=(0, 2)).sum()
        sums, of_encoded = jax.lax.fori_loop(0, rows_in_use, add_row, (sums, jax.tree.map(jnp.zeros_like, encoded)))
        return sums._replace(gradient=_add(sums.gradient, through_encoder(of_encoded)[0]))

    def _weighted_loss(
        self, params: Params, encoded: EncoderOutputs, rows: Any, dropout: Dropout
    ) -> tuple[Array, tuple[Array, Array]]:
        """With each task's summed cross-entropy and its tokens."""
        logits = self._model(params)(encoded, rows.decoder_input_ids, rows.segments, rows.subjects, dropout)
        cross_entropy = optax.softmax_cross_entropy_with_integer_labels(logits, rows.labels)  # [B, T]
        in_task = jax.nn.one_hot(rows.tasks, len(self.tasks))  # All zero where there is no loss.
        by_task = (cross_entropy[..., None] * in_task).sum(axis=(0, 1))
        weights = jnp.array([task.weight for task in self.batches.spec.chain.tasks])
        return (by_task[: len(weights)] * weights).sum(), (by_task, in_task.sum(axis=(0, 1)))

    def _model(self, params: Params) -> FusionInDecoder:
        return assemble(self.batches.spec.architecture, self.execution, params)


def candidate_objectives(
    config: Config, spec: HrnSpec, examples: Examples, sampler: Sampler, device: Any, devices: int
) -> Iterable[HrnObjective]:
    """They compute the same update, each in less memory than the one before."""
    settings, execution = config.train, spec.execution(config.model.precision, device)
    tokens = settings.micro_batch_tokens or (_CPU_TOKENS if is_cpu(device) else _ACCELERATOR_TOKENS)
    choices = {}
    for micro_batch_tokens, rematerialize in ((tokens, False), (tokens // 2, False), (tokens // 2, True), (1, True)):
        batch_spec = BatchSpec.plan(
            examples.sizes,
            batch_size=settings.batch_size,
            device_readings=math.ceil(sampler.most_readings() / devices),
            micro_batch_tokens=micro_batch_tokens,
            row_tokens=min(_ROW_TOKENS, spec.architecture.d_model // 2),
        )
        batches = Batches(
            spec=spec,
            examples=examples,
            sampler=sampler,
            batch_spec=batch_spec,
            seed=config.seed,
            token_dropout=settings.token_dropout,
        )
        choices[batch_spec, rematerialize] = HrnObjective(
            batches=batches,
            execution=dataclasses.replace(execution, rematerialize=rematerialize),
            tasks=tuple(dict.fromkeys(task.name for task in (*spec.chain.tasks, *config.chain.tasks))),
            dropout=settings.dropout,
        )
    return choices.values()
