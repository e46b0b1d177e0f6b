"""A court document as a case: its fact, its defendants, and the labels that it holds or alleges."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.terms import Term
from hrn_jax.errors import UserError
from hrn_jax.formats.validation import Names, valid_fact
from hrn_jax.judgments.charges import alleged_charges, articles_of_charges, cited_articles, convictions_in_verdict
from hrn_jax.judgments.circumstances import circumstances_in
from hrn_jax.judgments.facts import fact_of
from hrn_jax.judgments.layout import documents_of
from hrn_jax.judgments.narrative import Voice, VoicedSentence, voices
from hrn_jax.judgments.parties import Party, parties_in, with_one_spelling
from hrn_jax.judgments.passages import Passage, joined
from hrn_jax.judgments.sections import Sections, sections_of


class ParsedDocument(NamedTuple):
    """An indictment or a judgment, taken apart."""

    sections: Sections
    parties: Sequence[Party]
    body: Sequence[VoicedSentence]


def extract_case(document: str, id: str | int = 0) -> Case:
    """The labelled case of one first-instance judgment. Raises a UserError that says why, if it gives none."""
    first, *others = documents_of(document)
    if others:
        raise UserError(f"the text holds {1 + len(others)} documents. Pass one at a time, or use the extract command")
    return case_of_judgment(first, id)


def case_of_judgment(document: Passage, id: str | int) -> Case:
    parsed = parse_document(document)
    check_is_first_instance_judgment(parsed.sections)
    _check_names(parsed.parties)
    judgments = labels_held(parsed, [party.name.text for party in parsed.parties])
    fact = valid_fact(fact_of(parsed.body, parsed.parties))
    names = [party.name.own for party in parsed.parties]
    return Case(id, fact, tuple(map(Defendant, names, judgments)))


def parse_document(document: Passage) -> ParsedDocument:
    sections = sections_of(document)
    parties = parties_in(sections)
    sections = with_one_spelling(sections, parties)
    body = voices(sections.body, [party.name.text for party in parties], starts_with_story=not sections.header)
    return ParsedDocument(sections, parties, body)


def check_is_first_instance_judgment(sections: Sections) -> None:
    if not (sections.header or sections.body or sections.reasoning):
        raise UserError("the document is empty")
    if not sections.is_criminal:
        raise UserError("a civil or administrative case, not a criminal one" if sections.title else "not a judgment")
    if not sections.is_first_instance:
        raise UserError("an appeal, a retrial or a review, not a first-instance judgment")
    if sections.title == "起诉书" and not sections.verdict:
        raise UserError("an indictment, which has no verdict")
    if sections.is_ruling:
        raise UserError("a ruling or a notice, not a judgment")
    if not sections.verdict:
        raise UserError("no verdict (判决如下) was found")


def labels_held(document: ParsedDocument, names: Sequence[str]) -> list[Judgment]:
    """What a judgment gives each defendant. Raises a UserError unless its verdict convicts just these people."""
    convictions = convictions_in_verdict(document.sections.verdict.text, names)
    reasoning = joined(document.sections.reasoning).text
    circumstances = circumstances_in(reasoning, _without_the_defence(document.body), names)
    return _judgments(reasoning, convictions, circumstances)


def labels_alleged(document: ParsedDocument, names: Sequence[str]) -> list[Judgment]:
    """What an indictment alleges. Its silence on circumstances does not say that there are none."""
    opinions = (sentence for _, sentence in document.body if re.match("(?:公诉|检察)机关认为", sentence.text))
    opinion = joined(document.sections.reasoning or opinions).text
    circumstances = [own or None for own in circumstances_in(opinion, "", names)]
    return _judgments(opinion, [(charges, None) for charges in alleged_charges(opinion, names)], circumstances)


def _judgments(
    reasoning: str,
    charges_and_terms: Sequence[tuple[tuple[str, ...] | None, Term | None]],
    circumstances: Sequence[tuple[str, ...] | None],
) -> list[Judgment]:
    every_charge = {charge for charges, _ in charges_and_terms for charge in charges or ()}
    article_of = articles_of_charges(every_charge, cited_articles(reasoning))
    judgments = []
    for (charges, term), accepted in zip(charges_and_terms, circumstances, strict=True):
        articles = None
        if charges and all(charge in article_of for charge in charges):
            articles = tuple(dict.fromkeys(article_of[charge] for charge in charges))
        judgments.append(Judgment(accepted, articles, charges, term))
    return judgments


def _without_the_defence(body: Sequence[VoicedSentence]) -> str:
    """The findings and the prosecutor's opinion, which may share a sentence with the list of evidence."""
    return "".join(
        sentence.text
        for voice, sentence in body
        if "辩" not in sentence.text.replace("供述和辩解", "") and (voice != Voice.EVIDENCE or "认为" in sentence.text)
    )


def _check_names(parties: Sequence[Party]) -> None:
    if not parties:
        raise UserError("the header names no person as a defendant")
    if len({party.name.text for party in parties}) < len(parties):
        raise UserError("two defendants have the same name")
    Names([party.name.own for party in parties])
