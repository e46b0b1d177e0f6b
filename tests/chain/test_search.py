"""Searching a trie of candidates, against the plain product over each spelling; and choosing among them."""

import itertools
import math
import random

import numpy as np
import pytest
from scipy import special

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.terms import Term
from hrn_jax.models.decisions import Candidates, find_candidates
from hrn_jax.models.hrn.search import Search, Trie

HEAD, PREFIX = np.arange(1, 7), (0, 5, 5)


def model(path, sharpness):
    """Logits that depend on all the tokens so far."""
    return np.random.default_rng(path).normal(0, sharpness, len(HEAD))


def searched(spellings, prior, sharpness):
    search, passes = Search(Trie(spellings), prior, HEAD), 0
    while tree := search.next_tree(PREFIX):
        # What each token sees, read from the tree as the device does.
        seen = [[j for j in range(i + 1) if i < tree.ends[j]] for i in tree.logit_positions]
        assert all([tree.positions[j] for j in path] == list(range(len(path))) for path in seen)
        search.update(np.array([model([tree.tokens[j] for j in path], sharpness) for path in seen]))
        passes += 1
    return search.probabilities(), passes


def exact(spellings, sharpness):
    def step(spelling, depth):
        allowed = sorted({other[depth] for other in spellings if other[:depth] == spelling[:depth]})
        scores = model([*PREFIX, *spelling[:depth]], sharpness)[np.array(allowed) - 1]
        return special.softmax(scores)[allowed.index(spelling[depth])]

    return np.array([math.prod(step(spelling, depth) for depth in range(len(spelling))) for spelling in spellings])


def some_spellings(chance, count):
    return sorted({(*chance.choices(range(2, 7), k=chance.randint(1, 4)), 1) for _ in range(count)})


@pytest.mark.parametrize("seed", range(20))
def test_a_small_trie_gets_its_exact_probabilities(seed):
    spellings = some_spellings(random.Random(seed), 1 + seed % 8)
    found, passes = searched(spellings, np.full(len(spellings), 1 / len(spellings)), 2)
    np.testing.assert_allclose(found, exact(spellings, 2), atol=1e-9)
    assert passes == (len(spellings) > 1)


def test_a_large_trie_gets_its_likeliest_answer_in_a_few_passes_despite_the_prior():
    hits = 0
    for seed in range(20):
        spellings = some_spellings(random.Random(seed), 300)
        found, passes = searched(spellings, np.random.default_rng(seed).dirichlet(np.ones(len(spellings))), 3)
        expected = exact(spellings, 3)
        assert passes <= 3 and np.abs(found - expected).sum() / 2 < 0.1
        hits += found.argmax() == expected.argmax()
    assert hits >= 19


def test_equal_spellings_and_a_missing_label_keep_the_priors_shares():
    found, _ = searched([(2, 1), (2, 1), (3, 1), (99, 1)], np.array([0.1, 0.3, 0.4, 0.2]), 2)
    first, second = 0.8 * exact([(2, 1), (3, 1)], 2)
    np.testing.assert_allclose(found, [first / 4, first * 3 / 4, second, 0.2])


def cases_with(*judgments):
    return [Case(0, "", tuple(Defendant(str(number), one) for number, one in enumerate(judgments)))]


def test_the_likeliest_class_wins_over_the_likeliest_term():
    terms = [Term("imprisonment", months) for months in (12, 14, 18, 20)] + [Term("life", None)]
    candidates = find_candidates(cases_with(*(Judgment(term=term) for term in reversed(terms))), ["term"])["term"]
    probabilities = np.array([0.35, 0.1, 0.25, 0.2, 0.1])
    best = candidates.best(probabilities)
    assert candidates.fields(best) == {"term": Term("imprisonment", 18)}
    assert candidates.chance_right(probabilities, best) == pytest.approx(0.55)
    assert candidates.alternatives(probabilities, best)["term"] == ((6, pytest.approx(0.55)), (7, 0.35), (0, 0.1))


def test_charges_take_only_articles_that_they_had():
    theft, fraud = ("盗窃罪",), ("诈骗罪",)
    judgments = [Judgment(None, ("264",), theft), Judgment(None, ("266",), fraud), Judgment(None, None, theft)]
    judgments += [Judgment(None, None, fraud + theft), Judgment(None, None, ("赌博罪",)), Judgment(None, ("1",), None)]
    candidates = find_candidates(cases_with(*judgments), ["articles", "charges"])["offence"]
    assert dict(zip(candidates.rows, candidates.counts, strict=True)) == {
        (("264",), theft): 2,
        (("266",), fraud): 1,
        (("264", "266"), theft + fraud): 1,
        ((), ("赌博罪",)): 1,
    }
    assert Candidates.from_json(candidates.to_json()) == candidates


@pytest.mark.parametrize(("weight", "seed"), [*itertools.product([0, 0.3, 1], range(3))])
def test_pooling_is_a_weighted_geometric_mean_over_the_scored_answers(weight, seed):
    rows = ((("1",), ("甲",)), (("2",), ("甲",)), (("3",), ("乙",)))
    random = np.random.default_rng(seed)
    ours, theirs = random.dirichlet(np.ones(3)), random.dirichlet(np.ones(2))
    candidates = Candidates(("articles", "charges"), rows, (1, 1, 1))
    (opinion,) = candidates.aligned([("乙",), ("丙",), ("甲",)], np.log([[theirs[1], 0.5, theirs[0]]]))
    pooled = candidates.pooled(ours, opinion, weight)
    expected = np.array([ours[:2].sum(), ours[2]]) ** (1 - weight) * theirs**weight
    np.testing.assert_allclose([pooled[:2].sum(), pooled[2]], expected / expected.sum())
    assert pooled[0] / pooled[1] == pytest.approx(ours[0] / ours[1])
