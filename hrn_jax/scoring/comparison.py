"""Gathers runs into the rows of a results table: one row per experiment, with its seeds."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from hrn_jax.cases.case import OUTCOME_KINDS, Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.errors import UserError
from hrn_jax.scoring.commonest import commonest_labels, commonest_predictions
from hrn_jax.scoring.evaluation import tally_kinds
from hrn_jax.scoring.experiments import Experiment
from hrn_jax.scoring.matching import Matching, match
from hrn_jax.scoring.metrics import AUTHORS_TERM, Tally

COMMONEST = "commonest label"


@dataclasses.dataclass(frozen=True)
class Run:
    """One set of predictions, scored."""

    experiment: Experiment
    tallies: Mapping[str, Tally]
    gold_first_level: bool
    missing_defendants: int
    unknown_cases: int


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of the table."""

    title: str
    runs: tuple[Run, ...]  # One per seed.

    @property
    def gold_first_level(self) -> bool:
        return self.runs[0].gold_first_level

    def tallies(self, kind: str) -> list[Tally]:
        return [run.tallies[kind] for run in self.runs if kind in run.tallies]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """All that a results table shows."""

    systems: Sequence[Row]
    commonest: Row
    reference: Row
    dataset: str
    split: str
    cases: Sequence[Case]

    @property
    def rows(self) -> list[Row]:
        return [*self.systems, self.commonest]

    @property
    def defendants(self) -> dict[str, int]:
        """How many each of the table's label kinds covers."""
        tallies = {kind: counts for row in self.systems for run in row.runs for kind, counts in run.tallies.items()}
        return {kind: int(tallies[kind].defendants.sum()) for kind in (*OUTCOME_KINDS, AUTHORS_TERM) if kind in tallies}


def score_run(
    experiment: Experiment,
    cases: Sequence[Case],
    predictions: Iterable[Prediction],
    *,
    multiljp: bool,
    gold_first_level: bool = False,
) -> Run:
    matching = match(cases, predictions, multiljp=multiljp)
    if not any(pair.prediction for pair in matching.pairs):
        raise UserError(
            f"{experiment.source} answers for no defendant of the runs' cases, such as {cases[0].names[0]} in case "
            f"{cases[0].id}. Predictions are matched by id and name. If it is for another split, give --split."
        )
    if not matching.outcome_kinds:
        raise UserError(f"{experiment.source} predicts none of the articles, charges and terms that the cases have.")
    return _scored(experiment, matching, gold_first_level)


def commonest_row(experiments: Sequence[Experiment], cases: Sequence[Case], *, multiljp: bool) -> Row:
    """From the training cases of the first run that recorded them. If none did, from `cases` themselves."""
    recorded = next((one.commonest for one in experiments if one.commonest), None)
    matching = match(cases, commonest_predictions(recorded or commonest_labels(cases), cases), multiljp=multiljp)
    experiment = Experiment(source="", name=COMMONEST, commonest=recorded)
    return Row(COMMONEST, (_scored(experiment, matching, gold_first_level=False),))


def group_into_rows(runs: Sequence[Run]) -> list[Row]:
    rows = collections.defaultdict(list)
    for run in runs:
        rows[run.experiment.name, frozenset(run.experiment.settings.items()), run.gold_first_level].append(run)
    for seeds in rows.values():
        _refuse_repeated_seeds([run.experiment for run in seeds if run.experiment.is_run])
    return [Row(_title(seeds[0], runs), tuple(seeds)) for seeds in rows.values()]


def find_row(rows: Sequence[Row], title: str, source: str) -> Row:
    """The row with this title, else the one that holds this directory's or file's ordinary predictions."""
    by_title = [row for row in rows if row.title == title]
    by_source = [
        row for row in rows for run in row.runs if run.experiment.source == source and not run.gold_first_level
    ]
    if not by_title + by_source:
        titles = "; ".join(row.title for row in rows)
        raise UserError(f"--against={title} is none of the rows. Give one of their paths, or one of: {titles}")
    return (by_title + by_source)[0]


def _scored(experiment: Experiment, matching: Matching, gold_first_level: bool) -> Run:
    missing = sum(pair.prediction is None for pair in matching.pairs)
    return Run(experiment, tally_kinds(matching), gold_first_level, missing, len(matching.unknown_cases))


def _title(run: Run, runs: Sequence[Run]) -> str:
    """The run's name, with whichever settings tell it from others of that name."""
    name, own = run.experiment.name, run.experiment.settings
    namesakes = [other.experiment.settings for other in runs if other.experiment.name == name]
    if not all(namesakes) and any(namesakes):
        raise UserError(f"A run and a prediction file are both named {name}. Name one otherwise, as NAME=PATH.")
    keys = sorted({key for settings in namesakes for key in settings})
    differing = [key for key in keys if len({settings.get(key) for settings in namesakes}) > 1]
    details = ", ".join(key + "=" + own.get(key, "unset").strip('"') for key in differing)
    return name + (f" ({details})" if details else "") + (", gold level 1" if run.gold_first_level else "")


def _refuse_repeated_seeds(experiments: Sequence[Experiment]) -> None:
    first_with_seed: dict[int | None, Experiment] = {}
    for experiment in experiments:
        first = first_with_seed.setdefault(experiment.seed, experiment)
        if first is not experiment:
            raise UserError(
                f"{first.source} and {experiment.source} have the same settings and the same seed ({first.seed}), "
                "which would understate the spread. Leave one out."
            )
