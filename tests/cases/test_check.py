import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hrn_jax import check
from hrn_jax.errors import UserError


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
    path = write_records([{"fact": 1, "defendants": ["王某"]}])
    command = [sys.executable, "-X", "importtime", "-m", "hrn_jax.check", str(path)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    *imports, message = done.stderr.splitlines()
    assert (done.returncode, message) == (1, f"error: {path}, line 1: the fact must be text, not 1.")
    assert not {line.split()[-1] for line in imports} & {"jax", "tensorflow_datasets", "sklearn"}


THEFT = {"name": "王某", "charges": ["盗窃罪"], "term": "有期徒刑一年"}


@pytest.mark.parametrize(
    ("sentence", "is_verdict"),
    [
        ("被告人王某犯盗窃罪，判处有期徒刑一年", True),
        ("被告人王某犯盜竊罪，判處有期徒刑一年", True),
        ("依照刑法第264条，判决如下：一、被告单位犯盗窃罪，判处罚金一万元", True),
        ("本院认为，被告人王某秘密窃取财物，已构成盗窃罪", True),
        ("判处其拘役三个月", True),
        ("王某因犯盗窃罪被判处有期徒刑一年", True),
        ("王某因犯抢劫罪被判处有期徒刑三年", False),
        ("王某曾因犯盗窃罪被判处有期徒刑一年", False),
        ("2012年3月，某法院以盗窃罪判处王某有期徒刑一年", False),
        ("王某于二Ｏ一七年六月二日因犯盗窃罪被判处有期徒刑一年", False),
        ("王某被判处有期徒刑以上刑罚，五年内再犯", False),
        ("同案人李某犯盗窃罪，判处有期徒刑一年", False),
        ("公诉机关建议判处王某有期徒刑一年", False),
    ],
)
def test_a_fact_that_holds_its_own_verdict_is_flagged(write_records, capsys, sentence, is_verdict):
    check.main([str(write_records([{"fact": f"王某偷走电缆。{sentence}。", "defendants": [THEFT]}]))])
    assert ("facts that contain their own verdict: 1\n  line 1" in capsys.readouterr().out) == is_verdict


@pytest.mark.parametrize(
    ("record", "finding"),
    [
        ({"defendants": [{"name": "王某", "charge": "盗窃罪"}]}, '"charge" should be "charges"'),
        ({"defendants": [THEFT | {"Artciles": [264]}]}, '"Artciles" should be "articles"'),
        ({"defendants": [{"name": "王某", "刑期": "一年"}]}, '"刑期" should be "term"'),
        ({"defendants": [THEFT], "relations": []}, '"relations" should be "relationships"'),
        ({"defendants": ["王某"], "charges": ["盗窃罪"]}, '"charges" is beside "defendants"'),
        ({"criminals_info": {"王某": {"charges": ["盗窃罪"]}}}, '"charges" should be "accusations"'),
        ({"outcomes": [{"name": "王某", "judgment": [{"months": 7}]}]}, '"months" should be "penalty"'),
        ({"fact": "[被告A]伙同[被告C]盗窃。", "defendants": ["[被告A]"]}, "masked name: 1\n  line 1: [被告C]"),
        ({"fact": "王某打伤被害人王某。", "defendants": ["王某"]}, "masked name: 1\n  line 1: 被害人王某"),
        ({"defendants": ["\x1b[2J"]}, "line 1: \\x1b[2J"),
        (
            {"defendants": [THEFT | {"age": 30, "charge": "盗窃", "role": "主犯"}], "court": "某法院"},
            "Nothing misleading",
        ),
    ],
)
def test_other_findings(write_records, capsys, record, finding):
    check.main([str(write_records([{"fact": "王某盗窃。"} | record]))])
    assert finding in capsys.readouterr().out


def test_a_victims_tag_and_a_repeated_name(samples, capsys):
    check.main([str(samples / "failing" / name) for name in ("victim-tag.jsonl", "repeated-name.jsonl")])
    printed = capsys.readouterr().out
    assert "line 1: 被害人[被告B]" in printed
    assert "line 2: the name 何某某 is repeated" in printed


def test_the_counts_never_replace_an_input(write_records):
    path = write_records([{"fact": "王某盗窃。", "defendants": [THEFT]}])
    before = path.read_bytes()
    with pytest.raises(UserError):
        check.main(["--json", str(path), str(path)])
    assert path.read_bytes() == before
