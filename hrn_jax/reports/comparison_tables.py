"""A comparison's tables, as text, Markdown or LaTeX."""

import re
import statistics
from collections.abc import Callable, Iterator, Sequence

from hrn_jax import console
from hrn_jax.console import printable
from hrn_jax.reports.tables import KIND_TITLES, Bold, TextTable, counted, percent, print_table, term_rules_sentence
from hrn_jax.scoring.comparison import Comparison, ResultRow
from hrn_jax.scoring.metrics import FEWEST_CASES_TO_TEST, METRICS, RESAMPLES, Difference, paired_bootstrap
from hrn_jax.scoring.paper import AUTHORS_TERM, PUBLISHED, compare_rules

FORMATS = ("text", "markdown", "latex")
_METRIC_TITLES = dict(zip(METRICS, ("Acc", "MP", "MR", "F1"), strict=True))
_TESTED = ("accuracy", "macro_f1")
_CASES = {"multiljp": "MultiLJP {} case", "synthetic": "synthetic {} case"}
_ABSENT = "-"
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: f"${char}$" for char in "<>|"},
    **{char: "{" + char + "}" for char in "[]*"},  # After the \\ that ends a row, they would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
}


def print_comparison(comparison: Comparison, table_format: str = "text") -> None:
    kinds, notes = list(comparison.defendants), list(_notes(comparison))
    if table_format == "text":  # A terminal has room for one label kind at a time.
        for table in _tables(comparison, [[kind] for kind in kinds]):
            print_table(table)
        console.results.print(*map(printable, notes), sep="\n")
    else:
        render = {"markdown": _markdown, "latex": _latex}[table_format]
        console.results.print(*render(list(_tables(comparison, [kinds])), notes), sep="\n", soft_wrap=True)


def _tables(comparison: Comparison, kinds_per_table: Sequence[Sequence[str]]) -> Iterator[TextTable]:
    yield from (_score_table(comparison, kinds) for kinds in kinds_per_table)
    if _has_differences(comparison):
        yield from (_difference_table(comparison, kinds) for kinds in kinds_per_table)


def _score_table(comparison: Comparison, kinds: Sequence[str]) -> TextTable:
    columns = [column for kind in kinds for column in _score_columns(comparison.rows, kind)]
    seeds = [*(str(len(row.runs)) for row in comparison.systems), _ABSENT]
    rows = [list(cells) for cells in zip([row.title for row in comparison.rows], seeds, *columns, strict=True)]
    if _has_published(comparison):
        rows += _published_rows(kinds)
    covered = "; ".join(f"{KIND_TITLES[kind]}: {counted(comparison.defendants[kind], 'defendant')}" for kind in kinds)
    cases = counted(len(comparison.cases), _CASES.get(comparison.dataset, "{} case").format(comparison.split))
    return TextTable(f"{cases}, % ({covered})", ["run", "seeds", *_columns(kinds, list(_METRIC_TITLES.values()))], rows)


def _score_columns(rows: Sequence[ResultRow], kind: str) -> Iterator[list[str]]:
    summaries = [[counts.summary() for counts in row.tallies(kind)] for row in rows]
    for metric in METRICS:
        values = [[summary[metric] for summary in seeds] for seeds in summaries]
        # Rounded as printed, so that equal figures are both bold. A row that was given gold labels does not compete.
        competing = [
            float(percent(statistics.mean(seeds))) if seeds and not row.gold_first_level else -1
            for row, seeds in zip(rows, values, strict=True)
        ]
        best = max(0, *competing)
        cells = map(_mean_and_spread, values)
        yield [Bold(cell) if mean == best else cell for cell, mean in zip(cells, competing, strict=True)]


def _mean_and_spread(values: Sequence[float]) -> str:
    spread = f"±{percent(statistics.stdev(values))}" if len(values) > 1 else ""
    return percent(statistics.mean(values)) + spread if values else _ABSENT


def _published_rows(kinds: Sequence[str]) -> Iterator[list[str]]:
    for name, scores in PUBLISHED.items():
        if scores.keys() & kinds:
            values = [value for kind in kinds for value in scores.get(kind, [None] * len(METRICS))]
            yield [f"published: {name}", _ABSENT, *(_ABSENT if value is None else f"{value:.2f}" for value in values)]


