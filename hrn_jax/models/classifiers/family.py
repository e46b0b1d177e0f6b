"""How a neural baseline is made and loaded: its side of `models/seam.py`."""

import functools
import importlib
from types import ModuleType
from typing import Any

import numpy as np

from hrn_jax.config import Config
from hrn_jax.console import log
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.models.classifiers.examples import LabelledFacts
from hrn_jax.models.classifiers.model import ClassifierSpec
from hrn_jax.models.classifiers.objective import objectives
from hrn_jax.models.gradient import GradientLearner, Sampler
from hrn_jax.models.seam import Learner


def _architectures(family: str) -> ModuleType:
    """The module with the family's `new_architecture(config, corpus)` and `load_architecture(saved, folder)`."""
    match family:
        case "topjudge" | "mpbfn" | "ladan" | "neurjudge" | "mamd":
            return importlib.import_module("hrn_jax.models.classifiers.word_models")
        case "bert" | "lawformer":
            return importlib.import_module("hrn_jax.models.classifiers.transformer")
    raise ValueError(f"{family} is not a classifier.")


def make_learner(config: Config, splits: Splits, dataset: str, resumed: ClassifierSpec | None) -> Learner:
    family, corpus = config.model.family, splits.train
    architecture = resumed.architecture if resumed else _architectures(family).new_architecture(config, corpus)
    kinds = tuple(kind for kind in architecture.kinds if kind in corpus.labels.kinds)
    if not kinds:
        raise UserError(f"{family} predicts {' and '.join(architecture.kinds)}, and {corpus.source} has none.")
    examples = LabelledFacts(corpus, architecture.vocabulary, kinds)
    _log_missing_labels(family, architecture.kinds, examples)
    spec = resumed or ClassifierSpec(
        family=family,
        dataset=dataset,
        labels=corpus.labels,
        architecture=architecture,
        kinds=kinds,
        multi_label=examples.multi_label,
        median_months=examples.median_months,
    )
    sampler = Sampler(examples.questions, config.train, by_case=False, seed=config.seed)

    def first_params() -> dict[str, np.ndarray]:
        random = spec.random_params(config.seed)
        facts = (examples[index].fact.ids for index in range(len(examples.questions)))
        return random | architecture.pretrained_params(config, random, facts)

    compile_prediction = functools.partial(spec.compile_prediction, config.model.precision)
    return GradientLearner(
        spec=spec,
        settings=config.train,
        sampler=sampler,
        objectives=functools.partial(objectives, spec, config, examples, sampler),
        group_of=architecture.group_of,
        first_params=first_params,
        compile_validation=compile_prediction if splits.valid or splits.test else None,
    )


def load_spec(saved: dict[str, Any], folder: Path) -> ClassifierSpec:
    return ClassifierSpec.from_json(saved, _architectures(saved["family"]).load_architecture(saved, folder))


def _log_missing_labels(family: str, possible: tuple[str, ...], examples: LabelledFacts) -> None:
    if missing := [kind for kind in possible if kind not in examples.labelled]:
        kept = " and ".join(examples.labelled)
        log.info(f"The training cases have no {' or '.join(missing)}, so {family} keeps its parts for {kept} only.")
    defendants = sum(examples.questions)
    for kind, count in examples.labelled.items():
        if count < defendants:
            log.info(f"{family} learns {kind} from the {count:,} of {defendants:,} defendants who have that label.")
