"""Reads a term of penalty from a court's words. What is not certain is unreadable, never guessed."""

import functools
import re
import unicodedata
from collections.abc import Sequence

import cn2an

from hrn_jax.cases.terms import Term

HEAVIEST_FIRST = ("death", "life", "imprisonment", "detention", "surveillance", "none")
LONGEST_MONTHS = 1200  # Far above the law's 25 years; more is a date or a slip.

_TIMED_KINDS = {"有期徒刑": "imprisonment", "徒刑": "imprisonment", "拘役": "detention", "管制": "surveillance"}
_PLAIN_CHARACTERS = str.maketrans(
    "壹贰叁肆伍陆柒捌玖拾两兩〇個無處罰執決緩", "一二三四五六七八九十二二零个无处罚执决缓", " \t\r\n:"
)

_DIGIT = "[一二三四五六七八九]"
_NUMERAL = "[\\d一二三四五六七八九十百半]"
_NUMBER = f"(?:\\d{{1,4}}(?:\\.\\d)?|(?:{_DIGIT}百零?)?(?:{_DIGIT}?十{_DIGIT}?|{_DIGIT})|{_DIGIT}百)"
_PART = re.compile(f"({_NUMBER}|半)(?:周?(年)(半(?!个?月))?|个?半?(月)半?|[天日])")
_LENGTH = f"{_PART.pattern}(?:[零又]?{_PART.pattern}){{0,2}}"
_KIND = "有期徒刑|徒刑|拘役|管制"
_PENALTY = re.compile(
    "(?P<death>死刑|死缓)|(?P<life>无期(?:徒刑)?)|(?P<none>免[予于除]?(?:刑事)?处[罚分]|无罪|不负刑事责任)"
    f"|(?P<kind>{_KIND})(?:刑期)?为?(?P<length>{_LENGTH})"
    f"|(?<![零又年刑期至到~.-])(?<!{_NUMERAL})(?P<length_first>{_LENGTH})的?(?P<kind_last>{_KIND})"
    "|(?P<no_length>徒刑|拘役|管制(?!刀))"
)
_COMBINED = re.compile("(?:决定|合并|并罚,?应?)执行(?![^,;。]*罚金[^刑役制]*$)(?:刑期)?为?|决定执行(?=[有无死拘管])")
_VAGUE = re.compile(
    f"不[满足]|[年月](?:以[上下]|左右|多|余)|[年月刑役制],?或|{_NUMERAL}(?:[年月]|个月)?[至到~—–-]{_NUMERAL}+个?[年月](?!\\d)"
)
_LEFT_OVER = re.compile(f"[零又×xX*某?]|{_NUMERAL}|[,、]?[零又]?{_NUMBER}个?月(?!内|缓刑)|[至到~—–-]")
_FINE_ALONE = re.compile("(?<!并)(?<!并处)(?:单处|判处|^处?|,|执行)(?:罚金|剥夺政治权利)")
_ASIDE = re.compile(r"\([^()]*(?:刑期|期限|考验期|缴纳|折抵)[^()]*\)")


@functools.lru_cache(maxsize=1 << 16)
def read_term(text: str) -> Term | None:
    """Probation, fines, loss of rights and odd days do not change a term. A combined sentence overrides its parts."""
    text = _ASIDE.sub("", unicodedata.normalize("NFKC", text).translate(_PLAIN_CHARACTERS))
    *parts, final = _COMBINED.split(text)
    if parts and re.match(_LENGTH + "(?!的?(?:有期|拘役|管制))", final) and "有期徒刑" in text:
        final = "有期徒刑" + final  # 决定执行三年 leaves the kind to its parts.
    if _VAGUE.search(final):
        return None
    terms = [_term(found) for found in _PENALTY.finditer(final)]
    if not terms:
        return Term("none", 0) if _FINE_ALONE.search(final) and not re.search("缓刑|并处|[年月],", final) else None
    return None if None in terms else combined_term([term for term in terms if term])


def combined_term(terms: Sequence[Term]) -> Term | None:
    """The heaviest kind stands for the whole. Two lengths of that kind combine as a court decides, so give None."""
    kind = min((term.kind for term in terms), key=HEAVIEST_FIRST.index)
    heaviest = [term for term in terms if term.kind == kind]
    return None if len(heaviest) > 1 and heaviest[0].months else heaviest[0]


def _term(found: re.Match[str]) -> Term | None:
    if found["death"] or found["life"]:
        return Term("death" if found["death"] else "life", None)
    if found["none"]:
        return Term("none", 0)
    if found["no_length"] or (found["length"] and _LEFT_OVER.match(found.string, found.end())):
        return None
    months = _months(found["length"] or found["length_first"])
    return Term(_TIMED_KINDS[found["kind"] or found["kind_last"]], months) if 0 < months <= LONGEST_MONTHS else None


def _months(length: str) -> int:
    days = 0.0
    for number, years, and_a_half, months in _PART.findall(length):
        count = 0.5 if number == "半" else float(number) if number[0].isdigit() else cn2an.cn2an(number, "normal")
        days += (count + (0.5 if and_a_half else 0)) * (360 if years else 30 if months else 1)
    return round(days) // 30
