"""A training batch's arrays: their sizes, and how a process fills its share of them.

They have room for the worst batch, so the step compiles once. It visits only the part that is filled.
"""

import collections
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jax import Array

from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading
from hrn_jax.chain.shapes import Shape, choose_shapes, group_by_shape, round_up, smallest_holding
from hrn_jax.models.gradient import Sampler
from hrn_jax.models.hrn.config import HrnConfig
from hrn_jax.models.hrn.examples import Examples, Lengths
from hrn_jax.models.step import LocalBatch, Placement

NO_LOSS = -1
Ints = np.ndarray | Array  # NumPy's while a batch is filled, JAX's in the step.

_MAX_MICRO_BATCH = 32  # Readings. More would mostly be padding.
_ROW_TOKENS = 128  # Worth a pass over the decoder's weights. A narrow model gets less, or attention would dominate.
_GROWTH = 4  # A bucket's longest sequence is at most this many times its shortest.
_SHAPE_WORTH = 0.04  # The share of all tokens that a shape must save to be compiled.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LengthBucket:
    """The sizes of the arrays that hold, on one device, the readings whose decoder sequences fit in one row length."""

    micro_batches: tuple[tuple[Shape, int], ...]  # Each shape, largest first, and the readings in a micro-batch of it.
    max_readings: int
    rows: int  # Of packed decoder sequences, for each reading.
    row_tokens: int
    rows_per_decoder_call: int = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchPlanner:
    """Divides a batch into buckets: the first for ordinary readings, and the others for rare, long decoder sequences.

    A reading's bucket and rows decide its dropout, so they depend on the corpus and the model, never on the device.
    """

    lengths: Lengths
    decoder_width: int
    batch_size: int  # In questions.
    max_readings: int  # That one device can get in a step.
    mean_readings: float
    on_cpu: bool

    def buckets(self, micro_batch_tokens: int) -> tuple[LengthBucket, ...]:
        usual = self._usual_bucket(micro_batch_tokens)
        buckets, below = [usual], usual.row_tokens
        while longer := {length: n for length, n in self.lengths.longest_sequences.items() if length > below}:
            row_tokens = round_up(max(length for length in longer if length <= _GROWTH * min(longer)), 8)
            # A batch can span epochs, and so hold a reading several times.
            epochs = 1 + math.ceil(self.batch_size / sum(self.lengths.questions))
            max_readings = min(self.max_readings, sum(longer.values()) * epochs)
            alone = ((usual.micro_batches[0][0], 1),)
            buckets.append(
                LengthBucket(
                    micro_batches=alone, max_readings=max_readings, rows=self._rows(row_tokens), row_tokens=row_tokens
                )
            )
            below = row_tokens
        return tuple(buckets)

    def _usual_bucket(self, micro_batch_tokens: int) -> LengthBucket:
        whole_reading = min(_largest_usual(self.lengths.reading_tokens), _ROW_TOKENS, self.decoder_width // 2)
        row_tokens = round_up(max(_largest_usual(self.lengths.longest_sequences), whole_reading), 8)
        # A CPU pays for each padded token. An accelerator pays more for each trip through the network.
        per_call = 1 if self.on_cpu else math.ceil(_percentile(self.lengths.reading_tokens, 0.9) / row_tokens)
        micro_batches = self._micro_batches(micro_batch_tokens)
        return LengthBucket(
            micro_batches=micro_batches,
            max_readings=self.max_readings
            + sum(size - 1 for _, size in micro_batches),  # A last one may be part empty.
            rows=round_up(self._rows(row_tokens), per_call),
            row_tokens=row_tokens,
            rows_per_decoder_call=per_call,
        )

    def _micro_batches(self, tokens: int) -> tuple[tuple[Shape, int], ...]:
        shapes = choose_shapes(self.lengths.shapes, worth=_SHAPE_WORTH)
        counts = collections.Counter[Shape]()
        for shape, count in self.lengths.shapes.items():
            counts[smallest_holding(shape, shapes)] += count
        # Larger than a step usually has of a shape, a micro-batch would be mostly padding.
        usual = {shape: math.ceil(self.mean_readings * count / counts.total()) for shape, count in counts.items()}
        most = min(self.max_readings, _MAX_MICRO_BATCH)
        return tuple((shape, max(1, min(tokens // shape.size, usual.get(shape, 1), most))) for shape in shapes)

    def _rows(self, row_tokens: int) -> int:
        if self.lengths.shapes.total() == sum(self.lengths.questions):  # Every reading has one sequence.
            return 1
        longest = min(max(self.lengths.reading_tokens), self.batch_size * row_tokens)
        return 2 * math.ceil(longest / row_tokens) - 1  # Any two rows in turn hold more than one row's worth.


def _largest_usual(counts: collections.Counter[int]) -> int:
    """The largest value that is no outlier."""
    limit = 2 * _percentile(counts, 0.9)
    return max(value for value in counts if value <= limit)


def _percentile(counts: collections.Counter[int], share: float) -> int:
    below = 0
    for value in sorted(counts):
        below += counts[value]
        if below >= share * counts.total():
            break
    return value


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


class BucketArrays(NamedTuple):
    """One bucket of a batch. In each device's equal slice, the readings stand in micro-batches, shape by shape."""

    readings: Readings
    micro_batch_counts: Ints  # [devices, shapes]


Batch = tuple[BucketArrays, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batches:
    """Fills the arrays of any step's batch."""

    config: HrnConfig
    examples: Examples
    sampler: Sampler
    buckets: tuple[LengthBucket, ...]
    seed: int
    token_dropout: float

    def empty_batch(self, devices: int) -> Batch:
        return tuple(_empty_arrays(bucket, devices) for bucket in self.buckets)

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        devices, process, processes = placement
        mine = list(enumerate(self.sampler.readings(step)))[process::processes]
        seeded = [self._read(example, questions, step, number) for number, (example, questions) in mine]
        seeded.sort(key=lambda pair: pair[0].shape.size, reverse=True)  # Dealt in turn, so devices get equal work.
        batch = self.empty_batch(devices)
        for device, (bucket, arrays) in itertools.product(range(devices), zip(self.buckets, batch, strict=True)):
            own = [pair for pair in seeded[device::devices] if self._bucket_of(pair[0]) is bucket]
            self._fill_device(bucket, arrays, device, own)
        forward_flops = (self.config.backbone.forward_flops(one.lengths, one.sequence_lengths) for one, _ in seeded)
        return LocalBatch(batch, self.config.backbone.passes_in_training * sum(forward_flops))

    def _bucket_of(self, reading: Reading) -> LengthBucket:
        return next(one for one in self.buckets if one.row_tokens >= max(reading.sequence_lengths))

    def _read(self, index: int, asked: Sequence[int], step: int, number: int) -> tuple[Reading, int]:
        """A reading and its dropout seed. Its index in the whole batch decides both, whichever device it goes to."""
        random, tokenizer = np.random.default_rng([self.seed, step, number, 1]), self.config.tokenizer
        fact, placeholders, questions = self.examples[index]
        if self.token_dropout:
            hidden = (random.random(len(fact)) < self.token_dropout) & (fact < tokenizer.first_added)
            fact = np.where(hidden, tokenizer.unk_id, fact)
        (reading,) = self.config.reader.read(fact, placeholders, [questions[one] for one in asked])
        return reading, int(random.integers(2**32))

    def _fill_device(
        self, bucket: LengthBucket, arrays: BucketArrays, device: int, seeded: Sequence[tuple[Reading, int]]
    ) -> None:
        sizes = dict(bucket.micro_batches)
        shapes = list(sizes)
        groups = group_by_shape([smallest_holding(reading.shape, shapes) for reading, _ in seeded], sizes)
        slot = device * bucket.max_readings
        for shape, members in sorted(groups, key=lambda group: shapes.index(group[0])):
            for offset, member in enumerate(members):
                self._fill_slot(arrays.readings, slot + offset, *seeded[member])
            arrays.micro_batch_counts[device, shapes.index(shape)] += 1
            slot += sizes[shape]

    def _fill_slot(self, readings: Readings, slot: int, reading: Reading, seed: int) -> None:
        reading.write_into(np.asarray(readings.paragraphs[slot]), np.asarray(readings.lengths[slot]))
        readings.paragraphs[slot] = self.config.trained_row_of(np.asarray(readings.paragraphs[slot]))
        readings.seeds[slot] = seed
        row = start = 0
        for segment, (question, length) in enumerate(zip(reading.questions, reading.sequence_lengths, strict=True), 1):
            if start + length > readings.rows.labels.shape[-1]:
                row, start = row + 1, 0
            for array, values in zip(readings.rows, self._sequence(question, segment), strict=True):
                array[slot, row, start : start + length] = values
            start += length

    def _sequence(self, question: Question, segment: int) -> Rows:
        tokenizer = self.config.tokenizer
        targets = np.array([*question.prompt, *question.answer])
        inputs = np.concatenate([[tokenizer.decoder_start_id], targets[:-1]])
        # A missing label teaches nothing, and neither does where it ends.
        is_known = (targets != tokenizer.missing_label_id) & (inputs != tokenizer.missing_label_id)
        has_loss = (np.arange(len(targets)) >= len(question.prompt)) & is_known
        return Rows(
            decoder_input_ids=self.config.trained_row_of(inputs),
            labels=np.searchsorted(self.config.head_tokens, targets) * has_loss,
            tasks=np.where(has_loss, question.task, NO_LOSS),
            segments=np.full_like(targets, segment),
            subjects=self.config.trained_row_of(np.full_like(targets, self.config.reader.subject_id(question))),
        )


def _empty_arrays(bucket: LengthBucket, devices: int) -> BucketArrays:
    max_readings, largest = devices * bucket.max_readings, bucket.micro_batches[0][0]
    zeros = np.zeros((len(Rows._fields), max_readings, bucket.rows, bucket.row_tokens), np.int32)
    rows = Rows(*zeros)._replace(tasks=np.full_like(zeros[0], NO_LOSS))
    paragraphs, lengths = (
        np.zeros((max_readings, *largest), np.int32),
        np.zeros((max_readings, largest.paragraphs), np.int32),
    )
    readings = Readings(paragraphs, lengths, np.zeros(max_readings, np.uint32), rows)
    return BucketArrays(readings, np.zeros((devices, len(bucket.micro_batches)), np.int32))
