"""What a user is told when a pretrained model cannot be had or read."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from hrn_jax.errors import UserError
from hrn_jax.pretrained.t5 import hugging_face_names, read_weights
from tests.runs import ROOT

FIXTURE = ROOT / "tests/fixtures/tiny-mt5"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "model")


def test_the_conversion_offered_for_a_pickle_works(folder):
    torch = pytest.importorskip("torch")
    weights, theirs = read_weights(str(folder)), {}
    for name, array in weights.items():
        arrays = [layer.T for layer in array] if ".layers." in name else [array]
        theirs |= zip(hugging_face_names(name, array.shape), map(torch.tensor, arrays), strict=True)
    torch.save(theirs | {"encoder.embed_tokens.weight": theirs["shared.weight"]}, folder / "pytorch_model.bin")
    (folder / "flax_model.msgpack").unlink()
    with pytest.raises(UserError, match=r"only pytorch_model\.bin") as refusal:
        read_weights(str(folder))
    subprocess.run([sys.executable, "-c", str(refusal.value).split('"')[1]], cwd=folder, check=True)
    np.testing.assert_equal(read_weights(str(folder)), weights)


def test_a_cut_off_download_is_named(folder):
    (folder / "flax_model.msgpack").write_bytes((FIXTURE / "flax_model.msgpack").read_bytes()[:9000])
    with pytest.raises(UserError, match=r"flax_model\.msgpack is damaged"):
        read_weights(str(folder))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d_ff": 32}, "does not fit"),
        ({"num_layers": 3}, "does not fit"),
        ({"num_layers": 1}, "no place for encoder.block.1"),
        ({"model_type": "gpt2"}, "not an mT5"),
    ],
)
def test_a_config_of_another_model_is_refused(folder, change, message):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(UserError, match=message):
        read_weights(str(folder))
