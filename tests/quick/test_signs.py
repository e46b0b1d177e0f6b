"""Circumstances and elements as the law defines them, on invented sentences."""

import re

import pytest

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.law.circumstances import read_circumstances
from hrn_jax.law.elements import elements_of, families_among
from hrn_jax.law.statute import all_charges, read_table
from hrn_jax.models.quick.story import SCOPES, AttributedStory

THEFT = "2018年5月，被告人王某、李某窃取了电动车。"


def case_of(fact):
    return Case(0, fact, (Defendant("王某"), Defendant("李某")))


def signs(sentence):
    return read_circumstances(case_of(THEFT + sentence))


@pytest.mark.parametrize(
    ("sentence", "stated", "denied"),
    [
        ("王某系累犯。", {"累犯"}, set()),
        ("王某在共同犯罪中起次要作用。", {"从犯"}, set()),
        ("王某有立功表现，但不构成自首。", {"立功"}, {"自首"}),
        ("王某没有主动投案。", set(), {"自首"}),
        ("王某没有在案发后主动到公安机关投案。", set(), {"自首"}),
        ("王某并非主动到派出所投案自首。", set(), {"自首"}),
        ("王某系从犯的意见不予采纳。", set(), {"从犯"}),
        ("对王某不予认定自首。", set(), {"自首"}),
        ("王某系主犯。", set(), {"从犯"}),
        ("王某主动投案，但未如实供述。", set(), {"自首", "坦白"}),
        ("辩护人提出，王某系从犯。", set(), set()),
        ("王某犯罪时已满七十五周岁，系聋哑人。", {"年龄大于75岁", "聋哑或盲人"}, set()),
        ("王某在逃。同案人赵某投案自首。", set(), set()),
        ("王某殴打了年满八十周岁的被害人。", set(), set()),
    ],
)
def test_what_a_fact_settles_is_that_defendant_s_alone(sentence, stated, denied):
    first, second = signs(sentence)
    assert (first.stated, first.denied) == (stated, denied)
    assert (second.stated, second.denied) == (set(), set())


@pytest.mark.parametrize(
    ("sentence", "cue", "whose"),
    [
        ("王某主动投案，李某被抓获。", "came_forward", [True, False]),
        ("王某于6月1日，李某于6月9日向派出所投案。", "came_forward", [True, True]),
        ("王某准备投案。", "came_forward", [False, False]),
        ("王某被抓获。民警电话通知李某到案。", "came_when_called", [False, True]),
        ("李某被抓获。二被告人均如实供述。", "confessed", [True, True]),
        ("王某协助公安机关抓获李某。", "helped_arrest", [True, False]),
        ("李某因被发现而未得逞。", "failed", [False, True]),
    ],
)
def test_a_cue_goes_to_whom_it_is_about(sentence, cue, whose):
    assert [cue in own.cues for own in signs(sentence)] == whose


@pytest.mark.parametrize(
    ("record", "is_recidivist"),
    [
        ("曾因犯盗窃罪被判处有期徒刑一年，2013年6月刑满释放", True),
        ("曾因犯盗窃罪被判处有期徒刑一年，2013年4月刑满释放", False),
        ("曾因犯盗窃罪被判处有期徒刑一年，二〇一五年十一月刑满释放", True),
        ("曾因犯盗窃罪被判处有期徒刑一年，二〇〇九年十一月刑满释放", False),
        ("2008年3月因犯抢劫罪被判处有期徒刑十年", True),
        ("2008年3月因犯抢劫罪被判处有期徒刑三年", False),
        ("2016年3月因犯盗窃罪被判处有期徒刑一年，缓刑二年", False),
        ("2016年3月因犯盗窃罪被判处拘役五个月，同年7月刑满释放", False),
        ("2016年3月因犯交通肇事罪被判处有期徒刑一年，次年2月刑满释放", False),
        ("2019年3月因犯盗窃罪被判处有期徒刑一年", False),
    ],
)
def test_recidivism_is_a_crime_within_five_years_of_leaving_prison(record, is_recidivist):
    found = [bool(own.cues & {"released_lately", "sentenced_lately"}) for own in signs(f"被告人王某，{record}。")]
    assert found == [is_recidivist, False]


def test_the_table_of_elements_names_charges_of_the_law():
    table, official = read_table("elements"), list(all_charges())
    assert [charge for charge in table["charges"] if charge not in official or not elements_of(charge)] == []
    assert len(families_among(official)) == len(table["families"])
    words = [word for pattern in table["families"].values() for word in pattern.split("|")]
    assert [word for word in words if not any(re.search(word, charge) for charge in official)] == []


def test_an_act_is_its_subject_s():
    story = AttributedStory(case_of("王某窃取了电动车。李某明知是赃物，仍予以收购。"), (0, 1))
    acts = [
        story.counts([elements_of(charge).act])[:, 0] for charge in ("盗窃罪", "掩饰、隐瞒犯罪所得、犯罪所得收益罪")
    ]
    assert [(counts[:, SCOPES.index("subject")] > 0).tolist() for counts in acts] == [[True, False], [False, True]]
