"""The sparse path into an answer's score: the `linear` model, fitted once and kept among HRN's frozen weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax

from hrn_jax.cases.case import Case
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.hardware import cluster
from hrn_jax.models.decisions import Candidates
from hrn_jax.models.hrn.deliberation import Opinion
from hrn_jax.models.linear.config import LinearConfig
from hrn_jax.models.linear.fitting import fit
from hrn_jax.models.linear.scorer import Scorer
from hrn_jax.models.seam import Params, ParamShapes
from hrn_jax.storage.trained import FROZEN
from hrn_jax.storage.weight_files import HostParams

_PREFIX = FROZEN + "linear."


def ngram_shapes(outline: LinearConfig) -> ParamShapes:
    return {_PREFIX + name: jax.ShapeDtypeStruct(*shape) for name, shape in outline.param_shapes().items()}


def fit_ngrams(outline: LinearConfig, corpus: Corpus) -> HostParams:
    log.info("Fitting the n-gram path.")
    params = cluster.gather(fit(outline, corpus)[0])[0]  # Hosts may round differently, so all take the first one's.
    return {_PREFIX + name: array for name, array in params.items()}


class NgramPath:
    """Gives a second opinion on each defendant."""

    def __init__(self, outline: LinearConfig, params: Params, candidates: Mapping[str, Candidates]) -> None:
        self._candidates = candidates
        self._scorer = Scorer(outline, {name: params[_PREFIX + name] for name in outline.param_shapes()})
        # As `Candidates` writes them: a class, or labels in sorted order.
        self._answers: dict[str, list[Any]] = {
            kind: [one[0] if kind == "term" else tuple(sorted(one)) for one in sets]
            for kind, sets in outline.sets.items()
        }

    def opinions(self, cases: Sequence[Case], gold_first_level: bool) -> list[dict[str, Opinion]]:
        """For each case, by name."""
        opinions: list[dict[str, Opinion]] = [{} for _ in cases]
        if not (reading := self._scorer.read(cases)):
            return opinions
        named = [cases[case].defendants[index] for case, index in zip(reading.cases, reading.defendants, strict=True)]
        given = self._scorer.circumstances_of([one.judgment for one in named]) if gold_first_level else None
        scores = {}
        for decision, candidates in self._candidates.items():
            kind = candidates.scored_kind
            theirs = self._scorer.log_probabilities(reading, kind, given)
            scores[decision] = candidates.aligned(self._answers[kind], theirs)
        for row, (case, defendant) in enumerate(zip(reading.cases, named, strict=True)):
            opinions[case][defendant.name] = {decision: rows[row] for decision, rows in scores.items()}
        return opinions
