"""HRN with a prior: another model's probabilities over the same candidate answers.

This is not late fusion. The prior steers the search and the later prompts, so it is handed to the network, which does
not know where it comes from. An HRN without one goes through this module too, and comes out as it is.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.labels import Labels
from hrn_jax.cases.prediction import Prediction
from hrn_jax.chain.tasks import Chain
from hrn_jax.config import Config
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.files import Path, resolve_path
from hrn_jax.hardware.sharding import from_first_process, make_mesh, replicate_locally
from hrn_jax.models import families
from hrn_jax.models.decisions import find_candidates
from hrn_jax.models.fitted import FittedSpec
from hrn_jax.models.gradient import GradientLearner
from hrn_jax.models.hrn import family as hrn
from hrn_jax.models.hrn.family import HrnSpec
from hrn_jax.models.hrn.init import from_trained
from hrn_jax.models.hrn.rerank import PriorLogProbs
from hrn_jax.models.seam import ModelSpec, Params, ParamShapes
from hrn_jax.storage.trained import FROZEN, read_trained
from hrn_jax.storage.workdir import MODEL_FILE


@dataclasses.dataclass(frozen=True)
class EnsembleSpec:
    """A network and its prior. The prior is fitted once, and kept among the frozen weights."""

    network: HrnSpec
    prior: FittedSpec
    family = "hrn"

    @property
    def dataset(self) -> str:
        return self.network.dataset

    @property
    def labels(self) -> Labels:
        return self.network.labels

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.network.kinds

    def to_json(self) -> dict[str, Any]:
        prior = {"family": self.prior.family, "labels": self.prior.labels.to_json()} | self.prior.to_json()
        return self.network.to_json() | {"prior": prior}

    def files(self) -> dict[str, bytes]:
        return self.network.files() | self.prior.files()

    def describe(self) -> dict[str, str]:
        share = f"`{self.prior.family}`, which gives {self.network.chain.ngram_weight:.0%} of each answer's score"
        return self.network.describe() | {"Ensembled with": share}

    def for_export(self, params: Params) -> tuple["EnsembleSpec", dict[str, bytes]]:
        network, files = self.network.for_export(params)
        return dataclasses.replace(self, network=network), files

    def param_shapes(self) -> ParamShapes:
        return self.network.param_shapes() | self.stored(self.prior.param_shapes())

    def stored(self, prior_params: Mapping[str, Any]) -> dict[str, Any]:
        """The prior's weights, under their names in the ensemble."""
        return {f"{FROZEN}{self.prior.family}.{name}": array for name, array in prior_params.items()}

    def fit_prior(self, corpus: Corpus) -> dict[str, Any]:
        log.info(f"Fitting the prior, `{self.prior.family}`.")
        return self.stored(self.prior.fit(corpus)[0])

    def prior_params(self, params: Params) -> Params:
        names = self.stored({name: name for name in self.prior.param_shapes()})
        return {name: params[stored] for stored, name in names.items()}

    def bind(self, params: Params, precision: str) -> "Ensemble":
        return Ensemble(self, params, precision)


class Ensemble:
    """Both models with their weights."""

    def __init__(self, spec: EnsembleSpec, params: Params, precision: str) -> None:
        self.network = spec.network.bind(params, precision)
        self.prior = spec.prior.bind(spec.prior_params(params), precision)
        self._candidates = spec.network.candidates

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        predictions = self.network.predict(cases, explain=explain, given=given, priors=self._priors(cases, given))
        # The prior reads the whole fact, so any part of it can change the answer.
        return [dataclasses.replace(prediction, fact_read=1.0, unread=()) for prediction in predictions]

    def warm_up(self) -> None:
        self.network.warm_up()
        self.prior.warm_up()

    def _priors(self, cases: Sequence[Case], given: Collection[str]) -> list[dict[str, PriorLogProbs]]:
        """For each case, by the defendants' names."""
        scores = self.prior.score(cases, given=given)
        by_decision = {
            decision: candidates.aligned(scores.answers[kind], scores.log_probs[kind])
            for decision, candidates in self._candidates.items()
            if (kind := candidates.scored_kind) in scores.answers
        }
        priors: list[dict[str, PriorLogProbs]] = [{} for _ in cases]
        for row, (case, name) in enumerate(scores.defendants):
            priors[case][name] = {decision: rows[row] for decision, rows in by_decision.items()}
        return priors


class _LearnerWithPrior(GradientLearner):
    spec: EnsembleSpec

    def fit_prior(self, corpus: Corpus) -> dict[str, Any]:
        return self.spec.fit_prior(corpus)


def load_spec(saved: Mapping[str, Any], folder: Path) -> HrnSpec | EnsembleSpec:
    network = hrn.load_spec(saved, folder)
    if not (prior := saved.get("prior")):
        return network
    return EnsembleSpec(network, families.family_module(prior["family"]).load_spec({**saved, **prior}, folder))


def make_learner(
    config: Config, splits: Splits, dataset: str, resumed: HrnSpec | EnsembleSpec | None
) -> GradientLearner:
    source = None if resumed else _Source.find(config.model.pretrained)
    kept = source if source and config.chain.has_prior and source.keeps_its_prior(config.chain, splits.train) else None
    learner = hrn.make_learner(
        config,
        splits,
        dataset,
        _network_of(resumed) if resumed else None,
        source=from_trained(_network_of(source.spec), source.read_params) if source else None,
        more_answers=kept.answers(splits.train.labels.kinds) if kept else (),
    )
    network: Any = learner.spec
    spec: Any = resumed or network
    if kept:
        spec = dataclasses.replace(kept.spec, network=network)  # type: ignore[call-arg]
    elif not resumed and config.chain.has_prior:
        spec = _with_new_prior(network, config.model.prior, splits.train)
    if not isinstance(spec, EnsembleSpec):
        return learner
    if not kept:
        return _LearnerWithPrior(**vars(dataclasses.replace(learner, spec=spec)))

    def first_params() -> dict[str, Any]:
        return learner.first_params() | spec.stored(jax.device_get(spec.prior_params(kept.read_params())))

    return dataclasses.replace(learner, spec=spec, first_params=first_params)


