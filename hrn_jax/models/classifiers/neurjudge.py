"""NeurJudge+ (Yue et al., 2021): splits the fact into what decides the charge, and what is left to decide the term."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.models.classifiers.label_texts import LabelTexts
from hrn_jax.models.classifiers.layers import (
    BiGRU,
    LayerSizes,
    drop,
    masked_mean,
    masked_softmax,
    weighted_sum,
    word_embedding,
)
from hrn_jax.models.classifiers.network import ClassifierNetwork, Heads, Inputs, Outputs, output_layer
from hrn_jax.nn.dropout import Dropout

_GRAPH_ROUNDS = 2
_EPSILON = 1e-10
_WORDS, _CHARGES, _ARTICLES, _TERM = range(4)  # Dropout's sites.


class EncodedLabels(NamedTuple):
    """The texts of one kind's labels."""

    vectors: Array  # [labels, H]
    distinct: Array  # [labels, H], less what each shares with its neighbours
    states: Array  # [labels, K, H], as the fact's GRU reads them, if a later task needs them


class NeurJudge(ClassifierNetwork):
    """Charges, then articles, then the term. A missing task separates nothing."""

    def __init__(self, sizes: LayerSizes, heads: Heads, rngs: nnx.Rngs, texts: Mapping[str, LabelTexts]) -> None:
        width, self.kinds, self.texts = sizes.hidden_size, tuple(heads), nnx.static(tuple(texts.items()))
        self.embedding = word_embedding(sizes, rngs)
        self.fact_gru = BiGRU(sizes.embedding_size, width, rngs)
        self.label_gru = BiGRU(sizes.embedding_size, width, rngs)
        widths = {
            "charges": 3 * width,
            "articles": (4 if "charges" in heads else 3) * width,
            "term": (3 if "articles" in heads else 2) * width,
        }
        self.grus = nnx.Dict({kind: BiGRU(widths[kind], widths[kind], rngs) for kind in heads if kind != "charges"})
        self.outputs = nnx.Dict({kind: output_layer(widths[kind], head, rngs) for kind, head in heads.items()})

    def encode_labels(self) -> dict[str, EncodedLabels]:
        return {kind: self._encode(kind, texts) for kind, texts in self.texts}

    def __call__(self, inputs: Inputs, labels: dict[str, EncodedLabels], dropout: Dropout) -> Outputs:
        logits: dict[str, Array] = {}
        mask, attentions = inputs.mask, []
        states = self.fact_gru(dropout.at(_WORDS).features(self.embedding(inputs.input_ids)), mask)

        def contexts(kind: str) -> list[Array]:
            """The fact, pooled by each word's likeness to its nearest label."""
            for vectors in (labels[kind].distinct, labels[kind].vectors):
                attentions.append(masked_softmax((states @ vectors.T).max(axis=-1), mask))
            return [weighted_sum(attention, states) for attention in attentions[-2:]]

        def separate(by: str, whole: Array) -> list[Array]:
            best, text_mask = logits[by].argmax(axis=-1), dict(self.texts)[by].inputs.mask
            return _separate(whole, labels[by].states[best], text_mask[best])

        def reread(kind: str, parts: list[Array], site: int) -> Array:
            joined = jnp.concatenate(jnp.broadcast_arrays(*parts), axis=-1)
            return self.outputs[kind](drop(masked_mean(self.grus[kind](joined, mask), mask), dropout.at(site)))

        adjudging, rest = [], [states]
        if "charges" in self.kinds:
            pooled = jnp.concatenate([masked_mean(states, mask), *contexts("charges")], axis=-1)
            logits["charges"] = self.outputs["charges"](drop(pooled, dropout.at(_CHARGES)))
            if self._separates("charges"):
                related, unrelated = separate("charges", states)
                adjudging, rest = [related], [unrelated]
        if "articles" in self.kinds:
            distinct, plain = (context[:, None] for context in contexts("articles"))
            logits["articles"] = reread("articles", [states, distinct, *adjudging, plain], _ARTICLES)
            if self._separates("articles"):
                rest = separate("articles", *rest)
        if "term" in self.kinds:
            logits["term"] = reread("term", [states, *rest], _TERM)
        return Outputs(logits, jnp.stack(attentions).mean(axis=0))

    def _separates(self, kind: str) -> bool:
        return len(self.kinds) > 1 if kind == "charges" else "term" in self.kinds

    def _encode(self, kind: str, texts: LabelTexts) -> EncodedLabels:
        words, mask = self.embedding(texts.inputs.input_ids), texts.inputs.mask
        distinct = vectors = masked_mean(self.label_gru(words, mask), mask)
        for _ in range(_GRAPH_ROUNDS):
            projections = distinct @ distinct.T / ((distinct**2).sum(axis=-1) + _EPSILON)  # Of each on each other.
            distinct -= (texts.neighbour_shares() * projections) @ distinct
        return EncodedLabels(vectors, distinct, self.fact_gru(words, mask) if self._separates(kind) else jnp.zeros(()))


def _separate(states: Array, text: Array, text_mask: Array) -> list[Array]:
    """Each state's projection on the words of a text that it is like, and the remainder."""
    similar = masked_softmax(states @ text.mT, text_mask[:, None]) @ text
    share = (states * similar).sum(axis=-1, keepdims=True) / ((similar**2).sum(axis=-1, keepdims=True) + _EPSILON)
    return [share * similar, states - share * similar]
