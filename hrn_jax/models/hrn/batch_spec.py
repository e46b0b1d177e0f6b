"""The sizes of a batch's arrays. They have room for the worst batch; the step visits only the part that is filled."""

import collections
import dataclasses
import math

from hrn_jax.chain.shapes import Shape, choose_shapes, round_up, smallest_holding
from hrn_jax.models.hrn.examples import Sizes

_MOST_READINGS = 32  # In a micro-batch. More would mostly be padding.
_ROW_TOKENS = 128  # Worth a pass over the decoder's weights. A narrow model gets less, or attention would dominate.
_GROWTH = 4
_SHAPE_WORTH = 0.04  # The share of all tokens that a shape must save to be compiled.


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchSpec:
    """One section of a batch, on one device."""

    micro_batches: tuple[tuple[Shape, int], ...]  # Each shape, largest first, and the readings in a micro-batch of it.
    places: int  # For readings.
    rows: int  # Of packed decoder sequences, for each reading.
    row_tokens: int
    rows_together: int = 1  # That are decoded in one pass.


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchPlanner:
    """Cuts a batch into sections: the first for ordinary readings, and the others for rare, long decoder sequences.

    A reading's section and rows decide its dropout, so they depend on the corpus and the model, never on the device.
    """

    sizes: Sizes
    d_model: int
    batch_size: int  # In questions.
    device_readings: int  # The most that one device can get in a step,
    mean_readings: float  # and the mean.
    on_cpu: bool

    def sections(self, micro_batch_tokens: int) -> tuple[BatchSpec, ...]:
        usual = self._usual_section(micro_batch_tokens)
        sections, below = [usual], usual.row_tokens
        while longer := {length: n for length, n in self.sizes.longest_sequences.items() if length > below}:
            row_tokens = round_up(max(length for length in longer if length <= _GROWTH * min(longer)), 8)
            # A batch can span epochs, and so hold a reading several times.
            epochs = 1 + math.ceil(self.batch_size / sum(self.sizes.questions))
            places = min(self.device_readings, sum(longer.values()) * epochs)
            alone = ((usual.micro_batches[0][0], 1),)
            sections.append(
                BatchSpec(micro_batches=alone, places=places, rows=self._rows(row_tokens), row_tokens=row_tokens)
            )
            below = row_tokens
        return tuple(sections)

    def _usual_section(self, micro_batch_tokens: int) -> BatchSpec:
        whole_reading = min(_usual_most(self.sizes.reading_tokens), _ROW_TOKENS, self.d_model // 2)
        row_tokens = round_up(max(_usual_most(self.sizes.longest_sequences), whole_reading), 8)
        # A CPU pays for each padded token. An accelerator pays more for each trip through the network.
        together = 1 if self.on_cpu else math.ceil(_percentile(self.sizes.reading_tokens, 0.9) / row_tokens)
        micro_batches = self._micro_batches(micro_batch_tokens)
        return BatchSpec(
            micro_batches=micro_batches,
            places=self.device_readings + sum(size - 1 for _, size in micro_batches),  # A last one may be part empty.
            rows=round_up(self._rows(row_tokens), together),
            row_tokens=row_tokens,
            rows_together=together,
        )

    def _micro_batches(self, tokens: int) -> tuple[tuple[Shape, int], ...]:
        shapes = choose_shapes(self.sizes.shapes, worth=_SHAPE_WORTH)
        counts = collections.Counter[Shape]()
        for shape, count in self.sizes.shapes.items():
            counts[smallest_holding(shape, shapes)] += count
        # Larger than a step usually has of a shape, a micro-batch would be mostly padding.
        usual = {shape: math.ceil(self.mean_readings * count / counts.total()) for shape, count in counts.items()}
        most = min(self.device_readings, _MOST_READINGS)
        return tuple((shape, max(1, min(tokens // shape.size, usual.get(shape, 1), most))) for shape in shapes)

    def _rows(self, row_tokens: int) -> int:
        longest = min(max(self.sizes.reading_tokens), self.batch_size * row_tokens)
        return 2 * math.ceil(longest / row_tokens) - 1  # Any two rows together hold more than one row's worth.


def _usual_most(counts: collections.Counter[int]) -> int:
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
