"""A stand-in model whose answers a test writes, behind the real predictor."""

import dataclasses
from collections.abc import Callable

from hrn_jax.cases.case import KINDS, Judgment
from hrn_jax.cases.prediction import NEVER_NAMED, Alternative, DefendantPrediction, Prediction
from hrn_jax.inference.predictor import Predictor


@dataclasses.dataclass
class Scripted:
    """Both the spec and the model. `answer(fact, name)` gives a defendant's raw answer."""

    answer: Callable
    family: str = "linear"
    dataset: str = "files"
    kinds: tuple = KINDS[1:]
    seen: list = dataclasses.field(default_factory=list)  # Each case that it was asked about, with the given kinds.

    def bind(self, params, precision):
        return self

    def predict(self, cases, *, explain, given=()):
        self.seen += [(case, set(given)) for case in cases]
        return [Prediction(case.id, tuple(self._defendant(case.fact, name) for name in case.names)) for case in cases]

    def _defendant(self, fact, name):
        if name not in fact:
            return DefendantPrediction(name, no_judgment=NEVER_NAMED)
        return dataclasses.replace(self.answer(fact, name), name=name)


def predictor_of(answer, calibration=None, **spec):
    script = answer if callable(answer) else lambda fact, name: answer
    return Predictor(Scripted(script, **spec), {}, "auto", calibration)


def ranked(probabilities):
    return tuple(Alternative(*pair) for pair in sorted(probabilities.items(), key=lambda pair: -pair[1]))


def answer_with(charges, term, classes=None, confidence=0.4, **fields):
    """By probability if it has `classes`, and greedy otherwise."""
    alternatives = {"charges": ranked({charges: 0.8}), "term": ranked(classes)} if classes else {}
    judgment = Judgment((), ("1",), charges, term)
    return DefendantPrediction("", judgment, confidence, alternatives=alternatives, **fields)
