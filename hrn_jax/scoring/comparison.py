"""Gathers runs into the rows of a results table: one for each experiment, and one for the commonest label."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from hrn_jax.cases.case import OUTCOME_KINDS, Case, Judgment
from hrn_jax.cases.prediction import DefendantPrediction, Prediction, TermOfClass
from hrn_jax.config import HARMLESS
from hrn_jax.errors import UserError
from hrn_jax.scoring.evaluation import tally_kinds
from hrn_jax.scoring.matching import Matching, match
from hrn_jax.scoring.metrics import Tally
from hrn_jax.scoring.paper import AUTHORS_TERM

Tasks = Sequence[Mapping[str, Any]]  # As run.json and model.json store them.
_TASKS = "chain.tasks"
COMMONEST = "commonest label"


class ChainOfRun(NamedTuple):
    """A run's tasks as its config lists them, and what is left of them given the label kinds that its corpus has."""

    configured: Tasks
    trained: Tasks


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment:
    """Where some predictions came from: a run with its settings, or another system's file with only a name."""

    source: str  # A work directory or a prediction file.
    name: str
    seed: int | None = None
    settings: Mapping[str, str] = dataclasses.field(default_factory=dict)  # All that defines it: dotted key to JSON.
    trained_tasks: Tasks = ()  # What is left of its chain, given the label kinds that its corpus has.
    commonest: Mapping[str, Any] | None = None  # The commonest labels of its training cases.

    @classmethod
    def of_run(cls, directory: str, name: str | None, record: Mapping[str, Any], trained_tasks: Tasks) -> Self:
        """`record` is the run's run.json."""
        settings = {key: value for key, value in flatten(record["config"]) if key != "seed" and key not in HARMLESS}
        # A file is known by its content, not by its path.
        settings |= {f"data.{split}": content for split, content in record["data"].items()} | {"steps": record["steps"]}
        return cls(
            source=directory,
            name=name or record["name"],
            seed=record["config"]["seed"],
            settings={key: json.dumps(value, ensure_ascii=False) for key, value in settings.items()},
            trained_tasks=trained_tasks,
            commonest=record.get("commonest"),
        )

    @property
    def is_run(self) -> bool:
        return self.seed is not None

    @property
    def chain(self) -> ChainOfRun:
        return ChainOfRun(json.loads(self.settings.get(_TASKS, "[]")), self.trained_tasks)

    @property
    def other_settings(self) -> dict[str, str]:
        return {key: value for key, value in self.settings.items() if key != _TASKS}


def removes_nothing(ablated: ChainOfRun, full: ChainOfRun) -> bool:
    """Whether two configs ask different questions, and yet train the same chain, for lack of labels in the corpus."""

    def questions(tasks: Tasks) -> list[Any]:  # A task's name and wording change nothing but the noise.
        total = sum(task["weight"] for task in tasks)
        return [(list(task["answers"]), list(task["needs"]), task["weight"] / total) for task in tasks]

    ours, theirs = ([question[:2] for question in questions(chain.configured)] for chain in (ablated, full))
    return ours != theirs and questions(ablated.trained) == questions(full.trained)


def duplicate_of(experiment: Experiment, experiments: Sequence[Experiment]) -> Experiment | None:
    """The run with the most tasks among those from which `experiment` removes nothing."""
    duplicated = [
        other
        for other in experiments
        if other.other_settings == experiment.other_settings
        and len(other.chain.configured) > len(experiment.chain.configured)
        and removes_nothing(experiment.chain, other.chain)
    ]
    return max(duplicated, key=lambda other: len(other.chain.configured), default=None)


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@dataclasses.dataclass(frozen=True)
class ScoredRun:
    """One set of predictions, scored."""

    experiment: Experiment
    tallies: Mapping[str, Tally]
    gold_first_level: bool
    missing_defendants: int
    unknown_cases: int


