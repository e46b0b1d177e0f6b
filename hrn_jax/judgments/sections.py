"""The four sections of a judgment or an indictment, and what sort of document it is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hrn_jax.judgments.layout import sentences_of
from hrn_jax.judgments.narrative import opens_a_narrative
from hrn_jax.judgments.passages import DATE, Passage, joined

_TITLE_CHARACTERS = 300
_TITLE = re.compile("(?:判决|裁定|调解|决定|通知)书|(?<!号)起诉书(?!指控|认定|[中所的，])")
_PROCEDURE = re.compile(
    r"""
    起诉书，?指控 | 提起(?:公诉|控诉|自诉) | 检察院以.{0,40}(?:诉|指控)    # 某检察院以某号起诉书指控…
    | (?:检察院|公诉机关)(?:起诉)?指控 | 法院审理.{0,150}一案
    | 本案由.{0,40}(?:侦查|调查)终结                                       # An indictment's.
    """,
    re.VERBOSE,
)
_PARTY = re.compile("，[男女][，。]|公诉机关|检察院|法院|自诉人")
_EVENT = re.compile(DATE)
_REASONING = re.compile(
    "(?:[一二三四五六七八九十]、|综上所述，|综上，)?(?:本院|本庭|本案|合议庭)(?:经?审[理查]后?)?认为"
)
_PROOF_OF_A_COUNT = re.compile("(?:认定)?(?:上述|以上)(?:犯罪)?事实.{0,60}(?:下列|以下|如下|等)证据")
_LOOSE_REASONING = re.compile("本院认为|行为均?已?(?:分别)?构成.{2,30}罪")
_VERDICT = re.compile("(?:判决|判处|裁定)如下|(?:作出)?如下判决|规定，?判决(?=：)")
# Whatever words a court opens its verdict with, the first conviction follows the articles that it cites.
_AFTER_THE_CITATIONS = re.compile(
    r"(?:[条款项》）]|规定)[^。《]{0,30}?。?(?=(?:[一1][、.])?被告(?:人|单位)[^，。：]{2,60}，?(?:判处|免[予于除]|单处))"
)
_ENDING = re.compile("如不服|不服本判决|本(?:判决|裁定)为终审|审判[长员]|此致")
_LATER_INSTANCE = re.compile("刑[一二三四五]?[终再抗复核监申更执]|原公诉机关|抗诉机关|上诉人|原审被告")


class Sections(NamedTuple):
    """A part that the document lacks is empty."""

    header: Sequence[Passage]  # The title and the parties.
    body: Sequence[Passage]  # The procedure, the accusation, the pleas, the findings and the evidence.
    reasoning: Sequence[Passage]  # From 本院认为 to the articles cited.
    verdict: Passage

    @property
    def is_ruling(self) -> bool:
        """Some judgments bear a wrong title, so the verdict has a say."""
        opening = self.reasoning[-1].text if self.reasoning and self.verdict else ""
        if self.title in ("判决书", ""):
            return opening.endswith("裁定如下") and not re.search("罪，?判处", self.verdict.text)
        return opening.endswith("裁定如下") or "判处" not in self.verdict.text

    @property
    def title(self) -> str:
        """Such as 判决书 or 起诉书."""
        found = _TITLE.search(self._top)
        return found[0] if found else ""

    @property
    def is_criminal(self) -> bool:
        return bool(re.search("刑事|公诉机关|被告人|自诉人|检察院", self._top)) and not re.search(
            "(?<!附带)(?:民事|行政)(?:判决|裁定|调解)书", self._top.partition("。")[0]
        )

    @property
    def is_first_instance(self) -> bool:
        # Later in the header, a prior record may cite an appeal's number.
        return not _LATER_INSTANCE.search(re.split("(?<!原审)被告人", self._top)[0])

    @property
    def _top(self) -> str:
        return joined([*self.header[:8], *self.body[:3]]).text[:_TITLE_CHARACTERS]


def sections_of(document: Passage) -> Sections:
    sentences = sentences_of(document)
    texts = [sentence.text for sentence in sentences]
    opening = _verdict_opening(texts)
    verdict = Passage("", "")
    if opening is not None:
        index, end = opening
        last = _first(texts, _ENDING, index + 1)
        verdict = joined([sentences[index][end:], *sentences[index + 1 : last]])
        sentences = [*sentences[:index], sentences[index][:end]]
        texts = texts[: index + 1]
    body = next((i for i, text in enumerate(texts) if _PROCEDURE.search(text) or opens_a_narrative(text)), 0)
    if not any(_PARTY.search(text) for text in texts[:body]) and any(map(_EVENT.match, texts[:body])):
        body = 0  # An excerpt that starts with its story has no header.
    reasoning = _reasoning_start(texts, body, has_verdict=opening is not None)
    return Sections(sentences[:body], sentences[body:reasoning], sentences[reasoning:], verdict)


def _verdict_opening(texts: Sequence[str]) -> tuple[int, int] | None:
    """The indices of the sentence and the character at which the verdict starts.

    The last opening counts, since a verdict that is quoted as evidence comes before the court's own.
    """
    opening = None
    for index, text in enumerate(texts):
        if opening and text.startswith("如不服"):
            break
        if "判决" in text or "如下" in text:
            found = _VERDICT.search(text)
            opening = (index, found.end()) if found else opening
    return opening or _first_conviction(texts)


def _first_conviction(texts: Sequence[str]) -> tuple[int, int] | None:
    for index in range(_first(texts, _REASONING, 0), len(texts)):
        if "刑法" in texts[index] and not re.search("建议|追究", texts[index]):
            found = _AFTER_THE_CITATIONS.search("".join(texts[index : index + 2]))
            if found and found.end() <= len(texts[index]):
                return index, found.end()
    return None


def _reasoning_start(texts: Sequence[str], body: int, *, has_verdict: bool) -> int:
    """A court may also write 本院认为 before its findings, to weigh the evidence, or after each count."""
    starts = [index for index in range(body, len(texts)) if _REASONING.match(texts[index])]
    if starts:
        findings = next((i for i in range(body, starts[-1]) if texts[i].startswith("经审理查明")), body)
        proofs = (i for i in range(findings, starts[-1]) if _PROOF_OF_A_COUNT.match(texts[i]))
        last_count = max(proofs, default=findings)
        return next(start for start in starts if start >= last_count)
    if not has_verdict:
        return len(texts)
    loose = (index for index in reversed(range(body, len(texts))) if _LOOSE_REASONING.search(texts[index]))
    return next(loose, len(texts) - 1)


def _first(texts: Sequence[str], pattern: re.Pattern[str], start: int) -> int:
    return next((index for index in range(start, len(texts)) if pattern.match(texts[index])), len(texts))
