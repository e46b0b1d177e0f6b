"""Invented documents with the faults of public collections, and model-labelled right values."""

import dataclasses
import json
import re
import zipfile
from pathlib import Path

import docx
import pytest

from hrn_jax import extract
from hrn_jax.errors import UserError
from hrn_jax.formats.readers import read_cases
from hrn_jax.judgments.containers import read_text
from hrn_jax.judgments.extraction import extract_case
from hrn_jax.judgments.sources import documents_in, sources_in
from hrn_jax.judgments.unlabelled import document_cases, read_unlabelled_case
from tests.judgments.invented import INDICTMENT

DOCUMENTS = Path(__file__).with_name("documents")
EXPECTED = [json.loads(line) for line in (DOCUMENTS / "expected.jsonl").read_text("utf-8").splitlines()]


def extracted(path, folder):
    extract.main([str(path), f"--out={folder / 'cases.jsonl'}"])
    return list(read_cases(folder / "cases.jsonl"))


def described(defendant):
    judgment = defendant.judgment
    term = {"term_months": judgment.term.months, "term_kind": judgment.term.kind} if judgment.term else {}
    labels = {kind: list(own) for kind, own in vars(judgment).items() if isinstance(own, tuple)}
    return {"name": defendant.name, **labels, **term}


@pytest.mark.parametrize("expected", [one for one in EXPECTED if not one["skipped"]], ids=lambda one: one["file"])
def test_each_document_gives_its_case(tmp_path, expected):
    path = DOCUMENTS / expected["file"]
    [case] = extracted(path, tmp_path) if expected["command"] == "extract" else [read_unlabelled_case(path)]
    for defendant, wanted in zip(case.defendants, expected["defendants"], strict=True):
        assert {key: described(defendant).get(key) for key in wanted} == wanted
    assert [words for words in expected["fact_has"] if words not in case.fact] == [], case.fact
    assert [words for words in expected["fact_lacks"] if words in case.fact] == [], case.fact


def test_a_ruling_is_skipped_as_one(tmp_path, capsys):
    with pytest.raises(UserError, match="No document gave a case"):
        extracted(DOCUMENTS / "ruling-reason.txt", tmp_path)
    assert "a ruling" in capsys.readouterr().out


def test_each_judgment_in_a_file_gives_a_case(tmp_path):
    cases = extracted(DOCUMENTS / "three-judgments.txt", tmp_path)
    assert [case.id for case in cases] == ["three-judgments.txt", "three-judgments.txt#2", "three-judgments.txt#3"]
    assert [case.names for case in cases] == [("王大力",), ("李小山",), ("赵海波",)]


PLAIN = (DOCUMENTS / "article-numeral.txt").read_text("utf-8")
STORY = "2021年3月6日夜间，被告人霍某岚翻入青岚县一处果品冷库，搬走铜管四十根，价值人民币6200元。"
PARTY = "被告人霍某岚，男，务工。因本案被取保候审。"
VERDICT = "被告人霍某岚犯盗窃罪，判处有期徒刑八个月。"
OPINION = "其行为已构成盗窃罪。"
CASE = extract_case(PLAIN)


