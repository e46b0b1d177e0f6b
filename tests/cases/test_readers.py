import csv
import gzip
import io
import json
import random
import tracemalloc
from pathlib import Path

import pytest

from hrn_jax.cases.case import CIRCUMSTANCES, Case, Defendant, Judgment, Relationship
from hrn_jax.cases.terms import Term
from hrn_jax.errors import UserError
from hrn_jax.formats import json_stream
from hrn_jax.formats.entries import LeftOut
from hrn_jax.formats.readers import as_case, make_case, read_cases, read_entries
from hrn_jax.formats.serial import case_from_json, case_to_json, write_cases

SAMPLES = ["multiljp.jsonl", "cail2024.jsonl", "cmdl.jsonl", "unlabelled.jsonl", "mud.json", "own.jsonl"]
GOOD = {"fact": "王某盗窃。", "defendants": ["王某"]}
HARD_LABELS = (Path(__file__).parent / "samples/failing/charges.tsv").read_text("utf-8").splitlines()


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


@pytest.fixture
def judgment_of(write_records):
    def read(**labels):
        [case] = read_cases(write_records([GOOD | {"defendants": [{"name": "王某", **labels}]}]))
        return case.defendants[0].judgment

    return read


@pytest.mark.parametrize("name", SAMPLES[:3])
def test_the_labelled_schemas_give_the_same_outcomes(samples, name):
    judgments = [defendant.judgment for case in read_cases(samples / name) for defendant in case.defendants]
    assert [(one.articles, one.charges, one.term) for one in judgments] == [
        (("264",), ("盗窃罪",), Term("imprisonment", 30)),
        (("264",), ("盗窃罪",), Term("detention", 5)),
        (("238", "234"), ("非法拘禁罪", "故意伤害罪"), Term("imprisonment", 63)),
        (("238",), ("非法拘禁罪",), Term("imprisonment", 8)),
        (("303",), ("开设赌场罪",), Term("imprisonment", 12)),
        (("232",), ("故意杀人罪",), Term("life", None)),
        (("293",), ("寻衅滋事罪",), Term("none", 0)),
    ]


def test_multiljp_has_the_first_level_and_cail_does_not(samples):
    first, _, last = read_cases(samples / "multiljp.jsonl")
    assert (first.id, first.relationships) == (0, (Relationship("[被告B]", "[被告A]"),))
    assert [one.judgment.circumstances for one in first.defendants] == [("累犯",), ("从犯", "自首")]
    assert (last.id, last.relationships, last.defendants[0].judgment.circumstances) == (2, (), ())
    cail = next(read_cases(samples / "cail2024.jsonl"))
    assert (cail.relationships, cail.defendants[0].judgment.circumstances) == (None, None)


def test_mud_and_unlabelled_cases(samples):
    mud = next(read_cases(samples / "mud.json"))
    assert (mud.id, mud.defendants[1]) == ("1001", Defendant("<被告人B>", Judgment(charges=("掩饰、隐瞒犯罪所得罪",))))
    unlabelled = next(read_cases(samples / "unlabelled.jsonl"))
    assert (unlabelled.id, unlabelled.defendants) == ("case-1", (Defendant("王某某"), Defendant("王某")))


