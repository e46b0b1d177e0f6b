"""How far predicted terms are from the court's, in which direction, and how well their ranges hold."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median
from typing import Any

from hrn_jax.cases.terms import Term
from hrn_jax.scoring.matching import Matching, Pair


def error_in_months(matching: Matching) -> dict[str, Any] | None:
    errors = [abs(error) for error in _months_too_many(matching.pairs)]
    if not errors:
        return None
    return {"defendants": len(errors), "mean_error": fmean(errors), "median_error": float(median(errors))}


def signed_errors_by_charge(matching: Matching) -> dict[str, Any]:
    """By gold charge, commonest first. A defendant counts under each of theirs. Above 0 is too heavy."""
    charged: dict[str, list[Pair]] = collections.defaultdict(list)
    for pair, _, _ in _both_terms(matching.pairs):
        for charge in pair.gold.get("charges", ()):
            charged[str(charge)].append(pair)
    charges = sorted(charged, key=lambda charge: (-len(charged[charge]), charge))
    return {charge: _signed_errors(charged[charge]) for charge in charges}


def range_scores(matching: Matching) -> dict[str, Any] | None:
    """Over the defendants who have a gold term and were given a range."""
    scored = [
        (term.term_class, pair.prediction.term_range)
        for pair in matching.pairs
        if (term := pair.defendant.judgment.term) and pair.prediction and pair.prediction.term_range
    ]
    if not scored:
        return None
    return {
        "defendants": len(scored),
        "coverage": fmean(truth in term_range.classes for truth, term_range in scored),
        "stated_coverage": round(fmean(term_range.coverage for _, term_range in scored), 6),
        "mean_width": fmean(len(term_range.classes) for _, term_range in scored),
    }


def _signed_errors(pairs: Sequence[Pair]) -> dict[str, Any]:
    # Classes count down as terms grow.
    classes = fmean(gold.term_class - predicted.term_class for _, gold, predicted in _both_terms(pairs))
    months = _months_too_many(pairs)
    return {"defendants": len(pairs), "classes": classes, **({"months": fmean(months)} if months else {})}


def _months_too_many(pairs: Iterable[Pair]) -> list[int]:
    """For the defendants with a length on both sides: life, death and a bare class have none."""
    return [
        predicted.months - gold.months
        for _, gold, predicted in _both_terms(pairs)
        if gold.months is not None and predicted.months is not None
    ]


def _both_terms(pairs: Iterable[Pair]) -> Iterator[tuple[Pair, Term, Term]]:
    for pair in pairs:
        if (gold := pair.defendant.judgment.term) and pair.prediction and (predicted := pair.prediction.judgment.term):
            yield pair, gold, predicted