def changed(old, new):
    assert old in PLAIN
    return PLAIN.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (PARTY, "被告人霍某岚\n辩护人简某，青岚律师事务所律师。"),
        (PARTY, "被 告 人：霍某岚，男"),
        (PARTY, "犯罪嫌疑人霍某岚，男，务工。"),
        (PARTY, "被告人（附带民事诉讼被告人）霍某岚，男，务工。\n被告青岚某保险公司。\n被告简某，女。"),
        (PARTY, "附带民事诉讼被告人暨刑事被告人霍某岚，男。"),
        (PARTY, "第一被告人霍某岚，男。"),
        (PARTY, "被告人霍某岚，男。因涉嫌盗窃被拘留，后因不批准逮捕于2021年4月1日释放。"),
        (PARTY, "被告人霍某岚，男。2021年3月8日被刑事拘留。同年3月20日被释放。"),
        ("被告人霍某岚犯盗窃罪，判", "被告人霍某某犯盗窃罪，判"),
        ("被告人霍某岚犯盗窃罪，判", "被告人霍×岚犯盗窃罪，判"),
        (VERDICT, "被告人霍某岚盗窃罪，判处有期徒刑八个月。"),
        (VERDICT, "被告人霍某岚犯盗窃判处有期徒刑八个月。"),
        (VERDICT, "被告人霍某岚的行为构成盗窃罪，判处有期徒刑八个月。"),
        (VERDICT, "霍某岚犯盗窃罪，判有期徒刑八个月。"),
        (VERDICT, "以盗窃罪判处被告人霍某岚有期徒刑八个月。"),
        (VERDICT, "一、被告人霍某岚犯盗窃罪，判处有期徒刑八个月\n二、于十日内退赔6200元。"),
        (VERDICT, "1.被告人霍某岚犯盗窃罪，判处有期徒刑八个月【刑期从判决执行之日起计算】2.十日内退赔。"),
        (VERDICT, "被告人霍某岚犯盗窃罪，判处有期徒刑八个月（即自2021年3月8日起至2021年11月7日止）\n赃物十日内发还。"),
        ("判决如下：", "处理如下："),
        ("判决如下：", "特判决："),
        ("之规定，判决如下：", "之规定。"),
        ("第二百六十四条、第一十七条", "第二六四条、第六十七七条"),
        ("第二百六十四条、第一十七条", "第二百六十四、五十二条"),
        ("第二百六十四条、第一十七条", "第两百六十四条、第〇条"),
        ("经审理查明，", ""),
        ("经审理查明，", "本案事实如下："),
        (f"经审理查明，{STORY}", f"公诉机关指控，{STORY}\n经审理查明的事实、证据与起诉书所载无异。"),
        (f"经审理查明，{STORY}", f"公诉机关指控，{STORY}\n经审理查明，公诉机关所述事实无误，本院予以确认。"),
        (f"经审理查明，{STORY}", f"公诉机关指控，{STORY}\n本院经审理认定的事实与上述事实相同。"),
        ("搬走铜管", "搬走来自北大法宝铜管"),
        ("搬走铜管", "搬走（北大法宝）铜管"),
        ("6200元。", "6200元。北大法宝，版权所有"),
        ("搬走铜管", "搬走铜\n- 2 -\n\f管"),
        ("搬走铜管", "搬走铜\n第 2 页 共 3 页\n管"),
        ("搬走铜管", "搬走&nbsp;铜管<br/>"),
        (STORY, f"{STORY}\n经本院委托，青岚县社区矫正机构认为对霍某岚适用社区矫正对所居住社区无重大不良影响。"),
        (STORY, f"{STORY}\n另查明，青岚县司法局出具调查评估意见书，建议对被告人霍某岚适用非监禁刑。"),
        (STORY, f"{STORY}\n另查明，被害人简某的损失有医疗费900元、护理费300元。以上合计1200元。"),
        (OPINION, f"{OPINION}自首是指犯罪以后自动投案，如实供述自己罪行的行为。霍某岚系被抓获，不属自首。"),
        (OPINION, f"{OPINION}辩护人称霍某岚系从犯，经查，认定从犯于法无据，不予采纳。"),
        (OPINION, f"{OPINION}霍某岚交代销赃去向，尚不足以认定为立功。"),
        (OPINION, f"{OPINION}霍某岚的行为与自首的规定不符。"),
    ],
)
def test_other_ways_of_writing_a_judgment_give_the_same_case(old, new):
    assert extract_case(changed(old, new)) == CASE


@pytest.mark.parametrize(
    "earlier",
    [
        "与前罪抢夺罪判处的有期徒刑一年并罚",
        "连同原判抢夺罪有期徒刑一年",
        "加上抢夺罪余刑一年",
        "合并原抢夺罪有期徒刑一年",
    ],
)
def test_an_earlier_conviction_is_no_charge(earlier):
    [defendant] = extract_case(changed("八个月。", f"八个月，{earlier}，决定执行有期徒刑一年六个月。")).defendants
    assert (defendant.judgment.charges, defendant.judgment.term.months) == (("盗窃罪",), 18)


def test_the_accusation_stays_when_the_findings_only_add_to_it():
    repaid = "案发后，被告人霍某岚的家属已经把全部损失退赔给冷库，并取得冷库负责人的书面谅解，冷库不再索赔。"
    assert (
        extract_case(changed(f"经审理查明，{STORY}", f"公诉机关指控，{STORY}\n经审理查明，{repaid}")).fact
        == STORY + repaid
    )


def test_a_judgment_whose_story_was_lost_is_skipped_for_that_reason():
    with pytest.raises(UserError, match="story of the crime was lost"):
        extract_case(changed(STORY, "案发后，被告人霍某岚的家属已经把全部损失退赔给冷库。"))


