"""Figures in a fact, whose they are, and the statutory range that they lead to."""

import random

import cn2an
import pytest

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.cases.terms import Term
from hrn_jax.law.limits import limits_of
from hrn_jax.law.neutral import neutral_case
from hrn_jax.law.quantities import read_quantities
from hrn_jax.law.ranges import statutory_range
from hrn_jax.law.statute import all_charges


def case_of(fact, names=("王某",)):
    return Case("case", fact, tuple(map(Defendant, names)))


def amounts_in(fact):
    (quantities,) = read_quantities(case_of(fact))
    return {measure: value for measure, value in quantities.amounts.items() if (measure, value) != ("times", 1)}


def range_of(charges, fact, circumstances=(), term=None):
    (quantities,) = read_quantities(case_of(fact))
    return statutory_range(charges.split(), circumstances, quantities, term)


def test_a_sum_is_read_however_it_is_written():
    chance = random.Random(0)
    for _ in range(300):
        yuan = chance.randint(1, 999) * 10 ** chance.randint(0, 7) + chance.choice((0, 0, 5, 40))
        written = [str(yuan), f"{yuan:,}", f"{yuan:,}".replace(",", "，"), cn2an.an2cn(yuan), cn2an.an2cn(yuan, "up")]
        for number in (*written, f"{yuan / 1e4:.4f}万"):
            assert amounts_in(f"王某窃得现金{number}元。") == {"yuan": pytest.approx(yuan)}, number


@pytest.mark.parametrize(
    ("fact", "expected"),
    [
        ("王某骗得3万5千元。", {"yuan": 35_000}),
        ("王某骗得三万五块钱。", {"yuan": 35_000}),
        ("王某骗得十余万元。", {"yuan": 100_000}),
        ("王某骗得1.3亿余元。", {"yuan": 130_000_000}),
        ("王某骗取李某转账13万元到其账户。", {"yuan": 130_000}),
        ("王某窃得现金300元及手机一部，手机价值2000元。", {"yuan": 2300}),
        ("王某窃得现金300元、手机一部（价值2000元），共计2300元。", {"yuan": 2300}),
        ("王某骗得5万元，其中2万元用于赌博。", {"yuan": 50_000}),
        ("王某骗得5万元，后归还9万元。案发后退赔10万元。", {"yuan": 50_000}),
        ("王某盗走价值8000元的电缆，销赃得款900元。", {"yuan": 8000, "profit": 900}),
        ("王某以赔偿损失为由索要5万元。", {"yuan": 50_000}),
        ("王某谎称能办理缓刑骗得5万元。", {"yuan": 50_000}),
        ("王某窃得900元。王某曾因犯盗窃罪被判处拘役三个月，并处罚金5000元。", {"yuan": 900}),
        ("王某以每克200元的价格贩卖冰毒3克，收取毒资600元。", {"grams": 3, "price": 600}),
        ("王某贩卖氯胺酮100克、海洛因二克。", {"grams": 12}),
        ("王某运输1.5千克鸦片。", {"grams": 75}),
        ("王某盗走黄金项链一条，重20克。", {}),
        ("王某血液中乙醇含量为1.2mg/ml，复检为118.5mg／100ml。", {"alcohol": 120}),
        ("王某驾车致二人死亡、3人重伤。", {"deaths": 2, "serious_injuries": 3}),
        ("李某的伤情为轻伤二级，不构成重伤。", {"light_injuries": 1}),
        ("王某藏有猎枪两支、子弹30发。", {"guns": 2, "bullets": 30}),
        ("王某砍伐松树120株，蓄积31.5立方米。", {"trees": 120, "cubic_metres": 31.5}),
        ("王某先后四次容留他人吸毒。", {"times": 4}),
    ],
)
def test_each_figure_is_read_as_what_it_is(fact, expected):
    assert amounts_in(fact) == pytest.approx(expected)


COUNTS = (
    "1.2018年3月，王某、赵某窃得现金20000元。2.2018年4月，王某窃得手机一部，价值5000元。"
    "3.2018年5月，王某、孙某窃得现金1000元。"
)


@pytest.mark.parametrize(
    ("fact", "expected"),
    [
        (COUNTS, [26_000, 20_000, 1000]),
        ("王某、赵某、孙某盗窃三次，共计26000元。具体如下：" + COUNTS, [26_000, 26_000, 26_000]),
        (COUNTS + "综上，王某盗窃26000元；赵某盗窃20000元；孙某盗窃1000元。", [26_000, 20_000, 1000]),
        ("王某、赵某、孙某共骗得90万元。赵某涉案金额30万元，孙某涉案金额8万元。", [900_000, 300_000, 80_000]),
    ],
)
def test_each_defendant_answers_for_their_own_counts_or_their_stated_total(fact, expected):
    quantities = read_quantities(case_of(fact, ("王某", "赵某", "孙某")))
    assert [own.amounts["yuan"] for own in quantities] == expected


