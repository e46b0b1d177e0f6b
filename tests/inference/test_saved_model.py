"""A way of deciding that is chosen after training. The model is a stored ensemble with 32 validation cases."""

import json
import shutil
import subprocess
import sys

import pytest

import hrn_jax
from hrn_jax import eval
from hrn_jax.formats.readers import read_cases
from hrn_jax.inference.predictor import Predictor
from hrn_jax.inference.saved_model import SavedModel
from tests.runs import ROOT, snapshot


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("HRN_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(ROOT / "tests/fixtures/format-3", tmp_path / "stored")


def test_a_work_directory_is_calibrated_again_once_and_left_as_it_was(stored, monkeypatch):
    before, model = snapshot(stored), SavedModel.open(stored / "run")
    assert model.deciding("probability", 0.9) is model
    network = model.deciding(None, 0.0)
    assert network.calibration not in (None, model.calibration) and network.parts() == {}
    assert model.deciding(None, 0.5).calibration not in (None, model.calibration, network.calibration)
    monkeypatch.delattr(Predictor, "predict_raw")
    assert model.deciding(None, 0.0).calibration == network.calibration
    assert snapshot(stored) == before


def test_an_export_that_decides_another_way_is_called_uncalibrated(stored, logged):
    prediction = next(hrn_jax.load(stored / "export", ngram_weight=0).predict_many(read_cases(stored / "cases.jsonl")))
    assert not prediction.calibrated and "uncalibrated" in logged()


def test_an_ensembles_network_scores_as_it_does_with_no_weight_on_the_prior(stored, tmp_path):
    def scores(*flags):
        eval.main([f"--model={stored}/export", f"--cases={stored}/cases.jsonl", f"--json={tmp_path}/out.json", *flags])
        return json.loads((tmp_path / "out.json").read_bytes())

    ensemble, alone = scores(), scores("--ngram_weight=0")
    network, prior = ensemble["parts"].values()
    assert network == {key: alone[key] for key in network} != prior and "parts" not in alone


def test_opening_an_exported_ensemble_imports_nothing_that_only_training_needs():
    program = "import sys, hrn_jax; hrn_jax.load('tests/fixtures/format-3/export'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "hrn_jax.models.ensemble" in imported
    assert not {"rjieba", "orbax", "grain", "tensorflow_datasets", "sklearn", "transformers"} & {*imported}
