"""How a model meets crimes that it never saw, and how many ordinary cases are marked or refused for it.

Written for a model trained on MUD (Wei et al., ACL 2024): github.com/xuqi220/MUD, datasets_anonymized/all.
The other cases can be any labelled file, such as what `extract` makes of LeCaRD's judgments (Ma et al., SIGIR 2021).
"""

import argparse
from collections.abc import Iterable, Sequence
from statistics import fmean

import hrn_jax
from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.formats.readers import read_cases
from hrn_jax.inference.criminal_facts import why_not_criminal
from hrn_jax.inference.familiarity import Familiarity
from hrn_jax.inference.predictor import Predictor, in_chunks
from hrn_jax.scoring.calibration import finished
from hrn_jax.scoring.evaluation import evaluate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a work directory or an export")
    parser.add_argument("--train", required=True, help="the cases that it trained on")
    parser.add_argument("--valid", required=True, help="held-out cases of the same corpus")
    parser.add_argument("--others", nargs="+", required=True, help="case files with charges that it never saw")
    flags = parser.parse_args()
    model, train, valid = hrn_jax.load(flags.model), list(read_cases(flags.train)), list(read_cases(flags.valid))
    familiarity, known = Familiarity.fit(train), set(model.spec.labels.charges)
    if familiarity is None:
        parser.error(f"{flags.train} has too few cases.")

    before, after = _before_and_after(model, familiarity, valid)
    errors = [evaluate(valid, predictions)["calibration"]["error"] for predictions in (before, after)]
    print(f"{flags.valid}: calibration error {errors[0]:.1%} before, {errors[1]:.1%} after")
    print(f"  marked {_share(one.unfamiliar for one in after)} cases; refused {_refused(valid)}")
    for path in flags.others:
        cases = list(read_cases(path))
        seen = [case for case in cases if _charges(case) <= known]
        unseen = [case for case in cases if not _charges(case) & known]
        before, after = _before_and_after(model, familiarity, unseen)
        print(f"{path}: refused {_refused(cases)} cases")
        print(f"  known charges: marked {_share(map(familiarity.is_unfamiliar, seen))} cases")
        print(f"  unseen charges: above 0.5 are {_confident(before)} defendants before, {_confident(after)} after")
        unmarked = (not case.unfamiliar for case in after for _ in case.defendants)
        print(f"  unseen charges, for a model that is always certain: {_share(unmarked)} defendants")


def _before_and_after(model: Predictor, familiarity: Familiarity, cases: Sequence[Case]) -> list[list[Prediction]]:
    before = [finished(raw, model.calibration) for chunk in in_chunks(cases) for raw in model.predict_raw(chunk)]
    return [before, list(map(familiarity.apply, cases, before))]


def _charges(case: Case) -> set[str]:
    return {charge for defendant in case.defendants for charge in defendant.judgment.charges or ()}


def _confident(predictions: Sequence[Prediction]) -> str:
    return _share((one.confidence or 0) > 0.5 for case in predictions for one in case.defendants)


def _refused(cases: Sequence[Case]) -> str:
    return _share(why_not_criminal(case.fact) for case in cases)


def _share(values: Iterable[object]) -> str:
    flags = list(map(bool, values))
    return f"{fmean(flags):.1%} of {len(flags):,}" if flags else "none of 0"


if __name__ == "__main__":
    main()
