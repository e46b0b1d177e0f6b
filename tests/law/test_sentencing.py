"""The sentencing stage gives lawful terms, learns from cases, and moves only in the directions that the law allows."""

import dataclasses
import itertools
import math
import random

import numpy as np
import pytest

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.cases.terms import Term
from hrn_jax.law.limits import limits_of
from hrn_jax.law.quantities import read_quantities
from hrn_jax.law.statute import all_charges
from hrn_jax.models import sentencing

COMMON = [name for name, charge in all_charges().items() if charge.cues]


def accused(charges, yuan, circumstances=(), *, grams=1, year=2018, case=0, opinion=(3, 0), given=False):
    fact = f"{year}年，王某窃得{yuan}元，税额{yuan}元，获利{yuan / 10:.0f}元，另有冰毒{grams}克。"
    (quantities,) = read_quantities(Case(case, fact, (Defendant("王某"),)))
    kinds = frozenset(["charges"] * given)
    return sentencing.Accused(tuple(charges), circumstances, quantities, np.array(opinion), case, given=kinds)


def fitted(count, months_of):
    """On thefts, with the terms that `months_of(yuan, circumstances)` gives."""
    chance, rows, terms = random.Random(0), [], []
    for case in range(count):
        yuan = round(10 ** chance.uniform(3, 6))
        circumstances = tuple(name for name in ("从犯", "自首", "累犯") if chance.random() < 0.3)
        rows.append(accused(["盗窃罪"], yuan, circumstances, case=case, opinion=(chance.gauss(3, 1), 0)))
        terms.append(Term("imprisonment", max(6, months_of(yuan, circumstances))))
    arrays = sentencing.fit(rows, rows, terms)
    assert {name: (array.shape, array.dtype) for name, array in arrays.items()} == sentencing.PARAM_SHAPES
    return sentencing.Sentencer(arrays)


@pytest.fixture(scope="module")
def untrained():
    return fitted(0, None)


@pytest.fixture(scope="module")
def misled():
    """Its cases teach the opposite of the law for the smaller amounts, and for every circumstance."""

    def months_of(yuan, circumstances):
        return round(6 + 20 * abs(math.log10(yuan) - 4.5)) + sum(-9 if name == "累犯" else 9 for name in circumstances)

    return fitted(200, months_of)


def months(sentencer, rows):
    answers = sentencer.predict([dataclasses.replace(row, case=case) for case, row in enumerate(rows)])
    return [math.inf if answer.term.months is None else answer.term.months for answer in answers]


def test_with_no_cases_it_follows_the_guidelines(untrained):
    small, middling, huge = months(untrained, [accused(["盗窃罪"], yuan) for yuan in (3000, 150_000, 30_000_000)])
    assert small <= 12
    assert 36 <= middling <= 120 <= huge
    (drunk,) = untrained.predict([accused(["危险驾驶罪"], 0)])
    assert drunk.term.kind == "detention"


def test_a_few_cases_move_it_towards_their_court(untrained):
    harsh = fitted(40, lambda yuan, _: 30 if yuan < 50_000 else 108)
    rows = [accused(["盗窃罪"], 5000)]
    assert months(untrained, rows)[0] <= 12
    assert 24 < months(harsh, rows)[0] <= 36


@pytest.mark.parametrize("stage", ["untrained", "misled"])
def test_amounts_and_circumstances_move_a_term_one_way_only(stage, request):
    sentencer, chance, rises = request.getfixturevalue(stage), random.Random(1), 0
    ladder = [("从犯", "自首"), ("自首",), ("坦白",), (), ("累犯",)]
    for charge in COMMON:
        charges = [charge, *chance.sample(COMMON, chance.choice((0, 0, 1)))]
        fixed = {"year": chance.choice((2009, 2018, 2024)), "given": chance.random() < 0.5}
        sizes = sorted(chance.uniform(0, 6) for _ in range(6))
        own = chance.choice(ladder)
        by_amount = [accused(charges, round(100 * 10**size), own, grams=round(4**size), **fixed) for size in sizes]
        yuan = round(10 ** chance.uniform(3, 7))
        for rows in (by_amount, [accused(charges, yuan, own, **fixed) for own in ladder]):
            terms = months(sentencer, rows)
            assert terms == sorted(terms), (charges, fixed)
            rises += sum(lighter < heavier for lighter, heavier in itertools.pairwise(terms))
    assert rises > len(COMMON) / 2  # A constant would be monotone too.


def test_every_answer_is_lawful_whatever_the_opinion(misled):
    chance = random.Random(2)
    names = [*all_charges(), "流氓罪"]
    rows = [
        accused(charges, 10 ** chance.randint(2, 9), grams=10 ** chance.randint(0, 3), opinion=(chance.gauss(3, 9), 0))
        for charges in [[], *([name] for name in names), *(chance.sample(names, 3) for _ in range(50))]
    ]
    for row, (term, by_class) in zip(rows, misled.predict(rows), strict=True):
        limits = limits_of(row.charges)
        assert limits.allows(term), row.charges
        assert set(np.flatnonzero(by_class)) <= limits.term_classes
        assert by_class.sum() == pytest.approx(1)
