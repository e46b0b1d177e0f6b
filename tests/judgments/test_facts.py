import random
import re

import opencc
import pytest

from hrn_jax.errors import UserError
from hrn_jax.judgments.extraction import extract_case
from tests.judgments.invented import ACCUSED, FOUND, HEADER, RECORD, judgment


def fact(findings):
    return extract_case(judgment(findings=findings)).fact.removesuffix(RECORD)


@pytest.mark.parametrize(
    ("sentence", "kept"),
    [
        ("被告人赵某在门外等候，起次要作用，系从犯。", "被告人赵某在门外等候。"),
        ("次日，赵某到派出所投案自首，系自首，可以从轻处罚。", "次日，赵某到派出所投案。"),
        ("韩某到案后坦白了上述经过。", "韩某到案后供述了上述经过。"),
        ("二人因被保安发现而未遂，属犯罪未遂。", "二人因被保安发现而未得逞。"),
        ("11月3日，韩某因涉嫌盗窃罪被抓获。", "11月3日，韩某被抓获。"),
        ("韩某将电缆卖给吴某（因犯盗窃罪已判刑）。", "韩某将电缆卖给吴某。"),
        ("同案人吴某因犯盗窃罪被判处有期徒刑一年。", ""),
        ("二被告人秘密窃取他人财物，数额较大，其行为已构成盗窃罪。", ""),
        ("建议对韩某判处有期徒刑一年至二年。", ""),
        ("仓库属于周某（男，1960年3月4日出生）。", "仓库属于周某。"),
        ("被告人赵某出生于1995年2月23日，住北山县石桥村42号。", ""),
        ("韩某从重庆购得撬棍，以减轻搬运的负担。", None),
        ("经鉴定，周某的损伤构成轻伤二级。", None),
        ("赵某曾因犯诈骗罪于2018年被判处拘役三个月，系累犯。", "赵某曾因犯诈骗罪于2018年被判处拘役三个月。"),
    ],
)
def test_opinions_and_particulars_go_and_events_stay(sentence, kept):
    assert fact(f"经审理查明：{FOUND}{sentence}") == FOUND + (sentence if kept is None else kept)


def test_every_count_is_read_though_evidence_lies_between():
    counts = ["2020年5月，被告人韩某取走周某的手机。", "2020年6月，被告人赵某谎称代购，收取吴某3000元。"]
    findings = f"""经审理查明：
一、盗窃罪
{counts[0]}
认定上述事实的证据有：
一、书证
二、鉴定结论
2020年7月作出，手机价值2000元。
二、诈骗事实
{counts[1]}
该起事实，有转账记录等证据证实。
另查明，赵某已退还吴某3000元。"""
    assert fact(findings) == "".join(counts) + "赵某已退还吴某3000元。"


@pytest.mark.parametrize("findings", ["经审理查明的事实与公诉机关指控的事实一致。", "二被告人对指控的事实无异议。"])
def test_a_recited_accusation_stands_in_for_findings_that_adopt_it(findings):
    assert fact(findings) == ACCUSED


@pytest.mark.parametrize("accused", ["详见起诉书。", "被告人韩某、赵某秘密窃取他人财物，应当受到法律的惩处。"])
def test_a_fact_that_only_refers_to_the_indictment_is_refused(accused):
    with pytest.raises(UserError, match="only refers to the indictment"):
        extract_case(judgment(findings="经审理查明的事实与起诉书指控的一致。").replace(ACCUSED, accused))


@pytest.mark.parametrize(
    ("particulars", "record"),
    [
        ("女，1995年2月23日，因赌博被行政拘留五日。", "因赌博被行政拘留五日。"),
        ("女，曾住石桥村42号，某公司执行董事，2019年因吸毒被强制戒毒，现住石桥村。", "2019年因吸毒被强制戒毒。"),
        (
            "女；因本案被行政拘留十日，同月被释放；2012年5月，因犯诈骗罪被判处管制一年。",
            "2012年5月，因犯诈骗罪被判处管制一年。",
        ),
        ("女，无前科。因涉嫌盗窃罪被刑事拘留，同月9日被释放。", None),
    ],
)
def test_the_header_gives_only_prior_records(particulars, record):
    header = re.sub("(?<=被告人赵某，).*", particulars, HEADER)
    assert extract_case(judgment(header=header)).fact == FOUND + RECORD + (f"被告人赵某{record}" if record else "")


def test_a_short_accusation_is_not_the_last_defendants_record():
    header = HEADER.rpartition("\n")[0] + "\n公诉机关指控二被告人犯盗窃罪，请求判处有期徒刑一年。"
    assert extract_case(judgment(header=header)).fact == FOUND + RECORD


@pytest.mark.parametrize("gap", [" ", "", "\r\n\r\n\u3000\u3000", "\n\u200b\xa0"])
def test_what_parts_the_paragraphs_makes_no_difference(gap):
    assert extract_case(judgment().replace("\n", gap)) == extract_case(judgment())


def test_wrapped_lines_make_no_difference():
    for width in range(20, 60):
        lines = [line[i : i + width] for line in judgment().splitlines() for i in range(0, len(line), width)]
        assert extract_case("\n".join(lines)) == extract_case(judgment()), width


def test_traditional_characters_give_the_same_labels_and_are_kept():
    traditional = opencc.OpenCC("s2t").convert
    case, plain = extract_case(traditional(judgment())), extract_case(judgment())
    assert (case.fact, case.names) == (traditional(plain.fact), ("韓某", "趙某"))
    assert [one.judgment for one in case.defendants] == [one.judgment for one in plain.defendants]


