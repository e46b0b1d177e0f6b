"""The few array shapes that readings are padded to. Each costs a compilation, and saves encoding padding."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hrn_jax.chain.tasks import Chain

_LONG_PARAGRAPH = 640  # Tokens. Leaving out an empty one of these is worth another shape.


class Shape(NamedTuple):
    """K and M of one reading's array."""

    paragraphs: int
    tokens: int

    @property
    def size(self) -> int:
        return self.paragraphs * self.tokens

    def holds(self, other: "Shape") -> bool:
        return self.paragraphs >= other.paragraphs and self.tokens >= other.tokens


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def shape_for(fact_tokens: int, prefix_tokens: int, chain: Chain) -> Shape:
    """A shape that holds the reading of such a fact, with such a prefix in front of each paragraph."""
    overhead = prefix_tokens + 1  # With the end token.
    count = max(1, math.ceil(fact_tokens / (chain.paragraph_tokens - overhead)))
    if count > chain.paragraphs:
        return Shape(chain.paragraphs, chain.paragraph_tokens)
    if count > 4 and chain.paragraph_tokens < _LONG_PARAGRAPH:  # Rounded up to 6, 8, 12, 16, 24, ... whole paragraphs.
        rounded = round_up(count, 2 ** (count - 1).bit_length() // 4)
        return Shape(min(rounded, chain.paragraphs), chain.paragraph_tokens)
    step = round_up(chain.paragraph_tokens // 6, 64)
    return Shape(count, min(round_up(math.ceil(fact_tokens / count) + overhead, step), chain.paragraph_tokens))


def every_shape(chain: Chain) -> list[Shape]:
    """All that `shape_for` can give."""
    prefixes = range(chain.paragraph_tokens // 2 + 2) if chain.reading == "per_question" else range(2)
    lengths = range(1, (chain.paragraphs + 1) * chain.paragraph_tokens, 8)  # Shapes lie further apart than this.
    return sorted({shape_for(length, prefix, chain) for length in lengths for prefix in prefixes})


def smallest_holding(shape: Shape, shapes: Iterable[Shape]) -> Shape:
    return min((other for other in shapes if other.holds(shape)), key=lambda other: other.size)


def choose_shapes(counts: Mapping[Shape, int], worth: float) -> list[Shape]:
    """The shapes for readings with these counts, largest first. Each saves the share `worth` of all tokens."""

    def padded_tokens(shapes: list[Shape]) -> int:
        return sum(count * smallest_holding(shape, shapes).size for shape, count in counts.items())

    chosen = [Shape(max(shape.paragraphs for shape in counts), max(shape.tokens for shape in counts))]
    while True:
        extended = min(([*chosen, shape] for shape in sorted(counts)), key=padded_tokens)
        if padded_tokens(extended) > (1 - worth) * padded_tokens(chosen):
            return sorted(chosen, key=lambda shape: shape.size, reverse=True)
        chosen = extended


def group_by_shape(
    shapes: Sequence[Shape], sizes: Mapping[Shape, int], *, fill: bool = True
) -> list[tuple[Shape, list[int]]]:
    """Indices into `shapes`, in groups of at most `sizes[shape]`, largest first.

    With `fill`, shorter readings take a group's spare places.
    """
    waiting = sorted(range(len(shapes)), key=lambda index: shapes[index].size, reverse=True)
    groups = []
    while waiting:
        shape = shapes[waiting[0]]
        members = [index for index in waiting if shapes[index] == shape or (fill and shape.holds(shapes[index]))]
        members.sort(key=lambda index: shapes[index] != shape)
        groups.append((shape, members[: sizes[shape]]))
        taken = set(groups[-1][1])
        waiting = [index for index in waiting if index not in taken]
    return groups
