"""What `eval --gold_first_level` saves for `compare`, stamped so that it counts only beside the same weights.

`train` writes a split's ordinary predictions when it finishes and deletes them if it goes on, so they stand for the
final weights, and can be read without loading a model.
"""

import hashlib
import json
from collections.abc import Iterable

from hrn_jax.cases.prediction import Prediction
from hrn_jax.files import write_text
from hrn_jax.storage.workdir import Workdir


def final_weights_stamp(workdir: Workdir, split: str) -> str | None:
    """None while the run is unfinished."""
    ordinary = workdir.predictions(split)
    return hashlib.sha256(ordinary.read_bytes()).hexdigest()[:16] if ordinary.exists() else None


def save_gold_first_level(workdir: Workdir, split: str, predictions: Iterable[Prediction], stamp: str) -> None:
    """`stamp` must have been taken before the weights were loaded, since training may have gone on meanwhile."""
    lines = (json.dumps({"stamp": stamp, **one.to_json()}, ensure_ascii=False) + "\n" for one in predictions)
    write_text(workdir.predictions(split, gold_first_level=True), "".join(lines))


def is_of_final_weights(workdir: Workdir, split: str) -> bool:
    """Whether the saved gold-first-level predictions were made with the run's final weights."""
    saved = workdir.predictions(split, gold_first_level=True)
    try:
        stamp = json.loads(saved.read_bytes().partition(b"\n")[0]).get("stamp")
    except (ValueError, AttributeError):
        return False
    return stamp is not None and stamp == final_weights_stamp(workdir, split)