def test_a_damaged_judgment_is_refused_or_leaks_nothing():
    generator, whole, cases = random.Random(0), judgment(), 0
    for _ in range(400):
        start = generator.randrange(len(whole))
        try:
            case = extract_case(whole[:start] + whole[start + generator.randrange(1, 30) :])
        except UserError:
            continue
        cases += 1
        assert not re.search("1988|1995|柳条巷|石桥村|盗窃罪|从犯|累犯|一年六个月|建议", case.fact), case.fact
    assert cases > 200


# Each act holds a word that, elsewhere, marks a personal detail, an opinion, a plea or evidence.
ACTS = [
    ("将刚出生的男婴以{}元卖给他人", "男婴"),
    ("骗取周某的身份证号码后转走{}元", "转走"),
    ("在住建局任职期间收受{}元", "收受"),
    ("住进某酒店后窃得{}元", "窃得"),
    ("窜至周某的户籍地抢走{}元", "抢走"),
    ("谎称能使周某获得从轻处罚而骗得{}元", "骗得"),
    ("收受{}元后为涉嫌抢劫罪的孙某伪造立功材料", "伪造"),
    ("冒充辩护人索要{}元", "索要"),
    ("以帮助办理缓刑为名收取{}元", "收取"),
    ("冒充公诉人并出示伪造的起诉书骗走{}元", "骗走"),
    ("窃得现金{}元，其到案后辩称，现金系捡拾", "窃得"),
    ("作为从犯分得赃款{}元", "分得"),
    ("诈骗未遂{}元", "诈骗"),
    ("挪用数额巨大的公款{}元", "挪用"),
    ("为毁灭相关证据付给周某{}元", "毁灭"),
    ("向被判处死刑的孙某的家属索要{}元", "索要"),
    ("在社区矫正期间扒窃{}元", "扒窃"),
    ("以量刑可以从宽为由收下{}元", "收下"),
    ("出具虚假的证明材料套取{}元", "套取"),
    ("以追究刑事责任相威胁勒索周某{}元", "勒索"),
]
ENDINGS = ["。", "，系从犯。", "，数额较大，其行为已构成盗窃罪。", "（男，1960年3月4日出生）。", "，建议判处拘役。"]
BETWEEN_COUNTS = [
    "",
    "上述事实，有证人证言等证据证实。",
    "上述事实，被告人亦无异议，并有证人证言予以证实。",
    "被告人赵某辩称，其并不知情。",
    "上述事实，有下列证据证实：\n1、证人周某的证言，证实门锁被撬。2019年1月，其看见韩某拿走7元。\n2、户籍证明。",
]


def test_no_act_or_amount_of_the_findings_is_lost_and_no_opinion_is_kept():
    generator = random.Random(0)
    for _ in range(150):
        numbers = generator.choice(
            [["一、", "二、", "三、"], ["（1）", "（2）", "（3）"], ["1、", "2、", "3、"], [""] * 3]
        )
        findings, wanted = "经审理查明：", []
        for number in numbers:
            (act, verb), amount = generator.choice(ACTS), generator.randrange(100, 10**6)
            date, name = f"2020年{generator.randint(1, 12)}月", generator.choice(["韩某", "赵某"])
            findings += f"\n{number}{date}，被告人{name}{act.format(amount)}{generator.choice(ENDINGS)}"
            findings += "\n" + generator.choice(BETWEEN_COUNTS)
            wanted += [date, verb, f"{amount}元"]
        found = fact(findings)
        assert [words for words in wanted if words not in found] == [], findings
        assert not re.search("从犯|[窃劫]罪|数额[较巨]大|拘役|未遂|1960|证言|门锁|(?<!\\d)7元|不知情", found), findings


@pytest.mark.parametrize(
    "sentence",
    [
        "韩某隐瞒了车辆已抵押的事实。",
        "3、韩某捅伤周某。",
        "韩某持刀将周某捅成重伤，到案后辩称，其系自卫。",
        "韩某冒充辩护人，与周某见面。",
        "被告人韩某将上述证据材料烧毁。",
        "被告人韩某冒充检察院工作人员，向周某出示伪造的工作证。",
        "周某对此提出异议，韩某遂持刀将其捅伤。",
        "住建局局长周某将工程交给韩某。",
        "周某之女出生后，韩某将其遗弃在路边。",
    ],
)
def test_an_act_with_no_date_or_amount_stays(sentence):
    assert fact(f"经审理查明：{FOUND}{sentence}赵某随后逃走。") == f"{FOUND}{sentence}赵某随后逃走。"


@pytest.mark.parametrize(
    ("sentence", "kept"),
    [
        ("韩某持刀将周某捅成重伤，其行为已构成故意伤害罪。", "韩某持刀将周某捅成重伤。"),
        ("韩某辩称，手机系捡拾。赵某持刀将周某捅成重伤。", "赵某持刀将周某捅成重伤。"),
        ("韩某明知孙某犯抢劫罪，仍提供住处。", "韩某明知孙某犯罪，仍提供住处。"),
        ("韩某打伤2008年5月1日出生的周某。", "韩某打伤周某。"),
        ("韩某用13800000000号手机联系周某。", "韩某用×××号手机联系周某。"),
        ("赃款转入6200 0000 0000 0000账户。", "赃款转入×××账户。"),
        ("韩某冒用53010219900101123X号身份证。", "韩某冒用×××号身份证。"),
    ],
)
def test_only_the_span_goes(sentence, kept):
    assert fact(f"经审理查明：{FOUND}{sentence}") == FOUND + kept


def test_spaces_around_numbers_and_half_width_punctuation_make_no_difference():
    spaced = re.sub(r"\d+(?:,\d+)?", r" \g<0> ", judgment())
    half_width = judgment().translate(str.maketrans("，；：（）", ",;:()"))
    assert extract_case(spaced) == extract_case(half_width) == extract_case(judgment())
