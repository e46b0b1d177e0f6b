"""The chain is data: a list of tasks, each saying what it needs and what it answers."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, Literal, Self

from hrn_jax.cases.case import KINDS
from hrn_jax.errors import UserError

FIRST_LEVEL = ("relationships", "circumstances")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """One kind of question."""

    name: str
    prompt: str  # The task's description, as the model reads it.
    answers: tuple[str, ...]  # Label kinds, in the order in which the answer gives them.
    needs: tuple[str, ...] = ()  # Label kinds, answered by earlier tasks, that go into the prompt.
    weight: float = 1.0  # Of each answer token in the loss.

    @property
    def per_case(self) -> bool:
        """Whether it is asked once for the case, and not once for each defendant."""
        return "relationships" in self.answers


HRN_TASKS = (
    Task(name="relationships", prompt="共犯关系", answers=("relationships",), weight=0.6),
    Task(name="circumstances", prompt="量刑情节", answers=("circumstances",), needs=("relationships",), weight=0.8),
    Task(name="forward", prompt="依法定罪量刑", answers=("articles", "charges", "term"), needs=FIRST_LEVEL, weight=1.4),
    Task(
        name="backward", prompt="由刑期推法条", answers=("term", "charges", "articles"), needs=FIRST_LEVEL, weight=1.2
    ),
)


@dataclasses.dataclass(slots=True)
class Chain:
    """The tasks, and how a fact is read for them."""

    reading: Literal["per_question", "once"] = "per_question"
    """Encode the fact for every question, with its prompt, as the paper does; or once for the whole case."""
    mark_defendant: bool = True
    """With `per_question`: one fixed token stands for the defendant asked about, in the fact and in the prompt."""
    paragraphs: int = 3
    """K: the most paragraphs of a fact that are read."""
    paragraph_tokens: int = 768
    """M: the most tokens in a paragraph, with its prompt."""
    decision: Literal["greedy", "probability"] = "greedy"
    """Follow the likeliest tokens, as the paper does; or score the training cases' answers and take the likeliest."""
    ngram_weight: float = 0.0
    """With `probability`: the share of each answer's score that comes from the prior, `model.prior`."""
    tasks: tuple[Task, ...] = HRN_TASKS
    """The questions asked, in order. Set in a config file only."""

    @property
    def has_prior(self) -> bool:
        return self.decision == "probability" and self.ngram_weight > 0

    @property
    def defendant_kinds(self) -> tuple[str, ...]:
        """The label kinds that it answers for each defendant."""
        return tuple(kind for kind in KINDS if kind in _answered_by(self.tasks) and kind != "relationships")

    def drop(self, name: str) -> None:
        """Removes a task. What only that task answered is no longer in the later tasks' prompts."""
        self._require(name)
        kept = [task for task in self.tasks if task.name != name]
        lost = _answered_by(self.tasks) - _answered_by(kept)
        self.tasks = tuple(
            dataclasses.replace(task, needs=tuple(kind for kind in task.needs if kind not in lost)) for task in kept
        )

    def change(self, name: str, **settings: Any) -> None:
        self._require(name)
        self.tasks = tuple(dataclasses.replace(task, **settings) if task.name == name else task for task in self.tasks)

    def restricted_to(self, kinds: Collection[str]) -> Self:
        """The chain for a corpus that has only these label kinds."""
        tasks: list[Task] = []
        for task in self.tasks:
            answers = tuple(kind for kind in task.answers if kind in kinds)
            needs = tuple(kind for kind in task.needs if kind in _answered_by(tasks))
            repeats = answers != task.answers and any((answers, needs) == (t.answers, t.needs) for t in tasks)
            if answers and not repeats:
                tasks.append(dataclasses.replace(task, answers=answers, needs=needs))
        return dataclasses.replace(self, tasks=tuple(tasks))

    def stages(self) -> list[list[int]]:
        """Indices of tasks, in groups that can be asked together because none needs another's answer."""
        stages: list[list[int]] = [[]]
        for index, task in enumerate(self.tasks):
            if any(kind in self.tasks[earlier].answers for earlier in stages[-1] for kind in task.needs):
                stages.append([])
            stages[-1].append(index)
        return stages

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        tasks = [task | {"answers": tuple(task["answers"]), "needs": tuple(task["needs"])} for task in saved["tasks"]]
        return dataclasses.replace(cls(**saved), tasks=tuple(Task(**task) for task in tasks))

    def _require(self, name: str) -> None:
        names = [task.name for task in self.tasks]
        if name not in names:
            raise UserError(f"The chain has no task named {name!r}. Its tasks are {', '.join(names)}.")


def _answered_by(tasks: Sequence[Task]) -> set[str]:
    return {kind for task in tasks for kind in task.answers}


def check_tasks(tasks: Sequence[Task]) -> None:
    if not tasks or len({task.name for task in tasks}) < len(tasks):
        raise UserError("chain.tasks needs at least one task, and a different name for each.")
    for index, task in enumerate(tasks):
        if problem := _problem_with(task, earlier=tasks[:index]):
            raise UserError(f"The task {task.name!r} {problem}.")


def _problem_with(task: Task, *, earlier: Sequence[Task]) -> str | None:
    if not task.answers or len(set(task.answers)) < len(task.answers) or {*task.answers, *task.needs} - set(KINDS):
        return f"must give `answers` and `needs` as tuples of {', '.join(KINDS)}, with at least one answer, each once"
    if task.per_case and (len(task.answers) > 1 or task.needs):
        return "answers relationships, which belong to the whole case, so it can need and answer nothing else"
    if task.weight <= 0 or not task.prompt.strip():
        return "needs a prompt and a weight above 0"
    for kind in task.needs:
        if kind not in _answered_by(earlier):
            return f"needs {kind}, so it must come after a task that answers {kind}"
    return None
