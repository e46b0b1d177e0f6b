"""The cases to predict, from indictments, judgments or a bare fact."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike
from hrn_jax.formats.readers import make_case
from hrn_jax.formats.validation import valid_fact
from hrn_jax.judgments.accused import accused_in
from hrn_jax.judgments.containers import Document, read_text
from hrn_jax.judgments.extraction import (
    ParsedDocument,
    check_is_first_instance_judgment,
    labels_alleged,
    labels_held,
    parse_document,
)
from hrn_jax.judgments.facts import fact_of
from hrn_jax.judgments.layout import documents_of, normalized_passage, unwrapped
from hrn_jax.judgments.narrative import STORIES, Voice, opens_a_narrative
from hrn_jax.judgments.passages import Passage, joined
from hrn_jax.judgments.sources import documents_in, uploaded_source
from hrn_jax.text.normalizing import normalize_case

_OWN_DEFENDANTS = "each with its own defendants. Leave out --defendants"


class DocumentCase(NamedTuple):
    """A case read from a document, and how much of the document its fact leaves out."""

    case: Case  # Its defendants have the labels that the document alleges or holds, and None where it does not say.
    document_characters: int  # White space is not counted.
    cut_characters: int  # 0 for a bare fact, which is kept whole.


class FoundCases(NamedTuple):
    """What several documents gave."""

    cases: list[DocumentCase]  # Each has its file's name as its id.
    skipped: list[str]  # For each document that gave none, a message that names it and says why.


def uploaded_cases(name: str, data: bytes, names: Sequence[str] | None = None) -> FoundCases:
    """The cases of a document or a zip that is held in memory. Its name gives its format."""
    return find_cases(documents_in(uploaded_source(name, data)), names)


def find_cases(documents: Iterable[Document], names: Sequence[str] | None = None) -> FoundCases:
    """A document that gives no case is skipped. Raises a UserError that says why, if none gives one."""
    cases: dict[str | int, DocumentCase] = {}
    skipped = []
    for found in (one for document in documents for one in _cases_or_reasons(document, names)):
        if isinstance(found, str):
            skipped.append(found)
        elif found.case.id in cases:
            skipped.append(f"{found.case.id}: an earlier case has the same id.")
        else:
            cases[found.case.id] = found
        if names and len(cases) > 1:
            raise UserError(f"There are several documents, {_OWN_DEFENDANTS}.")
    if len(skipped) == 1 and not cases:
        raise UserError(skipped[0])
    if not cases:
        reasons = skipped or ["No .txt, .docx, .pdf or .html file was found."]
        raise UserError("\n  ".join(["No document gave a case.", *reasons]))
    return FoundCases(list(cases.values()), skipped)


def _cases_or_reasons(document: Document, names: Sequence[str] | None) -> Iterator[DocumentCase | str]:
    if document.unreadable:
        yield document.unreadable
        return
    try:
        found = _cases_or_errors(document.text, names, document.ids())
    except UserError as error:
        found = {document.id: error}
    yield from (f"{id}: {one}." if isinstance(one, UserError) else one for id, one in found.items())


def read_document_cases(path: PathLike, names: Sequence[str] | None = None) -> list[DocumentCase]:
    """One case for each indictment or judgment in a text, DOCX, PDF or HTML file, or one for a bare fact."""
    text = read_text(path)
    try:
        return document_cases(text, names)
    except UserError as error:
        raise UserError(f"{path}: {error}.") from None


def read_unlabelled_case(path: PathLike, names: Sequence[str] | None = None) -> Case:
    """The fact and the names of a file that holds one document. Without `names`, the defendants are found in it."""
    (case, _, _), *others = read_document_cases(path, names)
    if others:
        raise UserError(f"{path} holds {1 + len(others)} documents. Read them with read_document_cases.")
    return Case(case.id, case.fact, tuple(map(Defendant, case.names)))


def document_cases(text: str, names: Sequence[str] | None = None) -> list[DocumentCase]:
    """Each document is cut to its fact, as `extract` cuts it. The cases' ids count from 0."""
    found, cases = _cases_or_errors(text, names, itertools.count()).values(), []
    if names and len(found) > 1:
        raise UserError(f"it holds {len(found)} documents, {_OWN_DEFENDANTS}")
    for number, one in enumerate(found, 1):
        if isinstance(one, UserError):
            raise UserError(f"document {number}: {one}") if len(found) > 1 else one
        cases.append(one)
    return cases


