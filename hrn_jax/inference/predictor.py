"""Cases in, predictions out. Validation, `eval`, `predict` and the Python API all go through here."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax

from hrn_jax.cases.case import Case, Relationship
from hrn_jax.cases.characters import simplified_case
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.chain.tasks import FIRST_LEVEL
from hrn_jax.formats.readers import as_case
from hrn_jax.hardware import cluster
from hrn_jax.hardware.sharding import make_mesh, replicate_locally
from hrn_jax.inference.criminal_facts import why_not_criminal
from hrn_jax.inference.familiarity import Familiarity
from hrn_jax.models.seam import ModelSpec, Params
from hrn_jax.scoring.calibration import Calibration, finished

# Cases are sorted by length within a chunk. Its size for each device bounds memory, whatever the file's size.
_CHUNK_CASES, _CHUNK_CHARACTERS = 256, 2_000_000


class Predictor:
    """A trained model, ready on this process's devices. `hrn_jax.load` gives one."""

    def __init__(
        self,
        spec: ModelSpec,
        params: Params,
        precision: str,
        calibration: Calibration | None = None,
        familiarity: Familiarity | None = None,
    ) -> None:
        self.spec, self.calibration, self.familiarity = spec, calibration, familiarity
        self.model = spec.bind(replicate_locally(params, make_mesh(jax.local_devices())), precision)

    def predict(self, fact: str, defendants: Sequence[str], *, explain: bool = False) -> Prediction:
        """`explain` adds the model's attention to each sentence, and the parts of the fact that were not read."""
        return next(self.predict_many([(fact, defendants)], explain=explain))

    def predict_many(
        self,
        cases: Iterable[Case | tuple[str, Sequence[str]] | Mapping[str, Any]],
        *,
        explain: bool = False,
        gold_first_level: bool = False,
        screen: bool = True,
    ) -> Iterator[Prediction]:
        """Predictions in the order of `cases`: a stream of `Case`s, (fact, defendants) pairs or dicts in any schema.

        With `screen`, a text that is no criminal fact gets no judgment.
        """
        for chunk in in_chunks(as_case(value, position) for position, value in enumerate(cases)):
            reasons = [why_not_criminal(case.fact) if screen else None for case in chunk]
            criminal = [case for case, reason in zip(chunk, reasons, strict=True) if not reason]
            raw = iter(self.predict_raw(criminal, explain=explain, gold_first_level=gold_first_level))
            for case, reason in zip(chunk, reasons, strict=True):
                yield _refused(case, reason) if reason else self.finish(case, next(raw))

    def warm_up(self) -> None:
        """Compiles every program that prediction can need, so that no later call stalls."""
        self.model.warm_up()

    def predict_raw(
        self, cases: Sequence[Case], *, explain: bool = False, gold_first_level: bool = False
    ) -> list[Prediction]:
        """Several processes must all pass the same cases. Each works on its share, and all get every prediction."""
        processes = jax.process_count()
        share = cases[jax.process_index() :: processes]
        # Models know only simplified characters, and these stand at the same places.
        found = self.model.predict(
            list(map(simplified_case, share)), explain=explain, given=FIRST_LEVEL if gold_first_level else ()
        )
        shares = cluster.gather(list(map(_with_own_names, share, found)))
        return [shares[index % processes][index // processes] for index in range(len(cases))]

    def finish(self, case: Case, raw: Prediction) -> Prediction:
        """As users get it: calibrated, and doubted if the case is unlike the training cases."""
        prediction = finished(raw, self.calibration)
        return self.familiarity.apply(case, prediction) if self.familiarity else prediction


def in_chunks(cases: Iterable[Case]) -> Iterator[list[Case]]:
    chunk: list[Case] = []
    characters, devices = 0, jax.device_count()
    for case in cases:
        chunk.append(case)
        characters += len(case.fact)
        if len(chunk) >= _CHUNK_CASES * devices or characters >= _CHUNK_CHARACTERS * devices:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _refused(case: Case, reason: str) -> Prediction:
    return Prediction(case.id, tuple(DefendantPrediction(name, no_judgment=reason) for name in case.names))


def _with_own_names(case: Case, prediction: Prediction) -> Prediction:
    pairs = list(zip(prediction.defendants, case.names, strict=True))
    own = {defendant.name: name for defendant, name in pairs}
    relationships = prediction.relationships
    return dataclasses.replace(
        prediction,
        defendants=tuple(dataclasses.replace(defendant, name=name) for defendant, name in pairs),
        relationships=relationships and tuple(Relationship(own[one.helper], own[one.helped]) for one in relationships),
    )
