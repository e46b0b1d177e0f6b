"""The arrays of a batch, and how a process fills its share of them."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jax import Array

from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading
from hrn_jax.chain.shapes import group_by_shape, smallest_holding
from hrn_jax.models.hrn.batch_spec import BatchSpec
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.flops import forward_flops
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.models.objective import LocalBatch, Placement
from hrn_jax.models.sampler import Sampler

NO_LOSS = -1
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


class Section(NamedTuple):
    """Each device has an equal slice of every array. In it the readings stand in micro-batches, shape by shape."""

    readings: Readings
    micro_batches: Ints  # [devices, shapes] how many there are of each


Batch = tuple[Section, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batches:
    """Every step's batch."""

    spec: HrnSpec
    examples: Examples
    sampler: Sampler
    sections: tuple[BatchSpec, ...]
    seed: int
    token_dropout: float

    def empty_batch(self, devices: int) -> Batch:
        return tuple(_empty_section(batch_spec, devices) for batch_spec in self.sections)

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        devices, process, processes = placement
        mine = list(enumerate(self.sampler.readings(step)))[process::processes]
        seeded = [self._read(example, questions, step, place) for place, (example, questions) in mine]
        seeded.sort(key=lambda pair: pair[0].shape.size, reverse=True)  # Dealt in turn, so devices get equal work.
        batch = self.empty_batch(devices)
        for device, (batch_spec, section) in itertools.product(range(devices), zip(self.sections, batch, strict=True)):
            own = [pair for pair in seeded[device::devices] if self._section_of(pair[0]) is batch_spec]
            self._fill_device(batch_spec, section, device, own)
        architecture = self.spec.architecture
        return LocalBatch(batch, 3 * sum(forward_flops(architecture, r.lengths, r.sequence_lengths) for r, _ in seeded))

    def _section_of(self, reading: Reading) -> BatchSpec:
        return next(one for one in self.sections if one.row_tokens >= max(reading.sequence_lengths))

    def _read(self, index: int, asked: Sequence[int], step: int, place: int) -> tuple[Reading, int]:
        """A reading and its dropout seed. Its place in the whole batch decides both, whichever device it goes to."""
        random, tokenizer = np.random.default_rng([self.seed, step, place, 1]), self.spec.tokenizer
        fact, placeholders, questions = self.examples[index]
        if self.token_dropout:
            hidden = (random.random(len(fact)) < self.token_dropout) & (fact < tokenizer.first_added)
            fact = np.where(hidden, tokenizer.unk_id, fact)
        (reading,) = self.spec.reader.read(fact, placeholders, [questions[number] for number in asked])
        return reading, int(random.integers(2**32))

    def _fill_device(
        self, batch_spec: BatchSpec, section: Section, device: int, seeded: Sequence[tuple[Reading, int]]
    ) -> None:
        sizes = dict(batch_spec.micro_batches)
        shapes = list(sizes)
        groups = group_by_shape([smallest_holding(reading.shape, shapes) for reading, _ in seeded], sizes)
        place = device * batch_spec.places
        for shape, members in sorted(groups, key=lambda group: shapes.index(group[0])):
            for offset, member in enumerate(members):
                self._fill_place(section.readings, place + offset, *seeded[member])
            section.micro_batches[device, shapes.index(shape)] += 1
            place += sizes[shape]

    def _fill_place(self, readings: Readings, place: int, reading: Reading, seed: int) -> None:
        reading.write_into(np.asarray(readings.paragraphs[place]), np.asarray(readings.lengths[place]))
        readings.paragraphs[place] = self.spec.trained_row_of(np.asarray(readings.paragraphs[place]))
        readings.seeds[place] = seed
        row = start = 0
        for segment, (question, length) in enumerate(zip(reading.questions, reading.sequence_lengths, strict=True), 1):
            if start + length > readings.rows.labels.shape[-1]:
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
            decoder_input_ids=self.spec.trained_row_of(inputs),
            labels=np.searchsorted(self.spec.head_tokens, targets) * has_loss,
            tasks=np.where(has_loss, question.task, NO_LOSS),
            segments=np.full_like(targets, segment),
            subjects=self.spec.trained_row_of(np.full_like(targets, self.spec.reader.subject_id(question))),
        )


def _empty_section(batch_spec: BatchSpec, devices: int) -> Section:
    places, largest = devices * batch_spec.places, batch_spec.micro_batches[0][0]
    zeros = np.zeros((len(Rows._fields), places, batch_spec.rows, batch_spec.row_tokens), np.int32)
    rows = Rows(*zeros)._replace(tasks=np.full_like(zeros[0], NO_LOSS))
    paragraphs, lengths = np.zeros((places, *largest), np.int32), np.zeros((places, largest.paragraphs), np.int32)
    readings = Readings(paragraphs, lengths, np.zeros(places, np.uint32), rows)
    return Section(readings, np.zeros((devices, len(batch_spec.micro_batches)), np.int32))
