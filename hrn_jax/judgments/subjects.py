"""Whom a clause of the reasoning is about: one defendant, a list of them, "both defendants" or "the others"."""

import re
from collections.abc import Sequence

_COUNTS = {word: count for count, word in enumerate("二三四五六七八九十", 2)} | {"两": 2, "俩": 2}
_GROUP = r"""
    (?P<others>其[余他它][^，]{0,3}被告人?)                                     # 其余被告人
    | (?P<count>[二两三四五六七八九十]+|\d+)(?:[名位个]?被告人?|人(?=[均系都在到归案犯能如的自主具有]))  # 二被告人
    | (?P<all>(?:各|全体|全部|所有|众|[上前]述|以上)(?:名|位)?被告人?)(?![^，]?的辩护)
"""
# 王某协助抓获李某，构成立功 is about 王某.
_OBJECT = re.compile(
    "(?:[被受向给为同与较比系经由将]|提供|抓获|抓捕|协助|帮助|检举|举报|揭发|规劝|劝说|指使|安排|纠集|雇佣|听从|明知|跟随|配合|伙同"
    "|相对于?|[小轻次低大]于|按照?|供述了?|供出|同案[犯人]?|带领|陪同|邀约|在|抓获了)(?:同案|本案)?(?:被告人|犯|人)?$"
)


class Subjects:
    """Follows the subject through a text. Until someone is named it is every defendant."""

    def __init__(self, names: Sequence[str]) -> None:
        self._everyone = tuple(names)
        self._name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        one = f"(?:{self._name})(?![某甲乙丙丁])"
        self._pattern = re.compile(
            f"(?P<list>{one}(?:(?:[、和及与]|以及)(?:被告人)?{one})*)等?(?:[\\d二两三四五六七八九十]+[名位]?(?:被告)?人)?"
            f"|{_GROUP}",
            re.VERBOSE,
        )
        self._last_list: tuple[str, ...] = ()
        self.names = self._everyone
        self.certain = True

    def read(self, clause: str, start: int, end: int) -> None:
        if len(self._everyone) == 1:
            return
        for found in self._pattern.finditer(clause, start, end):
            if _OBJECT.search(clause, max(found.start() - 10, 0), found.start()):
                continue
            self.names, self.certain = self._meant(found, clause)

    def _meant(self, found: re.Match[str], clause: str) -> tuple[tuple[str, ...], bool]:
        if found["list"]:
            named = tuple(re.findall(self._name, found["list"]))
            self._last_list = named
            if re.search("除了?(?:被告人)?$", clause[: found.start()]):
                return self._others(), True
            return named, True
        if found["others"] or (re.search("除.*外", found.string) and found["all"]):
            return self._others(), True
        if found["all"]:
            return self._everyone, True
        count = int(found["count"]) if found["count"].isdigit() else _COUNTS.get(found["count"], len(self._everyone))
        if count == len(self._everyone):
            return self._everyone, True
        return (self._last_list, True) if count == len(self._last_list) else (self._everyone, False)

    def _others(self) -> tuple[str, ...]:
        return tuple(name for name in self._everyone if name not in self._last_list)
