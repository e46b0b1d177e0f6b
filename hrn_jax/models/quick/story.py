"""Whose part of the story a match falls in, and how much of each offence's elements a defendant's part holds."""

import bisect
import functools
import re
from collections.abc import Sequence

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.law.elements import elements_of
from hrn_jax.law.statute import find_charge
from hrn_jax.text.subjects import DEFENDANT, DEFENDANTS, Subjects, defendants_in, marked

# A match counts for a defendant if it is anywhere in the story, in a sentence that names them, in a clause whose
# subject they are, or after their name and before anyone else's.
SCOPES = ("story", "sentence", "subject", "nearest")
_SENTENCE = re.compile("[^。；！？\n]+")
_STRETCH = re.compile(f"({DEFENDANTS})|，")
# In each scope: cue words, acts, the share of the other elements, acts where all are met, and exceptions. Then whether
# all are met, and whether the table has the offence.
ELEMENT_FEATURES = 5 * len(SCOPES) + 2


class AttributedStory:
    """A story cut at each comma and at each list of defendants, with whom every piece is about."""

    def __init__(self, case: Case, named: Sequence[int]) -> None:
        """Its arrays have a row for each of `named`, which are indices into the case's defendants."""
        self.text = marked(case.fact, case.names)
        mentioned = [defendants_in(mark)[0] for mark in re.findall(DEFENDANT, self.text)]
        self.mentions = np.bincount(np.array(mentioned, int), minlength=len(case.names))[list(named)]
        order = list(dict.fromkeys([*mentioned, *named]))
        self.ranks = [order.index(defendant) for defendant in named]  # By first mention in the story.
        self._starts = [0]
        everyone = tuple(range(len(case.names)))
        owners: list[tuple[tuple[int, ...], ...]] = [(everyone,) * len(SCOPES)]
        subjects, nearest = Subjects(len(everyone)), everyone
        for sentence in _SENTENCE.finditer(self.text):
            in_sentence, position = defendants_in(sentence[0]), 0
            cuts = list(_STRETCH.finditer(sentence[0]))
            for start, end, names in [(0, 0, None), *((*cut.span(), cut[1]) for cut in cuts)]:
                subjects.read(sentence[0], position, position := max(end, position))
                nearest = defendants_in(names) if names else nearest
                self._starts.append(sentence.start() + start)
                owners.append((everyone, in_sentence or subjects.defendants, subjects.defendants, nearest))
        # Most pieces have the same owners as many others.
        numbers: dict[tuple[int, ...], int] = {}
        groups = [[numbers.setdefault(group, len(numbers)) for group in by_scope] for by_scope in owners]
        members = np.array([[defendant in group for defendant in named] for group in numbers])
        self._owners = members[groups].transpose(0, 2, 1)  # [pieces, defendants, scopes]

    def counts(self, pattern: re.Pattern[str]) -> np.ndarray:
        """[defendants, SCOPES]: how often it matches."""
        pieces = [bisect.bisect_right(self._starts, found.start()) - 1 for found in pattern.finditer(self.text)]
        return self._owners[pieces].sum(axis=0, dtype=np.float32)

    def element_features(self, charge: str) -> np.ndarray:
        """[defendants, ELEMENT_FEATURES], for a charge's official name."""
        cues = self.counts(_cue_pattern(charge))
        features = np.zeros((len(cues), ELEMENT_FEATURES), np.float32)
        features[:, : len(SCOPES)] = np.log1p(cues)
        if elements := elements_of(charge):
            act = self.counts(elements.act)
            required = np.array([self.counts(pattern) > 0 for pattern in elements.requires] or [act > 0])
            unless = self.counts(elements.unless) if elements.unless else np.zeros_like(act)
            is_complete = required[:, :, :1].all(axis=0)
            groups = [np.log1p(act), required.mean(axis=0), np.log1p(act) * is_complete, np.log1p(unless)]
            features[:, len(SCOPES) :] = np.hstack([*groups, is_complete, np.ones_like(is_complete)])
        return features


@functools.cache
def _cue_pattern(charge: str) -> re.Pattern[str]:
    """The table's cue words, and the charge's own name."""
    known = find_charge(charge)
    return re.compile("|".join(map(re.escape, [charge.removesuffix("罪") or charge, *(known.cues if known else ())])))
