"""What HRN asks of the network under it, and the three that answer: T5, BERT, and a causal language model.

A backbone gives three things: it encodes a reading, scores teacher-forced rows against it, and decodes a step at a
time. The axes in the shape comments are those of `fusion.py`.
"""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
from jax import Array

from hrn_jax.models.hrn.branches import PrefixLM
from hrn_jax.models.hrn.fusion import FusionInDecoder, PackedTrees
from hrn_jax.models.seam import Params, ParamShapes
from hrn_jax.models.step import ParamGroup
from hrn_jax.nn import params as named
from hrn_jax.nn.bert import BertConfig, BertEncoder
from hrn_jax.nn.causal_lm import CausalLMConfig, as_bits
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution, choose_execution, without_cudnn
from hrn_jax.nn.t5 import Encoder, T5Config
from hrn_jax.pretrained.pinned import PinnedModel
from hrn_jax.storage.weight_files import HostParams
from hrn_jax.text.tokenizer import LanguageModelTokenizer

Encoded = Any  # A tree of arrays in the network's own layout, with `padding` [B, S], which is 0 at real tokens.


class IncrementalDecoder(Protocol):
    """Predicts from some encoded readings. Its attention is on the reading, summed over layers and heads."""

    def prefill(self, prompts: Array, subjects: Array, lengths: Array, cache_length: int) -> Any:
        """Caches for prompts [B, Q, P] of these lengths, with the empty ones last. Steps overwrite their padding."""

    def step(self, tokens: Array, positions: Array, subjects: Array, caches: Any) -> tuple[Array, Any, Array]:
        """From one token of each sequence, [B, Q]: the next logits [B, Q, V], the caches, and attention [B, Q, S]."""

    def score_trees(self, trees: PackedTrees, pieces: Array) -> tuple[Array, Array]:
        """At the trees' `logit_positions`: the logits of these tokens [B, A, pieces], and attention [B, A, S]."""


