"""The page of `predict --report`. Each case is stored as JSON and drawn only when chosen, so thousands stay quick."""

from collections.abc import Iterable
from typing import Any

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import find_mentions
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.files import PathLike
from hrn_jax.reports.pages import write_page
from hrn_jax.reports.wording import describe, share


def write_prediction_page(path: PathLike, items: Iterable[tuple[Case, Prediction]], *, note: str = "") -> None:
    write_page(path, "prediction", cases=(_case_view(case, prediction) for case, prediction in items), note=note)


def _case_view(case: Case, prediction: Prediction) -> dict[str, Any]:
    defendants = prediction.defendants
    names = [defendant.name for defendant in defendants]
    partly_read = prediction.fact_read is not None and prediction.fact_read < 1
    return {
        "id": str(case.id),
        "names": names,
        "charges": list(dict.fromkeys(charge for one in defendants for charge in one.judgment.charges or ())),
        "disagree": any(defendant.chains_agree is False for defendant in defendants),
        "fact": case.fact,
        "read": share(prediction.fact_read or 0) if partly_read else None,
        "unread": prediction.unread,
        "mentions": [tuple(mention) for mention in find_mentions(case.fact, names)],
        "relationships": prediction.relationships,
        "calibrated": prediction.calibrated,
        "defendants": [_defendant_view(defendant) for defendant in defendants],
    }


def _defendant_view(defendant: DefendantPrediction) -> dict[str, Any]:
    disagreeing = defendant.chains if defendant.chains_agree is False else {}
    return {
        "name": defendant.name,
        "noJudgment": defendant.no_judgment,
        "judgment": describe(defendant.judgment),
        "confidence": None if defendant.confidence is None else share(defendant.confidence),
        "chain": defendant.chain,
        "agreeing": list(defendant.chains) if defendant.chains_agree else [],
        "disagreeing": [(chain, describe(judgment)) for chain, judgment in disagreeing.items()],
        "attention": [(int(start), int(end), round(float(weight), 4)) for (start, end), weight in defendant.attention],
    }
