"""Prints a results table from finished runs: mean and spread over seeds, with a paired significance test."""

import argparse
import os
from collections.abc import Iterator, Sequence

from hrn_jax.cases.case import Case
from hrn_jax.config import HARMLESS
from hrn_jax.console import run_command
from hrn_jax.errors import UserError
from hrn_jax.files import is_remote
from hrn_jax.formats.prediction_files import read_predictions
from hrn_jax.formats.readers import read_cases
from hrn_jax.reports.comparison_tables import FORMATS, print_comparison
from hrn_jax.scoring.comparison import Comparison, Run, find_row, group_into_rows, score_run
from hrn_jax.storage.workdir import Workdir

_SPLITS = ("test", "valid")  # In order of preference.


def main(argv: Sequence[str] | None = None) -> None:
    flags = _parse_flags(argv)
    directories = list(dict.fromkeys(map(_canonical, flags.runs)))
    datasets = {Workdir(directory).read_run()["dataset"] for directory in directories}
    split = _choose_split(directories, flags.split)
    cases = _shared_cases(directories, split)
    if len(datasets) > 1:
        raise UserError(f"These runs use different data sets ({', '.join(sorted(datasets))}). Compare each apart.")
    rows = group_into_rows([run for directory in directories for run in _read_runs(directory, split, cases)])
    reference = find_row(rows, flags.against, _canonical(flags.against)) if flags.against else rows[0]
    print_comparison(Comparison(rows, reference, datasets.pop(), split, len(cases)), flags.format)


def _parse_flags(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m hrn_jax.compare", description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN_DIR", help="work directories of finished runs")
    parser.add_argument("--format", choices=FORMATS, default="text")
    parser.add_argument("--against", metavar="RUN", help="the name or directory to test against (default: the first)")
    parser.add_argument("--split", choices=_SPLITS, help="default: test if every run has it, else valid")
    return parser.parse_intermixed_args(argv)


def _canonical(directory: str) -> str:
    return directory.rstrip("/") if is_remote(directory) else os.path.realpath(os.path.expanduser(directory))


def _choose_split(directories: Sequence[str], asked: str | None) -> str:
    lacking = {
        split: [directory for directory in directories if not Workdir(directory).predictions(split).exists()]
        for split in ([asked] if asked else _SPLITS)
    }
    split = min(lacking, key=lambda split: len(lacking[split]))
    if lacking[split]:
        raise UserError(
            f"{lacking[split][0]} has no predictions for the {split} split. `train` writes them when it finishes, "
            f"if the run has such a split."
        )
    return split


def _shared_cases(directories: Sequence[str], split: str) -> list[Case]:
    first, *others = directories
    cases = list(read_cases(Workdir(first).cases(split)))
    for other in others:
        if set(read_cases(Workdir(other).cases(split))) != set(cases):
            raise UserError(
                f"{first} and {other} were scored on different {split} cases, so their figures cannot be compared. "
                f"Train them with the same data.{split}."
            )
    return cases


def _read_runs(directory: str, split: str, cases: Sequence[Case]) -> Iterator[Run]:
    workdir = Workdir(directory)
    for gold_first_level in (False, True):
        path = workdir.predictions(split, gold_first_level=gold_first_level)
        if path.exists():
            record, predictions = workdir.read_run(), read_predictions(path)
            yield score_run(directory, record, cases, predictions, harmless=HARMLESS, gold_first_level=gold_first_level)


if __name__ == "__main__":
    run_command(main)
