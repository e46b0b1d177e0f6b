"""A case's fact: the court's findings, then each defendant's prior record."""

import re
from collections.abc import Sequence

from hrn_jax.errors import UserError
from hrn_jax.judgments.leaks import without_leaks
from hrn_jax.judgments.narrative import STORIES, Voice
from hrn_jax.judgments.parties import Party
from hrn_jax.judgments.passages import Passage, joined

_SHORTEST_STORY = 15
_REFERENCE = re.compile(
    r"""
    (?:指控|起诉书|原审|原判|一审)[^。]{0,60}
        (?:一致|相同|相符|属实|无异(?!议)|事实清楚|予以(?:确认|认定))   # 与公诉机关指控的事实一致
    | (?:同|如|详?见)(?:起诉书|公诉机关|指控) | ^.{0,4}(?:同上|如上|如前) | 上述(?:犯罪)?事实(?:属实|清楚)
    """,
    re.VERBOSE,
)
_EVENT = re.compile(r"[\d×某一二三四五六七八九十〇零][年月日时]")


def fact_of(told: Sequence[tuple[Voice, Passage]], parties: Sequence[Party]) -> str:
    """The accusation stands in for findings that only adopt it, or that a summary trial leaves out."""
    names = [party.name.text for party in parties]
    said = {story: [sentence for voice, sentence in told if voice == story] for story in STORIES}
    findings = joined(said[Voice.FINDINGS]).text
    adopts = bool(_REFERENCE.search(findings.partition("。")[0][:150]))
    stands_alone = len(findings) >= _SHORTEST_STORY and (
        not adopts or len(findings) > len(joined(said[Voice.ACCUSATION]))
    )
    stories = STORIES[1:] if stands_alone else STORIES
    sentences = [
        (voice, without_leaks(sentence, names))
        for voice, sentence in told
        if voice in stories and not (len(sentence) < 150 and _REFERENCE.search(sentence.text))
    ]
    main = joined(sentence for voice, sentence in sentences if voice == stories[0]).text
    if len(main) < _SHORTEST_STORY or ((adopts or not stands_alone) and not _EVENT.search(main)):
        raise UserError("the fact only refers to the indictment" if adopts else "no account of the facts was found")
    return joined([*(sentence for _, sentence in sentences), *(party.record for party in parties)]).own.strip()
