"""Writes a model as a small folder that can be shared: no optimizer state, no cases and no pickle."""

import dataclasses
from typing import Any

import jax
import safetensors.numpy

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.errors import UserError
from hrn_jax.files import Path, atomic_write, write_json, write_text
from hrn_jax.inference.saved_model import NOTES_FILE, WEIGHTS_FILE, SavedModel
from hrn_jax.storage.workdir import FORMAT_VERSION, Workdir, read_log

_DATASETS = {
    "multiljp": "MultiLJP (Lyu et al., 2023)",
    "synthetic": "synthetic cases from a generator, so it knows nothing of real cases",
    "files": "its author's own case files",
}
_CARD = """# An HRN model

Predicts {kinds} for each defendant of a Chinese criminal case, by hierarchical reasoning
(Lyu et al., "Multi-Defendant Legal Judgment Prediction via Hierarchical Reasoning", Findings of EMNLP 2023).

**This is a research tool. It must not decide, or help to decide, a real person's case.**
It repeats the errors and biases of its training cases, and can give only the labels listed in `model.json`.

```python
import hrn_jax

prediction = hrn_jax.load("this/folder").predict(fact, defendants)
```

| | |
| --- | --- |
| Trained on | {dataset} |
| Started from | {start} |
| Updates | {step} |
| Parameters | {parameters:,} |
| Reading | {chain.reading}, up to {chain.paragraphs} paragraphs of {chain.paragraph_tokens} tokens |
| Validation accuracy | {accuracy} |
| Confidence | {confidence} |
| Format version | {version} |
"""


def export_model(workdir: Workdir, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists already. Export into a new or empty folder.")
    run = workdir.read_run()
    model = SavedModel.open(workdir.path)
    calibration = dataclasses.asdict(model.calibration) if model.calibration else None
    with atomic_write(out / WEIGHTS_FILE) as file:
        file.write(safetensors.numpy.save(jax.device_get(model.weights)))
    write_json(out / NOTES_FILE, {"format_version": FORMAT_VERSION, "step": model.step, "calibration": calibration})
    write_text(out / "README.md", _model_card(model, run, read_log(workdir.validations)))
    model.spec.save(out)  # Last, since this is what makes the folder a model.


def _model_card(model: SavedModel, run: dict[str, Any], validations: list[dict[str, Any]]) -> str:
    spec, pretrained = model.spec, run["config"]["model"]["pretrained"]
    accuracy: dict[str, float] = next((line["accuracy"] for line in validations if line["step"] == model.step), {})
    answered = {kind for task in spec.chain.tasks for kind in task.answers}
    return _CARD.format(
        kinds=", ".join(kind for kind in OUTCOME_KINDS if kind in answered),
        dataset=_DATASETS[spec.dataset],
        start=f"`{Path(pretrained).name}`" if pretrained else "random weights",  # The rest of a path is private.
        step=model.step,
        parameters=sum(array.size for array in model.weights.values()),
        chain=spec.chain,
        accuracy=", ".join(f"{kind} {share:.1%}" for kind, share in accuracy.items()) or "not measured",
        confidence="calibrated on the validation split" if model.calibration else "uncalibrated",
        version=FORMAT_VERSION,
    )
