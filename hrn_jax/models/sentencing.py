"""The sentencing stage: from charges, circumstances, quantities and a model's opinion to a lawful term.

It has two steps. The first estimates a term's length: the guidelines' arithmetic, reweighted by a linear model and
corrected by boosted trees. The second spreads that estimate over the lawful terms. With few cases, both stay near
what the law and the guidelines say.

A larger amount or 累犯 never lightens a term, and 自首 or 从犯 never adds to it. The weights and the trees keep the
features' signs. The distribution has monotone likelihood ratios in the estimate, the floor and the ceiling, so its
likeliest class and its median move with them.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its optimize is slow to import, so it is left to load when fitting first uses it.

from hrn_jax.cases.terms import TERM_CLASSES, Term
from hrn_jax.law.limits import distinct_charges, limits_of
from hrn_jax.law.statute import SHORTEST_IMPRISONMENT
from hrn_jax.models.arrays import log_softmax
from hrn_jax.models.sentencing_features import (
    ADJUSTMENTS,
    CHARGE_SLOTS,
    COLUMNS,
    OPINIONS,
    SIGNS,
    Accused,
    SentencingFeatures,
    features_of,
    log_months,
)
from hrn_jax.models.trees import Shapes, fit_forest, forest_shapes, predict_forest

__all__ = ["OPINIONS", "PARAM_SHAPES", "Accused", "Sentencer", "TermAnswer", "fit", "opinion_targets"]

Arrays = dict[str, np.ndarray]

# The terms that courts use, lightest first. Any other is learned as the nearest of its class.
_PRISON_MONTHS = (*range(6, 13), 14, 15, 16, 18, 20, 22, 24, 27, *range(30, 96, 6), *range(96, 241, 12), 126, 300)
_TIMED = [
    *(Term("surveillance", months) for months in (6, 12, 24)),
    *(Term("detention", months) for months in range(1, 7)),
    *(Term("imprisonment", months) for months in _PRISON_MONTHS),
]
TERMS = (
    *map(Term.untimed, ("none", "fine")),
    *sorted(_TIMED, key=lambda term: term.months or 0),
    *map(Term.untimed, ("life", "suspended_death", "death")),
)
_MONTHS = np.array([np.inf if term.months is None else term.months for term in TERMS])
_LENGTHS = np.array([log_months(term.months) for term in TERMS], np.float32)
_LENGTHS[-2:] += [0.15, 0.3]  # Death is a step beyond life.
_CLASSES = np.array([term.term_class for term in TERMS])
_CLASS_OF_DETENTION = Term("detention", 1).term_class
_IN_CLASS = np.eye(TERM_CLASSES, dtype=np.float32)[_CLASSES]
_BAND_EDGES = np.array([36, 60, 84, 120, 180])  # Where the law's bands begin and end.
_SHORT_STORY = 15  # Clauses.

# The linear model's weights before any case is seen.
_LINEAR_PRIOR = {
    "usual": 1.0,
    "by_amount": 1.0,
    "by_harm": 1.0,
    **{name: np.log1p(change) for name, change in ADJUSTMENTS.items()},
    **dict.fromkeys(("opinion", "opinion_beyond_law", "case_opinion", "case_opinion_beyond_law"), 0.0),
    **dict.fromkeys(("guideline_beside_name", "guideline_at_least", "guideline_in_case"), 0.0),
    **dict.fromkeys(("share_of_mentions", "charges"), 0.0),
}
_LINEAR_COLUMNS = [COLUMNS[name] for name in _LINEAR_PRIOR]
# A pull is the weight of a ridge penalty towards a prior: about as many defendants' worth.
_LINEAR_PULL, _LINEAR_PULL_OF_A_CHARGE = 10.0, 150.0
_FORESTS, _TREES, _DEPTH = 3, 150, 5
_FEWEST_CASES_FOR_TREES = 150
_AMOUNTS_FOR_TREES = 500  # With this many defendants who have an amount, the trees are half trusted with amounts.
# The weights of `_penalties` before any case is seen.
_PENALTY_PRIOR = {
    "distance": 2.0,
    "squared distance": 0.5,
    "distance, if alone": 0.0,
    "below the floor": 0.3,
    "below it with no ground": 1.0,
    "below it with no ground, if alone": 2.0,
    "below the likely floor with no ground": 0.3,
    "above the ceiling": 2.0,
    "an accessory in the principal's band": 0.5,
    "no prison for 累犯": 2.0,
    "a kind that the article lacks": 3.0,
}
_PENALTY_PULL, _TERM_PULL, _CHARGE_PULL = 5.0, 0.5, 8.0
_MOST_ROWS_FOR_THE_SPREAD = 20_000

# The first axis of 2 is for charges that were predicted, and charges that were given.
PARAM_SHAPES: Shapes = {
    "sentencing.linear": ((2, CHARGE_SLOTS, len(_LINEAR_PRIOR) + 1), np.float32),
    "sentencing.linear_share": ((1,), np.float32),
    **{
        name: shape
        for forest in range(_FORESTS)
        for name, shape in forest_shapes(f"sentencing.forest{forest}", _TREES, _DEPTH).items()
    },
    "sentencing.penalties": ((2, len(_PENALTY_PRIOR)), np.float32),
    "sentencing.term_bias": ((2, len(TERMS)), np.float32),
    "sentencing.charge_bias": ((2, CHARGE_SLOTS, TERM_CLASSES), np.float32),
}
_SPREAD = ("sentencing.penalties", "sentencing.term_bias", "sentencing.charge_bias")


class TermAnswer(NamedTuple):
    """The stage's answer for one defendant."""

    term: Term
    class_probabilities: np.ndarray  # [TERM_CLASSES], zero for the unlawful.


