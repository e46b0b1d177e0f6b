"""Tells the story in a document's body from the evidence and the argument that are woven through it."""

import enum
import re
import unicodedata
from collections.abc import Iterator, Sequence

import cn2an

from hrn_jax.judgments.passages import DATE, NUMBERING, Passage


class Voice(enum.Enum):
    """What a sentence of the body belongs to."""

    ACCUSATION = enum.auto()  # 公诉机关指控, and in an appeal 原判认定
    FINDINGS = enum.auto()  # 经审理查明
    FURTHER_FINDINGS = enum.auto()  # 另查明
    EVIDENCE = enum.auto()
    ARGUMENT = enum.auto()  # Procedure, pleas, the prosecutor's opinion and the civil claim.


STORIES = (Voice.ACCUSATION, Voice.FINDINGS, Voice.FURTHER_FINDINGS)

_OPENING = re.compile(
    rf"""(?:{NUMBERING}(?:[^，。]{{1,20}}?(?:罪|事实))??)?(?:
    (?P<FURTHER_FINDINGS>(?:本院|此外，)?经?(?:另|又|再|还|同时|并)经?(?:审理|庭审)?查(?:明|实|(?=[，：])))  # 另查明
    | (?P<FINDINGS>
        (?:[^，：]{{0,20}}指控，?并|现|本案|本院)?经?过?(?:本院|法庭|依法|公开|开庭|一审|二审)*
        (?:审理|庭审|审查|侦查|再审)后?，?(?:查明|认定|确认)                          # 经审理查明, 经依法审查查明
        | (?:本院|现已?|经本院)查明 | 本院(?:确认|认定)(?:以下|如下)事实
        | .{{0,30}}(?:质证|认证|审理)，(?:本院)?查明(?=：|如下))                # 经举证、质证，查明：
    | (?P<ACCUSATION>
        (?:[^，：]{{0,30}}检察院[^，：]{{0,50}}?|公诉机关[^，：]{{0,3}}?|起诉书?|自诉人[^，：]{{1,20}}?)
        (?:指控称?|诉称|控诉称?)(?![^，：]{{0,80}}(?:犯[^，：]+罪|罪名|一案))   # 某检察院指控, but not 指控王某犯盗窃罪
        | [^，：]{{0,30}}指控[^，：]{{0,80}}事实(?:如下|是)：                    # 某检察院指控王某犯盗窃罪的事实如下：
        | (?:原审?|一审|[^，：]{{0,25}}法院(?:一审|原审)?(?=判决|经?审理))
            (?:判决?|法院)?(?:经?审理)?(?:认定|查明))                           # 原判认定
    )(?:的?(?:犯罪|案件)?事实(?:如下|是|为)|如下事实|如下)?[，：]?""",
    re.VERBOSE,
)
_EVIDENCE = re.compile(
    r"""
    (?:上述|以上|上列|前述|该[起节笔项宗]|本[起节案]|指控)[^，。]{0,12}事实
        .{0,200}?(?:证据|证实|证明|为证|佐证|证言|书证|异议)                     # 上述事实，有…等证据证实
    | ^(?:上述|以上)事实，?有
    | (?:上述|以上|上列|下列|以下|如下|相关|相应)的?证据 | 证据(?:如下|有|：)    # 认定上述事实的证据如下
    | (?:公诉机关|公诉人|检察院|控方).{0,40}(?:提供|提交|出示|宣读|列举|举证|移送了)
    | 本案(?:另|还)有.{0,60}证[实明] | 综合证据 | 在[卷案]佐证 | 等证据.{0,8}(?:证实|证明|佐证) | 经.{0,4}(?:举证|质证)
    | ^（?\d+[、.）][^，]{2,30}，证[明实]                                        # 4、抓获经过，证明…
    | ^.{0,5}(?:书证|物证(?!鉴定)|证人证言|证人.{1,12}(?:证言|证实))
    """,
    re.VERBOSE,
)
_ARGUMENT = re.compile(
    r"""
    ^.{0,12}(?:公诉机关|公诉人|检察院|检察机关|该院|本院|原判|原审法院)[^，]{0,6}(?:认为|建议|提请)  # 公诉机关认为
    | 辩护人|辩护意见|辩护称|辩解称?[，：]|辩称[，：其]|上诉(?:称|提出|理由)
    | (?:指控|起诉书|上述事实).{0,40}(?:异议|供认|辩解|不讳|否认)                # 对指控的事实无异议
    | 原告人.{0,40}(?:诉称|请求|要求|提出|提起) | ^(?:关于|对于|针对).{0,60}(?:意见|问题|辩解)
    | 评判如下 | 争议焦点 | 审理终结 | 提起公诉。 | 予以?采[纳信] | ^此致
    """,
    re.VERBOSE,
)
_CLOSES_EVIDENCE = re.compile("(?:足以认定|等证据[^，]{0,8}(?:证实|证明|佐证)|予以(?:确认|认定|采信))。")
_SPEAKS_OF_EVIDENCE = re.compile(
    "证[实言据人]|证明[：，。\n]|载明|[书物]证(?!鉴定)|笔录|陈述|供述[：，与和及\n]|的供述|供[称认]|辩解|出具"
    "|清单|照片|意见|显示|我(?![国市省县区])|^.{0,5}(?:鉴定|勘[验查]|视听|电子数据)|(?:经过|材料|说明|报告|书)[。：\n]"
)
_NUMBERED = re.compile(NUMBERING, re.VERBOSE)
_NEW_COUNT = re.compile(rf"{DATE}|同年|(?:罪|事实|部分|行为)[。：\n]|^[^，。]{{2,30}}\n")
_AFTER_THE_EVIDENCE = re.compile(
    rf"""
    (?:[^，]{{0,30}}[于自从在])?(?:{DATE}|同年)                     # 被告人王某于2016年…
    | [^，。]{{2,25}}(?:罪|事实)[：。\n]?(?:{DATE}|$)               # 聚众斗殴罪：2014年…
    | (?:案发|归案|到案|破案)后 | 综上，被告人.{{0,40}}(?:共计|合计|价值)
    """,
    re.VERBOSE,
)


