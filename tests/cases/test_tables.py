import csv
import gzip
import io
import zipfile

import openpyxl
import pytest

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.terms import Term
from hrn_jax.errors import UserError
from hrn_jax.formats import sheets
from hrn_jax.formats.readers import read_cases

FIRST, SECOND = '王某撬锁,李某望风;\n窃得"电缆"三捆。', "赵某醉酒驾车。"
HEADER = ["案号", "案件事实", "被告人", "罪名", "法条", "刑期", "量刑情节"]
ROWS = [
    ["A1", FIRST, "王某", "盗窃罪、诈骗罪", "264;266", "1年6个月", ""],
    ["A1", FIRST, "李某", "盗窃罪", 264, "拘役五个月", "从犯、自首"],
    ["A2", SECOND, "赵某", "", "", "", ""],
]
WANG = Defendant(
    "王某", Judgment((), ("264", "266"), ("盗窃罪", "诈骗罪"), Term("imprisonment", 18)), "有期徒刑1年6个月"
)
LI = Defendant("李某", Judgment(("从犯", "自首"), ("264",), ("盗窃罪",), Term("detention", 5)), "拘役五个月")
CASES = [Case("A1", FIRST, (WANG, LI)), Case("A2", SECOND, (Defendant("赵某"),))]


def write_csv(path, rows, encoding="utf-8", **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    path.write_bytes(text.getvalue().encode(encoding))
    return path


def write_xlsx(path, rows, merged=(), **other_sheets):
    book = openpyxl.Workbook()
    for name, content in [*other_sheets.items(), ("cases", rows)]:
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)
    return path


@pytest.fixture(params=["csv", "xlsx"])
def write(request, tmp_path):
    return lambda rows: {"csv": write_csv, "xlsx": write_xlsx}[request.param](tmp_path / f"t.{request.param}", rows)


