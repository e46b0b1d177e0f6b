"""Trains only the rows of the embedding that the training cases use.

No other row ever gets a gradient, so all that AdamW would do to them is weight decay, which is one factor for all.
That factor is trained in their place, and they are stored once, as they were pretrained.
"""

import dataclasses
import functools
import io
from typing import Any, Self

import jax
import numpy as np

from hrn_jax.storage.trained import FROZEN

PRETRAINED, DECAY = FROZEN + "embedding", "embedding_decay"


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedRows:
    """The ids whose rows are trained, ascending."""

    ids: np.ndarray
    file_name = "embedding_rows.npy"

    def row_of(self, ids: np.ndarray, unk_id: int) -> np.ndarray:
        """In the trained table. A later release may read another token into a resumed run, which counts as unknown."""
        rows = np.minimum(np.searchsorted(self.ids, ids), len(self.ids) - 1)
        return np.where(self.ids[rows] == ids, rows, np.searchsorted(self.ids, unk_id)).astype(ids.dtype)

    def split(self, params: dict[str, Any]) -> dict[str, Any]:
        """From the network's weights to those that are stored."""
        table = params["embedding"]
        return params | {"embedding": table[self.ids], PRETRAINED: table, DECAY: np.ones(1, np.float32)}

    def split_shapes(self, shapes: dict[str, jax.ShapeDtypeStruct]) -> dict[str, jax.ShapeDtypeStruct]:
        return jax.eval_shape(self.split, shapes)

    def whole_embedding(self, params: dict[str, Any]) -> jax.Array:
        return _merged(params[PRETRAINED], params[DECAY], self.ids, params["embedding"])

    @functools.cached_property
    def content(self) -> bytes:
        np.save(file := io.BytesIO(), self.ids)
        return file.getvalue()

    @classmethod
    def from_content(cls, content: bytes) -> Self:
        return cls(np.load(io.BytesIO(content)))


@jax.jit
def _merged(pretrained: jax.Array, decay: jax.Array, ids: jax.Array, trained: jax.Array) -> jax.Array:
    return (pretrained * decay).at[ids].set(trained)
