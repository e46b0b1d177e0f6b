"""Trains some configs on one pair of files, and prints their accuracy on the validation file. Finished runs are reused.

Written for MUD (Wei et al., ACL 2024; github.com/xuqi220/MUD, datasets_anonymized/all), and for cases read from
LeCaRD's candidate judgments (Ma et al., SIGIR 2021).
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from hrn_jax.storage.workdir import Workdir

_COLUMNS: dict[str, Callable[[Any], float]] = {
    "charges": lambda scores: 100 * scores["charges"]["accuracy"],
    "where they differ": lambda scores: 100 * scores["breakdowns"]["co_defendants"]["differ"]["charges"]["accuracy"],
    "circumstances": lambda scores: 100 * scores["circumstances"]["accuracy"],
    "articles": lambda scores: 100 * scores["articles"]["accuracy"],
    "term": lambda scores: 100 * scores["term"]["accuracy"],
    "error in months": lambda scores: scores["months"]["mean_error"],
    "calibration error": lambda scores: 100 * scores["calibration"]["error"],
    "classes in the term's range": lambda scores: scores["term_range"]["mean_width"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", required=True)
    parser.add_argument("--valid", required=True)
    parser.add_argument("--root", default="runs/quality", help="where the work directories go")
    parser.add_argument("--configs", nargs="+", default=["linear", "quick", "scratch"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("overrides", nargs="*", help="after --, flags for every run, such as --config.train.epochs=3")
    flags = parser.parse_args()
    print(header("config"))
    for config in flags.configs:
        print(table_row(f"`{config}`", [_scores(flags, config, seed) for seed in flags.seeds]), flush=True)


def header(first_column: str) -> str:
    return f"| {first_column} | {' | '.join(_COLUMNS)} |\n| --- |{' ---: |' * len(_COLUMNS)}"


def table_row(name: str, runs: list[Any]) -> str:
    """`runs` are the scores of `eval`. Several give a mean and a standard deviation."""
    return f"| {name} | {' | '.join(_cell(figure, runs) for figure in _COLUMNS.values())} |"


def _scores(flags: argparse.Namespace, config: str, seed: int) -> Any:
    workdir = Workdir(f"{flags.root}/{config}-seed{seed}")
    settings = {"data.train": flags.train, "data.valid": flags.valid, "seed": seed}
    command = [sys.executable, "-m", "hrn_jax.train", f"--config={config}", f"--workdir={workdir.path}"]
    command += [f"--config.{key}={value}" for key, value in settings.items()]
    subprocess.run([*command, *flags.overrides], check=True, stdout=subprocess.DEVNULL)
    return json.loads(workdir.scores("valid").read_bytes())


def _cell(figure: Callable[[Any], float], runs: list[Any]) -> str:
    try:
        values = list(map(figure, runs))
    except KeyError:  # The cases or the model lack that label kind.
        return ""
    return f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else "")


if __name__ == "__main__":
    main()
