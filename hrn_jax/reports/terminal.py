"""A prediction as a readable chain per defendant."""

from collections.abc import Iterator

from rich.padding import Padding
from rich.table import Column, Table

from hrn_jax import console
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.reports.tables import printable
from hrn_jax.reports.wording import describe, share


def print_prediction(prediction: Prediction) -> None:
    console.results.print(printable(f"Case {prediction.id}"), style="bold")
    if prediction.fact_read is not None and prediction.fact_read < 1:
        console.results.print(f"The model read {share(prediction.fact_read)} of the fact.", style="yellow")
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
    yield from describe(defendant.judgment).items()
    if defendant.confidence is not None:
        yield "confidence", share(defendant.confidence) + ("" if prediction.calibrated else " (uncalibrated)")
    if defendant.chains_agree:
        yield "chains", " and ".join(defendant.chains) + " agree"
    elif defendant.chains_agree is not None:
        yield "chains", f"disagree; {defendant.chain} is more confident" if defendant.chain else "disagree"
        for chain, judgment in defendant.chains.items():
            if chain != defendant.chain:
                yield f"{chain} said", " | ".join(describe(judgment).values())
