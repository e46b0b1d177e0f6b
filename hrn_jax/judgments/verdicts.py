"""Each defendant's charges and combined term, from the words after 判决如下."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hrn_jax.cases.terms import Term
from hrn_jax.cases.written_terms import read_term
from hrn_jax.errors import UserError
from hrn_jax.formats.fields import read_charges
from hrn_jax.law.statute import find_charge
from hrn_jax.text.subjects import DEFENDANTS, defendants_in, marked

_ASIDE = re.compile("（(?!边）)[^（）]*）|“[^“”]*”")  # 偷越国（边）境罪 keeps its brackets.
_ACQUITTAL = re.compile("(?:被告人|宣告)[^，。；]{0,24}(?:无罪|不负刑事责任)")
_CONVICTED = re.compile(
    rf"""
    (?: (?:被告人：?)?(?P<listed>{DEFENDANTS})                  # 被告人王某、李某
      | 被告(?:人|单位)?：?[^，。；：]{{2,40}}?                  # A company, or a person whom the header lacks.
    )，?[均各]?(?=犯(?!罪(?![^，。]{{2,20}}罪，?判处)))          # 犯盗窃罪, but not 犯罪所得
    """,
    re.VERBOSE,
)
_PERSON = re.compile("被告人：?(?!.*(?:公司|厂|的|所))\\w{2,4}")
_CHARGES = re.compile(
    r"""
    (?:犯有?|构成|(?<=[；，。]))
    (?P<charges>[^，。；：犯](?:(?!判处)[^，。；：]){1,60}?(?<!犯)罪|帮助信息网络犯罪活动罪)罪?
    (?=[，；：、]?(?:依法|分别|各|均|被)?(?:判处|判决|判|处|单处|免[予于除]|有期徒刑|拘役|管制|无期徒刑|死刑))
    """,
    re.VERBOSE,
)
_EARLIER_CASE = re.compile(
    "撤销|原判|原犯|前罪|前犯|原因犯|曾因|加上|连同|与.{0,30}(?:判决|所判|判处|犯)|判决书?[中对所]"
    "|(?:^|，)(?:[与同和合加原前]|并[与同和]|其[原前]|此前)[^，]*$"
)
_COMBINED = re.compile(
    "(?:决定|合并|并罚，?应?)(?:对其|合并)?(?:执行|判处)|决定(?=有期)|[，；]执行(?=有期|无期|死刑|拘役)"
)
_IN_A_PENALTY = "(?:(?![一二三四五六七八九十]、|责令|追缴|扣押|违法所得|被告|如不服)[^，。；\n])"
_PENALTY = re.compile(
    f"(?:刑期)?[，：、]?{_IN_A_PENALTY}*?(?:徒刑|拘役|管制|死刑|罚金|处[罚分]|剥夺|年|月){_IN_A_PENALTY}*"
    "(?:(?<=死刑)，缓[期刑][二两2]年(?:执行)?)?"
)
_SENTENCE_DATES = re.compile("(?:管制|拘役|缓刑考验)?(?:刑期|期限?)[，：]?[从自].*?(?:止|。|$)")
# Courts drop the 犯 or the 罪 of 被告人王某犯盗窃罪，判处…, or put it another way.
_LOOSE_CONVICTION = re.compile(
    rf"""
    (?P<who>{DEFENDANTS}|；) ，?(?:的行为)?已?(?:构成|因?犯有?|因|以)?(?P<charge>[^，。；：]{{2,40}}?)罪?
    (?=，?(?:被|依法)?(?:判处|单处|免[予于除]))
    """,
    re.VERBOSE,
)
_CHARGE_FIRST = re.compile(rf"以(?P<charge>[^，。；：]{{2,40}}罪)，?判处(?:被告人)?(?P<who>{DEFENDANTS})")


class Sentence(NamedTuple):
    """What the verdict gives one defendant."""

    charges: tuple[str, ...]
    term: Term | None  # None if it cannot be read.


def sentences_in(verdict: str, names: Sequence[str]) -> list[Sentence]:
    """Raises a UserError unless the verdict convicts just these people."""
    verdict = _ASIDE.sub("", _ASIDE.sub("", marked(verdict, names)))  # Twice, for brackets within brackets.
    verdict = _in_the_usual_words(_SENTENCE_DATES.sub("", verdict))
    if _ACQUITTAL.search(verdict):
        raise UserError("a defendant is acquitted")
    starts = [found for found in _CONVICTED.finditer(verdict) if not _is_quoted(verdict, found.start())]
    words = [""] * len(names)
    for found, end in zip(starts, [*(start.start() for start in starts[1:]), len(verdict)], strict=False):
        for defendant in defendants_in(found["listed"] or ""):
            words[defendant] += verdict[found.end() : end]
    sentences = [Sentence(_charges(ruling), _term(ruling)) for ruling in words]
    if any(_PERSON.fullmatch(found[0]) for found in starts) or not all(sentence.charges for sentence in sentences):
        raise UserError("the header and the verdict do not name the same defendants")
    return sentences


def _in_the_usual_words(verdict: str) -> str:
    def reworded(found: re.Match[str]) -> str:
        return f"{found['who']}犯{found['charge']}罪" if find_charge(found["charge"] + "罪") else found[0]

    return _LOOSE_CONVICTION.sub(reworded, _CHARGE_FIRST.sub(r"。被告人\g<who>犯\g<charge>，判处", verdict))


def _is_quoted(verdict: str, start: int) -> bool:
    """撤销某判决对被告人王某犯盗窃罪宣告的缓刑 tells of an earlier case."""
    before = re.split("[。；\n]", verdict[max(start - 120, 0) : start])[-1]
    return "撤销" in before and not re.search("(?:缓刑|假释|部分|裁定)[^，]{0,8}，$", before)


def _charges(ruling: str) -> tuple[str, ...]:
    charges = []
    for found in _CHARGES.finditer(_COMBINED.split(ruling)[0]):
        clause = re.split("[。；]|(?<!即)，(?=犯)", ruling[max(found.start() - 120, 0) : found.end()])[-1]
        if not _EARLIER_CASE.search(clause):
            charges += re.split(
                "(?<=[^犯]罪)[、和及与]犯?", re.sub("^(?:.*[^侵罪]犯|犯)(?!罪)|^罪", "", found["charges"])
            )
    return read_charges([charge for charge in charges if not re.fullmatch("[数两二三四]罪", charge)]) or ()


def _term(ruling: str) -> Term | None:
    combined = list(_COMBINED.finditer(ruling))
    for found in reversed(combined):
        penalty = _PENALTY.match(ruling, found.end())
        if penalty and "罚金" not in penalty[0][:4]:
            kind = "有期徒刑" if re.match("(?:刑期)?为?[\\d一二两三四五六七八九十]", penalty[0]) else ""
            return read_term(kind + penalty[0].removeprefix("刑期").lstrip("，：为"))
    penalties = [_PENALTY.match(ruling, found.end()) for found in _CHARGES.finditer(ruling)]
    words = "；".join(penalty[0].lstrip("，：、") for penalty in penalties if penalty)
    return None if "分别" in words else read_term(words.replace("有期徒刑有期徒刑", "有期徒刑"))
