"""Opens a trained model: a work directory, an exported folder, or an export on the Hugging Face hub."""

import dataclasses
import os
import re
from typing import Self

from hrn_jax.files import Path, PathLike, resolve_path
from hrn_jax.hardware.devices import use_compilation_cache
from hrn_jax.inference.familiarity import Familiarity
from hrn_jax.inference.predictor import Predictor
from hrn_jax.models.families import load_spec
from hrn_jax.models.seam import ModelSpec, Params
from hrn_jax.pretrained.hub import find_file
from hrn_jax.scoring.calibration import Calibration
from hrn_jax.storage.trained import NOTES_FILE, WEIGHTS_FILE, read_trained
from hrn_jax.storage.weight_files import read_safetensors
from hrn_jax.storage.workdir import FAMILIARITY_FILE, MODEL_FILE, RUNS, read_versioned

_HUB_NAME = re.compile(r"(?P<owner>[A-Za-z0-9][\w.-]*)/[\w.-]+(@\S+)?", re.ASCII)


@dataclasses.dataclass(frozen=True)
class SavedModel:
    """All that is stored of a model, read and checked."""

    spec: ModelSpec
    params: Params
    step: int
    calibration: Calibration | None
    familiarity: Familiarity | None  # Format 1 has none, nor has a run on a few cases.

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """From a work directory: the best validated checkpoint, else the latest."""
        folder = _download(os.fspath(path)) if _is_hub_name(path) else resolve_path(path)
        spec = load_spec(folder)
        params, step, calibration = read_trained(folder, spec.param_shapes())
        path = folder / FAMILIARITY_FILE
        familiarity = Familiarity.from_arrays(read_safetensors(path)) if path.exists() else None
        return cls(spec, params, step, Calibration.from_json(calibration) if calibration else None, familiarity)

    def predictor(self, precision: str = "auto") -> Predictor:
        use_compilation_cache()
        return Predictor(self.spec, self.params, precision, self.calibration, self.familiarity)


def _is_hub_name(path: PathLike) -> bool:
    """A mistyped runs/demo must not fetch a stranger's model."""
    name = _HUB_NAME.fullmatch(os.fspath(path))
    return bool(name and name["owner"] != RUNS and not os.path.exists(name["owner"]))


def _download(name: str) -> Path:
    """The hub's cache keeps one revision's files in one folder."""
    model = find_file(name, [MODEL_FILE])
    checked = read_versioned(find_file(name, [NOTES_FILE]))["checksums"]
    for file in {WEIGHTS_FILE, *read_versioned(model)["files"], *checked}:
        find_file(name, [file])
    return model.parent