def _difference_table(comparison: Comparison, kinds: Sequence[str]) -> TextTable:
    reference = comparison.reference
    rows = [
        [row.title, *(cell for kind in kinds for cell in _differences(row, reference, kind))]
        for row in comparison.rows
        if row is not reference
    ]
    title = f"Difference from {reference.title}, in points ({'; '.join(KIND_TITLES[kind] for kind in kinds)})"
    return TextTable(title, ["run", *_columns(kinds, [_METRIC_TITLES[metric] for metric in _TESTED])], rows)


def _differences(row: ResultRow, reference: ResultRow, kind: str) -> list[str]:
    if not (row.tallies(kind) and reference.tallies(kind)):
        return [_ABSENT] * len(_TESTED)
    differences = paired_bootstrap(row.tallies(kind), reference.tallies(kind))
    return [_difference_cell(differences[metric]) for metric in _TESTED]


def _difference_cell(difference: Difference) -> str:
    points = f"{100 * difference.value:+.2f}"
    if difference.p is None:
        return f"{points} (too few cases)"
    return f"{points} (p<0.001)" if difference.p < 0.001 else f"{points} (p={difference.p:.3f})"


def _columns(kinds: Sequence[str], metrics: Sequence[str]) -> list[str]:
    if len(kinds) == 1:
        return list(metrics)
    return [f"{KIND_TITLES[kind]} {metric}" for kind in kinds for metric in metrics]


def _has_differences(comparison: Comparison) -> bool:
    return len(comparison.systems) > 1 or comparison.reference is comparison.commonest


def _has_published(comparison: Comparison) -> bool:
    return comparison.dataset == "multiljp" and comparison.split == "test"


def _notes(comparison: Comparison) -> Iterator[str]:
    if comparison.dataset == "synthetic":
        yield "These cases are synthetic: the figures say nothing about real ones."
    if any(len(row.runs) > 1 for row in comparison.rows):
        yield "Figures are the mean ± the standard deviation over seeds."
    counted_in = "training cases" if comparison.commonest.runs[0].experiment.commonest else "scored cases themselves"
    yield f"The commonest label is counted in the {counted_in}."
    if any(row.gold_first_level for row in comparison.rows):
        yield "Gold level 1 is given the true relationships and circumstances, so it is never marked as the best."
    yield from _unmatched_notes(comparison.systems)
    if AUTHORS_TERM in comparison.defendants:
        yield term_rules_sentence(compare_rules(one for case in comparison.cases for one in case.defendants)) + "."
    if _has_differences(comparison):
        yield (
            f"p is from a two-sided paired bootstrap over cases ({RESAMPLES:,} resamples; needs "
            f"{FEWEST_CASES_TO_TEST} cases). It covers the choice of cases, not of seeds, and is not corrected for "
            "multiple comparisons."
        )
    if _has_published(comparison):
        yield "Published rows are quoted from Lyu et al. (2023), not run here. Their terms follow the authors' rule."


def _unmatched_notes(rows: Sequence[ResultRow]) -> Iterator[str]:
    for row in rows:
        if missing := max(run.missing_defendants for run in row.runs):
            yield f"{row.title} gives no prediction for {counted(missing, 'defendant')}, counted as wrong."
        if unknown := max(run.unknown_cases for run in row.runs):
            yield f"{row.title} predicts {counted(unknown, 'other case')}, ignored."


def _cells(cells: Sequence[str], escape: Callable[[str], str], bold: str) -> Iterator[str]:
    return (bold % escape(cell) if isinstance(cell, Bold) else escape(cell) for cell in cells)


def _markdown(tables: Sequence[TextTable], notes: Sequence[str]) -> Iterator[str]:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))

    for table in tables:
        header, *rows = (
            "| " + " | ".join(_cells(cells, escape, "**%s**")) + " |" for cells in [table.header, *table.rows]
        )
        yield from (escape(table.title), "", header, "| --- |" + " ---: |" * (len(table.header) - 1), *rows, "")
    yield from (f"- {escape(note)}" for note in notes)


def _latex(tables: Sequence[TextTable], notes: Sequence[str]) -> Iterator[str]:
    def escape(text: str) -> str:
        return printable(text).translate(str.maketrans(_LATEX))

    yield r"% Needs \usepackage{booktabs,graphicx}."
    for table in tables:
        header, *rows = (
            " & ".join(_cells(cells, escape, r"\textbf{%s}")) + r" \\" for cells in [table.header, *table.rows]
        )
        yield from (r"\begin{table*}", r"\centering", r"\resizebox{\linewidth}{!}{%")
        yield r"\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}"
        yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}")
        yield from (r"\caption{" + escape(" ".join([table.title + ".", *notes])) + "}", r"\end{table*}")
