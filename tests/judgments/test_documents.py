"""Invented documents with the faults of public collections, and model-labelled right values."""

import json
from pathlib import Path

import pytest

from hrn_jax import extract
from hrn_jax.errors import UserError
from hrn_jax.formats.readers import read_cases
from hrn_jax.judgments.unlabelled import read_unlabelled_case

DOCUMENTS = Path(__file__).with_name("documents")
EXPECTED = [json.loads(line) for line in (DOCUMENTS / "expected.jsonl").read_text("utf-8").splitlines()]


def extracted(path, folder):
    extract.main([str(path), f"--out={folder / 'cases.jsonl'}"])
    return list(read_cases(folder / "cases.jsonl"))


def described(defendant):
    judgment = defendant.judgment
    term = {"term_months": judgment.term.months, "term_kind": judgment.term.kind} if judgment.term else {}
    labels = {kind: list(own) for kind, own in vars(judgment).items() if isinstance(own, tuple)}
    return {"name": defendant.name, **labels, **term}


@pytest.mark.parametrize("expected", [one for one in EXPECTED if not one["skipped"]], ids=lambda one: one["file"])
def test_each_document_gives_its_case(tmp_path, expected):
    path = DOCUMENTS / expected["file"]
    [case] = extracted(path, tmp_path) if expected["command"] == "extract" else [read_unlabelled_case(path)]
    for defendant, wanted in zip(case.defendants, expected["defendants"], strict=True):
        assert {key: described(defendant).get(key) for key in wanted} == wanted
    assert [words for words in expected["fact_has"] if words not in case.fact] == [], case.fact
    assert [words for words in expected["fact_lacks"] if words in case.fact] == [], case.fact


def test_a_ruling_is_skipped_as_one(tmp_path, capsys):
    with pytest.raises(UserError, match="No document gave a case"):
        extracted(DOCUMENTS / "ruling-reason.txt", tmp_path)
    assert "a ruling" in capsys.readouterr().out


def test_each_judgment_in_a_file_gives_a_case(tmp_path):
    cases = extracted(DOCUMENTS / "three-judgments.txt", tmp_path)
    assert [case.id for case in cases] == ["three-judgments.txt", "three-judgments.txt#2", "three-judgments.txt#3"]
    assert [case.names for case in cases] == [("王大力",), ("李小山",), ("赵海波",)]