SAVED_AS = {
    "byte-order marks": lambda records: "".join(f"\ufeff{dumps(record)}\n" for record in records),
    "CRLF and blank lines": lambda records: "\r\n \r\n".join(map(dumps, records)),
    "an indented array": lambda records: dumps(records, indent=2),
    "an array on one line": dumps,
    "indented objects": lambda records: "\n".join(dumps(record, indent=4) for record in records),
    "escapes": lambda records: "\n".join(map(json.dumps, records)),
    "extra keys, raw tabs": lambda records: "\n".join('{"note": "a\tb", ' + dumps(record)[1:] for record in records),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_ordinary_ways_of_saving_give_the_same_cases(samples, tmp_path, saved_as):
    for name in SAMPLES:
        records = list(map(json.loads, (samples / name).read_text("utf-8").splitlines()))
        (tmp_path / name).write_bytes(SAVED_AS[saved_as](records).encode())
        assert list(read_cases(tmp_path / name)) == list(read_cases(samples / name))


@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_values_and_lines_do_not_depend_on_where_chunks_end(monkeypatch, chunk):
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    rng = random.Random(chunk)
    atoms = [None, False, -1.5e-7, 12345, '"}]\\', "😀王", [[], {}]]
    values = [{"k": rng.choices(atoms, k=rng.randrange(9))} for _ in range(100)]
    lines = [json.dumps(value) if rng.random() < 0.8 else json.dumps(value)[: -rng.randint(1, 5)] for value in values]
    found = json_stream.json_values(io.StringIO("\n".join(lines)))
    expected = [value if json.dumps(value) == line else None for value, line in zip(values, lines, strict=True)]
    assert [(line, value) for line, value, _ in found] == list(enumerate(expected, 1))
    assert [found.value for found in json_stream.json_values(io.StringIO(json.dumps(values, indent=1)))] == values


def test_an_array_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", 1 << 14)
    path = tmp_path / "big.json"
    path.write_text(dumps([GOOD | {"fact": "王某" * 5000}] * 200), "utf-8")
    tracemalloc.start()
    count = sum(1 for _ in read_cases(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 200
    assert peak < path.stat().st_size / 5


@pytest.mark.parametrize(
    ("article", "spellings"),
    [
        ("264", [264, 264.0, " 264 ", "２６４", "第264条", "第二百六十四条", "《中华人民共和国刑法》第二百六十四条"]),
        ("347", ["347-4", "第347条第4款", "第三百四十七条第二款第（一）项"]),
        ("303", ["第三百零三条"]),
        ("287之二", ["287.2", 287.2, "287.2-1", "第287条之2", "第二百八十七条之二第一款"]),
    ],
)
def test_spellings_of_an_article(judgment_of, article, spellings):
    assert judgment_of(articles=spellings).articles == (article,)


def test_spellings_of_charges_and_circumstances(judgment_of):
    assert judgment_of(charges=[" 诈骗 ", "盗窃罪", "诈骗罪"]).charges == ("诈骗罪", "盗窃罪")
    assert judgment_of(charges="贩卖、运输毒品罪、偷越国(边)境").charges == ("贩卖、运输毒品罪", "偷越国（边）境罪")
    assert judgment_of(circumstances=[5, "３", 0, " 自首"]).circumstances == ("自首", "从犯")
    assert judgment_of(circumstances="從犯", charges="盜竊罪") == Judgment(("从犯",), charges=("盗窃罪",))


@pytest.mark.parametrize("row", list(csv.DictReader(HARD_LABELS, delimiter="\t")))
def test_the_model_labelled_hard_labels(judgment_of, row):
    labels = getattr(judgment_of(**{row["field"]: [row["text"]]}), row["field"])
    assert "|".join(labels or ()) == row["right"]


@pytest.mark.parametrize(
    ("kind", "text", "labels"),
    [
        ("charges", "盗窃、诈骗", "盗窃罪|诈骗罪"),
        ("charges", "盗窃罪 诈骗罪和抢劫（未遂）罪", "盗窃罪|诈骗罪|抢劫罪"),
        ("charges", "['窝藏', '洗钱']", "窝藏罪|洗钱罪"),
        ("charges", "走私,贩卖毒品,容留他人吸毒", "走私、贩卖毒品罪|容留他人吸毒罪"),
        ("charges", "[盗窃、抢夺][枪支、弹药]", "盗窃、抢夺枪支、弹药罪"),
        ("charges", "内幕交易，泄露内幕信息罪", "内幕交易、泄露内幕信息罪"),
        ("charges", "生产销售有毒有害食品", "生产、销售有毒、有害食品罪"),
        ("charges", "被告人王某犯侵犯著作权罪", "侵犯著作权罪"),
        ("charges", "传授犯罪方法罪、帮助犯罪分子逃避处罚罪", "传授犯罪方法罪|帮助犯罪分子逃避处罚罪"),
        ("charges", "侵犯著作權罪", "侵犯著作权罪"),
        ("charges", "无", ""),
        ("articles", "第二十五条第一款，第二十六条第一、四款、第六十七条第三款之规定", "25|26|67"),
        ("articles", "第347条第1款、第2款第（一）（二）项和第348条", "347|348"),
        ("articles", "《中华人民共和国刑法》第一百三十三条之一第一款第（一）至（三）项", "133之一"),
        ("articles", "第264、266条第1款", "264|266"),
        ("articles", "264 266/293", "264|266|293"),
        ("articles", "-", ""),
    ],
)
def test_joined_and_variant_labels(judgment_of, kind, text, labels):
    assert "|".join(getattr(judgment_of(**{kind: text}), kind) or ()) == labels


@pytest.mark.parametrize(("value", "labels"), [(None, None), (float("nan"), None), ([], ())])
def test_null_is_unlabelled_and_an_empty_list_is_none(write_records, value, labels):
    own = GOOD | {"defendants": [{"name": "王某", "circumstances": value}], "relationships": value}
    multiljp = {"fact": "[被告A]", "criminals_info": {"[被告A]": {"states": value}}, "relations": value}
    cases = read_cases(write_records([own, multiljp]))
    assert [(case.relationships, case.defendants[0].judgment.circumstances) for case in cases] == [(labels, labels)] * 2


def test_cail2018_and_months_directly_in_a_judgment(samples, write_records, logged):
    [case] = read_cases(samples / "failing/cail2018.jsonl")
    assert case.defendants == (Defendant("孙某", Judgment(None, ("264",), ("盗窃罪",), Term("imprisonment", 7))),)
    [case] = read_cases(samples / "failing/flat-imprisonment.jsonl")
    assert [one.judgment.term.months for one in case.defendants] == [14, 8]
    assert not logged()
    [case] = read_cases(write_records([{"fact": "甲乙", "meta": {"criminals": ["甲", "乙"], "accusation": ["盗窃"]}}]))
    assert case.defendants == (Defendant("甲"), Defendant("乙"))
    assert "share one set of labels" in logged()


def test_in_a_published_schema_an_odd_label_costs_only_itself(write_records, logged):
    people = {
        "[被告A]": {"laws": [264, "第x条"], "accusations": ["盗窃"]},
        "[被告B]": {"laws": ["盗窃"], "states": [9]},
    }
    rows = [["盗窃罪", "B", "帮助", "A"], ["盗窃罪", "A", "教唆", "B"], ["盗窃罪", "Z", "帮助", "A"]]
    record = {"fact": "[被告A]、[被告B]盗窃。", "criminals_info": people}
    some, none = read_cases(write_records([record | {"relations": rows}, record | {"relations": rows[1:]}]))
    assert [one.judgment for one in some.defendants] == [Judgment(None, ("264",), ("盗窃罪",)), Judgment()]
    assert (some.relationships, none.relationships) == ((Relationship("[被告B]", "[被告A]"),), None)
    assert 'line 1: "第x条" is not an article' in logged()
    assert "10 in all" in logged()


def test_gzipped_files(samples, tmp_path):
    packed = gzip.compress((samples / "own.jsonl").read_bytes())
    (tmp_path / "own.jsonl.gz").write_bytes(packed)
    assert list(read_cases(tmp_path / "own.jsonl.gz")) == list(read_cases(samples / "own.jsonl"))
    (tmp_path / "cut.jsonl.gz").write_bytes(packed[:-20])
    with pytest.raises(UserError, match=r"cut\.jsonl\.gz is not a whole gzip file"):
        list(read_cases(tmp_path / "cut.jsonl.gz"))


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "2020年王某盗窃。".encode()), ("a.docx", b"PK\3\4"), ("a.xls", b"\xd0\xcf"), ("a", b"x")],
)
def test_another_file_type_is_told_what_is_read_unless_it_holds_json(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=r"is not a file of cases.*\.jsonl.*\.csv.*\.xlsx"):
        list(read_cases(tmp_path / name))
    (tmp_path / name).write_bytes(dumps(GOOD).encode())
    assert len(list(read_cases(tmp_path / name))) == 1


