"""A prediction as a readable chain per defendant."""

from collections.abc import Iterator

from rich.padding import Padding
from rich.table import Column, Table

from hrn_jax import console
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.console import printable
from hrn_jax.reports.wording import describe, describe_answer, describe_range, share

_LEAST_SHOWN = 0.05  # A runner-up that is less likely is only clutter.


def print_prediction(prediction: Prediction) -> None:
    console.results.print(printable(f"Case {prediction.id}"), style="bold")
    if prediction.fact_read is not None and prediction.fact_read < 1:
        console.results.print(f"The model read {share(prediction.fact_read)} of the fact.", style="yellow")
    if prediction.unfamiliar:
        console.results.print("Unfamiliar: this case is unlike those that the model was trained on.", style="yellow")
    for defendant in prediction.defendants:
        steps = Table.grid(Column(style="dim", min_width=13), Column(overflow="fold"), padding=(0, 2))
        for step, answer in _chain_of(defendant, prediction):
            steps.add_row(printable(step), printable(answer))
        console.results.print()
        console.results.print("  " + printable(defendant.name), style="bold cyan")
        console.results.print(Padding(steps, (0, 0, 0, 4), expand=False))
    console.results.print()


def _chain_of(defendant: DefendantPrediction, prediction: Prediction) -> Iterator[tuple[str, str]]:
    if defendant.no_judgment:
        yield "no judgment", defendant.no_judgment
        return
    if prediction.relationships is not None:
        own = [f"{pair.helper} helped {pair.helped}" for pair in prediction.relationships if defendant.name in pair]
        yield "relationships", "; ".join(own) or "none"
    for kind, answer in describe(defendant.judgment).items():
        yield kind, f"{answer}  {share(defendant.confidences[kind])}" if kind in defendant.confidences else answer
        for other in defendant.alternatives.get(kind, ())[1:]:
            if other.probability >= _LEAST_SHOWN:
                yield "", f"or {describe_answer(other.answer)}  {share(other.probability)}"
    if defendant.term_range:
        yield "term range", describe_range(defendant.term_range)
    if defendant.confidence is not None:
        yield "confidence", share(defendant.confidence) + ("" if prediction.calibrated else " (uncalibrated)")
    if defendant.chains_agree:
        yield "chains", " and ".join(defendant.chains) + " agree"
    elif defendant.chains_agree is not None:
        yield "chains", f"disagree; {defendant.chain} is more confident" if defendant.chain else "disagree"
        for chain, judgment in defendant.chains.items():
            if chain != defendant.chain:
                yield f"{chain} said", " | ".join(describe(judgment).values())