def opens_a_narrative(text: str) -> bool:
    return bool(_OPENING.match(text))


def voices(body: Sequence[Passage], *, starts_with_story: bool = False) -> Iterator[tuple[Voice, Passage]]:
    """Each sentence with its voice, less words such as 经审理查明."""
    story = Voice.ACCUSATION if starts_with_story else None
    voice, counts, closed = story or Voice.ARGUMENT, _Counts(), False
    for sentence in body:
        opening = _OPENING.match(sentence.text)
        if opening and voice == Voice.EVIDENCE and counts.is_next(sentence.text, in_story=False):
            opening = None  # 24、另查… is still the list of evidence.
        if opening and not (opening["ACCUSATION"] and _is_about_the_accusation(opening, is_told=story is not None)):
            voice = Voice[str(opening.lastgroup)]
            if voice != Voice.FURTHER_FINDINGS or story is None:
                story, counts = voice, _Counts()
            sentence = sentence[opening.end() :]
        elif story and voice not in STORIES and _resumes(sentence.text, counts, closed):
            voice = story
        if voice in STORIES or voice == Voice.ARGUMENT:
            voice = _interruption(sentence.text) or voice
        counts.see(sentence.text, in_story=voice in STORIES)
        closed = bool(_CLOSES_EVIDENCE.search(sentence.text[-24:]))
        yield voice, sentence


def _is_about_the_accusation(opening: re.Match[str], *, is_told: bool) -> bool:
    """公诉机关指控的事实… and, once the accusation is told, 公诉机关指控王某… start an argument."""
    if re.match("的|事实|证据|成立|不当|有误", opening.string[opening.end() :]):
        return True
    return is_told and opening[0][-1] not in "，："


def _interruption(text: str) -> Voice | None:
    if _ARGUMENT.search(text):
        return Voice.ARGUMENT
    return Voice.EVIDENCE if _EVIDENCE.search(text) else None


class _Counts:
    """The last number of each style, in a story and out of it: after 一、 and its evidence, it goes on at 二、."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, bool], int] = {}

    def see(self, text: str, *, in_story: bool) -> None:
        if numbered := _style_and_number(text):
            self._last[numbered[0], in_story] = numbered[1]

    def is_next(self, text: str, *, in_story: bool) -> bool:
        numbered = _style_and_number(text)
        return numbered is not None and self._last.get((numbered[0], in_story)) == numbered[1] - 1


def _style_and_number(text: str) -> tuple[str, int] | None:
    numbering = _NUMBERED.match(text)
    if numbering and unicodedata.category(text[0]) == "No":  # One character, such as ㈠.
        return unicodedata.name(text[0]).rpartition(" ")[0], int(unicodedata.numeric(text[0]))
    number = numbering and re.search(
        r"\d+|[一二三四五六七八九]?十[一二三四五六七八九]?|[一二三四五六七八九]", numbering[0]
    )
    if not number:
        return None
    style = text[: number.start()] + ("1" if number[0].isdigit() else "一")
    return style, int(number[0] if number[0].isdigit() else cn2an.cn2an(number[0]))


def _resumes(text: str, counts: _Counts, closed: bool) -> bool:
    """Whether the story goes on after evidence or argument, which the last sentence may have `closed`."""
    numbering = _NUMBERED.match(text)
    if not (numbering or closed):
        return False
    rest = text[numbering.end() :] if numbering else text
    is_next = counts.is_next(text, in_story=True)
    if is_next and not re.match(r"（?\d", text) and re.match(DATE, rest):  # No evidence starts 二、2016年…
        return True
    if _SPEAKS_OF_EVIDENCE.search(text):
        return False
    if is_next and counts.is_next(text, in_story=False):  # It may as well be the next piece of evidence.
        return bool(_AFTER_THE_EVIDENCE.match(rest) and "被告人" in rest) or bool(
            re.search("(?:罪|事实)[。：\n]$", rest)
        )
    if is_next:
        return bool(_NEW_COUNT.search(rest[:60]))
    return closed and bool(_AFTER_THE_EVIDENCE.match(rest))
