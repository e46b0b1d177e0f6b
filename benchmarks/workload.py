"""The cases and questions that every system in the speed benchmark is given."""

import random
from collections.abc import Sequence

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.chain.readings import Reading
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.flops import forward_flops
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.nn.architecture import Architecture
from hrn_jax.training.plan import Plan

_CHARACTERS_READ = 3300  # About what 3 × 768 tokens hold.


def typical_sample(cases: Sequence[Case], count: int) -> list[Case]:
    """Of many seeded samples, the one most like the whole file in what the work depends on."""

    def traits(case: Case) -> tuple[int, ...]:
        questions, read = 1 + 3 * len(case.defendants), min(len(case.fact), _CHARACTERS_READ)
        return questions, read, questions * read, len(case.fact)

    table, chance = np.array([traits(case) for case in cases]), random.Random(0)
    samples = [chance.sample(range(len(cases)), min(count, len(cases))) for _ in range(2000)]
    closest = min(samples, key=lambda sample: np.abs(table[sample].mean(axis=0) / table.mean(axis=0) - 1).max())
    return [cases[index] for index in closest]


def spec_of(plan: Plan) -> HrnSpec:
    assert isinstance(plan.spec, HrnSpec)
    return plan.spec


def readings_of(plan: Plan) -> list[Reading]:
    spec = spec_of(plan)
    examples = Examples(plan.splits.train, spec.prompt_builder)
    return [one for index in range(len(examples.sizes.questions)) for one in spec.reader.read(*examples[index])]


def useful_flops(readings: Sequence[Reading], architecture: Architecture) -> int:
    return sum(forward_flops(architecture, reading.lengths, reading.sequence_lengths) for reading in readings)
