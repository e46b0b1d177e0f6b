"""Describes case files, and lists what in them would mislead a model or a score. Loads no model."""

import argparse
import os
from collections.abc import Sequence

import numpy as np
from rich import box
from rich.table import Column, Table

from hrn_jax.cases.case import KINDS
from hrn_jax.console import printable, results, run_command
from hrn_jax.datasets.survey import COUNTED_KINDS, Survey, label_totals, survey_files, totals_json
from hrn_jax.files import write_json
from hrn_jax.flags import check_outputs
from hrn_jax.formats.columns import COLUMNS_HELP

_FINDINGS_SHOWN = 20
_PERCENTILES = {"median": 50, "90th percentile": 90, "99th percentile": 99, "longest": 100}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m hrn_jax.check", description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="case files, the training file first")
    parser.add_argument("--columns", default="", metavar="fact=HEADER,...", help=COLUMNS_HELP)
    parser.add_argument("--json", metavar="OUT", help="also write the counts of all the files together")
    parser.add_argument("--all", action="store_true", help=f"list every finding, not {_FINDINGS_SHOWN} of each sort")
    flags = parser.parse_intermixed_args(arguments)
    check_outputs([flags.json], inputs=flags.files)

    surveys = survey_files(flags.files, flags.columns)
    if flags.json:
        write_json(flags.json, totals_json(surveys))
    results.print(_data_table(surveys))
    for kind in COUNTED_KINDS:
        if label_totals(surveys, kind):
            results.print(_label_table(surveys, kind))
    _print_problems(surveys, None if flags.all else _FINDINGS_SHOWN)


def _table(corner: str, surveys: Sequence[Survey]) -> Table:
    short = [os.path.basename(survey.name) for survey in surveys]
    names = short if len(set(short)) == len(short) else [survey.name for survey in surveys]
    files = (Column(printable(name), justify="right", overflow="fold") for name in names)
    return Table(Column(corner, no_wrap=True), *files, box=box.SIMPLE_HEAD)


def _data_table(surveys: Sequence[Survey]) -> Table:
    table = _table("", surveys)
    columns = list(map(_figures, surveys))
    for row in columns[0]:
        table.add_row(row, *(column[row] for column in columns))
    return table


def _figures(survey: Survey) -> dict[str, str]:
    summary = survey.summary
    means = {kind: summary.per_defendant(kind) for kind in KINDS if kind != "term"}
    larger = sum(cases for size, cases in survey.sizes.items() if size > 4)
    return {
        "cases": f"{summary.cases:,}",
        **{f"  with {size} defendant{'s' * (size > 1)}": f"{survey.sizes[size]:,}" for size in range(1, 5)},
        "  with more": f"{larger:,}",
        "defendants": f"{summary.defendants:,}",
        "  per case": f"{summary.defendants / summary.cases:.2f}",
        "  with a term": f"{summary.labelled.get('term', 0):,}",
        **{f"{kind} per defendant": "-" if mean is None else f"{mean:.2f}" for kind, mean in means.items()},
        "mean characters per fact": f"{summary.characters / summary.cases:,.0f}",
        **{f"  {name}": f"{np.percentile(survey.lengths, rank):,.0f}" for name, rank in _PERCENTILES.items()},
    }


def _label_table(surveys: Sequence[Survey], kind: str) -> Table:
    table = _table("term classes" if kind == "term" else kind, surveys)
    for label in label_totals(surveys, kind):
        table.add_row(printable(label), *(f"{survey.counts[kind][label]:,}" for survey in surveys))
    return table


def _print_problems(surveys: Sequence[Survey], most: int | None) -> None:
    lines = []
    for survey in surveys:
        for title, findings in survey.problems().items():
            lines.append(f"{survey.name}: {title}: {len(findings):,}")
            lines += [f"  line {line}: {detail}" for line, detail in findings[:most]]
            if most and len(findings) > most:
                lines.append(f"  and {len(findings) - most:,} more, which --all lists")
    results.print("\n".join(map(printable, lines)) or "Nothing misleading was found.", soft_wrap=True)


if __name__ == "__main__":
    run_command(main)
