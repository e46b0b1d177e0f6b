"""T5's own dropout: one mask for the whole sequence."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


@functools.partial(jax.tree_util.register_dataclass, data_fields=["seeds"], meta_fields=["rate"])
@dataclasses.dataclass(frozen=True)
class Dropout:
    """A mask is a hash of a reading's seed and each element's index.

    So it depends neither on the rest of the batch nor on padding. `jax.random` would do as well, but puts a loop
    into the program at every call, which is slow to compile once for each shape.
    """

    seeds: Array  # uint32 [B]
    rate: float

    def at(self, site: int | Array) -> "Dropout":
        """An independent dropout for one place in the network."""
        # No hash here: the time that LLVM takes over nested ones grows exponentially with their depth.
        return Dropout((self.seeds + jnp.asarray(site + 1, jnp.uint32)) * np.uint32(0x9E3779B1), self.rate)

    def split(self, count: int) -> "Dropout":
        """For a batch in which each reading has become `count` consecutive rows, with a dropout each."""
        seeds = self.at(jnp.arange(count)[:, None]).seeds  # [count, B]
        return Dropout(seeds.T.ravel(), self.rate)

    def features(self, x: Array) -> Array:  # [B, T, D]
        return x * self._mask(x.shape[-1]).astype(x.dtype)[:, None, :] if self.rate else x

    def attention(self, values: Array) -> Array:  # [B, N, S, H]
        """Dropping a key's weight for all queries is dropping its row of the values, which suits fused kernels."""
        _, heads, length, _ = values.shape
        return values * self._mask(length, heads).astype(values.dtype).mT[..., None] if self.rate else values

    def _mask(self, *shape: int) -> Array:
        indices = np.arange(math.prod(shape), dtype=np.uint32)
        keep = _scramble(self.seeds[:, None] ^ _scramble(indices)) >= jnp.uint32(self.rate * 2**32)
        return keep.reshape(-1, *shape) / (1 - self.rate)


def no_dropout() -> Dropout:
    return Dropout(jnp.zeros(1, jnp.uint32), 0.0)


def _scramble(x: Any) -> Any:
    """A bijection of 32 bits in which each input bit flips about half of the output (MurmurHash3's constants)."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
