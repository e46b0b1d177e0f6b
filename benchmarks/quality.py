"""Charge accuracy of `scratch.py` in both readings, beside a linear TF-IDF baseline.

Written for MUD (Wei et al., ACL 2024): github.com/xuqi220/MUD, datasets_anonymized/all. Finished runs are reused.
Each run is validated once, after its last step, so the validation cases choose no checkpoint.
"""

import argparse
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence

from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from hrn_jax.cases.case import Case
from hrn_jax.formats.prediction_files import read_predictions
from hrn_jax.formats.readers import read_cases
from hrn_jax.storage.workdir import Workdir

Charges = tuple[str, ...] | None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", required=True)
    parser.add_argument("--valid", required=True)
    parser.add_argument("--root", default="runs/quality", help="where the work directories go")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--readings", nargs="+", default=["once", "per_question"])
    parser.add_argument("overrides", nargs="*", help="after --, flags for every run, such as --config.train.epochs=3")
    flags = parser.parse_args()
    valid = list(read_cases(flags.valid))
    print("| system | accuracy | where co-defendants' charges differ |\n| --- | --- | --- |")
    _print_row("TF-IDF and a linear SVM", [_baseline(list(read_cases(flags.train)), valid)], valid)
    for reading in flags.readings:
        _print_row(reading, [_train(flags, reading, seed) for seed in flags.seeds], valid)


def _train(flags: argparse.Namespace, reading: str, seed: int) -> list[Charges]:
    workdir = Workdir(f"{flags.root}/{reading}-seed{seed}")
    settings = {"data.train": flags.train, "data.valid": flags.valid, "chain.reading": reading, "seed": seed}
    overrides = [f"--config.{key}={value}" for key, value in (settings | {"train.validate_every": 1000}).items()]
    command = [sys.executable, "-m", "hrn_jax.train", "--config=scratch", f"--workdir={workdir.path}", *overrides]
    subprocess.run([*command, *flags.overrides], check=True, stdout=subprocess.DEVNULL)
    return [one.judgment.charges for case in read_predictions(workdir.predictions("valid")) for one in case.defendants]


def _baseline(train: Sequence[Case], valid: Sequence[Case]) -> list[Charges]:
    """Character 1- to 3-grams of the fact, beside those of the sentences that name the defendant."""

    def texts(cases: Sequence[Case]) -> list[list[str]]:
        pairs = [(case.fact, name) for case in cases for name in case.names]
        naming = ["。".join(part for part in re.split("[。；]", fact) if name in part) for fact, name in pairs]
        return [[fact for fact, _ in pairs], naming]

    vectorizers = [TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True) for _ in range(2)]
    known = sparse.hstack([one.fit_transform(view) for one, view in zip(vectorizers, texts(train), strict=True)])
    unseen = sparse.hstack([one.transform(view) for one, view in zip(vectorizers, texts(valid), strict=True)])
    labels = ["|".join(one.judgment.charges or ()) for case in train for one in case.defendants]
    return [tuple(label.split("|")) for label in LinearSVC(random_state=0).fit(known, labels).predict(unseen)]


def _print_row(title: str, runs: Sequence[list[Charges]], cases: Sequence[Case]) -> None:
    gold = [one.judgment.charges for case in cases for one in case.defendants]
    differ = [len({one.judgment.charges for one in case.defendants}) > 1 for case in cases for _ in case.defendants]
    cells = []
    for chosen in (range(len(gold)), [index for index, differs in enumerate(differ) if differs]):
        scores = [100 * statistics.mean(set(run[i] or ()) == set(gold[i] or ()) for i in chosen) for run in runs]
        spread = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
        cells.append(f"{statistics.mean(scores):.1f}{spread} of {len(chosen):,}")
    print(f"| {title} | {cells[0]} | {cells[1]} |", flush=True)


if __name__ == "__main__":
    main()
