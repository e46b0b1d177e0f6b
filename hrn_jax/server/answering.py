"""From a request's case or document to its prediction, by the same steps as `predict`."""

import dataclasses
from collections.abc import Collection
from typing import Any

from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import GIVEN_KINDS, Prediction
from hrn_jax.errors import UserError
from hrn_jax.formats.entries import Note
from hrn_jax.formats.fields import shown
from hrn_jax.formats.schemas import read_record, split_names
from hrn_jax.formats.validation import valid_fact
from hrn_jax.inference.predictor import Predictor
from hrn_jax.inference.similar import CaseIndex
from hrn_jax.judgments.unlabelled import DocumentCase, uploaded_cases
from hrn_jax.law.statute import all_charges
from hrn_jax.reports.prediction_page import case_view, served_page
from hrn_jax.reports.wording import training_note
from hrn_jax.server.schemas import AskedCase, DocumentCases

_WARM_UP_FACT = "2019年3月，被告人王某伙同被告人李某盗窃电缆，价值15000元。案发后，王某主动投案。"


@dataclasses.dataclass(frozen=True)
class ServedModel:
    """A model, and the decided cases in which it finds similar ones."""

    predictor: Predictor
    similar: CaseIndex | None = None

    def warm_up(self) -> None:
        """Compiles the model, and loads the tables and patterns that a first case would wait for."""
        self.predictor.warm_up()
        self.view(AskedCase.model_validate({"fact": _WARM_UP_FACT}))

    def predict(self, asked: AskedCase, *, explain: bool, show_fact: bool = False) -> tuple[Case, Prediction]:
        if asked.defendants is None:
            asked = _only_case_in_text(asked)
        case = _read_case(asked)
        judgments = [defendant.judgment for defendant in case.defendants]
        given = [kind for kind in GIVEN_KINDS if any(getattr(judgment, kind) is not None for judgment in judgments)]
        (prediction,) = self.predictor.predict_many([case], explain=explain, given=given, similar=self.similar)
        fact_text = case.fact if show_fact else None
        return case, dataclasses.replace(prediction, fact_text=fact_text, document_cut=asked.document_cut)

    def view(self, asked: AskedCase) -> dict[str, Any]:
        """The case as the page draws it, with evidence."""
        return case_view(*self.predict(asked, explain=True))

    def page(self, max_bytes: int) -> str:
        spec = self.predictor.spec
        charges = dict.fromkeys([*spec.labels.charges, *all_charges()])  # Those that the model knows come first.
        return served_page(charges=charges, max_bytes=max_bytes, note=training_note(spec.dataset))


def read_upload(name: str, data: bytes, defendants: str = "", given: Collection[str] = ()) -> DocumentCases:
    """Of the labels that a document alleges or holds, its cases keep only the `given` kinds."""
    found, skipped = uploaded_cases(name, data, split_names(defendants))
    return DocumentCases(cases=[_as_request(one, given) for one in found], skipped=list(map(in_own_words, skipped)))


def in_own_words(message: str) -> str:
    """A reader's message, with the request's field in place of the command's flag."""
    return message.replace("--defendants", '"defendants"')


def _as_request(found: DocumentCase, given: Collection[str]) -> AskedCase:
    case = found.case
    defendants = [{"name": one.name} | {kind: getattr(one.judgment, kind) for kind in given} for one in case.defendants]
    cut = found.cut_characters / found.document_characters if found.cut_characters else None
    return AskedCase.model_validate({"id": case.id, "fact": case.fact, "defendants": defendants, "document_cut": cut})


def _only_case_in_text(asked: AskedCase) -> AskedCase:
    """Reads the text as `predict --fact` reads a file."""
    if asked.model_extra:  # A misspelt "defendants" must not go unnoticed.
        raise UserError(f'A case without "defendants" has only "id" and "fact", not {shown(list(asked.model_extra))}.')
    found = read_upload("fact", valid_fact(asked.fact).encode("utf-8-sig"))
    if (count := len(found.cases) + len(found.skipped)) > 1:
        raise UserError(f"The text holds {count} documents. Send each by itself, or have /cases part them.")
    return found.cases[0].model_copy(update={"id": asked.id})


def _read_case(asked: AskedCase) -> Case:
    """A label that a file would lose with a warning is refused, since the sender sees no warnings."""
    notes: list[Note] = []
    case = read_record(dict(asked), 0, notes)
    if notes:
        raise UserError(notes[0].detail)
    return case
