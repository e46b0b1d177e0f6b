"""Which questions each step trains on. The seed and the step alone decide, so a run resumes anywhere."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from hrn_jax.config import Train


class Sampler:
    """Every epoch's questions are laid end to end, and cut every `batch_size`."""

    def __init__(self, questions: Sequence[int], settings: Train, *, by_case: bool, seed: int) -> None:
        """`questions` counts each example's. `by_case` keeps a case's questions together, to be read once."""
        self._counts, self._by_case, self._seed, self._settings = np.array(questions), by_case, seed, settings
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)
        self.per_epoch = int(self._counts.sum())
        self.total = (
            settings.max_steps * settings.batch_size if settings.max_steps else settings.epochs * self.per_epoch
        )
        self.steps = math.ceil(self.total / settings.batch_size)

    def questions_after(self, step: int) -> int:
        return min(step * self._settings.batch_size, self.total)

    def validates_after(self, step: int) -> bool:
        period = self.per_epoch * self._settings.validate_every
        return step == self.steps or self.questions_after(step) // period > self.questions_after(step - 1) // period

    def readings(self, step: int) -> list[tuple[int, list[int]]]:
        """For each reading of a step (counted from 1): its example, and which of that example's questions."""
        places = (divmod(place, self.per_epoch) for place in range(*map(self.questions_after, (step - 1, step))))
        asked = [(epoch, *self._epoch(epoch)[place].tolist()) for epoch, place in places]
        if not self._by_case:
            return [(example, [question]) for _, example, question in asked]
        groups = itertools.groupby(asked, lambda one: one[:2])
        return [(example, [question for _, _, question in group]) for (_, example), group in groups]

    def most_readings(self) -> int:
        batch_size = self._settings.batch_size
        return min(batch_size, batch_size // int(self._counts.min()) + 2) if self._by_case else batch_size

    def _shuffle(self, epoch: int) -> np.ndarray:
        """[questions, 2]: an example and one of its questions."""
        random = np.random.default_rng([self._seed, epoch])
        examples = random.permutation(len(self._counts))
        counts = self._counts[examples]
        within = np.arange(self.per_epoch) - np.repeat(np.cumsum(counts) - counts, counts)
        pairs = np.stack([np.repeat(examples, counts), within], axis=1)
        return pairs if self._by_case else pairs[random.permutation(self.per_epoch)]
