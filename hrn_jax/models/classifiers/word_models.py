"""The five baselines that read words: what each needs beside its network, and how that is stored."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from flax import nnx

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.config import Config
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.law import read_definitions, read_statutes
from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.hardware.devices import is_cpu
from hrn_jax.models.classifiers.label_texts import LabelTexts, encode_texts, find_texts
from hrn_jax.models.classifiers.ladan import LADAN
from hrn_jax.models.classifiers.layers import LayerSizes
from hrn_jax.models.classifiers.mamd import MAMD
from hrn_jax.models.classifiers.mpbfn import MPBFN
from hrn_jax.models.classifiers.network import ClassifierNetwork, Heads, Inputs
from hrn_jax.models.classifiers.neurjudge import NeurJudge
from hrn_jax.models.classifiers.topjudge import TopJudge
from hrn_jax.models.classifiers.words import (
    WordVocabulary,
    build_vocabulary,
    checksum,
    shared_word_counts,
    with_latent_vectors,
    with_word_vectors,
)
from hrn_jax.models.step import ParamGroup
from hrn_jax.nn.execution import Execution, without_cudnn
from hrn_jax.storage.weight_files import HostParams
from hrn_jax.text.redaction import RedactedCases

WORDS_FILE = "words.safetensors"
_EMBEDDING = "embedding.embedding"
_NETWORKS: dict[str, Callable[..., ClassifierNetwork]] = {
    "topjudge": TopJudge,
    "mpbfn": MPBFN,
    "ladan": LADAN,
    "neurjudge": NeurJudge,
    "mamd": MAMD,
}


class _LabelGraph(NamedTuple):
    """How a model reads the law on one label kind."""

    max_words: int  # Of each label's text.
    threshold: float  # The TF-IDF cosine above which two labels are linked.


# In the order of preference: LADAN takes the first kind that a corpus has.
_GRAPHS = {
    "ladan": {"articles": _LabelGraph(256, 0.3), "charges": _LabelGraph(256, 0.3)},
    "neurjudge": {"articles": _LabelGraph(150, 0.35), "charges": _LabelGraph(100, 0.15)},
}


@dataclasses.dataclass(frozen=True, eq=False)
class WordArchitecture:
    """A word model. Its arrays stay float32, and the precision decides only how their products are rounded."""

    family: str
    vocabulary: WordVocabulary
    embedding_size: int
    hidden_size: int
    texts: Mapping[str, LabelTexts]  # By label kind.
    max_tokens: int
    redacted: bool = True  # Whether its vocabulary is free of rare text. Formats 2 and 3 kept any frequent word.

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("charges",) if self.family == "mamd" else OUTCOME_KINDS

    def execution(self, precision: str, device: Any) -> Execution:
        return without_cudnn("float32" if is_cpu(device) else precision, device)  # A CPU rounds none of its products.

    def micro_batch_tokens(self, on_cpu: bool) -> int:
        return 4096 if on_cpu else 2**19  # A recurrence keeps an accelerator busy only with many rows.

    def network(self, heads: Heads, execution: Execution, rngs: nnx.Rngs) -> ClassifierNetwork:
        sizes = LayerSizes(self.vocabulary.size, self.embedding_size, self.hidden_size)
        return _NETWORKS[self.family](sizes, heads, rngs, **({"texts": self.texts} if self.texts else {}))

    def pretrained_params(self, config: Config, random: HostParams, facts: Iterable[np.ndarray]) -> HostParams:
        if path := config.model.classifier.word_vectors:
            return {_EMBEDDING: with_word_vectors(random[_EMBEDDING], self.vocabulary, path)}
        return {_EMBEDDING: with_latent_vectors(random[_EMBEDDING], facts)}

    def group_of(self, name: str) -> ParamGroup:
        return ParamGroup("embedding" if name == _EMBEDDING else "general", decayed=not name.endswith("bias"))

    def to_json(self) -> dict[str, Any]:
        sizes = {"embedding_size": self.embedding_size, "hidden_size": self.hidden_size}
        return sizes | {"texts": list(self.texts), "redacted": self.redacted}

    def files(self) -> dict[str, bytes]:
        arrays = {"checksums": self.vocabulary.checksums}
        for kind, texts in self.texts.items():
            arrays |= {f"{kind}.{name}": array for name, array in texts.inputs._asdict().items()}
            arrays[f"{kind}.links"] = texts.links
        return {WORDS_FILE: safetensors.numpy.save(arrays)}

    def describe(self) -> dict[str, str]:
        words = f"{len(self.vocabulary.checksums):,} words"
        return {"Network": f"{_NETWORKS[self.family].__name__}, {self.hidden_size} wide, with {words}"}

    def without_rare_words(self, params: HostParams, training: RedactedCases) -> tuple[Self, HostParams]:
        """For a model of an earlier format. The words that a new run could not have are dropped, with their vectors."""
        checksums, first = self.vocabulary.checksums, self.vocabulary.size - len(self.vocabulary.checksums)
        is_shared = np.isin(checksums, [checksum(word) for word in shared_word_counts(training)])
        is_kept = np.append(np.ones(first, bool), is_shared)
        for texts in self.texts.values():  # The law's words are public.
            is_kept[texts.inputs.input_ids] = True
        new_ids = np.cumsum(is_kept, dtype=np.int32) - 1
        renumbered = {
            kind: LabelTexts(texts.inputs._replace(input_ids=new_ids[texts.inputs.input_ids]), texts.links)
            for kind, texts in self.texts.items()
        }
        vocabulary = WordVocabulary(checksums[is_kept[first:]])
        architecture = dataclasses.replace(self, vocabulary=vocabulary, texts=renumbered, redacted=True)
        return architecture, params | {_EMBEDDING: params[_EMBEDDING][is_kept]}


def new_architecture(config: Config, corpus: Corpus) -> WordArchitecture:
    family, settings = config.model.family, config.model.classifier
    if settings.hidden_size % 4:
        raise UserError("model.classifier.hidden_size must be a multiple of 4.")
    texts = _label_texts(config, corpus)
    vocabulary = build_vocabulary(corpus, settings.min_word_count, [text for own in texts.values() for text in own])
    encoded = {kind: encode_texts(own, vocabulary, **_GRAPHS[family][kind]._asdict()) for kind, own in texts.items()}
    return WordArchitecture(
        family, vocabulary, settings.embedding_size, settings.hidden_size, encoded, settings.max_tokens
    )


def load_architecture(saved: dict[str, Any], folder: Path) -> WordArchitecture:
    arrays, own = safetensors.numpy.load((folder / WORDS_FILE).read_bytes()), saved["architecture"]
    texts = {
        kind: LabelTexts(Inputs(*(arrays[f"{kind}.{name}"] for name in Inputs._fields)), arrays[f"{kind}.links"])
        for kind in own["texts"]
    }
    vocabulary = WordVocabulary(arrays["checksums"])
    sizes = own["embedding_size"], own["hidden_size"]
    return WordArchitecture(saved["family"], vocabulary, *sizes, texts, saved["max_tokens"], own.get("redacted", False))


def _label_texts(config: Config, corpus: Corpus) -> dict[str, list[str]]:
    family = config.model.family
    if family not in _GRAPHS:
        return {}
    kinds = [kind for kind in _GRAPHS[family] if kind in corpus.labels.kinds][: 1 if family == "ladan" else None]
    if not kinds:
        raise UserError(f"{family} reads the law on each article or charge, and {corpus.source} has neither label.")
    statutes = read_statutes(config.data.statutes)
    needs_definitions = family == "neurjudge" and "charges" in kinds
    definitions = read_definitions(config.data.charge_definitions) if needs_definitions else {}
    return {kind: find_texts(kind, corpus.labels, statutes, definitions) for kind in kinds}
