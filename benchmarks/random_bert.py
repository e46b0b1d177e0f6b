"""Writes a BERT or Longformer folder with random weights, to measure memory and speed without the real ones.

    python -m benchmarks.random_bert --out=/tmp/random-lawformer

That one has Lawformer's sizes, and the vocabulary of the BERT that it was continued from.
"""

import argparse
import dataclasses

import numpy as np
import safetensors.numpy

from hrn_jax.files import PathLike, atomic_write, resolve_path, write_json
from hrn_jax.nn.bert import BertConfig
from hrn_jax.pretrained.hub import find_file
from hrn_jax.pretrained.loader import tensor_shapes

_CHINESE_BERT = "google-bert/bert-base-chinese"
LAWFORMER = BertConfig(vocab_size=21128, max_position_embeddings=4098, attention_window=512)


def write_random_bert(folder: PathLike, config: BertConfig, vocab: bytes, *, std: float = 0.02, seed: int = 0) -> None:
    """In the layout of Hugging Face's `save_pretrained`."""
    random, folder = np.random.default_rng(seed), resolve_path(folder)
    tensors = {}
    for name, shapes in tensor_shapes(config).items():
        for their_name, shape in shapes.items():
            tensors[their_name] = std * random.standard_normal(shape, np.float32) + name.endswith(".scale")
    settings = {key: value for key, value in dataclasses.asdict(config).items() if value is not None}
    write_json(folder / "config.json", {"model_type": "longformer" if config.attention_window else "bert", **settings})
    write_json(folder / "tokenizer_config.json", {"do_lower_case": False, "tokenizer_class": "BertTokenizer"})
    for name, content in {"vocab.txt": vocab, "model.safetensors": safetensors.numpy.save(tensors)}.items():
        with atomic_write(folder / name) as file:
            file.write(content)


def write_random_lawformer(folder: PathLike, vocabulary: str = _CHINESE_BERT) -> None:
    vocab = find_file(vocabulary, ["vocab.txt"]).read_bytes()
    write_random_bert(folder, dataclasses.replace(LAWFORMER, vocab_size=len(vocab.splitlines())), vocab)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", required=True, help="The folder to write.")
    parser.add_argument("--vocabulary", default=_CHINESE_BERT, help="A BERT folder or hub name.")
    flags = parser.parse_args()
    write_random_lawformer(flags.out, flags.vocabulary)


if __name__ == "__main__":
    main()
