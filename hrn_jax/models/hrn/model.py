"""An HRN with its weights: cases in, raw predictions out."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.models.hrn.chain_state import ChainState, DeliberatingChainState
from hrn_jax.models.hrn.generation import local_generator
from hrn_jax.models.hrn.ngrams import NgramPath
from hrn_jax.models.seam import Params
from hrn_jax.nn.execution import Execution

if TYPE_CHECKING:
    from hrn_jax.models.hrn.spec import HrnSpec


class HrnModel:
    """HRN's side of `seam.Model`."""

    def __init__(self, spec: "HrnSpec", params: Params, execution: Execution) -> None:
        self.spec, self.generator = spec, local_generator(spec, execution)
        self.loaded = self.generator.load(spec.network_params(params))
        self._ngrams = NgramPath(spec.ngrams, params, spec.candidates) if spec.ngrams else None

    def predict(self, cases: Sequence[Case], *, explain: bool, given: Collection[str] = ()) -> list[Prediction]:
        states = self._start(cases, bool(given))
        self.generator.run_chain(self.loaded, states, explain=explain)
        return [state.prediction(explain=explain) for state in states]

    def warm_up(self) -> None:
        self.generator.warm_up(self.loaded)

    def _start(self, cases: Sequence[Case], gold_first_level: bool) -> list[ChainState]:
        prompts = self.spec.prompt_builder
        if self.spec.chain.decision == "greedy":
            return [ChainState(case, prompts, gold_first_level=gold_first_level) for case in cases]
        opinions = self._ngrams.opinions(cases, gold_first_level) if self._ngrams else [{} for _ in cases]
        return [
            DeliberatingChainState(case, prompts, self.spec.decider, by_name, gold_first_level=gold_first_level)
            for case, by_name in zip(cases, opinions, strict=True)
        ]
