"""The page of `eval --report`: the scores, and where the mistakes are."""

from collections.abc import Iterable, Mapping
from typing import Any

from hrn_jax.cases.case import Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.cases.terms import TERM_CLASSES
from hrn_jax.files import PathLike
from hrn_jax.reports import plots, tables
from hrn_jax.reports.pages import write_page
from hrn_jax.reports.wording import describe, glossed, share
from hrn_jax.scoring import mistakes
from hrn_jax.scoring.matching import Matching, Pair, match
from hrn_jax.scoring.metrics import LabelScore, tally

_MONTHS_OF_CLASS = (">240", "121–240", "85–120", "61–84", "37–60", "25–36", "13–24", "10–12", "7–9", "1–6", "0")
_CONFUSIONS_SHOWN = 10
_MISTAKES_SHOWN = 20


def write_evaluation_page(
    path: PathLike,
    cases: Iterable[Case],
    predictions: Iterable[Prediction],
    scores: Mapping[str, Any],
    *,
    multiljp: bool = False,
    training_log: plots.Log = (),
    validation_log: plots.Log = (),
    note: str = "",
) -> None:
    matching = match(cases, predictions, multiljp=multiljp)
    kinds = matching.kinds
    write_page(
        path,
        "evaluation",
        note=note,
        scores=scores,
        outcome_kinds=matching.outcome_kinds,
        main_table=tables.main_table(scores),
        detail_tables=list(tables.detail_tables(scores)),
        summary=list(tables.summary_sentences(scores)),
        unmatched=list(tables.unmatched_sentences(scores)),
        per_label={kind: _per_label(matching, kind) for kind in kinds if kind != "relationships"},
        term_confusion=_term_confusion(matching) if "term" in kinds else None,
        confused_charges=mistakes.confused_charges(matching).most_common(_CONFUSIONS_SHOWN),
        calibration_plot="calibration" in scores and plots.calibration_plot(scores["calibration"]["bins"]),
        loss_plot=training_log and plots.loss_plot(training_log),
        validation_plot=validation_log and plots.validation_plot(validation_log),
        mistakes=[_mistake(pair, kinds) for pair in mistakes.confident_mistakes(matching, _MISTAKES_SHOWN)],
        percent=tables.percent,
        counted=tables.counted,
    )


def _per_label(matching: Matching, kind: str) -> list[LabelScore]:
    """Terms from longest to shortest, other labels from commonest to rarest."""
    labels = tally(matching, kind).per_label()
    if kind == "term":
        by_class = {score.label: score for score in labels}
        return [
            by_class[term_class]._replace(label=f"{term_class}: {months} months")
            for term_class, months in enumerate(_MONTHS_OF_CLASS)
            if term_class in by_class
        ]
    labels.sort(key=lambda score: -score.support)
    return [score._replace(label=glossed(str(score.label))) for score in labels]


def _term_confusion(matching: Matching) -> dict[str, Any]:
    counts = mistakes.term_confusion(matching)
    unanswered = [None] if any(predicted is None for _, predicted in counts) else []
    columns = [*range(TERM_CLASSES), *unanswered]
    rows = [(months, [counts[gold, column] for column in columns]) for gold, months in enumerate(_MONTHS_OF_CLASS)]
    return {"columns": columns, "rows": rows}


def _mistake(pair: Pair, kinds: Iterable[str]) -> dict[str, Any]:
    assert pair.prediction is not None and pair.prediction.confidence is not None
    gold, predicted = describe(pair.defendant.judgment), describe(pair.prediction.judgment)
    rows = [(kind, gold[kind], predicted.get(kind, "-"), pair.is_right([kind])) for kind in kinds if kind in gold]
    return {
        "case": pair.case,
        "name": pair.defendant.name,
        "confidence": share(pair.prediction.confidence),
        "rows": rows,
        "wrong": [kind for kind, _, _, right in rows if not right],
    }
