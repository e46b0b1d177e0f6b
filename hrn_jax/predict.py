"""Predicts each defendant's judgment: as a readable chain in a terminal, and as JSON Lines to a file or a pipe."""

import argparse
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

import hrn_jax
from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.console import counting, log, run_command
from hrn_jax.files import is_remote
from hrn_jax.flags import add_cluster_flags, add_precision_flag, check_outputs
from hrn_jax.formats.prediction_files import prediction_line, write_predictions
from hrn_jax.formats.readers import make_case, read_cases, read_fact
from hrn_jax.reports.terminal import print_prediction


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    flags = parser.parse_args(argv)
    if bool(flags.fact) != bool(flags.defendants):
        parser.error("--fact and --defendants go together")
    check_outputs([flags.out, flags.report], inputs=[flags.cases, flags.fact])
    cases, count = _open_cases(flags)

    from hrn_jax.hardware import cluster  # JAX is imported once the flags and cases are known to be good.

    with cluster.joined(flags):
        predictor = hrn_jax.load(flags.model, precision=flags.precision)
        note = "This model was trained on synthetic cases." if predictor.spec.dataset == "synthetic" else ""
        if note:
            log.info(note)
        cases, to_predict = itertools.tee(cases)
        judged = zip(cases, predictor.predict_many(to_predict, explain=bool(flags.report)), strict=True)
        if cluster.is_main_process():
            _write(counting(judged, "Predicting", count), flags, note)
        else:
            sum(1 for _ in judged)  # The others do their share and write nothing.


def _open_cases(flags: argparse.Namespace) -> tuple[Iterable[Case], int | None]:
    if flags.fact:
        names = [name for name in re.split("[,，、]", flags.defendants) if name.strip()]
        return [make_case(read_fact(flags.fact), names)], 1
    # Reading a file through first finds a bad line now, and not an hour in. A pipe can be read only once.
    is_pipe = not is_remote(flags.cases) and os.path.exists(flags.cases) and not os.path.isfile(flags.cases)
    return read_cases(flags.cases), None if is_pipe else sum(1 for _ in read_cases(flags.cases))


def _write(judged: Iterable[tuple[Case, Prediction]], flags: argparse.Namespace, note: str) -> None:
    for_page: list[tuple[Case, Prediction]] = []

    def predictions() -> Iterator[Prediction]:
        for case, prediction in judged:
            if flags.report:
                for_page.append((case, prediction))
            yield prediction

    if flags.out:
        write_predictions(flags.out, predictions())
    elif flags.format == "text" or (flags.format == "auto" and sys.stdout.isatty()):
        for prediction in predictions():
            print_prediction(prediction)
    else:
        sys.stdout.writelines(map(prediction_line, predictions()))
    if flags.report:
        from hrn_jax.reports.prediction_page import write_prediction_page

        write_prediction_page(flags.report, for_page, note=note)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hrn_jax.predict", description=__doc__)
    parser.add_argument("--model", required=True, help="a work directory or an exported model")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--cases", metavar="FILE", help="cases as JSON Lines or a JSON array")
    source.add_argument("--fact", metavar="FILE", help="one fact as plain text")
    parser.add_argument("--defendants", metavar="A,B", help="the names that go with --fact")
    parser.add_argument("--out", metavar="OUT.jsonl", help="in place of standard output")
    parser.add_argument("--format", choices=["auto", "text", "json"], default="auto", help="of standard output")
    parser.add_argument("--report", metavar="OUT.html", help="also write a page that shows each case")
    add_precision_flag(parser)
    add_cluster_flags(parser)
    return parser


if __name__ == "__main__":
    run_command(main)
