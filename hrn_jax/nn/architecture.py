"""The sizes of a model, and the choices in running it that do not change what it computes."""

import dataclasses
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from hrn_jax.nn.bert import BertConfig

Kernel = Literal["plain", "tiled", "cudnn"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """A T5's sizes, by the names in Hugging Face's config."""

    vocab_size: int  # Rows of the input embedding.
    output_size: int  # Rows of the output head.
    d_model: int
    d_ff: int
    num_heads: int
    d_kv: int
    num_layers: int
    num_decoder_layers: int
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    layer_norm_epsilon: float = 1e-6
    pooled_tokens: int = 0  # This many last tokens of the vocabulary have their mentions pooled for the decoder.
    bert: "BertConfig | None" = None  # An encoder in place of T5's. The other sizes are then the decoder's alone.

    @property
    def d_encoder(self) -> int:
        """The width of the embedding and of the encoder's states."""
        return self.bert.hidden_size if self.bert else self.d_model

    @property
    def encoder_heads(self) -> tuple[int, int]:
        """How many there are, and their size."""
        return (self.bert.num_attention_heads, self.bert.head_size) if self.bert else (self.num_heads, self.d_kv)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution:
    """How a network is run on a device."""

    dtype: str = "float32"  # Of matrix products. Weights, the residual stream, norms and softmax stay float32.
    kernel: Kernel = "plain"  # For the encoder's attention.
    rematerialize: bool = False  # Recompute each layer in the backward pass, to save memory.

    @property
    def matmul_precision(self) -> str | None:
        """Accelerators round float32 products to fewer bits unless they are told not to."""
        return "float32" if self.dtype == "float32" else None
