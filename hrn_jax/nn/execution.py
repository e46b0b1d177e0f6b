"""Chooses the precision and the attention kernel for a device.

cuDNN's fused attention is used only after it has agreed with plain attention on this machine. If that check fails, or
a program with cuDNN later fails to compile, the process uses plain attention from then on.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.hardware import cluster
from hrn_jax.hardware.devices import compiler_options, has_bfloat16, is_cpu
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.nn.attention import Kernel, encoder_attention
from hrn_jax.nn.cpu_products import cpu_projection

T = TypeVar("T")
TOLERANCE = 0.03  # Relative to an array's norm. bfloat16's rounding alone gives about 0.005.
_MANY_ROWS = 128  # With fewer, a product takes about as long as reading its kernel, so copying that does not pay.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution:
    """How a network is run on a device."""

    dtype: str = "float32"  # Of matrix products. Weights, the residual stream, norms and softmax stay float32.
    rounds_operands: bool = False  # bfloat16 on a CPU: `dtype` is float32, and large products round their operands.
    kernel: Kernel = "plain"  # For the encoder's attention.
    rematerialize: bool = False  # Recompute each layer in the backward pass, to save memory.
    absorbs_cross_kv: bool = False  # For few queries on each reading; see `t5.Attention.absorbed`.

    @property
    def on_cpu(self) -> bool:
        return self.kernel == "tiled"

    @property
    def precision(self) -> str:
        return "bfloat16" if self.rounds_operands else self.dtype

    @property
    def matmul_precision(self) -> str | None:
        """Accelerators round float32 products to fewer bits unless they are told not to."""
        return "float32" if self.dtype == "float32" else None

    def describe(self, shapes: str) -> str:
        return f"{self.precision}, micro-batches of {shapes}" + ", rematerialized" * self.rematerialize

    def project(self, x: Array, kernel: nnx.Param | Array) -> Array:
        """[..., inputs] and [inputs, outputs] -> [..., outputs]."""
        # As one matrix: with more axes, a CPU transposes the activations to get the kernel's gradient.
        rows, matrix = x.reshape(-1, x.shape[-1]), kernel[...].astype(x.dtype)
        if self.on_cpu and len(rows) >= _MANY_ROWS:
            return cpu_projection(self.rounds_operands, rows, matrix).reshape(*x.shape[:-1], -1)
        return (rows @ matrix).reshape(*x.shape[:-1], -1)

    def project_each(self, x: Array, *kernels: nnx.Param) -> list[Array]:
        """Several projections as one product, which reads `x` once and gives its gradient already summed."""
        if 2 * math.prod(x.shape[:-1]) < x.shape[-1]:  # Joining the kernels would cost more than that saves.
            return [self.project(x, kernel) for kernel in kernels]
        together = self.project(x, jnp.concatenate([kernel[...] for kernel in kernels], axis=1))
        return jnp.split(together, len(kernels), axis=-1)

    def attend(self, queries: Array, keys: Array, values: Array, bias: Array | None, lengths: Array) -> Array:
        return encoder_attention(self.kernel, queries, keys, values, bias, lengths, rounded=self.rounds_operands)


@dataclasses.dataclass
class CudnnStatus:
    """What this process has found out about cuDNN."""

    checked: set[tuple] = dataclasses.field(default_factory=set)  # The sizes of attention that were checked.
    has_failed: bool = False

    @property
    def is_in_use(self) -> bool:
        return bool(self.checked) and not self.has_failed

    def give_up(self, problem: str) -> None:
        log.warning("Using plain attention, which is slower, because cuDNN %s", problem)
        self.has_failed = True


cudnn_status = CudnnStatus()


def choose_execution(
    precision: str, device: Any, *, heads: int, head_size: int, length: int, has_bias: bool
) -> Execution:
    """For an encoder with such heads, on up to `length` tokens. T5 has a relative bias, and BERT has none."""
    execution = without_cudnn(precision, device)
    if device.platform == "gpu" and execution.dtype == "bfloat16" and _cudnn_works(heads, head_size, length, has_bias):
        return dataclasses.replace(execution, kernel="cudnn")
    return execution


def without_cudnn(precision: str, device: Any) -> Execution:
    """For a network whose attention cuDNN cannot do."""
    if is_cpu(device):
        return Execution(rounds_operands=precision == "bfloat16", kernel="tiled")
    return Execution(dtype=training_precision(precision, device))


def training_precision(precision: str, device: Any) -> str:
    """What `auto` means in training. A CPU predicts in float32, so that no answer depends on the rest of a batch."""
    if precision == "auto":
        return "bfloat16" if has_bfloat16(device) else "float32"
    return precision


def retry_without_cudnn(attempt: Callable[[], T], before_retry: Callable[[], object] | None = None) -> T:
    """Runs `attempt`. If it fails while cuDNN is in use, gives cuDNN up and runs it once more.

    The second attempt must use a new answer of `choose_execution`: it can ask for one, or `before_retry` can.
    """
    try:
        return attempt()
    except UserError:
        raise
    except Exception as error:  # JAX's wrapper, XLA and cuDNN each raise errors of their own.
        if not cudnn_status.is_in_use:
            raise
        cudnn_status.give_up(f"may be why a program failed: {error}")
    if before_retry:
        before_retry()
    return attempt()


def agree_on_cudnn() -> None:
    """Gives cuDNN up in every process if any has, since all must compile the same step. Every process must call it."""
    if any(cluster.gather(cudnn_status.has_failed)) and not cudnn_status.has_failed:
        cudnn_status.give_up("failed in another process.")


def _cudnn_works(heads: int, head_size: int, length: int, has_bias: bool) -> bool:
    sizes = (heads, head_size, length, has_bias)
    if not cudnn_status.has_failed and sizes not in cudnn_status.checked:
        cudnn_status.checked.add(sizes)
        try:
            errors = kernel_errors("cudnn", heads=heads, head_size=head_size, length=length, has_bias=has_bias)
        except Exception as error:  # Whatever a driver or library raises, plain attention still works.
            cudnn_status.give_up(f"failed: {error}")
        else:
            if wrong := [name for name, error in errors.items() if not error < TOLERANCE]:
                cudnn_status.give_up(f"disagrees with it in: {', '.join(wrong)}")
    return not cudnn_status.has_failed


def kernel_errors(kernel: Kernel, *, heads: int, head_size: int, length: int, has_bias: bool) -> dict[str, float]:
    """The largest relative error against plain attention of each output and gradient, over the calls that runs make.

    cuDNN builds another graph for each of these: a micro-batch of one or of several; mapped over paragraphs, as in HRN,
    or not, as in a classifier; with gradients, as in training, or without.
    """
    random = np.random.default_rng(0)
    bias = random.standard_normal((heads, length, length), np.float32) if has_bias else None
    lengths = np.array([[length // 2 + 1, length], [3, 0]], np.int32)  # [paragraphs, batch]: padded, whole and empty.
    shape = (*lengths.shape, heads, length, head_size)
    queries, keys, values, cotangent = random.standard_normal((4, *shape), np.float32)
    is_real = (np.arange(length) < lengths[..., None])[:, :, None, :, None]
    arrays = [x.astype(jnp.bfloat16) for x in (queries * head_size**-0.5, keys, values, cotangent * is_real)]

    options = compiler_options(make_mesh(jax.local_devices()))
    with_kernel = jax.jit(functools.partial(_outputs_and_gradients, kernel), compiler_options=options)
    with_plain = jax.jit(functools.partial(_outputs_and_gradients, "plain"), compiler_options=options)
    errors: dict[str, list[float]] = {}
    for paragraphs, batch in itertools.product((slice(None), 0), (slice(None), slice(1))):
        inputs = [array[paragraphs, batch] for array in (*arrays, lengths)]
        found, expected = with_kernel(*inputs, bias), with_plain(*inputs, bias)
        for name in expected:
            errors.setdefault(name, []).append(_relative_error(found[name], expected[name]))
    return {name: float(np.max(by_call)) for name, by_call in errors.items()}  # Unlike max(), this keeps a NaN.


def _outputs_and_gradients(
    kernel: Kernel, queries: Array, keys: Array, values: Array, cotangent: Array, lengths: Array, bias: Array | None
) -> dict[str, Array]:
    attention: Any = functools.partial(encoder_attention, kernel)
    if lengths.ndim == 2:
        attention = jax.vmap(attention, in_axes=(0, 0, 0, None, 0))
    attended, pullback = jax.vjp(lambda *inputs: attention(*inputs, lengths), queries, keys, values, bias)
    gradients = zip(("query", "key", "value", "bias"), pullback(cotangent), strict=True)
    is_real = cotangent != 0  # Padding may hold any finite value. A NaN there survives the product.
    return {
        "output in prediction": attention(queries, keys, values, bias, lengths) * is_real,
        "output in training": attended * is_real,
        **{f"{name} gradient": gradient for name, gradient in gradients if gradient is not None},
    }


def _relative_error(found: Array, expected: Array) -> float:
    reference = np.asarray(expected, np.float32)
    return float(np.linalg.norm(np.asarray(found, np.float32) - reference) / np.linalg.norm(reference))
