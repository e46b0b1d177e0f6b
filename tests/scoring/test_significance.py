import numpy as np
import pytest
from scipy import stats

from hrn_jax.scoring.evaluation import evaluate
from hrn_jax.scoring.matching import match
from hrn_jax.scoring.metrics import paired_bootstrap, tally
from tests.scoring.samples import answer_to, charged, gold_case, noisy_predictions, random_cases


def system(right, defendants=1):
    """Right or wrong about all of a case's defendants at once."""
    cases = [gold_case(index, [charged("盗窃罪")] * defendants) for index in range(len(right))]
    answers = [answer_to(i, [charged("盗窃罪" if one else "诈骗罪")] * defendants) for i, one in enumerate(right)]
    return [tally(match(cases, answers), "charges")]


def test_agrees_with_a_paired_t_test_and_counts_cases_not_defendants():
    first, second = np.random.default_rng(0).random((2, 400)) < [[0.65], [0.55]]
    expected = stats.ttest_rel(first.astype(float), second.astype(float)).pvalue
    assert 0.02 < expected < 0.6
    difference = paired_bootstrap(system(first), system(second))["accuracy"]
    assert difference.value == pytest.approx(first.mean() - second.mean())
    assert difference.p == pytest.approx(expected, abs=0.04)
    assert paired_bootstrap(system(first, 6), system(second, 6))["accuracy"] == pytest.approx(difference)


def test_a_system_does_not_differ_from_itself():
    right = [True, False] * 20
    assert set(paired_bootstrap(system(right), system(right) * 3).values()) == {(0, 1)}


def test_too_few_cases_give_no_p_value():
    assert paired_bootstrap(system([True] * 3), system([False] * 3))["accuracy"] == (1, None)


def test_seeds_are_averaged():
    cases = random_cases(60)
    runs = [noisy_predictions(cases, right, seed) for seed, right in enumerate((0.9, 0.8, 0.3), 1)]
    f1 = [evaluate(cases, run)["term"]["macro_f1"] for run in runs]
    tallies = [tally(match(cases, run), "term") for run in runs]
    difference = paired_bootstrap(tallies[:2], tallies[2:])["macro_f1"]
    assert difference.value == pytest.approx((f1[0] + f1[1]) / 2 - f1[2])
    assert 0 < difference.p < 0.01