class Sentencer:
    """A fitted stage."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = {name: np.asarray(arrays[name]) for name in PARAM_SHAPES}

    def predict(self, rows: Sequence[Accused]) -> list[TermAnswer]:
        """The rows of a case come in one call, since the stage compares co-defendants."""
        if not rows:
            return []
        features = features_of(rows)
        chances = self._chances(features, [row.charges for row in rows])
        chosen = _decide(chances, _binding_floor(features))
        return [TermAnswer(TERMS[index], own) for index, own in zip(chosen, chances @ _IN_CLASS, strict=True)]

    def _chances(self, features: SentencingFeatures, charges: Sequence[tuple[str, ...]]) -> np.ndarray:
        """[defendants, TERMS]."""
        estimate = np.mean([_estimate(self._arrays, forest, features) for forest in range(_FORESTS)], axis=0)
        is_lawful, is_named = _lawful_terms(charges)
        penalties, chances = _penalties(estimate, features, is_named), np.zeros(is_lawful.shape)
        for is_given in (0, 1):
            rows = _is_given(features) == is_given
            weights, term_bias, charge_bias = (self._arrays[name][is_given] for name in _SPREAD)
            class_bias = charge_bias[features.charges[rows]].astype(np.float64)
            chances[rows] = np.exp(_log_chances(penalties[rows], is_lawful[rows], weights, term_bias, class_bias))
        return chances


def opinion_targets(rows: Sequence[Accused], terms: Sequence[Term | None]) -> np.ndarray:
    """[defendants, OPINIONS]: the term's log length, and what the guidelines leave of it. NaN where there is none."""
    lengths = np.array([log_months(term.months) if term else np.nan for term in terms], np.float32)
    return np.column_stack([lengths, lengths - features_of(rows).values[:, COLUMNS["adjusted"]]])


