"""The sizes of a model, and the choices in running it that do not change what it computes."""

import dataclasses

from hrn_jax.nn.bert import BertConfig
from hrn_jax.nn.t5 import T5Config


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture(T5Config):
    """A T5's sizes, by the names in Hugging Face's config."""

    output_size: int  # Rows of the output head.
    pooled_tokens: int = 0  # This many last tokens of the vocabulary have their mentions pooled for the decoder.
    bert: BertConfig | None = None  # An encoder in place of T5's. The other sizes are then the decoder's alone.

    @property
    def d_encoder(self) -> int:
        """The width of the embedding and of the encoder's states."""
        return self.bert.hidden_size if self.bert else self.d_model

    @property
    def encoder_heads(self) -> tuple[int, int]:
        """How many there are, and their size."""
        return (self.bert.num_attention_heads, self.bert.head_size) if self.bert else (self.num_heads, self.d_kv)
