"""How Hugging Face stores BERT and Longformer. See `loader.ArchitectureReader`."""

import dataclasses
import re
from typing import Any

import numpy as np

from hrn_jax.nn.bert import Bert, BertConfig
from hrn_jax.storage.weight_files import HostParams
from hrn_jax.text.vocabulary import Vocabulary

NETWORK = Bert
SUPPORTED = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}

_BLOCKS = {
    "attention": "attention.self",
    "attention_output": "attention.output",
    "intermediate": "intermediate.dense",
    "output": "output",
}
_OLD_NORM_NAMES = {"gamma": "weight", "beta": "bias"}
_NOT_OF_THE_ENCODER = re.compile(
    r"""
      (pooler | cls | lm_head | classifier | qa_outputs) \.  # cls.predictions.bias
    | embeddings \. (position_ids | token_type_ids) $        # embeddings.position_ids, which is only a range
    """,
    re.VERBOSE,
)


def guess_model_type(settings: dict[str, Any]) -> str | None:
    """Configs from before 2020 name none. ALBERT's and ELECTRA's have BERT's keys too, and an `embedding_size`."""
    has_berts_keys = {"hidden_size", "num_hidden_layers", "type_vocab_size"} <= settings.keys()
    names_no_other = all(name.startswith("Bert") for name in settings.get("architectures") or [])
    return "bert" if has_berts_keys and names_no_other and "embedding_size" not in settings else None


def network_config(theirs: Any) -> BertConfig:
    entries = {field.name: getattr(theirs, field.name, None) for field in dataclasses.fields(BertConfig)}
    entries["attention_window"] = _one_window(theirs) if theirs.model_type == "longformer" else None
    return BertConfig(**{key: value for key, value in entries.items() if value is not None})


def check_vocabulary(vocabulary: Vocabulary, theirs: Any) -> None:
    if not vocabulary.opening:
        raise ValueError("it has no [CLS]")


def standard_tensors(tensors: HostParams, theirs: Any, settings: dict[str, Any]) -> HostParams:
    """Without heads, and without the prefix that a model with a head gives its encoder."""
    renamed = {}
    for name, tensor in tensors.items():
        path, _, suffix = re.sub(r"^(bert|longformer|roberta)\.", "", name).rpartition(".")
        renamed[f"{path}.{_OLD_NORM_NAMES.get(suffix, suffix)}"] = tensor
    return {name: tensor for name, tensor in renamed.items() if not _NOT_OF_THE_ENCODER.match(name)}


def tensor_name(name: str, layer: int) -> str:
    *path, suffix = name.removeprefix("encoder.").replace("layer_norm", "LayerNorm").split(".")
    suffix = "bias" if suffix == "bias" else "weight"
    if path[0] == "layers":
        return ".".join([f"encoder.layer.{layer}", _BLOCKS[path[1]], *path[2:], suffix])
    return ".".join(["embeddings", *path, suffix])


def _one_window(theirs: Any) -> int:
    window, *others = np.unique(theirs.attention_window).tolist()
    if others or window < 2 or window % 2:
        raise ValueError(
            f"its attention_window is {theirs.attention_window}, and only one even window for all layers is supported"
        )
    return window
