"""Starting weights: from nothing, and for what a pretrained model lacks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hrn_jax.models.hrn.fusion import param_shapes
from hrn_jax.nn.architecture import Architecture
from hrn_jax.nn.t5 import bucket_of
from hrn_jax.storage.weight_files import HostParams


def fresh_weights(architecture: Architecture, seed: int, given: Mapping[str, Any] = {}) -> HostParams:
    """A start from which a small model learns a small corpus within a few epochs. `given` weights are kept.

    Feed-forward blocks begin as nothing: random ones drown each token's identity before it means anything.
    Attention begins by position, not by content, and what the decoder reads of the fact outweighs its own input.
    """
    random = np.random.default_rng(seed)

    def start(name: str, shape: tuple[int, ...]) -> np.ndarray:
        match name.split("."):
            case [*_, "scale"]:
                return np.ones(shape)
            case ["encoder", "relative_bias", _]:
                return _local_bias(architecture)
            case [*_, "feed_forward", "output"] | ["decoder", "relative_bias", _]:
                return np.zeros(shape)
            case ["embedding"]:
                return random.normal(0, 0.1, shape)
            case ["input_projection"]:  # BERT's rows are small before its norm, and mentions would drown them.
                return random.normal(0, shape[0] ** -0.5 / given["embedding"].std(), shape)
            case ["head"]:
                return random.normal(0, architecture.d_model**-0.5, shape)
            case [*_, "cross_attention", "output"]:
                return random.normal(0, 4.8 * architecture.d_model**-0.5, shape)
            case [*_, "query"]:
                return random.normal(0, (architecture.d_model * architecture.d_kv) ** -0.5, shape)
        return random.normal(0, shape[-2] ** -0.5, shape)

    shapes = param_shapes(architecture).items()
    return {name: given[name] if name in given else start(name, leaf.shape).astype(np.float32) for name, leaf in shapes}


def with_added_rows(table: np.ndarray, meanings: Sequence[Sequence[int]], seed: int) -> np.ndarray:
    """Appends a row for each added token: the mean of the rows that spell its meaning, and noise to part twins."""
    means = np.stack([table[list(tokens)].mean(axis=0) for tokens in meanings])
    noise = np.random.default_rng(seed).normal(0, 0.1 * means.std(), means.shape)
    return np.concatenate([table, (means + noise).astype(table.dtype)])


def select_head_rows(head: np.ndarray, tokens: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The rows for `wanted`, from a head whose rows are for the ascending `tokens`. One it lacks starts as the mean."""
    rows = head[np.minimum(np.searchsorted(tokens, wanted), len(tokens) - 1)]
    rows[~np.isin(wanted, tokens)] = head.mean(axis=0)
    return rows


def completed(weights: Mapping[str, np.ndarray], architecture: Architecture) -> HostParams:
    """Exactly the architecture's weights. A new mention projection is zero, so the model starts undisturbed."""
    available = {"mention_projection": np.zeros((architecture.d_encoder, architecture.d_model), np.float32), **weights}
    return {name: available[name] for name in param_shapes(architecture)}


def _local_bias(architecture: Architecture) -> np.ndarray:
    """Each head prefers nearby tokens, from a word to a sentence, and later ones: what someone did follows the name."""
    offsets = np.arange(-architecture.relative_attention_max_distance, architecture.relative_attention_max_distance + 1)
    distance = np.zeros(architecture.relative_attention_num_buckets)
    distance[bucket_of(offsets, architecture, bidirectional=True)] = np.maximum(offsets, -3 * offsets)
    return np.maximum(-distance[:, None] / np.geomspace(1, 16, architecture.num_heads), -10)