def test_an_unreadable_term_keeps_its_words_and_the_other_labels(write_records):
    person = {"name": " 王某\u3000", "charges": ["盗窃罪"], "term": "有期徒刑若干年"}
    [case] = read_cases(write_records([GOOD | {"defendants": [person]}]))
    assert case.defendants == (Defendant("王某", Judgment(charges=("盗窃罪",)), "有期徒刑若干年"),)


@pytest.mark.parametrize(
    ("counts", "term"),
    [
        ([{"penalty": {"imprisonment": 18}}, {"final_penalty": {"imprisonment": 63}}], Term("imprisonment", 63)),
        ([{"penalty": {"imprisonment": 18}}, {"penalty": {"life_imprisonment": True}}], Term("life", None)),
        ([{"penalty": {"imprisonment": 18}}, {"penalty": {"fine": 500}}], Term("imprisonment", 18)),
        ([{"penalty": {"imprisonment": 18}}, {"penalty": {"imprisonment": 54}}], None),
        ([{"penalty": {"imprisonment": "18", "death_penalty": "false"}}], Term("imprisonment", 18)),
        ([{"penalty": {}}], None),
    ],
)
def test_cmdl_combined_sentences(write_records, counts, term):
    [case] = read_cases(write_records([GOOD | {"outcomes": [{"name": "王某", "judgment": counts}]}]))
    assert case.defendants[0].judgment.term == term


