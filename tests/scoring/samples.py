"""Seeded random cases, and the answers of a system that is right some of the time."""

import dataclasses
import random

import numpy as np

from hrn_jax.cases.case import CIRCUMSTANCES, Case, Defendant, Judgment, Relationship
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction
from hrn_jax.cases.terms import LONGEST_OF_EACH_CLASS, Term

NAMES = ("王某", "李某", "张某", "赵某", "陈某", "刘某")
ARTICLES = ("264", "266", "234", "293", "133")  # The last of each is outside MultiLJP's list.
CHARGES = ("盗窃罪", "诈骗罪", "故意伤害罪", "寻衅滋事罪", "交通肇事罪")
TERMS = (
    *(Term("imprisonment", months) for months in (8, 12, 18, 24, 30, 48, 72, 100, 180)),
    *(Term("detention", 3), Term("life", None), Term("none", 0)),
)


def random_judgment(rng):
    circumstances = tuple(rng.sample(CIRCUMSTANCES, rng.randint(0, 2)))
    articles, charges = (tuple(rng.sample(labels, rng.choice([1, 1, 2]))) for labels in (ARTICLES, CHARGES))
    return Judgment(circumstances, articles, charges, rng.choice(TERMS))


def random_cases(count, seed=0, repeats=40):
    rng = random.Random(seed)

    def case(index):
        names = NAMES[: rng.randint(1, len(NAMES))]
        judgments = [random_judgment(rng) for _ in names]
        defendants = tuple(Defendant(name, one, one.term.text) for name, one in zip(names, judgments, strict=True))
        sentences = [f"被告人{name}于当晚到达现场，取走财物后离开。" for name in names]
        fact = "".join(sentences) * rng.randint(1, repeats)
        return Case(f"case-{index}", fact, defendants, tuple(Relationship(name, names[0]) for name in names[2:]))

    return [case(index) for index in range(count)]


def noisy_predictions(cases, right=0.7, seed=1):
    rng = random.Random(seed)

    def noisy(gold):
        wrong = {kind: label for kind, label in vars(random_judgment(rng)).items() if rng.random() > right}
        return dataclasses.replace(gold, **wrong)

    def answer(defendant):
        judgment = noisy(defendant.judgment)
        answers = {"forward": judgment, "backward": noisy(defendant.judgment)}
        chains = {name: dataclasses.replace(own, circumstances=None) for name, own in answers.items()}
        return DefendantPrediction(defendant.name, judgment, rng.random(), "forward", chains)

    def relationships(case):
        return tuple(pair if rng.random() < right else Relationship(*pair[::-1]) for pair in case.relationships)

    return [Prediction(case.id, tuple(map(answer, case.defendants)), relationships(case), 1.0) for case in cases]


def weighed_predictions(count, sharpness, seed):
    """Cases, and the raw predictions of a model that knows their true odds but raises them to a power."""
    rng = np.random.default_rng(seed)
    terms = [Term("life", None), *(Term("imprisonment", months) for months in LONGEST_OF_EACH_CLASS[::-1])]

    def draw(odds):
        stated = odds**sharpness / (odds**sharpness).sum()
        return rng.choice(len(odds), p=odds / odds.sum()), [(int(i), float(stated[i])) for i in np.argsort(-stated)]

    def case_and_prediction(index):
        charge, charges = draw(rng.dirichlet(np.ones(len(CHARGES))))
        term, classes = draw(np.exp(-abs(np.arange(11) - rng.uniform(0, 10)) / rng.uniform(0.5, 2)))
        alternatives = {
            "charges": tuple(Alternative((CHARGES[i],), probability) for i, probability in charges),
            "term": tuple(Alternative(*one) for one in classes),
        }
        judgment = Judgment(charges=alternatives["charges"][0].answer, term=terms[classes[0][0]])
        answer = DefendantPrediction(NAMES[0], judgment, charges[0][1] * classes[0][1], alternatives=alternatives)
        return gold_case(index, [Judgment(charges=(CHARGES[charge],), term=terms[term])]), Prediction(index, (answer,))

    cases, predictions = zip(*map(case_and_prediction, range(count)), strict=True)
    return list(cases), list(predictions)


def gold_case(case_id, judgments, relationships=None, fact="事实"):
    return Case(case_id, fact, tuple(map(Defendant, NAMES, judgments)), relationships)


def answer_to(case_id, judgments, relationships=None):
    return Prediction(case_id, tuple(map(DefendantPrediction, NAMES, judgments)), relationships)


def charged(*charges):
    return Judgment(charges=charges)
