"""Multi-defendant legal judgment prediction by hierarchical reasoning."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hrn_jax.inference.predictor import Predictor


def load(
    path: str | os.PathLike[str],
    *,
    precision: str = "auto",
    decision: str | None = None,
    ngram_weight: float | None = None,
) -> "Predictor":
    """Opens a work directory, or an export by its folder or hub name: `load(path).predict(fact, defendants)`.

    `decision` (greedy or probability) and `ngram_weight` replace the settings that an HRN was trained with.
    """
    from hrn_jax.inference.saved_model import SavedModel  # Here, so that importing the package starts no device.

    return SavedModel.open(path).deciding(decision, ngram_weight, precision).predictor(precision)
