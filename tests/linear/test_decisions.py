"""From scores to a judgment, for every family."""

import itertools
import json

import numpy as np
import pytest
from scipy.special import expit

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.models.decisions import Candidates, choose_by_sigmoids, choose_by_softmax, find_candidates


def test_label_sets_match_an_exhaustive_search():
    random = np.random.default_rng(0)
    for size in random.integers(1, 8, 100):
        logits, names = random.normal(-1, 3, size), "abcdefg"[:size]
        sets = [chosen for chosen in itertools.product((False, True), repeat=size) if any(chosen)]
        chances = np.array([np.where(chosen, expit(logits), expit(-logits)).prod() for chosen in sets])
        order = np.argsort(-chances)[:8]
        found = choose_by_sigmoids("charges", names, logits).alternatives["charges"]
        assert [one.answer for one in found] == [tuple(itertools.compress(names, sets[index])) for index in order]
        assert [one.probability for one in found] == pytest.approx(chances[order] / chances.sum())
        assert found[0].answer == (tuple(itertools.compress(names, logits > 0)) or (names[logits.argmax()],))


def test_very_low_scores_still_give_probabilities():
    found = choose_by_sigmoids("charges", "ab", np.float32([-900, -900 + np.log(3)])).alternatives["charges"]
    assert [one.probability for one in found] == pytest.approx([0.75, 0.25, 0], abs=1e-4)


def test_a_softmax_ranks_single_answers():
    choice = choose_by_softmax(Candidates.of("charges", [("a",), ("b",), ("c",)]), np.log([0.2, 0.5, 0.3]))
    answers, probabilities = zip(*choice.alternatives["charges"], strict=True)
    assert (choice.labels, answers) == ({"charges": ("b",)}, (("b",), ("c",), ("a",)))
    assert (choice.probability, *probabilities) == pytest.approx([0.5, 0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({("a",): 0.9, ("b",): 0.1}, [0.3, 0.1, 0.6]),  # The roots of 0.2 × 0.9 and of 0.2 × 0.1 are as 3 to 1.
        ({("z",): 1.0}, [0.2, 0.2, 0.6]),
    ],
)
def test_a_prior_abstains_on_an_answer_that_it_does_not_know(known, expected):
    candidates = Candidates.of("charges", [("a",), ("b",), ("c",)])
    (prior,) = candidates.aligned(list(known), np.log([list(known.values())]))
    assert candidates.pooled(np.array([0.2, 0.2, 0.6]), prior, 0.5) == pytest.approx(expected)


def test_charges_that_training_never_saw_with_an_article_take_the_laws():
    judgments = [Judgment(articles=("264",), charges=("盗窃罪",)), Judgment(charges=("诈骗罪",))]
    case = Case(0, "", tuple(Defendant("王某", judgment) for judgment in judgments))
    found = find_candidates([case], ["articles", "charges"])["offence"]
    stored = Candidates.from_json(json.loads(json.dumps(found.to_json())))
    choice = stored.choice(np.array([0.9, 0.1]), best=0)
    assert choice.labels == {"articles": ("266",), "charges": ("诈骗罪",)}
    assert [one.answer for one in choice.alternatives["articles"]] == [("266",), ("264",)]
