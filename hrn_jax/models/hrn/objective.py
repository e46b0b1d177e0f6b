"""The paper's loss, and its gradient over one device's readings.

    loss = Σ (task weight × an answer token's cross-entropy) ÷ answer tokens in the whole batch

Everything here is a sum. The step divides once, so the gradient cannot depend on how a batch is split.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hrn_jax.chain.shapes import Shape
from hrn_jax.models.hrn.fusion import EncoderOutputs, Params, assemble
from hrn_jax.models.hrn.layout import Batch, BatchSpec, Readings, Rows
from hrn_jax.nn.architecture import Architecture, Execution
from hrn_jax.nn.dropout import Dropout


class Sums(NamedTuple):
    gradient: Params
    cross_entropy: Array  # [tasks]
    tokens: Array  # [tasks]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Objective:
    architecture: Architecture
    execution: Execution
    layout: BatchSpec
    task_weights: tuple[float, ...]
    dropout: float

    def accumulate(self, weights: Params, batch: Batch) -> Sums:
        """One loop for each shape, as long as the batch needs: padding that is never visited costs nothing."""
        nothing = jnp.zeros(len(self.task_weights))
        sums, start = Sums(jax.tree.map(jnp.zeros_like, weights), nothing, nothing), jnp.int32(0)
        for (shape, size), count in zip(self.layout.micro_batches, batch.micro_batches[0], strict=True):
            add = functools.partial(self._add_micro_batch, weights, batch.readings, shape, size, start)
            sums, start = jax.lax.fori_loop(0, count, add, sums), start + count * size
        return sums

    def _add_micro_batch(
        self, weights: Params, readings: Readings, shape: Shape, size: int, start: Array, index: Array, sums: Sums
    ) -> Sums:
        """Encodes once, decodes row by row, and then takes all rows' gradient back through the encoder together."""
        readings = jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(array, start + index * size, size), readings)
        dropout = Dropout(readings.seeds, self.dropout)
        paragraphs, lengths = readings.paragraphs[:, : shape.paragraphs, : shape.tokens], readings.lengths
        memory, through_encoder = jax.vjp(
            lambda weights: self._model(weights).read(paragraphs, lengths[:, : shape.paragraphs], dropout.at(0)),
            weights,
        )

        def add_row(row: Array, totals: tuple[Sums, EncoderOutputs]) -> tuple[Sums, EncoderOutputs]:
            rows = jax.tree.map(lambda array: array[:, row], readings.rows)
            differentiate = jax.grad(self._weighted_loss, argnums=(0, 1), has_aux=True)
            (gradient, memory_gradient), counts = differentiate(weights, memory, rows, dropout.at(row + 1))
            return _add(totals, (Sums(gradient, *counts), memory_gradient))

        rows_in_use = jnp.any(readings.rows.segments > 0, axis=(0, 2)).sum()
        sums, memory_gradient = jax.lax.fori_loop(0, rows_in_use, add_row, (sums, jax.tree.map(jnp.zeros_like, memory)))
        return sums._replace(gradient=_add(sums.gradient, through_encoder(memory_gradient)[0]))

    def _weighted_loss(
        self, weights: Params, memory: EncoderOutputs, rows: Rows, dropout: Dropout
    ) -> tuple[Array, tuple[Array, Array]]:
        logits = self._model(weights)(memory, rows.tokens, rows.segments, rows.subjects, dropout)
        cross_entropy = optax.softmax_cross_entropy_with_integer_labels(logits, rows.targets)  # [B, T]
        in_task = jax.nn.one_hot(rows.tasks, len(self.task_weights))  # All zero where there is no loss.
        by_task = (cross_entropy[..., None] * in_task).sum(axis=(0, 1))
        return (by_task * jnp.array(self.task_weights)).sum(), (by_task, in_task.sum(axis=(0, 1)))

    @property
    def _model(self) -> functools.partial:
        return functools.partial(assemble, self.architecture, self.execution)


_add = functools.partial(jax.tree.map, jnp.add)
