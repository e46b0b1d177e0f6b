"""The arrays of a batch, and how a process fills its share of them.

They have room for the worst batch; the step visits only the part that is filled.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jax import Array

from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading
from hrn_jax.chain.shapes import Shape, choose_shapes, group_by_shape, round_up, smallest_holding
from hrn_jax.models.hrn.examples import Examples, Sizes
from hrn_jax.models.hrn.flops import forward_flops
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.models.objective import LocalBatch, Placement
from hrn_jax.models.sampler import Sampler

NO_LOSS = -1
_MOST_READINGS = 32  # In a micro-batch. More would mostly be padding.
Ints = np.ndarray | Array  # NumPy's while a batch is filled, JAX's in the step.


class Rows(NamedTuple):
    """A reading's decoder sequences, packed end to end into rows. Each array is [readings, rows, T]."""

    decoder_input_ids: Ints
    labels: Ints  # Rows of the output head.
    tasks: Ints  # Whose answer the label is part of, or NO_LOSS.
    segments: Ints  # Counts a row's sequences from 1; 0 is padding.
    subjects: Ints


class Readings(NamedTuple):
    """The encoder's input, and the rows that attend to it."""

    paragraphs: Ints  # [readings, K, M]
    lengths: Ints  # [readings, K]
    seeds: Ints  # [readings], for dropout
    rows: Rows


class Batch(NamedTuple):
    """Each device has an equal slice of every array. In it the readings stand in micro-batches, shape by shape."""

    readings: Readings
    micro_batches: Ints  # [devices, shapes] how many there are of each


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchSpec:
    """The sizes of a batch's arrays on one device."""

    micro_batches: tuple[tuple[Shape, int], ...]  # Each shape, largest first, and the readings in a micro-batch of it.
    places: int  # For readings.
    rows: int
    row_tokens: int

    @classmethod
    def plan(
        cls, sizes: Sizes, *, batch_size: int, device_readings: int, micro_batch_tokens: int, row_tokens: int
    ) -> Self:
        most = min(device_readings, _MOST_READINGS)
        micro_batches = tuple((s, max(1, min(micro_batch_tokens // s.size, most))) for s in choose_shapes(sizes.shapes))
        longest = min(sizes.longest_reading, batch_size * sizes.longest_sequence)
        row_tokens = round_up(max(sizes.longest_sequence, min(longest, row_tokens)), 8)
        return cls(
            micro_batches=micro_batches,
            places=device_readings + sum(size - 1 for _, size in micro_batches),  # Each shape's last may be part empty.
            rows=2 * math.ceil(longest / row_tokens) - 1,  # Any two rows together hold more than one row's worth.
            row_tokens=row_tokens,
        )

    def empty_batch(self, devices: int) -> Batch:
        places, largest = devices * self.places, self.micro_batches[0][0]
        zeros = np.zeros((len(Rows._fields), places, self.rows, self.row_tokens), np.int32)
        rows = Rows(*zeros)._replace(tasks=np.full_like(zeros[0], NO_LOSS))
        paragraphs, lengths = np.zeros((places, *largest), np.int32), np.zeros((places, largest.paragraphs), np.int32)
        readings = Readings(paragraphs, lengths, np.zeros(places, np.uint32), rows)
        return Batch(readings, np.zeros((devices, len(self.micro_batches)), np.int32))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batches:
    """Every step's batch."""

    spec: HrnSpec
    examples: Examples
    sampler: Sampler
    batch_spec: BatchSpec
    seed: int
    token_dropout: float

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        devices, process, processes = placement
        mine = list(enumerate(self.sampler.readings(step)))[process::processes]
        seeded = [self._read(example, questions, step, place) for place, (example, questions) in mine]
        seeded.sort(key=lambda pair: pair[0].shape.size, reverse=True)  # Dealt in turn, so devices get equal work.
        batch = self.batch_spec.empty_batch(devices)
        for device in range(devices):
            self._fill_device(batch, device, seeded[device::devices])
        architecture = self.spec.architecture
        return LocalBatch(batch, 3 * sum(forward_flops(architecture, r.lengths, r.sequence_lengths) for r, _ in seeded))

    def _read(self, index: int, asked: Sequence[int], step: int, place: int) -> tuple[Reading, int]:
        """A reading and its dropout seed. Its place in the whole batch decides both, whichever device it goes to."""
        random, tokenizer = np.random.default_rng([self.seed, step, place, 1]), self.spec.tokenizer
        fact, placeholders, questions = self.examples[index]
        if self.token_dropout:
            hidden = (random.random(len(fact)) < self.token_dropout) & (fact < tokenizer.first_added)
            fact = np.where(hidden, tokenizer.unk_id, fact)
        (reading,) = self.spec.reader.read(fact, placeholders, [questions[number] for number in asked])
        return reading, int(random.integers(2**32))

    def _fill_device(self, batch: Batch, device: int, seeded: Sequence[tuple[Reading, int]]) -> None:
        sizes = dict(self.batch_spec.micro_batches)
        shapes = list(sizes)
        groups = group_by_shape([smallest_holding(reading.shape, shapes) for reading, _ in seeded], sizes)
        place = device * self.batch_spec.places
        for shape, members in sorted(groups, key=lambda group: shapes.index(group[0])):
            for offset, member in enumerate(members):
                self._fill_place(batch.readings, place + offset, *seeded[member])
            batch.micro_batches[device, shapes.index(shape)] += 1
            place += sizes[shape]

    def _fill_place(self, readings: Readings, place: int, reading: Reading, seed: int) -> None:
        reading.write_into(np.asarray(readings.paragraphs[place]), np.asarray(readings.lengths[place]))
        readings.seeds[place] = seed
        row = start = 0
        for segment, (question, length) in enumerate(zip(reading.questions, reading.sequence_lengths, strict=True), 1):
            if start + length > self.batch_spec.row_tokens:
                row, start = row + 1, 0
            for array, values in zip(readings.rows, self._sequence(question, segment), strict=True):
                array[place, row, start : start + length] = values
            start += length

    def _sequence(self, question: Question, segment: int) -> Rows:
        tokenizer = self.spec.tokenizer
        targets = np.array([*question.prompt, *question.answer])
        inputs = np.concatenate([[tokenizer.pad_id], targets[:-1]])
        # A missing label teaches nothing, and neither does where it ends.
        is_known = (targets != tokenizer.missing_label_id) & (inputs != tokenizer.missing_label_id)
        has_loss = (np.arange(len(targets)) >= len(question.prompt)) & is_known
        return Rows(
            decoder_input_ids=inputs,
            labels=np.searchsorted(self.spec.head_tokens, targets) * has_loss,
            tasks=np.where(has_loss, question.task, NO_LOSS),
            segments=np.full_like(targets, segment),
            subjects=np.full_like(targets, question.subject),
        )
