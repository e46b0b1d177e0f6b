"""A first-instance criminal judgment as a labelled case."""

from collections.abc import Sequence

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.errors import UserError
from hrn_jax.formats.validation import Names, valid_fact
from hrn_jax.judgments.articles import articles_of_charges, cited_articles
from hrn_jax.judgments.circumstances import circumstances_in
from hrn_jax.judgments.facts import fact_of
from hrn_jax.judgments.narrative import Voice, voices
from hrn_jax.judgments.parties import Party, parties_in
from hrn_jax.judgments.passages import Passage, joined
from hrn_jax.judgments.sections import Sections, sections_of
from hrn_jax.judgments.verdicts import sentences_in


def extract_case(document: str, id: str | int = 0) -> Case:
    """Raises a UserError that says why, if the document gives no case."""
    sections = sections_of(document)
    _check_sort(sections)
    parties = _distinct(parties_in(sections.header))
    names = [party.name.text for party in parties]
    sentences = sentences_in(sections.verdict.text, names)
    told = list(voices(sections.body))
    fact = valid_fact(fact_of(told, parties))
    reasoning = joined(sections.reasoning).text
    circumstances = circumstances_in(reasoning, _without_the_defence(told), names)
    articles = articles_of_charges({one for charges, _ in sentences for one in charges}, cited_articles(reasoning))
    defendants = []
    for party, (charges, term), accepted in zip(parties, sentences, circumstances, strict=True):
        own = tuple(dict.fromkeys(articles[charge] for charge in charges)) if set(charges) <= set(articles) else None
        defendants.append(Defendant(party.name.own, Judgment(accepted, own, charges, term)))
    return Case(id, fact, tuple(defendants))


def _check_sort(sections: Sections) -> None:
    if not (sections.header or sections.body or sections.reasoning):
        raise UserError("the document is empty")
    if not sections.is_criminal:
        raise UserError("a civil or administrative case, not a criminal one" if sections.title else "not a judgment")
    if not sections.is_first_instance:
        raise UserError("an appeal, a retrial or a review, not a first-instance judgment")
    if sections.title == "起诉书" and not sections.verdict:
        raise UserError("an indictment, which has no verdict")
    if sections.title not in ("判决书", "") and "判处" not in sections.verdict.text:
        raise UserError("a ruling or a notice, not a judgment")
    if not sections.verdict:
        raise UserError("no verdict (判决如下) was found")


def _without_the_defence(told: Sequence[tuple[Voice, Passage]]) -> str:
    """The findings and the prosecutor's opinion, which may share a sentence with the list of evidence."""
    return "".join(
        sentence.text
        for voice, sentence in told
        if "辩" not in sentence.text.replace("供述和辩解", "") and (voice != Voice.EVIDENCE or "认为" in sentence.text)
    )


def _distinct(parties: Sequence[Party]) -> Sequence[Party]:
    if not parties:
        raise UserError("the header names no person as a defendant")
    if len({party.name.text for party in parties}) < len(parties):
        raise UserError("two defendants have the same name")
    Names([party.name.own for party in parties])
    return parties
