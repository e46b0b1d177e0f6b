"""Cases unlike the training cases are marked, whatever the model says of them."""

import dataclasses

import numpy as np
import pytest

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction, TermRange
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.inference.familiarity import FEWEST_CASES_TO_FIT, Familiarity

TRAIN, VALID = list(synthetic_cases(300, "train")), list(synthetic_cases(100, "valid"))
SMUGGLING = Case(0, "被告人王某驾船绕关，将冻品三十吨运入境内，偷逃应缴税额。", (Defendant("王某"), Defendant("李某")))
CERTAIN = DefendantPrediction(
    "王某",
    Judgment(charges=("盗窃罪",)),
    confidence=0.9,
    term_range=TermRange(9, 5, 0.8),
    confidences={"charges": 0.99},
    alternatives={"charges": (Alternative(("盗窃罪",), 0.99), Alternative(("诈骗罪",), 0.01))},
)
PREDICTION = Prediction(0, (CERTAIN, DefendantPrediction("李某", no_judgment="Never named.")))


@pytest.fixture(scope="module")
def familiarity():
    return Familiarity.from_arrays(Familiarity.fit(TRAIN).to_arrays())


def test_few_cases_of_the_same_source_are_marked(familiarity):
    assert np.mean([familiarity.is_unfamiliar(case) for case in VALID]) <= 0.12


def test_an_unseen_crime_loses_its_confidence_and_keeps_its_answer(familiarity):
    found = familiarity.apply(SMUGGLING, PREDICTION)
    doubted, absent = found.defendants
    first, second = doubted.alternatives["charges"]
    assert (found.unfamiliar, doubted.term_range) == (True, None)
    assert (
        0 < second.probability < 0.01 < doubted.confidence < doubted.confidences["charges"] == first.probability < 0.5
    )
    assert (doubted.judgment, absent) == (CERTAIN.judgment, PREDICTION.defendants[1])


def test_a_familiar_case_keeps_its_probabilities(familiarity):
    assert familiarity.apply(TRAIN[0], PREDICTION) == dataclasses.replace(PREDICTION, unfamiliar=False)


def test_the_arrays_are_numbers_that_names_do_not_change(familiarity):
    def renamed(case):
        fact = case.fact
        for name in case.names:
            fact = fact.replace(name, name[0] + "大山")
        people = (Defendant(one.name[0] + "大山", one.judgment) for one in reversed(case.defendants))
        return Case(case.id, fact, tuple(people))

    arrays = Familiarity.fit(list(map(renamed, TRAIN))).to_arrays()
    np.testing.assert_equal(arrays, familiarity.to_arrays())
    assert {array.dtype.name for array in arrays.values()} == {"int32", "float32"}


@pytest.mark.parametrize("judgment", [Judgment(), Judgment(charges=("盗窃罪",))])
def test_one_charge_or_none_will_do(judgment):
    cases = [Case(0, case.fact, tuple(Defendant(name, judgment) for name in case.names)) for case in TRAIN]
    familiarity = Familiarity.fit(cases)
    assert familiarity.is_unfamiliar(SMUGGLING)
    assert np.mean([familiarity.is_unfamiliar(case) for case in VALID]) <= 0.12


def test_a_few_cases_cannot_show_what_is_usual():
    assert Familiarity.fit(TRAIN[: FEWEST_CASES_TO_FIT - 1]) is None
