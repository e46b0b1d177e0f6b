"""What a fact shows of each defendant's sentencing circumstances, read by their definitions in the Criminal Law.

A fact seldom names a circumstance. It tells how someone came to the police, what part they played and what their
record is. Those are cues, which a model weighs. Where it does name one, or rules one out, that settles it.
"""

import collections
import dataclasses
import re
from typing import NamedTuple

from hrn_jax.cases.case import Case
from hrn_jax.law.records import RECORD, convictions_in, dates_in, reoffended_in_time
from hrn_jax.text.memo import memoized
from hrn_jax.text.subjects import DEFENDANT, DEFENDANTS, Subjects, defendants_in, marked

_POLICE = "(?:公安|警方|民警|司法|侦查|办案|派出所|检察)"
_IS = "(?:[系是属]|属于|构成|成立|认定为?|视为)"
_OF_ONESELF = f"(?:(?<={DEFENDANT})|(?<=犯罪时)|(?<=作案时)|(?<=审判时)|(?<=[现已]))"  # Not a victim's age.
_SEVENTY_FIVE = r"(?:七十[五六七八九]|[八九]十.?|7[5-9]|[89]\d)"  # Or more.

# The words that name a circumstance, or give all of its definition.
_NAMES = {
    "年龄大于75岁": f"{_OF_ONESELF}(?:[已年]满|已?[年超]过|[现时]年){_SEVENTY_FIVE}周?岁(?!的)",  # Article 17a
    "聋哑或盲人": "又聋又哑|[系是为属](?:一名)?(?:聋哑|盲人(?!按摩))",  # Article 19
    "从犯": f"{_IS}(?:本案的?|共同犯罪中?的?)?从犯|从犯情节|犯罪中[^，]{{0,4}}起到?了?(?:次要|辅助)",  # Article 27
    "犯罪未遂": f"{_IS}(?:犯罪)?未遂|犯罪未遂",  # Article 23
    "自首": f"{_IS}自首|自首(?:情节|表现)|投案自首",  # Article 67, paragraph 1
    "坦白": f"{_IS}坦白|坦白情节",  # Article 67, paragraph 3
    "立功": f"{_IS}(?:重大|一般)?立功|立功(?:表现|情节|行为)",  # Article 68
    "累犯": f"{_IS}累犯|累犯情节",  # Article 65
}
_CUES = {
    "came_forward": f"""
        投案 | 自首
        | (?:主动|自动|自行|自己)[^，。；]{{0,4}}[到至向往][^，。；]{{0,20}}(?:{_POLICE}|案|[队局所]|纪委|交代)
    """,
    "came_when_called": """
        (?:电话[^，。；]{0,4}(?:通知|传唤|联系)|[经接][^，。；]{0,12}通知)                 # 经民警电话通知
        [^，。；]{0,24}?(?:，[^，。；]{0,30}?)?(?:[到归]案|接受|[到至往][^，。；]{0,12}[所局队关])
    """,
    "waited_for_police": """
        (?:现场|原地|家中|医院)[^，。；]{0,4}等[候待] | 等[候待][^，。；]{0,4}(?:警|公安|处理)
        | 明知[^，。；]{0,6}报[警案]
    """,
    "called_police": "(?:主动|拨打)[^，。；]{0,8}(?:报警|报案|110)",
    "told_unknown_crime": "尚未[^，。；]{0,6}(?:掌握|发觉)|未掌握|主动(?:如实)?(?:交[代待]|供述)",
    "summoned": "传唤",
    "arrested": "抓获|查获|抓捕归案|扭送|被抓|捉获|挡获",
    "confessed": "如实[^，。；]{0,8}?(?:供述|供认|交[代待]|陈述)|供认不讳|坦白",
    "pleaded_guilty": "认罪|(?:无|没有|不持)异议",
    "retracted": "翻供|拒不(?:供|交[代待]|认罪|承认)|否认",
    "helped_arrest": f"""
        (?:协助|配合|带领|帮助)(?:{_POLICE}[^。；]{{0,30}}?|[^，。；]{{0,4}})(?:抓[获捕]|捉获)
        | (?:协助|配合|带领)下[^。；]{{0,30}}?抓获
    """,
    "informed": "检举|揭发|立功|提供[^，。；]{0,12}线索",
    "persuaded": "劝[^。；]{0,20}?(?:投案|自首|到案|归案)",
    "failed": "未遂|[未没][能有]?得[逞手]",
    "fell_short": "未果|未能?成功|未成(?!年)|意志以外|未及|[未没][能有]?(?:插入|骗[得到取成]|[窃劫抢][得到]|[获理]赔)",
    "unsold": "(?:未能?|没有)(?:来得及)?(?:销售|售出|出售|卖出|交付|支付)|待售",
    "gave_up": "中止|[主自]动放弃",
    "principal": f"{_IS}(?:本案的?)?主犯",
    "led": """
        主要作用 | 首要分子 | 为首 | 实际控制 | 法定代表人 | 出资
        | 纠集 | 指使 | 组织 | 雇[佣用请] | 安排 | 提议 | 召集 | 邀[约集] | 招[聘募] | 授意
    """,
    "followed": """
        受[^，。；]{0,10}(?:指使|安排|雇|邀|委托|指派) | 被[^，。；]{0,8}(?:雇|纠集|邀|招|聘)
        | (?:指使|安排|授意|带领)下 | 应聘
    """,
    "assisted": "从犯|次要作用|帮助|协助|帮忙|[望放把]风|放哨|接应|接送|看场|介绍|明知",
    "paid_wages": "工资|报酬|好处费|提成|业务员|员工",
    "minor": "未满(?:十[六八]|1[68])周?岁|未成年",
    "deaf": "聋哑|手语|哑语",
}
_RECORD_CUES = ("prior_conviction", "served_prison", "released_lately", "sentenced_lately")
CUES = (*_CUES, *_RECORD_CUES)
PATTERNS = {name: re.compile(pattern, re.VERBOSE) for name, pattern in (_NAMES | _CUES).items()}
# These are about whoever their clause names, even after them: 民警抓获王某, 电话通知王某到案.
_WHOEVER_IS_NAMED = ("arrested", "summoned", "came_when_called")
_WAYS_TO_SURRENDER = {"came_forward", "came_when_called", "waited_for_police", "told_unknown_crime"}

