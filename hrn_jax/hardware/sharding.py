"""Data parallelism over one mesh axis, with large arrays split. One device is a mesh of one."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.flatten_util import ravel_pytree
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "data"
BY_DEVICE, REPLICATED = PartitionSpec(AXIS), PartitionSpec()
_SMALLEST_SPLIT = 2**16  # Elements. Gathering a smaller array costs more than holding it everywhere.


def make_mesh(devices: Sequence[Any]) -> Mesh:
    # By process, so that each host's share of a batch is one slice.
    ordered = sorted(devices, key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(ordered), (AXIS,), axis_types=(AxisType.Auto,))  # The default differs between releases.


def split_axis(shape: tuple[int, ...], devices: int) -> int | None:
    """The longest axis that divides evenly, if the array is large."""
    axes = [axis for axis, size in enumerate(shape) if size % devices == 0]
    return max(axes, key=shape.__getitem__) if axes and math.prod(shape) >= _SMALLEST_SPLIT else None


def specs_for(tree: Any, mesh: Mesh | AbstractMesh) -> Any:
    def spec(array: Any) -> PartitionSpec:
        axis = split_axis(array.shape, mesh.size)
        return REPLICATED if axis is None else PartitionSpec(*[None] * axis, AXIS)

    return jax.tree.map(spec, tree)


def sum_over_devices(tree: Any, devices: int) -> Any:
    """Inside `shard_map`: each array's sum, split as `specs_for` says. Small arrays travel as one message."""
    arrays, structure = jax.tree.flatten(tree)
    axes = [split_axis(array.shape, devices) for array in arrays]
    small, unravel = ravel_pytree([array for array, axis in zip(arrays, axes, strict=True) if axis is None])
    summed = iter(unravel(jax.lax.psum(small, AXIS)))
    totals = [
        next(summed) if axis is None else jax.lax.psum_scatter(array, AXIS, scatter_dimension=axis, tiled=True)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    return jax.tree.unflatten(structure, totals)


def sharded_shapes(tree: Any, mesh: Mesh | AbstractMesh, spec: PartitionSpec | None = None) -> Any:
    """The tree's shapes, each with its sharding: `spec` if one is given, and otherwise by its size."""

    def describe(array: Any) -> jax.ShapeDtypeStruct:
        sharding = NamedSharding(mesh, specs_for(array, mesh) if spec is None else spec)
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

    return jax.tree.map(describe, tree)


def shardings_of(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.sharding, tree)


def shard(tree: Any, mesh: Mesh) -> Any:
    """Places arrays that every process holds whole."""

    def place(array: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(array.shape, NamedSharding(mesh, specs_for(array, mesh)), array.__getitem__)

    return jax.tree.map(place, tree)


def replicate_locally(tree: Any, local_mesh: Mesh) -> Any:
    """A whole copy of each array on each of this process's devices. Every process must call it."""

    def gather(array: Any) -> jax.Array:
        if isinstance(array, jax.Array) and not array.is_fully_addressable:
            assert isinstance(array.sharding, NamedSharding)
            array = jax.device_put(array, NamedSharding(array.sharding.mesh, REPLICATED)).addressable_data(0)
        return jax.device_put(array, NamedSharding(local_mesh, REPLICATED))

    return jax.tree.map(gather, tree)


def on_host(tree: Any) -> Any:
    """Each array whole, in NumPy. Every process must call it."""
    return jax.device_get(replicate_locally(tree, make_mesh(jax.local_devices()[:1])))


def from_first_process(params: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For arrays that every process has fitted, so that none waits long. Their hosts may round differently."""
    return multihost_utils.broadcast_one_to_all(params) if jax.process_count() > 1 else params
