"""How much one case with 15 related defendants slows the training steps that it is not in.

Its list of relationships is far longer than any other answer, and a step's arrays must have room for it. The same
batches are timed, in turns, in the arrays that are planned with that case and in those planned without it.
"""

import argparse
import dataclasses
import itertools
import logging
import statistics
import tempfile
import timeit
from typing import Any

import jax

from benchmarks import ours, workload
from hrn_jax.cases.case import Case, Defendant, Relationship
from hrn_jax.config_files import load_config
from hrn_jax.formats.readers import read_cases
from hrn_jax.formats.serial import write_cases
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.training.plan import Plan

_STEPS, _PASSES = 12, 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workload.add_cases_flag(parser)
    flags = parser.parse_args()
    logging.getLogger("hrn_jax").setLevel(logging.ERROR)
    cases = [_related(case, case.names[:2]) for case in read_cases(flags.cases or workload.long_cases())]
    names = [f"李某{number}" for number in range(1, 16)]
    everyone = tuple(Defendant(name, cases[0].defendants[0].judgment) for name in names)
    outlier = _related(Case("outlier", "、".join(names) + "窃取电缆。", everyone), names)
    for reading in ("once", "per_question"):
        print(f"{reading}: {_relative_speed(cases, outlier, reading):.2f} of the speed without it", flush=True)


def _related(case: Case, names: Any) -> Case:
    pairs = itertools.starmap(Relationship, itertools.combinations(names, 2))
    return dataclasses.replace(case, relationships=tuple(pairs))


def _relative_speed(cases: list[Case], outlier: Case, reading: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        write_cases(f"{folder}/without.jsonl", cases)
        write_cases(f"{folder}/with.jsonl", [*cases, outlier])
        _, without = _learner_and_step(f"{folder}/without.jsonl", reading)
        learner, beside = _learner_and_step(f"{folder}/with.jsonl", reading)
    batches = dataclasses.replace(beside.objective.batches, buckets=without.objective.batches.buckets)
    alone = dataclasses.replace(beside, objective=dataclasses.replace(beside.objective, batches=batches))

    def is_usual(step: int) -> bool:
        return all(len(batches.examples[index].placeholders) < 15 for index, _ in learner.sampler.readings(step))

    steps = list(itertools.islice(filter(is_usual, range(1, learner.steps + 1)), _STEPS))
    first, second = (ours.trainer_of(learner, [step], steps)[0] for step in (alone, beside))
    return statistics.median(timeit.timeit(first, number=1) / timeit.timeit(second, number=1) for _ in range(_PASSES))


def _learner_and_step(cases: str, reading: str) -> tuple[Any, Any]:
    settings = {"data.train": cases, "data.valid": cases, "chain.reading": reading, "chain.ngram_weight": 0}
    config = load_config("scratch", [f"--config.{key}={value}" for key, value in settings.items()])
    learner: Any = Plan.make("outlier", config).learner
    device = jax.local_devices()[0]
    return learner, next(learner.candidate_steps(device, make_mesh([device])))


if __name__ == "__main__":
    main()
