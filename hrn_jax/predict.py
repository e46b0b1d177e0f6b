"""Predicts each defendant's judgment: as a readable chain in a terminal, as JSON Lines, or as a spreadsheet."""

import argparse
import dataclasses
import itertools
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import hrn_jax
from hrn_jax.cases.case import Case
from hrn_jax.cases.labels import Labels, SeenLabels
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.console import counting, log, printable, run_command
from hrn_jax.errors import UserError
from hrn_jax.files import is_remote, resolve_path
from hrn_jax.flags import add_cluster_flags, add_prediction_flags, check_outputs
from hrn_jax.formats.columns import COLUMNS_HELP, add_language_flag
from hrn_jax.formats.entries import Entry, LeftOut, Problem
from hrn_jax.formats.prediction_files import prediction_line, write_predictions
from hrn_jax.formats.prediction_sheets import write_prediction_sheet
from hrn_jax.formats.readers import read_entries, with_warnings
from hrn_jax.formats.schemas import split_names
from hrn_jax.formats.sheets import SHEET_TYPES
from hrn_jax.judgments.sources import Source, documents_in, sources_in
from hrn_jax.judgments.unlabelled import DocumentCase, find_cases
from hrn_jax.reports.terminal import print_prediction
from hrn_jax.reports.wording import share, training_note


class _Input(NamedTuple):
    """What there is to predict."""

    entries: Iterable[Entry | LeftOut]
    total: int | None = None  # A pipe cannot be counted ahead.
    kinds: Collection[str] | None = None  # The label kinds that it has, if that is known ahead.
    cut_shares: Mapping[str | int, float] = {}  # By id: how much of its document a fact leaves out.


Judged = tuple[Case | None, Prediction]  # A record that cannot be used has no case.


def main(argv: Sequence[str] | None = None) -> None:
    flags = _parse_flags(argv)
    outputs = [flags.out, flags.report]
    files = sources_in(flags.fact, tables=False, outputs=outputs)
    check_outputs(outputs, inputs=[flags.cases, flags.similar, *(file.path for file in files)])
    if flags.out and _suffix(flags.out) not in ("", ".jsonl", ".json", ".ndjson", *SHEET_TYPES):
        raise UserError(f"--out writes JSON Lines (.jsonl), CSV (.csv) or Excel (.xlsx). Rename {flags.out} to one.")
    source = _open_documents(files, flags) if flags.fact else _open_cases(flags)
    if flags.given and source.kinds is not None and not set(flags.given) & set(source.kinds):
        raise UserError(
            f"--given has nothing to take: {flags.cases or ', '.join(flags.fact)} gives no defendant's "
            f"{' or '.join(flags.given)}. Add them to the input, or leave --given out."
        )
    similar = None
    if flags.similar:
        from hrn_jax.inference.similar import CaseIndex

        similar = CaseIndex.open(flags.similar, flags.columns)

    from hrn_jax.hardware import cluster  # JAX is imported once the flags and cases are known to be good.

    with cluster.joined(flags):
        predictor = hrn_jax.load(
            flags.model, precision=flags.precision, decision=flags.decision, ngram_weight=flags.ngram_weight
        )
        if note := training_note(predictor.spec.dataset):
            log.info(note)
        entries, ahead = itertools.tee(source.entries)
        cases = (entry.case for entry in ahead if isinstance(entry, Entry))
        explain = flags.explain or bool(flags.report)
        predictions = predictor.predict_many(cases, explain=explain, given=flags.given, similar=similar)
        judged = _in_order(entries, predictions, source.cut_shares, show_fact=flags.show_fact)
        if cluster.is_main_process():
            _write(counting(judged, "Predicting", source.total), flags, note)
        else:
            sum(1 for _ in judged)  # The others do their share and write nothing.


def _suffix(path: str) -> str:
    return resolve_path(path).suffix.lower()


def _open_documents(files: Sequence[Source], flags: argparse.Namespace) -> _Input:
    documents = (document for file in files for document in documents_in(file))
    total = sum(len(file.ids) for file in files)
    found, skipped = find_cases(counting(documents, "Reading", total), split_names(flags.defendants or ""))
    for reason in skipped:
        log.warning(f"Skipped: {printable(reason)}")
    _say_what_was_read(found, len(skipped), flags)
    cases = [document.case for document in found]
    entries = [Entry(number, case) for number, case in enumerate(cases, 1)]
    cut_shares = {case.id: cut / characters for case, characters, cut in found if cut}
    return _Input(entries, len(entries), Labels.of(cases).kinds, cut_shares)


