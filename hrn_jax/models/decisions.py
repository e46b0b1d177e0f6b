"""From any model's scores to a judgment: the candidate answers, pooling with a prior, the best and the runners-up.

A judgment takes three decisions: the circumstances, the offence and the term. Articles and charges make up the offence
together, so that they always agree. A model gives probabilities over each decision's `Candidates`, takes a `Choice`
from each, and hands those to `defendant_prediction`.
"""

import collections
import dataclasses
import functools
import heapq
import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.labels import article_order
from hrn_jax.cases.prediction import Alternative, DefendantPrediction
from hrn_jax.cases.terms import HEAVIEST_FIRST, Term
from hrn_jax.law.statute import find_charge
from hrn_jax.models.arrays import log_sigmoid, softmax

DECISIONS = {"circumstances": ("circumstances",), "offence": ("articles", "charges"), "term": ("term",)}
DECISION_OF = {kind: decision for decision, kinds in DECISIONS.items() for kind in kinds}
_MOST_ALTERNATIVES = 11  # Every term class.
_MOST_SETS = 8  # Of the labels of one sigmoid each.
_PLAUSIBLE_SHARE = 0.1  # A term is plausible if it has this share of the probability of its class's likeliest.
_TINY = 1e-30


class Choice(NamedTuple):
    """The outcome of one decision for one defendant."""

    labels: dict[str, Any]  # By label kind, as `Judgment` takes them.
    alternatives: dict[str, tuple[Alternative, ...]]  # By label kind, with the chosen answer first.
    probability: float  # That all of `labels` are right.


