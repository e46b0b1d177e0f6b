"""Whose part of the story a match falls in, and how much of each offence's elements a defendant's part holds."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.law.elements import Elements, elements_of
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
_NOTHING = re.compile(r"\A(?!)")
_NO_ELEMENTS = Elements(_NOTHING, (), None)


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
        members = np.array([[defendant in group for defendant in named] for group in numbers], np.float32)
        self._owners = members[groups].transpose(0, 2, 1)  # [pieces, defendants, scopes]

    def counts(self, patterns: Sequence[re.Pattern[str]]) -> np.ndarray:
        """[defendants, patterns, SCOPES]: how often each matches."""
        starts = [[found.start() for found in pattern.finditer(self.text)] for pattern in patterns]
        pieces = np.searchsorted(self._starts, [start for own in starts for start in own], "right") - 1
        counts = np.zeros((len(patterns), *self._owners.shape[1:]), np.float32)
        np.add.at(counts, np.repeat(np.arange(len(patterns)), list(map(len, starts))), self._owners[pieces])
        return counts.transpose(1, 0, 2)

    def element_features(self, charges: Sequence[str]) -> np.ndarray:
        """[defendants, charges, ELEMENT_FEATURES], for charges' official names."""
        elements = [elements_of(charge) or _NO_ELEMENTS for charge in charges]
        cues = np.log1p(self.counts(list(map(_cue_pattern, charges))))
        acts = np.log1p(self.counts([one.act for one in elements]))
        exceptions = np.log1p(self.counts([one.unless or _NOTHING for one in elements]))
        required = [one.requires or (one.act,) for one in elements]
        is_met = self.counts([pattern for own in required for pattern in own]) > 0
        sizes = np.array(list(map(len, required)))
        share_met = np.add.reduceat(is_met, sizes.cumsum() - sizes, axis=1, dtype=int) / sizes[:, None]
        is_complete = share_met[..., :1] == 1
        is_in_table = np.broadcast_to([[one is not _NO_ELEMENTS] for one in elements], is_complete.shape)
        groups = [cues, acts, share_met, acts * is_complete, exceptions, is_complete, is_in_table]
        return np.concatenate(groups, axis=-1, dtype=np.float32)


@functools.cache
def _cue_pattern(charge: str) -> re.Pattern[str]:
    """The table's cue words, and the charge's own name."""
    known = find_charge(charge)
    return re.compile("|".join(map(re.escape, [charge.removesuffix("罪") or charge, *(known.cues if known else ())])))
