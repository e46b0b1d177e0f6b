"""Gathers runs into the rows of a results table: one row per experiment, with its seeds."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

from hrn_jax.cases.case import OUTCOME_KINDS, Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.errors import UserError
from hrn_jax.scoring.evaluation import tally_kinds
from hrn_jax.scoring.matching import match
from hrn_jax.scoring.metrics import AUTHORS_TERM, Tally


@dataclasses.dataclass(frozen=True)
class Run:
    """One set of predictions, scored."""

    directory: str
    name: str
    seed: int
    settings: Mapping[str, str]  # All that defines the experiment, by dotted key, as JSON.
    gold_first_level: bool
    tallies: Mapping[str, Tally]


@dataclasses.dataclass(frozen=True)
class Row:
    title: str
    runs: tuple[Run, ...]  # One per seed.

    def tallies(self, kind: str) -> list[Tally]:
        return [run.tallies[kind] for run in self.runs if kind in run.tallies]


@dataclasses.dataclass(frozen=True)
class Comparison:
    rows: Sequence[Row]
    reference: Row
    dataset: str
    split: str
    cases: int

    @property
    def defendants(self) -> dict[str, int]:
        """How many each of the table's label kinds covers."""
        tallies = {kind: counts for row in self.rows for run in row.runs for kind, counts in run.tallies.items()}
        return {kind: int(tallies[kind].defendants.sum()) for kind in (*OUTCOME_KINDS, AUTHORS_TERM) if kind in tallies}


def score_run(
    directory: str,
    record: Mapping[str, Any],
    cases: Sequence[Case],
    predictions: Iterable[Prediction],
    *,
    harmless: Set[str],
    gold_first_level: bool,
) -> Run:
    """`record` is the run's run.json, and `harmless` names the settings that cannot change a result."""
    settings = {key: value for key, value in _flatten(record["config"]) if key != "seed" and key not in harmless}
    # A file is known by its content, not by its path.
    settings |= {f"data.{split}": content for split, content in record["data"].items()} | {"steps": record["steps"]}
    tallies = tally_kinds(match(cases, predictions, multiljp=record["dataset"] == "multiljp"))
    if not tallies.keys() & OUTCOME_KINDS:
        raise UserError(f"{directory} has no predictions for the labels of its cases. Run `eval` on it again.")
    as_json = {key: json.dumps(value, ensure_ascii=False) for key, value in settings.items()}
    return Run(directory, record["name"], record["config"]["seed"], as_json, gold_first_level, tallies)


def group_into_rows(runs: Sequence[Run]) -> list[Row]:
    experiments = collections.defaultdict(list)
    for run in runs:
        experiments[run.name, frozenset(run.settings.items()), run.gold_first_level].append(run)
    for seeds in experiments.values():
        _refuse_repeated_seeds(seeds)
    return [Row(_title(seeds[0], runs), tuple(seeds)) for seeds in experiments.values()]


def find_row(rows: Sequence[Row], title: str, directory: str) -> Row:
    """The row with this title, else the one that holds this directory's ordinary predictions."""
    by_title = [row for row in rows if row.title == title]
    by_directory = [row for row in rows for run in row.runs if run.directory == directory and not run.gold_first_level]
    if not by_title + by_directory:
        titles = "; ".join(row.title for row in rows)
        raise UserError(f"--against={title} is none of the runs. Give one of their directories, or one of: {titles}")
    return (by_title + by_directory)[0]


def _title(run: Run, runs: Sequence[Run]) -> str:
    """The run's name, with whichever settings tell it from others of that name."""
    namesakes = [other.settings for other in runs if other.name == run.name]
    keys = sorted({key for settings in namesakes for key in settings})
    differing = [key for key in keys if len({settings.get(key) for settings in namesakes}) > 1]
    details = ", ".join(key + "=" + run.settings.get(key, "unset").strip('"') for key in differing)
    return run.name + (f" ({details})" if details else "") + (", gold level 1" if run.gold_first_level else "")


def _refuse_repeated_seeds(runs: Sequence[Run]) -> None:
    first_with_seed: dict[int, Run] = {}
    for run in runs:
        first = first_with_seed.setdefault(run.seed, run)
        if first is not run:
            raise UserError(
                f"{first.directory} and {run.directory} have the same settings and the same seed ({run.seed}), "
                "which would understate the spread. Leave one out."
            )


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
