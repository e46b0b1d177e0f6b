"""What a new model starts from: nothing, a Hugging Face T5 or BERT, or a model trained here."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import jax
import numpy as np

from hrn_jax.config import Model, Scratch
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.records import prepare_records
from hrn_jax.errors import UserError
from hrn_jax.files import Path, fingerprint, resolve_path
from hrn_jax.hardware.sharding import make_mesh, replicate_locally
from hrn_jax.models.families import load_spec
from hrn_jax.models.hrn.initialization import completed, fresh_weights, select_head_rows, with_added_rows
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.nn.architecture import Architecture
from hrn_jax.pretrained import bert as bert_checkpoints
from hrn_jax.pretrained import t5 as pretrained
from hrn_jax.pretrained.hub import WEIGHT_FILES, check_has_file
from hrn_jax.storage.trained import read_trained
from hrn_jax.storage.weight_files import HostParams
from hrn_jax.storage.workdir import MODEL_FILE
from hrn_jax.text.spiece import SentencePiece, train_spiece
from hrn_jax.text.tokenizer import ADDED_TOKEN_WORDS, TOKENS_VERSION, Tokenizer


class Initializer(Protocol):
    """A tokenizer and sizes now, and weights once they are needed."""

    tokenizer: Tokenizer
    architecture: Architecture  # Before the vocabulary and head are fitted to the corpus.

    def weights(self, spec: HrnSpec, seed: int) -> HostParams: ...


def find_initializer(settings: Model, corpus: Corpus, words: Sequence[str], *, is_real: bool) -> Initializer:
    if settings.pretrained and (resolve_path(settings.pretrained) / MODEL_FILE).exists():
        initializer: Initializer = _TrainedHere(resolve_path(settings.pretrained))
    elif settings.pretrained and pretrained.read_model_type(settings.pretrained) == "bert":
        return _Bert(settings.pretrained, settings)
    elif settings.pretrained:
        initializer = _T5(settings.pretrained)
    else:
        initializer = _Scratch(settings.scratch, _train_tokenizer(corpus, words, settings.scratch.pieces, is_real))
    if settings.encoder_layers:
        raise UserError(
            "model.encoder_layers is for a pretrained BERT. From nothing, use model.scratch.encoder_layers."
        )
    return initializer


class _Scratch:
    def __init__(self, sizes: Scratch, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.architecture = tokenizer, _sized(sizes, tokenizer)

    def weights(self, spec: HrnSpec, seed: int) -> HostParams:
        return fresh_weights(spec.architecture, seed)


class _T5:
    def __init__(self, source: str) -> None:
        self.source = source
        config = pretrained.read_architecture(source)
        self.architecture = Architecture(**dataclasses.asdict(config), output_size=config.vocab_size)
        self.tokenizer = Tokenizer(pretrained.read_spiece(source), self.architecture.vocab_size)
        check_has_file(source, WEIGHT_FILES)  # So that missing weights show before the corpus is tokenized.

    def weights(self, spec: HrnSpec, seed: int) -> HostParams:
        weights, meanings = pretrained.read_weights(self.source), _meanings(self.tokenizer)
        weights["embedding"] = with_added_rows(weights["embedding"], meanings, seed)
        weights["head"] = with_added_rows(weights["head"], meanings, seed)[spec.head_tokens]
        return completed(weights, spec.architecture)


class _Bert:
    """BERT's embedding and encoder, under a new decoder."""

    def __init__(self, source: str, settings: Model) -> None:
        self.source, self.layers = source, settings.encoder_layers
        bert = bert_checkpoints.read_config(source, self.layers)
        self.tokenizer = Tokenizer(bert_checkpoints.read_wordpiece(source), bert.vocab_size)
        self.architecture = dataclasses.replace(_sized(settings.scratch, self.tokenizer), bert=bert, num_layers=0)
        check_has_file(source, WEIGHT_FILES)

    def weights(self, spec: HrnSpec, seed: int) -> HostParams:
        weights = bert_checkpoints.read_weights(self.source, self.layers)
        embedding = with_added_rows(weights.pop("word_embeddings.embedding"), _meanings(self.tokenizer), seed)
        return fresh_weights(spec.architecture, seed, given=weights | {"embedding": embedding})


class _TrainedHere:
    def __init__(self, folder: Path) -> None:
        spec = load_spec(folder)
        if not isinstance(spec, HrnSpec):
            raise UserError(f"{folder} is a {spec.family} model, and HRN can start only from another HRN.")
        self.folder, self.spec = folder, spec
        self.tokenizer, self.architecture = spec.tokenizer, spec.architecture

    def weights(self, spec: HrnSpec, seed: int) -> HostParams:
        stored = read_trained(self.folder, self.spec.param_shapes()).params
        params = self.spec.network_params(replicate_locally(stored, make_mesh(jax.local_devices()[:1])))
        weights = jax.tree.map(np.asarray, params)
        weights["head"] = select_head_rows(weights["head"], self.spec.head_tokens, spec.head_tokens)
        return completed(weights, spec.architecture)


def _sized(sizes: Scratch, tokenizer: Tokenizer) -> Architecture:
    return Architecture(
        vocab_size=tokenizer.size,
        output_size=tokenizer.size,
        d_model=sizes.width,
        d_ff=sizes.hidden,
        num_heads=sizes.heads,
        d_kv=sizes.width // sizes.heads,
        num_layers=sizes.encoder_layers,
        num_decoder_layers=sizes.decoder_layers,
    )


def _meanings(tokenizer: Tokenizer) -> list[tuple[int, ...]]:
    """The pieces that spell each added token. The Chinese BERT has no capital letters."""
    spellings = ((tokenizer.encode(words), tokenizer.encode(words.lower())) for words in ADDED_TOKEN_WORDS)
    return [lower if tokenizer.unk_id in as_written else as_written for as_written, lower in spellings]


def _train_tokenizer(corpus: Corpus, words: Sequence[str], size: int, is_real: bool) -> Tokenizer:
    key = fingerprint(TOKENS_VERSION, corpus.cache_key, words, size)
    records = prepare_records(
        "tokenizer", key, lambda _: [train_spiece(corpus, words=words, size=size, are_real=is_real)]
    )
    return Tokenizer(SentencePiece(records[0]))
