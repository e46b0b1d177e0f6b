import dataclasses
import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import calibration_curve

from hrn_jax.cases.case import Judgment
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.cases.terms import Term
from hrn_jax.scoring.calibration import Calibration, fit_calibration
from hrn_jax.scoring.evaluation import evaluate
from tests.scoring.samples import charged, gold_case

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
    assert Calibration(**json.loads(json.dumps(dataclasses.asdict(calibration)))) == calibration


@pytest.mark.parametrize(
    ("confidences", "right"),
    [
        ([0.3], [True]),
        ([1.0] * 30, [True] * 30),
        ([0.0] * 30, [False] * 30),
        ([0.9, 0.99, 1.0], [False] * 3),
        ([0.1, 0.2, 0.8, 0.9], [False, False, True, True]),
        ([0.1, 0.2, 0.8, 0.9] * 9, [True, True, False, False] * 9),
    ],
)
def test_awkward_sets_give_a_rising_curve_near_their_accuracy(confidences, right):
    calibration = fit_calibration(*validation_set(confidences, right))
    curve = [calibration.apply(raw) for raw in (0, 1e-9, 0.1, 0.5, 0.9, 1)]
    assert np.all(np.diff(curve) > 0) and curve[0] >= 0 and curve[-1] <= 1
    mean = np.mean([calibration.apply(raw) for raw in confidences])
    assert mean == pytest.approx((sum(right) + 1) / (len(right) + 2), abs=0.01)


def test_nothing_to_fit():
    cases, predictions = validation_set([0.5], [True])
    assert fit_calibration([], []) is None
    assert fit_calibration(cases, [Prediction(0, (DefendantPrediction("王某", GOLD),))]) is None
    assert fit_calibration([gold_case(0, [charged("盗窃罪")])], predictions) is None
    assert fit_calibration(*validation_set([float("nan")], [True])) is None


@pytest.mark.parametrize("calibrated", [False, True])
def test_calibration_error_matches_scikit_learn(calibrated):
    rng = np.random.default_rng(1)
    confidences = np.append(rng.random(300), 1.0)
    right = rng.random(301) < confidences**2
    accuracy, claimed = calibration_curve(right, confidences, n_bins=10)
    expected = np.average(abs(accuracy - claimed), weights=np.histogram(confidences, 10, (0, 1))[0])
    scores = evaluate(*validation_set(confidences, right, calibrated))["calibration"]
    assert (scores["error"], scores["defendants"], scores["calibrated"]) == (pytest.approx(expected), 301, calibrated)