@pytest.mark.parametrize(
    ("charges", "fact", "text"),
    [
        ("盗窃罪", "2018年，王某窃得3000元。", "a fine, surveillance, detention or up to 3 years"),
        ("盗窃罪", "2018年，王某窃得5万元。", "a fine, surveillance, detention or up to 10 years"),  # By province.
        ("盗窃罪", "2018年，王某入户窃得15万元。", "3 to 15 years or life"),
        ("盗窃罪", "2010年，王某窃得15万元。", "3 to 15 years or life"),  # By the thresholds of 1998.
        ("盗窃罪", "王某窃得三千万元。", "10 to 15 years or life"),
        ("盗窃罪", "1.2018年，王某窃得6万元。2.2019年，王某窃得6万元。", "3 to 10 years"),
        ("盗窃罪", "王某窃得手机一部。", "a fine, surveillance, detention, up to 15 years or life"),
        ("危险驾驶罪", "王某醉酒驾驶。", "detention of 1 to 6 months"),
        ("贩卖毒品罪", "王某贩卖海洛因12克。", "7 to 15 years"),
        ("贩卖毒品罪", "王某贩卖冰毒60克。", "15 years, life or death"),
        ("故意伤害罪", "王某打伤李某，致其重伤二级。", "3 to 10 years"),
        ("抢劫罪", "王某拦路抢走200元。", "3 to 10 years"),
        ("抢劫罪", "王某入户抢劫200元。", "10 to 15 years, life or death"),
        ("开设赌场罪", "2022年，王某摆放赌博机70台。", "5 to 10 years"),
        ("开设赌场罪", "2018年，王某摆放赌博机70台。", "3 to 10 years"),  # Before Amendment XI.
        ("盗窃罪 诈骗罪", "2018年，王某窃得15万元。2019年，王某骗得5000元。", "3 to 13 years"),
        ("非法搜查罪", "王某搜查李某的住处。", "detention or up to 3 years"),
    ],
)
def test_the_range_follows_the_figures(charges, fact, text):
    assert range_of(charges, fact).text == text


def test_a_range_gives_its_basis():
    fact = "2018年，王某窃得15万元。"
    assert range_of("盗窃罪", fact, ["坦白"]).to_json() == {
        "min_months": 36,
        "max_months": 120,
        "life": False,
        "death": False,
        "may_be_mitigated": False,
        "text": "3 to 10 years",
        "basis": "Article 264: 150,000 yuan is 数额巨大",
        "kinds": ["imprisonment"],
    }
    assert range_of("盗窃罪", fact, ["从犯"]).may_be_mitigated
    assert range_of("盗窃罪", fact + "王某作案时未满十八周岁。").may_be_mitigated
    assert "general limits" in range_of("流氓罪", fact).basis


def test_a_basis_tells_a_defendants_figure_from_the_whole_case():
    fact = "1.2018年，王某窃得15万元。2.2019年，王某、赵某窃得5000元。"
    _, by_zhao = read_quantities(case_of(fact, ("王某", "赵某")))
    basis = statutory_range(["盗窃罪"], (), by_zhao).basis
    assert basis == "Article 264: 5,000 yuan is 数额较大, and the whole case may be 数额巨大"


def test_an_injury_that_only_another_defendant_caused_does_not_raise_the_floor():
    fact = "赵某将被害人关押数日。王某持刀刺伤被害人。王某致人重伤。"
    by_wang, by_zhao = read_quantities(case_of(fact, ("王某", "赵某")))
    assert statutory_range(["故意伤害罪"], (), by_wang).min_months == 36
    assert statutory_range(["非法拘禁罪"], (), by_zhao).min_months == 0


def test_a_range_is_widened_for_a_term_that_is_shorter_than_its_surveillance():
    fact = "王某结伙偷越边境。"
    assert range_of("偷越国境罪", fact).max_months == 12
    assert range_of("偷越国境罪", fact, term=Term("imprisonment", 18)).max_months == 36


def test_a_range_never_contradicts_the_lawful_term_beside_it():
    chance = random.Random(0)
    common = [name for name, charge in all_charges().items() if charge.cues]
    for _ in range(1000):
        charges = chance.sample(chance.choice((common, list(all_charges()))), chance.choice((1, 1, 2, 3)))
        limits = limits_of(tuple(charges))
        term = limits.nearest(chance.choice([Term("imprisonment", chance.randint(6, 300)), Term("life", None)]))
        fact = f"{chance.randint(2005, 2025)}年，王某得{10 ** chance.randint(2, 8)}元，致人轻伤。"
        law = range_of(" ".join(charges), fact, term=term)
        assert law.min_months <= law.max_months <= max(limits.longest.values()), charges
        if term.months is None:
            assert law.life, charges
        else:
            assert term.months <= law.max_months, charges
            assert term.months >= law.min_months or law.may_be_mitigated, charges


@pytest.mark.parametrize(
    "added",
    [
        "被告人王某系累犯，依法应当从重处罚。",
        "被告人王某，曾因犯盗窃罪，于2010年被某县人民法院判处有期徒刑一年，并处罚金二千元，2011年刑满释放。",
        "案发后，王某在家人陪同下到派出所投案，并如实供述了自己的罪行，系自首。",
        "王某在共同犯罪中起次要作用，系从犯。",
        "王某2015年因盗窃被判刑一年，次年出狱。",
        "王某已退赔被害人5万元，取得谅解。",
    ],
)
def test_the_neutral_fact_hides_circumstances_and_the_size_of_amounts(added):
    story = "王某为赵某望风，窃得{}，因被发现未得逞。民警抓获王某，查获冰毒{}。"
    plain = neutral_case(case_of(story.format("3000元", "0.5克"), ("王某", "赵某")))
    assert plain.fact == story.format("若干元", "若干克")
    assert neutral_case(case_of(story.format("三千万余元", "2公斤") + added, ("王某", "赵某"))) == plain