def test_outcomes_are_matched_by_name_not_by_place(write_records):
    outcomes = [{"name": "李某１", "charges": ["诈骗罪"]}, {"name": "王某", "charges": ["盗窃罪"]}]
    [case] = read_cases(write_records([GOOD | {"defendants": ["王某", "赵某", "李某1"], "outcomes": outcomes}]))
    assert [one.judgment.charges for one in case.defendants] == [("盗窃罪",), None, ("诈骗罪",)]


BAD_LINES = {
    "broken JSON": dumps(GOOD)[:-5].encode(),
    "nested too deeply": b'{"a":' * 100_000,
    "not UTF-8": dumps(GOOD).encode("gb18030"),
    "is repeated in one object": b'{"fact": "x", "fact": "y", "defendants": ["A"]}',
    "lone surrogate": json.dumps(GOOD | {"fact": "\ud83d"}).encode(),
    "must be a JSON object": "text",
    "unknown schema": {"text": "王某盗窃。"},
    "id 0 is repeated from line 1": GOOD | {"id": "0"},
    "not an article": GOOD | {"defendants": [{"name": "王某", "articles": ["盗窃罪"]}]},
    "二百五条. is not an article": GOOD | {"defendants": [{"name": "王某", "articles": ["二百五条"]}]},
    "十十五条. is not an article": GOOD | {"defendants": [{"name": "王某", "articles": ["十十五条"]}]},
    "not a charge": GOOD | {"defendants": [{"name": "王某", "charges": [264]}]},
    "number of months": GOOD | {"outcomes": [{"name": "王某", "penalty": {"imprisonment": -1}}]},
    "not a circumstance": GOOD | {"defendants": [{"name": "王某", "circumstances": [9]}]},
}
UNUSABLE = {
    "name A is repeated": b'{"fact": "x", "criminals_info": {"A": {}, "A": {}}}',
    "the fact is empty": GOOD | {"fact": " \n"},
    "limit of 2,000,000": GOOD | {"fact": "x" * 2_000_001},
    "no defendants": GOOD | {"defendants": []},
    "limit of 200": GOOD | {"defendants": [f"王{number}" for number in range(201)]},
    "name 王某 is repeated": GOOD | {"defendants": ["王某", "王某 "]},
    "relationship names an unknown person": GOOD | {"relationships": [{"helper": "王某", "helped": "李某"}]},
    "outcome names an unknown person": GOOD | {"outcomes": [{"name": "李某"}]},
}


