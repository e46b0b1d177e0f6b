"""A trained model's weights and notes, in a work directory or in an exported folder."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.hardware.sharding import make_mesh, sharded_shapes
from hrn_jax.storage.weight_files import read_safetensors, write_safetensors
from hrn_jax.storage.workdir import Workdir, damaged, read_versioned, write_versioned

WEIGHTS_FILE, NOTES_FILE = "weights.safetensors", "training.json"
FROZEN = "frozen."  # A weight whose name starts so never changes, and is stored once.
Shapes = dict[str, jax.ShapeDtypeStruct]


class Trained(NamedTuple):
    """Weights, with the step at which they were saved and what validation found out about them."""

    params: dict[str, Any]
    step: int
    calibration: dict[str, Any] | None


def read_trained(folder: Path, shapes: Shapes) -> Trained:
    """From an export or a work directory. The latter gives its best validated checkpoint, or else its latest."""
    is_export = (folder / WEIGHTS_FILE).exists() or (folder / NOTES_FILE).exists()
    return _read_export(folder, shapes) if is_export else _read_workdir(Workdir(folder), shapes)


def without_frozen(tree: Mapping[str, Any]) -> dict[str, Any]:
    """The weights, or their shapes, that training changes and checkpoints hold."""
    return {name: leaf for name, leaf in tree.items() if not name.startswith(FROZEN)}


def read_frozen(workdir: Workdir, shapes: Shapes) -> dict[str, Any]:
    from hrn_jax.storage.checkpoints import restore_newest  # Orbax takes seconds to import, and exports do without it.

    frozen = {name: leaf for name, leaf in shapes.items() if name.startswith(FROZEN)}
    if not frozen:
        return {}
    checkpoint = restore_newest(workdir.frozen, {"frozen": sharded_shapes(frozen, make_mesh(jax.devices()))})
    if not checkpoint:
        raise damaged(workdir.frozen, "it should hold the weights that training leaves alone")
    return checkpoint.parts["frozen"]


def write_export(folder: Path, trained: Trained, other_files: Iterable[str]) -> None:
    """`other_files` are in the folder already. The notes come last, and hold a checksum of each file."""
    write_safetensors(folder / WEIGHTS_FILE, jax.device_get(trained.params))
    notes = {"step": trained.step, "calibration": trained.calibration}
    checksums = {name: _file_digest(folder / name) for name in (WEIGHTS_FILE, *other_files)}
    write_versioned(folder / NOTES_FILE, notes | {"checksums": checksums | {NOTES_FILE: _notes_digest(notes)}})


def _read_export(folder: Path, shapes: Shapes) -> Trained:
    notes = read_versioned(folder / NOTES_FILE)
    if not isinstance(notes.get("checksums"), dict):
        raise damaged(folder / NOTES_FILE, "it has no checksums")
    for name, expected in notes["checksums"].items():
        if expected != (_notes_digest(notes) if name == NOTES_FILE else _file_digest(folder / name)):
            raise damaged(folder / name, f"it is missing, or does not match its checksum in {NOTES_FILE}")
    params = read_safetensors(folder / WEIGHTS_FILE)
    if {name: array.shape for name, array in params.items()} != {name: leaf.shape for name, leaf in shapes.items()}:
        raise UserError(f"{folder / WEIGHTS_FILE} belongs to another model. Export this one again.")
    if not all(np.isfinite(array).all() for array in params.values()):  # Format 1 has no checksums.
        raise damaged(folder / WEIGHTS_FILE, "some weights are not finite")
    return Trained(params, notes["step"], notes["calibration"])


def _read_workdir(workdir: Workdir, shapes: Shapes) -> Trained:
    from hrn_jax.storage.checkpoints import restore_newest

    changing = without_frozen(shapes)
    parts = {"weights": sharded_shapes(changing, make_mesh(jax.devices()))}
    checkpoint = restore_newest(workdir.best, parts) or restore_newest(workdir.checkpoints, parts)
    if not checkpoint:
        raise UserError(f"{workdir.path} has no intact checkpoint. Run `train` until it has saved one.")
    params = checkpoint.parts["weights"] | read_frozen(workdir, shapes)
    return Trained(params, checkpoint.step, checkpoint.notes.get("calibration"))


def _file_digest(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _notes_digest(notes: dict[str, Any]) -> str:
    own = {key: value for key, value in notes.items() if key not in ("format_version", "checksums")}
    return hashlib.sha256(json.dumps(own).encode()).hexdigest()
