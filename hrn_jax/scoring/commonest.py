"""The score to beat: the commonest answer, given to every defendant."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.prediction import DefendantPrediction, Prediction, TermOfClass


def commonest_labels(cases: Iterable[Case]) -> dict[str, Any]:
    """The commonest set of articles, set of charges and term class, as JSON. A kind that no one has is left out."""
    counts: dict[str, collections.Counter[Any]] = collections.defaultdict(collections.Counter)
    for judgment in (defendant.judgment for case in cases for defendant in case.defendants):
        for kind, labels in (("articles", judgment.articles), ("charges", judgment.charges)):
            if labels:
                counts[kind][tuple(sorted(labels))] += 1
        if judgment.term:
            counts["term"][judgment.term.term_class] += 1
    # Sorted, so that a tie does not depend on the order of the cases.
    commonest = {kind: max(sorted(counter), key=counter.__getitem__) for kind, counter in counts.items()}
    return {kind: answer if kind == "term" else list(answer) for kind, answer in commonest.items()}


def commonest_predictions(commonest: Mapping[str, Any], cases: Iterable[Case]) -> Iterator[Prediction]:
    judgment = Judgment(
        articles=tuple(commonest.get("articles", ())) or None,
        charges=tuple(commonest.get("charges", ())) or None,
        term=TermOfClass(stated_class=commonest["term"]) if "term" in commonest else None,
    )
    return (Prediction(case.id, tuple(DefendantPrediction(name, judgment) for name in case.names)) for case in cases)
