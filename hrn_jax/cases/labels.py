"""The labels that a corpus uses, and MultiLJP's fixed lists."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any, Self

from hrn_jax.cases.case import CIRCUMSTANCES, KINDS, Case, Judgment
from hrn_jax.cases.terms import Term

_DRUG_DEALING = "走私、贩卖、运输、制造毒品罪"
_DRUG_HIDING = "窝藏、转移毒品罪"
_MERGED_CHARGES = {
    _DRUG_DEALING: re.compile("(?:(?:走私|贩卖|运输|制造)[、,，]?)+毒品罪"),
    _DRUG_HIDING: re.compile("(?:(?:窝藏|转移)[、,，]?)+毒品罪"),
}

MULTILJP_ARTICLES = (
    *("193", "198", "224", "232", "234", "238", "264", "266", "274", "277", "279"),
    *("292", "293", "303", "345", "347", "348", "349", "382", "385", "388", "389"),
)
MULTILJP_CHARGES = (
    *("诈骗罪", "合同诈骗罪", "保险诈骗罪", "贷款诈骗罪", "招摇撞骗罪", "盗窃罪", "盗伐林木罪", "故意伤害罪"),
    *("寻衅滋事罪", "聚众斗殴罪", "故意杀人罪", "赌博罪", "开设赌场罪", "受贿罪", "行贿罪", "贪污罪"),
    *("妨害公务罪", "非法拘禁罪", "敲诈勒索罪", "非法持有毒品罪", "包庇毒品犯罪分子罪", _DRUG_DEALING, _DRUG_HIDING),
)


def restrict_to_multiljp(judgment: Judgment) -> Judgment:
    """Merges the drug charges and drops what is outside MultiLJP's lists. A kind with nothing left is unlabelled."""
    charges = dict.fromkeys(map(_merged, judgment.charges or ()))
    return dataclasses.replace(
        judgment,
        articles=tuple(article for article in judgment.articles or () if article in MULTILJP_ARTICLES) or None,
        charges=tuple(charge for charge in charges if charge in MULTILJP_CHARGES) or None,
    )


def _merged(charge: str) -> str:
    return next((merged for merged, pattern in _MERGED_CHARGES.items() if pattern.fullmatch(charge)), charge)


@dataclasses.dataclass(frozen=True)
class Labels:
    """Every label that occurs in some cases, in an order that does not depend on the order of the cases."""

    kinds: tuple[str, ...] = ()
    circumstances: tuple[str, ...] = ()
    articles: tuple[str, ...] = ()
    charges: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()

    @staticmethod
    def of(cases: Iterable[Case]) -> "Labels":
        seen = SeenLabels()
        for case in cases:
            seen.add(case)
        return seen.labels()

    def to_json(self) -> dict[str, Any]:
        lists = {name: list(getattr(self, name)) for name in ("kinds", "circumstances", "articles", "charges")}
        return lists | {"terms": [dataclasses.asdict(term) for term in self.terms]}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        lists = (tuple(value[name]) for name in ("kinds", "circumstances", "articles", "charges"))
        kinds, circumstances, articles, charges = lists
        return cls(kinds, circumstances, articles, charges, tuple(Term(**term) for term in value["terms"]))


class SeenLabels:
    """Collects the labels of cases that are added one at a time."""

    def __init__(self) -> None:
        self._seen: dict[str, set[Any]] = {}

    def add(self, case: Case) -> None:
        if case.relationships is not None:
            self._seen.setdefault("relationships", set())
        for defendant in case.defendants:
            for kind, labels in vars(defendant.judgment).items():
                if labels is not None:
                    self._seen.setdefault(kind, set()).update([labels] if kind == "term" else labels)

    def labels(self) -> Labels:
        return Labels(
            kinds=tuple(kind for kind in KINDS if kind in self._seen),
            circumstances=tuple(sorted(self._seen.get("circumstances", ()), key=CIRCUMSTANCES.index)),
            articles=tuple(sorted(self._seen.get("articles", ()), key=article_order)),
            charges=tuple(sorted(self._seen.get("charges", ()))),
            terms=tuple(sorted(self._seen.get("term", ()), key=lambda term: (term.kind, term.months or 0))),
        )


def article_order(article: str) -> tuple[int, str]:
    """Sorts 67 before 133, and 133 before 133之一."""
    return len(article.partition("之")[0]), article
