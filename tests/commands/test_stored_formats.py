"""What each released format version stored. Add a folder for a new version, and never make an old one again."""

import json
import shutil

import pytest

from hrn_jax import predict, train
from hrn_jax.config import Config, settings_of
from hrn_jax.storage.upgrades import FORMAT_VERSION
from tests.runs import ROOT, metrics, training


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / f"tests/fixtures/format-{request.param}", tmp_path / "stored")
    monkeypatch.chdir(folder)
    return folder


def parsed(text, number):
    return [json.loads(line, parse_float=number) for line in text.splitlines()]


@pytest.mark.parametrize("model", ["run", "export"])
def test_a_stored_model_predicts_what_it_did(stored, capsys, model):
    predict.main([f"--model={model}", "--cases=cases.jsonl"])
    then = (stored / "run/predictions-valid.jsonl").read_text("utf-8")
    assert parsed(capsys.readouterr().out, float) == parsed(then, lambda text: pytest.approx(float(text), abs=1e-3))


def test_a_stored_run_goes_on(stored):
    def flags(section, prefix=""):
        for key, value in section.items():
            yield from flags(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]

    then = dict(flags(json.loads((stored / "run/run.json").read_bytes())["config"]))
    settings = [f"{one.key}={then[one.key]}" for one in settings_of(Config()) if one.key in then]
    before = metrics("run")
    train.main(training("run", *settings, f"train.max_steps={before[-1]['step'] + 1}", config="scratch")[1:])
    *kept, new = metrics("run")
    assert (kept, new["step"]) == (before, before[-1]["step"] + 1)
    assert new["loss"] < before[0]["loss"] / 2
