"""No command writes over cases or a model's own files, however the path is spelled."""

import gzip
import json
import os
import shutil
from pathlib import Path

import openpyxl
import pytest

from hrn_jax import eval as eval_command
from hrn_jax.errors import UserError
from hrn_jax.flags import check_output_folder, check_outputs
from tests.bucket import fake_bucket

TESTS = Path(__file__).parent
STORED = TESTS / "fixtures/format-1"
CASES = (STORED / "cases.jsonl").read_bytes()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Has the stored run, export and cases. The working directory is another, empty one."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return shutil.copytree(STORED, tmp_path / "home")


def assert_refused(path, cause):
    with pytest.raises(UserError, match=cause):
        check_outputs([str(path)], inputs=[])


def test_cases_in_every_schema_are_refused():
    samples = list((TESTS / "cases/samples").glob("*.json*"))
    assert len(samples) >= 6
    for path in samples:
        assert_refused(path, "holds cases")


FILES_OF_CASES = {
    "no-suffix": CASES,
    "late-break.jsonl": CASES + b'{"fact": "',
    "early-break.jsonl": b"{oops\n" + CASES,
    "array.json": json.dumps([json.loads(line) for line in CASES.splitlines()], indent=2).encode(),
    "gbk.jsonl": CASES.decode().encode("gb18030"),
    "utf16.jsonl": CASES.decode().encode("utf-16"),
    "whole.jsonl.gz": gzip.compress(CASES),
    "cut.jsonl.gz": gzip.compress(CASES)[:-20],
    "judgments.jsonl": json.dumps({"id": 1, "text": "经审理查明，被告人王某盗窃。" * 20}).encode(),
    "table.csv": '台账\n案件事实,被告人\n王某盗窃,王某\n"broken'.encode("gb18030"),
    "table.tsv.gz": gzip.compress(b"fact\tdefendant\nx\ty\n"),
    "odd-headers.csv": "摘要,当事人\n被告人王某于某日在某商场内窃得手机一部后逃离现场。,王某\n".encode(),
}


@pytest.mark.parametrize("name", FILES_OF_CASES)
def test_cases_are_refused_however_they_were_saved(home, name):
    (home / name).write_bytes(FILES_OF_CASES[name])
    assert_refused(f"~/{name}", "holds cases")


def test_a_workbook_of_cases_is_refused_whichever_sheet_has_them():
    book = openpyxl.Workbook()
    book.active.append(["说明"])
    book.create_sheet().append(["事实", "被告人"])
    book.save("cases.xlsx")
    assert_refused("cases.xlsx", "holds cases")


def test_every_file_of_a_model_is_refused(home):
    shutil.copytree(TESTS / "fixtures/tiny-mt5", home / "mt5", ignore=shutil.ignore_patterns("expected.npz"))
    paths = [path for model in ("run", "export", "mt5") for path in (home / model).rglob("*") if path.is_file()]
    assert len(paths) > 50
    for path in paths:
        assert_refused(path, "belongs to the model")


@pytest.mark.parametrize("name", ["cases/test.jsonl", "eval-test.json", "frozen/a", "checkpoints/61", "libraries.log"])
def test_a_place_that_a_run_may_yet_use_is_refused(name):
    assert_refused(f"~/run/{name}", "belongs to the model")
    with pytest.raises(UserError, match="belongs to the model"):
        check_output_folder(f"~/run/{name}")


def test_links_and_dots_hide_nothing(home):
    os.symlink(home / "export/model.json", "file")
    os.symlink(home / "run/best", "folder")
    os.symlink(home / "cases.jsonl", "scores.json")
    (home / "export/spiece.model").rename(home / "shared.model")
    (home / "export/spiece.model").symlink_to(home / "shared.model")
    for path in ("file", "folder/new", "folder/../run.json", "../home/run/./run.json", "~/export/spiece.model"):
        assert_refused(path, "belongs to the model")
    assert_refused("scores.json", "holds cases")


def test_a_model_with_a_damaged_description_is_still_one(home):
    (home / "export/model.json").write_text("")
    assert_refused("~/export/weights.safetensors", "belongs to the model")


def test_an_output_is_no_input_no_other_output_and_no_folder(home):
    for outputs, inputs in [(["~/a", home / "a"], []), (["~/a"], ["../home/a"]), (["../home/a"], ["~/a"])]:
        with pytest.raises(UserError, match="another file of this command"):
            check_outputs(outputs, inputs=inputs)
    assert_refused("~", "is a folder")


def test_results_may_be_written_again_also_in_a_runs_folder(home):
    shutil.copy(home / "run/predictions-valid.jsonl", "predictions-valid.jsonl")
    Path("answers.csv").write_text("id,defendant,charges\n1,王某,盗窃罪\n")
    flags = ["--cases=~/run/cases/valid.jsonl", "--predictions=predictions-valid.jsonl"]
    for _ in range(2):
        eval_command.main([*flags, "--json=run.json", "--report=~/run/scores.html"])
    check_outputs(["predictions-valid.jsonl", "answers.csv", "cases/new.jsonl", os.devnull, None], inputs=[None])
    assert (home / "run/scores.html").exists()
    assert sorted(os.listdir()) == ["answers.csv", "predictions-valid.jsonl", "run.json"]


def test_the_same_holds_in_a_bucket():
    with fake_bucket() as bucket:
        bucket.objects = {"run/run.json": (STORED / "run/run.json").read_bytes(), "a.jsonl": CASES, "old.json": b"{}"}
        result = bucket.run("""
            from hrn_jax.flags import UserError, check_outputs

            for name in ("run/run.json", "run/best/1/a", "a.jsonl", "run/scores.html", "old.json", "cases/new.jsonl"):
                try:
                    check_outputs([f"gs://bucket/{name}"], inputs=[])
                except UserError:
                    print(name)
            """)
    assert (result.stdout.split(), result.stderr) == (["run/run.json", "run/best/1/a", "a.jsonl"], "")
