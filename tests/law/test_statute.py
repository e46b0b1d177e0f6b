"""The tables, and the hard limits that follow from them. The right values were read from the Criminal Law."""

import itertools
import random

import pytest

from hrn_jax.cases.prediction import TermOfClass
from hrn_jax.cases.terms import TIMED_KINDS, UNLIMITED_KINDS, Term
from hrn_jax.cases.written_terms import read_term
from hrn_jax.law.limits import limits_of
from hrn_jax.law.measures import FACTS, MEASURES
from hrn_jax.law.statute import all_charges, charge_parts, find_charge, read_table

DRUGS = "走私、贩卖、运输、制造毒品罪"


def test_the_table_has_every_charge_and_keeps_the_order_that_stored_models_know():
    names = list(all_charges())
    assert len(names) == 483  # The official count since Amendment XI.
    assert [names.index(name) for name in ("背叛国家罪", "盗窃罪", DRUGS, "虐待俘虏罪")] == [0, 220, 355, 482]
    assert [name for name in names if find_charge(name).name != name] == []


@pytest.mark.parametrize(
    ("written", "article"),
    [
        ("贩卖、运输毒品罪", "347"),
        ("走私、运输、贩卖毒品", "347"),
        ("走私制毒物品罪", "350"),
        ("非法买卖枪支罪", "125"),
        ("盗窃枪支罪", "127"),
        ("盗窃国家机关证件罪", "280"),
        ("伪造武装部队证件罪", "375"),
        ("包庇罪", "310"),
        ("包庇毒品犯罪分子罪", "349"),
        ("包庇黑社会性质组织罪", "294"),
        ("掩饰隐瞒犯罪所得罪", "312"),
        ("偷越国境罪", "322"),
        ("组织他人偷越国(边)境罪", "318"),
        ("虚开用于抵扣税款发票罪", "205"),
        ("虚开发票罪", "205之一"),
        ("购买假币罪", "171"),
        ("销售假药罪", "141"),
        ("嫖宿幼女罪", "236"),
        ("非法获取公民个人信息罪", "253之一"),
        ("非法收购珍贵、濒危野生动物制品罪", "341"),
        ("受贿罪", "385"),
    ],
)
def test_a_charge_is_found_as_courts_write_it(written, article):
    assert find_charge(written).articles[0] == article


def test_what_the_law_does_not_name_is_not_found():
    assert [find_charge(name) for name in ("", "罪", "毒品罪", "流氓罪", "贩卖假币罪")] == [None] * 5


def test_a_selective_charge_has_parts():
    assert charge_parts("贩卖、运输毒品罪") == ("贩卖", "运输", "毒品")
    assert charge_parts("制造毒品罪") == ("制造", "毒品")
    assert charge_parts("盗窃罪") == ("盗窃",)


def test_the_common_charges_fit_the_statute():
    table = read_table("common_charges")
    assert len(table) >= 60
    for name, entry in table.items():
        charge = all_charges()[name]
        assert all((charge.description, charge.cues, entry["source"])), name
        versions = [(entry["bands"], charge.bands)]
        if "earlier" in entry:
            versions.append((entry["earlier"]["bands"], charge.earlier_bands or charge.bands))
        for rules, bands in versions:
            assert len(rules) == len(bands), name
            for rule in rules:
                assert rule.keys() <= {*MEASURES, "name", "facts", "may_if", "open", "start"}, name
                assert set(f"{rule.get('facts', '')} {rule.get('may_if', '')}".split()) <= FACTS.keys(), name
            for measure in MEASURES:
                figures = [rule[measure] for rule in rules if measure in rule]
                lowest = [figure[0] if isinstance(figure, list) else figure for figure in figures]
                assert lowest == sorted(set(lowest)), name
        assert set(entry.get("lowered", {}).get("facts", "").split()) <= FACTS.keys(), name


@pytest.mark.parametrize(
    ("charges", "term", "nearest"),
    [
        ("危险驾驶罪", "有期徒刑一年", "拘役六个月"),
        ("危险驾驶罪", "管制一年", "拘役六个月"),
        ("危险驾驶罪", "无期徒刑", "拘役六个月"),
        ("危险驾驶罪", "免予刑事处罚", None),
        ("寻衅滋事罪", "无期徒刑", "有期徒刑十年"),
        ("盗窃罪", "有期徒刑二十三年", "有期徒刑十五年"),
        ("盗窃罪", "死刑", "无期徒刑"),
        ("盗窃罪", "有期徒刑三个月", "拘役三个月"),
        ("盗窃罪", "拘役八个月", "有期徒刑八个月"),
        ("抢劫罪", "有期徒刑一年", None),  # A floor is not hard.
        ("受贿罪", "死刑，缓期二年执行", None),  # By articles 386 and 383.
        ("挪用资金罪", "有期徒刑十五年", None),
        ("贩卖毒品罪 运输毒品罪", "有期徒刑十六年", "有期徒刑十五年"),  # One offence.
        ("赌博罪 妨害公务罪", "有期徒刑七年", "有期徒刑六年"),
        ("盗窃罪 诈骗罪", "有期徒刑二十三年", "有期徒刑二十年"),
        ("盗窃罪 诈骗罪 寻衅滋事罪", "有期徒刑二十五年", None),  # The terms can add up to 35 years.
        ("危险驾驶罪 代替考试罪", "拘役一年", None),
        ("危险驾驶罪 交通肇事罪", "有期徒刑十六年", "有期徒刑十五年"),  # Imprisonment absorbs 拘役.
        ("流氓罪", "死刑", None),
        ("流氓罪", "有期徒刑二十年", "有期徒刑十五年"),
        ("", "有期徒刑二十五年", None),
    ],
)
def test_an_unlawful_term_becomes_the_nearest_lawful_one(charges, term, nearest):
    limits = limits_of(tuple(charges.split()))
    assert limits.allows(read_term(term)) == (nearest is None)
    assert limits.nearest(read_term(term)) == read_term(nearest or term)


def test_the_limits_agree_with_themselves_for_any_charges():
    chance = random.Random(0)
    terms = [*map(Term.untimed, ("none", *UNLIMITED_KINDS))]
    terms += itertools.starmap(Term, itertools.product(TIMED_KINDS, (1, 3, 6, 7, 10, 13, 25, 37, 61, 85, 121, 241)))
    for _ in range(200):
        limits = limits_of(tuple(chance.sample(list(all_charges()), chance.choice((1, 1, 2, 4)))))
        assert all(limits.allows(limits.nearest(term)) for term in terms)
        lawful = {term.term_class for term in terms if limits.allows(term)}
        assert lawful == limits.term_classes
        assert lawful == {number for number in range(11) if limits.allows(TermOfClass(stated_class=number))}
