"""How much each defendant answers for: the figures of a fact, gathered by count and by who took part.

A count is one occasion of an offence: a numbered item, or a passage that opens with a date. A defendant answers for the
whole of each count that names them, unless the fact states their own total.
"""

import bisect
import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

from hrn_jax.cases.case import Case
from hrn_jax.law.measures import NOT_ADDED_UP, drug_strength, facts_in, figures_in
from hrn_jax.law.neutral import story_of
from hrn_jax.law.statute import Charge
from hrn_jax.text.subjects import DEFENDANT, DEFENDANTS, defendants_in

Amounts = dict[str, float]  # By measure. One that the fact does not give is absent.

_ORDINAL = r"(?:\d{1,3}|[一二三四五六七八九十]{1,3})"
_NEW_COUNT = re.compile(
    rf"""
      \s*(?:[（(]{_ORDINAL}[）)] | {_ORDINAL}[、.．] | 第{_ORDINAL}[起笔次节] | 综上 | [另又还]查)
    | [^，]{{0,6}}，?(?:(?:19|20)\d\d年 | [同当次]年 | \d月\d{{1,2}}日)
    """,
    re.VERBOSE,
)
_SUMMARY = re.compile("综上|如下|分述|其中")
_OWN_TOTAL = re.compile("参与|涉[案及嫌]|个人|其中|综上|名下|经手|[数金]额")
_EVERYONE = re.compile("[二两三四五六七八九十各]名?被告人|上述被告人|[二两三四五六]人")
_DEFENDANTS = re.compile(DEFENDANTS)
_YEAR = re.compile(r"((?:19|20)\d\d)年(?![^，]{0,8}生)")
_MINOR = re.compile(rf"({DEFENDANTS})[^，{DEFENDANT[1:-1]}]{{0,8}}(?:[系是为属]未成年|[未不]满(?:十[六八]|1[68])周?岁)")
_AMENDS = {
    "repaid": re.compile("退[赃赔缴]|退[出还回清][^，]{0,8}(?:赃|所得)|赔偿"),
    "forgiven": re.compile("谅解|和解"),
}
_NO_AMENDS = re.compile("(?:未|没有|拒不)[^，]{0,8}(?:退|赔|谅解|和解)")
AMENDS = tuple(_AMENDS)


@dataclasses.dataclass
class Count:
    """One occasion of an offence, or a passage that sums several up."""

    text: str = ""
    defendants: set[int] = dataclasses.field(default_factory=set)
    amounts: Amounts = dataclasses.field(default_factory=dict)
    largest: Amounts = dataclasses.field(default_factory=dict)  # Single figures.
    own_totals: dict[int, Amounts] = dataclasses.field(default_factory=dict)  # By defendant.
    is_summary: bool = False

    @functools.cached_property
    def facts(self) -> set[str]:
        return facts_in(self.text)


@dataclasses.dataclass(frozen=True)
class Quantities:
    """What a fact says of one defendant's offences. With no arguments, it says nothing."""

    defendant: int = 0  # An index into the case's.
    counts: Sequence[Count] = ()  # Those that they took part in.
    in_case: Amounts = dataclasses.field(default_factory=dict)  # Over all counts, whoever took part.
    facts_in_case: frozenset[str] = frozenset()
    counts_in_case: int = 0
    years: tuple[int, int] | None = None  # The first and the last that the story gives.
    mentions: tuple[int, ...] = ()  # How often the story names each of the case's defendants.
    rank: int = 0  # By first mention.
    is_minor: bool = False
    amends: frozenset[str] = frozenset()  # Of `AMENDS`.

    @functools.cached_property
    def amounts(self) -> Amounts:
        """The best reading of their totals."""
        return _added_up(self.counts) | self._stated

    @functools.cached_property
    def at_least(self) -> Amounts:
        """Their stated totals, or else the largest single figures. These hold however the counts overlap."""
        return _largest(count.largest for count in self.counts) | self._stated

    @functools.cached_property
    def facts(self) -> set[str]:
        return {fact for count in self.counts for fact in count.facts}

    @functools.cached_property
    def _stated(self) -> Amounts:
        return _largest(count.own_totals.get(self.defendant, {}) for count in self.counts)

    def of_charge(self, charge: Charge, charges: Iterable[Charge | None]) -> "Quantities":
        """Without the counts that have cue words of another of the defendant's charges, and none of this one."""
        others = [cue for other in charges if other and other is not charge for cue in other.cues]
        if not others:
            return self
        counts = [
            count
            for count in self.counts
            if any(cue in count.text for cue in charge.cues) or not any(cue in count.text for cue in others)
        ]
        return dataclasses.replace(self, counts=counts)


