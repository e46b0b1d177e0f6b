"""Finds a model family's module, and stores any family's spec."""

import hashlib
import importlib
from typing import Any

from hrn_jax.config import Config
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.files import Path, atomic_write
from hrn_jax.models.seam import Learner, ModelSpec
from hrn_jax.storage.workdir import MODEL_FILE, damaged, read_versioned, write_versioned


def _module(family: str) -> Any:
    """Imported only when it is used, since each brings slow libraries of its own."""
    match family:
        case "hrn":
            name = "hrn.family"
        case "linear" | "quick":
            name = family
        case "topjudge" | "mpbfn" | "ladan" | "neurjudge" | "mamd" | "bert" | "lawformer":
            name = "classifiers.family"
        case _:
            raise UserError(f"This release has no model family named {family!r}. Upgrade hrn_jax.")
    return importlib.import_module(f"hrn_jax.models.{name}")


def make_learner(config: Config, splits: Splits, dataset: str, resumed: ModelSpec | None) -> Learner:
    return _module(config.model.family).make_learner(config, splits, dataset, resumed)


def save_spec(spec: ModelSpec, folder: Path) -> None:
    files = spec.files()
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    shared = {"family": spec.family, "dataset": spec.dataset, "labels": spec.labels.to_json()}
    digests = {name: _digest(content) for name, content in files.items()}
    write_versioned(folder / MODEL_FILE, shared | {"files": digests} | spec.to_json())


def load_spec(folder: Path) -> ModelSpec:
    path = folder / MODEL_FILE
    if not path.exists():
        raise UserError(f"{folder} has no {MODEL_FILE}. Give a work directory of `train`, or an exported model.")
    saved = read_versioned(path)
    try:
        for name, digest in saved["files"].items():
            if not (folder / name).exists() or _digest((folder / name).read_bytes()) != digest:
                raise damaged(folder / name, "it is missing, or not the one that this model was trained with")
        return _module(saved["family"]).load_spec(saved, folder)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
