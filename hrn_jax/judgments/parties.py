"""The defendants that a document's header lists, each with a prior record and nothing else about them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hrn_jax.cases.names import find_mentions
from hrn_jax.judgments.passages import CLAUSE_END, DATE, Passage, joined
from hrn_jax.judgments.scrubbing import PERSONAL, PUNISHED
from hrn_jax.judgments.sections import Sections

_DEFENDANT = re.compile(
    r"""
    (?:^|(?<=律师)|(?<=检察院)|(?<=分院)|(?<=[号书）\n；])|附带民事诉讼被告人[暨（]
      |[，、](?=被告人：?\w{2,4}，[男女]))(?:\d{1,2}[、.]|第[一二三四五六七八九十])?
    (?:上诉人（|(?:刑事)?附带民事(?:公益)?(?:诉讼)?被告人?[暨兼即、及]|刑事|被告单位[^，。]{0,12}[暨兼即])?(?:原审)?
    (?P<role>被告人|(?P<other_role>被告(?!单位)|犯罪嫌疑人))）?
    (?:（[^（）]{2,20}）|[暨兼即、及](?:刑事)?附带民事(?:公益)?(?:诉讼)?被告人?|[暨兼即](?:诉讼代表人|反诉人))?
    (?:[一二三四五六七八九十\d](?=[：，]))?[：，]?(?:姓名|自报(?:姓名|名)?)?[：，]?
    (?P<name>[^，。；：（、\n]（\w）\w{1,2}|[^，。；：（、\n]{2,24}?)
    (?=[，。；（\n]|[男女](?:[，。\d]|$)|性别|曾?因|曾用名|现[在已被羁押于住因]|于?(?:19|20)\d\d年|$)
    """,
    re.VERBOSE,
)
_OTHER_PARTY = re.compile(
    "(?:指定|委托|指派)?(?:辩护人|(?:法定|诉讼|委托)*代[理表]人|附带民事|被害人|被害单位|被告单位|自诉人|翻译|值班律师)"
)
_THIS_CASE = re.compile(
    "本案|涉嫌|刑事拘留|刑拘|逮捕|取保候审|监视居住|羁押|现押|[抓捉查]获|投案|传唤|留置|现在|看守所"
)
_OFFENCE = re.compile("因(?!本案|涉嫌)|曾[因于被]|犯[^，]{1,30}罪|有前科")
_PART_OF_A_RECORD = re.compile("罚金|罚款|缓刑|剥夺|没收|执行|徒刑|拘役|管制|刑期|考验期|撤销|收监|并罚")
_PRIVATE_ASIDE = re.compile("（[^（）]*(?:出生|日生|住|户籍|身份|本案|涉嫌|羁押)[^（）]*）")
_ONLY_A_DATE = re.compile(f"(?:又|后|分别|先后)?于?{DATE}[\\d月日份、年]*，")
_MASK = re.compile("[某×Xx*Χ]")
_MASKED_DEFENDANT = re.compile(r"被告人([\u4e00-\u9fff][某×Xx*Χ]{1,2})(?![某×Xx*Χ甲乙丙丁\d])")
_CONVICTED = re.compile("被告人：?([^，。；：、（犯]{2,4})犯(?!罪)")


class Party(NamedTuple):
    """A person accused. Companies, which get no term, are not parties here."""

    name: Passage
    record: Passage  # Empty if there is none.


def parties_in(sections: Sections) -> list[Party]:
    """The defendants in the header. A name is listed twice only if two people bear it."""
    rest = joined([*sections.body, *sections.reasoning, sections.verdict]).text
    entries: list[tuple[Passage, Passage, list[Passage]]] = []
    particulars: list[Passage] = []
    for sentence in sections.header:
        found = _DEFENDANT.search(sentence.text)
        if found and found["other_role"] and not _stands_accused(found["name"], rest):
            particulars = []
        elif found and not _is_listed_already(found, [name.text for _, name, _ in entries]):
            particulars = [sentence[found.end() :]]
            role = sentence[found.start("role") : found.end("role")]
            name = sentence[found.start("name") : found.end("name")].replace(re.compile("（.）"))  # 木（穆）某
            entries.append((role, name, particulars))
        elif _OTHER_PARTY.match(sentence.text):
            particulars = []
        else:
            particulars.append(sentence[found.end() :] if found else sentence)
    return [Party(name, _record(role, name, particulars)) for role, name, particulars in entries]


def with_one_spelling(sections: Sections, parties: Sequence[Party]) -> Sections:
    """Puts the header's spelling of each name in place of another, such as 王xx for 王XX, or 王某某 for 王某强."""
    names = [party.name.text for party in parties]
    text = joined([*sections.body, *sections.reasoning, sections.verdict]).text
    convicted = list(dict.fromkeys(_CONVICTED.findall(sections.verdict.text)))
    unconvicted = [party for party in parties if party.name.text not in convicted] if convicted else []
    spellings: dict[str, Passage] = {}
    for other in dict.fromkeys([*convicted, *_MASKED_DEFENDANT.findall(text)]):
        alike = [party for party in parties if _MASK.sub("某", party.name.text) == _MASK.sub("某", other)]
        if not alike and other in convicted:
            alike = [party for party in unconvicted if _may_be_one_name(party.name.text, other)]
        if len(alike) == 1 and other not in names:
            spellings[other] = alike[0].name
    if not spellings:
        return sections
    everyone = [*names, *spellings]

    def respelled(passage: Passage) -> Passage:
        mentions = find_mentions(passage.text, everyone)
        return passage.edited(
            (start, end, spellings[everyone[who]]) for start, end, who in mentions if who >= len(names)
        )

    body, reasoning = ([respelled(sentence) for sentence in part] for part in (sections.body, sections.reasoning))
    return Sections(sections.header, body, reasoning, respelled(sections.verdict))


