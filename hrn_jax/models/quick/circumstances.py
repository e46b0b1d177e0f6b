"""Each circumstance's probability, from its own cues and n-grams, and the likeliest set of them."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from hrn_jax.cases.case import CIRCUMSTANCES, Judgment
from hrn_jax.law.circumstances import PATTERNS
from hrn_jax.models.arrays import sigmoid
from hrn_jax.models.linear.heads import case_means
from hrn_jax.models.linear.ridge import Regression
from hrn_jax.models.quick.reading import (
    ARRESTS,
    CLAUSES,
    FACT,
    OWN_ARREST,
    PROMINENCE,
    PROMINENCE_FEATURES,
    SENTENCES,
    FactReadings,
)
from hrn_jax.models.quick.softmax import fit_logistic
from hrn_jax.models.quick.story import SCOPES
from hrn_jax.models.trees import Shapes

_HOLDS = np.array(list(itertools.product([False, True], repeat=len(CIRCUMSTANCES))))  # [sets, circumstances]
SETS = [tuple(itertools.compress(CIRCUMSTANCES, row)) for row in _HOLDS]

_SURRENDER, _CONFESSION = CIRCUMSTANCES.index("自首"), CIRCUMSTANCES.index("坦白")
_FROM_STORY = tuple(label for label in CIRCUMSTANCES if label not in ("自首", "坦白"))
_OUTPUTS = (*_FROM_STORY, "自首", "坦白")  # The order of the ridge's columns.
_STORY_VIEW_WEIGHTS = {FACT: 0.35, SENTENCES: 0.25, CLAUSES: 0.5, PROMINENCE: 0.1}
_ARREST_VIEW_WEIGHTS = {FACT: 0.35, SENTENCES: 0.1, CLAUSES: 0.15, ARRESTS: 0.2, OWN_ARREST: 0.3}

# The cues of each circumstance, with the log odds that each adds until training cases say otherwise.
_ARREST_CUES = dict.fromkeys(
    ("came_forward", "came_when_called", "waited_for_police", "called_police", "told_unknown_crime"), 0.0
) | dict.fromkeys(("summoned", "arrested", "confessed", "pleaded_guilty", "retracted"), 0.0)
_CUES: dict[str, dict[str, float]] = {
    "聋哑或盲人": {"deaf": 2.0},
    "自首": _ARREST_CUES | {"came_forward": 3.0, "came_when_called": 2.0, "waited_for_police": 2.0, "arrested": -1.0},
    "坦白": _ARREST_CUES | {"confessed": 3.0, "retracted": -1.0},
    "立功": {"helped_arrest": 3.0, "informed": 3.0, "persuaded": 1.0},
    "累犯": {"prior_conviction": 0.0, "served_prison": 1.0, "released_lately": 4.0, "sentenced_lately": 3.0},
}
# These are counted in the story alone.
_STORY_CUES = {
    "从犯": ("led", "followed", "assisted", "paid_wages"),
    "犯罪未遂": ("failed", "fell_short", "unsold", "gave_up"),
}
_DEFAULT_SCORE_WEIGHT, _DEFAULT_BIAS = 5.0, -2.5  # Even odds at a ridge score of a half.
_PENALTY = 2.0
_YEARS = (2011, 2013, 2015, 2017)  # 坦白 became law in 2011, and courts have found it more often ever since.
_SETTLED = 0.9  # At least this sure of a circumstance that the fact states, and of the lack of one that it denies.


def regressions(judgments: Sequence[Judgment]) -> list[Regression]:
    """Their outputs are the `scores` that the functions below take."""
    targets = _truth(judgments)[:, [CIRCUMSTANCES.index(label) for label in _OUTPUTS]]
    from_story, from_arrest = np.hsplit(targets, [len(_FROM_STORY)])
    return [Regression(_STORY_VIEW_WEIGHTS, from_story), Regression(_ARREST_VIEW_WEIGHTS, from_arrest)]


def param_shapes() -> Shapes:
    shapes: Shapes = {"circumstances.both": ((1,), np.float32)}
    for index, label in enumerate(CIRCUMSTANCES):
        shapes[f"circumstances.{index}"] = (_default_weights(label).shape, np.float32)
    return shapes


def fit(reading: FactReadings, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Surrender includes confession, so 坦白 is learned among those without 自首, and `both` says how often else."""
    truth = _truth(reading.judgments)
    labelled, surrendered = ~np.isnan(truth[:, 0]), truth[:, _SURRENDER] == 1
    both = (truth[surrendered, _CONFESSION].sum() + 0.1) / (surrendered.sum() + 1)
    arrays = {"circumstances.both": np.array([both], np.float32)}
    for index, label in enumerate(CIRCUMSTANCES):
        rows = labelled & ~surrendered if index == _CONFESSION else labelled
        features, holds = _features(label, reading, scores)[rows], truth[rows, index] == 1
        arrays[f"circumstances.{index}"] = fit_logistic(
            features, holds, reading.row_weights[rows], _default_weights(label), _PENALTY
        )
    return arrays