def with_decision(
    spec: HrnSpec | EnsembleSpec,
    params: Params,
    decision: str | None,
    ngram_weight: float | None,
    training_cases: Callable[[], Corpus | None],
) -> tuple[ModelSpec, Params]:
    """See `families.with_decision`. What is not chosen stays as it was trained, and a weight implies `probability`."""
    network = _network_of(spec)
    trained = network.chain.decision, network.chain.ngram_weight if isinstance(spec, EnsembleSpec) else 0.0
    decision = decision or ("probability" if ngram_weight else trained[0])
    if decision not in ("greedy", "probability"):
        raise UserError(f"decision must be greedy or probability, not {decision!r}.")
    if ngram_weight is None:
        ngram_weight = trained[1] if decision == "probability" else 0.0
    if not 0 <= ngram_weight <= 1:
        raise UserError(f"ngram_weight must be from 0 to 1, not {ngram_weight}.")
    if ngram_weight and decision == "greedy":
        raise UserError("ngram_weight would have no effect: greedy decoding takes no prior. Leave one of them out.")
    if (decision, ngram_weight) == trained:
        return spec, params

    @functools.cache
    def corpus() -> Corpus:
        if (found := training_cases()) is None:
            raise UserError(
                "This choice needs the model's training cases, since it was stored without candidate answers or a "
                "prior. Give its work directory, with the training file where `train` found it."
            )
        return found

    choice: dict[str, Any] = {"decision": decision, "ngram_weight": ngram_weight}
    network = dataclasses.replace(network, chain=dataclasses.replace(network.chain, **choice))
    if decision == "probability" and not network.candidates:
        network = dataclasses.replace(network, candidates=find_candidates(corpus(), network.chain.defendant_kinds))
    if not ngram_weight:
        return network, {name: params[name] for name in network.param_shapes()}
    if isinstance(spec, EnsembleSpec):
        return dataclasses.replace(spec, network=network), params
    ensemble = _with_new_prior(network, Config().model.prior, corpus())
    return ensemble, params | from_first_process(ensemble.fit_prior(corpus()))


def parts_of(spec: HrnSpec | EnsembleSpec, params: Params) -> dict[str, tuple[ModelSpec, Params]]:
    if not isinstance(spec, EnsembleSpec):
        return {}
    network = with_decision(spec, params, None, 0.0, lambda: None)
    return {"network": network, spec.prior.family: (spec.prior, spec.prior_params(params))}


@dataclasses.dataclass(frozen=True)
class _Source:
    """A model trained here that a new run is fine-tuned from."""

    folder: Path
    spec: HrnSpec | EnsembleSpec

    @classmethod
    def find(cls, pretrained: str | None) -> "_Source | None":
        if not pretrained or not ((folder := resolve_path(pretrained)) / MODEL_FILE).exists():
            return None
        spec = families.load_spec(folder)
        if not isinstance(spec, HrnSpec | EnsembleSpec):
            raise UserError(f"{folder} is a {spec.family} model, and HRN can start only from another HRN.")
        return cls(folder, spec)

    def read_params(self) -> Params:
        stored = read_trained(self.folder, self.spec.param_shapes()).params
        return replicate_locally(stored, make_mesh(jax.local_devices()[:1]))

    def keeps_its_prior(self, chain: Chain, corpus: Corpus) -> bool:
        """A prior cannot be trained further, so the run gets whichever has more to go on: the source's or a new one."""
        if not isinstance(self.spec, EnsembleSpec):
            return False
        defendants = max(sum(candidates.counts) for candidates in self.spec.network.candidates.values())
        if lacking := set(chain.restricted_to(corpus.labels.kinds).defendant_kinds) - set(self.spec.prior.kinds):
            log.warning(f"The prior of {self.folder} knows no {' or '.join(sorted(lacking))}, so a new one is fitted.")
            return False
        if defendants < corpus.summary.defendants:
            log.info(f"These cases outnumber those of {self.folder}, so a new prior is fitted on them.")
            return False
        log.info(f"The prior of {self.folder}, fitted on {defendants:,} defendants, is kept, and so are its answers.")
        return True

    def answers(self, kinds: Collection[str]) -> list[Case]:
        """Its candidates of these kinds, as cases with no fact and as many defendants as had each."""
        cases = []
        for candidates in _network_of(self.spec).candidates.values():
            for row, count in enumerate(candidates.counts):
                fields = {kind: labels for kind, labels in candidates.fields(row).items() if kind in kinds}
                cases.append(Case(0, "", (Defendant("", Judgment(**fields)),) * count))
        return cases


def _network_of(spec: HrnSpec | EnsembleSpec) -> HrnSpec:
    return spec.network if isinstance(spec, EnsembleSpec) else spec


def _with_new_prior(network: HrnSpec, family: str, corpus: Corpus) -> EnsembleSpec:
    prior = families.family_module(family).new_spec(corpus, network.chain.defendant_kinds, network.dataset)
    return EnsembleSpec(network, prior)
