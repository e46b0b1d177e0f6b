"""What a compiled program does, read from its optimized HLO. XLA's own analysis counts a loop's body only once."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_COMPUTATION = re.compile(r"^(ENTRY )?%([\w.-]+) .*\{\n((?:.+\n)*?)\}$", re.MULTILINE)
_INSTRUCTION = re.compile(
    r"""
    ^\s+ (?:ROOT\ )? %(?P<name>[\w.-]+) \ =\      # %dot.1 =
    (?P<shape>.+?) \ (?P<opcode>[a-z][a-z-]*)     # f32[8,4]{1,0} dot
    \( (?P<operands>[^)]*) \) (?P<attributes>.*)  # (%x, %y), lhs_contracting_dims={1}
    """,
    re.VERBOSE | re.MULTILINE,
)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
_CONTRACTED = re.compile(r'lhs_contracting_dims=\{([\d,]*)|"lhs_contracting_dimensions":\[([\d,"]*)')
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_READS_A_PART = {"dynamic-slice", "slice", "gather"}
_WRITES_A_PART = {"dynamic-update-slice": 1, "scatter": 2}  # Which operand is written into the first.


@dataclasses.dataclass(frozen=True)
class Cost:
    """Of some kernels, one after another."""

    launches: float = 0
    bytes: float = 0
    flops: float = 0  # Of matrix products.
    seconds: float = 0

    def plus(self, other: "Cost", times: float = 1) -> "Cost":
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Cost(*(own + times * added for own, added in pairs))


class Rates(NamedTuple):
    """A kernel takes as long as the slowest of these makes it."""

    flops_per_second: float
    bytes_per_second: float
    launch_seconds: float


class _Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    operands: list[str]
    attributes: str

    def calls(self, key: str) -> str | None:
        found = re.search(rf"\b{key}=%([\w.-]+)", self.attributes)
        return found and found[1]


class Program:
    """The text of `compiled.as_text()`."""

    def __init__(self, text: str) -> None:
        self.computations: dict[str, dict[str, _Instruction]] = {}
        for is_entry, name, body in _COMPUTATION.findall(text):
            self.computations[name] = {
                own: _Instruction(own, shape, opcode, re.findall(r"%([\w.-]+)", operands), attributes)
                for own, shape, opcode, operands, attributes in _INSTRUCTION.findall(body)
            }
            if is_entry:
                self.entry = name

    def cost(self, rates: Rates, trips: Iterable[float] = ()) -> Cost:
        """`trips` has a count for each loop whose length depends on the data, each before those inside it."""
        remaining = collections.deque(trips)
        cost = self._cost(self.entry, rates, remaining)
        assert not remaining, "The program has fewer such loops."
        return cost

    def bytes_sent(self, devices: int) -> float:
        """By each device, if collectives go round a ring. None may stand in a loop."""
        sent = 0
        for computation, instructions in self.computations.items():
            for one in instructions.values():
                if copies := {"all-gather": 1, "all-reduce": 2, "reduce-scatter": devices}.get(one.opcode):
                    assert computation == self.entry
                    sent += copies * _size(one.shape)
        return sent * (devices - 1) / devices

    def _cost(self, computation: str, rates: Rates, trips: collections.deque[float]) -> Cost:
        total, instructions = Cost(), self.computations[computation]
        for one in instructions.values():
            assert one.opcode != "conditional", "Which branch runs is not known."
            if one.opcode == "while":
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', one.attributes)
                count = int(known[1]) if known else trips.popleft()
                for part in ("condition", "body"):
                    total = total.plus(self._cost(str(one.calls(part)), rates, trips), count)
            elif one.opcode == "call":
                total = total.plus(self._cost(str(one.calls("to_apply")), rates, trips))
            elif one.opcode not in _FREE and not one.opcode.endswith("-done"):
                moved, flops = self._bytes(one, instructions), sum(self._flops(one, instructions))
                seconds = max(flops / rates.flops_per_second, moved / rates.bytes_per_second, rates.launch_seconds)
                total = total.plus(Cost(1, moved, flops, seconds))
        return total

    def _bytes(self, kernel: _Instruction, around: dict[str, _Instruction]) -> int:
        """Its inputs and outputs, each once. Of an array that it slices or updates in place, only that part counts."""
        if fused := kernel.calls("calls"):
            around = self.computations[fused]
            inside, inputs = list(around.values()), [one for one in around.values() if one.opcode == "parameter"]
        else:
            inside, inputs = [kernel], [around[name] for name in set(kernel.operands)]
        moved = _size(kernel.shape.split(", s8[")[0])  # Less cuBLAS's workspace.
        for one in inside:
            if written := _WRITES_A_PART.get(one.opcode):
                moved -= max(0, min(moved, _size(one.shape)) - _size(around[one.operands[written]].shape))
        return moved + sum(min(_size(one.shape), _bytes_read(one, inside)) for one in inputs)

    def _flops(self, one: _Instruction, around: dict[str, _Instruction]) -> Iterator[int]:
        if fused := one.calls("calls"):
            for inner in self.computations[fused].values():
                yield from self._flops(inner, self.computations[fused])
        elif contracted := _CONTRACTED.search(one.attributes):
            left = _dimensions(around[one.operands[0]].shape)
            depth = math.prod(left[int(axis)] for axis in re.findall(r"\d+", contracted[0]))
            yield 2 * math.prod(_dimensions(one.shape)) * depth


def _bytes_read(array: _Instruction, instructions: list[_Instruction]) -> int:
    read = 0
    for user in (one for one in instructions if array.name in one.operands):
        if user.opcode == "bitcast":
            read += _bytes_read(user, instructions) if user is not instructions[-1] else _size(user.shape)
        elif user.operands[0] != array.name or user.opcode not in {*_READS_A_PART, *_WRITES_A_PART}:
            read += _size(array.shape)
        elif user.opcode in _READS_A_PART:
            read += _size(user.shape)
    return read


def _dimensions(shape: str) -> list[int]:
    """Of its first array."""
    return [int(size) for size in re.findall(r"\d+", _ARRAY.findall(shape)[0][1])]


def _size(shape: str) -> int:
    arrays = _ARRAY.findall(shape)
    return sum(int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sizes))) for bits, sizes in arrays)
