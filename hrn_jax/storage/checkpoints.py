"""Checkpoints through Orbax: one folder for each step, which counts only once it is complete."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from jax import Array

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import Path, is_remote
from hrn_jax.hardware import cluster

Parts = dict[str, dict[str, Any]]  # Flat dictionaries of arrays, such as "weights". Each can be restored alone.


class Checkpoint(NamedTuple):
    step: int
    parts: Parts
    notes: dict[str, Any]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder if is_remote(folder) else folder.resolve()  # Orbax takes no relative path.
        self._orbax = ocp.Checkpointer(ocp.CompositeCheckpointHandler())
        self._intact: list[int] = []  # The steps that this process has written or read, oldest first.

    def steps(self) -> list[int]:
        folders = self.folder.iterdir() if self.folder.exists() else ()
        return sorted(int(f.name) for f in folders if f.name.isdigit() and ocp.utils.is_checkpoint_finalized(f))

    def save(self, step: int, parts: Parts, notes: dict[str, Any], *, keep: int) -> None:
        """Returns once the checkpoint is written, and only then deletes all but the last `keep`."""
        checksums, finite = jax.device_get(_inspect(parts))
        if not finite:
            raise UserError(
                f"The weights are not finite at step {step}, so they were not saved. Lower the learning rate."
            )
        notes = notes | {"checksums": jax.tree.map(int, checksums)}
        items = {name: ocp.args.StandardSave(arrays) for name, arrays in parts.items()}
        try:
            arguments = ocp.args.Composite(notes=ocp.args.JsonSave(notes), **items)
            self._orbax.save(self.folder / str(step), arguments, force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise UserError(
                f"Could not write the checkpoint of step {step} in {self.folder}: {str(error).partition(' [')[0]}. "
                "Earlier checkpoints are whole. Make room, then run the same command again."
            ) from error
        self._intact = [*self._intact, step][-keep:]
        if cluster.is_main_process():
            for folder in list(self.folder.iterdir()):
                if folder.name not in map(str, self._intact) and folder.name[0].isdigit():
                    folder.rmtree()

    def restore(self, shapes: Parts) -> Checkpoint | None:
        """The newest checkpoint that is intact, placed as `shapes` says. A damaged one is named and passed over."""
        for step in reversed(self.steps()):
            checkpoint = _unless_damaged(lambda step=step: self._restore(step, shapes), self.folder / str(step))  # type: ignore[misc]
            if checkpoint:
                self._intact = [step]
                return checkpoint
        return None

    def _restore(self, step: int, shapes: Parts) -> Checkpoint:
        items = {name: ocp.args.StandardRestore(arrays) for name, arrays in shapes.items()}
        restored = self._orbax.restore(
            self.folder / str(step), ocp.args.Composite(notes=ocp.args.JsonRestore(), **items)
        )
        parts, notes = {name: restored[name] for name in shapes}, restored["notes"]
        checksums = jax.tree.map(int, jax.device_get(_inspect(parts)[0]))
        if any(checksums[name] != notes["checksums"][name] for name in parts):
            raise ValueError("its contents do not match their checksums")
        return Checkpoint(step, parts, notes)


def _unless_damaged(restore: Callable[[], Checkpoint], path: Path) -> Checkpoint | None:
    try:
        return restore()
    except (MemoryError, jax.errors.JaxRuntimeError):
        raise  # The machine's trouble, not the checkpoint's.
    except Exception as error:  # Orbax raises a bare Exception for an unreadable array.
        log.warning("The checkpoint %s is damaged and was passed over: %s", path, str(error).partition("\n")[0][:200])
        return None


@jax.jit
def _inspect(parts: Parts) -> tuple[Parts, Array]:
    """A checksum of each array that does not depend on its sharding, and whether all are finite."""
    checksums = jax.tree.map(lambda array: jax.lax.bitcast_convert_type(array, jnp.uint32).sum(), parts)
    return checksums, jnp.stack([jnp.isfinite(array).all() for array in jax.tree.leaves(parts)]).all()
