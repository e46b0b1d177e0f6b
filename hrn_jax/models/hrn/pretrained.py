"""Reads Hugging Face's T5 v1.1 and mT5 checkpoints, saved from PyTorch (safetensors) or Flax (msgpack)."""

import json
import os
import re
from typing import Any

import numpy as np

from hrn_jax.errors import UserError
from hrn_jax.models.hrn.fusion import param_shapes
from hrn_jax.nn.architecture import Architecture
from hrn_jax.storage.hub import WEIGHT_FILES, find_file
from hrn_jax.storage.weight_files import HostParams, blaming, read_msgpack, read_safetensors

_BLOCKS = {"attention": "SelfAttention", "cross_attention": "EncDecAttention", "feed_forward": "DenseReluDense"}
_KERNELS = {"query": "q", "key": "k", "value": "v", "output": "o", "gate": "wi_0", "up": "wi_1"}


def read_architecture(source: str) -> Architecture:
    config = _read_config(source)
    return Architecture(
        vocabulary=config.vocab_size,
        outputs=config.vocab_size,
        width=config.d_model,
        hidden=config.d_ff,
        heads=config.num_heads,
        head_size=config.d_kv,
        encoder_layers=config.num_layers,
        decoder_layers=config.num_decoder_layers,
        buckets=config.relative_attention_num_buckets,
        max_distance=config.relative_attention_max_distance,
        norm_epsilon=config.layer_norm_epsilon,
    )


def read_weights(source: str) -> HostParams:
    path = find_file(source, WEIGHT_FILES)
    theirs = read_safetensors(path) if path.name.endswith(".safetensors") else _in_pytorch_layout(read_msgpack(path))
    # The config cannot tell whether the head is tied: transformers 5 writes that it is, whatever the weights.
    if "lm_head.weight" not in theirs and "shared.weight" in theirs:
        config = _read_config(source)
        scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1
        theirs["lm_head.weight"] = theirs["shared.weight"] * scale
    try:
        return from_hugging_face(theirs, read_architecture(source))
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} does not fit its config.json: {error} is missing or has another shape.") from error


def from_hugging_face(theirs: HostParams, architecture: Architecture) -> HostParams:
    """Our weights, from arrays with the names and layout of Hugging Face's PyTorch model."""
    weights = {}
    for name, expected in param_shapes(architecture).items():
        arrays = [theirs[their_name] for their_name in hugging_face_names(name, expected.shape)]
        array = np.stack([array.T for array in arrays]) if ".layers." in name else arrays[0]
        if array.shape != expected.shape:
            raise ValueError(name)
        weights[name] = np.ascontiguousarray(array, np.float32)
    return weights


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


def _read_config(source: str) -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # It would advise installing PyTorch.
    import transformers  # Takes seconds, and only a pretrained start needs it.

    path = find_file(source, ["config.json"])
    with blaming(path):
        settings = json.loads(path.read_bytes())
    if settings.get("model_type") not in ("mt5", "t5") or settings.get("feed_forward_proj") != "gated-gelu":
        raise UserError(f"{source} is not an mT5 or T5 v1.1 model. Use one such as google/mt5-small.")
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
