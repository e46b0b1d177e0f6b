"""Cross-validates models that are fitted in one go, by case, and with `--shares` gives their learning curves.

A validation file of a few hundred cases has a standard error of over a point, so features are chosen by this. It was
written for MUD (Wei et al., ACL 2024; github.com/xuqi220/MUD, datasets_anonymized/all), and for cases read from
LeCaRD's candidate judgments (Ma et al., SIGIR 2021).
"""

import argparse
import random
import time

from benchmarks.quality import header, table_row
from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.datasets.corpus import Corpus, corpus_from_file
from hrn_jax.models.families import family_module
from hrn_jax.scoring.evaluation import evaluate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", required=True)
    parser.add_argument("--families", nargs="+", default=["linear", "quick"])
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--run", type=int, help="how many of the folds to run; all by default")
    parser.add_argument("--shares", type=float, nargs="+", default=[1.0], help="of each fold's training cases")
    parser.add_argument("--fewest_defendants", type=int, default=1, help="in a case that is scored")
    parser.add_argument("--given", nargs="*", default=[], choices=["charges", "circumstances"])
    flags = parser.parse_args()
    corpus = corpus_from_file(flags.train)
    print(header("family, training cases, CPU seconds a fit"))
    for family in flags.families:
        for share in flags.shares:
            print(_cross_validated(flags, corpus, family, share), flush=True)


def _cross_validated(flags: argparse.Namespace, corpus: Corpus, family: str, share: float) -> str:
    order = random.Random(0).sample(range(len(corpus)), len(corpus))
    folds, seconds = flags.run or flags.folds, 0.0
    cases: list[Case] = []
    predictions: list[Prediction] = []
    for fold in range(folds):
        others = [index for place, index in enumerate(order) if place % flags.folds != fold]
        training = corpus.part(("fold", fold, flags.folds, share), set(others[: round(share * len(others))]))
        start = time.process_time()
        spec = family_module(family).new_spec(training, training.labels.kinds, "files")
        params, _ = spec.fit(training)
        seconds += time.process_time() - start
        held_out = [corpus[index] for index in order[fold :: flags.folds]]
        held_out = [case for case in held_out if len(case.defendants) >= flags.fewest_defendants]
        cases += held_out
        predictions += spec.bind(params, "auto").predict(held_out, explain=False, given=flags.given)
    return table_row(f"`{family}`, {len(training):,}, {seconds / folds:.0f}", [evaluate(cases, predictions)])


if __name__ == "__main__":
    main()
