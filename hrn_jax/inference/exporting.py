"""Writes a model as a small folder that can be shared: no optimizer state, no cases and no pickle."""

import json
from typing import Any

from hrn_jax.cases.case import KINDS
from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import Path, write_text
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.families import save_spec
from hrn_jax.storage.trained import Trained, write_export
from hrn_jax.storage.upgrades import FORMAT_VERSION
from hrn_jax.storage.weight_files import write_safetensors
from hrn_jax.storage.workdir import FAMILIARITY_FILE, MODEL_FILE, Workdir

_DATASETS = {
    "multiljp": "MultiLJP (Lyu et al., 2023)",
    "synthetic": "synthetic cases from a generator, so it knows nothing of real cases",
    "files": "its author's own case files",
}
_CARD = """---
{metadata}
---

# A legal judgment prediction model ({family})

Predicts {kinds} for each defendant of a Chinese criminal case. It was trained with `hrn_jax`, which implements
Lyu et al., "Multi-Defendant Legal Judgment Prediction via Hierarchical Reasoning" (Findings of EMNLP 2023).

**This is a research tool. It must not decide, or help to decide, a real person's case.**
It repeats the errors and biases of its training cases, and can give only the labels listed in `model.json`.

```python
import hrn_jax

prediction = hrn_jax.load("this/model").predict(fact, defendants)
```

| | |
| --- | --- |
{facts}

## Scores

{scores}
"""


def export_model(workdir: Workdir, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists already. Export into a new or empty folder.")
    run = workdir.read_run()
    model = SavedModel.open(workdir.path)
    if run["started_in_format"] == 1 and run["dataset"] != "synthetic" and not run["config"]["model"]["pretrained"]:
        log.warning("Release 0.1 made this run's tokenizer, which can hold names from its cases. Retrain to share it.")
    save_spec(model.spec, out)
    write_text(out / "README.md", _model_card(model, run, _final_scores(workdir)))
    files = [MODEL_FILE, *model.spec.files()]
    if model.familiarity:
        write_safetensors(out / FAMILIARITY_FILE, model.familiarity.to_arrays())
        files.append(FAMILIARITY_FILE)
    calibration = model.calibration.to_json() if model.calibration else None
    write_export(out, Trained(model.params, model.step, calibration), files)


def _final_scores(workdir: Workdir) -> dict[str, dict[str, Any]]:
    """By split and label kind. A run that has not finished has none."""
    paths = {split: workdir.scores(split) for split in ("valid", "test")}
    found = {split: json.loads(path.read_bytes()) for split, path in paths.items() if path.exists()}
    return {split: {kind: scores[kind] for kind in KINDS if kind in scores} for split, scores in found.items()}


def _model_card(model: SavedModel, run: dict[str, Any], scores: dict[str, dict[str, Any]]) -> str:
    spec, pretrained = model.spec, run["config"]["model"]["pretrained"]
    facts = {
        "Trained on": _DATASETS[spec.dataset],
        "Started from": f"`{Path(pretrained.partition('@')[0]).name}`"
        if pretrained
        else "nothing",  # The rest of a path is private.
        "Updates": f"{model.step:,}",
        "Parameters": f"{sum(array.size for array in model.params.values()):,}",
        **spec.describe(),
        "Confidence": "calibrated on the validation split" if model.calibration else "uncalibrated",
        "Format version": FORMAT_VERSION,
    }
    rows = [
        f"| {split} | {kind} | {one['defendants']:,} | {one['accuracy']:.1%} | {one['macro_f1']:.1%} |"
        for split, by_kind in scores.items()
        for kind, one in by_kind.items()
    ]
    header = ["| split | label | defendants | accuracy | macro-F1 |", "| --- | --- | ---: | ---: | ---: |"]
    return _CARD.format(
        metadata="\n".join(f"{key}: {json.dumps(value)}" for key, value in _metadata(model, scores).items()),
        family=spec.family,
        kinds=", ".join(spec.kinds),
        facts="\n".join(f"| {title} | {value} |" for title, value in facts.items()),
        scores="\n".join(header + rows)
        if rows
        else "Not measured: the run had no held-out cases, or had not finished.",
    )


def _metadata(model: SavedModel, scores: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The hub's front matter. JSON values are YAML."""
    dataset = model.spec.dataset
    results = [
        {
            "task": {"type": "text-classification", "name": "Legal judgment prediction"},
            "dataset": {"type": dataset, "name": _DATASETS[dataset], "split": split},
            "metrics": [
                {"type": metric, "name": f"{kind} {metric}", "value": round(one[key], 4)}
                for kind, one in by_kind.items()
                for metric, key in (("accuracy", "accuracy"), ("f1", "macro_f1"))
            ],
        }
        for split, by_kind in scores.items()
    ]
    return {
        "language": ["zh"],
        "library_name": "hrn_jax",
        "pipeline_tag": "text-classification",
        "tags": ["legal", "legal-judgment-prediction", "jax", model.spec.family],
    } | ({"model-index": [{"name": model.spec.family, "results": results}]} if results else {})