class Network(Protocol):
    """A backbone with its weights. A subject is the token of the defendant that a sequence is about."""

    def encode(self, paragraphs: Array, lengths: Array, dropout: Dropout) -> Encoded:
        """Paragraphs [B, K, M] and their lengths [B, K], which may be 0."""

    def score(
        self, encoded: Encoded, decoder_input_ids: Array, segments: Array, subjects: Array, dropout: Dropout
    ) -> Array:
        """Teacher-forced logits [B, T, V] for a row of packed sequences, none of which sees another."""

    def decoder_weights(self) -> Any:
        """Whatever decoding needs laid out once, and not for every question."""

    def encode_for_decoding(self, paragraphs: Array, lengths: Array) -> Encoded:
        """As `encode`, with the readings first in every array."""

    def incremental_decoder(self, weights: Any, encoded: Encoded) -> IncrementalDecoder: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Backbone(abc.ABC):
    """A network's sizes, and what follows from them."""

    vocab_size: int  # Rows of the input embedding, the added tokens' included.
    output_size: int  # Rows of the output head.
    pooled_tokens: int = 0  # This many last tokens of the vocabulary have their mentions pooled for the decoder.

    kind: ClassVar[str]  # In model.json.
    passes_in_training: ClassVar[int] = 3  # The gradients of the inputs and of the weights each cost a forward pass.

    @abc.abstractmethod
    def build(self, execution: Execution) -> Any:
        """A `Network` that is also an `nnx.Module`, with its input embedding named "embedding"."""

    @abc.abstractmethod
    def param_group(self, name: str) -> ParamGroup: ...

    @abc.abstractmethod
    def forward_flops(self, paragraphs: Sequence[int], sequences: Sequence[int]) -> int:
        """For one reading, from the lengths of its paragraphs and decoder sequences."""

    @abc.abstractmethod
    def training_bytes(self, paragraph_tokens: int) -> int:
        """About what the backward pass needs for each token of a fact, in bfloat16 with no rematerialization."""

    @abc.abstractmethod
    def prediction_bytes(self, paragraph_tokens: int) -> int:
        """About what prediction needs for each token of a fact."""

    @property
    @abc.abstractmethod
    def decoder_width(self) -> int: ...

    @abc.abstractmethod
    def execution(self, precision: str, device: Any, paragraph_tokens: int) -> Execution: ...

    def pools_mentions(self, reads_once: bool) -> bool:
        """Whether the decoder is told where each defendant is named."""
        return False

    def base_shapes(self) -> ParamShapes:
        """Those of its weights that are another model's. They are read from there, and neither trained nor stored."""
        return {}

    def read_base(self, tokenizer: Any, head_tokens: np.ndarray) -> HostParams:
        return {}

    def param_shapes(self) -> ParamShapes:
        return named.param_shapes(type(self).build, self, Execution())

    def own_shapes(self) -> ParamShapes:
        base = self.base_shapes()
        return {name: leaf for name, leaf in self.param_shapes().items() if name not in base}

    def network(self, params: Params, execution: Execution) -> Network:
        return named.assemble(params, type(self).build, self, execution)

    def describe(self) -> dict[str, str]:
        """Rows for the model card."""
        return {}

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind} | dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Backbone(Backbone):
    """The paper's: T5's encoder and decoder."""

    t5: T5Config
    kind = "t5"
    has_attention_bias: ClassVar[bool] = True  # In the encoder. It decides which calls of a fused kernel are checked.

    def build(self, execution: Execution) -> FusionInDecoder:
        return self._fuse(Encoder(self.t5, execution), execution, project_inputs=False)

    def execution(self, precision: str, device: Any, paragraph_tokens: int) -> Execution:
        heads, head_size = self.encoder_heads
        sizes = {"heads": heads, "head_size": head_size, "length": paragraph_tokens}
        return choose_execution(precision, device, **sizes, has_bias=self.has_attention_bias)

    def pools_mentions(self, reads_once: bool) -> bool:
        return reads_once  # An encoding that serves all questions cannot single out a defendant.

    def param_group(self, name: str) -> ParamGroup:
        is_table = name in ("embedding", "head") or name.endswith("relative_bias.table")
        return ParamGroup("embedding" if is_table else "general", decayed=not name.endswith("norm.scale"))

    def forward_flops(self, paragraphs: Sequence[int], sequences: Sequence[int]) -> int:
        t5, inner, source, target = self.t5, self._inner_width, sum(paragraphs), sum(sequences)
        encoder = self._encoder_products(source, sum(length**2 for length in paragraphs))
        decoder = target * t5.d_model * (6 * inner + 3 * t5.d_ff) + inner * sum(length**2 for length in sequences)
        cross_attention = 2 * source * inner * (self.encoder_width + target)
        head = target * t5.d_model * self.output_size
        return 2 * (encoder + t5.num_decoder_layers * (decoder + cross_attention) + head)

    def training_bytes(self, paragraph_tokens: int) -> int:
        layers, feed_forward = self._encoder_layers
        encoder = layers * (28 * self.encoder_width + 8 * feed_forward)
        one_layers_attention = 10 * self.encoder_heads[0] * paragraph_tokens
        return encoder + one_layers_attention + self.t5.num_decoder_layers * 16 * self._inner_width

    def prediction_bytes(self, paragraph_tokens: int) -> int:
        keys_and_values = 2 * self.t5.num_decoder_layers * self._inner_width
        attention_weights = self.encoder_heads[0] * paragraph_tokens
        return 8 * (keys_and_values + attention_weights)

    @property
    def decoder_width(self) -> int:
        return self.t5.d_model

    @property
    def encoder_width(self) -> int:
        return self.t5.d_model

    @property
    def encoder_heads(self) -> tuple[int, int]:
        """How many there are, and their size."""
        return self.t5.num_heads, self.t5.d_kv

    @property
    def _encoder_layers(self) -> tuple[int, int]:
        """How many there are, and the width of their feed-forward blocks."""
        return self.t5.num_layers, self.t5.d_ff

    @property
    def _inner_width(self) -> int:
        return self.t5.num_heads * self.t5.d_kv

    def _encoder_products(self, tokens: int, pairs: int) -> int:
        """The multiplications for so many tokens, and so many pairs of them that attend to each other."""
        t5, inner = self.t5, self._inner_width
        return t5.num_layers * (tokens * t5.d_model * (4 * inner + 3 * t5.d_ff) + 2 * inner * pairs)

    def _fuse(self, encoder: Any, execution: Execution, *, project_inputs: bool) -> FusionInDecoder:
        return FusionInDecoder(
            encoder,
            self.t5,
            execution,
            d_encoder=self.encoder_width,
            vocab_size=self.vocab_size,
            output_size=self.output_size,
            pooled_tokens=self.pooled_tokens,
            project_inputs=project_inputs,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertBackbone(T5Backbone):
    """BERT's embedding and encoder in place of T5's. `t5` has the sizes of the new decoder."""

    bert: BertConfig
    kind = "bert"
    has_attention_bias = False

    def pools_mentions(self, reads_once: bool) -> bool:
        return True  # A new decoder does not learn to find the defendant's token in the fact.

    def build(self, execution: Execution) -> FusionInDecoder:
        return self._fuse(BertEncoder(self.bert, execution), execution, project_inputs=True)

    def param_group(self, name: str) -> ParamGroup:
        if name == "embedding" or name.startswith("encoder."):
            return ParamGroup("encoder", decayed=not name.endswith(("bias", "scale")))
        return super().param_group(name)

    @property
    def encoder_width(self) -> int:
        return self.bert.hidden_size

    @property
    def encoder_heads(self) -> tuple[int, int]:
        return self.bert.num_attention_heads, self.bert.head_size

    @property
    def _encoder_layers(self) -> tuple[int, int]:
        return self.bert.num_hidden_layers, self.bert.intermediate_size

    def _encoder_products(self, tokens: int, pairs: int) -> int:
        width = self.bert.hidden_size
        per_token = 4 * width**2 + 2 * width * self.bert.intermediate_size
        return self.bert.num_hidden_layers * (tokens * per_token + 2 * width * pairs)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LanguageModelBackbone(Backbone):
    """A Llama, Qwen2 or Qwen3. Only its adapters are trained and stored; the rest is read from `base`."""

    lm: CausalLMConfig
    base: PinnedModel
    kind, passes_in_training = "causal_lm", 2

    def build(self, execution: Execution) -> PrefixLM:
        return PrefixLM(dataclasses.replace(self.lm, vocab_size=self.vocab_size), execution, self.output_size)

    def execution(self, precision: str, device: Any, paragraph_tokens: int) -> Execution:
        return without_cudnn(precision, device)

    def param_group(self, name: str) -> ParamGroup:
        return ParamGroup()

    def describe(self) -> dict[str, str]:
        base = "@".join(filter(None, (self.base.name, self.base.revision)))
        return {"Adapters": f"LoRA of rank {self.lm.lora_rank} on `{base}`, whose weights and licence are its own"}

    def param_shapes(self) -> ParamShapes:
        """Frozen weights are held as their bits; see `as_bits`."""
        shapes = super().param_shapes().items()
        return {name: leaf if ".lora." in name else leaf.update(dtype=np.uint16) for name, leaf in shapes}

    def base_shapes(self) -> ParamShapes:
        return {name: leaf for name, leaf in self.param_shapes().items() if ".lora." not in name}

    def read_base(self, tokenizer: LanguageModelTokenizer, head_tokens: np.ndarray) -> HostParams:
        weights, ids = self.base.open().read_weights(), tokenizer.ordinary_ids
        weights |= {"embedding": weights["embedding"][ids], "head": weights["head"][ids[head_tokens]]}
        return {name: as_bits(weight) for name, weight in weights.items()}

    def forward_flops(self, paragraphs: Sequence[int], sequences: Sequence[int]) -> int:
        lm, prefix, branches = self.lm, sum(paragraphs), sum(sequences)
        pairs = (prefix**2 + sum(length**2 for length in sequences)) // 2 + prefix * branches
        projections = lm.hidden_size * (2 * self._query_width + 2 * self._key_width + 3 * lm.intermediate_size)
        layer = (prefix + branches) * projections + 2 * pairs * self._query_width
        return 2 * (lm.num_hidden_layers * layer + branches * lm.hidden_size * self.output_size)

    def training_bytes(self, paragraph_tokens: int) -> int:
        lm = self.lm
        return lm.num_hidden_layers * (32 * lm.hidden_size + 8 * lm.intermediate_size + 12 * self._query_width)

    def prediction_bytes(self, paragraph_tokens: int) -> int:
        keys_and_values = 2 * self.lm.num_hidden_layers * self._key_width
        return 8 * (keys_and_values + self.lm.num_attention_heads * paragraph_tokens)

    @property
    def decoder_width(self) -> int:
        return self.lm.hidden_size

    @property
    def _query_width(self) -> int:
        return self.lm.num_attention_heads * self.lm.head_dim

    @property
    def _key_width(self) -> int:
        return self.lm.num_key_value_heads * self.lm.head_dim


def backbone_from_json(saved: Mapping[str, Any]) -> Backbone:
    sizes = {key: saved[key] for key in ("vocab_size", "output_size", "pooled_tokens")}
    match saved["kind"]:
        case "t5":
            return T5Backbone(**sizes, t5=T5Config(**saved["t5"]))
        case "bert":
            return BertBackbone(**sizes, t5=T5Config(**saved["t5"]), bert=BertConfig(**saved["bert"]))
        case "causal_lm":
            lm = CausalLMConfig(**saved["lm"] | {"inv_freq": tuple(saved["lm"]["inv_freq"])})
            return LanguageModelBackbone(**sizes, lm=lm, base=PinnedModel.from_json(saved["base"]))
    raise ValueError(f"there is no backbone named {saved['kind']!r}")
