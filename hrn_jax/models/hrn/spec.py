"""Everything about an HRN except its weights. Work directories and exported models store it alike."""

import dataclasses
import functools
from typing import Any, Self

import jax
import numpy as np

from hrn_jax.cases.case import KINDS
from hrn_jax.cases.labels import Labels
from hrn_jax.chain.answers import AnswerFormat
from hrn_jax.chain.grammar import Grammar, build_grammar
from hrn_jax.chain.questions import PromptBuilder
from hrn_jax.chain.readings import Reader, make_reader
from hrn_jax.chain.spiece import SentencePiece
from hrn_jax.chain.tasks import Chain
from hrn_jax.chain.tokenizer import Tokenizer, Vocabulary
from hrn_jax.chain.wordpiece import WordPiece, WordPieceConfig
from hrn_jax.files import Path
from hrn_jax.models.hrn import fusion
from hrn_jax.models.hrn.generation import HrnModel
from hrn_jax.models.seam import Params, ParamShapes
from hrn_jax.nn.architecture import Architecture, Execution
from hrn_jax.nn.bert import BertConfig
from hrn_jax.nn.execution import choose_execution


@dataclasses.dataclass(frozen=True, kw_only=True)
class HrnSpec:
    """HRN's side of `seam.ModelSpec`."""

    architecture: Architecture
    chain: Chain
    tokenizer: Tokenizer
    labels: Labels
    answer_tokens: int  # The longest answer that decoding may give.
    dataset: str
    family: str = "hrn"

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(kind for kind in KINDS if any(kind in task.answers for task in self.chain.tasks))

    @functools.cached_property
    def prompt_builder(self) -> PromptBuilder:
        return PromptBuilder(self.chain, AnswerFormat(self.tokenizer, self.labels))

    @functools.cached_property
    def reader(self) -> Reader:
        return make_reader(self.chain, self.tokenizer)

    @functools.cached_property
    def grammar(self) -> Grammar:
        return build_grammar(self.prompt_builder.answers, self.chain.tasks)

    @functools.cached_property
    def head_tokens(self) -> np.ndarray:
        """The token of each row of the output head, ascending."""
        is_full = self.architecture.output_size == self.architecture.vocab_size
        return np.arange(self.architecture.vocab_size) if is_full else self.grammar.pieces

    def execution(self, precision: str, device: Any) -> Execution:
        heads, head_size = self.architecture.encoder_heads
        return choose_execution(precision, device, heads=heads, head_size=head_size, length=self.chain.paragraph_tokens)

    def param_shapes(self) -> ParamShapes:
        return fusion.param_shapes(self.architecture)

    def bind(self, params: Params, precision: str) -> HrnModel:
        return HrnModel(self, params, self.execution(precision, jax.local_devices()[0]))

    def describe(self) -> dict[str, str]:
        chain = self.chain
        return {
            "Tasks": ", ".join(task.name for task in chain.tasks),
            "Reading": f"{chain.reading}, up to {chain.paragraphs} paragraphs of {chain.paragraph_tokens} tokens",
        }

    def files(self) -> dict[str, bytes]:
        return {self.tokenizer.vocabulary.file_name: self.tokenizer.vocabulary.content}

    def to_json(self) -> dict[str, Any]:
        vocabulary = self.tokenizer.vocabulary
        wordpiece = {"wordpiece": dataclasses.asdict(vocabulary.config)} if isinstance(vocabulary, WordPiece) else {}
        return {
            "architecture": dataclasses.asdict(self.architecture),
            "chain": dataclasses.asdict(self.chain),
            "answer_tokens": self.answer_tokens,
            "tokenizer": {"first_added": self.tokenizer.first_added} | wordpiece,
        }

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        bert = saved["architecture"]["bert"]
        return cls(
            architecture=Architecture(**saved["architecture"] | {"bert": bert and BertConfig(**bert)}),
            chain=Chain.from_json(saved["chain"]),
            tokenizer=Tokenizer(_read_vocabulary(saved["tokenizer"], folder), saved["tokenizer"]["first_added"]),
            labels=Labels.from_json(saved["labels"]),
            answer_tokens=saved["answer_tokens"],
            dataset=saved["dataset"],
        )


def _read_vocabulary(saved: dict[str, Any], folder: Path) -> Vocabulary:
    if "wordpiece" in saved:
        return WordPiece((folder / WordPiece.file_name).read_bytes(), WordPieceConfig(**saved["wordpiece"]))
    return SentencePiece((folder / SentencePiece.file_name).read_bytes())
