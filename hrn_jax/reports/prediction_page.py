"""The page of `predict --report`. Each case is stored as JSON and drawn only when chosen, so thousands stay quick."""

from collections.abc import Iterable
from typing import Any

from hrn_jax.cases.case import Case, Judgment
from hrn_jax.cases.characters import folded
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction, TermRange
from hrn_jax.files import PathLike
from hrn_jax.reports.pages import confidence_view, write_page
from hrn_jax.reports.wording import (
    describe,
    describe_answer,
    describe_statutory_range,
    glossed,
    how_chains_were_settled,
    share,
)
from hrn_jax.text.normalizing import normalize_case


def write_prediction_page(path: PathLike, items: Iterable[tuple[Case, Prediction]], *, note: str = "") -> None:
    cases = (_case_view(case, prediction) for case, prediction in items)
    write_page(path, "prediction", scripts=("fact", "cards", "case"), cases=cases, note=note)


def _case_view(case: Case, prediction: Prediction) -> dict[str, Any]:
    defendants = prediction.defendants
    names = [defendant.name for defendant in defendants]
    confidences = [defendant.confidence for defendant in defendants if defendant.confidence is not None]
    partly_read = prediction.fact_read is not None and prediction.fact_read < 1
    return {
        "id": str(case.id),
        "names": names,
        "simplified": [folded(name) for name in names if folded(name) != name],  # So that 陈某 finds 陳某.
        "charges": list(dict.fromkeys(charge for one in defendants for charge in one.judgment.charges or ())),
        "judged": not all(defendant.no_judgment for defendant in defendants),
        "lowest": confidence_view(min(confidences, default=None)),
        "unfamiliar": bool(prediction.unfamiliar),
        "disagreeing": any(defendant.chains_agree is False for defendant in defendants),
        "fact": case.fact,
        "read": share(prediction.fact_read or 0) if partly_read else None,
        "cut": share(prediction.document_cut) if prediction.document_cut else None,
        "unread": prediction.unread,
        "mentions": [tuple(mention) for mention in normalize_case(case).original_mentions()],
        "relationships": prediction.relationships,
        "calibrated": prediction.calibrated,
        "defendants": [_defendant_view(defendant) for defendant in defendants],
    }


def _defendant_view(defendant: DefendantPrediction) -> dict[str, Any]:
    disagreeing = defendant.chains if defendant.chains_agree is False else {}
    law = defendant.statutory_range
    return {
        "name": defendant.name,
        "noJudgment": defendant.no_judgment,
        "answers": [_answer_view(defendant, kind, text) for kind, text in describe(defendant.judgment).items()],
        "termRange": defendant.term_range and _range_view(defendant.term_range),
        "confidence": None if defendant.confidence is None else share(defendant.confidence),
        "statutoryRange": law and {"text": describe_statutory_range(law), "basis": law.basis},
        "chain": defendant.chain,
        "settled": how_chains_were_settled(defendant),
        "agreeing": list(defendant.chains) if defendant.chains_agree else [],
        "disagreeing": [(chain, describe(judgment)) for chain, judgment in disagreeing.items()],
        "attention": [(int(start), int(end), round(float(weight), 4)) for (start, end), weight in defendant.attention],
    }


def _answer_view(defendant: DefendantPrediction, kind: str, text: str) -> dict[str, Any]:
    """One label kind's answer, with its runners-up."""
    ranked = defendant.alternatives.get(kind, ())
    own = next((one for one in ranked if _is_the_answer(one, defendant.judgment, kind)), None)
    confidence = defendant.confidences.get(kind, own.probability if own else None)
    return {
        "kind": kind,
        "choices": _choices(defendant, kind, text),
        "given": kind in defendant.given,
        "confidence": None if confidence is None else share(confidence),
        "alternatives": [
            (describe_answer(defendant, one.answer), share(one.probability)) for one in ranked if one is not own
        ],
    }


def _choices(defendant: DefendantPrediction, kind: str, text: str) -> list[dict[str, Any]]:
    """What a reader can choose to see the evidence of: each label by itself, or else the whole answer."""
    whole = defendant.evidence.get(kind)  # None if none was looked for.
    labels = () if kind == "term" else getattr(defendant.judgment, kind)
    choices = [{"text": glossed(label), "evidence": defendant.label_evidence.get(label, whole)} for label in labels]
    return choices or [{"text": text, "evidence": whole}]


def _is_the_answer(alternative: Alternative, judgment: Judgment, kind: str) -> bool:
    if isinstance(alternative.answer, tuple):
        return set(alternative.answer) == set(getattr(judgment, kind))
    return judgment.term is not None and alternative.answer == judgment.term.term_class


def _range_view(term_range: TermRange) -> dict[str, str]:
    return {"text": term_range.text, "coverage": share(term_range.coverage)}
