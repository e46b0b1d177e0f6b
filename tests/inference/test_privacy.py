"""An export gives away no name, and no phrase that only a few cases had."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import load_file

import hrn_jax
from hrn_jax import export
from hrn_jax.cases.case import KINDS
from hrn_jax.datasets.corpus import corpus_from_file
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.readers import read_cases
from hrn_jax.formats.serial import write_cases
from hrn_jax.inference.familiarity import Familiarity
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models import linear
from hrn_jax.models.classifiers.words import build_vocabulary, checksum
from hrn_jax.models.older_runs import parts_with_rare_text, without_rare_text
from hrn_jax.text import redaction, tfidf
from hrn_jax.text.redaction import MASK, redact
from hrn_jax.text.spiece import train_spiece
from tests.runs import ROOT

CASES = list(synthetic_cases(60, "privacy"))
ILLNESS = "患有艾滋病多年"
# Rare characters, common ones, ordinary words, other lengths and other scripts.
NAMES = ["翟秀莲", "张三", "王成功", "高峰", "欧阳翠花", "李法人", "买买提·艾力", "Johnson"]


def with_victim(name, *, cases=4, copies=0):
    """The first cases tell of a victim. Near-duplicates of the first follow, each with another date and ending."""

    def told(case):
        defendant = case.names[0]
        opening = f"被害人{name}{ILLNESS}。{defendant}将{name}打伤后，{case.names[-1]}拿走{name}的手机。"
        return dataclasses.replace(case, fact=opening + case.fact)

    first = told(CASES[0])
    near = [dataclasses.replace(first, id=day, fact=f"{day}日，{first.fact}编号{day}。") for day in range(copies)]
    return [*map(told, CASES[:cases]), *CASES[cases:], *near]


def exported_arrays(folder, cases):
    write_cases(folder / "cases.jsonl", cases)
    corpus = corpus_from_file(folder / "cases.jsonl")
    weights, _ = linear.new_spec(corpus, KINDS, "files").fit(corpus)
    return weights | Familiarity.fit(corpus).to_arrays()


def chained(start, arrays, prefix):
    """The text that a reader of the arrays gets by trying every Chinese character after the last two."""
    buckets = arrays[f"{prefix}buckets"][arrays[f"{prefix}idf"] > 0]
    characters, text = [chr(code) for code in range(0x4E00, 0xA000)], start
    for _ in range(20):
        trials = "".join(text[-2:] + character for character in characters)
        hashes = tfidf.hashed_ngrams(trials, 3)
        pairs, triples = hashes[len(trials) + 1 : 2 * len(trials) - 1 : 3], hashes[2 * len(trials) - 1 :: 3]
        if not (found := np.flatnonzero(np.isin(pairs, buckets) & np.isin(triples, buckets))).size:
            break
        text += characters[found[0]]
    return text


@pytest.mark.parametrize("name", NAMES[1:])
def test_redacted_cases_do_not_depend_on_a_victims_name(name):
    ours, theirs = (redact(with_victim(one, copies=9)) for one in (NAMES[0], name))
    assert ours.cases[0].fact.startswith(f"被害人{MASK}")
    np.testing.assert_equal(ours, theirs)


def test_near_duplicates_count_as_one_case_and_other_cases_do_not():
    groups = redact(with_victim("翟秀莲", copies=9)).groups
    assert len(set(groups[: len(CASES)])) > 0.9 * len(CASES) and set(groups[len(CASES) :]) == {groups[0]}
    assert "翟秀莲" in redact(with_victim("翟秀莲", cases=8)).cases[0].fact


def test_no_array_and_no_vocabulary_depends_on_a_victims_name(tmp_path):
    def stored(name):
        cases = with_victim(name, copies=9)
        words = build_vocabulary(cases, min_count=1).checksums
        return exported_arrays(tmp_path, cases), words, train_spiece(cases, words=[], size=2000)

    arrays, words, pieces = stored("翟秀莲")
    np.testing.assert_equal((arrays, words, pieces), stored("欧阳翠花"))
    assert checksum("公安机关") in words and "公安机关".encode() in pieces
    assert checksum("艾滋病") not in words and "艾".encode() not in pieces


def test_a_rare_sentence_can_be_chained_from_the_ngrams_of_two_cases_but_not_from_ours(tmp_path, monkeypatch):
    cases = with_victim("翟秀莲", cases=2, copies=9)
    ours = exported_arrays(tmp_path, cases)
    for module in (redaction, tfidf):
        monkeypatch.setattr(module, "FEWEST_CASES", 2)
    unsafe = exported_arrays(tmp_path, cases)
    for prefix in ("ngrams.", ""):
        assert chained("莲患", unsafe, prefix) == "莲" + ILLNESS
        assert chained("人翟", unsafe, prefix).startswith("人翟秀莲")
        assert [chained(start, ours, prefix) for start in ("人翟", "莲患", "患有")] == ["人翟", "莲患", "患有"]


@pytest.fixture
def older_run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures" / request.param, tmp_path / "stored"))
    return tmp_path / "stored"


OLDER_RUNS = ["format-1", "format-2", "format-3", "format-3-linear", "format-3-topjudge"]


@pytest.mark.parametrize("older_run", OLDER_RUNS, indirect=True)
def test_an_older_run_is_exported_with_only_what_a_new_run_would_keep(older_run):
    export.main(["--workdir=run", "--out=new"])
    before, after, corpus = SavedModel.open("run"), SavedModel.open("new"), corpus_from_file("cases.jsonl")
    assert parts_with_rare_text(before.spec) and not parts_with_rare_text(after.spec)
    assert "Rare text was left out" in (older_run / "new/README.md").read_text("utf-8")
    if before.familiarity:
        np.testing.assert_equal(load_file("new/familiarity.safetensors"), Familiarity.fit(corpus).to_arrays())
    if buckets := [array for name, array in after.params.items() if name.endswith("ngrams.buckets")]:
        np.testing.assert_equal(buckets, [linear.new_spec(corpus, KINDS, "files").fit(corpus)[0]["ngrams.buckets"]])
    if after.spec.family == "hrn":
        old, new = (sentencepiece.SentencePieceProcessor(f"{folder}/spiece.model") for folder in ("run", "new"))
        lost = {old.id_to_piece(index) for index in range(len(old)) if new.id_to_piece(index) != old.id_to_piece(index)}
        content = (older_run / "new/spiece.model").read_bytes()
        words = [piece for piece in lost if len(piece) > 1 and not piece.isascii()]
        assert lost and not [word for word in words if word.encode() in content]


@pytest.mark.parametrize("older_run", ["format-3-topjudge"], indirect=True)
def test_an_older_word_model_loses_its_rare_words_and_keeps_the_other_vectors(older_run):
    stored = SavedModel.open("run")
    cases = [dataclasses.replace(case, fact=case.fact.replace("窃取", "")) for case in read_cases("cases.jsonl")]
    spec, params = without_rare_text(stored.spec, stored.params, cases)
    old, new = stored.spec.architecture.vocabulary, spec.architecture.vocabulary
    assert set(old.checksums) - set(new.checksums) == {checksum("窃取")}
    old_rows, new_rows = stored.params["embedding.embedding"], params["embedding.embedding"]
    words = ["被告人", "骗取", "有期徒刑", "年", "。"]
    np.testing.assert_array_equal(
        *(rows[np.array([*map(own.id_of, words)])] for rows, own in ((old_rows, old), (new_rows, new)))
    )


@pytest.mark.parametrize("older_run", ["format-3"], indirect=True)
def test_the_export_of_an_older_run_predicts_and_counts_its_parameters(older_run):
    export.main(["--workdir=run", "--out=new"])
    assert next(hrn_jax.load("new").predict_many(read_cases("cases.jsonl"))).defendants[0].judgment.charges
    assert "network: 4,977 trained and 3,944 frozen; linear: " in (older_run / "new/README.md").read_text("utf-8")


@pytest.mark.parametrize("older_run", ["format-3", "format-3-linear", "format-3-topjudge"], indirect=True)
def test_an_older_run_without_its_cases_is_refused(older_run):
    (older_run / "cases.jsonl").unlink()
    with pytest.raises(UserError, match=r"put cases\.jsonl back"):
        export.main(["--workdir=run", "--out=new"])
    assert not (older_run / "new").exists()


def set_source(folder):
    run = json.loads((folder / "run/run.json").read_bytes())
    run["config"]["model"]["pretrained"] = "runs/source"
    (folder / "run/run.json").write_text(json.dumps(run), "utf-8")


@pytest.mark.parametrize("older_run", ["format-3"], indirect=True)
def test_a_tokenizer_from_an_older_source_is_refused(older_run):
    set_source(older_run)
    with pytest.raises(UserError, match="took its tokenizer from runs/source"):
        export.main(["--workdir=run", "--out=new"])


@pytest.mark.parametrize("older_run", ["format-3-linear"], indirect=True)
def test_the_card_of_a_linear_model_names_no_source(older_run):
    set_source(older_run)
    export.main(["--workdir=run", "--out=new"])
    assert "| Started from | nothing |" in (older_run / "new/README.md").read_text("utf-8")