@dataclasses.dataclass(frozen=True)
class ResultRow:
    """One line of the table."""

    title: str
    runs: tuple[ScoredRun, ...]  # One per seed.

    @property
    def gold_first_level(self) -> bool:
        return self.runs[0].gold_first_level

    def tallies(self, kind: str) -> list[Tally]:
        return [run.tallies[kind] for run in self.runs if kind in run.tallies]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """All that a results table shows."""

    systems: Sequence[ResultRow]
    commonest: ResultRow
    reference: ResultRow
    dataset: str
    split: str
    cases: Sequence[Case]

    @property
    def rows(self) -> list[ResultRow]:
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
) -> ScoredRun:
    matching = match(cases, predictions, multiljp=multiljp)
    if not any(pair.prediction for pair in matching.pairs):
        raise UserError(
            f"{experiment.source} answers for no defendant of the runs' cases, such as {cases[0].names[0]} in case "
            f"{cases[0].id}. Predictions are matched by id and name. If it is for another split, give --split."
        )
    if not matching.outcome_kinds:
        raise UserError(f"{experiment.source} predicts none of the articles, charges and terms that the cases have.")
    return _scored(experiment, matching, gold_first_level)


def commonest_row(experiments: Sequence[Experiment], cases: Sequence[Case], *, multiljp: bool) -> ResultRow:
    """Counts labels in the training cases of the first run that recorded them, or else in `cases` themselves."""
    recorded = next((one.commonest for one in experiments if one.commonest), None)
    matching = match(cases, commonest_predictions(recorded or commonest_labels(cases), cases), multiljp=multiljp)
    experiment = Experiment(source="", name=COMMONEST, commonest=recorded)
    return ResultRow(COMMONEST, (_scored(experiment, matching, gold_first_level=False),))


def group_into_rows(runs: Sequence[ScoredRun]) -> list[ResultRow]:
    rows = collections.defaultdict(list)
    for run in runs:
        rows[run.experiment.name, frozenset(run.experiment.settings.items()), run.gold_first_level].append(run)
    for seeds in rows.values():
        _refuse_repeated_seeds([run.experiment for run in seeds if run.experiment.is_run])
    return [ResultRow(_title(seeds[0], runs), tuple(seeds)) for seeds in rows.values()]


def find_row(rows: Sequence[ResultRow], title: str, source: str) -> ResultRow:
    """The row with this title, else the one that holds this directory's or file's ordinary predictions."""
    by_title = [row for row in rows if row.title == title]
    by_source = [
        row for row in rows for run in row.runs if run.experiment.source == source and not run.gold_first_level
    ]
    if not by_title + by_source:
        titles = "; ".join(row.title for row in rows)
        raise UserError(f"--against={title} is none of the rows. Give one of their paths, or one of: {titles}")
    return (by_title + by_source)[0]


def _scored(experiment: Experiment, matching: Matching, gold_first_level: bool) -> ScoredRun:
    missing = sum(pair.prediction is None for pair in matching.pairs)
    return ScoredRun(experiment, tally_kinds(matching), gold_first_level, missing, len(matching.unknown_cases))


def _title(run: ScoredRun, runs: Sequence[ScoredRun]) -> str:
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


def commonest_labels(cases: Iterable[Case]) -> dict[str, Any]:
    """The commonest set of articles, set of charges and term class, as JSON. A kind that no one has is left out."""
    counts: dict[str, collections.Counter[Any]] = collections.defaultdict(collections.Counter)
    for judgment in (defendant.judgment for case in cases for defendant in case.defendants):
        for kind, labels in (("articles", judgment.articles), ("charges", judgment.charges)):
            if labels:
                counts[kind][tuple(sorted(labels))] += 1
        if judgment.term:
            counts["term"][judgment.term.term_class] += 1
    # Sorted, so that a tie does not depend on the order of the cases.
    commonest = {kind: max(sorted(counter), key=counter.__getitem__) for kind, counter in counts.items()}
    return {kind: answer if kind == "term" else list(answer) for kind, answer in commonest.items()}


def commonest_predictions(commonest: Mapping[str, Any], cases: Iterable[Case]) -> Iterator[Prediction]:
    judgment = Judgment(
        articles=tuple(commonest.get("articles", ())) or None,
        charges=tuple(commonest.get("charges", ())) or None,
        term=TermOfClass(stated_class=commonest["term"]) if "term" in commonest else None,
    )
    return (Prediction(case.id, tuple(DefendantPrediction(name, judgment) for name in case.names)) for case in cases)
