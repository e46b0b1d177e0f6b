"""How the HRN authors' code reads a term. The published term figures depend on it, faults included."""

import re
from collections.abc import Iterable

import cn2an

from hrn_jax.cases.case import Defendant
from hrn_jax.cases.terms import Term

_NUMBER = "[零一二三四五六七八九十]{1,3}"  # Neither 两 nor digits: 有期徒刑两年 is 0 months.
_FIRST_SENTENCE = re.compile(f"(?:有期徒刑|拘役|管制)(?:({_NUMBER})个?年)?(?:({_NUMBER})个?月)?")


def authors_term_class(written_term: str) -> int | None:
    """None for a term that they leave out of the score."""
    if "死刑" in written_term or "无期徒刑" in written_term:
        return 0
    sentence = _FIRST_SENTENCE.search(written_term)
    if sentence is None:
        return None
    years, months = map(_number, sentence.groups(""))
    return Term("imprisonment", 12 * years + months).term_class


def compare_rules(defendants: Iterable[Defendant]) -> dict[str, int]:
    """On how many gold terms their rule and ours part: in all, and because only one of them gives a class."""
    classes = [
        (one.judgment.term and one.judgment.term.term_class, authors_term_class(one.written_term or ""))
        for one in defendants
    ]
    parted = [both for both in classes if both[0] != both[1]]
    scored = sum(both != (None, None) for both in classes)
    return {"defendants": scored, "differ": len(parted), "scored_by_one": sum(None in both for both in parted)}


def _number(numerals: str) -> int:
    try:
        return int(cn2an.cn2an(numerals.replace("零", "") or "零", "normal"))
    except ValueError:  # A slip of the pen, such as 十十.
        return 0
