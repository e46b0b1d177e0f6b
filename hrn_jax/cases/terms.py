"""A term of penalty: its kind, its length and its class."""

import bisect
import dataclasses

import cn2an

TERM_CLASSES = 11
LONGEST_OF_EACH_CLASS = (0, 6, 9, 12, 24, 36, 60, 84, 120, 240)  # In months, from class 10 to class 1.
_WORDS = {
    "imprisonment": "有期徒刑",
    "detention": "拘役",
    "surveillance": "管制",
    "life": "无期徒刑",
    "death": "死刑",
    "none": "免予刑事处罚",
}


@dataclasses.dataclass(frozen=True)
class Term:
    """A sentence's kind and length."""

    kind: str  # imprisonment, detention, surveillance, life, death or none
    months: int | None  # None for life and death, 0 for none

    @property
    def term_class(self) -> int:
        return 0 if self.months is None else 10 - bisect.bisect_left(LONGEST_OF_EACH_CLASS, self.months)

    @property
    def text(self) -> str:
        """The term as a court would write it, such as 有期徒刑一年六个月."""
        years, months = divmod(self.months or 0, 12)
        length = "".join(cn2an.an2cn(count) + unit for count, unit in ((years, "年"), (months, "个月")) if count)
        return _WORDS[self.kind] + length
