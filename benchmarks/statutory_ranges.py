"""How often real sentences fall outside the law's tables, and how fast quantities are read.

The documented figures are for cases from LeCaRD's candidate judgments (Ma et al., SIGIR 2021;
github.com/myx666/LeCaRD), and for the course data in github.com/andyhandsom6/JudgePred.
"""

import argparse
import collections
import time

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.cases.prediction import StatutoryRange
from hrn_jax.cases.terms import Term
from hrn_jax.formats.readers import read_cases
from hrn_jax.law.limits import limits_of
from hrn_jax.law.quantities import read_quantities
from hrn_jax.law.ranges import statutory_range
from hrn_jax.law.statute import find_charge

_HARD_TEXTS = ("1", "一", "王某窃得5000元，", "王某、", "1.王某贩卖冰毒2克。", "系累犯，")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", required=True, nargs="+", help="files of cases with charges and terms")
    parser.add_argument("--list", action="store_true", help="list the sentences that lie above their range")
    flags = parser.parse_args()
    for path in flags.cases:
        _count(path, flags.list)
    for text in _HARD_TEXTS:
        seconds = [_seconds_to_read(text * (characters // len(text))) for characters in (50_000, 200_000)]
        print(f"{text} repeated to 50,000 and 200,000 characters: {seconds[0]:.2f} and {seconds[1]:.2f} s of CPU time")


def _count(path: str, lists: bool) -> None:
    counts = collections.Counter[str]()
    for case in read_cases(path):
        for defendant, quantities in zip(case.defendants, read_quantities(case), strict=True):
            charges, term = defendant.judgment.charges, defendant.judgment.term
            if not (charges and term):
                continue
            law = statutory_range(charges, defendant.judgment.circumstances or (), quantities)
            place = _place(term, law)
            counts.update(["sentences", place])
            counts["unlawful for their charges"] += not limits_of(charges).allows(term)
            counts["with a charge that the table lacks"] += not all(map(find_charge, charges))
            if lists and place == "above the range":
                print(case.id, defendant.name, *charges, term.text, f"is above {law.text} ({law.basis})")
    total = counts.pop("sentences", 0)
    print(f"{path}: {total:,} sentences")
    for name, count in sorted(counts.items()):
        print(f"  {name}: {count:,} ({count / total:.2%})")


def _place(term: Term, law: StatutoryRange) -> str:
    if term.months is None:
        return "within the range" if (law.life if term.kind == "life" else law.death) else "above the range"
    if term.months > law.max_months:
        return "above the range"
    if term.months >= law.min_months:
        return "within the range"
    return "below it, with a ground" if law.may_be_mitigated else "below it, with no labelled ground"


def _seconds_to_read(fact: str) -> float:
    start = time.process_time()
    read_quantities(Case("long", fact, (Defendant("王某"), Defendant("赵某"))))
    return time.process_time() - start


if __name__ == "__main__":
    main()
