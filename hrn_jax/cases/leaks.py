"""Finds a verdict in a fact, from which a model would learn to copy. A prior conviction is not one."""

import re

from hrn_jax.cases.case import Case
from hrn_jax.cases.characters import folded
from hrn_jax.cases.written_terms import read_term

_SENTENCE = re.compile("[^。\n]+")
_RULING = re.compile("判决如下|判决结果[:：]")
_SENTENCING = re.compile(
    r"""
      (?:判处|处以|判决|决定执行)[^，,；;]{0,15}?(?:有期徒刑|无期徒刑|死刑|拘役|管制|罚金)  # 判处王某拘役
      (?!以上|[^，,；;（(]{1,6}至)                        # but not 有期徒刑以上刑罚, or a proposed 二年至三年
    | 罪[，,](?:免[予于]刑事处罚|单处罚金)
    """,
    re.VERBOSE,
)
_CONVICTING = re.compile("本院认为.*(?:构成|犯)[^，,；;]{2,30}罪")
_ANOTHER_CASE = re.compile(
    r"""
      曾 | 前科 | 原判 | 原审 | 前罪 | 另案 | 同案 | 已[被经判] | 此前 | 之前 | 释放 | 刑满
    | \d{4}年 | [^刑役制]{4}年\w{1,3}月 | 月\w{1,3}日  # 2012年3月，某法院判处…
    | 刑[初终] | 判决书
    | 建议 | [请要]求 | 提出 | 意见 | 公诉 | 可能 | 应当?判处 | 可以?判处  # A proposal is not yet the verdict.
    """,
    re.VERBOSE,
)
# How a prior record is worded, and sometimes a summary of this very case.
_FOR_A_CRIME = re.compile("因[^。]*(?:被|判处)")


def own_verdict(case: Case) -> str | None:
    """The words in which the fact convicts or sentences one of its defendants, if it does."""
    fact, names = folded(case.fact), [folded(name) for name in case.names]
    if not (_SENTENCING.search(fact) or "本院认为" in fact):
        return None
    for sentence in _SENTENCE.finditer(fact):
        found = _SENTENCING.search(sentence[0]) or _CONVICTING.search(sentence[0])
        if not found:
            continue
        lead = sentence[0][: found.end()]
        is_about_them = any(name in lead for name in names) or lead.lstrip().startswith(
            ("判", "本院", "法院", "依法", "最终")
        )
        is_prior = _FOR_A_CRIME.search(lead) and not _matches_labels(sentence[0], case)
        if _RULING.search(lead) or (is_about_them and not is_prior and not _ANOTHER_CASE.search(lead)):
            end = sentence.start() + found.end()
            return case.fact[max(end - 30, sentence.start()) : min(end + 10, sentence.end())]
    return None


def _matches_labels(sentence: str, case: Case) -> bool:
    term = read_term(sentence)
    return any(
        term and term == judgment.term and any(charge in sentence for charge in judgment.charges or ())
        for judgment in (defendant.judgment for defendant in case.defendants)
    )
