import dataclasses
import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import calibration_curve

from hrn_jax.cases.case import Judgment
from hrn_jax.cases.prediction import Alternative, Ceiling, DefendantPrediction, Prediction, TermRange
from hrn_jax.cases.terms import Term
from hrn_jax.scoring.calibration import Calibration, finished, fit_calibration, fit_tail, term_range
from hrn_jax.scoring.evaluation import evaluate
from tests.scoring.samples import answer_to, charged, gold_case, noisy_predictions, random_cases, weighed_predictions

GOLD = Judgment(charges=("盗窃罪",), term=Term("detention", 3))
SAME_CLASS = dataclasses.replace(GOLD, term=Term("detention", 5))
OTHER_CLASS = dataclasses.replace(GOLD, term=Term("imprisonment", 7))


def validation_set(confidences, right, calibrated=False):
    answers = [
        DefendantPrediction("王某", SAME_CLASS if is_right else OTHER_CLASS, float(confidence))
        for confidence, is_right in zip(confidences, right, strict=True)
    ]
    cases = [gold_case(index, [GOLD]) for index in range(len(answers))]
    return cases, [Prediction(index, (answer,), calibrated=calibrated) for index, answer in enumerate(answers)]


def test_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1, 3, 4000)
    calibration = fit_calibration(*validation_set(expit(log_odds), rng.random(4000) < expit(0.5 * log_odds + 1)))
    assert (calibration.slope, calibration.intercept) == pytest.approx((0.5, 1), abs=0.08)
    assert calibration.apply(0.5) == pytest.approx(expit(1), abs=0.02)
    assert Calibration.from_json(json.loads(json.dumps(calibration.to_json()))) == calibration


@pytest.mark.parametrize(
    ("confidences", "right"),
    [
        ([0.3] * 30, [True] * 30),
        ([1.0] * 30, [True] * 30),
        ([0.0] * 30, [False] * 30),
        ([0.9, 0.99, 1.0] * 10, [False] * 30),
        ([0.1, 0.2, 0.8, 0.9] * 9, [False, False, True, True] * 9),
        ([0.1, 0.2, 0.8, 0.9] * 9, [True, True, False, False] * 9),
    ],
)
def test_awkward_sets_give_a_rising_curve_near_their_accuracy(confidences, right):
    calibration = fit_calibration(*validation_set(confidences, right))
    curve = [calibration.apply(raw) for raw in (0, 1e-9, 0.1, 0.5, 0.9, 1)]
    assert np.all(np.diff(curve) > 0) and curve[0] >= 0 and curve[-1] <= 1
    mean = np.mean([calibration.apply(raw) for raw in confidences])
    assert mean == pytest.approx((sum(right) + 1) / (len(right) + 2), abs=0.01)


def test_too_little_to_fit():
    cases, predictions = validation_set([0.5] * 30, [True] * 30)
    assert fit_calibration(cases, predictions) is not None
    assert fit_calibration(cases[:29], predictions) is None
    assert fit_calibration([], []) is None
    assert fit_calibration(cases, [answer_to(case.id, [GOLD]) for case in cases]) is None
    assert fit_calibration([gold_case(case.id, [charged("盗窃罪")]) for case in cases], predictions) is None
    assert fit_calibration(*validation_set([float("nan")] * 30, [True] * 30)) is None
    crowded = random_cases(15)  # Many defendants do not make up for few cases.
    assert sum(len(case.defendants) for case in crowded) > 30
    assert fit_calibration(crowded, noisy_predictions(crowded)) is None


@pytest.mark.parametrize("calibrated", [False, True])
def test_calibration_error_matches_scikit_learn(calibrated):
    rng = np.random.default_rng(1)
    confidences = np.append(rng.random(300), 1.0)
    right = rng.random(301) < confidences**2
    accuracy, claimed = calibration_curve(right, confidences, n_bins=10)
    expected = np.average(abs(accuracy - claimed), weights=np.histogram(confidences, 10, (0, 1))[0])
    scores = evaluate(*validation_set(confidences, right, calibrated))["calibration"]
    assert (scores["error"], scores["defendants"], scores["calibrated"]) == (pytest.approx(expected), 301, calibrated)


def test_a_model_with_no_alternatives_gets_only_its_confidence_calibrated():
    cases = random_cases(40)
    raw = noisy_predictions(cases)
    calibration = fit_calibration(cases, raw)
    assert (calibration.kinds, calibration.term_tail) == ({}, None)
    assert finished(raw[0], None) == raw[0]
    expected = tuple(
        dataclasses.replace(one, confidence=calibration.apply(one.confidence)) for one in raw[0].defendants
    )
    assert finished(raw[0], calibration) == dataclasses.replace(raw[0], defendants=expected, calibrated=True)


