"""Matrix products in the forms that XLA does fast on a CPU.

A product runs at full speed only if its first operand is not transposed. In bfloat16, which is twice as fast again,
neither operand may be, and the result must be float32.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

_BLOCK = 32


def cpu_matmul(a: Array, b: Array, *, rounded: bool) -> Array:
    """A float32 `a @ b`. If `rounded`, the operands are first rounded to bfloat16, where their sizes allow."""
    if rounded and _can_round(a, b):
        a, b = (_rounded_bits(x).view(jnp.bfloat16) for x in (a, b))
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def transposed(x: Array) -> Array:
    """`x.mT`, a block of rows at a time. XLA would fold a plain transposition into the product that reads it."""
    *batch, rows, columns = x.shape
    blocks = x.reshape(*batch, -1, math.gcd(rows, _BLOCK), columns)
    return jnp.moveaxis(blocks, -1, -3).reshape(*batch, columns, rows)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def cpu_projection(rounded: bool, x: Array, kernel: Array) -> Array:
    """`x @ kernel` for two matrices, with the products of its gradient in the fast forms too."""
    return cpu_matmul(x, kernel, rounded=rounded)


def _forward(rounded: bool, x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    if rounded and _can_round(x, kernel):  # Half as much to keep.
        x, kernel = _rounded_bits(x), _rounded_bits(kernel)
    return cpu_matmul(x, kernel, rounded=rounded), (_in_strips(x), _in_strips(kernel))


def _backward(rounded: bool, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x_transposed, kernel_transposed = (jax.lax.collapse(strips.mT, 0, 2) for strips in saved)
    matmul = functools.partial(cpu_matmul, rounded=rounded)
    return matmul(cotangent, kernel_transposed), matmul(x_transposed, cotangent)


cpu_projection.defvjp(_forward, _backward)


def _in_strips(x: Array) -> Array:
    """[rows, columns] -> [strips, rows, a few columns]. A strip is transposed within the cache, and a matrix is not."""
    return x.reshape(len(x), -1, math.gcd(x.shape[1], _BLOCK)).swapaxes(0, 1)


def _can_round(a: Array, b: Array) -> bool:
    """At other sizes `transposed` is a plain transposition, and XLA cannot run a bfloat16 product that takes one in."""
    return all(size > _BLOCK and size % _BLOCK == 0 for size in (*a.shape[-2:], b.shape[-1]))


def _rounded_bits(x: Array) -> Array:
    """The bits of the nearest bfloat16. XLA handles them faster than that type, which it widens at every step."""
    return x if x.dtype == jnp.uint16 else ((x.view(jnp.uint32) + 0x8000) >> 16).astype(jnp.uint16)
