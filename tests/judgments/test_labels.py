import pytest

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.terms import Term
from hrn_jax.errors import UserError
from hrn_jax.judgments.extraction import extract_case
from tests.judgments.invented import FOUND, HEADER, INDICTMENT, RECORD, VERDICT, judgment

SECOND = "\n二、被告人赵某犯盗窃罪，判处拘役五个月。"
THREE = {
    "header": HEADER.replace("被告人赵某，女", "被告人韩某某，男，无业。\n被告人赵某，女"),
    "verdict": VERDICT + "\n三、被告人韩某某犯盗窃罪，判处管制一年。",
}


def labels(kind, **parts):
    return [getattr(defendant.judgment, kind) for defendant in extract_case(judgment(**parts)).defendants]


def test_a_whole_judgment():
    first = Defendant("韩某", Judgment(("坦白", "累犯"), ("264",), ("盗窃罪",), Term("imprisonment", 18)))
    second = Defendant("赵某", Judgment(("从犯", "坦白"), ("264",), ("盗窃罪",), Term("detention", 5)))
    assert extract_case(judgment(), "a") == Case("a", FOUND + RECORD, (first, second), relationships=None)


@pytest.mark.parametrize(
    ("words", "charges", "term"),
    [
        ("犯盗窃罪，判处有期徒刑二年；犯诈骗罪，判处有期徒刑一年，决定执行有期徒刑二年六个月", "盗窃罪 诈骗罪", 30),
        ("犯盗窃罪，判处有期徒刑二年，犯诈骗罪，判处有期徒刑一年。数罪并罚，合并执行二年八个月", "盗窃罪 诈骗罪", 32),
        ("犯盗窃罪、诈骗罪，分别判处有期徒刑二年、一年，决定执行有期徒刑二年十个月", "盗窃罪 诈骗罪", 34),
        ("犯盗窃罪，判处有期徒刑二年；犯诈骗罪，判处有期徒刑一年", "盗窃罪 诈骗罪", None),
        ("犯盗窃罪，判处有期徒刑一年；与前犯抢夺罪判处的有期徒刑一年并罚，决定执行有期徒刑一年九个月", "盗窃罪", 21),
        (
            "犯掩饰、隐瞒犯罪所得、犯罪所得收益罪，判处有期徒刑十个月，缓刑一年",
            "掩饰、隐瞒犯罪所得、犯罪所得收益罪",
            10,
        ),
        ("犯帮助信息网络犯罪活动罪，判处有期徒刑七个月", "帮助信息网络犯罪活动罪", 7),
        ("犯侵犯公民个人信息罪判处有期徒刑3年", "侵犯公民个人信息罪", 36),
        ("犯包庇毒品犯罪分子罪，判处有期徒刑一年", "包庇毒品犯罪分子罪", 12),
        ("犯偷越国（边）境罪，判处有期徒刑六个月", "偷越国（边）境罪", 6),
        ("犯抢劫罪（未遂），判处有期徒刑二年，剥夺政治权利一年", "抢劫罪", 24),
        ("犯盗窃罪，免予刑事处罚", "盗窃罪", Term("none", 0)),
        ("犯盗窃罪，单处罚金三千元", "盗窃罪", Term("fine", 0)),
        ("犯故意杀人罪，判处死刑，缓期二年执行", "故意杀人罪", Term("suspended_death", None)),
        ("犯抢劫罪，判处无期徒刑；犯盗窃罪，判处有期徒刑三年，决定执行无期徒刑", "抢劫罪 盗窃罪", Term("life", None)),
    ],
)
def test_charges_and_the_combined_term(words, charges, term):
    verdict = f"一、被告人韩某{words}。{SECOND}"
    assert labels("charges", verdict=verdict) == [tuple(charges.split()), ("盗窃罪",)]
    term = Term("imprisonment", term) if isinstance(term, int) else term
    assert labels("term", verdict=verdict) == [term, Term("detention", 5)]