def set_probabilities(params: Mapping[str, np.ndarray], reading: FactReadings, scores: np.ndarray) -> np.ndarray:
    """[defendants, SETS]"""
    probabilities = np.ones((len(scores), len(SETS)))
    for index, label in enumerate(CIRCUMSTANCES):
        log_odds = _features(label, reading, scores) @ params[f"circumstances.{index}"]
        chance = sigmoid(log_odds.astype(np.float64))
        chance = np.where([label in signs.stated for signs in reading.signs], np.maximum(chance, _SETTLED), chance)
        chance = np.where([label in signs.denied for signs in reading.signs], np.minimum(chance, 1 - _SETTLED), chance)
        by_set = chance[:, None]
        if index == _CONFESSION:
            by_set = np.where(_HOLDS[:, _SURRENDER], params["circumstances.both"], by_set)
        probabilities *= np.where(_HOLDS[:, index], by_set, 1 - by_set)
    return probabilities


def set_numbers(judgments: Sequence[Judgment]) -> np.ndarray:
    """Each one's index into `SETS`, or -1."""
    numbers = {frozenset(own): number for number, own in enumerate(SETS)}
    return np.array([-1 if one.circumstances is None else numbers[frozenset(one.circumstances)] for one in judgments])


def _truth(judgments: Sequence[Judgment]) -> np.ndarray:
    """[defendants, CIRCUMSTANCES], with NaN for the unlabelled."""
    found = (judgment.circumstances for judgment in judgments)
    return np.array([[np.nan if own is None else label in own for label in CIRCUMSTANCES] for own in found], np.float32)


def _features(label: str, reading: FactReadings, scores: np.ndarray) -> np.ndarray:
    """Courts treat co-defendants alike, so most features come twice: the defendant's own, and the case's mean."""
    score = scores[:, [_OUTPUTS.index(label)]]
    cues = np.array([[cue in signs.cues for cue in _CUES.get(label, ())] for signs in reading.signs], np.float32)
    counts = np.zeros((len(score), 0), np.float32)
    if patterns := [PATTERNS[cue] for cue in _STORY_CUES.get(label, ())]:
        counts = np.concatenate([story.counts(patterns) for story in reading.stories]).reshape(len(score), -1)
    own = np.hstack([score, cues, np.log1p(counts), np.sqrt(np.maximum(score, 0))])
    years = np.array([signs.last_year or _YEARS[-1] for signs in reading.signs])[:, None] < np.array(_YEARS)
    columns = [np.ones_like(score), own, case_means(own, reading.cases), reading.prominence, years]
    return np.hstack(columns, dtype=np.float32)


def _default_weights(label: str) -> np.ndarray:
    own = [_DEFAULT_SCORE_WEIGHT, *_CUES.get(label, {}).values()]
    unused = len(_STORY_CUES.get(label, ())) * len(SCOPES) + 1
    return np.pad([_DEFAULT_BIAS, *own], (0, unused + len(own) + unused + PROMINENCE_FEATURES + len(_YEARS)))
