"""The values of a JSON Lines file or a JSON array, one at a time, each with its line.

The standard decoder reads each. ijson gives no lines, refuses NaN, and turns half of a character into ? unasked.
"""

import collections
import dataclasses
import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

_CHUNK = 1 << 16  # In characters. A whole array may stand on one line, so a long line is read in parts.
_LONGEST_VALUE = 32 << 20  # In characters: room for the longest fact twice over, all of it in \u escapes.
_BETWEEN_VALUES = re.compile("[\\s,\ufeff]+")  # Files that were joined end to end each bring a byte-order mark.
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
    unread, line, array_line = "", 1, None
    while unread := unread or text.readline(_CHUNK):
        if gap := _BETWEEN_VALUES.match(unread):
            end = gap.end()
        elif unread[0] == ("]" if array_line else "["):
            array_line, end = None if array_line else line, 1
        else:
            unread, end, found = _first_value(unread, line, text, decoder)
            yield found
        line += unread.count("\n", 0, end)
        unread = unread[end:]
    if array_line:
        yield Value(line, None, f"broken JSON: the file ends inside the array that line {array_line} opens")


def _first_value(unread: str, line: int, text: IO[str], decoder: json.JSONDecoder) -> tuple[str, int, Value]:
    """Reads on until `unread` starts with a whole value. Gives that text, where the value ends in it, and the value."""
    while True:
        try:
            value, end = decoder.raw_decode(unread)
            is_undecoded = _UNDECODED_BYTE.search(unread, 0, end)
            return unread, end, Value(line, None, _NOT_UTF8) if is_undecoded else Value(line, value)
        except (ValueError, RecursionError) as error:
            if not (_is_cut_short(error) and len(unread) <= _LONGEST_VALUE and (more := text.read(len(unread)))):
                cause = _cause(error, unread, line)
                break
            unread += more
    # A broken value reaches to the next line that starts an object.
    following = _NEXT_OBJECT_LINE.search(unread)
    while not following and len(unread) <= _LONGEST_VALUE and (more := text.read(len(unread))):
        unread += more
        following = _NEXT_OBJECT_LINE.search(unread)
    return unread, following.end() if following else len(unread), Value(line, None, cause)


def _is_cut_short(error: Exception) -> bool:
    """A cut inside a number, a keyword or an escape is reported a few characters before the end."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated string") or error.pos >= len(error.doc) - 16
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any] | RepeatedNames:
    """MultiLJP's names are keys, and JSON would silently keep only the last of two."""
    value = dict(pairs)
    if len(value) < len(pairs):
        if all(isinstance(entry, dict) for _, entry in pairs):
            return RepeatedNames(pairs)
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'"{key}" is repeated in one object. Give each name or key once')
    return value


def _cause(error: Exception, unread: str, first_line: int) -> str:
    if isinstance(error, RecursionError):
        return "broken JSON: it is nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if _is_cut_short(error) and len(unread) > _LONGEST_VALUE:
        return f"one JSON value is over the limit of {_LONGEST_VALUE:,} characters"
    if _UNDECODED_BYTE.search(unread, 0, error.pos + 2) or unread.startswith(("\0", "{\0")):
        return _NOT_UTF8
    near = unread[max(error.pos - 15, 0) : error.pos + 15].encode(errors="replace").decode()
    return f"broken JSON ({error.msg.removesuffix(' at')} at line {first_line + error.lineno - 1}, near {near!r})"