def _cases_or_errors(
    text: str, names: Sequence[str] | None, ids: Iterable[str | int]
) -> dict[str | int, DocumentCase | UserError]:
    """By id, for each document in the text."""
    documents = documents_of(valid_fact(text))
    found: dict[str | int, DocumentCase | UserError] = {}
    for id, document in zip(ids, documents, strict=False):
        try:
            found[id] = _document_case(document, names, id, text if len(documents) == 1 else None)
        except UserError as error:
            found[id] = error
    return found


def _document_case(document: Passage, names: Sequence[str] | None, id: str | int, text: str | None) -> DocumentCase:
    """`text` is the document as it was written, if it stands alone. Only then may it be a bare fact."""
    parsed = parse_document(document)
    if text is not None and _is_a_bare_fact(parsed):
        fact = unwrapped(text)
        return DocumentCase(make_case(fact, names or _named_in(fact), id), _characters(fact), 0)
    case, whole = _case_of(parsed, names, id), _characters(document.own)
    return DocumentCase(case, whole, max(whole - _characters(case.fact), 0))


def _is_a_bare_fact(document: ParsedDocument) -> bool:
    """As opposed to a whole document, or an excerpt that goes on from the story to the evidence or the reasoning."""
    sections, voices = document.sections, [voice for voice, _ in document.body]
    if sections.title and sections.verdict and not sections.is_criminal:
        return False
    if any("本院认为" in sentence.text for sentence in sections.reasoning):
        return False
    has_particulars = re.search("，[男女][，。]|公诉机关|检察院", joined(sections.header).text)
    if has_particulars and (sections.title or Voice.ACCUSATION in voices or Voice.FINDINGS in voices):
        return False
    if Voice.EVIDENCE not in voices and not (sections.body and opens_a_narrative(sections.body[0].text)):
        return True
    # Data sets' facts often end in one sentence on the accusation's evidence.
    interruptions = sum(voice not in STORIES for voice in voices)
    return interruptions < (1 if Voice.FINDINGS in voices else 2) or not set(voices) & set(STORIES)


def _case_of(document: ParsedDocument, given_names: Sequence[str] | None, id: str | int) -> Case:
    if document.sections.title and not document.sections.is_criminal:
        raise UserError("this is a civil or administrative case, not a criminal one")
    fact = fact_of(document.body, document.parties)
    case = make_case(fact, given_names or [party.name.own for party in document.parties] or _named_in(fact), id)
    names = normalize_case(case).case.names
    everyone = [party.name.text for party in document.parties] or names
    labels = dict(zip(everyone, _labels(document, everyone), strict=True))
    defendants = (Defendant(own, labels.get(name, Judgment())) for own, name in zip(case.names, names, strict=True))
    return dataclasses.replace(case, defendants=tuple(defendants))


def _labels(document: ParsedDocument, names: Sequence[str]) -> list[Judgment]:
    if not document.sections.verdict:
        return labels_alleged(document, names)
    try:
        check_is_first_instance_judgment(document.sections)
        return labels_held(document, names)
    except UserError:  # An appeal or an acquittal has a fact to predict from, but no labels that can be read.
        return [Judgment()] * len(names)


def _named_in(fact: str) -> list[str]:
    passage = normalized_passage(fact)
    names = [passage.own[start:end] for start, end in accused_in(passage.text)]
    if not names:
        raise UserError("no defendant is named after 被告人. Give their names with --defendants")
    return names


def _characters(text: str) -> int:
    return len("".join(text.split()))