@pytest.mark.parametrize("sharpness", [0.5, 1, 4, 30])
def test_confidences_and_ranges_hold_on_other_cases(sharpness):
    calibration = fit_calibration(*weighed_predictions(1500, sharpness, seed=0))
    assert Calibration.from_json(json.loads(json.dumps(calibration.to_json()))) == calibration
    cases, raw = weighed_predictions(1000, sharpness, seed=1)
    answers = [finished(prediction, calibration).defendants[0] for prediction in raw]
    truths = [case.defendants[0].judgment for case in cases]
    for kind, label in (("charges", lambda one: one.charges), ("term", lambda one: one.term.term_class)):
        accuracy = np.mean(
            [label(answer.judgment) == label(truth) for answer, truth in zip(answers, truths, strict=True)]
        )
        assert np.mean([answer.confidences[kind] for answer in answers]) == pytest.approx(accuracy, abs=0.05)
    runs = [range(answer.term_range.heaviest_class, answer.term_range.lightest_class + 1) for answer in answers]
    held = [truth.term.term_class in run for truth, run in zip(truths, runs, strict=True)]
    assert np.mean(held) == pytest.approx(0.8, abs=0.04)
    for answer, run in zip(answers, runs, strict=True):
        assert answer.judgment.term.term_class in run and answer.confidence <= min(answer.confidences.values())
        for kind, weighed in answer.alternatives.items():
            probabilities = [one.probability for one in weighed]
            assert len(weighed) == 4 and probabilities[0] == answer.confidences[kind]
            assert probabilities == sorted(probabilities, reverse=True) and sum(probabilities) <= 1 + 1e-9


def test_without_a_calibration_probabilities_stay_raw_and_there_is_no_range():
    _, (raw,) = weighed_predictions(1, 1, seed=0)
    prediction = finished(raw, None)
    (before,), (after,) = raw.defendants, prediction.defendants
    assert (prediction.calibrated, after.term_range, after.confidence) == (False, None, before.confidence)
    assert after.alternatives["term"] == before.alternatives["term"][:4]
    assert after.confidences == {kind: weighed[0].probability for kind, weighed in before.alternatives.items()}


def test_a_range_is_the_narrowest_run_that_is_likely_enough():
    rng = np.random.default_rng(0)
    for _ in range(200):
        probabilities, tail = rng.dirichlet(np.full(11, 0.4)), rng.uniform(0.01, 0.6)
        weighed = [Alternative(int(index), probabilities[index]) for index in np.argsort(-probabilities)]
        answer = weighed[0].answer
        runs = [
            (end - start, -probabilities[start:end].sum(), start)
            for start in range(answer + 1)
            for end in range(answer + 1, 12)
        ]
        width, _, start = min(run for run in runs if -run[1] >= 1 - tail)
        assert term_range(weighed, tail, Ceiling()) == TermRange(start + width - 1, start, 0.8)


def test_rounding_does_not_widen_the_range_of_the_defendant_who_set_the_tail():
    def weighed(probability):
        return [Alternative(5, probability), Alternative(6, 1 - probability)]

    tail = fit_tail([weighed(0.6)] * 30, [5] * 30, [Ceiling()] * 30)
    assert term_range(weighed(0.6 - 1e-7), tail, Ceiling()) == TermRange(5, 5, 0.8)
    assert term_range(weighed(0.6 - 1e-5), tail, Ceiling()) == TermRange(6, 5, 0.8)


def test_a_range_grows_past_the_classes_that_a_model_can_give():
    certain = [Alternative(5, 1.0)]
    assert term_range(certain, fit_tail([certain] * 30, [4, 5, 6] * 10, [Ceiling()] * 30), Ceiling()) == TermRange(
        6, 4, 0.8
    )


def test_a_range_stops_at_the_ceiling_and_makes_up_for_it_below():
    certain, three_years = [Alternative(5, 1.0)], Ceiling(36, False, False)
    tail = fit_tail([certain] * 100, [4] * 10 + [5] * 60 + [6] * 10 + [7] * 15 + [8] * 5, [three_years] * 100)
    assert term_range(certain, tail, three_years) == TermRange(7, 5, 0.8)
    hopeless = fit_tail([certain] * 30, [4] * 30, [three_years] * 30)
    assert term_range(certain, hopeless, three_years) == TermRange(10, 5, 0.8)
