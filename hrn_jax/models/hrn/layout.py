"""The arrays of a batch. They have room for the worst batch; the step visits only the part that is filled."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import numpy as np

from hrn_jax.chain.shapes import Shape, choose_shapes, round_up
from hrn_jax.models.hrn.examples import Sizes

NO_LOSS = -1
_MOST_READINGS = 32  # In a micro-batch. More would mostly be padding.


class Rows(NamedTuple):
    """A reading's decoder sequences, packed end to end into rows. Each array is [readings, rows, T]."""

    tokens: Any
    targets: Any  # Rows of the output head.
    tasks: Any  # Whose answer the target is part of, or NO_LOSS.
    segments: Any  # Counts a row's sequences from 1; 0 is padding.
    subjects: Any


class Readings(NamedTuple):
    paragraphs: Any  # [readings, K, M]
    lengths: Any  # [readings, K]
    seeds: Any  # [readings], for dropout
    rows: Rows


class Batch(NamedTuple):
    """Each device has an equal slice of every array. In it the readings stand in micro-batches, shape by shape."""

    readings: Readings
    micro_batches: Any  # [devices, shapes] how many there are of each


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchSpec:
    micro_batches: tuple[tuple[Shape, int], ...]  # Each shape, largest first, and the readings in a micro-batch of it.
    places: int  # For readings, on one device.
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
        rows = Rows(*np.zeros((len(Rows._fields), places, self.rows, self.row_tokens), np.int32))
        rows.tasks.fill(NO_LOSS)
        paragraphs, lengths = np.zeros((places, *largest), np.int32), np.zeros((places, largest.paragraphs), np.int32)
        readings = Readings(paragraphs, lengths, np.zeros(places, np.uint32), rows)
        return Batch(readings, np.zeros((devices, len(self.micro_batches)), np.int32))
