"""Llama, Qwen2 and Qwen3 as one network, frozen in bfloat16, with LoRA on every projection.

What a token attends to is the caller's choice, so the same layers serve a prefix, its branches and a decoding step.
Axes: B sequences, T tokens, D width, G key and value heads, R query heads for each of those, H head size.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from hrn_jax.nn.attention import KeysAndValues
from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import stacked

# From queries [B, G, R, T, H], their own keys and values [B, G, T, H] and whatever the caller has for this layer:
# the attended values, shaped like the queries, and whatever the caller wants back from each layer.
Attend = Callable[[Array, KeysAndValues, Any], tuple[Array, Any]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class CausalLMConfig:
    """A language model's sizes, by the names in Hugging Face's config, and its adapters', by those in PEFT's."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int
    rms_norm_eps: float
    inv_freq: tuple[float, ...]  # The rotary angle of each pair of a head's features, per position.
    qkv_bias: bool = False  # Qwen2.
    qk_norm: bool = False  # Qwen3.
    lora_rank: int = 0  # 0 for no adapters.
    lora_alpha: float = 0.0


def _frozen(*shape: int) -> nnx.Param:
    return nnx.Param(jnp.zeros(shape, jnp.bfloat16))


def as_bits(weight: np.ndarray) -> np.ndarray:
    """Frozen weights are best given so: on a CPU, XLA would widen every bfloat16 layer anew in each call."""
    return weight.view(np.uint16)


def _from_bits(weight: Array, dtype: Any) -> Array:
    return weight.view(jnp.bfloat16).astype(dtype)


# Or the gradient would keep a widened copy of every weight.
@functools.partial(jax.checkpoint, prevent_cse=False, static_argnums=0)
def _frozen_product(execution: Execution, x: Array, kernel: Array) -> Array:
    return execution.project(x, _from_bits(kernel, x.dtype))


@functools.partial(jax.checkpoint, prevent_cse=False)
def _swiglu(gate: Array, up: Array) -> Array:
    return jax.nn.silu(gate) * up


class FrozenNorm(nnx.Module):
    """RMS norm, computed in float32."""

    def __init__(self, size: int, config: CausalLMConfig) -> None:
        self.epsilon, self.weight = config.rms_norm_eps, _frozen(size)

    def __call__(self, x: Array, dtype: Any) -> Array:
        x = x.astype(jnp.float32)
        normed = x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + self.epsilon)
        return (normed * _from_bits(self.weight[...], jnp.float32)).astype(dtype)


class AdaptedLinear(nnx.Module):
    """A frozen projection, plus a trained one of low rank. Dropout is on the latter's input alone, as in PEFT."""

    def __init__(
        self, inputs: int, outputs: int, config: CausalLMConfig, execution: Execution, *, bias: bool = False
    ) -> None:
        self.execution = execution
        self.weight = _frozen(inputs, outputs)
        self.bias = _frozen(outputs) if bias else None
        self.lora = None
        if config.lora_rank:
            self.scaling = config.lora_alpha / config.lora_rank
            self.lora = nnx.data(nnx.LoRA(inputs, config.lora_rank, outputs, dtype=execution.dtype, rngs=nnx.Rngs(0)))

    def __call__(self, x: Array, dropout: Dropout) -> Array:  # [B, T, inputs]
        y = _frozen_product(self.execution, x, self.weight[...])
        if self.bias is not None:
            y += _from_bits(self.bias[...], y.dtype)
        if self.lora is not None:
            y += self.scaling * self.lora(jax.lax.collapse(dropout.features(x), 0, 2)).reshape(y.shape)
        return y


