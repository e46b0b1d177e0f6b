"""No unlawful answer, and labels that the user gives."""

import re

import numpy as np
import pytest

from hrn_jax.cases.case import Judgment
from hrn_jax.cases.prediction import TermOfClass
from hrn_jax.cases.terms import Term
from hrn_jax.errors import UserError
from hrn_jax.formats.readers import as_case
from hrn_jax.scoring.calibration import Calibration, PlattScaler
from hrn_jax.scoring.evaluation import evaluate
from tests.inference.scripted import answer_with, predictor_of

FACT = "被告人王某与李某窃得财物价值150000元。"
LIFE = Term("life", None)
AS_IT_IS = Calibration(1, 0, {"charges": PlattScaler(1, 0), "term": PlattScaler(1, 0)}, term_tail=0.02)
# Read from the Criminal Law itself: the longest term in months, and whether life is allowed.
CEILINGS = {
    ("危险驾驶罪",): (6, False),
    ("开设赌场罪",): (120, False),
    ("寻衅滋事罪",): (120, False),
    ("重婚罪",): (24, False),
    ("盗窃罪",): (180, True),
    ("拒不执行判决、裁定罪", "重婚罪"): (108, False),
    ("开设赌场罪", "寻衅滋事罪"): (240, False),
}
SHORTEST_OF_CLASS = (241, 121, 85, 61, 37, 25, 13, 10, 7, 1, 0)


def judged(answer, calibration=None, defendant="王某", **options):
    return predictor_of(answer, calibration).predict(FACT, [defendant], **options).defendants[0]


def test_the_likeliest_lawful_class_is_taken_and_the_rest_renormalised():
    one = judged(answer_with(("寻衅滋事罪",), LIFE, {0: 0.5, 1: 0.25, 5: 0.2, 6: 0.05}))
    assert one.judgment.term == Term("imprisonment", 36)
    assert dict(one.alternatives["term"]) == pytest.approx({5: 0.8, 6: 0.2})
    assert one.confidence == pytest.approx(0.8 * 0.8)


@pytest.mark.parametrize(
    ("charge", "term", "lawful", "confidence"),
    [
        ("寻衅滋事罪", LIFE, Term("imprisonment", 120), 0.1),
        ("危险驾驶罪", Term("imprisonment", 6), Term("detention", 6), 0.9),
        ("故意杀人罪", Term("imprisonment", 276), Term("imprisonment", 180), 0.1),
        ("盗窃罪", Term("death", None), None, 0.9),
        ("重婚罪", TermOfClass(stated_class=0), TermOfClass(stated_class=6, months=24), 0.1),
    ],
)
def test_a_greedy_answer_becomes_the_nearest_lawful_term(charge, term, lawful, confidence):
    one = judged(answer_with((charge,), term, confidence=0.9))
    assert one.judgment.term == (lawful or LIFE) and one.confidence == pytest.approx(confidence)


@pytest.mark.parametrize("charges", CEILINGS)
def test_nothing_in_any_answer_is_above_the_ceiling(charges):
    (longest, has_life), rng = CEILINGS[charges], np.random.default_rng(0)
    terms = [Term("death", None), *(Term("imprisonment", months) for months in (230, 120, 84, 60, 36, 24, 12, 9, 6))]
    for trial in range(40):
        odds = dict(enumerate(rng.dirichlet(np.full(10, 0.3)).tolist()))
        term = terms[max(odds, key=odds.get)]
        if trial % 4 == 1:
            term = TermOfClass(stated_class=term.term_class, months=term.months)
        chains = {"forward": Judgment(None, None, charges, term), "backward": Judgment(None, None, ("抢劫罪",), LIFE)}
        one = judged(answer_with(charges, term, odds if trial % 4 else None, chains=chains), AS_IT_IS)
        for own in filter(None, (one.judgment.term, *(chain.term for chain in one.chains.values()))):
            assert has_life if own.months is None else own.months <= longest
        classes = [other.answer for other in one.alternatives.get("term", ())]
        assert classes[:1] in ([], [one.judgment.term.term_class])
        words = list(map(one.class_in_words, classes))
        if one.term_range:
            assert one.judgment.term.term_class in one.term_range.classes
            classes, words = [*classes, *one.term_range.classes], [*words, one.term_range.text]
        assert all(SHORTEST_OF_CLASS[number] <= longest or has_life for number in classes)
        assert all(int(months) <= longest for months in re.findall(r"\d+", " ".join(words)))
        assert has_life or not re.search("life|death", " ".join(words))


