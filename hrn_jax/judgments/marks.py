"""Defendants as single characters, so that one pattern fits every document and no name is read as a word."""

import re
from collections.abc import Sequence

from hrn_jax.cases.names import find_mentions

_FIRST = 0xF0000  # A private plane of Unicode.
DEFENDANT = "[\U000f0000-\U000f0fff]"
# 王某、李某及被告人赵某, even with someone else in between.
DEFENDANTS = rf"{DEFENDANT}(?:(?:、\w{{2,3}}、|[、和及与]|以及)(?:被告人)?{DEFENDANT}){{0,200}}"

_DEFENDANT = re.compile(DEFENDANT)


def marked(text: str, names: Sequence[str]) -> str:
    text = _DEFENDANT.sub("?", text)
    parts, position = [], 0
    for start, end, defendant in find_mentions(text, names):
        parts += [text[position:start], chr(_FIRST + defendant)]
        position = end
    return "".join([*parts, text[position:]])


def defendants_in(marked_text: str) -> tuple[int, ...]:
    """As indices into the names."""
    return tuple(dict.fromkeys(ord(mark) - _FIRST for mark in _DEFENDANT.findall(marked_text)))
