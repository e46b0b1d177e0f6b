import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

from hrn_jax import compare
from hrn_jax.errors import UserError
from hrn_jax.files import write_json
from hrn_jax.formats.prediction_files import write_predictions
from hrn_jax.formats.serial import write_cases
from hrn_jax.scoring.evaluation import evaluate
from tests.scoring.samples import noisy_predictions, random_cases

CASES = random_cases(25, repeats=1)


@pytest.fixture
def make_run(tmp_path):
    def make(name="base", seed=1, *, right=0.7, dataset="synthetic", cases=CASES, splits=("test",), **train):
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        config = {"seed": seed, "train": {"batch_size": 8, "log_every": 10, **train}}
        record = {"name": name, "dataset": dataset, "config": config, "data": {"train": "a1"}, "steps": 5}
        write_json(folder / "run.json", {"format_version": 1, **record})
        for split in splits:
            write_cases(folder / "cases" / f"{split}.jsonl", cases)
            write_predictions(folder / f"predictions-{split}.jsonl", noisy_predictions(cases, right, seed))
        return folder

    return make


@pytest.fixture
def run(capsys):
    def printed(*arguments):
        compare.main(list(map(str, arguments)))
        return capsys.readouterr().out

    return printed


def tables_in(markdown):
    """As a Markdown renderer reads them: each table as {first cell: {column: cell}}."""
    tables = []
    for table in MarkdownIt().enable("table").render(markdown).split("<table>")[1:]:
        header, *rows = (re.findall("<t[hd].*?>(.*)</t[hd]>", row) for row in table.split("<tr>")[1:])
        tables.append({row[0]: dict(zip(header, row, strict=True)) for row in rows})
    return tables


def test_seeds_are_one_row_with_mean_and_spread(make_run, run):
    runs = [make_run(seed=1), make_run(seed=2, log_every=99), make_run("no_forward", right=0.1)]
    printed = run(*runs, "--format=markdown")
    scores, differences = tables_in(printed)
    f1 = [100 * evaluate(CASES, noisy_predictions(CASES, 0.7, seed))["charges"]["macro_f1"] for seed in (1, 2)]
    assert {name: row["seeds"] for name, row in scores.items()} == {"base": "2", "no_forward": "1"}
    assert scores["base"]["charges F1"] == f"{np.mean(f1):.2f}±{np.std(f1, ddof=1):.2f}"
    assert re.fullmatch(r"-\d+\.\d\d \(p&lt;0\.001\)", differences["no_forward"]["term Acc"])
    assert "synthetic" in printed and "published" not in printed.lower()


def test_other_settings_and_gold_first_level_get_their_own_rows(make_run, run):
    first, second = make_run(), make_run(seed=2, batch_size=16)
    write_predictions(first / "predictions-test-gold_first_level.jsonl", noisy_predictions(CASES, right=1))
    scores, _ = tables_in(run(first, second, "--format=markdown"))
    gold = "base (train.batch_size=8), gold level 1"
    assert list(scores) == ["base (train.batch_size=8)", gold, "base (train.batch_size=16)"]
    assert scores[gold]["term Acc"] == "100.00"


def test_against_takes_a_name_or_a_directory(make_run, run):
    runs = [make_run(), make_run("no_chain", right=0.1)]
    printed = run(*runs, "--against=no_chain")
    assert "Difference from no_chain" in printed and printed == run(*runs, f"--against={runs[1]}/")
    with pytest.raises(UserError, match="base; no_chain"):
        run(*runs, "--against=other")


def test_published_rows_stand_only_beside_multiljp_test_scores(make_run, run):
    folder = make_run(dataset="multiljp", splits=("test", "valid"))
    [scores] = tables_in(run(folder, "--format=markdown"))
    hrn = scores["published: HRN"]
    assert (hrn["articles Acc"], hrn["term F1"], hrn["term, authors' rule F1"]) == ("91.46", "-", "40.62")
    assert float(scores["base"]["term, authors' rule F1"]) > 0
    assert "published" not in run(folder, "--split=valid")


def test_names_are_escaped(make_run, run):
    folder = make_run("a|b_*c*_&50%\\")
    assert list(tables_in(run(folder, "--format=markdown"))[0]) == ["a|b_*c*_&amp;50%\\"]
    assert r"a$|$b\_{*}c{*}\_\&50\%\textbackslash{} & 1 & " in run(folder, "--format=latex")


def test_falls_back_to_the_split_that_every_run_has(make_run, run):
    runs = [make_run(splits=("test", "valid")), make_run(seed=2, splits=("valid",))]
    assert "25 synthetic valid cases" in run(*runs)
    with pytest.raises(UserError, match="run1 has no predictions for the test split"):
        run(*runs, "--split=test")


def test_refusals(make_run, run, tmp_path):
    base = make_run()
    with pytest.raises(UserError, match="different test cases"):
        run(base, make_run(seed=2, cases=random_cases(25, seed=5, repeats=1)))
    with pytest.raises(UserError, match="same seed"):
        run(base, make_run())
    with pytest.raises(UserError, match="nowhere"):
        run(base, tmp_path / "nowhere")
