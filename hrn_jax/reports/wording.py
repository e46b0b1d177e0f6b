"""A judgment in words, the same in the terminal and on the pages."""

from hrn_jax.cases.case import Judgment
from hrn_jax.cases.prediction import DefendantPrediction, StatutoryRange, TermRange
from hrn_jax.cases.terms import Term
from hrn_jax.reports.tables import counted

CIRCUMSTANCES_IN_ENGLISH = {
    "年龄大于75岁": "over 75",
    "聋哑或盲人": "deaf-mute or blind",
    "从犯": "accessory",
    "犯罪未遂": "attempt",
    "自首": "surrender",
    "坦白": "confession",
    "立功": "meritorious service",
    "累犯": "recidivist",
}
KINDS_IN_CHINESE = {
    "relationships": "犯罪关系",
    "circumstances": "量刑情节",
    "articles": "法条",
    "charges": "罪名",
    "term": "刑期",
}
_TERMS_WITHOUT_LENGTH = {
    "life": "life imprisonment",
    "suspended_death": "suspended death sentence",
    "death": "death",
    "deprivation_of_rights": "loss of political rights alone",
    "fine": "a fine alone",
    "no_principal_penalty": "no principal penalty",
    "none": "exempt from punishment",
    "acquittal": "acquittal",
}


def describe(judgment: Judgment) -> dict[str, str]:
    """A line for each label kind that the judgment has."""
    lists = {"circumstances": judgment.circumstances, "articles": judgment.articles, "charges": judgment.charges}
    lines = {kind: _listed(labels) for kind, labels in lists.items() if labels is not None}
    return lines | {"term": describe_term(judgment.term)} if judgment.term else lines


def describe_verdict(judgment: Judgment) -> str:
    """A court's charges and term in one line, such as 盗窃罪; 诈骗罪: 有期徒刑四年."""
    parts = ["; ".join(judgment.charges or ()), judgment.term.text if judgment.term else ""]
    return ": ".join(filter(None, parts)) or "no verdict given"


def glossed(label: str) -> str:
    return f"{label} ({CIRCUMSTANCES_IN_ENGLISH[label]})" if label in CIRCUMSTANCES_IN_ENGLISH else label


def describe_term(term: Term) -> str:
    english = counted(term.months, "month") if term.months else _TERMS_WITHOUT_LENGTH.get(term.kind)
    return f"{term.text} ({english}, class {term.term_class})" if english else term.text


def describe_answer(defendant: DefendantPrediction, answer: tuple[str, ...] | int) -> str:
    """An alternative's set of labels, or its term class."""
    if isinstance(answer, tuple):
        return _listed(answer)
    return f"{defendant.class_in_words(answer)} (class {answer})"


def describe_range(term_range: TermRange) -> str:
    return f"{term_range.text} (holds the true term {share(term_range.coverage)} of the time)"


def describe_statutory_range(law: StatutoryRange) -> str:
    return law.text + (" (the court may go lower)" if law.may_be_mitigated and law.min_months else "")


def how_chains_were_settled(defendant: DefendantPrediction) -> str:
    """Greedy decoding names the chain that won. Deciding by probability has no winner."""
    return f"{defendant.chain} is more confident" if defendant.chain else "their probabilities were averaged"


def share(fraction: float) -> str:
    """Whole percent that never rounds to none or to all."""
    if 0.99 < fraction < 1:
        return ">99%"
    return "<1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def _listed(labels: tuple[str, ...]) -> str:
    return "; ".join(map(glossed, labels)) or "none"  # Not 、 because charges contain it.


def training_note(dataset: str) -> str:
    """What a reader of a model's answers must know of its training cases, if anything."""
    return "This model was trained on synthetic cases." if dataset == "synthetic" else ""
