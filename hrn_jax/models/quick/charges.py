"""From ridge scores and the law to a probability for each set of charges that training had.

The n-grams propose a few offences for each defendant. Those are weighed again by the features of a (defendant, offence)
pair, above all by how much of the offence's elements the defendant's part of the story holds. Offences then make up
sets, and last comes the wording of each selective charge: 贩卖毒品罪 or 贩卖、运输毒品罪.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hrn_jax.law.elements import part_pattern
from hrn_jax.law.statute import find_charge
from hrn_jax.models.arrays import log_sigmoid, log_softmax, sigmoid, softmax
from hrn_jax.models.linear.heads import case_means
from hrn_jax.models.linear.ridge import View
from hrn_jax.models.quick.charge_index import ChargeIndex, ChargeScores
from hrn_jax.models.quick.reading import CLAUSES, FACT, SENTENCES, FactReadings
from hrn_jax.models.quick.softmax import fit_logistic, fit_softmax
from hrn_jax.models.quick.story import ELEMENT_FEATURES, SCOPES
from hrn_jax.models.trees import Shapes, fit_forest, forest_shapes, predict_forest
from hrn_jax.text.tfidf import Vectorizer

_STORY_VIEWS = (FACT, SENTENCES, CLAUSES)
_PROPOSED = 10  # Offences for each defendant. They hold all the true ones for about 95% of real defendants.
_LIKENESS_WEIGHT = 2.0  # In proposing. It brings in rare offences, whose ridge scores are always low.
_LIKENESS_SCALE = 10  # Brings a cosine to the size of the other features, which share one penalty.
_LEAST_MEANINGFUL_SCORE = 0.2  # A part's score is read as a share of its offence's, and below this that is noise.
_FOLDS, _TREES, _DEPTH = 3, 120, 5  # Each fold's trees give the next step unseen scores. Their mean predicts.
_CASES_FOR_TREES = 200  # With fewer, the linear scores stand alone.
_TREES_SHARE = 0.6  # Of an offence's log odds. The rest is linear.
_SETS_COMPARED = 24  # In training. The others have next to no probability.
_NOT_PROPOSED = -8.0  # The log odds of any other offence.

# The weights that a corpus of a few cases gets. They go mostly by the ridge scores.
_SCORE_FEATURES, _LIKENESS_FEATURES = 10, len(_STORY_VIEWS)
_DEFAULT_PAIR = np.pad([10.0], (0, _SCORE_FEATURES + _LIKENESS_FEATURES + ELEMENT_FEATURES - 1))
_DEFAULT_ODDS = np.array([-5.0, 10.0, 0.0])
_DEFAULT_SET = np.array([1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])
_DEFAULT_WORDING = np.array([0.5, 4.0, 0.0, 0.0, 0.0, 0.0, 0.0])
_PENALTY = 0.3


def param_shapes() -> Shapes:
    defaults = {"pair": _DEFAULT_PAIR, "odds": _DEFAULT_ODDS, "set": _DEFAULT_SET, "wording": _DEFAULT_WORDING}
    shapes: Shapes = {f"charges.{name}": (weights.shape, np.float32) for name, weights in defaults.items()}
    shapes["charges.trees_share"] = ((1,), np.float32)
    return shapes | forest_shapes("charges.trees", _FOLDS * _TREES, _DEPTH)


class _Proposals(NamedTuple):
    """A few offences for each defendant."""

    offences: np.ndarray  # [defendants, proposed], indices into `ChargeIndex.offences`.
    features: np.ndarray  # [defendants, proposed, features]


class ChargeScorer:
    """`fit` fills `params`, one step after another, and `probabilities` takes the same steps."""

    def __init__(self, index: ChargeIndex, vectorizer: Vectorizer, params: dict[str, np.ndarray]) -> None:
        self._index, self._params = index, params
        self._descriptions = vectorizer.transform(list(map(_description, index.offences))).T.tocsr()

    def probabilities(self, reading: FactReadings, views: Sequence[View], scores: ChargeScores) -> np.ndarray:
        """[defendants, `ChargeIndex.sets`]"""
        proposals = self._propose(reading, views, scores)
        by_trees = predict_forest("charges.trees", self._params, self._tree_features(reading, proposals))
        set_features = self._set_features(reading, proposals, by_trees)
        return self._combined(set_features, self._wording_features(reading, proposals, scores))

    def fit(self, reading: FactReadings, views: Sequence[View], scores: ChargeScores, truth: np.ndarray) -> np.ndarray:
        """`scores` were made without each defendant's own case. Gives probabilities that are held out as well."""
        index, labelled = self._index, truth[:, None] >= 0
        offence_sets = index.offence_set_of_set[truth]
        proposals = self._propose(reading, views, scores)
        by_trees = self._fit_pairs(reading, proposals, index.offences_of_offence_set[offence_sets].toarray() * labelled)
        set_features = self._set_features(reading, proposals, by_trees)
        self._fit_sets(reading, set_features, (offence_sets[:, None] == np.arange(set_features.shape[1])) & labelled)
        wording_features = self._wording_features(reading, proposals, scores)
        self._fit_wording(reading, wording_features, index.charges_of_set[truth].toarray() * labelled)
        return self._combined(set_features, wording_features)

    def _propose(self, reading: FactReadings, views: Sequence[View], scores: ChargeScores) -> _Proposals:
        index = self._index
        own = scores.offences
        of_case = case_means(own, reading.cases)
        likeness = [(views[view].features @ self._descriptions).toarray()[views[view].rows] for view in _STORY_VIEWS]
        merit = own + of_case / 2 + _LIKENESS_WEIGHT * (likeness[0] + likeness[1]) / 2
        offences = np.argsort(-merit, axis=1, kind="stable")[:, :_PROPOSED]

        in_family = scores.within_families
        by_offence = np.stack([own, of_case, in_family, case_means(in_family, reading.cases), *likeness], axis=-1)
        by_scores, likenesses = np.split(np.take_along_axis(by_offence, offences[..., None], axis=1), [4], axis=-1)
        roots, log_counts = np.sqrt(by_scores.clip(0)), np.log(index.offence_counts)[offences, None]
        elements = []
        for story, proposed in zip(reading.stories, reading.by_case(offences), strict=True):
            distinct, places = np.unique(proposed, return_inverse=True)
            found = story.element_features([index.offences[offence] for offence in distinct])
            elements.append(np.take_along_axis(found, places.reshape(*proposed.shape, 1), axis=1))
        by_counts = [log_counts, log_counts * roots[..., :1]]
        features = [by_scores, roots, *by_counts, _LIKENESS_SCALE * likenesses, np.concatenate(elements)]
        return _Proposals(offences, np.concatenate(features, axis=-1, dtype=np.float32))

    def _odds_features(self, proposals: _Proposals) -> np.ndarray:
        """Several offences can hold at once, so an offence's share among the proposed does not alone give its odds."""
        shares = log_softmax(proposals.features @ self._params["charges.pair"])
        return np.stack([np.ones_like(shares), proposals.features[..., 0], shares], axis=-1)

    def _tree_features(self, reading: FactReadings, proposals: _Proposals) -> np.ndarray:
        """[defendants × proposed, features]. Trees also learn how an offence stands to its rival and to the case."""
        features, shares = proposals.features, self._odds_features(proposals)[..., -1]
        order = np.argsort(-shares, axis=1)[:, :2]
        rivals = np.where(np.arange(shares.shape[1]) == order[:, :1], order[:, -1:], order[:, :1])
        against_rival = features - np.take_along_axis(features, rivals[..., None], axis=1)
        in_case = case_means(self._spread(proposals, np.exp(shares), 0), reading.cases)
        of_pair = np.stack([shares, np.take_along_axis(in_case, proposals.offences, axis=1)], axis=-1)
        of_defendant = np.column_stack([reading.prominence, features[..., 0].clip(0).sum(axis=1), shares.max(axis=1)])
        columns = [features, against_rival, of_pair, np.repeat(of_defendant[:, None], shares.shape[1], axis=1)]
        return np.concatenate(columns, axis=-1, dtype=np.float32).reshape(shares.size, -1)

    def _fit_pairs(self, reading: FactReadings, proposals: _Proposals, has_offence: np.ndarray) -> np.ndarray:
        """Gives each pair's log odds by the trees that did not see its case."""
        is_true = np.take_along_axis(has_offence, proposals.offences, axis=1) > 0
        is_known = _elsewhere(has_offence, self._index.offence_counts, reading) & has_offence.any(axis=1, keepdims=True)
        is_known = np.take_along_axis(is_known, proposals.offences, axis=1)
        weights = reading.row_weights[:, None] * is_known
        self._params["charges.pair"] = fit_softmax(
            proposals.features, is_true * weights, is_known, _DEFAULT_PAIR, _PENALTY
        )
        features = self._odds_features(proposals)[is_known]
        self._params["charges.odds"] = fit_logistic(
            features, is_true[is_known], weights[is_known], _DEFAULT_ODDS, _PENALTY
        )
        return self._fit_trees(reading, proposals, is_true.ravel(), weights.ravel())

    def _fit_trees(
        self, reading: FactReadings, proposals: _Proposals, is_true: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        from sklearn.ensemble import HistGradientBoostingClassifier  # Slow to import, and predicting does not need it.

        features, used = self._tree_features(reading, proposals), weights > 0
        case_of_pair = np.repeat(reading.cases, proposals.offences.shape[1])
        cases = min(len(np.unique(case_of_pair[used & side])) for side in (is_true, ~is_true))
        log_odds, forests = np.zeros(len(features), np.float32), []
        if cases < _CASES_FOR_TREES:
            shapes = param_shapes().items()
            self._params |= {name: np.zeros(*shape) for name, shape in shapes if name.startswith("charges.trees")}
            return log_odds
        folds = np.searchsorted(np.unique(case_of_pair[used & is_true]), case_of_pair) % _FOLDS
        for fold in range(_FOLDS):
            trees = HistGradientBoostingClassifier(
                learning_rate=0.08,
                max_iter=_TREES,
                max_depth=_DEPTH,
                min_samples_leaf=60,
                l2_regularization=10,
                max_features=0.3,
                max_bins=63,
                early_stopping=False,
                random_state=fold,
            )
            rows = used & (folds != fold)
            forests.append(fit_forest("charges.trees", trees, features[rows], is_true[rows], weights[rows]))
            log_odds[folds == fold] = predict_forest("charges.trees", forests[-1], features[folds == fold])
        self._params |= {name: np.concatenate([forest[name] for forest in forests]) for name in forests[0]}
        self._params["charges.trees.leaves"] /= _FOLDS
        self._params["charges.trees_share"] = np.array([_TREES_SHARE], np.float32)
        return log_odds

    def _set_features(self, reading: FactReadings, proposals: _Proposals, by_trees: np.ndarray) -> np.ndarray:
        """[defendants, sets of offences, features]. The first feature is the sum of the offences' log odds."""
        index, share = self._index, self._params["charges.trees_share"]
        linear = self._odds_features(proposals) @ self._params["charges.odds"]
        log_odds = self._spread(proposals, (1 - share) * linear + share * by_trees.reshape(linear.shape), _NOT_PROPOSED)
        of_case = case_means(sigmoid(log_odds), reading.cases)
        by_offence = [log_odds, log_sigmoid(log_odds), of_case, np.log(index.offence_counts)[None]]
        members = index.offences_of_offence_set
        sizes = members.sum(axis=1)
        columns = [*(one @ members.T for one in by_offence), sizes, sizes > 1, np.log(index.offence_set_counts)]
        return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)

    def _fit_sets(self, reading: FactReadings, features: np.ndarray, is_true: np.ndarray) -> None:
        rows, compared = np.arange(len(features))[:, None], np.argsort(-features[..., 0], axis=1)[:, :_SETS_COMPARED]
        is_known = _elsewhere(is_true, self._index.offence_set_counts, reading)[rows, compared]
        truth = is_true[rows, compared] * reading.row_weights[:, None]
        self._params["charges.set"] = fit_softmax(features[rows, compared], truth, is_known, _DEFAULT_SET, _PENALTY)

    def _wording_features(self, reading: FactReadings, proposals: _Proposals, scores: ChargeScores) -> np.ndarray:
        """[defendants, charges, features]: its log count, then sums over its parts of their scores, 1, and matches."""
        index = self._index
        by_part = np.zeros((len(scores.parts), len(index.parts), 2 + len(SCOPES)), np.float32)
        by_part[..., 1] = 1
        whole = np.maximum(scores.offences[:, index.offence_of_part[: index.scored_parts]], _LEAST_MEANINGFUL_SCORE)
        by_part[:, : index.scored_parts, 0] = np.clip(scores.parts / whole, 0, 1) - 0.5
        cases = zip(reading.stories, reading.by_case(proposals.offences), reading.by_case(by_part), strict=True)
        for story, proposed, own in cases:
            parts = np.flatnonzero(np.isin(index.offence_of_part, proposed[:, : _PROPOSED // 2]))
            own[:, parts, 2:] = np.log1p(story.counts([part_pattern(index.parts[part][1]) for part in parts]))
        sums = (by_part[..., feature] @ index.parts_of_charge.T for feature in range(by_part.shape[-1]))
        return np.stack(np.broadcast_arrays(np.log(index.charge_counts), *sums), axis=-1, dtype=np.float32)

    def _fit_wording(self, reading: FactReadings, features: np.ndarray, has_charge: np.ndarray) -> None:
        """Each true charge is one row, whose options are the wordings of its offence."""
        offence_of = self._index.offence_of_charge
        defendants, charges = np.nonzero(has_charge)
        is_sibling = offence_of[charges, None] == offence_of
        options = np.argsort(~is_sibling, axis=1, kind="stable")[:, : np.bincount(offence_of).max()]
        is_known = _elsewhere(has_charge, self._index.charge_counts, reading)[defendants[:, None], options]
        is_option = np.take_along_axis(is_sibling, options, axis=1) & is_known
        truth = (options == charges[:, None]) * reading.row_weights[defendants, None]
        self._params["charges.wording"] = fit_softmax(
            features[defendants[:, None], options], truth, is_option, _DEFAULT_WORDING, _PENALTY
        )

    def _combined(self, set_features: np.ndarray, wording_features: np.ndarray) -> np.ndarray:
        """A set of offences shares its probability among the ways in which training had it written."""
        index = self._index
        offence_sets = softmax((set_features @ self._params["charges.set"]).astype(np.float64))
        wordings = np.exp(wording_features @ self._params["charges.wording"], dtype=np.float64)
        log_wordings = np.log(_shares_within(wordings, index.offence_of_charge))
        within = _shares_within(np.exp(log_wordings @ index.charges_of_set.T), index.offence_set_of_set)
        return offence_sets[:, index.offence_set_of_set] * within

    def _spread(self, proposals: _Proposals, values: np.ndarray, otherwise: float) -> np.ndarray:
        """From [defendants, proposed] to [defendants, offences]."""
        spread = np.full((len(values), len(self._index.offences)), otherwise, np.float32)
        np.put_along_axis(spread, proposals.offences, np.maximum(values, otherwise), axis=1)
        return spread


def _description(offence: str) -> str:
    known = find_charge(offence)
    return " ".join([offence.removesuffix("罪"), *((known.description, *known.cues) if known else ())])


def _elsewhere(holds: np.ndarray, counts: np.ndarray, reading: FactReadings) -> np.ndarray:
    """Whether each label occurs outside each defendant's case. One that does not was unknown to the held-out scores."""
    in_case = case_means(holds.astype(np.float32), reading.cases) * np.bincount(reading.cases)[reading.cases, None]
    return counts - in_case > 0.5


def _shares_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each column as a share of the columns of its group."""
    members = sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
    return values / (values @ members)[:, groups]
