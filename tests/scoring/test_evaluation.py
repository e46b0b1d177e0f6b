import dataclasses
import json

import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from hrn_jax.cases.case import Case, Defendant, Judgment, Relationship
from hrn_jax.cases.labels import MULTILJP_ARTICLES, MULTILJP_CHARGES
from hrn_jax.cases.prediction import DefendantPrediction, Prediction, TermOfClass, TermRange
from hrn_jax.cases.terms import Term
from hrn_jax.reports.tables import detail_tables, print_scores, summary_sentences
from hrn_jax.scoring.evaluation import evaluate, selection_score
from hrn_jax.scoring.paper import authors_term_class
from tests.scoring.samples import answer_to, charged, gold_case, noisy_predictions, random_cases

THEFT, FRAUD = "盗窃罪", "诈骗罪"


def by_scikit_learn(gold, predicted, labels=None):
    if isinstance(gold[0], Term):
        gold, predicted = ([term.term_class for term in terms] for terms in (gold, predicted))
    else:
        binarizer = MultiLabelBinarizer(classes=labels).fit(gold + predicted)
        gold, predicted = binarizer.transform(gold), binarizer.transform(predicted)
    precision, recall, f1, _ = precision_recall_fscore_support(gold, predicted, average="macro", zero_division=0)
    macro = {"macro_precision": precision, "macro_recall": recall, "macro_f1": f1}
    return pytest.approx({"defendants": len(gold), "accuracy": accuracy_score(gold, predicted), **macro})


def labels_of(items, kind):
    return [getattr(defendant.judgment, kind) for item in items for defendant in item.defendants]


@pytest.mark.parametrize(("count", "seed"), [(3, 0), (5, 1), (20, 2), (80, 3)])
def test_metrics_match_scikit_learn_in_any_order(count, seed):
    cases = random_cases(count, seed)
    predictions = noisy_predictions(cases, 0.5, seed + 100)
    shuffled = [dataclasses.replace(one, defendants=one.defendants[::-1]) for one in reversed(predictions)]
    scores = json.loads(json.dumps(evaluate(iter(cases), iter(shuffled)), allow_nan=False))
    assert scores["cases"] == count
    for kind in ("circumstances", "articles", "charges", "term"):
        assert scores[kind] == by_scikit_learn(labels_of(cases, kind), labels_of(predictions, kind))
    backward = [one.chains["backward"].term for prediction in predictions for one in prediction.defendants]
    assert scores["chains"]["backward"]["term"] == by_scikit_learn(labels_of(cases, "term"), backward)


@pytest.mark.filterwarnings("ignore:unknown class")
@pytest.mark.parametrize(("kind", "fixed"), [("articles", MULTILJP_ARTICLES), ("charges", MULTILJP_CHARGES)])
def test_multiljp_averages_over_its_fixed_labels(kind, fixed):
    cases = random_cases(40)
    predictions = noisy_predictions(cases)
    pairs = list(zip(labels_of(cases, kind), labels_of(predictions, kind), strict=True))
    gold, predicted = zip(*(pair for pair in pairs if set(pair[0]) & set(fixed)), strict=True)
    assert len(gold) < len(pairs)
    assert evaluate(cases, predictions, multiljp=True)[kind] == by_scikit_learn(gold, predicted, fixed)


def test_drug_charges_merge_only_on_multiljp():
    cases, predictions = [gold_case(0, [charged("贩卖毒品罪")])], [answer_to(0, [charged("贩卖、运输毒品罪")])]
    assert evaluate(cases, predictions)["charges"]["accuracy"] == 0
    assert evaluate(cases, predictions, multiljp=True)["charges"]["accuracy"] == 1


def test_breakdowns_are_the_scores_of_their_cases_alone():
    cases = random_cases(60)
    predictions = noisy_predictions(cases)
    breakdowns = evaluate(cases, predictions)["breakdowns"]
    groups = {
        ("defendants", "2"): lambda case: len(case.defendants) == 2,
        ("defendants", "5+"): lambda case: len(case.defendants) >= 5,
        ("fact_length", "1000-1999"): lambda case: 1000 <= len(case.fact) < 2000,
        ("co_defendants", "differ"): lambda case: len({frozenset(own) for own in labels_of([case], "charges")}) > 1,
        ("co_defendants", "alone"): lambda case: len(case.defendants) == 1,
    }
    for (breakdown, group), belongs in groups.items():
        gold, answers = zip(*(pair for pair in zip(cases, predictions, strict=True) if belongs(pair[0])), strict=True)
        expected = by_scikit_learn(labels_of(gold, "charges"), labels_of(answers, "charges"))
        assert breakdowns[breakdown][group]["charges"] == expected


