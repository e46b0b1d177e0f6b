"""Everything about a model except its weights. Work directories and exported models store it alike."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from hrn_jax.cases.labels import Labels
from hrn_jax.chain.answers import AnswerFormat
from hrn_jax.chain.grammar import Grammar, build_grammar
from hrn_jax.chain.questions import PromptBuilder
from hrn_jax.chain.tasks import Chain
from hrn_jax.chain.tokenizer import Tokenizer
from hrn_jax.errors import UserError
from hrn_jax.files import Path, atomic_write, write_json
from hrn_jax.nn.architecture import Architecture
from hrn_jax.storage.workdir import FORMAT_VERSION, read_versioned

BLUEPRINT_FILE, TOKENIZER_FILE = "model.json", "spiece.model"


@dataclasses.dataclass(frozen=True, kw_only=True)
class HrnSpec:
    architecture: Architecture
    chain: Chain
    tokenizer: Tokenizer
    labels: Labels
    answer_tokens: int  # The longest answer that decoding may give.
    dataset: str  # What it was trained on: multiljp, synthetic or files.

    @functools.cached_property
    def prompt_builder(self) -> PromptBuilder:
        return PromptBuilder(self.chain, AnswerFormat(self.tokenizer, self.labels))

    @functools.cached_property
    def grammar(self) -> Grammar:
        return build_grammar(self.prompt_builder.answers, self.chain.tasks)

    @functools.cached_property
    def head_tokens(self) -> np.ndarray:
        """The token of each row of the output head, ascending."""
        is_full = self.architecture.outputs == self.architecture.vocabulary
        return np.arange(self.architecture.vocabulary) if is_full else self.grammar.pieces

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "dataset": self.dataset,
            "architecture": dataclasses.asdict(self.architecture),
            "chain": dataclasses.asdict(self.chain),
            "answer_tokens": self.answer_tokens,
            "tokenizer": {"fingerprint": self.tokenizer.fingerprint, "first_added": self.tokenizer.first_added},
            "labels": self.labels.to_json(),
        }

    def save(self, folder: Path) -> None:
        with atomic_write(folder / TOKENIZER_FILE) as file:
            file.write(self.tokenizer.spiece)
        write_json(folder / BLUEPRINT_FILE, self.to_json())

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / BLUEPRINT_FILE).exists():
            raise UserError(
                f"{folder} has no {BLUEPRINT_FILE}. Give a work directory of `train`, or an exported model."
            )
        saved = read_versioned(folder / BLUEPRINT_FILE)
        tokenizer = Tokenizer.read(folder / TOKENIZER_FILE, saved["tokenizer"]["first_added"])
        if tokenizer.fingerprint != saved["tokenizer"]["fingerprint"]:
            raise UserError(f"{folder / TOKENIZER_FILE} is not the tokenizer that this model was trained with.")
        return cls(
            architecture=Architecture(**saved["architecture"]),
            chain=Chain.from_json(saved["chain"]),
            tokenizer=tokenizer,
            labels=Labels.from_json(saved["labels"]),
            answer_tokens=saved["answer_tokens"],
            dataset=saved["dataset"],
        )
