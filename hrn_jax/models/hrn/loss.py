"""The paper's loss (its equation 8), and the loops that take its gradient over one device's readings.

    loss = Σ (task weight × an answer token's cross-entropy) ÷ answer tokens in the whole batch

Everything here is a sum. The step divides once, so the gradient cannot depend on how a batch is split.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hrn_jax.chain.shapes import Shape
from hrn_jax.config import Config
from hrn_jax.hardware.devices import is_cpu, total_memory
from hrn_jax.models.gradient import Sampler
from hrn_jax.models.hrn.backbones import Encoded, Network
from hrn_jax.models.hrn.batches import Batch, Batches, BatchPlanner, Readings
from hrn_jax.models.hrn.config import HrnConfig
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.seam import Params
from hrn_jax.models.step import LocalBatch, Placement, Sums
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution, training_precision
from hrn_jax.storage.trained import FROZEN

_SHARE_FOR_ACTIVATIONS = 0.8
_add = functools.partial(jax.tree.map, jnp.add)


class MicroBatch(NamedTuple):
    """Some readings, and some rows of the decoder sequences that attend to them."""

    paragraphs: Array  # [B, K, M]
    lengths: Array  # [B, K]
    rows: Any  # `batches.Rows`, each [rows, B, T]
    row_numbers: Array  # [rows], which decide each row's dropout
    dropout: Dropout


def hrn_loss(
    network: Network, batch: MicroBatch, task_weights: Array, encoder_outputs: Encoded | None = None
) -> tuple[Array, tuple[Array, Array]]:
    """The weighted cross-entropy of the answer tokens. Each task's own sum and count of tokens go to the logs."""
    encoded = _encode(network, batch) if encoder_outputs is None else encoder_outputs

    def logits_of(row: Any, number: Array) -> Array:
        return network.score(encoded, row.decoder_input_ids, row.segments, row.subjects, batch.dropout.at(number + 1))

    logits = jax.vmap(logits_of)(batch.rows, batch.row_numbers)  # [rows, B, T, V]
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels(logits, batch.rows.labels)  # [rows, B, T]
    in_task = jax.nn.one_hot(batch.rows.tasks, len(task_weights))  # All zero for a token that carries no loss.
    by_task = (cross_entropy[..., None] * in_task).sum(axis=(0, 1, 2))
    return (task_weights * by_task).sum(), (by_task, in_task.sum(axis=(0, 1, 2)))