def test_a_revoked_probation_and_a_company_add_no_charge():
    verdict = (
        "一、撤销本院（2019）刑初5号判决对被告人韩某犯赌博罪，判处有期徒刑一年，缓刑二年的缓刑部分。\n"
        "二、被告人韩某犯盗窃罪，判处有期徒刑一年，与原判刑罚并罚，决定执行有期徒刑一年八个月。\n"
        f"三、被告单位青川某回收有限公司犯污染环境罪，判处罚金十万元。{SECOND}"
    )
    assert labels("charges", verdict=verdict) == [("盗窃罪",), ("盗窃罪",)]
    assert labels("term", verdict=verdict) == [Term("imprisonment", 20), Term("detention", 5)]


def test_defendants_sentenced_together():
    assert labels("term", verdict="被告人韩某、赵某犯盗窃罪，各判处拘役四个月。") == [Term("detention", 4)] * 2


@pytest.mark.parametrize(
    ("charge", "cited", "articles"),
    [
        ("危险驾驶罪", "《中华人民共和国刑法》第一百三十三条之一第一款、第二百六十四条", ("133之一",)),
        ("贩卖、运输毒品罪", "《刑法》第347条第4款、第356条、第264条", ("347",)),
        ("受贿罪", "《中华人民共和国刑法》第三百八十三条、第三百八十五条、第三百八十六条、第二百六十四条", ("385",)),
        ("行贿罪", "《刑法》第390条、第264条", ("389",)),
        ("放火罪", "《刑法》第114条、第264条", ("114",)),
        # Each of these is cited along with the article of a commoner charge that has a similar name.
        ("利用极端主义破坏法律实施罪", "《刑法》第120条之四、第300条、第264条", ("120之四",)),
        ("违规制造、销售枪支罪", "《刑法》第125条、第126条、第264条", ("126",)),
        ("编造并传播证券、期货交易虚假信息罪", "《刑法》第181条、第291条之一、第264条", ("181",)),
        ("非法处置进口的固体废物罪", "《刑法》第314条、第339条、第264条", ("339",)),
        ("伪造武装部队证件、印章罪", "《刑法》第280条、第375条、第264条", ("375",)),
        ("非法低价出让国有土地使用权罪", "《刑法》第228条、第410条、第264条", ("410",)),
        ("诈骗罪", "《中华人民共和国刑法》第二百六十四条，《中华人民共和国刑事诉讼法》第二百六十六条", None),
        ("倒卖文务罪", "《中华人民共和国刑法》第二百六十四条、第三百二十六条、第六十四条", ("326",)),
        ("倒卖文务罪", "《中华人民共和国刑法》第二百六十四条、第三百二十六条、第三百二十七条", None),
    ],
)
def test_each_defendant_gets_the_cited_articles_of_their_own_charges(charge, cited, articles):
    verdict = f"一、被告人韩某犯{charge}，判处拘役三个月。{SECOND}"
    assert labels("articles", verdict=verdict, cited=cited) == [articles, ("264",)]


