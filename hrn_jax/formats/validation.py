"""Checks the id, the fact and the names of a case, whichever schema or function it came through."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from hrn_jax.cases.case import MAX_DEFENDANTS, MAX_FACT_CHARACTERS, Relationship
from hrn_jax.formats import fields
from hrn_jax.formats.entries import Unusable


def valid_id(value: Any, position: int) -> str | int:
    if isinstance(value, float) and value.is_integer():  # Spreadsheets and pandas write 7 as 7.0.
        return int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    return position if value in (None, "") else fields.as_text(value, "an id that is not a whole number")


def valid_fact(value: Any, names: Sequence[str] = ()) -> str:
    """From text, or a list of paragraphs. `names` are for the report of a case that cannot be used."""
    if isinstance(value, list):
        value = "\n".join(fields.as_text(paragraph, "a paragraph of the fact") for paragraph in value)
    fact = fields.as_text("" if value is None else value, "the fact")
    if not fact.strip():
        raise Unusable("the fact is empty", names)
    if len(fact) > MAX_FACT_CHARACTERS:
        raise Unusable(f"the fact has {len(fact):,} characters, over the limit of {MAX_FACT_CHARACTERS:,}", names)
    return fact


class Names:
    """A case's defendants in order, which its other fields may refer to in full-width or half-width characters."""

    def __init__(self, values: Sequence[Any]) -> None:
        names = list(map(_name, values))
        if not names:
            raise Unusable("the case has no defendants")
        if not all(names):
            raise Unusable("a name is missing or empty", list(filter(None, names)))
        if len(names) > MAX_DEFENDANTS:
            raise Unusable(f"the case has {len(names):,} defendants, over the limit of {MAX_DEFENDANTS}", names)
        self._by_key: dict[str, str] = {}
        for name in names:
            if _key(name) in self._by_key:
                raise Unusable(f"the name {name} is repeated. Give each defendant a name of their own", names)
            self._by_key[_key(name)] = name
        self.all = tuple(self._by_key.values())

    def find(self, value: Any, where: str) -> str:
        """The defendant whom `value` refers to. MultiLJP's relations shorten [被告B] to B."""
        key = _key(_name(value))
        if name := self._by_key.get(key) or self._by_key.get(f"[被告{key}]"):
            return name
        known = fields.shown(self.all)
        raise Unusable(f"{where} names an unknown person, {fields.shown(value)}. The defendants are {known}", self.all)

    def relationships(self, pairs: Iterable[tuple[Any, Any]]) -> tuple[Relationship, ...]:
        found = (Relationship(*(self.find(name, "a relationship") for name in pair)) for pair in pairs)
        return tuple(dict.fromkeys(pair for pair in found if pair.helper != pair.helped))


def _name(value: Any) -> str:
    return fields.as_text("" if value is None else value, "a name").strip()


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", name)
