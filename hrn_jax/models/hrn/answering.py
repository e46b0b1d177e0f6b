"""What greedy decoding and deciding by probability share: questions, and the encoded readings that answer them.

Buffers are sized for ordinary questions. One that needs more is answered on its own, in buffers four, sixteen, ...
times as large, so that no other pays for it.
"""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hrn_jax.cases.case import MAX_DEFENDANTS
from hrn_jax.chain.questions import Question
from hrn_jax.chain.readings import Reading
from hrn_jax.chain.tasks import Task
from hrn_jax.models.hrn.chain_state import Answer, ChainState
from hrn_jax.models.hrn.fusion import EncoderOutputs
from hrn_jax.models.hrn.programs import Loaded, Target, select_step

if TYPE_CHECKING:
    from hrn_jax.models.hrn.spec import HrnSpec

PROMPT_TOKENS, GROWTH = 32, 4


class Asked(NamedTuple):
    """A question, and the row of the batch that it is answered from."""

    row: int
    state: ChainState
    question: Question


@dataclasses.dataclass(frozen=True)
class EncodedBatch:
    """Readings on the devices. Rows past the last reading are padding."""

    target: Target
    loaded: Loaded
    readings: Sequence[Reading]
    encoded: EncoderOutputs
    explain: bool  # Whether attention is worth fetching.

    @property
    def size(self) -> int:
        return self.encoded.padding.shape[0]

    def only(self, row: int) -> "EncodedBatch":
        encoded = select_step(self.target, self.encoded, np.int32(row))
        return dataclasses.replace(self, readings=self.readings[row : row + 1], encoded=encoded)

    def answer(self, row: int, fields: dict[str, Any], attention: np.ndarray | None, **scores: Any) -> Answer:
        """`attention` is over the row's padded paragraphs."""
        reading = self.readings[row]
        positions = np.concatenate(reading.positions)
        if attention is None:
            return Answer(fields, positions, np.zeros(0), **scores)
        is_real = np.asarray(self.encoded.padding)[row] == 0
        return Answer(fields, positions, attention[is_real][reading.fact_mask()], **scores)


def longest_prompt(spec: "HrnSpec", tasks: Sequence[Task]) -> int:
    """That the decoder can be given. What a prompt needs was an earlier answer."""
    if not spec.reader.shares_encodings:
        return 0
    names = [MAX_DEFENDANTS if task.per_case else 1 for task in tasks]
    return max(
        len(spec.tokenizer.encode(task.prompt)) + count + 2 + len(task.needs) * spec.answer_tokens
        for task, count in zip(tasks, names, strict=True)
    )
