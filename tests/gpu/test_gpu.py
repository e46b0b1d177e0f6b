"""What only a GPU can show. `make test-gpu` runs these, with no downloads."""

import json
import os

import jax
import numpy as np
import pytest

import hrn_jax
from hrn_jax import train
from hrn_jax.formats.readers import read_cases
from hrn_jax.nn.execution import TOLERANCE, kernel_errors
from tests.runs import losses, run, training

pytestmark = pytest.mark.skipif(not os.environ.get("HRN_TEST_GPU"), reason="run by `make test-gpu`")
FUSABLE = "model.scratch.width=128", "model.scratch.heads=2", "chain.paragraph_tokens=64"


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    assert jax.default_backend() == "gpu", 'JAX sees no GPU. Install ".[cuda]".'


@pytest.mark.parametrize(
    ("heads", "length", "has_bias"), [(6, 768, True), (6, 128, True), (12, 768, True), (12, 512, False)]
)
def test_cudnn_agrees_with_plain_attention_at_the_sizes_of_mt5_and_bert(heads, length, has_bias):
    errors = kernel_errors("cudnn", heads=heads, head_size=64, length=length, has_bias=has_bias)
    assert all(error < TOLERANCE for error in errors.values()), errors


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 3e-2)])
def test_training_follows_the_cpu(tmp_path, precision, tolerance):
    settings = *FUSABLE, "train.max_steps=5"
    run(*training(tmp_path / "cpu", *settings), env={"JAX_PLATFORMS": "cpu"})
    train.main(training(tmp_path / "gpu", *settings, f"model.precision={precision}")[1:])
    np.testing.assert_allclose(losses(tmp_path / "gpu"), losses(tmp_path / "cpu"), rtol=tolerance)


def test_the_demo_learns_in_bfloat16_and_float32_labels_do_not_depend_on_the_batch(tmp_path, logged):
    train.main(training(tmp_path, config="demo")[1:])
    assert "bfloat16" in logged() and "Using plain attention" not in logged()
    scores = json.loads((tmp_path / "eval-test.json").read_bytes())
    assert min(scores[kind]["accuracy"] for kind in ("articles", "charges", "term")) >= 0.9
    model, cases = hrn_jax.load(tmp_path, precision="float32"), list(read_cases(tmp_path / "cases/test.jsonl"))[:40]
    for case, prediction in zip(cases, model.predict_many(cases), strict=True):
        alone = model.predict(case.fact, case.names)
        assert [one.judgment for one in alone.defendants] == [one.judgment for one in prediction.defendants]