def on_line_3(bad, path):
    bad = bad if isinstance(bad, bytes) else dumps(bad).encode()
    path.write_bytes(b"\n".join([dumps(GOOD).encode(), b"", bad, dumps(GOOD).encode()]))
    return path


@pytest.mark.parametrize("cause", BAD_LINES)
def test_bad_input_names_its_file_line_and_cause(tmp_path, cause):
    with pytest.raises(UserError, match=f"bad.jsonl, line 3: .*{cause}"):
        list(read_cases(on_line_3(BAD_LINES[cause], tmp_path / "bad.jsonl")))


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_case_that_cannot_be_used_is_reported_and_the_others_keep_their_ids(tmp_path, cause, logged):
    path = on_line_3(UNUSABLE[cause], tmp_path / "bad.jsonl")
    assert [case.id for case in read_cases(path)] == [0, 2]
    assert "bad.jsonl, line 3: " in logged()
    assert cause in logged()
    _, left_out, _ = read_entries(path)
    assert (type(left_out), left_out.id) == (LeftOut, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no cases"),
        (dumps(GOOD).encode("utf-16"), "line 1: the text is not UTF-8"),
        (dumps([GOOD, GOOD]).encode()[:-1], "ends inside the array"),
    ],
)
def test_bad_files(tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        list(read_cases(tmp_path / "bad.json"))


def test_a_value_of_the_wrong_type_anywhere_is_read_or_refused_but_never_crashes(samples, write_records):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    refused = 0
    for name in SAMPLES:
        record = json.loads((samples / name).read_text("utf-8").splitlines()[0])
        for holder, key in list(places(record)):
            original = holder[key]
            for holder[key] in (None, True, 1.5, "", "十十", [[]], [None], {"a": []}):
                try:
                    list(read_entries(write_records([record])))
                except UserError:
                    refused += 1
            holder[key] = original
    assert refused > 100


def test_written_cases_read_back_equal(tmp_path):
    rng = random.Random(0)
    terms = [None, Term("life", None), Term("none", 0), Term("detention", 5)]

    def defendant(name):
        lists = [None, (), CIRCUMSTANCES[2:5]], [None, ("287之二", "67")], [None, ("窝藏、包庇罪",)]
        judgment = Judgment(*map(rng.choice, lists), rng.choice(terms))
        return Defendant(name, judgment, rng.choice([None, "", "有期徒刑一年，"]))

    relationships = [None, (), (Relationship("乙", "甲"),)]
    fact = " 甲\r\n<SIGN_LINE>\u2028</s>乙\0"
    cases = [
        Case(rng.choice([n, f"c{n}"]), fact, (defendant("甲"), defendant("乙")), rng.choice(relationships))
        for n in range(100)
    ]
    write_cases(tmp_path / "cases.jsonl", cases)
    assert list(read_cases(tmp_path / "cases.jsonl")) == cases
    assert [case_from_json(json.loads(json.dumps(case_to_json(case)))) for case in cases] == cases


def test_make_case_checks_as_a_file_does():
    assert make_case("王某盗窃。", (" 王某",), id="a") == Case("a", "王某盗窃。", (Defendant("王某"),))
    assert make_case("王某、李某盗窃。", "王某，李某").names == ("王某", "李某")
    with pytest.raises(UserError, match="repeated"):
        make_case("王某盗窃。", ["王某", "王某"])


def test_as_case_takes_cases_pairs_and_dicts():
    case = Case(7, "王某盗窃。", (Defendant("王某"),))
    cail2018 = {"fact": case.fact, "meta": {"criminals": ["王某"]}}
    values = [case, GOOD, cail2018, (case.fact, ["王某"]), [case.fact, "王某"], (case.fact, iter(["王某"]))]
    assert [as_case(value, 7) for value in values] == [case] * 6


@pytest.mark.parametrize("value", ["王某", "fact", None, ("王某盗窃。", GOOD), ("王某盗窃。",), {"a": 1, "b": 2}])
def test_as_case_never_guesses_names(value):
    with pytest.raises(UserError, match="Case 7"):
        as_case(value, 7)
