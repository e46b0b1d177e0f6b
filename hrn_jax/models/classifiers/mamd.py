"""MAMD (Pan et al., 2019): attention over the whole fact, and around the defendant's name."""

import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.models.classifiers.layers import BiGRU, LayerSizes, drop, masked_softmax, weighted_sum, word_embedding
from hrn_jax.models.classifiers.network import ClassifierNetwork, Heads, Inputs, Outputs, output_layer
from hrn_jax.models.classifiers.words import SPECIAL
from hrn_jax.nn.dropout import Dropout

_WINDOW_STDDEV = 10  # In words.
_LEAST_NEARNESS = 1e-20
_LOWER, _UPPER, _POOLED = range(3)  # Dropout's sites.


class AttentionScore(nnx.Module):
    """u · tanh(W h), for each state h."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.key = nnx.Linear(width, width, rngs=rngs)
        self.query = nnx.Linear(width, 1, use_bias=False, rngs=rngs)

    def __call__(self, states: Array) -> Array:
        return self.query(jnp.tanh(self.key(states)))[..., 0]


class MAMD(ClassifierNetwork):
    """It predicts charges only."""

    def __init__(self, sizes: LayerSizes, heads: Heads, rngs: nnx.Rngs) -> None:
        width = sizes.hidden_size
        self.embedding = word_embedding(sizes, rngs)
        self.lower = BiGRU(sizes.embedding_size, width, rngs)
        self.upper = BiGRU(width, width, rngs)
        self.global_score = AttentionScore(width, rngs)
        self.local_score = AttentionScore(width, rngs)
        self.log_global_weight = nnx.Param(jnp.zeros(()))
        self.output = output_layer(width, heads["charges"], rngs)

    def __call__(self, inputs: Inputs, labels: None, dropout: Dropout) -> Outputs:
        mask = inputs.mask
        words = dropout.at(_LOWER).features(self.embedding(inputs.input_ids))
        states = self.upper(dropout.at(_UPPER).features(self.lower(words, mask)), mask)
        global_attention = masked_softmax(self.global_score(states), mask)
        local_attention = masked_softmax(self.local_score(states) + _log_nearness_to_name(inputs), mask)
        weights = jnp.exp(self.log_global_weight[...]) * global_attention + local_attention
        return Outputs({"charges": self.output(drop(weighted_sum(weights, states), dropout.at(_POOLED)))}, weights)


def _log_nearness_to_name(inputs: Inputs) -> Array:  # [B, T]
    """The log of a sum of Gaussians, one around each mention of the defendant."""
    positions = jnp.arange(inputs.input_ids.shape[1], dtype=float)
    gaussians = jnp.exp(-0.5 * ((positions[:, None] - positions) / _WINDOW_STDDEV) ** 2)
    return jnp.log((inputs.input_ids == SPECIAL.asked_id).astype(float) @ gaussians + _LEAST_NEARNESS)
