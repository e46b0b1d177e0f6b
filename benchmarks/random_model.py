"""A folder like the hub's mT5, with random weights, so that speed and memory can be measured with no download."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from hrn_jax.files import cache_dir, fingerprint
from hrn_jax.formats.readers import read_cases
from hrn_jax.nn.t5 import T5Config
from hrn_jax.pretrained.loader import tensor_shapes
from hrn_jax.text.spiece import train_spiece

SIZES = {
    "google/mt5-small": {"d_model": 512, "d_ff": 1024, "num_heads": 6, "num_layers": 8, "num_decoder_layers": 8},
    "google/mt5-base": {"d_model": 768, "d_ff": 2048, "num_heads": 12, "num_layers": 12, "num_decoder_layers": 12},
}
_PIECES = 4500  # On court documents this gives about as many tokens as a multilingual vocabulary of 250,000.


def random_model(name: str, cases: str, *, with_weights: bool = True) -> str:
    """The tokenizer is trained on `cases`. Without weights the folder serves only for compiling."""
    folder = Path(cache_dir() / "random_models" / fingerprint(name, Path(cases).read_bytes(), with_weights))
    if not (folder / "model.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        sizes = {"vocab_size": 250_112, "d_kv": 64} | SIZES[name]
        (folder / "config.json").write_text(
            json.dumps({"model_type": "mt5", "feed_forward_proj": "gated-gelu"} | sizes)
        )
        (folder / "spiece.model").write_bytes(train_spiece(read_cases(cases), words=(), size=_PIECES, are_real=False))
        safetensors.numpy.save_file(_weights(sizes) if with_weights else {}, folder / "model.safetensors")
    return str(folder)


def _weights(sizes: dict[str, Any]) -> dict[str, np.ndarray]:
    random, weights = np.random.default_rng(0), {}
    for name, shapes in tensor_shapes(T5Config(**sizes)).items():
        for theirs, shape in shapes.items():
            weights[theirs] = 0.02 * random.standard_normal(shape, np.float32) + name.endswith("scale")
    return weights
