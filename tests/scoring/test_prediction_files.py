import json

import pytest

from hrn_jax.cases.case import Judgment, Relationship
from hrn_jax.cases.prediction import DefendantPrediction, Prediction, TermOfClass
from hrn_jax.cases.terms import Term
from hrn_jax.errors import UserError
from hrn_jax.formats.prediction_files import prediction_to_json, read_predictions
from tests.scoring.samples import noisy_predictions, random_cases


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        path = tmp_path / "predictions.jsonl"
        path.write_text(text, encoding="utf-8")
        return list(read_predictions(path))

    return read_text


def line(**defendant):
    return json.dumps({"id": 1, "defendants": [{"name": "王某", **defendant}]}, ensure_ascii=False) + "\n"


def test_documented_form():
    judgment = Judgment(("从犯", "自首"), ("264",), ("盗窃罪",), Term("detention", 5))
    defendants = (
        DefendantPrediction("王某", judgment, 0.81, "forward"),
        DefendantPrediction("李某", no_judgment="why"),
    )
    term = {"kind": "detention", "months": 5, "class": 9, "text": "拘役五个月"}
    labels = {"circumstances": ["从犯", "自首"], "articles": ["264"], "charges": ["盗窃罪"], "term": term}
    assert prediction_to_json(Prediction("case-1", defendants, (Relationship("王某", "李某"),), 1.0, True)) == {
        "id": "case-1",
        "fact_read": 1.0,
        "calibrated": True,
        "relationships": [{"helper": "王某", "helped": "李某"}],
        "defendants": [
            {"name": "王某", **labels, "confidence": 0.81, "chain": "forward"},
            {"name": "李某", "no_judgment": "why"},
        ],
    }


@pytest.mark.parametrize(("months", "agree"), [(6, True), (7, False)])
def test_chains_agree_on_sets_and_term_class(months, agree):
    forward = Judgment(articles=("264", "266"), term=Term("detention", 1))
    backward = Judgment(articles=("266", "264"), term=Term("imprisonment", months))
    answer = DefendantPrediction("王某", forward, chains={"forward": forward, "backward": backward})
    assert prediction_to_json(Prediction(0, (answer,)))["defendants"][0]["chains_agree"] is agree


def test_round_trip_as_lines_and_as_an_array(read):
    others = (
        DefendantPrediction("王某", Judgment(charges=(), term=TermOfClass(stated_class=0)), 0.0),
        DefendantPrediction("李某", no_judgment="never named"),
    )
    predictions = [*noisy_predictions(random_cases(30)), Prediction(0, others, calibrated=True)]
    records = [prediction_to_json(prediction) for prediction in predictions]
    assert read("\n".join(map(json.dumps, records))) == predictions
    assert read("\ufeff" + json.dumps(records, indent=2)) == predictions


def test_labels_are_normalised(read):
    [prediction] = read(line(articles=[264, "第二百六十六条"], charges="盗窃", circumstances=[3], confidence="0.5"))
    assert prediction.defendants == (
        DefendantPrediction("王某", Judgment(("从犯",), ("264", "266"), ("盗窃罪",)), 0.5),
    )


@pytest.mark.parametrize(
    ("term", "term_class", "months"),
    [
        ({"class": 9}, 9, None),
        ({"class": "0"}, 0, None),
        ({"class": 6.0, "months": 18}, 6, 18),
        ({"class": 6, "kind": "imprisonment"}, 6, None),
        ({"class": 2, "kind": "detention", "months": 5}, 2, 5),
        ({"kind": "detention", "months": 5}, 9, 5),
        ("有期徒刑两年", 6, 24),
    ],
)
def test_terms(read, term, term_class, months):
    read_back = read(line(term=term))[0].defendants[0].judgment.term
    assert (read_back.term_class, read_back.months) == (term_class, months)


@pytest.mark.parametrize(
    ("second_line", "cause"),
    [
        (line(term={"class": 11}), "from 0 to 10"),
        (line(term={"class": 1.5}), "whole number"),
        (line(term={"class": True}), "from 0 to 10"),
        (line(term=9), "cannot be read"),
        (line(term={"months": 9}), "cannot be read"),
        (line(confidence=81), "from 0 to 1,"),
        (line(confidence=float("nan")), "from 0 to 1,"),
        (line(articles=["theft"]), "not an article"),
        (line(name=None), "name"),
        ('{"id": "0", "defendants": []}', "repeated from line 1"),
        ('{"id": 1, "defendants": [{"name": "王某"}, {"name": "王某"}]}', "王某 is repeated"),
        ('{"id": 1, "defendants": ["王某"]}', "JSON object"),
        ('{"id": 1, "fact": "事实"}', '"defendants"'),
        ('{"id": 1, "defend', "broken JSON"),
    ],
)
def test_mistakes_name_the_file_line_and_cause(read, second_line, cause):
    with pytest.raises(UserError, match=f"predictions.jsonl, line 2: .*{cause}"):
        read('{"id": 0, "defendants": []}\n' + second_line)


def test_empty_file(read):
    with pytest.raises(UserError, match="holds no predictions"):
        read("\n")
