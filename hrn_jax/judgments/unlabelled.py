"""The case to predict, from an indictment, a judgment or a bare fact."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hrn_jax.cases.case import Case
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike
from hrn_jax.formats.readers import make_case
from hrn_jax.formats.validation import valid_fact
from hrn_jax.judgments.accused import accused_in
from hrn_jax.judgments.containers import read_text
from hrn_jax.judgments.facts import fact_of
from hrn_jax.judgments.narrative import Voice, voices
from hrn_jax.judgments.parties import parties_in
from hrn_jax.judgments.passages import Passage, joined
from hrn_jax.judgments.sections import sections_of


class DocumentCase(NamedTuple):
    """A case read from a document, and how much of the document its fact leaves out."""

    case: Case  # Its defendants have the labels that the document alleges or holds, and None where it does not say.
    document_characters: int  # White space is not counted.
    cut_characters: int  # 0 for a bare fact, which is kept whole.


def read_document_cases(path: PathLike, names: Sequence[str] | None = None) -> list[DocumentCase]:
    """One case for each indictment or judgment in a text, DOCX or HTML file, or one for a bare fact."""
    case = read_unlabelled_case(path, names)
    whole, kept = (len("".join(text.split())) for text in (read_text(path), case.fact))
    return [DocumentCase(case, whole, max(whole - kept, 0))]


def read_unlabelled_case(path: PathLike, names: Sequence[str] | None = None) -> Case:
    """From a text, DOCX or HTML file. Without `names`, the defendants are found in it."""
    text = read_text(path)
    try:
        return unlabelled_case(text, names)
    except UserError as error:
        raise UserError(f"{path}: {error}.") from None


def unlabelled_case(text: str, names: Sequence[str] | None = None) -> Case:
    """A document is cut to its fact, as `extract` cuts it. A bare fact is kept whole."""
    sections = sections_of(valid_fact(text))
    if sections.title and sections.verdict and not sections.is_criminal:
        raise UserError("this is a civil or administrative case, not a criminal one")
    told = list(voices(sections.body, starts_with_story=not sections.header))
    has_particulars = re.search("，[男女][，。]|公诉机关|检察院", joined(sections.header).text)
    has_reasoning = any("本院认为" in sentence.text for sentence in sections.reasoning)
    has_a_story = any(voice in (Voice.ACCUSATION, Voice.FINDINGS) for voice, _ in told)
    if not (has_reasoning or (has_particulars and (sections.title or has_a_story))):
        return make_case(text.strip(), names or _named_in(text))
    parties = parties_in(sections.header)
    fact = fact_of(told, parties)
    return make_case(fact, names or [party.name.own for party in parties] or _named_in(fact))


def _named_in(fact: str) -> list[str]:
    names = [fact[start:end] for start, end in accused_in(Passage.of(fact).text)]
    if not names:
        raise UserError("no defendant is named after 被告人. Give their names with --defendants")
    return names
