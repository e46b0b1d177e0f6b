"""All that training and inference know of a model.

A family's module gives two functions, which `families.py` finds:

    make_learner(config, splits, dataset, resumed) -> Learner
    load_spec(saved, folder) -> ModelSpec

`resumed` is the spec of the run being resumed, or None. By then the pretrained source and the downloads may be gone,
so a learner reads them only when `resumed` is None, and in `first_state`. A model that is fitted in one go gives
`new_spec` in place of `make_learner`; see `fitted.py`.
"""

import dataclasses
import math
from collections.abc import Collection, Generator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.labels import Labels
from hrn_jax.cases.prediction import Prediction
from hrn_jax.datasets.corpus import Corpus

Params = dict[str, Any]  # Arrays by dotted name, such as "encoder.layers.attention.query". Files store these names.
ParamShapes = dict[str, Any]  # Each is a `jax.ShapeDtypeStruct` or an `ArrayShape`.
TrainState = dict[str, dict[str, Any]]  # Named parts, each a flat dictionary of arrays. "weights" is the Params.


@dataclasses.dataclass(frozen=True)
class ArrayShape:
    """What `jax.ShapeDtypeStruct` says of an array, for a model that does without JAX."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Model(Protocol):
    """A spec with its weights, on this process's devices."""

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        """One prediction for each of any number of cases, in order, with uncalibrated probabilities.

        The `given` label kinds are taken from the cases, where they have them, and the later ones are predicted from
        those. What a prediction says of a given kind is still the model's own answer.
        """

    def warm_up(self) -> None:
        """Compiles every program that `predict` can need."""


class AnswerScores(NamedTuple):
    """A model's probability of every answer that it knows. Each array has a row for each named defendant."""

    defendants: list[tuple[int, str]]  # The index of each row's case, and the defendant's name.
    answers: dict[str, list[Any]]  # By label kind: sets of labels as sorted tuples, or term classes.
    log_probs: dict[str, np.ndarray]  # By label kind: [defendants, answers].


class ScoringModel(Model, Protocol):
    """A model that can be the prior of an ensemble."""

    def score(self, cases: Sequence[Case], *, given: Collection[str] = ()) -> AnswerScores: ...


class ModelSpec(Protocol):
    """All of a model but its weights."""

    @property
    def family(self) -> str: ...

    @property
    def dataset(self) -> str:
        """What it was trained on: multiljp, synthetic or files."""

    @property
    def labels(self) -> Labels:
        """Those of the training cases."""

    @property
    def kinds(self) -> tuple[str, ...]:
        """The label kinds that it predicts."""

    def to_json(self) -> dict[str, Any]:
        """The family's own entries of model.json. `family`, `dataset` and `labels` are stored beside them."""

    def files(self) -> dict[str, bytes]:
        """Its other files, such as a tokenizer, by name. Exports ship them, so they hold no text of a case."""

    def describe(self) -> dict[str, str]:
        """Rows for the model card."""

    def param_shapes(self) -> ParamShapes: ...

    def bind(self, params: Params, precision: str) -> Model:
        """`params` are whole on each of this process's devices. `precision` is auto, float32 or bfloat16."""


class Losses(NamedTuple):
    """Of one update. They may still be on the device."""

    total: Any
    by_task: Mapping[str, Any]  # NaN for a task that the batch lacks.
    gradient_norm: Any


class Update(NamedTuple):
    """The state after one step. The next step reuses its memory."""

    state: TrainState
    losses: Losses
    learning_rate: float
    flops: float  # Of this process's share, or 0 if unknown.


class Learner(Protocol):
    """How a model is trained. Making one is quick: it compiles nothing and loads no weights."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def steps(self) -> int: ...

    def questions_after(self, step: int) -> int:
        """How many questions (for a baseline, defendants) the first `step` steps train on."""

    def validates_after(self, step: int) -> bool: ...

    def state_shapes(self) -> TrainState:
        """With their shardings, and without the frozen weights."""

    def first_state(self) -> TrainState:
        """Weights named "frozen.…" never change. They are a part of their own, "frozen", which is stored once."""

    def updates(self, step: int, state: TrainState) -> Generator[Update]:
        """One for each step after `step`. The step and the seed alone decide its batch and its dropout."""


@runtime_checkable
class LearnerWithPrior(Protocol):
    """A learner whose first state lacks some frozen weights, which no step reads and which are slow to fit."""

    def fit_prior(self, corpus: Corpus) -> dict[str, np.ndarray]:
        """It uses no device, so that it can run beside the steps."""
