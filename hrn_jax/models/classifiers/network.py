"""What every baseline's network takes and gives, and its loss."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from hrn_jax.nn.dropout import Dropout

NOT_A_NUMBER = -1


class Head(NamedTuple):
    """The scores of one label kind."""

    size: int
    multi_label: bool  # Whether some training defendant has several. Each label then has its own sigmoid.


Heads = Mapping[str, Head]  # By label kind, in the order articles, charges, term. Any may be missing.
Targets = Mapping[str, Any]  # By label kind: [B, labels], 1 for each gold label. An unlabelled row is all 0.


class Inputs(NamedTuple):
    """A row for each defendant: the fact, with that defendant's mentions marked."""

    input_ids: Any  # int32 [B, T], padded with 0
    numbers: Any  # int32 [B, T], each numeral's value, and NOT_A_NUMBER elsewhere
    lengths: Any  # int32 [B], at least 1

    @property
    def mask(self) -> Array:  # bool [B, T]
        return jnp.arange(self.input_ids.shape[1]) < self.lengths[:, None]

    def cut(self, length: int) -> "Inputs":
        return Inputs(self.input_ids[:, :length], self.numbers[:, :length], self.lengths)


class Outputs(NamedTuple):
    """What a network says of each row. It depends neither on the other rows nor on the padding."""

    logits: dict[str, Array]  # [B, labels] for each head, and whatever `extra_loss` needs
    attention: Array | None = None  # [B, T], each token's weight in the answer


class ClassifierNetwork(nnx.Module):
    """An encoder with its heads."""

    def encode_labels(self) -> Any:
        """Arrays that depend on the weights alone, such as the statutes' vectors. All of a step's rows share them."""
        return None

    def __call__(self, inputs: Inputs, labels: Any, dropout: Dropout) -> Outputs:
        """`labels` is from `encode_labels`."""
        raise NotImplementedError

    def loss(self, head: Head, logits: Array, target: Array) -> Array:  # [B]
        if head.multi_label:
            return optax.sigmoid_binary_cross_entropy(logits, target).sum(axis=-1)
        return spread_cross_entropy(logits, target)

    def extra_loss(self, outputs: Outputs, labels: Any, targets: Targets) -> Array | float:  # [B]
        return 0.0


def spread_cross_entropy(logits: Array, target: Array) -> Array:
    """Against a target that is shared evenly among the gold labels."""
    return optax.softmax_cross_entropy(logits, target / jnp.maximum(target.sum(axis=-1, keepdims=True), 1))


def output_layer(width: int, head: Head, rngs: nnx.Rngs) -> nnx.Linear:
    """Sigmoids start at the odds of one label in all, or the first updates would go on learning just that."""
    bias = -math.log(head.size) if head.multi_label else 0.0
    return nnx.Linear(width, head.size, bias_init=nnx.initializers.constant(bias), rngs=rngs)
