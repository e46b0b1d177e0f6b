"""Flags that several commands share. Importing this does not import JAX, so --help and mistakes answer at once."""

import argparse
import os
from collections.abc import Iterable

from hrn_jax.errors import UserError
from hrn_jax.files import Path, is_remote


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several processes")
    group.add_argument("--distributed", action="store_true", help="let JAX find the others, on Cloud TPU or Slurm")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0 yourself")
    group.add_argument("--processes", type=int, metavar="N")
    group.add_argument("--process_id", type=int, metavar="I")


def add_precision_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=["auto", "float32", "bfloat16"],
        default="auto",
        help="auto is bfloat16 on accelerators; in float32 a case gets the same labels in any batch",
    )


def check_outputs(outputs: Iterable[str | None], *, inputs: Iterable[str | None]) -> None:
    """Refuses, before any work, an output that is a folder or would replace an input or another output."""
    taken = {_identity(path) for path in inputs if path}
    for path in filter(None, outputs):
        if _identity(path) in taken:
            raise UserError(f"Writing {path} would replace another file of this command. Give it another name.")
        if Path(path).is_dir():
            raise UserError(f"{path} is a folder. Give a file's name.")
        taken.add(_identity(path))


def _identity(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)
