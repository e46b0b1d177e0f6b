"""Fills this process's share of each step's batch."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import grain
import jax
import numpy as np

from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading, read_for_question, read_once
from hrn_jax.chain.shapes import group_by_shape, smallest_holding
from hrn_jax.chain.tokenizer import PAD, UNSPELLABLE
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.flops import forward_flops
from hrn_jax.models.hrn.layout import NO_LOSS, Batch, BatchSpec, Readings, Rows
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.training.sampler import Sampler


class LocalBatch(NamedTuple):
    batch: Batch
    flops: int  # Of training on it.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batches:
    spec: HrnSpec
    examples: Examples
    order: Sampler
    layout: BatchSpec
    seed: int
    token_dropout: float
    local_devices: int
    process: int = 0
    processes: int = 1

    def after(self, step: int) -> Any:
        """An iterator over the shares of the remaining steps, which prepares them ahead."""
        shares = grain.MapDataset.range(step + 1, self.order.steps + 1).map(self.share)
        return iter(shares.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)))

    def share(self, step: int) -> LocalBatch:
        mine = list(enumerate(self.order.readings(step)))[self.process :: self.processes]
        seeded = [self._read(example, questions, step, place) for place, (example, questions) in mine]
        seeded.sort(key=lambda pair: pair[0].shape.size, reverse=True)  # Dealt in turn, so devices get equal work.
        batch = self.layout.empty_batch(self.local_devices)
        for device in range(self.local_devices):
            self._fill_device(batch, device, seeded[device :: self.local_devices])
        architecture = self.spec.architecture
        return LocalBatch(batch, 3 * sum(forward_flops(architecture, r.lengths, r.sequence_lengths) for r, _ in seeded))

    def _read(self, index: int, asked: Sequence[int], step: int, place: int) -> tuple[Reading, int]:
        """A reading and its dropout seed. Its place in the whole batch decides both, whichever device it goes to."""
        random = np.random.default_rng([self.seed, step, place, 1])
        fact, placeholders, questions = self.examples[index]
        if self.token_dropout:
            hidden = (random.random(len(fact)) < self.token_dropout) & (fact < self.spec.tokenizer.first_added)
            fact = np.where(hidden, UNSPELLABLE, fact)
        chain, seed = self.spec.chain, int(random.integers(2**32))
        if chain.reading == "once":
            return read_once(fact, placeholders, [questions[number] for number in asked], chain), seed
        return read_for_question(fact, questions[asked[0]], chain), seed

    def _fill_device(self, batch: Batch, device: int, seeded: Sequence[tuple[Reading, int]]) -> None:
        sizes = dict(self.layout.micro_batches)
        shapes = list(sizes)
        groups = group_by_shape([smallest_holding(reading.shape, shapes) for reading, _ in seeded], sizes)
        place = device * self.layout.places
        for shape, members in sorted(groups, key=lambda group: shapes.index(group[0])):
            for offset, member in enumerate(members):
                self._fill_place(batch.readings, place + offset, *seeded[member])
            batch.micro_batches[device, shapes.index(shape)] += 1
            place += sizes[shape]

    def _fill_place(self, readings: Readings, place: int, reading: Reading, seed: int) -> None:
        reading.write_into(readings.paragraphs[place], readings.lengths[place])
        readings.seeds[place] = seed
        row = start = 0
        for segment, (question, length) in enumerate(zip(reading.questions, reading.sequence_lengths, strict=True), 1):
            if start + length > self.layout.row_tokens:
                row, start = row + 1, 0
            for array, values in zip(readings.rows, self._sequence(question, segment), strict=True):
                array[place, row, start : start + length] = values
            start += length

    def _sequence(self, question: Question, segment: int) -> Rows:
        targets = np.array([*question.prompt, *question.answer])
        tokens = np.concatenate([[PAD], targets[:-1]])
        unknown = self.spec.tokenizer.missing_label_id
        # A missing label teaches nothing, and neither does where it ends.
        has_loss = (np.arange(len(targets)) >= len(question.prompt)) & (targets != unknown) & (tokens != unknown)
        return Rows(
            tokens=tokens,
            targets=np.searchsorted(self.spec.head_tokens, targets) * has_loss,
            tasks=np.where(has_loss, question.task, NO_LOSS),
            segments=segment,
            subjects=question.subject,
        )


def to_devices(batch: Batch, shapes: Batch) -> Batch:
    """The global batch, from every process's share."""
    return jax.tree.map(
        lambda array, shape: jax.make_array_from_process_local_data(shape.sharding, array), batch, shapes
    )
