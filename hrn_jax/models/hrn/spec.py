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
from hrn_jax.chain.tasks import Chain
from hrn_jax.files import Path
from hrn_jax.models.decisions import Candidates
from hrn_jax.models.hrn import fusion
from hrn_jax.models.hrn.deliberation import Decider
from hrn_jax.models.hrn.embedding_rows import TrainedRows
from hrn_jax.models.hrn.model import HrnModel
from hrn_jax.models.hrn.ngrams import ngram_shapes
from hrn_jax.models.linear.config import LinearConfig
from hrn_jax.models.seam import Params, ParamShapes
from hrn_jax.nn.architecture import Architecture
from hrn_jax.nn.bert import BertConfig
from hrn_jax.nn.execution import Execution, choose_execution
from hrn_jax.text.spiece import SentencePiece
from hrn_jax.text.tokenizer import Tokenizer, Vocabulary
from hrn_jax.text.wordpiece import WordPiece, WordPieceConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class HrnSpec:
    """HRN's side of `seam.ModelSpec`."""

    architecture: Architecture
    chain: Chain
    tokenizer: Tokenizer
    labels: Labels
    answer_tokens: int  # The longest answer that decoding may give.
    candidates: dict[str, Candidates]  # By decision, if it decides by probability.
    ngrams: LinearConfig | None  # Of its n-gram path, if it has one.
    trained_rows: TrainedRows | None  # Of the embedding, if most of it is never used in training.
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
    def decider(self) -> Decider:
        return Decider(self.chain, self.prompt_builder.answers, self.candidates, self.grammar.pieces)

    @functools.cached_property
    def head_tokens(self) -> np.ndarray:
        """The token of each row of the output head, ascending."""
        is_full = self.architecture.output_size == self.architecture.vocab_size
        return np.arange(self.architecture.vocab_size) if is_full else self.grammar.pieces

    def execution(self, precision: str, device: Any) -> Execution:
        heads, head_size = self.architecture.encoder_heads
        return choose_execution(precision, device, heads=heads, head_size=head_size, length=self.chain.paragraph_tokens)

    @property
    def trained_architecture(self) -> Architecture:
        """As the training step sees it."""
        rows = self.trained_rows
        return dataclasses.replace(self.architecture, vocab_size=len(rows.ids)) if rows else self.architecture

    def trained_row_of(self, ids: np.ndarray) -> np.ndarray:
        return self.trained_rows.row_of(ids, self.tokenizer.unk_id) if self.trained_rows else ids

    def param_shapes(self) -> ParamShapes:
        network = fusion.param_shapes(self.architecture)
        stored = self.trained_rows.split_shapes(network) if self.trained_rows else network
        return stored | (ngram_shapes(self.ngrams) if self.ngrams else {})

    def network_params(self, params: Params) -> Params:
        """The weights of `FusionInDecoder`, from those that are stored."""
        network = {name: params[name] for name in fusion.param_shapes(self.architecture)}
        return network | ({"embedding": self.trained_rows.whole_embedding(params)} if self.trained_rows else {})

    def bind(self, params: Params, precision: str) -> HrnModel:
        return HrnModel(self, params, self.execution(precision, jax.local_devices()[0]))

    def describe(self) -> dict[str, str]:
        chain = self.chain
        return {
            "Tasks": ", ".join(task.name for task in chain.tasks),
            "Reading": f"{chain.reading}, up to {chain.paragraphs} paragraphs of {chain.paragraph_tokens} tokens",
            "Decision": chain.decision + (f", {chain.ngram_weight:.0%} from n-grams" if self.ngrams else ""),
        }

    def files(self) -> dict[str, bytes]:
        vocabulary, rows = self.tokenizer.vocabulary, self.trained_rows
        return {vocabulary.file_name: vocabulary.content} | ({rows.file_name: rows.content} if rows else {})

    def to_json(self) -> dict[str, Any]:
        vocabulary = self.tokenizer.vocabulary
        wordpiece = {"wordpiece": dataclasses.asdict(vocabulary.config)} if isinstance(vocabulary, WordPiece) else {}
        return {
            "architecture": dataclasses.asdict(self.architecture),
            "chain": dataclasses.asdict(self.chain),
            "answer_tokens": self.answer_tokens,
            "candidates": {decision: candidates.to_json() for decision, candidates in self.candidates.items()},
            "ngrams": self.ngrams and self.ngrams.to_json(),
            "tokenizer": {"first_added": self.tokenizer.first_added} | wordpiece,
        }

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        bert, rows = saved["architecture"]["bert"], folder / TrainedRows.file_name
        return cls(
            architecture=Architecture(**saved["architecture"] | {"bert": bert and BertConfig(**bert)}),
            chain=Chain.from_json(saved["chain"]),
            tokenizer=Tokenizer(_read_vocabulary(saved["tokenizer"], folder), saved["tokenizer"]["first_added"]),
            labels=Labels.from_json(saved["labels"]),
            answer_tokens=saved["answer_tokens"],
            candidates={decision: Candidates.from_json(one) for decision, one in saved["candidates"].items()},
            ngrams=saved["ngrams"] and LinearConfig.from_json(saved["ngrams"]),
            trained_rows=TrainedRows.from_content(rows.read_bytes()) if rows.name in saved["files"] else None,
            dataset=saved["dataset"],
        )


def _read_vocabulary(saved: dict[str, Any], folder: Path) -> Vocabulary:
    if "wordpiece" in saved:
        return WordPiece((folder / WordPiece.file_name).read_bytes(), WordPieceConfig(**saved["wordpiece"]))
    return SentencePiece((folder / SentencePiece.file_name).read_bytes())
