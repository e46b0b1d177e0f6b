"""Each defendant's charges, from a verdict or from a prosecutor's opinion, with their articles and the term."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from hrn_jax.cases.terms import Term
from hrn_jax.cases.written_labels import read_article
from hrn_jax.cases.written_terms import read_term
from hrn_jax.errors import UserError
from hrn_jax.formats.fields import read_charges
from hrn_jax.judgments.scrubbing import charges_named
from hrn_jax.law.statute import find_charge
from hrn_jax.text.subjects import DEFENDANT, DEFENDANTS, Subjects, defendants_in, marked

# A verdict.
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

# A prosecutor's opinion.
_CLAUSE = re.compile("[^，；。：\n]+")
_BRINGS_A_CHARGE = re.compile(f"追究|构成|定罪|论处|(?:应当?|分别|均)以|{DEFENDANT}犯")
_NOT_THIS_CHARGE = re.compile("不构成|不应当?以|不予|不以|曾|因犯|前罪|被判处|辩")
# Only those who open a clause are its subject. Others come up as the people whom they helped.
_SUBJECT = re.compile(rf"(?:.{{0,12}}认为|其中|且)?(?:被告人)?({DEFENDANTS}(?:伙同(?:被告人)?{DEFENDANTS})?)")
_SOMEONE = re.compile(f"{DEFENDANT}|被告人|[二两三四五六七八九]人的?行为")
_ON_A_CIRCUMSTANCE = re.compile("[系是属](?:共同犯罪|[主从累]犯|自首|坦白|立功)")

Group = tuple[int, ...]  # Defendants whom a clause is about.

# The articles that are cited.
_NUMBER = r"(?:\d{1,3}|[零〇一二两三四五六七八九十百]{1,7})"
_CITATION = re.compile(
    rf"""
      《(?P<law>[^《》]*)》
    | (?<![\d零〇一二两三四五六七八九十百]) (?P<number>{_NUMBER})
        (?: 条(?P<inserted>之[一二三四五六])?
          | (?=(?:[、，]第?{_NUMBER}){{1,6}}条|[之的]?规定|第{_NUMBER}款) )  # 第二百六十四、六十七条, or 条 left out
    """,
    re.VERBOSE,
)
_CRIMINAL_LAW = re.compile("(?!.*(?:关于|解释|修正案|意见)).*刑法")
_SPECIFIC_PROVISIONS = range(102, 452)
# These define a word, set a penalty or point to another article, and name no offence of their own.
_ANCILLARY = ("106", "113", "149", "150", "157", "200", "211", "212", "220", "231", "269", "287", "346", "356", "357")
# These define a second form of an offence: 放火罪 and its like without grave harm, and 受贿罪 through another official.
_SECOND_DEFINITIONS = ("114", "116", "117", "118", "388")


class Sentencing(NamedTuple):
    """What the verdict gives one defendant."""

    charges: tuple[str, ...]
    term: Term | None  # None if it cannot be read.


def convictions_in_verdict(verdict: str, names: Sequence[str]) -> list[Sentencing]:
    """From the words after 判决如下. Raises a UserError unless the verdict convicts just these people."""
    verdict = _ASIDE.sub("", _ASIDE.sub("", marked(verdict, names)))  # Twice, for brackets within brackets.
    verdict = _in_the_usual_words(_SENTENCE_DATES.sub("", verdict))
    if _ACQUITTAL.search(verdict):
        raise UserError("a defendant is acquitted")
    starts = [found for found in _CONVICTED.finditer(verdict) if not _is_quoted(verdict, found.start())]
    words = [""] * len(names)
    for found, end in zip(starts, [*(start.start() for start in starts[1:]), len(verdict)], strict=False):
        for defendant in defendants_in(found["listed"] or ""):
            words[defendant] += verdict[found.end() : end]
    sentences = [Sentencing(_charges_convicted_of(ruling), _combined_term(ruling)) for ruling in words]
    if any(_PERSON.fullmatch(found[0]) for found in starts) or not all(sentence.charges for sentence in sentences):
        raise UserError("the header and the verdict do not name the same defendants")
    return sentences


def _in_the_usual_words(verdict: str) -> str:
    def reworded(found: re.Match[str]) -> str:
        return f"{found['who']}犯{found['charge']}罪" if find_charge(found["charge"] + "罪") else found[0]

    return _LOOSE_CONVICTION.sub(reworded, _CHARGE_FIRST.sub(r"。被告人\g<who>犯\g<charge>，判处", verdict))


def _is_quoted(verdict: str, start: int) -> bool:
    """Whether a conviction is an earlier case's, as in 撤销某判决对被告人王某犯盗窃罪宣告的缓刑."""
    before = re.split("[。；\n]", verdict[max(start - 120, 0) : start])[-1]
    return "撤销" in before and not re.search("(?:缓刑|假释|部分|裁定)[^，]{0,8}，$", before)