LAYOUTS = {
    "plain": [HEADER, *ROWS],
    "English": [["Case ID", "Facts", "defendant_name", "Charges", "Articles", "Sentence", "Circumstances"], *ROWS],
    "traditional": [["案號", "事實", "被告人", "罪名", "法條", "刑期", "量刑情節"], *ROWS],
    "titles and empty rows": [["刑事案件, 2020"], [], ["被告人"], HEADER, [""] * 7, ROWS[0], [], *ROWS[1:], []],
    "other columns": [["", "编号", *HEADER, "备注"], *(["", n, *row, "x"] for n, row in enumerate(ROWS))],
    "a total": [["序号", *HEADER], *([1, *row] for row in ROWS), ["合计", "", "", "", "", "", 23]],
    "NA for blanks": [HEADER, ROWS[0], ["NA", "NA", *ROWS[1][2:4], "2.64e+02", *ROWS[1][5:]], ROWS[2]],
    "a case's rows apart": [HEADER, ROWS[0], ROWS[2], HEADER, ROWS[1]],
    "blanks under a case": [HEADER, ROWS[0], ["", "", *ROWS[1][2:]], ROWS[2][:3]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_cases(write, layout, logged):
    assert list(read_cases(write(LAYOUTS[layout]))) == CASES
    assert not logged()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_encodings_and_separators(tmp_path, encoding, separator):
    path = write_csv(tmp_path / "T.CSV", LAYOUTS["titles and empty rows"], encoding, delimiter=separator)
    assert list(read_cases(path)) == CASES


def test_a_gzipped_table_longer_than_its_sample(tmp_path, monkeypatch):
    plain = write_csv(tmp_path / "t.csv", [HEADER, *ROWS], "gb18030").read_bytes()
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(plain))
    for size in (130, 131):
        monkeypatch.setattr(sheets, "_SAMPLE_BYTES", size)
        assert list(read_cases(tmp_path / "t.csv.gz")) == CASES


def test_merged_cells_a_header_of_two_rows_and_a_cover_sheet(tmp_path):
    rows = [["案件表"], [*HEADER[:3], "判决"], [None] * 3 + HEADER[3:], *ROWS]
    merged = ["A1:G1", "A2:A3", "B2:B3", "C2:C3", "D2:G2", "A4:A5", "B4:B5"]
    assert list(read_cases(write_xlsx(tmp_path / "t.xlsx", rows, merged, cover=[["说明"]]))) == CASES
    with pytest.raises(UserError, match="cases on the sheets more, cases"):
        list(read_cases(write_xlsx(tmp_path / "t.xlsx", rows, merged, more=[HEADER, *ROWS])))


def test_without_ids_rows_are_merged_by_fact(write):
    cases = read_cases(write([row[1:] for row in (HEADER, ROWS[0], ROWS[2], ROWS[1])]))
    assert [(case.id, case.defendants) for case in cases] == [(0, (WANG, LI)), (1, (Defendant("赵某"),))]


def test_other_headers_are_named(write):
    path = write([["案号", "摘要,全文", "当事人", "事实", "时长"], ["A", SECOND, "赵某", "x", 18]])
    with pytest.raises(UserError, match=r'no column for the defendant.*"当事人".*--columns='):
        list(read_cases(path))
    [case] = read_cases(path, "fact=摘要,全文,defendants=当事人, months=时长")
    assert (case.fact, case.names, case.defendants[0].judgment.term.months) == (SECOND, ("赵某",), 18)
    for columns, cause in {"defendant=当事人,charges=定罪": 'no header is "定罪"', "who=当事人": "fact=HEADER"}.items():
        with pytest.raises(UserError, match=cause):
            list(read_cases(path, columns))


@pytest.mark.parametrize(
    ("cells", "term"),
    [
        ({"刑期（月）": 18}, Term("imprisonment", 18)),
        ({"term_months": "18.0"}, Term("imprisonment", 18)),
        ({"刑期/年": 1.5}, Term("imprisonment", 18)),
        ({"刑期（单位：年）": "２"}, Term("imprisonment", 24)),
        ({"Sentence (years)": 1, "Sentence (months)": 6}, Term("imprisonment", 18)),
        ({"刑期（月）": 0}, Term("no_principal_penalty", 0)),
        ({"刑种": "罚金", "刑期（月）": 0}, Term("fine", 0)),
        ({"term": "suspended death"}, Term("suspended_death", None)),
        ({"刑期（月）": "无期徒刑"}, Term("life", None)),
        ({"刑种": "拘役", "刑期(月)": 5}, Term("detention", 5)),
        ({"刑罚": "拘役", "刑期(月)": 5}, Term("detention", 5)),
        ({"刑种": "死刑", "刑期(月)": ""}, Term("death", None)),
        ({"刑期": "三年，缓刑四年"}, Term("imprisonment", 36)),
        ({"term": "1 year 6 months"}, Term("imprisonment", 18)),
        ({"刑期": 18}, None),
        ({"刑期（年/月）": 2}, None),
        ({"刑期（天）": 20}, None),
        ({"刑期（月）": -1}, None),
        ({"刑期": "N/A"}, None),
    ],
)
def test_terms(write, cells, term):
    [case] = read_cases(write([["事实", "被告人", *cells], [SECOND, "赵某", *cells.values()]]))
    assert case.defendants[0].judgment.term == term


def test_what_is_left_out_is_named_by_its_line(tmp_path, logged):
    odd = [["A3", "甲", "孙某"], ["A3", "乙", "钱某"], ["A4", "丙", "孙某、钱某", "盗窃罪"]]
    odd += [["A5", "丁", "孙某", "", "", 18, "自首、退赃"], ["制表人"]]
    *_, together, last = read_cases(write_csv(tmp_path / "t.csv", [HEADER, *ROWS, *odd]))
    assert together.defendants == (Defendant("孙某"), Defendant("钱某"))
    assert last.defendants[0].judgment == Judgment(("自首",))
    for expected in ("7: the rows of A3 have different facts", "9: 孙某、钱某 share", "10: the term 18 has no unit"):
        assert f"t.csv, line {expected}" in logged()
    assert 'line 10: "退赃" is not a circumstance' in logged()
    assert "line 11: the case has no defendants" in logged()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "no column for the fact"),
        ("t.csv", "事实,被告人\n", "holds no cases"),
        ("t.csv", "事实,被告人\n王某撬锁,窃得电缆。,王某\n", "line 2: the row has more cells"),
        ("t.csv", '事实,被告人\n"王某撬锁,王某\n李某望风,李某\n', "line 2: broken CSV"),
        ("t.csv", "事实,被告人,罪名\n甲,王某,\n李某撬锁,窃得电缆。,李某,\n", "line 3: the row has more cells"),
        ("t.csv", "事实,案情,被告人\n甲,乙,王某\n", "the fact could be any of"),
        ("t.xlsx", "事实,被告人\n", "cannot be read as an Excel workbook"),
    ],
)
def test_a_broken_table_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(UserError, match=cause):
        list(read_cases(tmp_path / name))


def test_workbooks_that_would_fill_the_memory_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(tmp_path / "sparse.xlsx")
    for name, content in {"zeros": bytes(60 << 20), "entities": b'<!DOCTYPE a [<!ENTITY b "c">]><a/>'}.items():
        with zipfile.ZipFile(write_xlsx(tmp_path / f"{name}.xlsx", ROWS), "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/sharedStrings2.xml", content)
    for name, cause in {"sparse": "spans over", "zeros": "would unpack to 60 MB", "entities": "XML entities"}.items():
        with pytest.raises(UserError, match=cause):
            list(sheets.read_rows(tmp_path / f"{name}.xlsx"))
