"""Between a module and its weights, which training and files hold as one flat dictionary by dotted name."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import jax
from flax import nnx

M = TypeVar("M", bound=nnx.Module)


def stacked(layer: M, depth: int) -> M:
    """`depth` layers as one module whose weights have a leading axis, so that they compile as one."""
    return jax.tree.map(lambda weight: jax.numpy.broadcast_to(weight, (depth, *weight.shape)), layer)


def param_shapes(build: Callable[..., nnx.Module], *arguments: Hashable) -> dict[str, jax.ShapeDtypeStruct]:
    """Of the module `build(*arguments)`, without making its arrays."""
    return dict(_outline(build, *arguments)[0])


def assemble(params: Mapping[str, Any], build: Callable[..., M], *arguments: Hashable) -> M:
    """The module `build(*arguments)` holding `params`. Cheap enough to call inside every traced function."""
    shapes, structure = _outline(build, *arguments)
    return jax.tree.unflatten(structure, [params[name] for name in shapes])


def named_params(module: nnx.Module) -> dict[str, Any]:
    leaves, _ = jax.tree.flatten_with_path(module)
    # The last key of a path is nnx.Param's own.
    return {jax.tree_util.keystr(path[:-1], simple=True, separator="."): leaf for path, leaf in leaves}


@functools.cache
def _outline(
    build: Callable[..., nnx.Module], *arguments: Hashable
) -> tuple[dict[str, jax.ShapeDtypeStruct], jax.tree_util.PyTreeDef]:
    module = jax.eval_shape(lambda: build(*arguments))
    return named_params(module), jax.tree.structure(module)
