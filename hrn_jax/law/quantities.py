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
from hrn_jax.law.measures import CLAUSE, NOT_ADDED_UP, Figure, drug_strength, facts_in, figures_in
from hrn_jax.law.neutral import Story, story_of, without_amounts
from hrn_jax.law.statute import Charge
from hrn_jax.text.subjects import DEFENDANT, DEFENDANTS, defendants_in

Amounts = dict[str, float]  # By measure. One that the fact does not give is absent.

_ORDINAL = r"(?:\d{1,3}|[一二三四五六七八九十]{1,3})"
_NUMBERED = re.compile(
    rf"(?:[^，]{{0,6}}查明[，：:]?)?\s*(?:[（(]{_ORDINAL}[）)]|{_ORDINAL}[、.．]|第{_ORDINAL}[起笔次节])"
)
_NEW_COUNT = re.compile(
    rf"""
      {_NUMBERED.pattern} | 综上 | [另又还]查
    | [^，]{{0,6}}，?(?:(?:19|20)\d\d年 | [同当次]年 | \d月\d{{1,2}}日)
    """,
    re.VERBOSE,
)
_SUMMARY = re.compile("综上|如下|分述|其中")
_OWN_TOTAL = re.compile(
    """
      参与[^。；]{0,20}(?:[数金]额|共) | 涉[案及嫌][^，]{0,6}(?:额|价值) | 个人[^，]{0,4}额 | 名下 | 经手
    | [次起笔]，(?:共|[合总]计|[^，]{0,4}[额值])  # 盗窃九次，价值18734元
    """,
    re.VERBOSE,
)
_AMONG_THEM = re.compile("其[中间]")
_EVERYONE = re.compile("[二两三四五六七八九十各]名?被告人|上述被告人|[二两三四五六]人")
_AND_OTHERS = re.compile(f"{DEFENDANT}等(?!候|待)")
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

    text: str
    defendants: set[int]  # Those who may have taken part,
    named: set[int]  # and those who surely did: not merely as 等人.
    is_numbered: bool
    is_summary: bool
    amounts: Amounts = dataclasses.field(default_factory=dict)
    # These three are by defendant.
    largest: dict[int, Amounts] = dataclasses.field(default_factory=dict)  # Single figures, in sentences about them.
    beside_name: dict[int, Amounts] = dataclasses.field(default_factory=dict)  # After their name, before the next.
    own_totals: dict[int, Amounts] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def facts(self) -> frozenset[str]:
        return facts_in(self._neutral_text)

    @functools.cached_property
    def clauses(self) -> int:
        return len(CLAUSE.findall(self._neutral_text))

    @functools.cached_property
    def _neutral_text(self) -> str:
        """So that how an amount is written cannot move a word into a pattern's reach."""
        return without_amounts(self.text)


@dataclasses.dataclass(frozen=True)
class Quantities:
    """What a fact says of one defendant's offences. With no arguments, it says nothing."""

    defendant: int = 0  # An index into the case's.
    counts: Sequence[Count] = ()  # Those that they took part in.
    counts_in_case: Sequence[Count] = ()
    in_case: Amounts = dataclasses.field(default_factory=dict)  # Over all counts, whoever took part.
    facts_in_case: frozenset[str] = frozenset()
    years: tuple[int, int] | None = None  # The first and the last that the story gives.
    mentions: tuple[int, ...] = ()  # How often the story names each of the case's defendants.
    rank: int = 0  # By first mention.
    is_minor: bool = False
    amends: frozenset[str] = frozenset()  # Of `AMENDS`.

    @functools.cached_property
    def amounts(self) -> Amounts:
        """Their totals. Where their own counts lack a measure, the case's figure stands in."""
        return self.in_case | _added_up(self.counts) | self._stated

    @functools.cached_property
    def beside_name(self) -> Amounts:
        """Like `amounts`, but of only the figures that follow their name, where there are any."""
        return self.amounts | _added_up(self.counts, self.defendant) | self._stated

    @functools.cached_property
    def at_least(self) -> Amounts:
        """What is sure: their stated totals, or else the largest single figure, added up over numbered counts only."""
        largest = [count.largest.get(self.defendant, {}) for count in self.counts]
        numbered = (
            own for own, count in zip(largest, self.counts, strict=True) if count.is_numbered and not count.is_summary
        )
        return _largest([_sum(numbered), *largest]) | self._stated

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

        def is_of_charge(count: Count) -> bool:
            return any(cue in count.text for cue in charge.cues) or not any(cue in count.text for cue in others)

        in_case = list(filter(is_of_charge, self.counts_in_case))
        own = [count for count in in_case if self.defendant in count.defendants]
        return dataclasses.replace(self, counts=own, in_case=_added_up(in_case))


