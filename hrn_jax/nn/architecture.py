"""The sizes of a model, and the choices in running it that do not change what it computes."""

import dataclasses
from typing import Literal

Kernel = Literal["plain", "tiled", "cudnn"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    vocabulary: int  # Rows of the input embedding.
    outputs: int  # Rows of the output head.
    width: int
    hidden: int
    heads: int
    head_size: int
    encoder_layers: int
    decoder_layers: int
    buckets: int = 32
    max_distance: int = 128
    norm_epsilon: float = 1e-6
    pooled_tokens: int = 0  # This many last tokens of the vocabulary have their mentions pooled for the decoder.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution:
    dtype: str = "float32"  # Of matrix products. Weights, the residual stream, norms and softmax stay float32.
    kernel: Kernel = "plain"  # For the encoder's attention.
    rematerialize: bool = False  # Recompute each layer in the backward pass, to save memory.

    @property
    def matmul_precision(self) -> str | None:
        """Accelerators round float32 products to fewer bits unless they are told not to."""
        return "float32" if self.dtype == "float32" else None