FORM = [
    ("公诉机关", "青岚县人民检察院"),
    ("被告人基本情况", PARTY),
    ("起诉书文号", "青检刑诉〔2021〕31号"),
    ("指控事实", STORY),
    ("指控罪名", "盗窃罪"),
    ("量刑建议", "有期徒刑八个月，并处罚金2000元"),
    ("被告人意见", "被告人对指控事实、指控罪名及量刑建议没有异议"),
    ("判决理由", "公诉机关指控的事实清楚，罪名成立。"),
    ("法律依据", "《中华人民共和国刑法》第二百六十四条"),
    ("判决结果", VERDICT),
    ("权利告知", "如不服本判决，可在十日内提出上诉。"),
]
TITLE = "青岚县人民法院\n刑事判决书\n（2021）云9901刑初52号\n"


@pytest.mark.parametrize("row", ["{}\n{}\n", "{}\t{}\n", "{} {} ", "{}：{}\n", "【{}】{}\n", "{}{}\n"])
def test_a_form_gives_the_same_case_however_its_cells_are_parted(row):
    assert extract_case(TITLE + "".join(row.format(*cells) for cells in FORM)) == CASE


def test_a_form_in_a_word_table_with_a_cell_for_each_particular(tmp_path):
    document = docx.Document()
    document.add_paragraph(TITLE)
    particulars = [("被告人", "姓名", "霍某岚", "性别", "男"), ("", "出生日期", "1990年1月1日", "住址", "青岚县1号")]
    table = document.add_table(0, 5)
    for cells in [FORM[0], *particulars, *FORM[2:]]:
        for cell, text in zip(table.add_row().cells, cells, strict=False):
            cell.text = text
    document.save(tmp_path / "a.docx")
    assert extracted(tmp_path / "a.docx", tmp_path) == [dataclasses.replace(CASE, id="a.docx")]


@pytest.mark.parametrize(
    "row",
    [
        {"当事人": PARTY, "庭审过程": f"经审理查明，{STORY[:20]}", "庭审过程2": STORY[20:], "法院意见": "第264条"},
        {"当事人信息": PARTY, "本院查明": STORY, "本院认为": "依照刑法第264条"},
    ],
)
def test_a_row_with_a_column_for_each_part(tmp_path, row):
    (tmp_path / "t.jsonl").write_text(json.dumps({"判决结果": VERDICT, "id": 0, **row}), "utf-8")
    assert extracted(tmp_path / "t.jsonl", tmp_path) == [CASE]


@pytest.mark.parametrize(
    "table",
    [
        "1\t手机\t2\t1200\n2\t电瓶\t4\t800\n",
        "1 手机 2 1200\n2 电瓶 4 800\n",
        "<table><tr><td>手机<td>2<td><p>1200</p><tr><td>2<td>4<td>800</table>",
    ],
)
def test_the_cells_of_a_table_stay_apart(tmp_path, table):
    (tmp_path / "a.txt").write_text(changed(STORY, f"{STORY}具体如下：\n{table}"), "utf-8")
    assert re.findall(r"\d{3,}", read_unlabelled_case(tmp_path / "a.txt").fact) == ["2021", "6200", "1200", "800"]


@pytest.mark.parametrize("gap", ["\n", " ", "\n\n-----\n\n", "\n\f"])
def test_documents_of_every_sort_in_one_file(gap):
    form = TITLE + "".join(f"{label}\n{value}\n" for label, value in FORM)
    cases = document_cases(gap.join([PLAIN.strip(), INDICTMENT, form, PLAIN.partition("如不服")[0], PLAIN]))
    assert [one.case.names for one in cases] == [("霍某岚",), ("韩某", "赵某"), *[("霍某岚",)] * 3]


def test_a_text_full_of_masks_is_still_gb18030(tmp_path):
    text = "卡号××××××（×××）、××××；（××）×××，" * 200
    (tmp_path / "a.txt").write_bytes(text.encode("gb18030"))
    assert read_text(tmp_path / "a.txt") == text


@pytest.mark.parametrize("name", ["table.docx", "split-columns.xlsx"])
def test_strict_ooxml_reads_as_the_usual_kind(tmp_path, name):
    with zipfile.ZipFile(DOCUMENTS / name) as usual, zipfile.ZipFile(tmp_path / name, "w") as strict:
        for part in usual.namelist():
            namespace = rb"http://schemas.openxmlformats.org/(\w+ml|officeDocument)/2006/"
            strict.writestr(part, re.sub(namespace, rb"http://purl.oclc.org/ooxml/\1/", usual.read(part)))
    usual, strict = ([*documents_in(*sources_in([folder / name]))] for folder in (DOCUMENTS, tmp_path))
    assert strict == usual
    assert "被告人" in strict[0].text
