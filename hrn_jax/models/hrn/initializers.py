"""What a model starts from: nothing, a Hugging Face checkpoint, or a model trained here."""

from collections.abc import Sequence
from typing import Protocol

import jax
import numpy as np

from hrn_jax.chain.tokenizer import ADDED_TOKEN_WORDS, TOKENS_VERSION, Tokenizer, train_spiece
from hrn_jax.config import Model, Scratch
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.records import prepare_records
from hrn_jax.errors import UserError
from hrn_jax.files import Path, fingerprint
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.hrn.initialization import completed, fresh_weights, select_head_rows, with_added_rows
from hrn_jax.models.hrn.pretrained import read_architecture, read_weights
from hrn_jax.models.hrn.spec import BLUEPRINT_FILE, HrnSpec
from hrn_jax.nn.architecture import Architecture
from hrn_jax.storage.hub import WEIGHT_FILES, find_file
from hrn_jax.storage.weight_files import HostParams


class Initializer(Protocol):
    tokenizer: Tokenizer
    architecture: Architecture  # Before the vocabulary and head are fitted to the corpus.

    def weights(self, spec: HrnSpec, seed: int) -> HostParams: ...


def find_origin(settings: Model, corpus: Corpus, words: Sequence[str], trained: Tokenizer | None) -> Initializer:
    """`trained` is the tokenizer of the run being resumed: another SentencePiece release might not train the same."""
    if settings.pretrained is None:
        return _Scratch(settings.scratch, trained or _train_tokenizer(corpus, words, settings.scratch.pieces))
    if (Path(settings.pretrained) / BLUEPRINT_FILE).exists():
        return _TrainedHere(Path(settings.pretrained))
    return _HuggingFace(settings.pretrained)


class _Scratch:
    def __init__(self, sizes: Scratch, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.architecture = Architecture(
            vocabulary=tokenizer.size,
            outputs=tokenizer.size,
            width=sizes.width,
            hidden=sizes.hidden,
            heads=sizes.heads,
            head_size=sizes.width // sizes.heads,
            encoder_layers=sizes.encoder_layers,
            decoder_layers=sizes.decoder_layers,
        )

    def weights(self, spec: HrnSpec, seed: int) -> HostParams:
        return fresh_weights(spec.architecture, seed)


class _HuggingFace:
    def __init__(self, source: str) -> None:
        self.source = source
        self.architecture = read_architecture(source)
        self.tokenizer = Tokenizer.read(find_file(source, ["spiece.model"]), self.architecture.vocabulary)
        if self.tokenizer.piece_count > self.architecture.vocabulary:
            raise UserError(f"{source}: spiece.model has more pieces than the model has rows. Use the model's own.")
        if Path(source).is_dir():
            find_file(source, WEIGHT_FILES)  # So that a missing file shows before the corpus is tokenized.

    def weights(self, spec: HrnSpec, seed: int) -> HostParams:
        weights = read_weights(self.source)
        meanings = [self.tokenizer.encode(words) for words in ADDED_TOKEN_WORDS]
        weights["embedding"] = with_added_rows(weights["embedding"], meanings, seed)
        weights["head"] = with_added_rows(weights["head"], meanings, seed)[spec.head_tokens]
        return completed(weights, spec.architecture)


class _TrainedHere:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spec = HrnSpec.load(folder)
        self.tokenizer, self.architecture = self.spec.tokenizer, self.spec.architecture

    def weights(self, spec: HrnSpec, seed: int) -> HostParams:
        weights = jax.tree.map(np.asarray, SavedModel.open(self.folder).local_weights())
        weights["head"] = select_head_rows(weights["head"], self.spec.head_tokens, spec.head_tokens)
        return completed(weights, spec.architecture)


def _train_tokenizer(corpus: Corpus, words: Sequence[str], size: int) -> Tokenizer:
    key = fingerprint(TOKENS_VERSION, corpus.fingerprint, words, size)
    return Tokenizer(prepare_records("tokenizer", key, lambda _: [train_spiece(corpus, words=words, size=size)])[0])
