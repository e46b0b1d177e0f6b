"""Predicts each defendant's judgment: as a readable chain in a terminal, as JSON Lines, or as a spreadsheet."""

import argparse
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

import hrn_jax
from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.console import counting, log, run_command
from hrn_jax.errors import UserError
from hrn_jax.files import is_remote, resolve_path
from hrn_jax.flags import add_cluster_flags, add_precision_flag, check_outputs
from hrn_jax.formats.columns import COLUMNS_HELP
from hrn_jax.formats.entries import Entry, LeftOut, Problem
from hrn_jax.formats.prediction_files import prediction_line, write_predictions
from hrn_jax.formats.prediction_sheets import SHEET_TYPES, write_prediction_sheet
from hrn_jax.formats.readers import read_entries, with_warnings
from hrn_jax.formats.schemas import split_names
from hrn_jax.judgments.unlabelled import read_unlabelled_case
from hrn_jax.reports.terminal import print_prediction

Judged = tuple[Case | None, Prediction]  # A record that cannot be used has no case.


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    flags = parser.parse_args(argv)
    if flags.defendants and not flags.fact:
        parser.error("--defendants goes with --fact")
    if flags.columns and not flags.cases:
        parser.error("--columns goes with --cases")
    check_outputs([flags.out, flags.report], inputs=[flags.cases, flags.fact])
    if flags.out and _suffix(flags.out) not in ("", ".jsonl", ".json", ".ndjson", *SHEET_TYPES):
        raise UserError(f"--out writes JSON Lines (.jsonl), CSV (.csv) or Excel (.xlsx). Rename {flags.out} to one.")
    entries, count = _open_fact(flags) if flags.fact else _open_cases(flags)

    from hrn_jax.hardware import cluster  # JAX is imported once the flags and cases are known to be good.

    with cluster.joined(flags):
        predictor = hrn_jax.load(flags.model, precision=flags.precision)
        note = "This model was trained on synthetic cases." if predictor.spec.dataset == "synthetic" else ""
        if note:
            log.info(note)
        entries, ahead = itertools.tee(entries)
        cases = (entry.case for entry in ahead if isinstance(entry, Entry))
        judged = _in_order(entries, predictor.predict_many(cases, explain=bool(flags.report)))
        if cluster.is_main_process():
            _write(counting(judged, "Predicting", count), flags, note)
        else:
            sum(1 for _ in judged)  # The others do their share and write nothing.


def _suffix(path: str) -> str:
    return resolve_path(path).suffix.lower()


def _open_fact(flags: argparse.Namespace) -> tuple[Iterable[Entry | LeftOut], int | None]:
    names = split_names(flags.defendants or "")
    case = read_unlabelled_case(flags.fact, names)
    if not names:
        log.info(f"Defendants found: {'、'.join(case.names)}. To name others, pass --defendants.")
    return [Entry(1, case)], 1


def _open_cases(flags: argparse.Namespace) -> tuple[Iterable[Entry | LeftOut], int | None]:
    # Reading a file through first finds a broken line now, and not an hour in. A pipe can be read only once.
    path = resolve_path(flags.cases)
    first_pass = with_warnings(read_entries(flags.cases, flags.columns), flags.cases, [Problem.LEFT_OUT])
    if not is_remote(path) and os.path.exists(path) and not os.path.isfile(path):
        return first_pass, None
    return read_entries(flags.cases, flags.columns), sum(1 for _ in first_pass)


def _in_order(entries: Iterable[Entry | LeftOut], predictions: Iterator[Prediction]) -> Iterator[Judged]:
    """A record that cannot be used keeps its place, so that the output has a line for each."""
    for entry in entries:
        if isinstance(entry, Entry):
            yield entry.case, next(predictions)
        else:
            reason = f"the case cannot be used: {entry.cause}"
            defendants = tuple(DefendantPrediction(name, no_judgment=reason) for name in entry.names or [""])
            yield None, Prediction(entry.id, defendants)


def _write(judged: Iterable[Judged], flags: argparse.Namespace, note: str) -> None:
    for_page: list[tuple[Case, Prediction]] = []

    def predictions() -> Iterator[Prediction]:
        for case, prediction in judged:
            if flags.report and case:
                for_page.append((case, prediction))
            yield prediction

    if flags.out and _suffix(flags.out) in SHEET_TYPES:
        write_prediction_sheet(flags.out, predictions())
    elif flags.out:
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
    source.add_argument("--cases", metavar="FILE", help="cases as JSON Lines, JSON, CSV or XLSX")
    source.add_argument("--fact", metavar="FILE", help="an indictment, a judgment or a bare fact, as text or DOCX")
    parser.add_argument("--defendants", metavar="A,B", help="for --fact, in place of those found in it")
    parser.add_argument("--columns", default="", metavar="fact=HEADER,...", help=COLUMNS_HELP)
    parser.add_argument("--out", metavar="FILE", help=".jsonl, .csv or .xlsx, in place of standard output")
    parser.add_argument("--format", choices=["auto", "text", "json"], default="auto", help="of standard output")
    parser.add_argument("--report", metavar="OUT.html", help="also write a page that shows each case")
    add_precision_flag(parser)
    add_cluster_flags(parser)
    return parser


if __name__ == "__main__":
    run_command(main)