def test_a_lawful_answer_is_kept_and_gets_its_statutory_range():
    raw = answer_with(("盗窃罪",), Term("imprisonment", 40), {4: 0.6, 5: 0.4})
    line = judged(raw).to_json()
    assert (line["term"]["months"], line["confidence"], line["confidences"]["term"]) == (40, 0.4, 0.6)
    assert (line["statutory_range"]["min_months"], line["statutory_range"]["max_months"]) == (36, 120)
    assert "264" in line["statutory_range"]["basis"]


def test_runners_up_and_the_term_range_end_where_the_statutory_range_does():
    one = judged(answer_with(("盗窃罪",), Term("imprisonment", 40), {4: 0.5, 1: 0.3, 3: 0.2}), AS_IT_IS)
    assert ([other.answer for other in one.alternatives["term"]], one.term_range.text) == ([4, 3], "37 to 84 months")


@pytest.mark.parametrize(("family", "unlawful"), [("linear", 1), ("quick", 0)])
def test_the_papers_models_are_scored_as_published_and_quick_as_users_get_it(family, unlawful):
    cases = [as_case((FACT, [{"name": "王某", "charges": ["寻衅滋事罪"], "term": "有期徒刑十年"}]), 0)]
    predictor = predictor_of(answer_with(("寻衅滋事罪",), LIFE), family=family)
    predictions = list(predictor.predict_for_scoring(cases))
    scores = evaluate(cases, predictions)
    assert (scores["unlawful"], scores["term"]["accuracy"]) == ({"defendants": 1, "answers": unlawful}, 1 - unlawful)
    assert predictions == list(map(predictor.finish_for_scoring, cases, predictor.predict_raw(cases)))


def test_given_labels_replace_the_models_and_bring_their_own_articles_and_limits(logged):
    chains = {"forward": Judgment(None, ("1",), ("盗窃罪",), LIFE)}
    predictor = predictor_of(answer_with(("盗窃罪",), LIFE, {0: 0.5, 2: 0.3, 3: 0.2}, chains=chains), AS_IT_IS)
    known = {"name": "王某", "charges": ["寻衅滋事罪"], "circumstances": ["自首"], "term": "拘役一个月"}
    first, second = predictor.predict(FACT, [known, {"name": "李某"}], given="circumstances,charges").defendants
    assert first.judgment == Judgment(("自首",), ("293",), ("寻衅滋事罪",), Term("imprisonment", 120))
    assert first.chains["forward"] == Judgment(None, ("293",), ("寻衅滋事罪",), Term("imprisonment", 120))
    assert first.to_json()["given"] == ["charges", "circumstances"] and first.statutory_range.may_be_mitigated
    assert first.confidences == {"term": pytest.approx(0.6)} and first.confidence == first.confidences["term"]
    assert list(first.alternatives) == ["term"]
    assert (second.given, second.judgment.charges, second.judgment.term) == ((), ("盗窃罪",), LIFE)
    assert predictor.spec.seen[0][1] == {"charges", "circumstances"}
    assert "no charges for 1 of 2 defendants" in logged()


def test_labels_in_the_input_count_only_when_given():
    raw, known = answer_with(("盗窃罪",), LIFE), {"name": "王某", "charges": ["诈骗罪"], "circumstances": ["自首"]}
    assert judged(raw, defendant=known) == judged(raw)
    assert judged(raw, defendant=known, given=["circumstances"]).judgment.charges == ("盗窃罪",)
    with pytest.raises(UserError, match="'term' cannot be given"):
        predictor_of(raw).predict_many([], given=["term"])


def test_a_greedy_confidence_is_not_called_calibrated_once_the_charges_are_given():
    predictor = predictor_of(answer_with(("盗窃罪",), LIFE), Calibration(1, 0))
    known = [{"name": "王某", "charges": ["诈骗罪"]}]
    assert predictor.predict(FACT, known).calibrated and not predictor.predict(FACT, known, given="charges").calibrated


def test_given_kinds_are_not_scored():
    labels = {"charges": ["诈骗罪"], "articles": ["266"], "term": "有期徒刑四年"}
    cases = [as_case((FACT, [{"name": "王某", **labels}, {"name": "赵某", **labels}]), 0)]  # 赵某 is never named.
    predictor = predictor_of(answer_with(("盗窃罪",), Term("imprisonment", 40), {4: 0.6, 5: 0.4}))
    scores = evaluate(cases, predictor.predict_for_scoring(cases, given=["charges"]))
    assert "charges" not in scores and scores["given"] == {"charges": 1}
    assert (scores["term"]["accuracy"], list(scores["term_by_charge"])) == (0.5, ["诈骗罪"])
    assert scores["calibration"]["bins"] == [{"defendants": 1, "confidence": 0.6, "accuracy": 1.0}]