_NEGATION = re.compile(
    r"""
    (?: 不(?![仅但同久法讳明满]|影响) | 未(?!成年|遂|得逞|满|被|受|经|掌握|发觉|逃|离|反抗|抗拒)  # 未能如实供述
      | 没有(?!逃|离|反抗|抗拒|拒) | 无(?!异议|前科|视|期|拒|抗|反抗|逃) | 并非 | 而非 | 非(?=主动|自动|$) | 拒绝 | 难以
    )(?:案发后|(?![但而后并])[^，；。]){0,14}$  # Up to where another act starts.
    """,
    re.VERBOSE,
)
_NEGATION_AFTER = re.compile("[^，；。]{0,10}?(?:不能?成立|不予(?:认定|采|支持)|不能认定|不属实|不符|无法查[证实])")
_ONLY_MEANT = re.compile("(?:是否|能否|准备|打算|欲|劝说?其|要求其|敦促|我)[^，；。]{0,8}$")  # Neither done nor denied.
_LOOK_BEHIND = 18  # Characters that the two patterns above can need.
_PLEA = re.compile("辩称|辩解|辩护|提出|自称|认为")
_FINDING = re.compile("经查|经审|本院")
_SOMEONE_ELSE = re.compile("被害人|受害人|证人|同案|另案|已判|在逃|其[父母妻夫子女兄弟姐妹]")
_ARREST = re.compile("[投到归]案|自首|抓获|传唤|供述|供认|交[代待]|坦白|认罪|异议|报警|等[候待]|接受(?:调查|讯问|询问)")
_PROCEEDINGS = re.compile(f"{_ARREST.pattern}|鉴定|退[赃缴还赔]|赔偿|谅解|拘留|逮捕|取保|立案|出生|释放")
_SENTENCE = re.compile("[^。！？\n]+")
_CLAUSE = re.compile("[^，；：]+")
_DATED_EVENT = re.compile("[^，；。]{0,80}(?:，[^，；。]{0,80})?")  # From a date to the end of the next clause.
_A_DEFENDANT = re.compile(rf"{DEFENDANT}|被告|[二两三四五六七八九十\d]人")
_NO_VERB_YET = re.compile(rf"{DEFENDANT}(?:分别)?于[\d同年月日时许]+$")  # 王某于5月1日，李某于6月2日投案
_MENTIONS = re.compile(DEFENDANTS)


@dataclasses.dataclass
class Signs:
    """What a fact shows of one defendant."""

    stated: set[str] = dataclasses.field(default_factory=set)  # Circumstances that it names as theirs.
    denied: set[str] = dataclasses.field(default_factory=set)  # Circumstances that it rules out.
    cues: set[str] = dataclasses.field(default_factory=set)  # Of `CUES`.
    arrest: list[str] = dataclasses.field(default_factory=list)  # Clauses on their arrest and plea. A defendant is 某.
    last_year: int | None = None  # Of the case's offences.


class _Match(NamedTuple):
    """Where the fact has a circumstance's name, or a cue."""

    start: int
    end: int
    name: str


def read_circumstances(case: Case) -> list[Signs]:
    """One for each of the case's defendants."""
    return _FactReader(marked(case.fact, case.names), len(case.names)).read()


@memoized
def _matches_in(sentence: str) -> tuple[_Match, ...]:
    matches = (
        _Match(*found.span(), name) for name, pattern in PATTERNS.items() for found in pattern.finditer(sentence)
    )
    return tuple(sorted(matches))