class CausalLayer(nnx.Module):
    """Grouped-query attention with rotary positions, then the SwiGLU block."""

    def __init__(self, config: CausalLMConfig, execution: Execution) -> None:
        self.config, self.dtype = config, execution.dtype
        width, hidden, head = config.hidden_size, config.intermediate_size, config.head_dim
        linear = functools.partial(AdaptedLinear, config=config, execution=execution)
        self.input_layernorm, self.post_attention_layernorm = FrozenNorm(width, config), FrozenNorm(width, config)
        self.q_proj = linear(width, config.num_attention_heads * head, bias=config.qkv_bias)
        self.k_proj = linear(width, config.num_key_value_heads * head, bias=config.qkv_bias)
        self.v_proj = linear(width, config.num_key_value_heads * head, bias=config.qkv_bias)
        self.o_proj = linear(config.num_attention_heads * head, width)
        self.gate_proj, self.up_proj = linear(width, hidden), linear(width, hidden)
        self.down_proj = linear(hidden, width)
        if config.qk_norm:
            self.q_norm, self.k_norm = FrozenNorm(head, config), FrozenNorm(head, config)

    def __call__(
        self, x: Array, rotate: Callable[[Array], Array], attend: Attend, context: Any, dropout: Dropout
    ) -> tuple[Array, Any]:
        config, sites = self.config, map(dropout.at, range(7))
        normed = self.input_layernorm(x, self.dtype)
        queries, keys, values = (
            linear(normed, next(sites)).reshape(*x.shape[:2], -1, config.head_dim).swapaxes(1, 2)  # [B, heads, T, H]
            for linear in (self.q_proj, self.k_proj, self.v_proj)
        )
        if config.qk_norm:
            queries, keys = self.q_norm(queries, self.dtype), self.k_norm(keys, self.dtype)
        grouped = rotate(queries).reshape(len(x), config.num_key_value_heads, -1, *queries.shape[2:])
        attended, found = attend(grouped, KeysAndValues(rotate(keys), values), context)
        x = x + self.o_proj(jax.lax.collapse(jnp.moveaxis(attended, 3, 1), 2), next(sites))

        normed = self.post_attention_layernorm(x, self.dtype)
        hidden = _swiglu(self.gate_proj(normed, next(sites)), self.up_proj(normed, next(sites)))
        return x + self.down_proj(hidden, next(sites)), found


class CausalStack(nnx.Module):
    """The layers, as one module with a leading axis, and the last norm."""

    def __init__(self, config: CausalLMConfig, execution: Execution) -> None:
        self.layers = stacked(CausalLayer(config, execution), config.num_hidden_layers)
        self.norm = FrozenNorm(config.hidden_size, config)


class CausalLM(nnx.Module):
    """From tokens to logits. The head may have rows for only some tokens."""

    def __init__(self, config: CausalLMConfig, execution: Execution, output_size: int | None = None) -> None:
        self.config, self.execution = config, execution
        self.embedding = _frozen(config.vocab_size, config.hidden_size)
        self.model = CausalStack(config, execution)
        self.head = _frozen(output_size or config.vocab_size, config.hidden_size)

    def __call__(
        self, input_ids: Array, positions: Array, attend: Attend, contexts: Any, dropout: Dropout
    ) -> tuple[Array, Any]:
        """Ids and positions [B, T] give states [B, T, D]. `contexts` and what `attend` finds are by layer."""
        angles = positions[:, None, :, None] * jnp.array(self.config.inv_freq, jnp.float32)
        rotate = functools.partial(_rotated, jnp.cos(angles), jnp.sin(angles))

        def apply(x: Array, per_layer: tuple[CausalLayer, Any, Array]) -> tuple[Array, Any]:
            layer, context, index = per_layer
            return layer(x, rotate, attend, context, dropout.at(index))

        body = jax.checkpoint(apply, prevent_cse=False) if self.execution.rematerialize else apply
        x = _from_bits(self.embedding[...][input_ids], jnp.float32)
        return jax.lax.scan(body, x, (self.model.layers, contexts, jnp.arange(self.config.num_hidden_layers)))

    def logits(self, states: Array) -> Array:
        return self.model.norm(states, jnp.float32) @ _from_bits(self.head[...], jnp.float32).T


def _rotated(cos: Array, sin: Array, x: Array) -> Array:
    """Hugging Face pairs each feature of a head's first half with that of its second."""
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)
