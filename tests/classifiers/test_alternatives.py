import itertools

import numpy as np
import pytest
from scipy.special import expit

from hrn_jax.models.classifiers.alternatives import label_alternatives, term_alternatives


def test_label_sets_match_an_exhaustive_search():
    random = np.random.default_rng(0)
    for size in random.integers(1, 8, 100):
        logits, names = random.normal(-1, 3, size), "abcdefg"[:size]
        sets = [chosen for chosen in itertools.product((False, True), repeat=size) if any(chosen)]
        chances = np.array([np.where(chosen, expit(logits), expit(-logits)).prod() for chosen in sets])
        order = np.argsort(-chances)[:8]
        found = label_alternatives(logits, names, multi_label=True)
        assert [one.answer for one in found] == [tuple(itertools.compress(names, sets[index])) for index in order]
        assert [one.probability for one in found] == pytest.approx(chances[order] / chances.sum())
        assert found[0].answer == (tuple(itertools.compress(names, logits > 0)) or (names[logits.argmax()],))


def test_very_low_scores_still_give_probabilities():
    found = label_alternatives(np.float32([-900, -900 + np.log(3)]), "ab", multi_label=True)
    assert [one.probability for one in found] == pytest.approx([0.75, 0.25, 0], abs=1e-4)


def test_a_softmax_ranks_single_answers():
    logits = np.log([0.2, 0.5, 0.3])
    assert [one.answer for one in label_alternatives(logits, "abc", multi_label=False)] == [("b",), ("c",), ("a",)]
    assert dict(term_alternatives(logits)) == pytest.approx({1: 0.5, 2: 0.3, 0: 0.2})
