import random

import pytest

from hrn_jax.errors import UserError
from hrn_jax.judgments.extraction import extract_case
from hrn_jax.judgments.pdfs import pdf_text
from hrn_jax.judgments.unlabelled import uploaded_cases
from tests.judgments.invented import FOUND, INDICTMENT, judgment
from tests.judgments.printing import LEFT, PICTURE, TILTED, TOP, drawn, pdf, printed, typeset

HEADS = ["", "东湖区人民法院", "刑事判决书", "（2021）云0102刑初88号 第{}页"]
FEET = ["", "{}", "- {} -", "第{}页，共9页", "Page {} of 9", "{}/9"]


def read(data):
    return pdf_text(data, "a.pdf")


@pytest.mark.parametrize("seed", range(25))
def test_any_layout_gives_the_texts_characters_and_case(seed):
    choose = random.Random(seed).choice
    layout = {"width": choose(range(18, 38)), "rows": choose([7, 12, 30, 60]), "indent": choose([0, 2])}
    text = read(printed(judgment(), choose(HEADS), choose(FEET), choose([9, 12]), by_count=seed % 2, **layout))
    assert "".join(text.split()) == "".join(judgment().split())
    assert extract_case(text) == extract_case(judgment())


def test_characters_that_are_drawn_one_by_one_are_read_with_no_font_for_them():
    fact = "被告人韩某撬开东湖区一仓库，搬走电缆三卷。"
    assert read(pdf(["".join(drawn(one, 80 + 12 * index, 700) for index, one in enumerate(fact))])) == fact


def test_indented_paragraphs_come_back_exactly():
    assert read(printed(judgment())) == judgment()


def test_an_amount_is_joined_across_a_page_break_and_its_number():
    fact = "被告人韩某撬开东湖区一仓库，搬走电缆三卷，价值共计1296000元。"
    for width in (28, 29, 30):  # Each breaks the amount at another digit.
        assert read(printed(fact, foot="{}", width=width, rows=1)) == fact


def test_rows_that_differ_only_in_their_numbers_are_no_running_heads():
    rows = [f"第{number}起 窃得电缆 {300 + 7 * number}元" for number in range(1, 10)]
    assert read(printed("\n".join(rows), rows=3)).splitlines() == rows


def test_a_short_last_line_alone_on_its_page_stays():
    text = f"{FOUND}\n书记员贾某"
    assert read(printed(text, rows=2, width=35)) == text


def test_documents_of_a_page_each_keep_their_titles():
    data = printed(f"{INDICTMENT}\n" * 2, head="", rows=60)
    one_each = pdf(typeset(INDICTMENT, rows=60) * 2)
    assert [len(uploaded_cases("a.pdf", one).cases) for one in (data, one_each)] == [2, 2]


@pytest.mark.parametrize("place", [(TOP - 5, 40, TILTED), (400, 60)], ids=["tilted", "level"])
def test_a_watermark_is_left_out(place):
    assert read(pdf([drawn("内部资料", 200, *place) + page for page in typeset(FOUND)])) == FOUND


def test_a_page_that_is_stored_on_its_side():
    pages = [f"0 1 -1 0 842 0 cm {drawn('1', 280, 40)}{page}" for page in typeset(FOUND)]
    assert read(pdf(pages, page_keys="/MediaBox[0 0 842 595]/Rotate 90")) == FOUND


def test_a_tables_cells_stay_apart():
    row = "".join(drawn(cell, LEFT + 90 * column, 600) for column, cell in enumerate(["电缆", "3", "9600"]))
    assert read(pdf([typeset(FOUND)[0] + row])) == f"{FOUND}\n电缆\t3\t9600"


PASSWORD = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>"
UNREADABLE = {
    "scan": (pdf([PICTURE]), "is a scan.*OCR"),
    "stamped scan": (pdf([PICTURE + "\n" + drawn("扫描全能王 创建", 400, 300)] * 2), "is a scan.*OCR"),
    "scanned page": (pdf([*typeset(FOUND), PICTURE]), "page 2 has no text.*OCR"),
    "unmapped font": (pdf(typeset("#$%&'()*+" * 9)), "hardly any Chinese.*OCR"),
    "password": (pdf(typeset(FOUND), trailer=PASSWORD), "is encrypted.*password"),
    "cut short": (printed(FOUND)[:200], "is damaged"),
    "empty": (b"", "is damaged"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_a_pdf_that_cannot_be_read_says_what_to_do(kind):
    data, message = UNREADABLE[kind]
    with pytest.raises(UserError, match=f"a.pdf.*{message}"):
        read(data)


def test_a_scan_with_a_layer_of_text_is_read():
    assert read(pdf([f"{PICTURE}\n3 Tr {page}" for page in typeset(FOUND)])) == FOUND