def test_case_level_score_weights_by_log2_of_defendants():
    theft, both = charged(THEFT), charged(THEFT, FRAUD)
    cases = [gold_case(0, [theft]), gold_case(1, [theft, both]), gold_case(2, [theft] * 4)]
    scores = evaluate(cases, [answer_to(0, [both]), answer_to(1, [theft, theft]), answer_to(2, [theft] * 4)])
    expected = {"accuracy": (1 / 2 + 2) / 3, "precision": 1, "recall": (3 / 4 + 2) / 3, "f1": (5 / 6 + 2) / 3}
    assert scores["case_level"]["charges"] == pytest.approx({"cases": 2, "defendants": 6, **expected})
    assert scores["all_right"] == pytest.approx({"cases": 3, "defendants": 7, "share": 1 / 3})


def test_a_missing_defendant_is_wrong_even_where_the_answer_is_none(capsys):
    judgment = Judgment(circumstances=(), charges=(THEFT,))
    cases = [gold_case(7, [judgment] * 2, ()), gold_case(8, [judgment] * 2, ())]
    answers = (DefendantPrediction("王某", judgment), DefendantPrediction("\x1b[2J某", judgment))
    scores = evaluate(cases, [Prediction("7", answers, ()), answer_to(9, [judgment])])
    assert [scores[kind]["accuracy"] for kind in ("relationships", "circumstances", "charges")] == [0.25] * 3
    counts = [scores["unmatched"][key] for key in ("missing_defendants", "unknown_cases", "unknown_defendants")]
    assert counts == [3, 1, 1]
    print_scores(scores)
    printed = capsys.readouterr().out
    assert "counted as wrong: 3" in printed and "李某" in printed and "\x1b" not in printed


def test_names_match_in_either_width():
    case = Case(0, "事实", (Defendant("王某１", charged(THEFT)),))
    assert (
        evaluate([case], [Prediction(0, (DefendantPrediction("王某1", charged(THEFT)),))])["charges"]["accuracy"] == 1
    )


def test_only_kinds_on_both_sides_are_scored_and_unlabelled_defendants_are_left_out():
    cases = [gold_case(0, [Judgment(articles=("264",), charges=(THEFT,)), Judgment(), charged(FRAUD)])]
    scores = evaluate(cases, [answer_to(0, [Judgment(charges=(THEFT,), term=Term("life", None))] * 3)])
    assert "articles" not in scores and "term" not in scores
    assert (scores["charges"]["defendants"], scores["charges"]["accuracy"]) == (2, 0.5)
    assert selection_score(scores) == pytest.approx(1 / 2 + (2 / 3 + 0) / 2)


def test_a_relationship_needs_both_names_and_its_direction():
    gold = (Relationship("李某", "王某"), Relationship("张某", "王某"))
    predicted = (Relationship("李某", "王某"), Relationship("王某", "张某"), Relationship("张某", "李某"))
    score = evaluate([gold_case(0, [Judgment()] * 4, gold)], [answer_to(0, [Judgment()] * 4, predicted)])
    expected = {"defendants": 4, "accuracy": 1 / 4, "macro_precision": 1 / 3, "macro_recall": 1 / 2, "macro_f1": 0.4}
    assert score["relationships"] == pytest.approx(expected)


def test_error_in_months_invents_no_lengths():
    gold = [Term("imprisonment", 24), Term("none", 0), Term("detention", 4), Term("life", None), Term("detention", 5)]
    answers = [Term("imprisonment", 14), Term("detention", 2), gold[2], gold[0], TermOfClass(stated_class=9)]
    gold, answers = ([Judgment(term=term) for term in terms] for terms in (gold, answers))
    scores = evaluate([gold_case(0, gold)], [answer_to(0, answers)])
    assert scores["months"] == {"defendants": 3, "mean_error": 4, "median_error": 2}
    assert scores["term"]["accuracy"] == 3 / 5


@pytest.mark.parametrize(
    ("written", "term_class"),
    [
        ("有期徒刑一年零二个月", 6),
        ("有期徒刑二年六月，罚金", 5),
        ("有期徒刑十年", 2),
        ("有期徒刑二十二年", 0),
        ("拘役十个月", 7),
        ("有期徒刑一年又四个月", 7),
        ("有期徒刑两年", 10),
        ("拘役3个月", 10),
        ("有期徒刑六个月，决定执行有期徒刑三年", 9),
        ("有期徒刑三年，决定执行无期徒刑", 0),
        ("免予刑事处罚", None),
    ],
)
def test_authors_rule(written, term_class):
    assert authors_term_class(written) == term_class


