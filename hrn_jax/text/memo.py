"""Keeps what was found in recent sentences, since evidence reads most of a fact some thirty times over."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

Reader = TypeVar("Reader", bound=Callable[..., object])

_MOST_TEXTS, _LONGEST_TEXT = 1024, 1000  # Together they bound the memory, whatever a server is sent.


def memoized(read: Reader) -> Reader:
    """For a pure function whose first argument is a text, and whose result is immutable."""
    cached = functools.lru_cache(_MOST_TEXTS)(read)

    @functools.wraps(read)
    def reader(text: str, *others: Hashable) -> object:
        return (cached if len(text) <= _LONGEST_TEXT else read)(text, *others)

    return cast(Reader, reader)
