"""Takes out of a sentence what would give the answer away, and what identifies a person."""

import re
from collections.abc import Sequence

from hrn_jax.judgments.passages import DATE, NUMBERING, Passage, joined

CLAUSE_END = re.compile(r"(?:[；：]|(?<!\d)，|，(?!\d{3}(?!\d)))(?![^（]{0,60}）)")  # Not in 1，000 or in brackets.
PUNISHED = re.compile(
    "判处|判刑|获刑|刑满|释放|假释|减刑|劳动教养|劳教|行政拘留|治安拘留|行政处罚|强制(?:隔离)?戒毒|社区戒毒|收容教[育养]"
)
PERSONAL = re.compile(
    r"""
    出生 | 生于[\d×Xx*某一二] | [年月日]生(?:[，。；）]|$) | 生日[为是：]                # 1990年1月1日生
    | 身份证(?:件)?号|身份号码|(?<![\d.])\d{17}[\dXx](?!\d)
    | 户籍(?:所在)?地 | 户籍在 | 住址[为是：] | (?:^|[，（])(?:家|现|暂|租|捕前)?住(?![院宿房了在进])  # 住某市某路1号
    """,
    re.VERBOSE,
)

_CHARGE = "(?<![犯认悔定治有无之论余漏前后新数本该此服重轻问])(?<!(?<!所)得)罪(?![行犯证恶责过])"
_HEADING = re.compile(
    rf"""^(?:
    {NUMBERING}?[^，。：\d]{{0,50}}?(?:{_CHARGE}|事实|部分|犯罪)(?:如下)?
        (?:[。：\n]|$|(?={DATE}|{NUMBERING}))                            # （一）盗窃罪  关于诈骗的事实：
    | {NUMBERING}[^，。：\d]{{0,30}}?(?:{_CHARGE}|事实)(?=被告人)         # With no line break after it.
    | {NUMBERING}[^，。：\d]{{1,20}}(?:[：\n]|$)                         # 一、盗窃
    | {NUMBERING}[^，。：\d]{{1,8}}(?:。|(?={DATE})(?<![于自从在至约]))
    )""",
    re.VERBOSE,
)
_TELLS_SOMETHING = re.compile(f"供述|交[代待]|供认|承认|否认|{PUNISHED.pattern}")  # 王某如实供述了犯罪事实。
_ASIDE = re.compile("（[^（）]*）")
_HOME = re.compile("(?:家住|现住|暂住|居住[在于])[^，。；]{2,30}?的(?=被害人|被告人|证人)")
_SUSPICION = re.compile(
    r"""[因以]?涉嫌(?:
    [^，。；]{1,40}?罪(?:一案)?(?!、|所得|活动|分子)        # 因涉嫌盗窃罪
    | [^，。；]{1,16}?(?=[被于，。]|对其?|立案|线索|问题|一案|\d)          # 因涉嫌盗窃被抓获
    )""",
    re.VERBOSE,
)
_ACCUSATION = re.compile(
    r"""
    触犯 | (?<![不被])追究[^，]{0,40}刑事责任 | 刑法》?第 | 提请.{0,6}(?:判|惩) | 依法(?:判处|惩处)。
    | 构成[^，。]{1,30}罪 | 量刑 | 建议.{0,30}(?:判处|处罚|缓刑|徒刑|拘役|监禁刑) | 证据确[实凿] | 本院认为 | 判决如下
    """,
    re.VERBOSE,
)
_OPINION = re.compile(
    rf"""
    [主从累]犯(?!罪) | 再犯(?!罪) | 首要分子 | 立功 | (?:主要|次要|辅助)(?:、辅助)?的?作用 | 作用(?:相对)?较[小大]
    | 自首 | 坦白 | 未遂 | 既遂 | 犯罪(?:中止|预备)
    | [从减][轻重宽](?:[、或]|处[罚理]|情节|判处|的|[，。；]) | 免[予于除].{{0,2}}处罚
    | 数罪并罚 | 适用缓刑 | 社区矫正条件 | 适用社区矫正 | 认罪认罚 | 具结书
    | 数额(?:特别)?(?:较大|巨大) | 情节(?:特别)?(?:严重|恶劣|较轻|轻微)
    | {_CHARGE} | 指控 | 起诉书 | 公诉(?:机关|人)
    """,
    re.VERBOSE,
)
_SENTENCED = re.compile("判处|有期徒刑|拘役[一二三四五六\\d]|无期徒刑|死刑")
# As verbs these words tell what happened, so the event stays and only the name of the label goes.
_VERBS = (
    (re.compile("(?<=投案)自首(?!情节)"), ""),
    (re.compile("(?:(?<=机关)|(?<=[所局队院委警])|(?<=主动))自首(?!情节)"), "投案"),
    (re.compile("坦白(?:交[代待]|供述)?(?=[了其]|自己|全部|上述|犯罪|罪行)"), "供述"),
    (re.compile("(?<![罪（])未遂(?![犯情])"), "未得逞"),
    (re.compile("(?<![罪（])既遂(?![犯情])"), "得逞"),
)
_CLASSIFIES = re.compile("(?:(?<![联关])系|(?<![家亲])属|是|构成|认定|视为|具有|应当)[^，]{0,8}(?:自首|坦白|[未既]遂)")