def read_quantities(case: Case, parts: Story | None = None) -> list[Quantities]:
    """One for each of the case's defendants. `parts` saves finding `story_of(case)` again."""
    sentences, aside = parts or story_of(case)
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
        counts_in_case=counts,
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
    named = defendants = everyone
    for passage in passages:
        text = "".join(passage)
        if own := set(defendants_in(text)):
            named, defendants = own, everyone if len(own) == 1 and _AND_OTHERS.search(text) else own
        elif _EVERYONE.search(text):
            named = defendants = everyone
        count = Count(text, defendants, named, bool(_NUMBERED.match(text)), bool(_SUMMARY.search(text)))
        for sentence in text.split("。"):
            if figures := figures_in(sentence, usual_drug):
                _add_figures(count, sentence, figures)
                if len(everyone) > 1:
                    _add_figures_beside_names(count, sentence, figures)
        yield count


def _add_figures(count: Count, sentence: str, figures: Sequence[Figure]) -> None:
    """A count's later sentences mostly retell its figures, so only the figures of one sentence are added up."""
    count.amounts = _largest([count.amounts, _sum_of(figures)])
    largest = _largest({figure.measure: figure.value} for figure in figures)
    _raise_each(count.largest, defendants_in(sentence) or count.named, largest)


def _add_figures_beside_names(count: Count, sentence: str, figures: Sequence[Figure]) -> None:
    lists = list(_DEFENDANTS.finditer(sentence))
    starts = [names.start() for names in lists]
    following = collections.defaultdict(list)
    for figure in figures:
        if lists_before := bisect.bisect(starts, figure.position):
            following[lists[lists_before - 1]].append(figure)
    is_breakdown = count.text.startswith("综上")
    if len({names[0] for names in following}) > 1:
        is_breakdown |= bool(_AMONG_THEM.search(sentence, 0, next(iter(following)).start()))
    for names, own in following.items():
        defendants, amounts = defendants_in(names[0]), _sum_of(own)
        _raise_each(count.beside_name, defendants, amounts)
        if is_breakdown or _OWN_TOTAL.search(sentence, names.end(), own[0].position):
            _raise_each(count.own_totals, defendants, amounts)


def _sum_of(figures: Iterable[Figure]) -> Amounts:
    """The sum of the items, or a stated total if that is larger."""
    items: Amounts = collections.defaultdict(float)
    totals: Amounts = {}
    for measure, value, _, is_total in figures:
        if is_total or measure in NOT_ADDED_UP:
            totals[measure] = max(value, totals.get(measure, 0))
        else:
            items[measure] += value
    return _largest([items, totals])


def _added_up(counts: Sequence[Count], defendant: int | None = None) -> Amounts:
    """The sum over the occasions, or a summary's figure if that is larger. Of all figures, or those beside a name."""
    amounts = [count.amounts if defendant is None else count.beside_name.get(defendant, {}) for count in counts]
    occasions = [own for own, count in zip(amounts, counts, strict=True) if own and not count.is_summary]
    return _largest([_sum(occasions), {"times": len(occasions)}, *amounts])


def _sum(several: Iterable[Amounts]) -> Amounts:
    sums: Amounts = collections.defaultdict(float)
    for amounts in several:
        for measure in amounts.keys() - NOT_ADDED_UP:
            sums[measure] += amounts[measure]
    return sums


def _largest(several: Iterable[Amounts]) -> Amounts:
    largest: Amounts = {}
    for amounts in several:
        largest |= {measure: value for measure, value in amounts.items() if value > largest.get(measure, 0)}
    return largest


def _raise_each(by_defendant: dict[int, Amounts], defendants: Iterable[int], amounts: Amounts) -> None:
    for defendant in defendants:
        by_defendant[defendant] = _largest([by_defendant.get(defendant, {}), amounts])


def _amends(sentences: Sequence[str], everyone: range) -> dict[int, set[str]]:
    """Who has repaid or been forgiven. A sentence that names nobody is about everyone."""
    amends = collections.defaultdict(set)
    for sentence in sentences:
        made = [name for name, pattern in _AMENDS.items() if pattern.search(sentence)]
        if made and not _NO_AMENDS.search(sentence):
            for defendant in defendants_in(sentence) or everyone:
                amends[defendant].update(made)
    return amends