def _say_what_was_read(found: Sequence[DocumentCase], skipped: int, flags: argparse.Namespace) -> None:
    characters, cut = sum(one.document_characters for one in found), sum(one.cut_characters for one in found)
    names = [name for one in found for name in one.case.names]
    if len(found) + skipped > 1:
        log.info(f"Cases: {len(found):,}. Defendants: {len(names):,}. Documents skipped: {skipped:,}.")
    elif not flags.defendants:
        log.info(f"Defendants found: {'、'.join(names)}. To name others, pass --defendants.")
    if cut:
        whose = "document's" if len(found) == 1 else "documents'"
        advice = "" if flags.show_fact else " To see what is left, pass --show_fact."
        log.info(
            f"Cut {cut:,} of the {whose} {characters:,} characters ({share(cut / characters)}) "
            f"as not part of the fact.{advice}"
        )


def _open_cases(flags: argparse.Namespace) -> _Input:
    # Reading a file through first finds a broken line now, and not an hour in. A pipe can be read only once.
    path = resolve_path(flags.cases)
    first_pass = with_warnings(read_entries(flags.cases, flags.columns), flags.cases, [Problem.LEFT_OUT])
    if not is_remote(path) and os.path.exists(path) and not os.path.isfile(path):
        return _Input(first_pass)
    count, seen = 0, SeenLabels()
    for entry in first_pass:
        count += 1
        if isinstance(entry, Entry):
            seen.add(entry.case)
    return _Input(read_entries(flags.cases, flags.columns), count, seen.labels().kinds)


def _in_order(
    entries: Iterable[Entry | LeftOut],
    predictions: Iterator[Prediction],
    cut_shares: Mapping[str | int, float],
    *,
    show_fact: bool,
) -> Iterator[Judged]:
    """A record that cannot be used keeps its place, so that the output has a line for each."""
    for entry in entries:
        if isinstance(entry, Entry):
            case = entry.case
            fact_text, cut = case.fact if show_fact else None, cut_shares.get(case.id)
            yield case, dataclasses.replace(next(predictions), fact_text=fact_text, document_cut=cut)
        else:
            reason = f"the case cannot be used: {entry.cause}"
            defendants = tuple(DefendantPrediction(name, no_judgment=reason) for name in entry.names or [""])
            yield None, Prediction(entry.id, defendants)
    next(predictions, None)  # At its end, the predictor warns of given labels that the input lacked.


def _write(judged: Iterable[Judged], flags: argparse.Namespace, note: str) -> None:
    if flags.report:
        judged, for_page = itertools.tee(judged)
    with_facts = ((case.fact if case else "", prediction) for case, prediction in judged)
    if flags.out and _suffix(flags.out) in SHEET_TYPES:
        write_prediction_sheet(flags.out, with_facts, language=flags.language, show_fact=flags.show_fact)
    elif flags.out:
        write_predictions(flags.out, (prediction for _, prediction in judged))
    elif flags.format == "text" or (flags.format == "auto" and sys.stdout.isatty()):
        for fact, prediction in with_facts:
            print_prediction(prediction, fact)
    else:
        sys.stdout.writelines(prediction_line(prediction) for _, prediction in judged)
    if flags.report:
        from hrn_jax.reports.prediction_page import write_prediction_page

        write_prediction_page(flags.report, ((case, prediction) for case, prediction in for_page if case), note=note)


def _parse_flags(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("hrn_jax.predict", description=__doc__)
    parser.add_argument("--model", required=True, help="a work directory or an exported model")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--cases", metavar="FILE", help="cases as JSON Lines, JSON, CSV or XLSX")
    source.add_argument(
        "--fact",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="indictments, judgments or bare facts: .txt, .docx, .pdf or .html files, or folders or zips of them",
    )
    parser.add_argument("more_facts", nargs="*", help=argparse.SUPPRESS)  # argparse ends --fact=a.txt b.txt at a.txt.
    parser.add_argument("--defendants", metavar="A,B", help="for one document, in place of those found in it")
    parser.add_argument("--columns", default="", metavar="fact=HEADER,...", help=COLUMNS_HELP)
    parser.add_argument("--out", metavar="FILE", help=".jsonl, .csv or .xlsx, in place of standard output")
    parser.add_argument("--format", choices=["auto", "text", "json"], default="auto", help="of standard output")
    parser.add_argument("--report", metavar="OUT.html", help="also write a page that shows each case")
    parser.add_argument("--explain", action="store_true", help="also give the passages that support each answer")
    parser.add_argument("--show_fact", action="store_true", help="also give each fact, so a sheet can be trained on")
    parser.add_argument("--similar", metavar="FILE", help="also list the nearest decided cases from this file of cases")
    add_language_flag(parser)
    add_prediction_flags(parser)
    add_cluster_flags(parser)
    flags = parser.parse_intermixed_args(argv)
    if flags.more_facts and not flags.fact:
        parser.error(f"unrecognized arguments: {' '.join(flags.more_facts)}")
    flags.fact += flags.more_facts
    if flags.defendants and not flags.fact:
        parser.error("--defendants goes with --fact")
    if flags.columns and not (flags.cases or flags.similar):
        parser.error("--columns goes with --cases or --similar")
    return flags


if __name__ == "__main__":
    run_command(main)