def test_authors_rule_is_scored_only_on_multiljp():
    terms = {"有期徒刑两年": Term("imprisonment", 24), "拘役三个月": Term("detention", 3), "无罪": Term("none", 0)}
    case = Case(0, "事实", tuple(Defendant(text, Judgment(term=term), text) for text, term in terms.items()))
    perfect = Prediction(0, tuple(DefendantPrediction(one.name, one.judgment) for one in case.defendants))
    scores = evaluate([case], [perfect], multiljp=True)
    assert scores["term"]["accuracy"] == 1
    assert (scores["term_authors_rule"]["defendants"], scores["term_authors_rule"]["accuracy"]) == (2, 0.5)
    assert scores["term_rules"] == {"defendants": 3, "differ": 2, "scored_by_one": 1}
    assert "differ on 2 of 3 defendants" in " ".join(summary_sentences(scores))
    assert not {"term_authors_rule", "term_rules"} & evaluate([case], [perfect]).keys()


def test_signed_error_is_by_gold_charge_and_positive_when_too_heavy():
    def sentenced(charges, months):
        return Judgment(charges=charges, term=Term("imprisonment", months) if months else Term("life", None))

    gold = [
        sentenced((THEFT,), 12),
        sentenced((THEFT, FRAUD), 36),
        sentenced((THEFT,), None),
        sentenced(("抢劫罪",), 60),
    ]
    answers = [
        sentenced((FRAUD,), 24),
        sentenced((THEFT,), 6),
        sentenced((THEFT,), 240),
        Judgment(term=TermOfClass(stated_class=2)),
    ]
    scores = evaluate([gold_case(0, gold)], [answer_to(0, answers)])
    assert scores["term_by_charge"] == {
        THEFT: {"defendants": 3, "classes": pytest.approx((1 - 4 - 1) / 3), "months": (12 - 30) / 2},
        FRAUD: {"defendants": 1, "classes": -4, "months": -30},
        "抢劫罪": {"defendants": 1, "classes": 2},
    }
    assert list(detail_tables(scores))[-1].rows[:2] == [[THEFT, "3", "-1.33", "-9.0"], ["抢劫罪", "1", "+2.00", "-"]]


def test_ranges_confidences_and_what_was_read_are_reported():
    judgment = Judgment(charges=(THEFT,), term=Term("imprisonment", 18))  # Class 6.

    def prediction(case_id, lightest, heaviest, **about_the_case):
        confidences, term_range = {"charges": 0.75, "term": 0.5}, TermRange(lightest, heaviest, 0.8)
        answer = DefendantPrediction("王某", judgment, 0.4, confidences=confidences, term_range=term_range)
        return Prediction(case_id, (answer,), **about_the_case)

    predictions = [
        prediction(0, 6, 6, fact_read=1.0, unfamiliar=False),
        prediction(1, 9, 6, fact_read=0.5, unfamiliar=True),
        prediction(2, 5, 2),
        prediction("unknown", 10, 0, fact_read=0.1, unfamiliar=True),
    ]
    scores = evaluate([gold_case(index, [judgment]) for index in range(3)], predictions)
    assert scores["term_range"] == {"defendants": 3, "coverage": 2 / 3, "stated_coverage": 0.8, "mean_width": 3}
    assert scores["fact_read"] == {"cases": 2, "cut": 1, "mean": 0.75}
    assert list(summary_sentences(scores)) == [
        "Cases with every defendant's charges and term class right: 100.00% (3 cases, 3 defendants)",
        "Error in months: mean 0.0, median 0.0 (3 defendants)",
        "Term ranges: 66.67% coverage, stated as 80%; 3.0 classes wide on average (3 defendants)",
        "Unlawful terms, which the charges do not allow: 0 of 3",
        "Calibration error: 60.00 points, uncalibrated (3 defendants)",
        "Calibration error by kind: charges 25.00, term 50.00",
        "The model read 75.00% of a fact on average; 1 of 2 facts cut",
        "Unfamiliar to the model: 1 of 2 cases",
    ]


def test_tables_fit_80_columns_with_no_cell_wrapped(capsys, monkeypatch):
    monkeypatch.setattr("hrn_jax.console.results.width", 80)
    cases = random_cases(400)
    scores = evaluate(cases, noisy_predictions(cases), multiljp=True)
    print_scores(scores)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    defendants, *metrics = scores["term_authors_rule"].values()
    assert ["term,", "authors'", "rule", f"{defendants:,}", *(f"{100 * value:.2f}" for value in metrics)] in rows
    assert [len(row) for row in rows if row[:1] == ["1000-1999"]] == [7]


@pytest.mark.parametrize("cases", [[], [gold_case(0, [Judgment()])]])
def test_nothing_to_score_is_said(cases, capsys):
    print_scores(evaluate(cases, [answer_to(0, [charged(THEFT)])]))
    assert "Nothing could be scored" in capsys.readouterr().out


def test_a_stored_models_old_spelling_of_a_charge_is_right():
    case = Case(0, "王某", (Defendant("王某", Judgment(charges=("掩饰、隐瞒犯罪所得罪",))),))
    prediction = Prediction(0, (DefendantPrediction("王某", Judgment(charges=("掩饰隐瞒犯罪所得罪",))),))
    assert evaluate([case], [prediction])["charges"]["accuracy"] == 1
