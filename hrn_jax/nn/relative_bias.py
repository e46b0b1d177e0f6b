"""T5's relative position bias: a learned number for each head and each bucket of distances."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from hrn_jax.nn.architecture import Architecture


class RelativeBias(nnx.Module):
    """One table, which all of a stack's layers share."""

    def __init__(self, architecture: Architecture, *, bidirectional: bool) -> None:
        self.architecture, self.bidirectional = architecture, bidirectional
        self.table = nnx.Param(jnp.zeros((architecture.relative_attention_num_buckets, architecture.num_heads)))

    def __call__(self, length: int) -> Array:
        """[N, length, length], queries by keys."""
        offsets = np.concatenate([np.arange(length), np.arange(-length, 0)])
        diagonals = self.table[...][bucket_of(offsets, self.architecture, bidirectional=self.bidirectional)].T
        # Repeating the diagonals in rows that are one short shifts each row by one. Unlike a gather of length²
        # elements, this has a cheap gradient.
        shifted = jnp.tile(diagonals, length)[:, : length * (2 * length - 1)]
        return shifted.reshape(-1, length, 2 * length - 1)[:, :, :length]


def bucket_of(offsets: np.ndarray, architecture: Architecture, *, bidirectional: bool) -> np.ndarray:
    """An offset is the key's position less the query's. Near ones get a bucket each, far ones a logarithmic share."""
    buckets = (
        architecture.relative_attention_num_buckets // 2
        if bidirectional
        else architecture.relative_attention_num_buckets
    )
    distance = np.abs(offsets) if bidirectional else np.maximum(-offsets, 0)
    near = buckets // 2
    far = near + np.log2(np.maximum(distance, 1) / near) / np.log2(
        architecture.relative_attention_max_distance / near
    ) * (buckets - near)
    bucket = np.where(distance < near, distance, np.minimum(far.astype(int), buckets - 1))
    return bucket + buckets * (offsets > 0) if bidirectional else bucket
