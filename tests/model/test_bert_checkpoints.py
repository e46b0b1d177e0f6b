"""BERT folders as people have them: every layout gives the same model, and a wrong one is refused by name."""

import json

import numpy as np
import pytest
import safetensors.numpy
from flax import serialization, traverse_util

from hrn_jax.errors import UserError
from hrn_jax.pretrained.loader import open_pretrained
from tests.tiny_bert import PIECES, write_tiny_bert

QUERY = "encoder.layer.1.attention.self.query.weight"


@pytest.fixture
def folder(tmp_path):
    write_tiny_bert(tmp_path)
    return tmp_path


def edit_tensors(folder, edit):
    path = folder / "model.safetensors"
    safetensors.numpy.save_file(edit(safetensors.numpy.load_file(path)), path)


def edit_json(path, **entries):
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))


def test_a_prefix_old_norm_names_and_heads_change_nothing(folder):
    expected = open_pretrained(str(folder)).read_weights()

    def as_published(tensors):
        renamed = {
            "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
            for name, tensor in tensors.items()
        }
        heads = dict.fromkeys(["cls.predictions.bias", "bert.pooler.dense.bias"], np.zeros(3, np.float32))
        return renamed | heads | {"bert.embeddings.position_ids": np.arange(512)[None]}

    edit_tensors(folder, as_published)
    np.testing.assert_equal(open_pretrained(str(folder)).read_weights(), expected)


def test_a_flax_checkpoint_gives_the_same_weights(folder):
    expected, flax = open_pretrained(str(folder)).read_weights(), {}
    for name, tensor in safetensors.numpy.load_file(folder / "model.safetensors").items():
        suffix = "scale" if "Norm" in name else "embedding" if "_embeddings" in name else "kernel"
        flax[name.replace("weight", suffix)] = tensor.T if suffix == "kernel" else tensor
    (folder / "model.safetensors").unlink()
    tree = {"bert": traverse_util.unflatten_dict(flax, sep=".")}
    (folder / "flax_model.msgpack").write_bytes(serialization.msgpack_serialize(tree))
    np.testing.assert_equal(open_pretrained(str(folder)).read_weights(), expected)


def test_only_the_first_layers_can_be_kept(folder):
    kept = open_pretrained(str(folder), layers=1).read_weights()["encoder.layers.intermediate.kernel"]
    first = safetensors.numpy.load_file(folder / "model.safetensors")["encoder.layer.0.intermediate.dense.weight"]
    np.testing.assert_array_equal(kept, first.T[None])
    assert open_pretrained(str(folder), layers=1).config.num_hidden_layers == 1
    with pytest.raises(UserError, match="has 2 layers"):
        open_pretrained(str(folder), layers=3)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tensors: {name: one for name, one in tensors.items() if name != QUERY}, f"{QUERY} is missing"),
        (lambda tensors: tensors | {QUERY: tensors[QUERY][:5]}, rf"{QUERY} has the shape \(5, 32\)"),
        (lambda tensors: tensors | {QUERY.replace("1", "2"): tensors[QUERY]}, "no place for encoder.layer.2"),
    ],
)
def test_tensors_that_do_not_fit_are_named(folder, edit, message):
    edit_tensors(folder, edit)
    with pytest.raises(UserError, match=message):
        open_pretrained(str(folder), layers=1).read_weights()


@pytest.mark.parametrize(
    "entries",
    [
        {"hidden_act": "gelu_new"},
        {"position_embedding_type": "relative_key"},
        {"is_decoder": True},
        {"model_type": "roberta"},
        {"model_type": None, "architectures": ["RobertaForMaskedLM"]},
        {"model_type": None, "embedding_size": 8},
        {"attention_window": [16, 32], "model_type": "longformer"},
    ],
)
def test_a_config_that_would_be_computed_wrongly_is_refused(folder, entries):
    edit_json(folder / "config.json", **entries)
    with pytest.raises(UserError, match=next(iter(entries))):
        open_pretrained(str(folder))


def test_case_follows_the_tokenizers_config_and_is_lowered_without_one(folder):
    assert open_pretrained(str(folder)).vocabulary.encode("A") == [PIECES.index("[UNK]")]
    (folder / "tokenizer_config.json").unlink()
    assert open_pretrained(str(folder)).vocabulary.encode("A") == [PIECES.index("a")]


@pytest.mark.parametrize("name", ["tokenizer_config.json", "config.json"])
def test_a_damaged_config_is_not_taken_for_the_defaults(folder, name):
    (folder / name).write_text('{"do_lower')
    with pytest.raises(UserError, match=f"/{name} is damaged"):
        _ = open_pretrained(str(folder)).vocabulary


@pytest.mark.parametrize(("pieces", "message"), [(PIECES[:5], r"no \[SEP\]"), ([*PIECES, "x"], "embeddings for only")])
def test_a_vocabulary_that_does_not_fit_is_refused(folder, pieces, message):
    (folder / "vocab.txt").write_text("\n".join(pieces), encoding="utf-8")
    with pytest.raises(UserError, match=message):
        _ = open_pretrained(str(folder)).vocabulary


def test_the_config_may_have_its_first_name(folder):
    expected = open_pretrained(str(folder)).config
    (folder / "config.json").rename(folder / "bert_config.json")
    assert open_pretrained(str(folder)).config == expected
