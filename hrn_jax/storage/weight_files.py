"""Reads files of named arrays. Neither format can run code."""

import contextlib
from collections.abc import Iterator

import ml_dtypes
import numpy as np
import safetensors
from flax import serialization, traverse_util

from hrn_jax.errors import UserError
from hrn_jax.files import Path

HostParams = dict[str, np.ndarray]
_DTYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


def read_safetensors(path: Path) -> HostParams:
    with blaming(path):
        tensors = safetensors.deserialize(path.read_bytes())
    return {name: np.frombuffer(t["data"], _DTYPES[t["dtype"]]).reshape(t["shape"]) for name, t in tensors}


def read_msgpack(path: Path) -> HostParams:
    with blaming(path):
        return traverse_util.flatten_dict(serialization.msgpack_restore(path.read_bytes()), sep=".")


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is damaged or incomplete ({error}). Copy or download it again.") from error
