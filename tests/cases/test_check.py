import json
import re
import subprocess
import sys
from pathlib import Path

from hrn_jax import check


def test_the_counts_and_the_table(samples, tmp_path, capsys):
    check.main([str(samples / "multiljp.jsonl"), f"--json={tmp_path / 'out.json'}"])
    assert json.loads((tmp_path / "out.json").read_text("utf-8")) == {
        "cases": 3,
        "defendants": 7,
        "articles": {"232": 1, "234": 1, "238": 2, "264": 2, "293": 1, "303": 1},
        "charges": {"盗窃罪": 2, "非法拘禁罪": 2, "故意伤害罪": 1, "开设赌场罪": 1, "故意杀人罪": 1, "寻衅滋事罪": 1},
        "term_classes": {"0": 1, "3": 1, "5": 1, "7": 1, "8": 1, "9": 1, "10": 1},
        "unreadable_terms": 0,
    }
    printed = capsys.readouterr().out
    for row in ("per case +2.33", "relationships per defendant +0.57", "坦白 +2", "Nothing misleading"):
        assert re.search(row, printed)


def test_what_would_mislead_is_listed_by_line(write_records, capsys):
    def record(fact, **person):
        return {"fact": fact, "defendants": [{"name": "王某", "charges": ["盗窃罪"], **person}]}

    train = write_records([record("王某盗窃。"), record("王某1盗窃。"), record("王某 盗窃。")], "train.jsonl")
    test = write_records([record("王某行骗。", charges=["诈骗罪"], term="若干年"), record("王某盗窃。")], "test.jsonl")
    check.main([str(train), str(test)])
    assert capsys.readouterr().out.splitlines()[-10:] == [
        f"{train}: defendants never named in their fact: 1",
        "  line 2: 王某",
        f"{train}: duplicate facts: 1",
        f"  line 3: same as {train}, line 1",
        f"{test}: unreadable terms, left out of the loss and the score: 1",
        '  line 1: 王某 "若干年"',
        f"{test}: duplicate facts: 1",
        f"  line 2: same as {train}, line 1",
        f"{test}: labels absent from the first file: 1",
        "  line 1: 诈骗罪",
    ]


def test_the_command_gives_one_message_for_a_mistake_and_loads_nothing_slow(write_records):
    path = write_records([{"fact": "", "defendants": ["王某"]}])
    command = [sys.executable, "-X", "importtime", "-m", "hrn_jax.check", str(path)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    *imports, message = done.stderr.splitlines()
    assert (done.returncode, message) == (1, f"error: {path}, line 1: the fact is empty.")
    assert not {line.split()[-1] for line in imports} & {"jax", "tensorflow_datasets", "sklearn"}
