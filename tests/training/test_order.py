import collections
import random

import pytest

from hrn_jax.config import Train
from hrn_jax.models.gradient import Sampler


@pytest.mark.parametrize("by_case", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_every_epoch_asks_every_question_once_in_full_batches(seed, by_case):
    chance = random.Random(seed)
    counts = [chance.choice([2, 7, 10, 40]) for _ in range(chance.choice([1, 3, 30]))]
    settings = Train(batch_size=chance.choice([1, 8, 128]), epochs=3)
    order = Sampler(counts, settings, by_case=by_case, seed=seed)
    steps = [order.readings(step) for step in range(1, order.steps + 1)]
    asked = [[(example, one) for example, questions in readings for one in questions] for readings in steps]
    assert {len(batch) for batch in asked[:-1]} <= {settings.batch_size}
    assert max(map(len, steps)) <= order.most_readings()
    stream, everything = [one for batch in asked for one in batch], sum(counts)
    assert len(stream) == 3 * everything == order.questions_after(order.steps)
    for epoch in range(3):
        expected = collections.Counter((example, one) for example, count in enumerate(counts) for one in range(count))
        assert collections.Counter(stream[epoch * everything : (epoch + 1) * everything]) == expected
    assert Sampler(counts, settings, by_case=by_case, seed=seed).readings(order.steps) == steps[-1]


def test_epochs_and_seeds_shuffle_differently_and_each_epoch_is_validated():
    first, second = (Sampler([4] * 25, Train(batch_size=50, epochs=2), by_case=True, seed=seed) for seed in (0, 1))
    assert first.readings(3) != first.readings(1) != second.readings(1)
    assert [first.validates_after(step) for step in range(1, 5)] == [False, True, False, True]
