import json
import random
import string
from pathlib import Path

import opencc
import pytest

from hrn_jax.cases.names import Mention, find_mentions, split_at_mentions

HARD = (Path(__file__).parent / "samples/failing/names.jsonl").read_text("utf-8").splitlines()


def marked(fact, names):
    for start, end, defendant in reversed(find_mentions(fact, names)):
        fact = f"{fact[:start]}{{{defendant}}}{fact[end:]}"
    return fact


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("王某 王某某", "{1}撬锁，{0}望风，{1}、{0}分赃"),
        ("李某1 李某10", "{1}伙同{0}，付给{0}5000元，{1}在场"),
        ("李某 李某1", "{1}付给{0}1000元"),
        ("王某", "{0}殴打王某1、王某某、王某甲、王某C和王某12，又伤王某二。"),
        ("王某", "给{0}5000元、{0}3万元、{0}0.5万元、{0}1,600元、{0}50%、{0}2次，{0}2018年入职"),
        ("王某", "王某12018年3月报案"),
        ("王某", "王某3的邻居说王某3个子高，{0}2个孩子"),
        ("王某", "卖给{0}甲基苯丙胺和{0}K粉，盗走{0}OPPO手机，用{0}某国工商银行卡"),
        ("王某", "被害人王某军，男。{0}打了王某军一拳"),
        ("王某", "被害人王某被打，证人李某甲、王某在场，担保证人{0}、{0}被捕"),
        ("王立冬", "证人{0}称，{0}芳香"),
        ("王某", "{0}明知王某明的车是{0}发的，王某婷在场"),
        ("王某", "王某2个人账户，{0}3个人，{0}QQ号，王某1包庇，{0}5××元"),
        ("王某 李某", "{0}伙同其弟{1}，{1}的母亲李某报案，{1}找到张某及其子{1}"),
        ("王某", "{0}10多部手机、{0}X5轿车、{0}C1驾驶证，王某2多次、王某A2018年报案"),
        ("某某", "{0}住某某小区"),
        ("张某 劉某", "被告人{0}與{1}，被害人張某"),
        ("鍾某 鐘某", "{1}与{0}"),
        ("李某1", "李某10、李某12与{0}"),
        ("郑*甲 (乙)+", "{0}与{1}，郑郑甲、乙乙"),
        ("某某科技（深圳）有限公司 张某", "{0}1号仓库由{1}管理"),
        ("[被告A] [被告AA] <被告人B>", "{0}1、{1}某日与{2}A，[被告C]"),
        ("阳某", "欧阳某与{0}"),
        ("Tom", "Tommy and {0}, not ATom"),
    ],
)
def test_defendants_are_found_and_other_people_are_not(names, expected):
    names = names.split()
    assert marked(expected.format(*names), names) == expected


def test_full_width_characters_match_either_way():
    assert marked("李某１与李某2，李某３", ["李某1", "李某２", "李某"]) == "{0}与{1}，李某３"


def test_mentions_are_where_they_were_put_whatever_the_names():
    rng = random.Random(0)
    tags = ["", "某", "甲", "乙", *"123", "10", "11", *string.ascii_uppercase[:6]]
    people = [f"{surname}某{tag}" for surname in "王李赵" for tag in tags]
    for _ in range(200):
        names = rng.sample(people, rng.randint(1, 30))
        fact, expected = "", []
        for person in rng.choices(people, k=20):
            if person in names:
                expected.append(Mention(len(fact), len(fact) + len(person), names.index(person)))
            fact += person + rng.choice(["、", "殴打", "的手机，", "与", "。\n"])
        assert find_mentions(fact, names) == expected


@pytest.mark.parametrize("row", list(map(json.loads, HARD)), ids=lambda row: row["fault"])
def test_the_model_labelled_hard_cases_in_either_script(row):
    fact, names = row["fact"], row["defendants"]
    assert marked(fact, names) == row["marked"]
    traditional = opencc.OpenCC("s2t").convert
    for spelled in (names, list(map(traditional, names))):
        assert find_mentions(traditional(fact), spelled) == find_mentions(fact, names)


def test_defendants_are_ranked_by_first_mention_and_the_segments_cover_the_fact():
    split = split_at_mentions("李某与王某窃得手机，李某", ["王某", "赵某", "李某"])
    assert split.named == (2, 0)
    assert split.with_mentions_as("<{}>".format) == "<0>与<1>窃得手机，<0>"
    texts = [split.fact[start:end] for start, end, _ in split.segments]
    assert texts == ["", "李某", "与", "王某", "窃得手机，", "李某", ""]