def fit(gold: Sequence[Accused], predicted: Sequence[Accused], terms: Sequence[Term | None]) -> Arrays:
    """The arrays of `PARAM_SHAPES`, from the same defendants twice: with their true labels, and with a model's.

    That model's labels and opinions must have been made without the defendant's own case.
    """
    rows = [*predicted, *gold]
    features = SentencingFeatures(*map(np.concatenate, zip(features_of(predicted), features_of(gold), strict=True)))
    features.values[:, COLUMNS["given"]] = np.arange(len(rows)) >= len(predicted)
    labelled = [(index, term) for index, term in enumerate([*terms, *terms]) if term]
    kept = [index for index, _ in labelled]
    cases = np.array([rows[index].case for index in kept], np.int64)
    features, truth = features.take(kept), np.array([_nearest_index(term) for _, term in labelled], np.int64)

    arrays: Arrays = {name: np.zeros(shape, dtype) for name, (shape, dtype) in PARAM_SHAPES.items()}
    estimate = _fit_estimate(arrays, features, _LENGTHS[truth], cases)
    is_lawful, is_named = _lawful_terms([rows[index].charges for index in kept])
    for is_given in (0, 1):
        usable = np.flatnonzero((_is_given(features) == is_given) & is_lawful[np.arange(len(truth)), truth])
        some = usable[:: len(usable) // _MOST_ROWS_FOR_THE_SPREAD + 1]
        own = features.take(some)
        spread = _fit_spread(_penalties(estimate[some], own, is_named[some]), own.charges, is_lawful[some], truth[some])
        for name, values in zip(_SPREAD, spread, strict=True):
            arrays[name][is_given] = values
    return arrays


# The estimate of a term's log length.


def _estimate(arrays: Mapping[str, np.ndarray], forest: int, features: SentencingFeatures) -> np.ndarray:
    inputs = _tree_inputs(arrays, features)
    linear_part = arrays["sentencing.linear_share"] * inputs[:, -1]
    return linear_part + predict_forest(f"sentencing.forest{forest}", arrays, inputs)


def _tree_inputs(arrays: Mapping[str, np.ndarray], features: SentencingFeatures) -> np.ndarray:
    """The features, and last the linear model's estimate."""
    weights = arrays["sentencing.linear"][_is_given(features), features.charges]
    linear = np.sum(features.values[:, _LINEAR_COLUMNS] * weights[:, :-1], axis=1) + weights[:, -1]
    return np.column_stack([features.values, linear])


def _fit_estimate(arrays: Arrays, features: SentencingFeatures, lengths: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Fills in `arrays`. Each forest leaves some cases out, and the result is its estimate for those."""
    for is_given in (0, 1):
        rows = _is_given(features) == is_given
        arrays["sentencing.linear"][is_given] = _fit_linear_by_charge(features.take(rows), lengths[rows])
    inputs = _tree_inputs(arrays, features)
    distinct, cases = np.unique(cases, return_inverse=True)
    arrays["sentencing.linear_share"][:] = 1
    if len(distinct) < _FEWEST_CASES_FOR_TREES:
        return inputs[:, -1]

    from sklearn.ensemble import HistGradientBoostingRegressor  # Slow to import, and predicting does not need it.

    # Monotone trees can steepen a slope but not flatten it, so they take over up to half of the linear model's.
    with_amounts = features.values[:, COLUMNS["has_amount"]].sum()
    arrays["sentencing.linear_share"] -= 0.5 * with_amounts / (with_amounts + _AMOUNTS_FOR_TREES)
    remainder = lengths - arrays["sentencing.linear_share"] * inputs[:, -1]
    estimate = np.zeros(len(lengths), np.float32)
    for forest in range(_FORESTS):
        is_left_out = cases % _FORESTS == forest
        trees = HistGradientBoostingRegressor(
            learning_rate=0.06,
            max_iter=_TREES,
            max_depth=_DEPTH,
            min_samples_leaf=40,
            max_features=0.3,
            max_bins=63,
            monotonic_cst=[*SIGNS.values(), 1],
            early_stopping=False,
            random_state=forest,
        )
        arrays |= fit_forest(f"sentencing.forest{forest}", trees, inputs[~is_left_out], remainder[~is_left_out])
        estimate[is_left_out] = _estimate(arrays, forest, features.take(is_left_out))
    return estimate


def _fit_linear_by_charge(features: SentencingFeatures, lengths: np.ndarray) -> np.ndarray:
    """[CHARGE_SLOTS, weights]. The weights for all charges are pulled to the guidelines, and each charge's to those."""
    values = features.values[:, _LINEAR_COLUMNS]
    shared = _fit_linear(values, lengths, np.array([*_LINEAR_PRIOR.values(), 0]), _LINEAR_PULL)
    weights = np.tile(shared, (CHARGE_SLOTS, 1))
    for charge in np.unique(features.charges):
        rows = features.charges == charge
        weights[charge] = _fit_linear(values[rows], lengths[rows], shared, _LINEAR_PULL_OF_A_CHARGE)
    return weights


def _fit_linear(values: np.ndarray, lengths: np.ndarray, prior: np.ndarray, strength: float) -> np.ndarray:
    """Ridge regression towards `prior`, with each weight held to its sign. The intercept is last."""
    signs = np.array([*(SIGNS[name] for name in _LINEAR_PRIOR), 0])
    means = values.sum(axis=0) / max(len(values), 1)
    pull = np.sqrt(strength) * np.eye(len(prior))
    pull[-1, :-1] = pull[-1, -1] * means  # What is pulled is the estimate for the mean defendant, not the intercept.
    inputs = np.vstack([np.column_stack([values, np.ones(len(values))]), pull])
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    return scipy.optimize.lsq_linear(inputs, np.concatenate([lengths, pull @ prior]), bounds, method="bvls").x


# The distribution over terms.


def _penalties(estimate: np.ndarray, features: SentencingFeatures, is_named: np.ndarray) -> np.ndarray:
    """[defendants, TERMS, _PENALTY_PRIOR]: what makes a term less likely. Their weights are never negative."""

    def column(name: str) -> np.ndarray:
        return features.values[:, COLUMNS[name], None]

    def bands_below(floor: np.ndarray) -> np.ndarray:
        return np.searchsorted(_BAND_EDGES, floor, "right") - np.searchsorted(_BAND_EDGES, _MONTHS, "right")

    def bands_above(ceiling: np.ndarray) -> np.ndarray:
        return np.searchsorted(_BAND_EDGES, _MONTHS) - np.searchsorted(_BAND_EDGES, ceiling)

    distance = np.abs(_LENGTHS - estimate[:, None])
    is_alone = column("defendants") <= 1  # Then the fact is all about them, and they are seldom an accessory.
    below_without_ground = bands_below(column("floor") * column("is_unmitigated"))
    penalties = {
        "distance": distance,
        "squared distance": distance**2,
        "distance, if alone": distance * is_alone,
        "below the floor": bands_below(column("floor")),
        "below it with no ground": below_without_ground,
        "below it with no ground, if alone": below_without_ground * is_alone,
        "below the likely floor with no ground": bands_below(column("likely_floor") * column("is_unmitigated")),
        "above the ceiling": bands_above(column("ceiling")),
        "an accessory in the principal's band": bands_above(column("ceiling_one_band_down")) * column("从犯"),
        "no prison for 累犯": (_MONTHS < SHORTEST_IMPRISONMENT) * column("累犯"),  # Article 65
        "a kind that the article lacks": ~is_named,
    }
    return np.maximum(np.stack([penalties[name] for name in _PENALTY_PRIOR], axis=-1, dtype=np.float32), 0)


def _fit_spread(
    penalties: np.ndarray, charges: np.ndarray, is_lawful: np.ndarray, truth: np.ndarray
) -> list[np.ndarray]:
    """By maximum likelihood: the penalties' weights, each term's bias, and each charge's bias for each class."""
    seen, charges = np.unique(charges, return_inverse=True)
    sizes = [len(_PENALTY_PRIOR), len(TERMS), len(seen) * TERM_CLASSES]
    prior = np.concatenate([list(_PENALTY_PRIOR.values()), np.zeros(sum(sizes[1:]))])
    pull = np.repeat([_PENALTY_PULL, _TERM_PULL, _CHARGE_PULL], sizes)
    # The search needs far fewer steps if each parameter is scaled by a rough guess at the loss's curvature in it.
    curvature = [
        np.full(sizes[0], len(truth) / 8),
        np.bincount(truth, minlength=len(TERMS)) / 2,
        np.bincount(charges).repeat(TERM_CLASSES) / 16,
    ]
    scale = 1 / np.sqrt(pull + np.concatenate(curvature))
    rows = np.arange(len(truth))

    def unpack(steps: np.ndarray) -> list[np.ndarray]:
        weights, term_bias, charge_bias = np.split((prior + scale * steps).astype(np.float32), np.cumsum(sizes[:2]))
        return [weights, term_bias, charge_bias.reshape(-1, TERM_CLASSES)]

    def loss_and_gradient(steps: np.ndarray) -> tuple[float, np.ndarray]:
        weights, term_bias, charge_bias = unpack(steps)
        log_chances = _log_chances(penalties, is_lawful, weights, term_bias, charge_bias[charges])
        errors = np.exp(log_chances)
        errors[rows, truth] -= 1
        by_charge = np.zeros_like(charge_bias)
        np.add.at(by_charge, charges, errors @ _IN_CLASS)
        gradient = np.concatenate([-np.tensordot(errors, penalties), errors.sum(axis=0), by_charge.ravel()])
        change = scale * steps
        loss = pull @ change**2 / 2 - log_chances[rows, truth].sum(dtype=np.float64)
        return loss, scale * (gradient + pull * change)

    lowest = np.where(np.arange(len(prior)) < sizes[0], -prior / scale, -np.inf)
    start, bounds = np.zeros(len(prior)), scipy.optimize.Bounds(lowest, np.inf)
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": 40})
    weights, term_bias, of_seen = unpack(best.x)
    charge_bias = np.zeros((CHARGE_SLOTS, TERM_CLASSES), np.float32)
    charge_bias[seen] = of_seen
    return [np.maximum(weights, 0), term_bias, charge_bias]


def _log_chances(
    penalties: np.ndarray, is_lawful: np.ndarray, weights: np.ndarray, term_bias: np.ndarray, class_bias: np.ndarray
) -> np.ndarray:
    """[defendants, TERMS]."""
    scores = term_bias + class_bias[:, _CLASSES] - np.tensordot(penalties, weights, 1)
    return log_softmax(np.where(is_lawful, scores, -np.inf))


def _binding_floor(features: SentencingFeatures) -> np.ndarray:
    """In months, or 0. The answer keeps to a band that the figures call for, where little else could explain less.

    That is for the defendant whom the story names most, with no ground for mitigation. In a long story a
    predicted charge is too often the wrong one, so there the floor only counts as a penalty.
    """
    column = dict(zip(SIGNS, features.values.T, strict=True))
    is_clear = (column["share_of_mentions"] == 1) & ((column["given"] == 1) | (column["clauses"] <= _SHORT_STORY))
    return column["raised_floor"] * column["is_unmitigated"] * is_clear


def _decide(chances: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Indices into TERMS: the likeliest class, and in it the term nearest to the median, but no less than the floor."""
    classes = np.argmax(chances @ _IN_CLASS, axis=1)[:, None]
    is_open = (classes == _CLASSES) & (chances > 0)
    # Up to six months the length decides the kind, and the median of all terms would never be 拘役.
    cumulative = np.cumsum(np.where(classes == _CLASS_OF_DETENTION, chances * is_open, chances), axis=1)
    median = np.argmax(cumulative >= cumulative[:, -1:] / 2, axis=1)
    nearest = np.argmin(np.where(is_open, np.abs(np.arange(len(TERMS)) - median[:, None]), np.inf), axis=1)
    nearest = np.maximum(nearest, np.searchsorted(_MONTHS, floors))
    # Of kinds with one length, such as 拘役 and 有期徒刑 of six months, the likeliest.
    return np.argmax(np.where(_LENGTHS[nearest, None] == _LENGTHS, chances, -1), axis=1)


def _is_given(features: SentencingFeatures) -> np.ndarray:
    return features.values[:, COLUMNS["given"]].astype(np.int64)


def _lawful_terms(charges: Sequence[tuple[str, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """[defendants, TERMS]: whether a term is lawful, and whether its kind needs no mitigation."""
    masks = np.array([_masks(own) for own in charges], bool).reshape(-1, 2, len(TERMS))
    return masks[:, 0], masks[:, 1]


@functools.lru_cache(maxsize=1 << 12)
def _masks(charges: tuple[str, ...]) -> np.ndarray:
    limits, known = limits_of(charges), distinct_charges(charges).values()
    named = {kind for charge in known if charge for band in charge.bands + charge.earlier_bands for kind in band.kinds}
    needs_mitigation = {"fine", "detention"} - named if named else set()
    return np.array([[limits.allows(term) for term in TERMS], [term.kind not in needs_mitigation for term in TERMS]])


@functools.cache
def _nearest_index(term: Term) -> int:
    """In the term's class, and of its kind if there is one."""

    of_class = (other for other in TERMS if other.term_class == term.term_class)
    months = term.months or 0
    return TERMS.index(min(of_class, key=lambda other: (other.kind != term.kind, abs((other.months or 0) - months))))
