"""Opens a trained model, from a work directory or from an exported folder."""

import dataclasses
from typing import Any, Self

import jax

from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike
from hrn_jax.hardware.devices import use_compilation_cache
from hrn_jax.hardware.sharding import make_mesh, replicate_locally, sharded_shapes
from hrn_jax.inference.predictor import Predictor
from hrn_jax.models.hrn.fusion import Params, param_shapes
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.nn.execution import choose_execution
from hrn_jax.scoring.calibration import Calibration
from hrn_jax.storage.weight_files import read_safetensors
from hrn_jax.storage.workdir import Workdir, read_versioned

WEIGHTS_FILE, NOTES_FILE = "weights.safetensors", "training.json"


@dataclasses.dataclass(frozen=True)
class SavedModel:
    spec: HrnSpec
    weights: Params
    step: int
    calibration: Calibration | None

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """From a work directory: the best validated checkpoint, else the latest."""
        folder = Path(path)
        spec = HrnSpec.load(folder)
        read = _read_export if (folder / WEIGHTS_FILE).exists() else _read_workdir
        weights, notes = read(folder, spec)
        calibration = notes.get("calibration")
        return cls(spec, weights, notes["step"], Calibration(**calibration) if calibration else None)

    def local_weights(self) -> Params:
        return replicate_locally(self.weights, make_mesh(jax.local_devices()[:1]))

    def predictor(self, precision: str = "auto") -> Predictor:
        use_compilation_cache()
        architecture, chain = self.spec.architecture, self.spec.chain
        execution = choose_execution(architecture, chain.paragraph_tokens, precision, jax.local_devices()[0])
        return Predictor(self.spec, self.weights, execution, self.calibration)


def _read_export(folder: Path, spec: HrnSpec) -> tuple[Any, dict[str, Any]]:
    weights = read_safetensors(folder / WEIGHTS_FILE)
    shapes = {name: leaf.shape for name, leaf in param_shapes(spec.architecture).items()}
    if {name: array.shape for name, array in weights.items()} != shapes:
        raise UserError(f"{folder / WEIGHTS_FILE} belongs to another model. Export this one again.")
    return weights, read_versioned(folder / NOTES_FILE)


def _read_workdir(folder: Path, spec: HrnSpec) -> tuple[Any, dict[str, Any]]:
    from hrn_jax.storage.checkpoints import Checkpoints  # Orbax takes seconds to import, and an export does without it.

    workdir = Workdir(folder)
    shapes = {"weights": sharded_shapes(param_shapes(spec.architecture), make_mesh(jax.devices()))}
    checkpoint = Checkpoints(workdir.best).restore(shapes) or Checkpoints(workdir.checkpoints).restore(shapes)
    if not checkpoint:
        raise UserError(f"{folder} has no intact checkpoint. Run `train` until it has saved one.")
    return checkpoint.parts["weights"], checkpoint.notes | {"step": checkpoint.step}
