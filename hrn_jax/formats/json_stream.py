"""The values of a JSON Lines file or a JSON array, one at a time, each with its line."""

import collections
import dataclasses
import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

_CHUNK = 1 << 20
_LONGEST_VALUE = 32 << 20  # In characters: room for the longest fact twice over, all of it in \u escapes.
_BETWEEN_VALUES = re.compile("[\\s,\ufeff]*")  # Files that were joined end to end each bring a byte-order mark.
_NEXT_OBJECT_LINE = re.compile(r"\n(?=[ \t]*\{)")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8 JSON (for GBK: iconv -f gb18030 -t utf-8)"


class Value(NamedTuple):
    """One value of a file, or a part that could not be read."""

    line: int
    value: Any
    broken: str | None = None  # Why there is no value, if so.


@dataclasses.dataclass
class RepeatedNames:
    """An object of objects with a repeated key: two people with one masked name, not a broken file."""

    pairs: list[tuple[str, Any]]


def json_values(text: IO[str], *, nan_is_null: bool = False) -> Iterator[Value]:
    """`text` must be opened with errors="surrogateescape", so that a bad byte spoils only its own line."""
    constant = (lambda _: None) if nan_is_null else None
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats, parse_constant=constant)
    window = _Window(text)
    array_line = None
    while character := window.peek():
        if character == "[" and array_line is None:
            array_line = window.line
            window.advance(window.start + 1)
        elif character == "]" and array_line is not None:
            array_line = None
            window.advance(window.start + 1)
        else:
            yield _next_value(window, decoder)
    if array_line is not None:
        yield Value(window.line, None, f"broken JSON: the file ends inside the array that line {array_line} opens")


class _Window:
    """The part of a file that is in memory, and how far into it reading has got."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.text = ""
        self.start = 0
        self.line = 1

    def grow(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self.text) - self.start))
        self.text, self.start = self.text[self.start :] + more, 0
        return bool(more)

    def advance(self, end: int) -> None:
        self.line += self.text.count("\n", self.start, end)
        self.start = end

    def peek(self) -> str:
        """Moves to the next value and gives its first character, or nothing at the end of the file."""
        while True:
            gap = _BETWEEN_VALUES.match(self.text, self.start)
            self.advance(gap.end() if gap else self.start)
            if self.start < len(self.text) or not self.grow():
                return self.text[self.start : self.start + 1]

    def skip_to_next_object(self) -> None:
        while not (found := _NEXT_OBJECT_LINE.search(self.text, self.start)):
            self.advance(max(self.start, len(self.text) - 80))  # Keeps a line break whose brace is not read yet.
            if not self.grow():
                self.advance(len(self.text))
                return
        self.advance(found.end())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any] | RepeatedNames:
    """MultiLJP's names are keys, and JSON would silently keep only the last of two."""
    value = dict(pairs)
    if len(value) < len(pairs):
        if all(isinstance(entry, dict) for _, entry in pairs):
            return RepeatedNames(pairs)
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'"{key}" is repeated in one object. Give each name or key once')
    return value


def _next_value(window: _Window, decoder: json.JSONDecoder) -> Value:
    line = window.line
    try:
        value, end = _decode(window, decoder)
    except (ValueError, RecursionError) as error:
        cause = _cause(error, window)
        window.skip_to_next_object()
        return Value(line, None, cause)
    undecoded = _UNDECODED_BYTE.search(window.text, window.start, end)
    window.advance(end)
    return Value(line, None, _NOT_UTF8) if undecoded else Value(line, value)


def _decode(window: _Window, decoder: json.JSONDecoder) -> tuple[Any, int]:
    while True:
        try:
            return decoder.raw_decode(window.text, window.start)
        except json.JSONDecodeError as error:
            # A cut inside a number, a keyword or an escape is reported a few characters before the end.
            if not error.msg.startswith("Unterminated string") and error.pos < len(window.text) - 16:
                raise
            if len(window.text) - window.start > _LONGEST_VALUE:
                raise ValueError(f"one JSON value is over the limit of {_LONGEST_VALUE:,} characters") from None
            if not window.grow():
                return decoder.raw_decode(window.text, window.start)


def _cause(error: Exception, window: _Window) -> str:
    if isinstance(error, RecursionError):
        return "broken JSON: it is nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    read = window.text[window.start : error.pos + 2]
    if _UNDECODED_BYTE.search(read) or read.startswith(("\0", "{\0")):
        return _NOT_UTF8
    line = window.line + window.text.count("\n", window.start, error.pos)
    near = window.text[max(window.start, error.pos - 15) : error.pos + 15].encode(errors="replace").decode()
    return f"broken JSON ({error.msg.removesuffix(' at')} at line {line}, near {near!r})"