@dataclasses.dataclass(frozen=True)
class Candidates:
    """What one decision chooses among. Arrays of probabilities have an entry for each of `rows`."""

    kinds: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]  # A value for each kind: a tuple of labels, or a Term.
    counts: tuple[int, ...]  # Of training defendants.

    @classmethod
    def of(cls, kind: str, answers: Iterable[Any]) -> Self:
        """For one label kind, with no counts to go by."""
        rows = tuple((answer,) for answer in answers)
        return cls((kind,), rows, (1,) * len(rows))

    def fields(self, row: int) -> dict[str, Any]:
        """The row's labels by kind. Charges that training never saw with an article take theirs from the law."""
        fields = dict(zip(self.kinds, self.rows[row], strict=True))
        if fields.get("articles") == ():
            fields["articles"] = articles_by_law(fields["charges"])
        return fields

    @functools.cached_property
    def shares(self) -> np.ndarray:
        return np.array(self.counts) / sum(self.counts)

    @property
    def scored_kind(self) -> str:
        """The kind that the decision goes by. Articles follow from charges."""
        return self.kinds[-1]

    def aligned(self, answers: Sequence[Hashable], scores: np.ndarray) -> np.ndarray:
        """A prior's log-probabilities [defendants, its answers], in the order of the scored kind's answers.

        An answer that the prior does not know gets NaN.
        """
        column_of = {answer: column for column, answer in enumerate(answers)}
        columns = np.array([column_of.get(answer, -1) for answer in self._answers[self.scored_kind][0]])
        return np.where(columns >= 0, scores[:, columns].astype(np.float64), np.nan)

    def pooled(self, probabilities: np.ndarray, prior: np.ndarray, weight: float) -> np.ndarray:
        """A weighted geometric mean with one row of `aligned`.

        The prior abstains on an answer that it does not know, so that answer keeps its share of `probabilities`.
        """
        _, answer_of = self._answers[self.scored_kind]
        totals, known = np.bincount(answer_of, probabilities) + _TINY, ~np.isnan(prior)
        shares = totals / totals.sum()
        if known.any():
            shares[known] = shares[known].sum() * softmax((1 - weight) * np.log(totals[known]) + weight * prior[known])
        return probabilities * (shares / totals)[answer_of]

    def best(self, probabilities: np.ndarray) -> int:
        """The likeliest set or term class. Within a class, the term nearest the median, which errs least in months."""
        inside = self._rows_of_likeliest(probabilities)
        if self.scored_kind != "term":
            return int(inside[probabilities[inside].argmax()])
        median = np.searchsorted(np.cumsum(probabilities), probabilities.sum() / 2)  # Rows go from light to heavy.
        plausible = inside[probabilities[inside] >= _PLAUSIBLE_SHARE * probabilities[inside].max()]
        return int(plausible[np.abs(plausible - median).argmin()])

    def nearest(self, probabilities: np.ndarray, distances: np.ndarray) -> int:
        """For a model that also estimates the months: of the likeliest class's terms, the one at the least distance."""
        inside = self._rows_of_likeliest(probabilities)
        return int(inside[distances[inside].argmin()])

    def choice(self, probabilities: np.ndarray, best: int) -> Choice:
        return Choice(self.fields(best), self.alternatives(probabilities, best), self.chance_right(probabilities, best))

    def alternatives(self, probabilities: np.ndarray, best: int) -> dict[str, tuple[Alternative, ...]]:
        """By kind, with the answer of the row `best` first."""
        found = {}
        for kind, (answers, answer_of) in self._answers.items():
            totals, chosen = np.bincount(answer_of, probabilities), int(answer_of[best])
            likeliest = np.argsort(-totals, kind="stable")[:_MOST_ALTERNATIVES].tolist()
            order = list(dict.fromkeys([chosen, *likeliest]))
            # Articles that are likelier than the answer, but go with other charges, are held to its probability.
            shares = np.minimum(totals[order], min(totals[chosen], 1.0)).tolist()
            found[kind] = tuple(map(Alternative, [answers[index] for index in order], shares))
        return found

    def chance_right(self, probabilities: np.ndarray, best: int) -> float:
        """That every kind's answer is that of the row `best`. Terms of one class count as the same."""
        return min(float(probabilities[self._outcomes == self._outcomes[best]].sum()), 1.0)

    def to_json(self) -> dict[str, Any]:
        rows = [[dataclasses.asdict(one) if isinstance(one, Term) else one for one in row] for row in self.rows]
        return {"kinds": self.kinds, "rows": rows, "counts": self.counts}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        rows = (tuple(Term(**one) if isinstance(one, dict) else tuple(one) for one in row) for row in saved["rows"])
        return cls(tuple(saved["kinds"]), tuple(rows), tuple(saved["counts"]))

    def _rows_of_likeliest(self, probabilities: np.ndarray) -> np.ndarray:
        _, answer_of = self._answers[self.scored_kind]
        return np.flatnonzero(answer_of == np.bincount(answer_of, probabilities).argmax())

    @functools.cached_property
    def _outcomes(self) -> np.ndarray:
        """A number for each row, the same for rows that give the same answer of every kind."""
        by_kind = [answer_of for _, answer_of in self._answers.values()]
        return np.ravel_multi_index(tuple(by_kind), [len(self.rows)] * len(by_kind))

    @functools.cached_property
    def _answers(self) -> dict[str, tuple[list[Any], np.ndarray]]:
        """By kind: its distinct answers as they are scored, and which of them each row gives."""
        by_kind, rows = {}, [self.fields(row) for row in range(len(self.rows))]
        for kind in self.kinds:
            scored = [row[kind].term_class if kind == "term" else row[kind] for row in rows]
            numbers = {answer: number for number, answer in enumerate(dict.fromkeys(scored))}
            by_kind[kind] = list(numbers), np.array([numbers[answer] for answer in scored])
        return by_kind


def defendant_prediction(name: str, choices: Sequence[Choice]) -> DefendantPrediction:
    """Its confidence is the chance that articles, charges and term class are all right."""
    judgment = Judgment(**{kind: labels for choice in choices for kind, labels in choice.labels.items()})
    alternatives = {kind: ranked for choice in choices for kind, ranked in choice.alternatives.items()}
    confidence = math.prod(choice.probability for choice in choices if "circumstances" not in choice.labels)
    return DefendantPrediction(name, judgment, confidence, alternatives=alternatives)