def read_quantities(case: Case) -> list[Quantities]:
    """One for each of the case's defendants."""
    sentences, aside = story_of(case)
    story, everyone = "".join(sentences), range(len(case.defendants))
    counts = list(_counts(sentences, set(everyone), drug_strength(story)))
    years = [int(year) for year in _YEAR.findall(story)]
    named = defendants_in(story)
    mentions = collections.Counter(index for mark in re.findall(DEFENDANT, story) for index in defendants_in(mark))
    minors = {index for found in _MINOR.finditer(story + "".join(aside)) for index in defendants_in(found[1])}
    amends = _amends(aside, everyone)
    shared = Quantities(
        in_case=_added_up(counts),
        facts_in_case=frozenset(fact for count in counts for fact in count.facts),
        counts_in_case=len(counts),
        years=(min(years), max(years)) if years else None,
        mentions=tuple(mentions[index] for index in everyone),
    )
    return [
        dataclasses.replace(
            shared,
            defendant=index,
            counts=[count for count in counts if index in count.defendants],
            rank=named.index(index) if index in named else len(named),
            is_minor=index in minors,
            amends=frozenset(amends[index]),
        )
        for index in everyone
    ]


def _counts(sentences: Sequence[str], everyone: set[int], usual_drug: float | None) -> Iterator[Count]:
    """A count that names nobody is of those in the count before it."""
    passages: list[list[str]] = []
    for sentence in sentences:
        for part in re.split("(?<=如下[：:])", sentence):
            if not passages or _NEW_COUNT.match(part) or passages[-1][-1].endswith(("如下：", "如下:")):
                passages.append([])
            passages[-1].append(part)
    defendants = everyone
    for passage in passages:
        count = Count("".join(passage))
        named = set(defendants_in(count.text))
        count.defendants = defendants = named or (everyone if _EVERYONE.search(count.text) else defendants)
        count.is_summary = bool(_SUMMARY.search(count.text))
        for sentence in passage:
            _read_sentence(sentence, count, usual_drug, has_codefendants=len(everyone) > 1)
        yield count


def _read_sentence(sentence: str, count: Count, usual_drug: float | None, *, has_codefendants: bool) -> None:
    """A count's later sentences mostly retell its figures, so only the figures of one sentence are added up."""
    items: Amounts = collections.defaultdict(float)
    lists = list(_DEFENDANTS.finditer(sentence)) if has_codefendants and _OWN_TOTAL.search(sentence) else []
    starts = [found.start() for found in lists]
    for measure, value, position, is_total in figures_in(sentence, usual_drug):
        _raise(count.largest, measure, value)
        if not is_total and measure not in NOT_ADDED_UP:
            items[measure] += value
        _raise(count.amounts, measure, max(value, items[measure]))
        if lists_before := bisect.bisect(starts, position):
            for defendant in defendants_in(lists[lists_before - 1][0]):
                _raise(count.own_totals.setdefault(defendant, {}), measure, value)


def _added_up(counts: Sequence[Count]) -> Amounts:
    """The sum over the occasions, or a summary's figure if that is larger."""
    sums: Amounts = collections.defaultdict(float)
    for count in counts:
        for measure, value in count.amounts.items():
            if not count.is_summary and measure not in NOT_ADDED_UP:
                sums[measure] += value
    occasions = sum(1 for count in counts if count.amounts and not count.is_summary)
    sums["times"] = max(sums["times"], occasions)
    return _largest([sums, *(count.amounts for count in counts)])


def _largest(several: Iterable[Amounts]) -> Amounts:
    largest: Amounts = {}
    for amounts in several:
        for measure, value in amounts.items():
            _raise(largest, measure, value)
    return largest


def _raise(amounts: Amounts, measure: str, value: float) -> None:
    if value > amounts.get(measure, 0):
        amounts[measure] = value


def _amends(sentences: Sequence[str], everyone: range) -> dict[int, set[str]]:
    """Who has repaid or been forgiven. A sentence that names nobody is about everyone."""
    amends = collections.defaultdict(set)
    for sentence in sentences:
        made = [name for name, pattern in _AMENDS.items() if pattern.search(sentence)]
        if made and not _NO_AMENDS.search(sentence):
            for defendant in defendants_in(sentence) or everyone:
                amends[defendant].update(made)
    return amends
