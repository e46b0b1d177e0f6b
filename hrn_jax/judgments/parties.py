"""The defendants that a document's header lists, each with a prior record and nothing else about them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hrn_jax.judgments.leaks import CLAUSE_END, PERSONAL, PUNISHED
from hrn_jax.judgments.passages import DATE, Passage, joined

_DEFENDANT = re.compile(
    r"""
    (?:^|(?<=律师)|(?<=检察院)|(?<=分院)|(?<=[号书）\n；])|附带民事诉讼被告人[暨（]|，(?=被告人\w{2,4}，[男女]))(?:\d{1,2}[、.])?
    (?:上诉人（)?(?:原审)?(?P<role>被告人)）?(?:（[^（）]{2,20}）|[暨、及](?:刑事)?附带民事(?:公益)?(?:诉讼)?被告人?)?
    (?:姓名|自报)?：?
    (?P<name>[^，。；：（、\n]（\w）\w{1,2}|[^，。；：（、\n]{2,24}?)
    (?=[，。；（\n]|[男女][，。\d]|曾?因|曾用名|现[在已被羁押于住因]|于?(?:19|20)\d\d年|$)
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


class Party(NamedTuple):
    """A person accused. Companies, which get no term, are not parties here."""

    name: Passage
    record: Passage  # Empty if there is none.


def parties_in(header: Sequence[Passage]) -> list[Party]:
    """A name is listed twice only if two people bear it."""
    entries: list[tuple[Passage, Passage, list[Passage]]] = []
    particulars: list[Passage] = []
    for sentence in header:
        found = _DEFENDANT.search(sentence.text)
        if found and not _goes_on(found, [name.text for _, name, _ in entries]):
            particulars = [sentence[found.end() :]]
            role = sentence[found.start("role") : found.end("role")]
            name = sentence[found.start("name") : found.end("name")].replace(re.compile("（.）"))  # 木（穆）某
            entries.append((role, name, particulars))
        elif _OTHER_PARTY.match(sentence.text):
            particulars = []
        else:
            particulars.append(sentence[found.end() :] if found else sentence)
    return [Party(name, _record(role, name, particulars)) for role, name, particulars in entries]


def _goes_on(found: re.Match[str], names: Sequence[str]) -> bool:
    """被告人王某曾因… goes on about the last defendant. 被告人王某，男 is another."""
    name, rest = found["name"], found.string[found.end() :]
    is_a_phrase = len(name) > 5 and not re.search("[·•.A-Za-z]", name)
    if is_a_phrase and (name.startswith(tuple(names)) or re.search("[于被因的在已系现均]", name[2:])):
        return True
    return name in names and not re.match("(?:（[^）]*）)?，?(?:[^，]*，)?[男女][，。]", rest)


def _record(role: Passage, name: Passage, particulars: Sequence[Passage]) -> Passage:
    """Only clauses that tell of an offence and its punishment are taken, so no other particular can slip in."""
    events = [part for sentence in particulars for run in _runs(sentence) for part in _up_to_the_punishment(run)]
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
        if belongs and not (is_this_case or PERSONAL.search(text) or re.search("现[在于]|建议|指控|累犯", text)):
            run.append(clause)
        else:
            yield run
            run = []
        before = text
    yield run


def _up_to_the_punishment(event: Sequence[Passage]) -> list[Passage]:
    """Whatever trails after the last punishment begins the account of this case."""
    said = joined(event).text
    # A sentence for no named offence may be this case's own, from before a retrial.
    if not PUNISHED.search(said) or ("判处" in said and not re.search("因|罪", said)):
        return []
    last = max(
        i for i, clause in enumerate(event) if PUNISHED.search(clause.text) or _PART_OF_A_RECORD.search(clause.text)
    )
    return [joined(event[: last + 1]).replace(re.compile("[，；：。\n]$")), Passage("。", "。")]
