import random

import pytest

from hrn_jax.cases.case import Relationship
from hrn_jax.formats.readers import as_case, make_case
from hrn_jax.text.normalizing import normalize, normalize_case
from tests.perturbations import PERTURBATIONS, wrapped

CLAUSES = [
    *("2018年3月5日10：30许", "被告人王某1伙同李某某（在逃）来到某小区", "窃得iPhone6手机1部、现金23000元"),
    *("价值人民币1，250.5元", "含量为180mg/100ml", "约占35%", "李某某称“不是我干的”", "次日王某1投案"),
]


def random_fact(rng):
    sentences = ("，".join(rng.choices(CLAUSES, k=rng.randint(2, 5))) for _ in range(rng.randint(3, 6)))
    return "".join(sentence + rng.choice("。。；") for sentence in sentences) + "二人均如实供述。"


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_a_perturbed_fact_gives_the_clean_one_and_its_mentions_map_back(perturbation):
    rng, perturb = random.Random(0), PERTURBATIONS[perturbation]
    for fact in (random_fact(rng) for _ in range(20)):
        clean = make_case(fact, ["王某1", "李某某"])
        assert normalize_case(clean).case == clean
        written = perturb(fact)
        normalized = normalize_case(make_case(written, clean.names))
        assert written != fact and normalized.case == clean
        mentions = normalized.original_mentions()
        assert len(mentions) == fact.count("王某1") + fact.count("李某某")
        for start, end, defendant in mentions:
            if "page" not in perturbation:  # A name may span a page number.
                assert normalize(written[start:end]).text == clean.names[defendant]


def test_any_width_is_unwrapped():
    fact = random_fact(random.Random(1))
    assert {normalize(wrapped(fact, width)).text for width in range(1, 80)} == {fact}


def test_any_text_is_normalised_once_and_for_all_and_its_spans_keep_their_order():
    rng = random.Random(0)
    pieces = [
        *CLAUSES,
        *"。，,. \t\n\n\u200b\u3000１2A",
        "\r\n",
        "&nbsp;",
        "&#29579;",
        "\n- 2 -\n",
        "\n二、",
        "３０００元",
    ]
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 25))) + "。"
        normalized = normalize(text)
        assert normalize(normalized.text).text == normalized.text
        spans = [normalized.original_span(index, index + 1) for index in range(len(normalized.text))]
        bounds = [0, *(bound for span in spans for bound in span), len(text)]
        assert bounds == sorted(bounds)
        for character, (start, end) in zip(normalized.text, spans, strict=True):
            assert not "一" <= character <= "鿿" or text[start:end] in (character, "&#29579;")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("被告人王某窃得电缆，价值人民币\n2\n3000元。", "被告人王某窃得电缆，价值人民币3000元。"),
        (
            "被告人王某在某工地窃得电缆，价值人民币30\n第 2 页 共 3 页\n00元。",
            "被告人王某在某工地窃得电缆，价值人民币3000元。",
        ),
        ("被告人王某窃得电缆，价值人民币\n20\n元。", "被告人王某窃得电缆，价值人民币20元。"),
        ("被告人王某窃得电缆，价值人民币\n300\n余元。", "被告人王某窃得电缆，价值人民币300余元。"),
        ("手机 2 3000元，电脑\t1\t500元。", "手机2 3000元，电脑1 500元。"),
        ("数量\n金额\n12\n3000元。", "数量金额12 3000元。"),
        (
            "某日，被告人王某伙同被告人李\n某窃取电缆，价值1\n2000元。",
            "某日，被告人王某伙同被告人李某窃取电缆，价值12000元。",
        ),
        ("窃得手机2\n3000元。", "窃得手机2 3000元。"),
        ("如下：1. 5万元；2. 2018年。", "如下：1. 5万元；2.2018年。"),
        ("①3000元，⼈民币。", "①3000元，人民币。"),
        ("Apple  Watch，A&B公司；3&times；4&amp;nbsp;米。<br>次日。", "Apple Watch，A&B公司；3×4米。\n次日。"),
        ("如下:1.窃得1.5万元.2.登录qq.com.2019年投案.", "如下：1.窃得1.5万元。2.登录qq.com。2019年投案。"),
    ],
)
def test_numbers_stay_whole_and_apart(written, expected):
    assert normalize(written).text == expected


def test_paragraphs_and_headings_keep_their_breaks_whether_wrapped_or_not():
    first = "2018年3月，被告人王某来到某小区，窃得手机一部，价值人民币3000元。"
    second = "次日，王某到公安机关投案，并如实供述。"
    fact = f"一、盗窃事实\n{first}\n{second}\n具体如下：\n1、{first}"
    assert normalize(fact).text == fact
    assert normalize(fact.replace("\n", "  \r\n\r\n\u3000\u3000")).text == fact
    assert normalize(wrapped(fact, 16)).text == fact
    assert normalize(wrapped(f"{first}\n{second}", len(first) // 2 + 1, indent="  ")).text == f"{first}\n{second}"


def test_names_are_normalised_like_their_fact_and_stay_apart():
    pairs = [{"helper": "劉 某", "helped": "張某１"}]
    case = as_case({"fact": "張某1與劉\n某。", "defendants": ["張某１", "劉 某"], "relationships": pairs}, 0)
    case = normalize_case(case).case
    assert (case.fact, case.names) == ("张某1与刘某。", ("张某1", "刘某"))
    assert case.relationships == (Relationship("刘某", "张某1"),)
    assert len(set(normalize_case(make_case("鍾某與鐘某", ["鍾某", "鐘某"])).case.names)) == 2


def test_a_model_that_learned_both_widths_reads_a_clean_fact_as_it_is():
    def read(fact):
        return normalize_case(make_case(fact, ["王某"]), keep_clean_widths=True).case.fact

    assert read("1．王某抽头5％，卖Ａ牌烟(假)，得\n款 300 元。") == "1．王某抽头5％，卖Ａ牌烟(假)，得款300元。"
    assert read("王某抽头,得款300元。") == read("王某抽头，得款３００元。") == "王某抽头，得款300元。"


def test_gaps_are_where_something_was_taken_out():
    assert normalize(" 王某 盗\n窃&amp;逃离。 ").gaps() == [2, 3]
