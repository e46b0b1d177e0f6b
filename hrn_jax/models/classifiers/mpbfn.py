"""MPBFN (Yang et al., 2019): each answer gates the later tasks' view of the fact, and is checked against theirs."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.models.classifiers.layers import (
    ConvolutionalEncoder,
    LayerSizes,
    drop,
    masked_softmax,
    weighted_sum,
    word_embedding,
)
from hrn_jax.models.classifiers.network import (
    NOT_A_NUMBER,
    ClassifierNetwork,
    Head,
    Heads,
    Inputs,
    Outputs,
    spread_cross_entropy,
)
from hrn_jax.models.classifiers.words import DIGITS
from hrn_jax.nn.dropout import Dropout

MOST_NUMERALS = 64  # Each gives two collocations.
_DIGIT_SIZE = 25


class Collocations(nnx.Module):
    """A vector for each numeral with the word before it (价值 5000), and with the unit after it (5000 元)."""

    def __init__(self, sizes: LayerSizes, rngs: nnx.Rngs) -> None:
        self.digits = nnx.Embed(10 * DIGITS, _DIGIT_SIZE, rngs=rngs)
        self.number = nnx.Linear(DIGITS * _DIGIT_SIZE, sizes.embedding_size, rngs=rngs)
        self.cell = nnx.OptimizedLSTMCell(sizes.embedding_size, sizes.hidden_size, rngs=rngs)

    def __call__(self, words: Array, inputs: Inputs) -> tuple[Array, Array]:  # [B, K, H], and which K exist
        is_word = inputs.numbers == NOT_A_NUMBER
        positions = jnp.argsort(is_word, axis=1, stable=True)[:, :MOST_NUMERALS]
        rows = jnp.arange(len(words))[:, None]
        digits = inputs.numbers[rows, positions, None] // 10 ** jnp.arange(DIGITS) % 10  # Units first.
        numbers = jax.nn.elu(self.number(self.digits(digits + 10 * jnp.arange(DIGITS)).reshape(*positions.shape, -1)))
        padded = jnp.pad(words * inputs.mask[..., None], ((0, 0), (1, 1), (0, 0)))
        first = jnp.concatenate([padded[rows, positions], numbers], axis=1)
        second = jnp.concatenate([numbers, padded[rows, positions + 2]], axis=1)
        zeros = jnp.zeros((1, 1, self.cell.hidden_features))
        state, _ = self.cell((zeros, zeros), first)
        return self.cell(state, second)[1], jnp.tile(~is_word[rows, positions], 2)


class TermView(nnx.Module):
    """The term as seen from one earlier task, which chooses the collocations that matter."""

    def __init__(self, width: int, head: Head, rngs: nnx.Rngs) -> None:
        self.query = nnx.Linear(width, width, rngs=rngs)
        self.gate = _gate(2 * width, width, rngs)
        self.output = nnx.Linear(width, head.size, rngs=rngs)

    def __call__(self, fact: Array, gated: Array, answer: Array, keys: Array, pairs: Array, exist: Array) -> Array:
        attention = masked_softmax(jnp.einsum("bkd,bd->bk", keys, jnp.tanh(self.query(answer))), exist)
        gate = jax.nn.elu(self.gate(jnp.concatenate([fact, weighted_sum(attention, pairs)], axis=-1)))
        return self.output(gated * gate)


class MPBFN(ClassifierNetwork):
    """Products of probabilities are kept as sums of logits, which a softmax normalizes."""

    def __init__(self, sizes: LayerSizes, heads: Heads, rngs: nnx.Rngs) -> None:
        width, self.kinds = sizes.hidden_size, tuple(heads)
        earlier, later = self.kinds[:-1], self.kinds[1:]
        self.embedding = word_embedding(sizes, rngs)
        self.encoder = ConvolutionalEncoder(sizes, rngs)
        self.tables = nnx.Dict({kind: nnx.Embed(heads[kind].size, width, rngs=rngs) for kind in heads if later})
        self.gates = nnx.Dict({kind: _gate(width, width, rngs) for kind in earlier})
        self.checks = nnx.Dict(
            {
                f"{kind}_by_{checker}": nnx.Linear(width, heads[kind].size, rngs=rngs)
                for index, kind in enumerate(earlier)
                for checker in later[index:]
            }
        )
        self.has_views = "term" in later
        direct = earlier if self.has_views else self.kinds
        self.outputs = nnx.Dict({kind: nnx.Linear(width, heads[kind].size, rngs=rngs) for kind in direct})
        if self.has_views:
            self.collocations = Collocations(sizes, rngs)
            self.collocation_key = nnx.Linear(width, width, rngs=rngs)
            self.views = nnx.Dict({kind: TermView(width, heads["term"], rngs) for kind in earlier})

    def __call__(self, inputs: Inputs, labels: None, dropout: Dropout) -> Outputs:
        words = self.embedding(inputs.input_ids)
        fact = drop(jax.nn.elu(self.encoder(words, inputs.mask)), dropout)
        logits: dict[str, Array] = {}
        answers: dict[str, Array] = {}  # Each task's labels' vectors, weighted by their probabilities.
        gated: dict[str, Array] = {}
        view = fact
        for kind in self.kinds:
            if kind == "term" and self.has_views:
                pairs, exist = self.collocations(words, inputs)
                keys = jnp.tanh(self.collocation_key(pairs))
                views = [self.views[one](fact, gated[one], answers[one], keys, pairs, exist) for one in gated]
                logits[kind] = jnp.stack(views).sum(axis=0)
            else:
                logits[kind] = self.outputs[kind](view)
            if len(self.kinds) > 1:
                answers[kind] = jax.nn.softmax(logits[kind]) @ self.tables[kind].embedding[...]
            if kind != self.kinds[-1]:
                view = gated[kind] = fact * jax.nn.elu(self.gates[kind](answers[kind]))
        for index, kind in enumerate(self.kinds):
            for checker in self.kinds[index + 1 :]:
                logits[kind] += jax.nn.log_sigmoid(self.checks[f"{kind}_by_{checker}"](answers[checker]))
        return Outputs({kind: _odds_against_half_the_best(own) for kind, own in logits.items()})

    def loss(self, head: Head, logits: Array, target: Array) -> Array:
        return spread_cross_entropy(logits, target)


def _gate(in_features: int, width: int, rngs: nnx.Rngs) -> nnx.Linear:
    """It starts open. A gate near 0 would starve the later tasks."""
    return nnx.Linear(in_features, width, bias_init=nnx.initializers.ones, rngs=rngs)


def _odds_against_half_the_best(logits: Array) -> Array:
    """Positive for each label that has over half the top probability. A softmax ignores the shift."""
    return logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)) + math.log(2)