@memoized
def _offence_months(sentence: str) -> frozenset[int]:
    """Its dates, but for those of earlier convictions and of the proceedings."""
    record, months = RECORD.search(sentence), set()
    for start, date in dates_in(sentence):
        event = _DATED_EVENT.match(sentence, start)
        is_in_record = record and record.start() < start
        if event and not (is_in_record or RECORD.search(event[0]) or _PROCEEDINGS.search(event[0])):
            months.add(date)
    return frozenset(months)


class _FactReader:
    """Reads clause by clause. A clause that names nobody is about whoever was named last."""

    def __init__(self, fact: str, defendants: int) -> None:
        self._fact = fact
        self._matches = collections.deque(
            _Match(sentence.start() + start, sentence.start() + end, name)
            for sentence in re.finditer("[^。]+", fact)  # No sign reaches over a full stop.
            for start, end, name in _matches_in(sentence[0])
        )
        self._signs = [Signs() for _ in range(defendants)]
        self._negated_cues: list[set[str]] = [set() for _ in range(defendants)]
        self._records = [""] * defendants
        self._offences: set[int] = set()  # Their months.
        self._subjects = Subjects(defendants)
        self._is_about_others = False
        self._waiting: tuple[int, ...] = ()  # Subjects whose verb is still to come.

    def read(self) -> list[Signs]:
        for sentence in _SENTENCE.finditer(self._fact):
            self._read_sentence(sentence)
        for signs, negated, record in zip(self._signs, self._negated_cues, self._records, strict=True):
            signs.cues |= self._record_cues(record)
            signs.last_year = max(self._offences) // 12 if self._offences else None
            if "came_forward" in negated and not signs.cues & _WAYS_TO_SURRENDER:
                signs.denied.add("自首")
            if "confessed" in negated and "confessed" not in signs.cues:
                signs.denied |= {"自首", "坦白"} - signs.stated  # Surrender takes a true account too.
            if "principal" in signs.cues and "从犯" not in signs.stated:
                signs.denied.add("从犯")
            signs.stated -= signs.denied
        return self._signs

    def _read_sentence(self, sentence: re.Match[str]) -> None:
        record, is_plea = RECORD.search(sentence[0]), False
        self._is_about_others = False
        self._offences |= _offence_months(sentence[0])
        for clause in _CLAUSE.finditer(self._fact, *sentence.span()):
            is_plea = bool(is_plea or _PLEA.search(clause[0])) and not _FINDING.match(clause[0])
            self._read_clause(clause, is_plea)
            if record:
                for defendant in self._about():
                    self._records[defendant] += self._fact[clause.start() : clause.end() + 1]
            if _ARREST.search(clause[0]):
                for defendant in defendants_in(clause[0]) or self._about():
                    self._signs[defendant].arrest.append(_MENTIONS.sub("某", clause[0]))
            self._waiting = self._about() if _NO_VERB_YET.search(clause[0]) else ()

    def _read_clause(self, clause: re.Match[str], is_plea: bool) -> None:
        self._is_about_others |= bool(_SOMEONE_ELSE.match(clause[0]))
        position = 0
        while self._matches and self._matches[0].start < clause.end():
            found = self._matches.popleft()
            self._follow_subject(clause[0], position, position := max(found.start - clause.start(), 0))
            self._note(found, clause[0], is_plea)
        self._follow_subject(clause[0], position, len(clause[0]))

    def _follow_subject(self, clause: str, start: int, end: int) -> None:
        if _A_DEFENDANT.search(clause, start, end):
            self._subjects.read(clause, start, end)
            self._is_about_others = False

    def _about(self) -> tuple[int, ...]:
        return () if self._is_about_others else tuple({*self._waiting, *self._subjects.defendants})

    def _note(self, found: _Match, clause: str, is_plea: bool) -> None:
        before = self._fact[max(found.start - _LOOK_BEHIND, 0) : found.start]
        if _ONLY_MEANT.search(before):
            return
        is_negated = _NEGATION.search(before) or _NEGATION_AFTER.match(self._fact, found.end)
        named: tuple[int, ...] = ()
        if found.name in _WHOEVER_IS_NAMED:
            named = defendants_in(self._fact[found.start : found.end]) or defendants_in(clause)
        for defendant in named or self._about():
            signs = self._signs[defendant]
            if found.name in _CUES:
                (self._negated_cues[defendant] if is_negated else signs.cues).add(found.name)
            elif self._subjects.certain and (is_negated or not is_plea):  # A party's claim is no finding.
                (signs.denied if is_negated else signs.stated).add(found.name)

    def _record_cues(self, record: str) -> set[str]:
        convictions = convictions_in(record)
        recent = [one for one in convictions if reoffended_in_time(one, self._offences)]
        holds = (
            convictions,
            any(one.is_served_in_prison for one in convictions),
            any(one.released is not None for one in recent),
            any(one.released is None for one in recent),
        )
        return {cue for cue, is_shown in zip(_RECORD_CUES, holds, strict=True) if is_shown}
