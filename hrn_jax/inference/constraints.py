"""Holds any model's answers to what is already known: the labels that the user gave, and the terms that the law allows.

Both are applied to a raw prediction, before it is calibrated.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.labels import article_order
from hrn_jax.cases.prediction import (
    Alternative,
    Ceiling,
    DefendantPrediction,
    Prediction,
    TermOfClass,
    months_of_class,
)
from hrn_jax.cases.terms import Term
from hrn_jax.law.limits import Limits, limits_of
from hrn_jax.law.quantities import Quantities, read_quantities
from hrn_jax.law.ranges import statutory_range
from hrn_jax.law.statute import find_charge


def with_given_labels(case: Case, raw: Prediction, given: Collection[str]) -> Prediction:
    """Puts the case's own labels of the `given` kinds in place of the model's, for each defendant who has them."""
    pairs = zip(case.defendants, raw.defendants, strict=True)
    defendants = (_with_given_labels(known.judgment, answer, given) for known, answer in pairs)
    return dataclasses.replace(raw, defendants=tuple(defendants))


def _with_given_labels(known: Judgment, raw: DefendantPrediction, given: Collection[str]) -> DefendantPrediction:
    labels: dict[str, Any] = {kind: getattr(known, kind) for kind in given if getattr(known, kind) is not None}
    if raw.no_judgment or not labels:
        return raw
    kinds, confidence = tuple(labels), raw.confidence
    if "charges" in labels:
        if raw.judgment.articles is not None:
            labels["articles"] = _articles_of(labels["charges"], raw.judgment)
        if raw.judgment.term is None:
            confidence = None  # Nothing of the outcome was predicted.
        elif "term" in raw.alternatives:
            confidence = raw.alternatives["term"][0].probability

    def overridden(chain: Judgment) -> Judgment:
        return dataclasses.replace(chain, **{kind: labels[kind] for kind in labels if getattr(chain, kind) is not None})

    return dataclasses.replace(
        raw,
        judgment=dataclasses.replace(raw.judgment, **labels),
        given=kinds,
        confidence=confidence,
        alternatives={kind: ranked for kind, ranked in raw.alternatives.items() if kind not in labels},
        chains={name: overridden(chain) for name, chain in raw.chains.items()},
    )


def _articles_of(charges: Sequence[str], own: Judgment) -> tuple[str, ...] | None:
    """The articles that define the charges. For a charge outside the table, the model's if it found the same."""
    found = [charge for charge in map(find_charge, charges) if charge]
    if len(found) < len(charges) and set(charges) == set(own.charges or ()):
        return own.articles
    return tuple(sorted({charge.articles[0] for charge in found}, key=article_order))


def made_lawful(case: Case, raw: Prediction) -> Prediction:
    """Takes away every term that a defendant's charges do not allow, and adds their statutory range."""
    pairs = zip(map(_with_lawful_terms, raw.defendants), read_quantities(case), strict=True)
    return dataclasses.replace(raw, defendants=tuple(_with_statutory_range(*pair) for pair in pairs))


def _with_lawful_terms(raw: DefendantPrediction) -> DefendantPrediction:
    if (term := raw.judgment.term) is None:
        return raw
    limits = limits_of(raw.judgment.charges or ())
    ranked = raw.alternatives.get("term", ())
    alternatives = {kind: others for kind, others in raw.alternatives.items() if kind != "term"}
    confidence = raw.confidence
    nearest = _nearest(term, limits)
    if lawful := _renormalized(ranked, limits):
        alternatives["term"] = lawful
        if (term_class := lawful[0].answer) != nearest.term_class:
            assert isinstance(term_class, int)
            nearest = _like(term, _longest_of_class(term_class, limits))
        if confidence is not None and ranked[0].probability > 0:  # The term's probability is one factor of it.
            confidence = min(confidence * (lawful[0].probability / ranked[0].probability), 1.0)
    elif confidence is not None and nearest.term_class != term.term_class:
        confidence = min(confidence, 1 - confidence)  # The model preferred another answer to this one.
    return dataclasses.replace(
        raw,
        judgment=dataclasses.replace(raw.judgment, term=nearest),
        confidence=confidence,
        alternatives=alternatives,
        chains={name: _lawful_chain(chain, limits) for name, chain in raw.chains.items()},
    )


def _renormalized(ranked: Sequence[Alternative], limits: Limits) -> tuple[Alternative, ...]:
    """The lawful term classes in their old order, sharing all of the probability. Empty if they had none."""
    lawful = tuple(one for one in ranked if one.answer in limits.term_classes)
    if len(lawful) == len(ranked):
        return lawful
    total = sum(one.probability for one in lawful)
    return tuple(Alternative(one.answer, one.probability / total) for one in lawful) if total > 0 else ()


def _longest_of_class(term_class: int, limits: Limits) -> Term:
    """Each class ends at a round length, such as three years, which courts choose far more often than the rest."""
    end = months_of_class(term_class)[-1]
    kinds = (kind for kind in ("imprisonment", "detention", "surveillance") if kind in limits.longest)
    terms = [Term("none", 0), Term("life", None), *(Term(kind, min(end, limits.longest[kind])) for kind in kinds)]
    return next(term for term in terms if term.term_class == term_class and limits.allows(term))


def _nearest(term: Term, limits: Limits) -> Term:
    return _like(term, limits.nearest(term))


def _like(own: Term, term: Term) -> Term:
    """A model that knows terms only by their class is not made to name a kind of penalty."""
    return TermOfClass(stated_class=term.term_class, months=term.months) if isinstance(own, TermOfClass) else term


def _lawful_chain(chain: Judgment, final: Limits) -> Judgment:
    """A chain's term must suit its own charges and the final ones. It is left out where no term suits both."""
    if chain.term is None:
        return chain
    term = _nearest(chain.term, final)
    if chain.charges:
        term = _nearest(term, limits_of(chain.charges))
    return dataclasses.replace(chain, term=term if final.allows(term) else None)


def _with_statutory_range(raw: DefendantPrediction, quantities: Quantities) -> DefendantPrediction:
    """The statutory range always reaches the predicted term. The term's runners-up end where it does."""
    judgment = raw.judgment
    if not judgment.charges:
        return raw
    law = statutory_range(judgment.charges, judgment.circumstances or (), quantities, judgment.term)
    ceiling, alternatives = Ceiling(law.max_months, law.life, law.death), dict(raw.alternatives)
    if "term" in alternatives:
        first, *others = alternatives["term"]
        alternatives["term"] = first, *(one for one in others if one.answer in ceiling.term_classes)
    return dataclasses.replace(raw, statutory_range=law, ceiling=ceiling, alternatives=alternatives)
