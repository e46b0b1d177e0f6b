"""A case's fact: the court's findings, then each defendant's prior record."""

import re
from collections.abc import Sequence

from hrn_jax.errors import UserError
from hrn_jax.judgments.narrative import STORIES, Voice, VoicedSentence
from hrn_jax.judgments.parties import Party
from hrn_jax.judgments.passages import CLAUSE_END, QUANTITY, Passage, joined
from hrn_jax.judgments.scrubbing import scrubbed

_STORY_LOST = "the story of the crime was lost: what is left of the findings does not tell it"
_SHORTEST_STORY = 15
_LONGEST_LEAD_IN = 9  # A clause such as 在本案审理过程中， is too short to tell of an act.
_REFERENCE = re.compile(
    r"""
    (?:指控|起诉书|原审|原判|一审|公诉机关|检察机关|检察院|与上述)[^。]{0,60}
        (?:一致|相同|相符|吻合|属实|无异(?!议)|无误|事实清楚|(?:没有|无)出入|予以(?:确认|认定))  # 与指控的事实一致
    | (?:^|事实)，?(?:同|如|详?见)(?:起诉书|公诉机关|指控) | 详见起诉书
    | ^.{0,4}(?:同上|如上|如前) | 上述(?:犯罪)?事实(?:属实|清楚)
    """,
    re.VERBOSE,
)
_DATE = re.compile(r"[\d×某一二三四五六七八九十〇零][年月日时]")
_MONTH = re.compile(r"\d{4}年\d{1,2}月")
_ONLY_THE_STATUTE = re.compile("他人|法律|法规|非法占有")
# What follows a crime. Findings that tell of nothing else add to the accusation, and do not replace it.
_AFTERMATH = re.compile("退[赔赃还缴出]|赔偿|谅解|[到归投]案|抓获|供述|发还|追回|扣押|判处|释放|前科|羁押|拘留|缴纳")
_NEEDLESS_BREAK = re.compile(r"(?<!\d)\n|\n(?!\d)")


def fact_of(body: Sequence[VoicedSentence], parties: Sequence[Party]) -> str:
    """The accusation stands in for findings that only adopt it or add to it, or that a summary trial leaves out."""
    names = [party.name.text for party in parties]
    accusation, findings = (_told_in(voice, body) for voice in (Voice.ACCUSATION, Voice.FINDINGS))
    adopts = bool(findings and _REFERENCE.search(joined(findings).text.partition("。")[0][:150]))
    stands_alone = _stands_alone(findings, accusation, adopts)
    main_voice = Voice.FINDINGS if stands_alone else Voice.ACCUSATION
    kept = [
        VoicedSentence(voice, scrubbed(_without_reference(sentence), names))
        for voice, sentence in body
        if voice in STORIES and (voice != Voice.ACCUSATION or not stands_alone)
    ]
    story = joined(_told_in(main_voice, kept)).text
    if not _is_a_story(story, needs_an_event=adopts or not stands_alone):
        told = joined(findings if stands_alone else accusation).text
        if adopts:
            raise UserError("the fact only refers to the indictment")
        raise UserError(_STORY_LOST if len(told) >= _SHORTEST_STORY else "no account of the facts was found")
    if _tells_only_the_aftermath([sentence for _, sentence in kept]):
        raise UserError(_STORY_LOST)
    fact = joined([*(sentence for _, sentence in kept), *(party.record for party in parties)])
    return fact.replace(_NEEDLESS_BREAK).own.replace("\n", " ").strip()


def _told_in(voice: Voice, body: Sequence[VoicedSentence]) -> list[Passage]:
    return [sentence for own, sentence in body if own == voice and sentence]


def _stands_alone(findings: Sequence[Passage], accusation: Sequence[Passage], adopts: bool) -> bool:
    """Whether the findings tell the whole story themselves."""
    found, accused = joined(findings).text, joined(accusation).text
    if len(found) < _SHORTEST_STORY:
        return False
    if len(found) > len(accused) and not (accused and _tells_only_the_aftermath(findings)):
        return True
    months = set(_MONTH.findall(accused))
    retells_it = not months or months & set(_MONTH.findall(found)) or 2 * len(found) > len(accused)
    return bool(retells_it) and not adopts and not _tells_only_the_aftermath(findings)


def _tells_only_the_aftermath(sentences: Sequence[Passage]) -> bool:
    """Whether each sentence gets to an arrest, a confession or a repayment before it has told of any act."""
    for sentence in sentences:
        aftermath = _AFTERMATH.search(sentence.text)
        clauses = sentence[: aftermath.start() if aftermath else None].split_after(CLAUSE_END)
        before = clauses[:-1] if aftermath else clauses
        if any(len(re.sub(r"[\d年月日时许]", "", clause.text)) > _LONGEST_LEAD_IN for clause in before):
            return False
    return True


def _without_reference(sentence: Passage) -> Passage:
    """与公诉机关指控的事实一致 tells nothing, though a date or an amount beside it does."""
    if not _REFERENCE.search(sentence.text):
        return sentence
    if not (QUANTITY.search(sentence.text) or _MONTH.search(sentence.text)):
        return Passage.of("")
    clauses = sentence.split_after(CLAUSE_END)
    return joined(one for one in clauses if QUANTITY.search(one.text) or not _REFERENCE.search(one.text))


def _is_a_story(text: str, *, needs_an_event: bool) -> bool:
    """An accusation may only restate the statute: 秘密窃取他人财物，应当受到法律的惩处."""
    is_abstract = not (_DATE.search(text) or QUANTITY.search(text)) and _ONLY_THE_STATUTE.search(text)
    return len(text) >= _SHORTEST_STORY and not (needs_an_event and is_abstract)
