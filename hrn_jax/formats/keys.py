"""Finds keys that were meant as labels. Other keys are ignored, so `charge` would silently leave a case unlabelled."""

import difflib
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from hrn_jax.formats.entries import Note, Problem

# What the schemas, and people, call each thing.
_SYNONYMS = (
    ("charges", "charge", "accusations", "accusation", "standard_accusation", "crimes", "offences", "罪名"),
    ("articles", "article", "laws", "law", "relevant_articles", "statutes", "法条"),
    ("term", "penalty", "term_of_imprisonment", "imprisonment", "sentence", "months", "punishment", "刑期"),
    ("circumstances", "states", "sentencing_circumstances", "情节", "量刑情节"),
    ("relationships", "relations", "关系"),
)


def misspelt_keys(objects: Iterable[Mapping[str, Any]], *wanted: str) -> list[Note]:
    """Keys that look like one of the `wanted`, in an object that lacks it."""
    found = dict.fromkeys(pair for one in objects for pair in _misspelt(tuple(map(str, one)), wanted))
    return [Note(Problem.MISSPELT_KEY, f'"{key}" should be "{meant}"') for key, meant in found]


def misplaced_keys(record: Mapping[str, Any]) -> list[Note]:
    """Labels of the whole case, for use when its defendants have none."""
    keys = [key for key in record if _meant(str(key), ("charges", "articles", "term", "circumstances"))]
    return [Note(Problem.MISSPELT_KEY, f'"{key}" is beside "defendants", and belongs in each of them') for key in keys]


@functools.lru_cache(maxsize=1 << 10)
def _misspelt(keys: tuple[str, ...], wanted: tuple[str, ...]) -> list[tuple[str, str]]:
    absent = tuple(key for key in wanted if key not in keys)
    return [(key, meant) for key in keys if key not in wanted and (meant := _meant(key, absent))]


@functools.lru_cache(maxsize=1 << 10)
def _meant(key: str, wanted: tuple[str, ...]) -> str | None:
    spellings = {word: one for one in wanted for group in _SYNONYMS if one in group for word in group}
    close = difflib.get_close_matches(key.strip().lower(), spellings, n=1, cutoff=0.75)
    return spellings[close[0]] if close else None
