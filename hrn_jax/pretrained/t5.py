"""Reads Hugging Face's T5 v1.1 and mT5 checkpoints, saved from PyTorch (safetensors) or Flax (msgpack)."""

import json
import os
import re
from typing import Any

import numpy as np

from hrn_jax.errors import UserError
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import param_shapes
from hrn_jax.nn.t5 import T5, T5Config
from hrn_jax.pretrained.hub import WEIGHT_FILES, find_file
from hrn_jax.storage.weight_files import HostParams, blaming, read_msgpack, read_safetensors
from hrn_jax.text.spiece import SentencePiece

_BLOCKS = {"attention": "SelfAttention", "cross_attention": "EncDecAttention", "feed_forward": "DenseReluDense"}
_KERNELS = {"query": "q", "key": "k", "value": "v", "output": "o", "gate": "wi_0", "up": "wi_1"}
_EMBEDDING_NAMES = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
_NEVER_USED = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"  # Early checkpoints have it.


def read_model_type(source: str) -> str | None:
    return _read_settings(source).get("model_type")


def read_architecture(source: str) -> T5Config:
    config = _read_config(source)
    return T5Config(
        vocab_size=config.vocab_size,
        d_model=config.d_model,
        d_ff=config.d_ff,
        num_heads=config.num_heads,
        d_kv=config.d_kv,
        num_layers=config.num_layers,
        num_decoder_layers=config.num_decoder_layers,
        relative_attention_num_buckets=config.relative_attention_num_buckets,
        relative_attention_max_distance=config.relative_attention_max_distance,
        layer_norm_epsilon=config.layer_norm_epsilon,
    )


def read_spiece(source: str) -> SentencePiece:
    """With its special ids checked against those that the model was trained with."""
    path, config = find_file(source, [SentencePiece.file_name]), _read_config(source)
    spiece = SentencePiece(path.read_bytes(), path)
    if spiece.size > config.vocab_size:
        raise UserError(f"{source}: spiece.model has more pieces than the model has rows. Use the model's own.")
    ids = {"eos_token_id": spiece.eos_id, "pad_token_id": spiece.pad_id, "decoder_start_token_id": spiece.pad_id}
    for key, ours in ids.items():
        if ours < 0 or getattr(config, key, None) not in (None, ours):
            raise UserError(
                f"{source}: spiece.model gives {key} as {ours}, and config.json as {getattr(config, key, None)}. "
                "Use the model's own tokenizer."
            )
    return spiece


def read_weights(source: str) -> HostParams:
    path = find_file(source, WEIGHT_FILES)
    theirs = read_safetensors(path) if path.name.endswith(".safetensors") else _in_pytorch_layout(read_msgpack(path))
    try:
        return from_hugging_face(_with_head(theirs, _read_config(source)), read_architecture(source))
    except ValueError as error:
        raise UserError(f"{path} does not fit its config.json: {error}.") from error


def from_hugging_face(theirs: HostParams, architecture: T5Config) -> HostParams:
    """Our weights, from arrays with the names and layout of Hugging Face's PyTorch model."""
    weights, unused = {}, dict(theirs)
    for name, expected in param_shapes(T5, architecture, Execution()).items():
        names = hugging_face_names(name, expected.shape)
        if missing := [one for one in names if one not in unused]:
            raise ValueError(f"{missing[0]} is missing")
        arrays = [unused.pop(one) for one in names]
        array = np.stack([array.T for array in arrays]) if ".layers." in name else arrays[0]
        if array.shape != expected.shape:
            raise ValueError(f"{names[0]} has another shape")
        weights[name] = np.ascontiguousarray(array, np.float32)
    if unexpected := sorted(unused.keys() - {_NEVER_USED}):
        raise ValueError(f"the model has no place for {unexpected[0]}")
    return weights


def _with_head(theirs: HostParams, config: Any) -> HostParams:
    """One embedding, and a head that holds its own scale. A tied weight may be stored under any of its names."""
    copies = [theirs.pop(name) for name in _EMBEDDING_NAMES if name in theirs]
    if not copies:
        raise ValueError("shared.weight is missing")
    embedding = copies[0]
    if not all(np.array_equal(copy, embedding) for copy in copies[1:]):
        raise ValueError("its encoder and decoder have different embeddings")
    # The config cannot tell whether the head is tied: transformers 5 writes that it is, whatever the weights.
    head = theirs.get("lm_head.weight", embedding)
    if getattr(config, "scale_decoder_outputs", False):
        head = np.float32(head) * config.d_model**-0.5
    return theirs | {"shared.weight": embedding, "lm_head.weight": head}


def hugging_face_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """A stacked weight of ours is one of theirs for each layer."""
    if ".layers." in name:
        return [_name_in_layer(name, layer) for layer in range(shape[0])]
    return [_name_outside_layers(name)]


def _in_pytorch_layout(flax: HostParams) -> HostParams:
    return {
        re.sub(r"\.(kernel|embedding)$", ".weight", name): array.T if name.endswith(".kernel") else array
        for name, array in flax.items()
    }


def _read_settings(source: str) -> dict[str, Any]:
    path = find_file(source, ["config.json"])
    with blaming(path):
        return dict(json.loads(path.read_bytes()))


def _read_config(source: str) -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # It would advise installing PyTorch.
    import transformers  # Takes seconds, and only a pretrained start needs it.

    settings = _read_settings(source)
    if settings.get("model_type") not in ("mt5", "t5") or settings.get("feed_forward_proj") != "gated-gelu":
        raise UserError(f"{source} is not an mT5, T5 v1.1 or BERT model. Use one such as google/mt5-small.")
    return transformers.AutoConfig.for_model(**settings)


def _name_in_layer(name: str, layer: int) -> str:
    stack, _, block, part, *_ = name.split(".")
    position = {"attention": 0, "cross_attention": 1, "feed_forward": 1 if stack == "encoder" else 2}[block]
    kernel = "wo" if (block, part) == ("feed_forward", "output") else _KERNELS.get(part)
    return f"{stack}.block.{layer}.layer.{position}.{f'{_BLOCKS[block]}.{kernel}' if kernel else 'layer_norm'}.weight"


def _name_outside_layers(name: str) -> str:
    match name.split("."):
        case [stack, "relative_bias", _]:
            return f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        case [stack, "norm", _]:
            return f"{stack}.final_layer_norm.weight"
    return {"embedding": "shared.weight", "head": "lm_head.weight"}[name]
