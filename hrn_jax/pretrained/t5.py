"""How Hugging Face stores T5 v1.1, mT5 and umT5. See `loader.ArchitectureReader`."""

import dataclasses
from typing import Any

import numpy as np

from hrn_jax.nn.t5 import T5, T5Config
from hrn_jax.storage.weight_files import HostParams
from hrn_jax.text.vocabulary import Vocabulary

NETWORK = T5
SUPPORTED = {"feed_forward_proj": "gated-gelu", "dense_act_fn": "gelu_new"}

_BLOCKS = {"attention": "SelfAttention", "cross_attention": "EncDecAttention", "feed_forward": "DenseReluDense"}
_KERNELS = {"query": "q", "key": "k", "value": "v", "output": "o", "gate": "wi_0", "up": "wi_1"}
_EMBEDDING, _HEAD = "shared.weight", "lm_head.weight"
_EMBEDDING_NAMES = (_EMBEDDING, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
_NEVER_USED = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"  # Early checkpoints have it.


def network_config(theirs: Any) -> T5Config:
    names = {field.name for field in dataclasses.fields(T5Config)} - {"per_layer_relative_bias"}
    sizes = {name: getattr(theirs, name) for name in names}
    return T5Config(**sizes, per_layer_relative_bias=theirs.model_type == "umt5")


def check_vocabulary(vocabulary: Vocabulary, theirs: Any) -> None:
    """Compares its special ids with those that the model was trained with.

    A T5 with BERT's tokenizer ends its texts with [SEP], while its config may still hold T5's default for the end.
    """
    if vocabulary.opening:
        return
    ids = {"eos_token_id": vocabulary.eos_id, "pad_token_id": vocabulary.pad_id}
    for key, ours in (ids | {"decoder_start_token_id": vocabulary.decoder_start_id}).items():
        if ours < 0 or getattr(theirs, key, None) not in (None, ours):
            raise ValueError(f"it gives {key} as {ours}, and config.json as {getattr(theirs, key, None)}")


def standard_tensors(tensors: HostParams, theirs: Any, settings: dict[str, Any]) -> HostParams:
    """One embedding, and a head that holds its own scale. A tied weight may be stored under any of its names."""
    copies = [tensors[name] for name in _EMBEDDING_NAMES if name in tensors]
    if not copies:
        raise ValueError(f"{_EMBEDDING} is missing")
    embedding = copies[0]
    if not all(np.array_equal(copy, embedding) for copy in copies[1:]):
        raise ValueError("its encoder and decoder have different embeddings")
    # Only "untied" can be believed: transformers 5 writes that the head is tied, whatever the weights.
    if _HEAD not in tensors and settings.get("tie_word_embeddings") is False:
        raise ValueError(
            f"{_HEAD} is missing, and tie_word_embeddings is false. "
            "A model saved as T5Model or T5EncoderModel has no head: use the checkpoint that it was made from"
        )
    head = tensors.get(_HEAD, embedding)
    if getattr(theirs, "scale_decoder_outputs", False):
        head = np.asarray(head, np.float32) * theirs.d_model**-0.5
    others = {name: tensor for name, tensor in tensors.items() if name not in (*_EMBEDDING_NAMES, _NEVER_USED)}
    return others | {_EMBEDDING: embedding, _HEAD: head}


def tensor_name(name: str, layer: int) -> str:
    match name.split("."):
        case [stack, *_, "relative_bias", "table"]:
            return f"{stack}.block.{layer}.layer.0.SelfAttention.relative_attention_bias.weight"
        case [stack, "layers", block, part, *_]:
            position = {"attention": 0, "cross_attention": 1, "feed_forward": 1 if stack == "encoder" else 2}[block]
            return f"{stack}.block.{layer}.layer.{position}.{_name_in_block(block, part)}.weight"
        case [stack, "norm", "scale"]:
            return f"{stack}.final_layer_norm.weight"
    return {"embedding": _EMBEDDING, "head": _HEAD}[name]


def _name_in_block(block: str, part: str) -> str:
    if part == "norm":
        return "layer_norm"
    kernel = "wo" if (block, part) == ("feed_forward", "output") else _KERNELS[part]
    return f"{_BLOCKS[block]}.{kernel}"
