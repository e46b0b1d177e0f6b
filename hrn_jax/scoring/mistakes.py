"""Where a system goes wrong: which labels it confuses."""

import collections
import itertools
from collections.abc import Hashable

from hrn_jax.scoring.matching import Matching
from hrn_jax.scoring.metrics import instances


def term_confusion(matching: Matching) -> collections.Counter[tuple[Hashable, Hashable]]:
    """Defendants by gold and predicted class. The predicted class is None where there was no answer."""
    return collections.Counter(
        confusion
        for _, gold, predicted in instances(matching, "term")
        for confusion in itertools.product(gold, predicted or [None])
    )


def confused_charges(matching: Matching) -> collections.Counter[tuple[Hashable, Hashable]]:
    """Defendants by a charge that was missed and one that was wrongly given."""
    return collections.Counter(
        confusion
        for _, gold, predicted in instances(matching, "charges")
        if predicted
        for confusion in sorted(itertools.product(gold - predicted, predicted - gold), key=str)
    )