def without_leaks(sentence: Passage, names: Sequence[str]) -> Passage:
    """A defendant's earlier conviction keeps its charge and its term. No other charge or term stays."""
    while (heading := _HEADING.match(sentence.text)) and not _TELLS_SOMETHING.search(heading[0]):
        sentence = sentence[heading.end() :]
    prior = _is_prior_record(sentence.text, names)
    for aside in reversed(list(_ASIDE.finditer(sentence.text))):
        if PERSONAL.search(aside[0]) or (not prior and _is_opinion(aside[0])):
            sentence = joined([sentence[: aside.start()], sentence[aside.end() :]])
    sentence = sentence.replace(_SUSPICION).replace(_HOME)
    clauses = list(map(_in_plain_words, sentence.split_after(CLAUSE_END)))
    kept = _clauses_kept(clauses, names, prior)
    if kept and kept[-1] is not clauses[-1]:
        return joined([joined(kept)[:-1], Passage("。", "。")])
    return joined(kept)


def _in_plain_words(clause: Passage) -> Passage:
    if re.search("自首|坦白|[未既]遂", clause.text) and not _CLASSIFIES.search(clause.text):
        for verb, plain in _VERBS:
            clause = clause.replace(verb, plain)
    return clause


def _clauses_kept(clauses: Sequence[Passage], names: Sequence[str], prior: bool) -> list[Passage]:
    kept: list[Passage] = []
    for clause in clauses:
        said = clause.text
        for name in names:  # Someone may be called 张立功.
            said = said.replace(name, "某")
        if _ACCUSATION.search(said):
            # What leads up to a charge restates the offence in the statute's words, unless it tells of an event.
            return kept if re.search(r"\d[年月日]|投案|抓获|供述|赔", joined(kept).text) else []
        said = re.sub(f"{_CHARGE}|{_SENTENCED.pattern}|数罪并罚", "", said) if prior else said
        if not (PERSONAL.search(said) or _is_opinion(said)):
            kept.append(clause)
    return kept


def _is_opinion(text: str) -> bool:
    return bool(_OPINION.search(text) or _SENTENCED.search(text))


def _is_prior_record(text: str, names: Sequence[str]) -> bool:
    if not PUNISHED.search(text) or re.search("本案|同案|另案|建议", text):
        return False
    outside = _ASIDE.sub("", text)
    offence = re.search("因(?!涉嫌)|曾|犯(?!罪)|以[^，]{1,20}罪", outside)
    if not offence or not PUNISHED.search(outside):
        return False
    subject = re.sub(r"[\d年月日于，、又再其曾后.]", "", outside[: offence.start()])
    return not subject or "被告人" in subject or any(name in outside for name in names)
