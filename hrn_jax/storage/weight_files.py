"""Reads and writes files of named arrays. Neither format can run code."""

import contextlib
from collections.abc import Iterator

import ml_dtypes  # noqa: F401  Gives NumPy its bfloat16.
import numpy as np
import safetensors.numpy
from flax import serialization, traverse_util

from hrn_jax.errors import UserError
from hrn_jax.files import Path, atomic_write, local_copy

HostParams = dict[str, np.ndarray]


def read_safetensors(path: Path) -> HostParams:
    # `load` takes bytes, but only `load_file` knows bfloat16.
    with local_copy(path) as local, blaming(path):
        return safetensors.numpy.load_file(local)


def read_msgpack(path: Path) -> HostParams:
    with blaming(path):
        return traverse_util.flatten_dict(serialization.msgpack_restore(path.read_bytes()), sep=".")


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is damaged or incomplete ({error}). Copy or download it again.") from error


def write_safetensors(path: Path, arrays: HostParams) -> None:
    with atomic_write(path) as file:
        # The library writes an array's memory as it lies, so a transposed view would come back scrambled.
        file.write(safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()}))
