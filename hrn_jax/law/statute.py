"""Every charge of the Criminal Law, from `statute.toml`, and how to find one by the name that a court writes."""

import dataclasses
import functools
import re
import tomllib
from importlib import resources
from typing import Any, NamedTuple

SHORTEST_IMPRISONMENT = 6  # Months, by article 45.
_KINDS = {
    "拘役": "detention",
    "管制": "surveillance",
    "罚金": "fine",
    "剥权": "deprivation_of_rights",
    "无期": "life",
    "死刑": "death",
}
_NOT_COMPARED = re.compile(r"[\s、,，()（）的]|非法|罪+$")  # Courts add and drop these freely.
_BORDER = re.compile("国?边境")


class Band(NamedTuple):
    """One range of penalties in an article (法定刑幅度)."""

    kinds: frozenset[str]  # Of `Term`.
    min_months: int  # Of imprisonment. Both are 0 in a band without it.
    max_months: int


@dataclasses.dataclass(frozen=True)
class Charge:
    """An offence, under today's official name."""

    name: str
    articles: tuple[str, ...]  # The one that defines it comes first.
    bands: tuple[Band, ...]  # Lightest first.
    earlier_bands: tuple[Band, ...] = ()  # Those that an amendment replaced,
    amended_in: int = 0  # in this year.

    @property
    def description(self) -> str:
        """What the offence is, in Chinese. Only the common charges have one."""
        return read_table("common_charges").get(self.name, {}).get("description", "")

    @property
    def cues(self) -> tuple[str, ...]:
        """Words that a fact of this offence tends to hold. Only the common charges have them."""
        return tuple(read_table("common_charges").get(self.name, {}).get("cues", "").split())


def find_charge(name: str) -> Charge | None:
    """Also by a former name, or by a selection such as 贩卖、运输毒品罪. None if the law has no such charge."""
    official, _ = _resolve(name)
    return all_charges().get(official)


def charge_parts(name: str) -> tuple[str, ...]:
    """The words that a selective charge names: 贩卖, 运输 and 毒品 for 贩卖、运输毒品罪. Any other is one part."""
    _, parts = _resolve(name)
    return parts


@functools.cache
def all_charges() -> dict[str, Charge]:
    statute = read_table("statute")
    charges = {}
    for name, entry in statute["charges"].items():
        earlier = statute["earlier_bands"].get(name, {"bands": (), "until": 0})
        bands, earlier_bands = (tuple(map(_band, version["bands"])) for version in (entry, earlier))
        charges[name] = Charge(name, tuple(entry["articles"]), bands, earlier_bands, earlier["until"])
    return charges


@functools.cache
def read_table(name: str) -> dict[str, Any]:
    """One of this package's TOML files."""
    return tomllib.loads(resources.files("hrn_jax.law").joinpath(f"{name}.toml").read_text("utf-8"))


def _band(text: str) -> Band:
    """From such as "0-3 拘役 管制" or "10-15 无期"."""
    words = text.split()
    kinds = frozenset(_KINDS[word] for word in words if not word[0].isdigit())
    if not words[0][0].isdigit():
        return Band(kinds, 0, 0)
    fewest_years, most_years = map(int, words[0].split("-"))
    return Band(kinds | {"imprisonment"}, max(12 * fewest_years, SHORTEST_IMPRISONMENT), 12 * most_years)


@functools.lru_cache(maxsize=1 << 12)
def _resolve(name: str) -> tuple[str, tuple[str, ...]]:
    """The official name, or "" if there is none, and the parts."""
    plain = _plain(name)
    whole_names, selective_names = _spellings()
    if plain in whole_names:
        return whole_names[plain], (plain,)
    for official, groups in selective_names:
        if parts := _selection(plain, groups):
            return official, parts
    return "", (plain,)


def _selection(name: str, groups: list[list[str]]) -> tuple[str, ...]:
    """The words of `name`, if it is made of one or more words of each group in turn."""
    parts: list[str] = []
    position = 0
    for words in groups:
        start = position
        while word := next((word for word in words if name.startswith(word, position)), ""):
            parts.append(word)
            position += len(word)
        if position == start:
            return ()
    return tuple(parts) if position == len(name) else ()


@functools.cache
def _spellings() -> tuple[dict[str, str], list[tuple[str, list[list[str]]]]]:
    """The official name for each name that has no choices, and for each that has, with its groups of words."""
    statute = read_table("statute")
    current = {entry.get("parts", name): name for name, entry in statute["charges"].items()}
    whole_names, selective_names = {}, []
    for spelling, official in (current | statute["former_names"]).items():
        if "、" not in spelling:
            whole_names[_plain(spelling)] = official
            continue
        groups = [sorted(map(_plain, group.split("、")), key=len, reverse=True) for group in spelling.split()]
        groups = [words for words in groups if any(words)]
        selective_names.append((official, groups))
        if spelling in current and not _selection(_plain(official), groups):  # The full name repeats a word.
            whole_names[_plain(official)] = official
    return whole_names, selective_names


def _plain(name: str) -> str:
    return _BORDER.sub("国境", _NOT_COMPARED.sub("", name)).replace("帐", "账")
