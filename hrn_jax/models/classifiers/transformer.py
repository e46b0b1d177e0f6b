"""BERT and Lawformer: a pretrained encoder reads `[CLS] defendant [SEP] fact [SEP]`, and linear heads read [CLS]."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from flax import nnx

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.config import Config
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.errors import UserError
from hrn_jax.files import Path, fingerprint
from hrn_jax.models.classifiers.architecture import SpecialIds, Tokens
from hrn_jax.models.classifiers.network import NOT_A_NUMBER, ClassifierNetwork, Heads, Inputs, Outputs, output_layer
from hrn_jax.models.step import ParamGroup
from hrn_jax.nn.bert import Bert, BertConfig
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution, choose_execution, without_cudnn
from hrn_jax.pretrained.loader import open_pretrained
from hrn_jax.storage.weight_files import HostParams
from hrn_jax.text.vocabulary import Vocabulary, load_vocabulary

# What each placeholder means: the asked defendant, and then the others. Its embedding starts from these words.
_PLACEHOLDER_WORDS = ("被告本人", *(f"同案{number}" for number in range(1, 17)))
_WORD_EMBEDDINGS = "bert.word_embeddings.embedding"


class BertClassifier(ClassifierNetwork):
    """The encoder's word embeddings have a row for each placeholder, after its own."""

    def __init__(self, config: BertConfig, heads: Heads, execution: Execution, rngs: nnx.Rngs) -> None:
        vocab_size = config.vocab_size + len(_PLACEHOLDER_WORDS)
        self.bert = Bert(dataclasses.replace(config, vocab_size=vocab_size), execution, rngs)
        self.outputs = nnx.Dict({kind: output_layer(config.hidden_size, head, rngs) for kind, head in heads.items()})

    def __call__(self, inputs: Inputs, labels: None, dropout: Dropout) -> Outputs:
        on_encoder, on_summary = dropout.at(0), dropout.at(1)
        states = self.bert(inputs.input_ids, inputs.lengths, on_encoder)  # [B, T, D]
        summary = on_summary.features(states[:, :1])[:, 0]
        return Outputs({kind: layer(summary) for kind, layer in self.outputs.items()})


@dataclasses.dataclass(frozen=True)
class PieceVocabulary:
    """WordPiece, and placeholders of its own: the Chinese BERT would read 被告A and 被告B as the same [UNK]."""

    wordpiece: Vocabulary
    first_placeholder: int

    @property
    def special(self) -> SpecialIds:
        asked_id, *defendant_ids = range(self.first_placeholder, self.first_placeholder + len(_PLACEHOLDER_WORDS))
        return SpecialIds(
            unk_id=self.wordpiece.unk_id,
            asked_id=asked_id,
            defendant_ids=tuple(defendant_ids),
            prefix=(*self.wordpiece.opening, asked_id, self.wordpiece.eos_id),
            suffix=(self.wordpiece.eos_id,),
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint("wordpiece", self.wordpiece.fingerprint, self.first_placeholder)

    def tokenize(self, text: str) -> Tokens:
        ids = np.array(self.wordpiece.encode(text), np.int32)
        return Tokens(ids, np.array(self.wordpiece.starts(text), np.int32), np.full_like(ids, NOT_A_NUMBER))


@dataclasses.dataclass(frozen=True, eq=False)
class TransformerArchitecture:
    """A pretrained encoder's config and vocabulary. They are stored, so its source is needed only once."""

    config: BertConfig
    wordpiece: Vocabulary
    max_tokens: int

    @property
    def vocabulary(self) -> PieceVocabulary:
        return PieceVocabulary(self.wordpiece, first_placeholder=self.config.vocab_size)

    @property
    def kinds(self) -> tuple[str, ...]:
        return OUTCOME_KINDS

    def execution(self, precision: str, device: Any) -> Execution:
        if self.config.attention_window:  # Longformer has an attention of its own, and so no kernel to choose.
            return without_cudnn(precision, device)
        heads, head_size = self.config.num_attention_heads, self.config.head_size
        return choose_execution(
            precision, device, heads=heads, head_size=head_size, length=self.max_tokens, has_bias=False
        )

    def micro_batch_tokens(self, on_cpu: bool) -> int:
        return 1024 if on_cpu else 8192

    def network(self, heads: Heads, execution: Execution, rngs: nnx.Rngs) -> ClassifierNetwork:
        return BertClassifier(self.config, heads, execution, rngs)

    def pretrained_params(self, config: Config, random: HostParams, facts: Iterable[np.ndarray]) -> HostParams:
        weights = open_pretrained(str(config.model.pretrained), self.config.num_hidden_layers).read_weights()
        params = {f"bert.{name}": array for name, array in weights.items()}
        table = params[_WORD_EMBEDDINGS]
        meanings = np.stack([table[self.wordpiece.encode(words)].mean(axis=0) for words in _PLACEHOLDER_WORDS])
        # Random rows make the placeholders differ from the start. Fine-tuning's low rate would be slow to part them.
        placeholders = meanings + random[_WORD_EMBEDDINGS][len(table) :]
        return params | {_WORD_EMBEDDINGS: np.concatenate([table, placeholders])}

    def group_of(self, name: str) -> ParamGroup:
        rate: Any = "encoder" if name.startswith("bert.") else "general"
        return ParamGroup(rate, decayed=not name.endswith((".bias", ".scale")))

    def to_json(self) -> dict[str, Any]:
        return {"encoder": dataclasses.asdict(self.config), "vocabulary": self.wordpiece.to_json()}

    def files(self) -> dict[str, bytes]:
        return self.wordpiece.files()

    def describe(self) -> dict[str, str]:
        config = self.config
        name = f"Longformer with a window of {config.attention_window}" if config.attention_window else "BERT"
        return {"Network": f"{name}, {config.num_hidden_layers} layers, {config.hidden_size} wide"}


def new_architecture(config: Config, corpus: Corpus) -> TransformerArchitecture:
    family, source = config.model.family, config.model.pretrained
    if not source:
        raise UserError(f"{family} starts from a pretrained model. Set model.pretrained to its folder or hub name.")
    pretrained = open_pretrained(source, config.model.encoder_layers)
    encoder = pretrained.config
    if not isinstance(encoder, BertConfig):
        raise UserError(f"{source} is a T5, so it takes one of HRN's configs, such as `base`, and not `{family}`.")
    kind, fitting_family = ("Longformer", "lawformer") if encoder.attention_window else ("BERT", "bert")
    if family != fitting_family:
        raise UserError(f"{source} is a {kind}, so it takes the config `{fitting_family}`, not `{family}`.")
    max_tokens = min(config.model.classifier.max_tokens, encoder.max_length)
    if max_tokens < config.model.classifier.max_tokens:
        log.info(f"{source} has positions for only {max_tokens:,} tokens, so {family} reads no more of a fact.")
    return TransformerArchitecture(encoder, pretrained.vocabulary, max_tokens)


def load_architecture(saved: dict[str, Any], folder: Path) -> TransformerArchitecture:
    own = saved["architecture"]
    wordpiece = load_vocabulary(own.get("vocabulary") or {"wordpiece": own["tokenizer"]}, folder)  # Up to format 3.
    return TransformerArchitecture(BertConfig(**own["encoder"]), wordpiece, saved["max_tokens"])
