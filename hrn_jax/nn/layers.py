"""The blocks of a T5 v1.1 layer. Weights start as zeros: they come from a file or from `initialization`."""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.nn.architecture import Architecture
from hrn_jax.nn.dropout import Dropout


def project(x: Array, kernel: nnx.Param | Array) -> Array:
    """As one matrix: with more axes, a CPU transposes the activations to get the kernel's gradient."""
    rows = x.reshape(-1, x.shape[-1]) @ kernel[...].astype(x.dtype)
    return rows.reshape(*x.shape[:-1], -1)


@functools.partial(jax.checkpoint, prevent_cse=False)  # Its gradient would otherwise keep seven arrays of this size.
def _gated_gelu(gate: Array, up: Array) -> Array:
    return jax.nn.gelu(gate, approximate=True) * up


class RMSNorm(nnx.Module):
    """T5's layer norm, which has no mean and no bias."""

    def __init__(self, architecture: Architecture) -> None:
        self.epsilon = architecture.layer_norm_epsilon
        self.scale = nnx.Param(jnp.zeros(architecture.d_model))

    def __call__(self, x: Array, dtype: str) -> Array:
        mean_square = jnp.mean(x * x, axis=-1, keepdims=True)
        return (x * jax.lax.rsqrt(mean_square + self.epsilon) * self.scale[...]).astype(dtype)


class Attention(nnx.Module):
    """The norm and projections around attention. What attends to what is the caller's."""

    def __init__(self, architecture: Architecture, d_source: int | None = None) -> None:
        """`d_source` is the width of what keys and values are made from, if it is not the model's."""
        d_source = d_source or architecture.d_model
        self.heads = architecture.num_heads
        inner = architecture.num_heads * architecture.d_kv
        self.norm = RMSNorm(architecture)
        self.query = nnx.Param(jnp.zeros((architecture.d_model, inner)))
        self.key = nnx.Param(jnp.zeros((d_source, inner)))
        self.value = nnx.Param(jnp.zeros((d_source, inner)))
        self.output = nnx.Param(jnp.zeros((inner, architecture.d_model)))

    def queries(self, x: Array) -> Array:
        return self._split_heads(project(x, self.query))

    def keys_and_values(self, x: Array, dropout: Dropout) -> tuple[Array, Array]:
        return self._split_heads(project(x, self.key)), dropout.attention(self._split_heads(project(x, self.value)))

    def merge_heads(self, attended: Array) -> Array:  # [B, N, T, H] -> [B, T, D]
        return project(jax.lax.collapse(attended.swapaxes(1, 2), 2), self.output)

    def _split_heads(self, x: Array) -> Array:  # [B, T, N * H] -> [B, N, T, H]
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)


class FeedForward(nnx.Module):
    """The gated GELU block, with its norm and residual."""

    def __init__(self, architecture: Architecture) -> None:
        self.norm = RMSNorm(architecture)
        self.gate = nnx.Param(jnp.zeros((architecture.d_model, architecture.d_ff)))
        self.up = nnx.Param(jnp.zeros((architecture.d_model, architecture.d_ff)))
        self.output = nnx.Param(jnp.zeros((architecture.d_ff, architecture.d_model)))

    def __call__(self, x: Array, dropout: Dropout, dtype: str) -> Array:
        normed = self.norm(x, dtype)
        hidden = _gated_gelu(project(normed, self.gate), project(normed, self.up))
        on_output, on_hidden = dropout.at(0), dropout.at(1)
        return x + on_output.features(project(on_hidden.features(hidden), self.output))