@pytest.mark.parametrize(
    ("reasoning", "first", "second"),
    [
        ("二被告人均自动投案，如实供述罪行，系自首。", "自首", "自首"),
        ("被告人韩某、赵某已着手实行犯罪，因意志以外的原因未得逞，系犯罪未遂。", "犯罪未遂", "犯罪未遂"),
        ("被告人韩某起主要作用，系主犯；被告人赵某起次要作用，系从犯。", "", "从犯"),
        ("二被告人作用相当，不宜区分主从犯。", "", ""),
        ("被告人韩某不构成自首，但到案后如实供述，系坦白。", "坦白", ""),
        ("被告人韩某虽主动投案，但未如实供述，不属自首。", "", ""),
        ("被告人韩某有前科，但不构成累犯。", "", ""),
        ("被告人赵某协助抓获被告人韩某，构成立功。", "", "立功"),
        ("被告人赵某系又聋又哑的人。被告人韩某犯罪时已满七十五周岁。", "年龄大于75岁", "聋哑或盲人"),
        ("辩护人提出赵某系从犯的意见，与查明的事实不符，不予采纳。", "", ""),
        ("辩护人提出，赵某系从犯，且有立功表现。经查，赵某积极参与。该意见本院不予采纳。", "", ""),
        ("辩护人提出赵某系从犯的意见，本院予以采纳；提出其系自首的意见，不予采纳。", "", "从犯"),
        ("辩护人关于赵某系从犯、有立功表现的意见，经查，赵某不构成立功，但系从犯，对该意见部分采纳。", "", "从犯"),
        ("关于韩某是否构成自首的问题，经查，韩某系被抓获，不能认定为自首。", "", ""),
        ("公诉机关指控被告人韩某系累犯不当，本院予以纠正。", "", ""),
        ("辩护人提出赵某不是从犯的意见，予以采纳。", "", ""),
        ("辩护人所提韩某不构成累犯的意见不予采纳，韩某系累犯。", "累犯", ""),
        ("对辩护人提出的赵某有自首情节的意见，不予采纳。被告人韩某系累犯，公诉机关的意见予以采纳。", "累犯", ""),
        ("关于赵某有立功表现的辩护意见，经查，并无证据支持。", "", ""),
        ("辩护人提出赵某系从犯。公诉机关指控的罪名成立。", "", ""),
        ("不予采纳辩护人关于赵某系从犯的意见。", "", ""),
        ("被告人韩某的行为符合刑法第六十七条第三款“虽不具有自首情节，但是如实供述”的规定，系坦白。", "坦白", ""),
    ],
)
def test_only_circumstances_that_the_court_accepts_count(reasoning, first, second):
    assert labels("circumstances", reasoning=reasoning) == [tuple(first.split()), tuple(second.split())]


@pytest.mark.parametrize(
    ("reasoning", "expected"),
    [
        ("被告人韩某某系从犯。", [(), ("从犯",), ()]),
        ("三被告人均系坦白。", [("坦白",)] * 3),
        ("被告人韩某系自首，其余被告人系坦白。", [("自首",), ("坦白",), ("坦白",)]),
        ("除被告人赵某外，各被告人均如实供述。", [("坦白",), ("坦白",), ()]),
        ("被告人韩某、赵某主动投案，二被告人均系自首。", [("自首",), (), ("自首",)]),
        ("二被告人均系自首。", [None] * 3),
    ],
)
def test_groups_among_three_defendants(reasoning, expected):
    assert labels("circumstances", reasoning=reasoning, **THREE) == expected


def test_a_cited_article_confirms_the_prosecutor_but_not_the_defence():
    findings = f"经审理查明：{FOUND}\n公诉机关认为被告人韩某系累犯。"
    cited = "《中华人民共和国刑法》第二百六十四条、第六十五条、第六十八条"
    assert labels("circumstances", findings=findings, reasoning="", cited=cited) == [("累犯",), ()]
    assert labels("circumstances", findings=findings, reasoning="") == [(), ()]


def test_a_name_is_not_read_as_a_word():
    case = extract_case(judgment().replace("赵某", "赵立功"))
    assert case.fact == (FOUND + RECORD).replace("赵某", "赵立功")
    assert case.defendants[1].judgment.circumstances == ("从犯", "坦白")


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (judgment().replace("刑初", "刑终").replace("被告人韩某，男", "上诉人（原审被告人）韩某，男"), "appeal"),
        ("东湖区人民法院\n民事判决书\n原告周某。\n被告韩某。\n本院认为，欠债应还。判决如下：\n被告还款。", "civil"),
        (judgment(verdict=f"一、被告人韩某无罪。{SECOND}"), "acquitted"),
        (judgment(verdict=VERDICT.replace("赵某", "钱某")), "same defendants"),
        (judgment().replace("赵某", "韩某"), "same name"),
        (judgment().partition("判决如下")[0], "no verdict"),
        (INDICTMENT, "indictment"),
        ("明天下午三点开会。", "not a judgment"),
        (" \n", "empty"),
    ],
    ids=lambda value: value if value.isascii() else "",
)
def test_what_gives_no_case_says_why(document, reason):
    with pytest.raises(UserError, match=reason):
        extract_case(document)
