"""What a new HRN starts from: nothing, a Hugging Face T5, BERT or language model, or a model trained here."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from hrn_jax.chain.tasks import Chain
from hrn_jax.config import ModelSettings, Scratch
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.records import prepare_records
from hrn_jax.errors import UserError
from hrn_jax.files import fingerprint
from hrn_jax.models.hrn.backbones import Backbone, BertBackbone, LanguageModelBackbone, T5Backbone
from hrn_jax.models.hrn.config import HrnConfig
from hrn_jax.models.seam import Params
from hrn_jax.nn.bert import BertConfig
from hrn_jax.nn.causal_lm import CausalLMConfig
from hrn_jax.nn.t5 import T5Config, bucket_of
from hrn_jax.pretrained.loader import open_pretrained
from hrn_jax.pretrained.pinned import PinnedModel
from hrn_jax.storage.weight_files import HostParams
from hrn_jax.text.tokenizer import ADDED_TOKEN_WORDS, TOKENS_VERSION, Tokenizer, make_tokenizer
from hrn_jax.text.vocabulary import SentencePiece

_QUESTION_POSITIONS = 256  # That a language model must have to spare after the longest fact.


class Initializer(NamedTuple):
    """A tokenizer and sizes now, and weights once they are needed."""

    tokenizer: Tokenizer
    backbone: Backbone  # With a head over the whole vocabulary, and no pooled mentions.
    weights: Callable[[Any, int], HostParams]  # The network's, for the finished `HrnConfig` and a seed.


def from_scratch(sizes: Scratch, corpus: Corpus, words: Sequence[str], *, is_real: bool) -> Initializer:
    """The tokenizer is made from the corpus, and has a piece for each of `words`."""

    def train(_: object) -> list[bytes]:
        from hrn_jax.text.spiece import train_spiece  # It loads jieba's dictionary, which predicting does without.

        return [train_spiece(corpus, words=words, size=sizes.pieces, are_real=is_real)]

    key = fingerprint(TOKENS_VERSION, corpus.cache_key, words, sizes.pieces)
    tokenizer = Tokenizer(SentencePiece(prepare_records("tokenizer", key, train)[0]))
    backbone = T5Backbone(vocab_size=tokenizer.size, output_size=tokenizer.size, t5=_t5_config(sizes, tokenizer))
    return Initializer(tokenizer, backbone, lambda config, seed: fresh_weights(config.backbone, seed))


def from_hugging_face(source: str, settings: ModelSettings, chain: Chain) -> Initializer:
    pretrained = open_pretrained(source, settings.encoder_layers)
    tokenizer = make_tokenizer(pretrained.vocabulary, pretrained.config.vocab_size)
    sizes: dict[str, Any] = {"vocab_size": tokenizer.size, "output_size": tokenizer.size}

    def t5_weights(config: HrnConfig, seed: int) -> HostParams:
        weights, meanings = pretrained.read_weights(), _meanings(tokenizer)
        weights["embedding"] = with_added_rows(weights["embedding"], meanings, seed)
        weights["head"] = with_added_rows(weights["head"], meanings, seed)[config.head_tokens]
        return completed(weights, config.backbone)

    def bert_weights(config: Any, seed: int) -> HostParams:
        weights = pretrained.read_weights()
        embedding = with_added_rows(weights.pop("word_embeddings.embedding"), _meanings(tokenizer), seed)
        return fresh_weights(config.backbone, seed, given=weights | {"embedding": embedding})

    match pretrained.config:
        case T5Config() as t5:
            return Initializer(tokenizer, T5Backbone(**sizes, t5=t5), t5_weights)
        case BertConfig(attention_window=None) as bert:
            if chain.paragraph_tokens > bert.max_length:
                raise UserError(f"chain.paragraph_tokens must be at most {bert.max_length}, this BERT's positions.")
            decoder = dataclasses.replace(_t5_config(settings.scratch, tokenizer), num_layers=0)
            return Initializer(tokenizer, BertBackbone(**sizes, t5=decoder, bert=bert), bert_weights)
        case CausalLMConfig() as lm:
            if chain.paragraphs * chain.paragraph_tokens > (most := lm.max_position_embeddings - _QUESTION_POSITIONS):
                raise UserError(
                    f"chain.paragraphs × chain.paragraph_tokens must be at most {most:,}, so that a fact and a "
                    f"question fit into the positions of {source}."
                )
            lm = dataclasses.replace(lm, lora_rank=settings.lora.rank, lora_alpha=settings.lora.alpha)
            backbone = LanguageModelBackbone(**sizes, lm=lm, base=PinnedModel.of(pretrained))
            return Initializer(tokenizer, backbone, lambda config, seed: fresh_adapters(config.backbone, seed))
    raise UserError(f"HRN cannot start from {source}, which is a Longformer. Use it with --config=lawformer.")


def from_trained(source: HrnConfig, read_params: Callable[[], Params]) -> Initializer:
    """To fine-tune a model that was trained here."""

    def weights(config: HrnConfig, seed: int) -> HostParams:
        params = jax.tree.map(np.asarray, source.network_params(read_params()))
        if "head" in params:  # A language model's is not its own.
            params["head"] = select_head_rows(params["head"], source.head_tokens, config.head_tokens)
        return completed(params, config.backbone)

    return Initializer(source.tokenizer, source.backbone, weights)


def fresh_weights(backbone: T5Backbone, seed: int, given: Mapping[str, Any] = {}) -> HostParams:
    """A start from which a small model learns a small corpus within a few epochs. `given` weights are kept.

    Feed-forward blocks start at zero, since random ones hide which token a position holds.
    Attention begins by position, not by content, and what the decoder reads of the fact outweighs its own input.
    """
    random, t5 = np.random.default_rng(seed), backbone.t5

    def start(name: str, shape: tuple[int, ...]) -> np.ndarray:
        match name.split("."):
            case [*_, "scale"]:
                return np.ones(shape)
            case ["encoder", "relative_bias", _]:
                return _local_bias(t5)
            case [*_, "feed_forward", "output"] | ["decoder", "relative_bias", _]:
                return np.zeros(shape)
            case ["embedding"]:
                return random.normal(0, 0.1, shape)
            case ["input_projection"]:  # BERT's rows are small before its norm, and mentions would drown them.
                return random.normal(0, shape[0] ** -0.5 / given["embedding"].std(), shape)
            case ["head"]:
                return random.normal(0, t5.d_model**-0.5, shape)
            case [*_, "cross_attention", "output"]:
                return random.normal(0, 4.8 * t5.d_model**-0.5, shape)
            case [*_, "query"]:
                return random.normal(0, (t5.d_model * t5.d_kv) ** -0.5, shape)
        return random.normal(0, shape[-2] ** -0.5, shape)

    shapes = backbone.param_shapes().items()
    return {name: given[name] if name in given else start(name, leaf.shape).astype(np.float32) for name, leaf in shapes}


def fresh_adapters(backbone: Backbone, seed: int) -> HostParams:
    """As PEFT starts them. The second matrix is zero, so the model starts unchanged."""
    random, adapters = np.random.default_rng(seed), {}
    for name, leaf in backbone.own_shapes().items():
        bound = leaf.shape[-2] ** -0.5 if name.endswith("lora_a") else 0
        adapters[name] = random.uniform(-bound, bound, leaf.shape).astype(np.float32)
    return adapters


def with_added_rows(table: np.ndarray, meanings: Sequence[Sequence[int]], seed: int) -> np.ndarray:
    """Appends a row for each added token: the mean of the rows that spell its meaning, with a little noise."""
    means = np.stack([table[list(tokens)].mean(axis=0) for tokens in meanings])
    noise = np.random.default_rng(seed).normal(0, 0.1 * means.std(), means.shape)
    return np.concatenate([table, (means + noise).astype(table.dtype)])


def select_head_rows(head: np.ndarray, tokens: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The rows for `wanted`, from a head whose rows are for the ascending `tokens`. One it lacks starts as the mean."""
    rows = head[np.minimum(np.searchsorted(tokens, wanted), len(tokens) - 1)]
    rows[~np.isin(wanted, tokens)] = head.mean(axis=0)
    return rows


def completed(weights: Mapping[str, np.ndarray], backbone: Backbone) -> HostParams:
    """Exactly the backbone's weights. A new mention projection is zero, so a pretrained model starts unchanged."""
    shapes = backbone.own_shapes()
    new = {name: np.zeros(leaf.shape, np.float32) for name, leaf in shapes.items() if name == "mention_projection"}
    return {name: (new | dict(weights))[name] for name in shapes}


def _local_bias(t5: T5Config) -> np.ndarray:
    """Each head prefers nearby tokens, from a word to a sentence, and later ones: what someone did follows the name."""
    offsets = np.arange(-t5.relative_attention_max_distance, t5.relative_attention_max_distance + 1)
    distance = np.zeros(t5.relative_attention_num_buckets)
    distance[bucket_of(offsets, t5, bidirectional=True)] = np.maximum(offsets, -3 * offsets)
    return np.maximum(-distance[:, None] / np.geomspace(1, 16, t5.num_heads), -10)


def _t5_config(sizes: Scratch, tokenizer: Tokenizer) -> T5Config:
    return T5Config(
        vocab_size=tokenizer.size,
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
