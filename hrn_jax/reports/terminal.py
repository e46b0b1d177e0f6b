"""A prediction as a readable chain per defendant."""

from collections.abc import Iterator

from rich.padding import Padding
from rich.table import Column, Table

from hrn_jax import console
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.console import printable, printable_lines
from hrn_jax.reports.wording import (
    describe,
    describe_answer,
    describe_range,
    describe_statutory_range,
    how_chains_were_settled,
    share,
)

_LEAST_SHOWN = 0.05  # A runner-up that is less likely is only clutter.


def print_prediction(prediction: Prediction, fact: str = "") -> None:
    """The `fact` is needed only to quote evidence from."""
    console.results.print(printable(f"Case {prediction.id}"), style="bold")
    if prediction.fact_text:
        console.results.print(printable_lines(prediction.fact_text))
    if prediction.document_cut:
        console.results.print(f"{share(prediction.document_cut)} of the document was cut away to leave the fact.")
    if prediction.fact_read is not None and prediction.fact_read < 1:
        console.results.print(f"The model read {share(prediction.fact_read)} of the fact.", style="yellow")
    if prediction.unfamiliar:
        console.results.print("Unfamiliar: this case is unlike those that the model was trained on.", style="yellow")
    for defendant in prediction.defendants:
        steps = Table.grid(Column(style="dim", min_width=15), Column(overflow="fold"), padding=(0, 2))
        for step, answer in _steps(defendant, prediction, fact):
            steps.add_row(printable(step), printable(answer))
        console.results.print()
        console.results.print("  " + printable(defendant.name), style="bold cyan")
        console.results.print(Padding(steps, (0, 0, 0, 4), expand=False))
    console.results.print()


def _steps(defendant: DefendantPrediction, prediction: Prediction, fact: str) -> Iterator[tuple[str, str]]:
    if defendant.no_judgment:
        yield "no judgment", defendant.no_judgment
        return
    if prediction.relationships is not None:
        own = [f"{pair.helper} helped {pair.helped}" for pair in prediction.relationships if defendant.name in pair]
        yield "relationships", "; ".join(own) or "none"
    for kind, answer in describe(defendant.judgment).items():
        if kind in defendant.given:
            yield kind, f"{answer}  (given)"
        else:
            yield kind, f"{answer}  {share(defendant.confidences[kind])}" if kind in defendant.confidences else answer
        if kind != "articles" or "charges" not in defendant.evidence:  # Theirs would only repeat the charges'.
            for start, end in defendant.evidence.get(kind, ()):
                yield "", f"from “{' '.join(fact[start:end].split())}”"
        for other in defendant.alternatives.get(kind, ())[1:]:
            if other.probability >= _LEAST_SHOWN:
                yield "", f"or {describe_answer(defendant, other.answer)}  {share(other.probability)}"
    if defendant.term_range:
        yield "term range", describe_range(defendant.term_range)
    if law := defendant.statutory_range:
        yield "statutory range", describe_statutory_range(law)
        yield "", law.basis
    if defendant.confidence is not None:
        yield "confidence", share(defendant.confidence) + ("" if prediction.calibrated else " (uncalibrated)")
    if defendant.chains_agree:
        yield "chains", " and ".join(defendant.chains) + " agree"
    elif defendant.chains_agree is not None:
        yield "chains", f"disagree; {how_chains_were_settled(defendant)}"
        for chain, judgment in defendant.chains.items():
            if chain != defendant.chain:
                yield f"{chain} said", " | ".join(describe(judgment).values())