def _encode(network: Network, batch: MicroBatch) -> Encoded:
    return network.encode(batch.paragraphs, batch.lengths, batch.dropout.at(0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class HrnObjective:
    """Sums `hrn_loss` and its gradient over the micro-batches of a batch."""

    batches: Batches
    execution: Execution
    tasks: tuple[str, ...]  # The chain's, then any that the cases have no labels for.
    dropout: float
    longest_kept: float = math.inf  # A reading of more tokens is rematerialized, so that the shorter ones need not be.

    @property
    def matmul_precision(self) -> str | None:
        return self.execution.matmul_precision

    def describe(self) -> str:
        micro_batches = self.batches.buckets[0].micro_batches
        shapes = ", ".join(f"{size}×{shape.paragraphs}×{shape.tokens}" for shape, size in micro_batches)
        return self.execution.describe(shapes)

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        return self.batches.local_batch(step, placement)

    def largest_batch(self, devices: int) -> Batch:
        return self.batches.empty_batch(devices)

    def accumulate(self, params: Params, batch: Batch) -> Sums:
        """One loop for each shape, as long as the batch needs: padding that is never visited costs nothing."""
        base = {name: params[name] for name in self.batches.config.backbone.base_shapes()}
        params = {name: array for name, array in params.items() if name not in base}
        zero, per_task = jnp.zeros(()), jnp.zeros(len(self.tasks))
        sums = Sums(jax.tree.map(jnp.zeros_like, params), zero, zero, per_task, per_task)
        for index, (bucket, arrays) in enumerate(zip(self.batches.buckets, batch, strict=True)):
            start = jnp.int32(0)
            for (shape, size), count in zip(bucket.micro_batches, arrays.micro_batch_counts[0], strict=True):
                # The later buckets' rows are long, and their self-attention is too large to keep for every layer.
                is_large = index > 0 or shape.size > self.longest_kept
                execution = dataclasses.replace(self.execution, rematerialize=True) if is_large else self.execution
                accumulator = _Accumulator(self, execution, params, base, bucket.rows_per_decoder_call)
                add = functools.partial(accumulator.add_micro_batch, arrays.readings, shape, size, start)
                sums, start = jax.lax.fori_loop(0, count, add, sums), start + count * size
        return sums


@dataclasses.dataclass(frozen=True)
class _Accumulator:
    objective: HrnObjective
    execution: Execution
    params: Params
    base: Params  # Weights that get no gradient.
    rows_per_decoder_call: int

    def add_micro_batch(
        self, readings: Readings, shape: Shape, size: int, start: Array, index: Array, sums: Sums
    ) -> Sums:
        own: Any = jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(array, start + index * size, size), readings)

        def micro_batch(call: Array | int) -> MicroBatch:
            numbers = call * self.rows_per_decoder_call + jnp.arange(self.rows_per_decoder_call)
            return MicroBatch(
                paragraphs=own.paragraphs[:, : shape.paragraphs, : shape.tokens],
                lengths=own.lengths[:, : shape.paragraphs],
                rows=jax.tree.map(lambda array: array[:, numbers].swapaxes(0, 1), own.rows),
                row_numbers=numbers,
                dropout=Dropout(own.seeds, self.objective.dropout),
            )

        if own.rows.labels.shape[1] == self.rows_per_decoder_call:
            return _add(sums, self._differentiate(micro_batch(0), None)[0])

        # The rows take several decoder calls. They share one encoding, and their gradient goes back through it once.
        encoded, through_encoder = jax.vjp(lambda params: _encode(self._network(params), micro_batch(0)), self.params)

        def add_rows(call: Array, totals: tuple[Sums, Encoded]) -> tuple[Sums, Encoded]:
            return _add(totals, self._differentiate(micro_batch(call), encoded))

        rows_in_use = jnp.any(own.rows.segments > 0, axis=(0, 2)).sum()
        calls = -(-rows_in_use // self.rows_per_decoder_call)
        sums, of_encoded = jax.lax.fori_loop(0, calls, add_rows, (sums, jax.tree.map(jnp.zeros_like, encoded)))
        return sums._replace(gradient=_add(sums.gradient, through_encoder(of_encoded)[0]))

    def _differentiate(self, batch: MicroBatch, encoded: Encoded | None) -> tuple[Sums, Encoded | None]:
        """The sums with the weights' gradient, and the gradient of `encoded`."""
        weights = {task.name: task.weight for task in self.objective.batches.config.chain.tasks}
        task_weights = jnp.array([weights.get(name, 0.0) for name in self.objective.tasks])

        def loss(params: Params, encoded: Encoded | None) -> tuple[Array, tuple[Array, Array]]:
            return hrn_loss(self._network(params), batch, task_weights, encoded)

        differentiate = jax.value_and_grad(loss, argnums=(0, 1), has_aux=True)
        (total, (by_task, tokens)), (gradient, of_encoded) = differentiate(self.params, encoded)
        return Sums(gradient, total, tokens.sum(), by_task, tokens), of_encoded

    def _network(self, params: Params) -> Network:
        return self.objective.batches.config.trained_backbone.network(params | self.base, self.execution)


def candidate_objectives(
    run: Config, config: HrnConfig, examples: Examples, sampler: Sampler, device: Any, devices: int
) -> Iterable[HrnObjective]:
    """Objectives that compute the same update, each in less memory than the one before."""
    settings, lengths = run.train, examples.lengths
    execution = config.execution(training_precision(run.model.precision, device), device)
    planner = BatchPlanner(
        lengths=lengths,
        decoder_width=config.backbone.decoder_width,
        batch_size=settings.batch_size,
        max_readings=math.ceil(sampler.most_readings() / devices),
        mean_readings=sampler.questions_after(1) * lengths.shapes.total() / sum(lengths.questions) / devices,
        on_cpu=is_cpu(device),
    )
    most = _tokens_that_fit(config, device)
    tokens = settings.micro_batch_tokens or (_cpu_tokens(config) if is_cpu(device) else most)
    choices = {}
    for share, rematerialize in ((1, False), (1 / 2, False), (1 / 2, True), (1 / 8, True), (0, True)):
        buckets = planner.buckets(int(tokens * share))
        batches = Batches(
            config=config,
            examples=examples,
            sampler=sampler,
            buckets=buckets,
            seed=run.seed,
            token_dropout=settings.token_dropout,
        )
        choices[buckets, rematerialize] = HrnObjective(
            batches=batches,
            execution=dataclasses.replace(execution, rematerialize=rematerialize),
            tasks=tuple(dict.fromkeys(task.name for task in (*config.chain.tasks, *run.chain.tasks))),
            dropout=settings.dropout,
            longest_kept=most,
        )
    return choices.values()


def _cpu_tokens(config: HrnConfig) -> int:
    """Of facts in a micro-batch: few enough for a CPU's cache, and enough to be worth a pass over the weights."""
    return max(768, 3 * config.backbone.decoder_width)


def _tokens_that_fit(config: HrnConfig, device: Any) -> int:
    """An estimate, for bfloat16. The compiler has the last word, and smaller candidates follow."""
    # The weights, Adam's two moments, the summed gradient and one micro-batch's, all in float32.
    state = 5 * 4 * sum(leaf.size for leaf in config.trained_backbone.own_shapes().values())
    frozen = 4 * sum(leaf.size for name, leaf in config.param_shapes().items() if name.startswith(FROZEN))
    frozen += sum(leaf.size * leaf.dtype.itemsize for leaf in config.backbone.base_shapes().values())
    free = _SHARE_FOR_ACTIVATIONS * (total_memory(device) - state - frozen)
    return max(1, int(free // config.backbone.training_bytes(config.chain.paragraph_tokens)))
