"""What tells one experiment from another: its settings, its data, and the chain that its corpus left it."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from hrn_jax.config import HARMLESS

Tasks = Sequence[Mapping[str, Any]]  # As run.json and model.json store them.
_TASKS = "chain.tasks"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment:
    """Where some predictions came from. Of another system's file, only the source and the name are known."""

    source: str  # A work directory or a prediction file.
    name: str
    seed: int | None = None
    settings: Mapping[str, str] = dataclasses.field(default_factory=dict)  # All that defines it: dotted key to JSON.
    trained_tasks: Tasks = ()  # What is left of its chain, given the label kinds that its corpus has.
    commonest: Mapping[str, Any] | None = None  # The commonest labels of its training cases.

    @classmethod
    def of_run(cls, directory: str, name: str | None, record: Mapping[str, Any], trained_tasks: Tasks) -> Self:
        """`record` is the run's run.json."""
        settings = {key: value for key, value in _flatten(record["config"]) if key != "seed" and key not in HARMLESS}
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
    def configured_tasks(self) -> list[Any]:
        """What each task of its config answers and needs."""
        return [(task["answers"], task["needs"]) for task in json.loads(self.settings.get(_TASKS, "[]"))]

    @property
    def trained_as(self) -> Any:
        """Equal for runs that train the same model. A task's name and wording change nothing but the noise."""
        total = sum(task["weight"] for task in self.trained_tasks)
        tasks = [(task["answers"], task["needs"], task["weight"] / total) for task in self.trained_tasks]
        return tasks, {key: value for key, value in self.settings.items() if key != _TASKS}


def ablated_in_vain(experiment: Experiment, experiments: Sequence[Experiment]) -> Experiment | None:
    """The run that `experiment` only repeats, because all that it takes from the chain was absent from the corpus."""
    if not experiment.trained_tasks:
        return None
    alike = [other for other in experiments if other.trained_as == experiment.trained_as]
    fullest = max(alike, key=lambda other: len(other.configured_tasks))
    return None if fullest.configured_tasks == experiment.configured_tasks else fullest


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
