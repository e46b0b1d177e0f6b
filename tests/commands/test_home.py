"""A shell leaves the ~ of --flag=~/x alone, so every command has to read it as the home folder."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

from hrn_jax.errors import UserError


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HRN_CACHE", "~/cache")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format-4", tmp_path / "home")


def run(line):
    command, *flags = line.split()
    importlib.import_module(f"hrn_jax.{command}").main(flags)


def test_every_path_may_start_with_a_tilde(home):
    shutil.copy(Path(__file__).parents[1] / "tiny.py", home)
    run("check ~/cases.jsonl --json=~/counts.json")
    run("train --config=~/tiny.py --workdir=~/new --dry_run")
    run("export --workdir=~/run --out=~/model")
    for _ in range(2):  # Answers are not taken for cases.
        run("predict --model=~/model --cases=~/cases.jsonl --out=~/answers.xlsx --report=~/cases.html")
    run("eval --cases=~/run/cases/valid.jsonl --predictions=~/run/predictions-valid.jsonl --json=~/scores.json")
    assert {"counts.json", "cache", "model", "answers.xlsx", "cases.html", "scores.json"} <= set(os.listdir(home))
    assert not os.listdir()


@pytest.mark.parametrize(
    "line",
    [
        "check --json ~/cases.jsonl ~/run/cases/valid.jsonl",
        "predict --model=~/export --cases=~/cases.jsonl --out=~/export/model.json",
        "eval --workdir=~/run --json=~/run/cases/valid.jsonl",
        "export --workdir=~/run --out=~/run/checkpoints/61",
    ],
)
def test_a_tilde_does_not_slip_past_the_guard(line):
    with pytest.raises(UserError, match="no command writes over"):
        run(line)
