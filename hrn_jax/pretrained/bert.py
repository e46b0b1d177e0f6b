"""Reads Hugging Face's BERT and Longformer checkpoints, from a folder or by their name on the hub."""

import dataclasses
import json
import re
from typing import Any

import numpy as np

from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.nn.bert import Bert, BertConfig
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import param_shapes
from hrn_jax.pretrained.hub import WEIGHT_FILES, check_has_file, find_file, find_optional_file
from hrn_jax.storage.weight_files import HostParams, blaming, read_msgpack, read_safetensors
from hrn_jax.text.wordpiece import WordPiece, WordPieceConfig

# With any other value of these the weights would load, and give wrong states.
_SUPPORTED = {
    "model_type": ("bert", "longformer"),
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
    "is_decoder": (False,),
}
_BLOCKS = {
    "attention": "attention.self",
    "attention_output": "attention.output",
    "intermediate": "intermediate.dense",
    "output": "output",
}
_SUFFIXES = {"kernel": "weight", "embedding": "weight", "scale": "weight", "gamma": "weight", "beta": "bias"}
_NOT_OF_THE_ENCODER = re.compile(
    r"""
      (pooler | cls | lm_head | classifier | qa_outputs) \.  # cls.predictions.bias
    | embeddings \. (position_ids | token_type_ids) $        # embeddings.position_ids, which is only a range
    """,
    re.VERBOSE,
)


def read_config(source: str, layers: int | None = None) -> BertConfig:
    """With `layers`, the config of a model that keeps only that many of the first layers."""
    settings = _read_json(find_file(source, ["config.json"]))
    for key, supported in _SUPPORTED.items():
        if settings.get(key, supported[0]) not in supported:
            raise UserError(
                f"{source} has {key} {settings[key]!r}, and only {' or '.join(map(repr, supported))} is supported. "
                "Use a model such as google-bert/bert-base-chinese."
            )
    if settings.get("model_type") == "longformer":
        settings = {"pad_token_id": 1, **settings, "attention_window": _one_window(settings, source)}
    else:
        settings = {**settings, "attention_window": None}
    config = BertConfig(**_entries_for(BertConfig, settings))
    if layers is not None and not 1 <= layers <= config.num_hidden_layers:
        raise UserError(f"{source} has {config.num_hidden_layers} layers, so its first {layers} cannot be kept.")
    return dataclasses.replace(config, num_hidden_layers=layers or config.num_hidden_layers)


def read_wordpiece(source: str) -> WordPiece:
    settings_path = find_optional_file(source, "tokenizer_config.json")
    settings = _read_json(settings_path) if settings_path else {}
    # A special token may be saved as an object.
    entries = _entries_for(WordPieceConfig, settings).items()
    config = WordPieceConfig(**{key: value["content"] if isinstance(value, dict) else value for key, value in entries})
    path = find_file(source, ["vocab.txt", "tokenizer.json"])  # transformers 5 saves only the second.
    with blaming(path):
        wordpiece = WordPiece(path.read_bytes() if path.name == "vocab.txt" else _vocab_of(path), config)
    if wordpiece.size > (rows := read_config(source).vocab_size):
        raise UserError(f"{path} has {wordpiece.size} pieces, but its model has embeddings for only {rows}.")
    return wordpiece


def check_weights(source: str) -> None:
    """Refuses a source without weights, and downloads nothing."""
    check_has_file(source, WEIGHT_FILES)


def read_weights(source: str, layers: int | None = None) -> HostParams:
    """The weights of `Bert(read_config(source, layers), ...)`."""
    path = find_file(source, WEIGHT_FILES)
    theirs = read_safetensors(path) if path.name.endswith(".safetensors") else read_msgpack(path)
    try:
        weights = from_hugging_face(theirs, read_config(source))
    except ValueError as error:
        raise UserError(f"{path} does not fit its config.json: {error}.") from error
    kept = read_config(source, layers).num_hidden_layers
    return {name: array[:kept] if ".layers." in name else array for name, array in weights.items()}


def from_hugging_face(theirs: HostParams, config: BertConfig) -> HostParams:
    """Our weights, from the tensors of a PyTorch or Flax model with or without a head."""
    unused = dict(_as_in_pytorch(name, array) for name, array in theirs.items())

    def take(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in unused:
            raise ValueError(f"{name} is missing")
        if unused[name].shape != shape:
            raise ValueError(f"{name} has the shape {unused[name].shape}, not {shape}")
        return unused.pop(name)

    weights = {}
    for name, expected in param_shapes(Bert, config, Execution()).items():
        names = hugging_face_names(name, config)
        if ".layers." in name:  # PyTorch's kernels are the transposes of ours.
            array = np.stack([take(one, expected.shape[1:][::-1]).T for one in names])
        else:
            array = take(names[0], expected.shape)
        weights[name] = np.ascontiguousarray(array, np.float32)
    if unexpected := sorted(name for name in unused if not _NOT_OF_THE_ENCODER.match(name)):
        raise ValueError(f"the model has no place for {', '.join(unexpected[:3])}{' and more' * (len(unexpected) > 3)}")
    return weights


def hugging_face_names(name: str, config: BertConfig) -> list[str]:
    """As in PyTorch's BertModel. A stacked weight of ours is one of theirs for each layer."""
    *path, suffix = name.removeprefix("encoder.").replace("layer_norm", "LayerNorm").split(".")
    suffix = _SUFFIXES.get(suffix, suffix)
    if path[0] != "layers":
        return [".".join(["embeddings", *path, suffix])]
    inside = ".".join([_BLOCKS[path[1]], *path[2:], suffix])
    return [f"encoder.layer.{layer}.{inside}" for layer in range(config.num_hidden_layers)]


def _as_in_pytorch(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    path, _, suffix = re.sub(r"^(bert|longformer|roberta)\.", "", name).rpartition(".")
    return f"{path}.{_SUFFIXES.get(suffix, suffix)}", array.T if suffix == "kernel" else array


def _one_window(settings: dict[str, Any], source: str) -> int:
    window, *others = np.unique(settings.get("attention_window", 512)).tolist()
    if others or window < 2 or window % 2:
        raise UserError(
            f"{source} has attention_window {settings['attention_window']}, "
            "and only one even window for all layers is supported."
        )
    return window


def _vocab_of(tokenizer_json: Path) -> bytes:
    model = _read_json(tokenizer_json).get("model", {})
    if model.get("type", "WordPiece") != "WordPiece" or "unk_token" not in model:
        raise UserError(f"{tokenizer_json} is not a WordPiece tokenizer, as BERT's is.")
    pieces = {index: piece for piece, index in model["vocab"].items()}
    return "".join(f"{pieces.get(index, '')}\n" for index in range(max(pieces) + 1)).encode()


def _entries_for(config: Any, settings: dict[str, Any]) -> dict[str, Any]:
    names = {field.name for field in dataclasses.fields(config)}
    return {key: value for key, value in settings.items() if key in names and value is not None}


def _read_json(path: Path) -> dict[str, Any]:
    with blaming(path):
        settings = json.loads(path.read_bytes())
    if not isinstance(settings, dict):
        raise UserError(f"{path} should hold a JSON object. Copy or download it again.")
    return settings
