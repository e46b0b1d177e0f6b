"""LADAN (Xu et al., 2020): reads the fact again, looking for what tells its community of similar articles apart."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from scipy.sparse.csgraph import connected_components

from hrn_jax.models.classifiers.label_texts import LabelTexts
from hrn_jax.models.classifiers.layers import BiGRU, LayerSizes, drop, masked_softmax, weighted_sum, word_embedding
from hrn_jax.models.classifiers.network import (
    ClassifierNetwork,
    Heads,
    Inputs,
    Outputs,
    Targets,
    output_layer,
    spread_cross_entropy,
)
from hrn_jax.models.classifiers.words import FULL_STOP_ID
from hrn_jax.nn.dropout import Dropout

MOST_SENTENCES = 64  # Any more are read as part of the last.
_DISTILLATIONS = 2
_COMMUNITY_WEIGHT = 0.1
_WORDS, _POOLED = range(2)  # Dropout's sites.


class WordStates(NamedTuple):
    """Texts after the word GRU, which both readings share."""

    states: Array  # [B, T, H]
    in_sentence: Array  # bool [B, S, T]


class EncodedStatutes(NamedTuple):
    """What the statutes alone decide."""

    distinctions: Array  # [communities, 2H], the paper's β
    loss: Array  # [], of classifying each statute as itself


class HierarchicalAttention(nnx.Module):
    """Pools words into sentences, runs a GRU over those, and pools them."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.word_key = nnx.Linear(width, width, use_bias=False, rngs=rngs)
        self.sentence_gru = BiGRU(width, width, rngs)
        self.sentence_key = nnx.Linear(width, width, use_bias=False, rngs=rngs)

    def __call__(self, words: WordStates, word_query: Array, sentence_query: Array) -> tuple[Array, Array]:
        """The text's vector, and each word's weight in it. A query is [H] or [B, H]."""
        word_weights = masked_softmax(_scores(self.word_key, word_query, words.states)[:, None], words.in_sentence)
        exists = words.in_sentence.any(axis=-1)
        sentences = self.sentence_gru(word_weights @ words.states, exists)
        weights = masked_softmax(_scores(self.sentence_key, sentence_query, sentences), exists)
        return weighted_sum(weights, sentences), weighted_sum(weights, word_weights)


def _scores(key: nnx.Linear, query: Array, states: Array) -> Array:
    """u·(W h) as (Wᵀu)·h, which projects one query in place of every state."""
    return (states * (query @ key.kernel[...].T)[..., None, :]).sum(axis=-1) / math.sqrt(states.shape[-1])


class Distillation(nnx.Module):
    """Takes from each statute's vector what it shares with its neighbours'."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.shared = nnx.Linear(2 * width, width, rngs=rngs)
        self.output = nnx.Linear(width, width, rngs=rngs)

    def __call__(self, vectors: Array, texts: LabelTexts) -> Array:
        shared = self.shared(jnp.concatenate([vectors, texts.neighbour_shares() @ vectors], axis=-1))
        return jnp.tanh(jnp.where(texts.links.any(axis=1, keepdims=True), self.output(vectors - shared), vectors))


class LADAN(ClassifierNetwork):
    """The multi-task variant. Its graph is of the articles, or of the charges where a corpus has no articles."""

    def __init__(self, sizes: LayerSizes, heads: Heads, rngs: nnx.Rngs, texts: Mapping[str, LabelTexts]) -> None:
        width, self.kinds = sizes.hidden_size, tuple(heads)
        ((self.graph_kind, self.texts),) = texts.items()
        self.embedding = word_embedding(sizes, rngs)
        self.word_gru = BiGRU(sizes.embedding_size, width, rngs)
        self.first_reading = HierarchicalAttention(width, rngs)
        self.queries = nnx.Param(jax.random.normal(rngs.params(), (2, width)))
        self.distillation = Distillation(width, rngs)
        self.community = nnx.Linear(width, self._members().shape[1], rngs=rngs)
        self.second_queries = nnx.Linear(2 * width, 2 * width, rngs=rngs)
        self.second_reading = HierarchicalAttention(width, rngs)
        self.hidden = nnx.Dict({kind: nnx.Linear(2 * width, width, rngs=rngs) for kind in heads})
        self.outputs = nnx.Dict({kind: output_layer(width, head, rngs) for kind, head in heads.items()})
        self.statute_hidden = nnx.Linear(2 * width, 2 * width, rngs=rngs)
        self.statute_output = nnx.Linear(2 * width, len(self.texts.links), rngs=rngs)

    def encode_labels(self) -> EncodedStatutes:
        words = self._read_words(self.embedding(self.texts.inputs.input_ids), self.texts.inputs)
        first, _ = self.first_reading(words, *self.queries[...])
        distilled, members = first, self._members()
        for _ in range(_DISTILLATIONS):
            distilled = self.distillation(distilled, self.texts)
        # After a tanh, so -1 and 1 can stand for the statutes of other communities.
        largest = jnp.where(members.T[..., None], distilled, -1).max(axis=1)
        smallest = jnp.where(members.T[..., None], distilled, 1).min(axis=1)
        distinctions = jnp.concatenate([largest, smallest], axis=-1)
        both, _ = self._read_again(words, first, distinctions[members.argmax(axis=1)])
        logits = self.statute_output(jax.nn.relu(self.statute_hidden(both)))
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.arange(len(logits)))
        return EncodedStatutes(distinctions, losses.mean() / len(logits))

    def __call__(self, inputs: Inputs, labels: EncodedStatutes, dropout: Dropout) -> Outputs:
        words = self._read_words(dropout.at(_WORDS).features(self.embedding(inputs.input_ids)), inputs)
        first, first_attention = self.first_reading(words, *self.queries[...])
        community = self.community(first)
        both, second_attention = self._read_again(words, first, labels.distinctions[community.argmax(axis=-1)])
        both = drop(both, dropout.at(_POOLED))
        logits = {kind: self.outputs[kind](jax.nn.relu(self.hidden[kind](both))) for kind in self.kinds}
        return Outputs(logits | {"community": community}, (first_attention + second_attention) / 2)

    def extra_loss(self, outputs: Outputs, labels: EncodedStatutes, targets: Targets) -> Array:
        gold = targets[self.graph_kind] @ self._members().astype(np.float32)
        return _COMMUNITY_WEIGHT * spread_cross_entropy(outputs.logits["community"], gold) + labels.loss

    def _members(self) -> np.ndarray:  # bool [statutes, communities]
        count, community = connected_components(self.texts.links, directed=False)
        return community[:, None] == np.arange(count)

    def _read_words(self, embedded: Array, inputs: Inputs) -> WordStates:
        """Sentences stay end to end, and the GRU starts afresh at each, so that none of them needs padding."""
        is_stop = (inputs.input_ids == FULL_STOP_ID).astype(int)
        sentence = jnp.minimum(1 + jnp.cumsum(is_stop, axis=1) - is_stop, MOST_SENTENCES) * inputs.mask
        numbers = jnp.arange(1, 1 + min(MOST_SENTENCES, sentence.shape[1]))
        return WordStates(self.word_gru(embedded, sentence), sentence[:, None] == numbers[:, None])

    def _read_again(self, words: WordStates, first: Array, distinction: Array) -> tuple[Array, Array]:
        second, attention = self.second_reading(words, *jnp.split(self.second_queries(distinction), 2, axis=-1))
        return jnp.concatenate([first, second], axis=-1), attention
