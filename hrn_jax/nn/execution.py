"""Chooses the precision and attention kernel for a device, and trusts a fused kernel only after checking it there."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hrn_jax.console import log
from hrn_jax.hardware.devices import has_bfloat16, is_cpu
from hrn_jax.nn.attention import Kernel, encoder_attention

_TOLERANCE = 0.03  # Relative to an array's norm. bfloat16's rounding alone gives about 0.005.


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


@functools.cache  # So that each validation does not check the kernel again.
def choose_execution(precision: str, device: Any, *, heads: int, head_size: int, length: int) -> Execution:
    """For an encoder with such heads, on up to `length` tokens."""
    dtype = precision if precision != "auto" else "bfloat16" if has_bfloat16(device) else "float32"
    if is_cpu(device):
        return Execution(dtype=dtype, kernel="tiled")
    if device.platform != "gpu" or dtype != "bfloat16":
        return Execution(dtype=dtype)
    return Execution(dtype=dtype, kernel=checked_kernel("cudnn", heads=heads, head_size=head_size, length=length))


def checked_kernel(kernel: Kernel, *, heads: int, head_size: int, length: int) -> Kernel:
    """`kernel` if its output and gradients agree with the plain path's on this machine, and otherwise "plain"."""
    try:
        errors = kernel_errors(kernel, heads=heads, head_size=head_size, length=length)
        wrong = [name for name, error in errors.items() if not error < _TOLERANCE]
        problem = f"disagrees with it in: {', '.join(wrong)}" if wrong else None
    except Exception as error:  # Whatever a driver or library raises, the plain path still works.
        problem = f"failed: {error}"
    if problem:
        log.warning("Using plain attention, which is slower, because the %s kernel %s", kernel, problem)
    return "plain" if problem else kernel


def kernel_errors(kernel: Kernel, *, heads: int, head_size: int, length: int) -> dict[str, float]:
    """Relative errors against the plain path, mapped over paragraphs as the encoder maps it."""
    random = np.random.default_rng(0)
    lengths = np.array([[length, length // 2 + 1], [3, 0]])  # Whole, padded and empty paragraphs.
    queries, keys, values, cotangent = random.normal(size=(4, 2, 2, heads, length, head_size)).astype(jnp.bfloat16)
    cotangent = cotangent * (np.arange(length) < lengths[..., None])[:, :, None, :, None]
    bias = random.normal(size=(heads, length, length)).astype(np.float32)

    @functools.partial(jax.jit, static_argnums=0)
    def outputs(kernel: Kernel, inputs: tuple, lengths: Array, cotangent: Array) -> tuple[Array, ...]:
        attention: Any = jax.vmap(functools.partial(encoder_attention, kernel), in_axes=(0, 0, 0, None, 0))
        attended, pullback = jax.vjp(lambda *inputs: attention(*inputs, lengths), *inputs)
        return attended * (cotangent != 0), *pullback(cotangent)  # A NaN in the padding survives the product.

    inputs = ((queries * head_size**-0.5).astype(jnp.bfloat16), keys, values, bias)
    names = ("output", "query gradient", "key gradient", "value gradient", "bias gradient")
    results = zip(
        names, outputs(kernel, inputs, lengths, cotangent), outputs("plain", inputs, lengths, cotangent), strict=True
    )
    return {name: _relative_error(np.float32(found), np.float32(expected)) for name, found, expected in results}


def _relative_error(found: Any, expected: Any) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
