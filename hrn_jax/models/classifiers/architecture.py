"""What a baseline gives the shared code: a vocabulary, and a way to make its network and its first weights."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from flax import nnx

from hrn_jax.config import Config
from hrn_jax.models.classifiers.network import ClassifierNetwork, Heads
from hrn_jax.models.step import ParamGroup
from hrn_jax.nn.execution import Execution
from hrn_jax.storage.weight_files import HostParams


class Tokens(NamedTuple):
    """A text's tokens, as three int32 arrays of one length."""

    ids: np.ndarray
    starts: np.ndarray  # In characters of the text.
    numbers: np.ndarray  # Each numeral's value, and NOT_A_NUMBER elsewhere.


class SpecialIds(NamedTuple):
    """The ids of the unknown token, and of the tokens that no text gives."""

    unk_id: int
    asked_id: int  # Stands for each mention of the defendant who is being judged.
    defendant_ids: tuple[int, ...]  # For the others, by first mention. Any beyond the last share it.
    prefix: tuple[int, ...] = ()  # Before the fact,
    suffix: tuple[int, ...] = ()  # and after it.


class FactTokenizer(Protocol):
    """Cuts a fact into the tokens that one baseline reads."""

    @property
    def special(self) -> SpecialIds: ...

    @property
    def fingerprint(self) -> str:
        """It changes whenever some text would give other tokens."""

    def tokenize(self, text: str) -> Tokens:
        """`text` is a stretch of a fact between two mentions, and may be empty."""


class ClassifierArchitecture(Protocol):
    """One baseline's sizes and vocabulary."""

    @property
    def vocabulary(self) -> FactTokenizer: ...

    @property
    def kinds(self) -> tuple[str, ...]:
        """The label kinds that it can predict."""

    @property
    def max_tokens(self) -> int:
        """The most that it reads for one defendant. It is stored as "max_tokens" in model.json."""

    def execution(self, precision: str, device: Any) -> Execution:
        """`precision` is auto, float32 or bfloat16."""

    def micro_batch_tokens(self, on_cpu: bool) -> int:
        """How many tokens a device does best to take at a time. Training halves it until a step fits."""

    def network(self, heads: Heads, execution: Execution, rngs: nnx.Rngs) -> ClassifierNetwork: ...

    def pretrained_params(self, config: Config, random: HostParams, facts: Iterable[np.ndarray]) -> HostParams:
        """The first weights that replace some of the `random` ones. `facts` are the training facts' token ids."""

    def group_of(self, name: str) -> ParamGroup: ...

    def to_json(self) -> dict[str, Any]:
        """Stored as "architecture" in model.json."""

    def files(self) -> dict[str, bytes]: ...

    def describe(self) -> dict[str, str]: ...