def choose_by_softmax(candidates: Candidates, logits: np.ndarray) -> Choice:
    probabilities = softmax(logits.astype(np.float64))
    return candidates.choice(probabilities, int(logits.argmax()))


def choose_by_sigmoids(kind: str, labels: Sequence[str], logits: np.ndarray) -> Choice:
    """Every label above 0.5, or else the best one. The runners-up are the next likeliest sets."""
    logits = logits.astype(np.float64)
    # A set's probability is in proportion to the product of its labels' odds. Nobody is convicted of nothing, so the
    # total leaves out the empty set: it is the sum, over each label, of the sets in which that label comes first.
    unconstrained = -log_sigmoid(-logits)
    log_total = np.logaddexp.reduce(logits + unconstrained.sum() - np.cumsum(unconstrained))
    sets = list(itertools.islice(filter(None, _likeliest_sets(logits)), _MOST_SETS))
    candidates = Candidates.of(kind, (tuple(labels[index] for index in one) for one in sets))
    return candidates.choice(np.exp([logits[one].sum() - log_total for one in sets]), best=0)


def _likeliest_sets(logits: np.ndarray) -> Iterator[list[int]]:
    """Every set, likeliest first. Each is the best set with some labels flipped, at a cost of |logit| each."""
    best, by_cost = set(np.flatnonzero(logits > 0).tolist()), np.argsort(np.abs(logits), kind="stable").tolist()
    costs = np.abs(logits[by_cost])
    yield sorted(best)
    queue = [(costs[0], [0])]
    while queue:
        _, flipped = heapq.heappop(queue)
        yield sorted(best ^ {by_cost[place] for place in flipped})
        if (following := flipped[-1] + 1) < len(costs):
            for successor in ([*flipped, following], [*flipped[:-1], following]):
                heapq.heappush(queue, (costs[successor].sum(), successor))


def articles_by_law(charges: Iterable[str]) -> tuple[str, ...]:
    """The article that defines each charge. One that the Criminal Law does not have adds none."""
    return tuple(sorted({found.articles[0] for name in charges if (found := find_charge(name))}, key=article_order))


def find_candidates(cases: Iterable[Case], kinds: Collection[str]) -> dict[str, Candidates]:
    """By decision, for those that `kinds` take part in."""
    judgments = collections.Counter(defendant.judgment for case in cases for defendant in case.defendants)
    found = {}
    for decision, all_kinds in DECISIONS.items():
        if own_kinds := tuple(kind for kind in all_kinds if kind in kinds):
            counts = _count_rows(judgments, own_kinds)
            rows = sorted(counts, key=_by_length if decision == "term" else None)
            found[decision] = Candidates(own_kinds, tuple(rows), tuple(counts[row] for row in rows))
    return found


def _count_rows(judgments: Mapping[Judgment, int], kinds: tuple[str, ...]) -> collections.Counter[Any]:
    counts = collections.Counter[Any]()
    for judgment, count in judgments.items():
        values = [getattr(judgment, kind) for kind in kinds]
        if values[-1] is not None:
            counts[tuple(tuple(sorted(value)) if isinstance(value, tuple) else value for value in values)] += count
    return _with_articles(counts) if len(kinds) > 1 else counts


def _with_articles(counts: collections.Counter[Any]) -> collections.Counter[Any]:
    """Charges labelled with no articles take those that they usually have, together or else one by one.

    What is still empty stays so here, since HRN learned to spell it as missing. `Candidates.fields` fills it in.
    """
    usual = {charges: articles for (articles, charges), _ in reversed(counts.most_common()) if articles}
    filled = collections.Counter[Any]()
    for (articles, charges), count in counts.items():
        one_by_one = sorted({article for charge in charges for article in usual.get((charge,), ())})
        filled[articles or usual.get(charges) or tuple(one_by_one), charges] += count
    return filled


def _by_length(row: tuple[Term]) -> tuple[float, int, str]:
    """From light to heavy. Terms of one length go by the name of their kind."""
    (term,) = row
    if term.months is None:
        return math.inf, -HEAVIEST_FIRST.index(term.kind), term.kind
    return term.months, 0, term.kind