def _charges_convicted_of(ruling: str) -> tuple[str, ...]:
    charges = []
    for found in _CHARGES.finditer(_COMBINED.split(ruling)[0]):
        clause = re.split("[。；]|(?<!即)，(?=犯)", ruling[max(found.start() - 120, 0) : found.end()])[-1]
        if not _EARLIER_CASE.search(clause):
            charges += re.split(
                "(?<=[^犯]罪)[、和及与]犯?", re.sub("^(?:.*[^侵罪]犯|犯)(?!罪)|^罪", "", found["charges"])
            )
    return read_charges([charge for charge in charges if not re.fullmatch("[数两二三四]罪", charge)]) or ()


def _combined_term(ruling: str) -> Term | None:
    combined = list(_COMBINED.finditer(ruling))
    for found in reversed(combined):
        penalty = _PENALTY.match(ruling, found.end())
        if penalty and "罚金" not in penalty[0][:4]:
            kind = "有期徒刑" if re.match("(?:刑期)?为?[\\d一二两三四五六七八九十]", penalty[0]) else ""
            return read_term(kind + penalty[0].removeprefix("刑期").lstrip("，：为"))
    penalties = [_PENALTY.match(ruling, found.end()) for found in _CHARGES.finditer(ruling)]
    words = "；".join(penalty[0].lstrip("，：、") for penalty in penalties if penalty)
    return None if "分别" in words else read_term(words.replace("有期徒刑有期徒刑", "有期徒刑"))


def alleged_charges(opinion: str, names: Sequence[str]) -> list[tuple[str, ...] | None]:
    """None for a defendant whose charges the opinion does not settle."""
    charges: list[list[str]] = [[] for _ in names]
    unsettled: set[int] = set()
    for group, own in _charges_by_group(marked(opinion, names), len(names)):
        if own is None:
            unsettled.update(group)
        for defendant in group:
            charges[defendant] += own or []
    return [None if index in unsettled else read_charges(own) for index, own in enumerate(charges)]


def _charges_by_group(opinion: str, defendants: int) -> Iterator[tuple[Group, list[str] | None]]:
    """A clause that brings a charge and names nobody is about those whose conduct has just been described."""
    subjects, latest = Subjects(defendants), [tuple(range(defendants))]
    for sentence in opinion.split("。"):
        described: list[Group] = []
        for clause in _CLAUSE.findall(sentence):
            subjects.read(clause, 0, len(clause))
            subject, brought = _SUBJECT.match(clause), _charges_brought(clause)
            if _SOMEONE.search(clause) and (brought or not defendants_in(clause)):
                described = [defendants_in(clause) or subjects.defendants] if subjects.certain or subject else []
            elif subject and not any(set(defendants_in(subject[1])) <= set(group) for group in described):
                described.append(defendants_in(subject[1]))
            latest = described or latest
            if brought and (_SOMEONE.search(clause) or "被告单位" not in clause):
                yield from _shares(latest, brought, respectively="分别" in clause)
                described = []
            elif _ON_A_CIRCUMSTANCE.search(clause):
                described = []


def _charges_brought(clause: str) -> list[str]:
    if not _BRINGS_A_CHARGE.search(clause) or _NOT_THIS_CHARGE.search(clause):
        return []
    return [clause[start:end] for start, end in charges_named(clause)]


def _shares(groups: Sequence[Group], charges: list[str], *, respectively: bool) -> list[tuple[Group, list[str] | None]]:
    """Each group's part of the charges that one clause brings. None where the clause does not say whose is which."""
    if len(groups) == 1 and respectively and len(groups[0]) > 1 and len(charges) > 1:
        return [(groups[0], None)]  # Each may have one of the charges, or all of them.
    if len(groups) == 1 or len(charges) == 1:
        return [(group, charges) for group in groups]
    if respectively and len(groups) == len(charges):
        return [(group, [charge]) for group, charge in zip(groups, charges, strict=True)]
    return [(group, None) for group in groups]


def cited_articles(text: str) -> set[str]:
    """The articles of the Criminal Law that a text cites. A citation with no title is taken to be of that law."""
    cited: set[str] = set()
    is_criminal_law = True
    for found in _CITATION.finditer(text):
        if found["law"] is not None:
            is_criminal_law = bool(_CRIMINAL_LAW.match(found["law"]))
        elif is_criminal_law or text.endswith(("刑法", "刑法第"), 0, found.start()):
            article = read_article(found["number"] + (found["inserted"] or ""))
            cited.update([article] if article else [])
    return cited


def articles_of_charges(charges: Iterable[str], cited: Collection[str]) -> dict[str, str]:
    """The article that defines each charge, provided that the court cites it or one that sets its penalty.

    A charge that the law does not know, as when it is misspelt, gets the cited offence that is left, if just one is.
    """
    possible = {name: charge.articles if (charge := find_charge(name)) else () for name in charges}
    articles = {}
    for name, own in possible.items():
        if first_cited := next((article for article in own if article in cited), None):
            articles[name] = first_cited if first_cited in _SECOND_DEFINITIONS else own[0]
    unknown = [name for name, own in possible.items() if not own]
    taken = {*_ANCILLARY, *(article for own in possible.values() for article in own)}
    left = [
        article for article in cited if article not in taken and int(article.split("之")[0]) in _SPECIFIC_PROVISIONS
    ]
    if len(unknown) == len(left) == 1:
        articles[unknown[0]] = left[0]
    return articles
