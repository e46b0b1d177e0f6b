"""How often the first passage of a charge's evidence is the defendant's own act or their partner's.

It takes models trained with --config.data.dataset=synthetic, since only in synthetic cases is the right passage known.
A partner is anyone who took part in the same offence.
"""

import argparse
import re
import time
from collections.abc import Iterator
from statistics import fmean

import hrn_jax
from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import DefendantPrediction, Span
from hrn_jax.datasets.synthetic import synthetic_cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="work directories or exports")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", default="test", help="of the cases; the default gives the test split")
    parser.add_argument("--decision", choices=["greedy", "probability"], help="for HRN")
    flags = parser.parse_args()
    cases = list(synthetic_cases(flags.cases, flags.seed))
    for path in flags.models:
        model = hrn_jax.load(path, decision=flags.decision)
        list(model.predict_many(cases))  # It compiles what these cases need.
        start = time.process_time()
        list(model.predict_many(cases))
        middle = time.process_time()
        predictions = list(model.predict_many(cases, explain=True))
        cost = (time.process_time() - middle) / (middle - start)
        answers = [(case, one) for case, own in zip(cases, predictions, strict=True) for one in own.defendants]
        right = fmean(_is_an_act_of_their_offence(case, one, one.evidence["charges"][:1]) for case, one in answers)
        print(f"{path}: {right:.1%} of {len(answers):,} defendants, in {cost:.1f} times the CPU time of predicting")
        if all(one.attention for _, one in answers):
            attended = ((case, one, (max(one.attention, key=lambda pair: pair[1])[0],)) for case, one in answers)
            print(f"  the most attended sentence: {fmean(_is_an_act_of_their_offence(*one) for one in attended):.1%}")


def _is_an_act_of_their_offence(case: Case, defendant: DefendantPrediction, first: tuple[Span, ...]) -> bool:
    """The passage must hold the act and lie within its sentence. Having no passage is a miss."""
    return any(
        start <= act_start and end == act_end and "。" not in case.fact[start:act_start]
        for start, end in first
        for act_start, act_end in _acts(case, defendant.name)
    )


def _acts(case: Case, name: str) -> Iterator[Span]:
    """A case's offences have different charges, and only the sentence of an act says 被告人."""
    charges = {one.name: one.judgment.charges for one in case.defendants}
    for partner in (other for other in charges if charges[other] == charges[name]):
        yield from (act.span() for act in re.finditer(f"被告人{partner}[^。]+。", case.fact))


if __name__ == "__main__":
    main()