def _may_be_one_name(first: str, second: str) -> bool:
    """One is a masked form of the other, or they are full names that differ in one character."""
    if abs(len(first) - len(second)) > 1:
        return False
    if _MASK.search(first + second):
        return first[0] == second[0] and (_MASK.sub("", first) in second or _MASK.sub("", second) in first)
    return len(first) == len(second) > 2 and sum(one != other for one, other in zip(first, second, strict=True)) == 1


def _stands_accused(name: str, rest: str) -> bool:
    """Someone whom the header calls 被告 may instead be a company, or only a party to the civil claim."""
    is_a_company = re.search("公司|[厂店社部所]$", name)
    return not is_a_company and bool(
        re.search(f"(?:(?<!诉讼)被告人|嫌疑人){re.escape(name)}|{re.escape(name)}(?:犯|的行为)", rest)
    )


def _is_listed_already(found: re.Match[str], names: Sequence[str]) -> bool:
    """Whether a sentence says more of a defendant who is listed already: 被告人王某曾因…, but not 被告人王某，男."""
    name, rest = found["name"], found.string[found.end() :]
    is_a_phrase = len(name) > 5 and not re.search("[·•.A-Za-z]", name)
    if is_a_phrase and (name.startswith(tuple(names)) or re.search("[于被因的在已系现均]", name[2:])):
        return True
    return name in names and not re.match("(?:（[^）]*）)?，?(?:[^，]*，)?[男女][，。]", rest)


def _record(role: Passage, name: Passage, particulars: Sequence[Passage]) -> Passage:
    """Only clauses that tell of an offence and its punishment are taken, so no other particular can slip in."""
    events: list[Passage] = []
    for sentence in particulars:
        for run in _runs(sentence):
            # A release by itself ends an earlier sentence only if one was just told. Otherwise it is from custody.
            told = joined(run).text
            is_only_a_release = set(PUNISHED.findall(told)) == {"释放"} and not re.search("刑期|执行完毕|服刑|罪", told)
            if not is_only_a_release or (events and not _THIS_CASE.search(sentence.text)):
                events += _up_to_the_punishment(run)
    return joined([role, name, *events]) if events else Passage("", "")


def _runs(sentence: Passage) -> Iterator[list[Passage]]:
    """Runs of neighbouring clauses that can belong to a record."""
    run: list[Passage] = []
    is_this_case, before = False, ""
    for clause in sentence.replace(_PRIVATE_ASIDE).split_after(CLAUSE_END):
        text = clause.text
        is_a_date = _ONLY_A_DATE.fullmatch(text) and not re.search("[男女族]，", before)  # And not of birth.
        is_new = _OFFENCE.search(text) or (is_a_date and before.endswith("；"))
        is_this_case = bool(re.search("本案|涉嫌", text)) or (is_this_case and not is_new)
        is_a_part = is_new or is_a_date or (run and _PART_OF_A_RECORD.search(text))
        belongs = PUNISHED.search(text) or (is_a_part and not _THIS_CASE.search(text))
        if belongs and not (
            is_this_case or PERSONAL.search(text) or re.search("出生|身份证?号|户籍|住址|现[在于]|建议|指控|累犯", text)
        ):
            run.append(clause)
        else:
            yield run
            run = []
        before = text
    yield run


def _up_to_the_punishment(event: Sequence[Passage]) -> list[Passage]:
    """The clauses up to the last punishment. Those after it begin the account of this case."""
    said = joined(event).text
    # A sentence for no named offence may be this case's own, from before a retrial.
    if not PUNISHED.search(said) or ("判处" in said and not re.search("因|罪", said)):
        return []
    last = max(
        i for i, clause in enumerate(event) if PUNISHED.search(clause.text) or _PART_OF_A_RECORD.search(clause.text)
    )
    return [joined(event[: last + 1]).replace(re.compile("[，；：。\n]$")), Passage("。", "。")]
