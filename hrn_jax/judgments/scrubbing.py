"""Takes out of a sentence the words that give the verdict away or identify a person, and nothing else.

Each rule removes a span. A clause goes with its spans only if nothing is left of it but names and legal formulas, so
an act or an amount stays even where it shares a clause with them.
"""

import re
from collections.abc import Sequence

from hrn_jax.judgments.passages import CLAUSE_END, DATE, NUMBERING, QUANTITY, Passage, joined
from hrn_jax.law.statute import find_charge

PUNISHED = re.compile(
    "判处|判刑|获刑|刑满|释放|假释|减刑|劳动教养|劳教|行政拘留|治安拘留|行政处罚|强制(?:隔离)?戒毒|社区戒毒|收容教[育养]"
)

_DAY = r"[\d×Xx*某〇○零一二三四五六七八九十]{2,4}(?:年|[./-](?=\d))[\d×Xx*某一二三四五六七八九十月日./-]{0,9}"
_ADDRESS = (
    r"(?:(?!被告人|被害人|[将把到往元])[^，。；（）]){0,40}"
    r"(?:[省市县区旗镇乡村屯组队路街巷号室栋幢楼房]|某地|单元|附近|[某×X*\d])(?=[，。；）]|$)"
)
PERSONAL = re.compile(
    rf"""
      (?:出?生于|出生日期[为是：]?|生日[为是：]){_DAY}的?                     # 生于1990年1月1日
    | 于?{_DAY}(?:出生(?![后时前证不当])|生(?=[，。；）于]|$))(?:于{_ADDRESS}|的)?  # 1990年1月1日出生于某县
    | (?:出生[于地]|户籍(?:所在)?地|户籍在|住址|住所地)[为是在：]?{_ADDRESS}
    | (?<![^，（])(?:家|现|暂|租|捕前)?住(?![院宿房了在进建户宅所]){_ADDRESS}      # 住某市某路1号
    | (?:家住|现住|暂住|居住[在于])(?:(?!被告人)[^，。；]){{2,30}}?的(?=被害人|被告人|证人)
    | (?<![^，（])(?:公民|居民)?身份(?:证件?)?号码?[为是：]?[\dXx×*]{{3,}}
    """,
    re.VERBOSE,
)
_PRIVATE_NUMBER = re.compile(
    r"""
    (?<![\d.])(?:
        \d{17}[Xx] | \d{12,19} | \d{4}(?:[ -]\d{4}){3}(?:[ -]\d{1,3})?  # Identity cards, bank cards and accounts
      | 1[3-9]\d[ -]?\d{4}[ -]?\d{4} | 0\d{2,3}[-－—]\d{7,8}            # Telephones
    )(?![\d元万余]|\.\d)
    | (?:(?<=QQ号)|(?<=QQ号[码为：])|(?<=电话)|(?<=电话[为：]))\d{7,11}(?![\d元])
    | (?<![A-Za-z\d._-])[A-Za-z\d._-]{1,40}@[A-Za-z\d-]{1,30}(?:\.[A-Za-z]{2,6}){1,2}
    """,
    re.VERBOSE,
)
_MASK = "×××"

# The last character of a charge's name, as opposed to that of 犯罪 or 认罪.
_CHARGE_END = "(?<![犯认悔定治有无之论余漏前后新数本该此服重轻问得赔怪])罪(?![行犯证恶责过名])|(?<=所得|裁定)罪"
_LONGEST_CHARGE = 40
_BEFORE_A_CHARGE = re.compile("(?:[因以]?涉嫌(?:犯有?)?|[因曾]?犯有?|[均都]?[已亦应]?(?:分别|另)?构成了?|[因以按])$")
_AFTER_A_CHARGE = re.compile("(?:一案|的?共犯|论处)?(?:的(?=[^，。；]))?")
_SUSPICION = re.compile(
    r"""[因以]?涉嫌(?:
      [^，。；]{1,16}?犯罪(?:一案)?(?!所得|活动|分子)                  # 因涉嫌行贿犯罪
    | [^，。；某＿\d]{1,16}?(?:的|一?案(?!侦|件)|(?=[被于，。]|对|立案|线索|问题|临时|羁押|\d{4}年))  # 因涉嫌盗窃被抓获
    )""",
    re.VERBOSE,
)

_REST = "[^，。；：]"
# A charge that the law does not know, since it is misspelt or shortened, is found by the words around it.
_UNKNOWN_CHARGE = re.compile(
    rf"(?:[因以]?涉嫌犯?|因?犯(?!罪)|[均已]*构成)[^，。；：某＿\d]{{1,24}}?(?:{_CHARGE_END})(?:一案)?"
)
_PREDICATE = r"(?:[均都并且亦也还另]|依法|应当?|可以?|不|予以|酌情|酌定|对[其他]们?){0,4}"
_LABEL = r"""(?:
      [主从累]犯(?!罪) | 胁从犯 | (?:毒品)?再犯(?!罪) | 首要分子 | (?:重大|一般)?立功(?!材料|证明|线索|机会)
    | 自首 | 坦白 | (?:犯罪)?[未既]遂 | 犯罪(?:中止|预备)
)"""
_OPINION = re.compile(
    rf"""
    # These run to the end of their clause.
      (?:其?行为)?[均都]?已?(?:分别)?触犯{_REST}* | {_PREDICATE}(?<!被)追究{_REST}{{0,40}}刑事责任
    | (?:[依根按][照据法]|适用)?《?(?:中华人民共和国)?刑法》?第[^，。；：]* | 提请{_REST}{{0,10}}(?:判|惩){_REST}*
    | 建议{_REST}{{0,30}}(?:判处|处罚|缓刑|徒刑|拘役|管制|监禁刑|量刑){_REST}* | 量刑(?:建议|情节|事实)
    | (?:犯罪)?事实清楚 | 证据确[实凿](?:、?充分)? | 本院认为 | 判决如下 | 依法(?:判处|惩处)(?=[。；]|$)
    # Circumstances, and the weight of the offence.
    | {_PREDICATE}(?:(?<![联关])系|(?<![家亲])属于?|是|构成|认定为?|视为|作为|具?有)?{_LABEL}(?:的?(?:情节|表现)|论)?
    | (?:在共同犯罪中)?(?:所?起到?了?)?(?:主要|次要|辅助)(?:[、或]者?辅助)?的?作用 | (?:所起的?)?作用(?:相对)?较[小大]
    | 数额(?:特别)?(?:较大|巨大)的? | 情节(?:特别)?(?:严重|恶劣|较轻|轻微)的?
    # The sentence, and what foretells it.
    | {_PREDICATE}(?:从[轻重宽](?:[、或]|处[罚理]|情节|判处|的|(?=[，。；]))|减轻(?:[、或]|处[罚理]|情节|判处)){{1,3}}
    | {_PREDICATE}免[予于除].{{0,2}}处罚 | (?:自愿)?认罪认罚(?:从宽制度)?
    | 《?(?:认罪认罚)?具结书》?
    # Who says so.
    | (?:公诉机关|公诉人|起诉书)(?:起诉)?(?:指控|认为|认定)的? | (?<=[与同所对上])指控的? | 起诉书
    """,
    re.VERBOSE,
)
_TERM = r"[\d一二两三四五六七八九十零年个月至又以上下缓期执行]"
_SENTENCING = re.compile(
    rf"""
      (?:被[^，。；被]{{0,24}}?)?(?:判处|决定执行)(?:(?![后而并的]){_REST}){{0,40}}的?
    | (?:有期徒刑|无期徒刑|死刑){_TERM}* | (?:拘役|管制|缓刑)[\d一二两三四五六七八九十]{_TERM}*
    | 并处(?:罚金|没收){_REST}* | 剥夺政治权利{_REST}* | {_PREDICATE}(?:(?:实行)?数罪并罚|(?:适用|宣告)缓刑{_TERM}*)
    """,
    re.VERBOSE,
)
# As verbs these words tell what happened, so the event stays and only the name of the label goes.
_VERBS = (
    (re.compile("(?<=投案)自首(?!情节)"), ""),
    (re.compile("(?:(?<=机关)|(?<=[所局队院委警去替])|(?<=主动))自首(?!情节)"), "投案"),
    (re.compile("坦白(?:交[代待]|供述)?(?=[了其]|自己|全部|上述|所犯|犯罪|罪行)"), "供述"),
    (re.compile("(?<![罪（])未遂(?![犯情])"), "未得逞"),
    (re.compile("(?<![罪（])既遂(?![犯情])"), "得逞"),
)
_CLASSIFIES = re.compile("(?:(?<![联关])系|(?<![家亲])属|是|构成|认定|视为|具有|应当)[^，]{0,8}(?:自首|坦白|[未既]遂)")

# What a clause of opinion is made of, besides its spans: who, when, and the law's own phrases.
_FORMULAS = re.compile(
    rf"""
    {NUMBERING} | {DATE}[\d月日]* | 同年[\d月日]* | \w[某×]+\d? | [\W＿]
    | [一二两三四五六七八九十各]?名?被告人 | 被害人 | 同案[人犯]? | [二两三]人 | 上述 | 以上 | 本[院案] | 综上
    | [^\W＿]{{0,12}}(?:法院|检察院) | (?:司法|审判|公诉)机关 | 法庭 | 公诉人 | 指控 | 审理期间 | 审理过程中 | 庭审中
    | 行为 | 共同 | 犯罪 | 事实 | 情节 | 表现 | 依法 | 应当 | 可以 | 予以 | 具有 | 认[为定] | [请要]求 | 建议 | 表示
    | 同时 | 处罚 | 量刑 | 法定 | 酌[定情] | 签[署订] | 自愿 | 书面 | 分别 | 如下 | 确认 | 属实 | 成立 | 出具 | 基于
    | 五年[以之]?内 | 刑罚 | 执行完毕 | 判刑 | 判决 | 生效 | 立案 | 规定 | 罪名 | 刑事责任 | 身为 | 系 | 属于
    """,
    re.VERBOSE,
)
_NOUNS_AND_PHRASES = ("n", "nz", "l", "i", "j", "a")  # The tags of jieba's dictionary, less those of names.
_EMPTY_VERBS = "是有属为应予判犯起致"
_STATUTORY_WORDING = re.compile(
    "他人|非法占有|违反|法[律规]|国法|公[私共民]|国家|秩序|身为|利用职务|明知|虚构事实|隐瞒真相|秘密|故意|机动车|情节|数额|后果"
)
_CONCLUSION = re.compile(f"触犯|刑事责任|刑法》?第|构成{_REST}{{1,30}}罪|事实清楚|本院认为")
_CONCRETE = re.compile(rf"\d[年月日]|{QUANTITY.pattern}|被害人|某|投案|抓获|供述|赔")

# A report on whether the defendant could serve a sentence at home is asked for only when probation is in view.
_PROBATION_REPORT = re.compile(
    r"""
      (?:同意|建议|适[合宜用]|不宜|可以|符合|具备|愿意|接[收受])[^，。；]{0,24}(?:社区矫正(?!期)|缓刑|非监禁|监管条件|帮教)
    | (?:社区矫正|缓刑|监管|帮教)的?条件 | 社区[^，。]{0,8}(?:不良|重大)影响
    | (?:委托|经|审前|判前)[^。]{0,40}(?:调查评估|社会调查) | 评估意见[^。]{0,40}(?:社区|矫正)
    """,
    re.VERBOSE,
)
_REPORT_WORDS = re.compile("委托|司法[局所]|矫正|评估|社会调查|缓刑|非监禁|监管条件|帮教|社区[^，。]{0,8}影响")

_IN_A_HEADING = r"(?:[^，。：\d]|(?<=某)\d)"
_HEADING = re.compile(
    rf"""
      {NUMBERING}?{_IN_A_HEADING}{{0,50}}?(?:{_CHARGE_END}|事实|部分|犯罪)(?:如下)?
        (?:[。：\n]|$|(?={DATE}|{NUMBERING}))                    # （一）盗窃罪  关于诈骗的事实：
    | {NUMBERING}{_IN_A_HEADING}{{0,30}}?(?:{_CHARGE_END}|事实)(?=被告人)  # With no line break after it.
    | (?P<short>{NUMBERING}(?:[^，。：；\d]{{1,20}}(?:[：\n]|$)        # 一、盗窃
        | [^，。：；\d]{{1,8}}(?:。|(?={DATE})(?<![于自从在至约]))))
    """,
    re.VERBOSE,
)
_HAS_A_VERB = re.compile(f"供述|交[代待]|供认|承认|否认|隐瞒(?!犯罪)|虚构|编造|捏造|分得|[了将把]|{PUNISHED.pattern}")
_ASIDE = re.compile("（[^（）]*）")
_NAME_BLANK = "＿"


def scrubbed(sentence: Passage, names: Sequence[str]) -> Passage:
    """A defendant's earlier conviction keeps its charge and its term. No other charge or term stays."""
    sentence = _without_headings(_with_names_blanked(sentence, names)).replace(_PRIVATE_NUMBER, _MASK)
    is_record = _is_prior_record(sentence.text)
    asides = _ASIDE.finditer(sentence.text)
    sentence = sentence.edited(
        (*aside.span(), Passage.of("")) for aside in asides if _only_gives_away(aside[0], is_record)
    )
    clauses = [_with_plain_verbs(clause) for clause in sentence.split_after(CLAUSE_END)]
    kept, is_cut = [], False
    for clause in _without_restatement(_without_probation_report(clauses)):
        rest = _without_spans(clause, is_record)
        if len(rest) == len(clause) or _tells_something(rest.text):
            kept.append(rest)
        is_cut |= len(rest) < len(clause)
    result = joined(kept)
    if not is_cut and len(kept) == len(clauses):
        return result
    if not _tells_something(result.text):
        return Passage.of("")
    return joined([result[:-1], Passage.of("。")]) if result.text[-1] in "，；：" else result


def charges_named(text: str) -> list[tuple[int, int]]:
    """The span of each charge of the Criminal Law that a text names in full, such as 盗窃罪."""
    spans: list[tuple[int, int]] = []
    for ending in re.finditer("(?<![犯认悔])罪", text):
        earliest = max(ending.end() - _LONGEST_CHARGE, spans[-1][1] if spans else 0)
        starts = (start for start in range(earliest, ending.start()) if text[start] not in "、，的（）")
        start = next((start for start in starts if _is_a_charge(text[start : ending.end()])), None)
        if start is not None:
            spans.append((start, ending.end()))
    return spans


def _is_a_charge(words: str) -> bool:
    return "，" not in words and find_charge(words) is not None


def _with_names_blanked(sentence: Passage, names: Sequence[str]) -> Passage:
    """Only for the rules, which must not read 张立功 as a word. The case's own text keeps the names."""
    text = sentence.text
    for name in sorted(names, key=len, reverse=True):
        text = text.replace(name, _NAME_BLANK * len(name))
    return Passage(text, sentence.own)


def _without_headings(sentence: Passage) -> Passage:
    while (heading := _HEADING.match(sentence.text)) and _is_only_a_heading(heading):
        sentence = sentence[heading.end() :]
    return sentence


def _is_only_a_heading(heading: re.Match[str]) -> bool:
    """王某隐瞒了车辆已抵押的事实。 and 3、王某捅伤赵某。 have a heading's form, but tell of an act."""
    words = heading[0]
    if QUANTITY.search(words) or (_HAS_A_VERB.search(words) and not words.endswith(("：", "\n"))):
        return False
    names_someone = _NAME_BLANK in words or "某" in words
    is_numbered = re.match(NUMBERING, words, re.VERBOSE)
    return not (names_someone and words.endswith("。") and (heading["short"] or not is_numbered))


def _is_prior_record(text: str) -> bool:
    if not PUNISHED.search(text) or re.search("本案|同案|另案|建议|触犯|追究", text):
        return False
    outside = _ASIDE.sub("", text)
    offence = re.search("因(?!涉嫌)|曾|犯(?!罪)|以[^，]{1,20}罪", outside)
    if not offence or not PUNISHED.search(outside):
        return False
    subject = re.sub(r"[\d年月日于，、又再其曾后.]", "", outside[: offence.start()])
    return not subject or "被告人" in subject or _NAME_BLANK in outside


def _only_gives_away(aside: str, is_record: bool) -> bool:
    """Such as （男，1960年3月4日出生） or （因犯盗窃罪已判刑）, but not （其中未遂5000元）."""
    if QUANTITY.search(_SENTENCING.sub("", aside)):
        return False
    is_opinion = _OPINION.search(aside) or _SENTENCING.search(aside) or re.search(_CHARGE_END, aside)
    return bool(PERSONAL.search(aside) or (is_opinion and not is_record))


def _with_plain_verbs(clause: Passage) -> Passage:
    if re.search("自首|坦白|[未既]遂", clause.text) and not _CLASSIFIES.search(clause.text):
        for verb, plain in _VERBS:
            clause = clause.replace(verb, plain)
    return clause


def _without_probation_report(clauses: list[Passage]) -> list[Passage]:
    said = "".join(clause.text for clause in clauses)
    if not _PROBATION_REPORT.search(said) or QUANTITY.search(said):
        return clauses
    about_it = [index for index, clause in enumerate(clauses) if _REPORT_WORDS.search(clause.text)]
    return clauses[: min(about_it, default=len(clauses))]


def _without_restatement(clauses: list[Passage]) -> list[Passage]:
    """What leads up to 已构成盗窃罪 often restates the offence in the statute's words, and so names the charge."""
    last = max((index for index, clause in enumerate(clauses) if _CONCLUSION.search(clause.text)), default=0)
    return [
        clause
        for index, clause in enumerate(clauses)
        if index >= last or _CONCRETE.search(clause.text) or not _STATUTORY_WORDING.search(clause.text)
    ]


def _without_spans(clause: Passage, is_record: bool) -> Passage:
    if re.search("[生住籍]|身份", clause.text):  # Far quicker than the pattern, and most clauses have none of these.
        clause = clause.replace(PERSONAL)
    clause = clause.replace(_OPINION)
    if not is_record or "涉嫌" in clause.text:
        clause = _without_charges(clause).replace(_SUSPICION)
    return clause if is_record else clause.replace(_SENTENCING)


def _without_charges(clause: Passage) -> Passage:
    """Each charge goes with the words that only introduce it, as in 因涉嫌犯盗窃罪、诈骗罪."""
    if "罪" not in clause.text:
        return clause
    text, edits, position = clause.text, [], 0
    for start, end in charges_named(text):
        lead = _BEFORE_A_CHARGE.search(text, position, start) or re.compile("[、和及]$").search(text, position, start)
        tail = _AFTER_A_CHARGE.match(text, end)
        position = tail.end() if tail and lead and lead[0] else end
        position -= text.startswith("行", end)  # 盗窃罪行 leaves 罪行.
        if "明知" in text[:start] and text.endswith("犯", 0, start):  # 明知孙某犯抢劫罪 leaves 明知孙某犯罪.
            lead, position = None, end - 1
        edits.append((lead.start() if lead else start, position, Passage.of("")))
    return clause.edited(edits).replace(_UNKNOWN_CHARGE)


def _tells_something(text: str) -> bool:
    """Whether an amount, a verb or a common noun is left, once the formulas are set aside."""
    if QUANTITY.search(text):
        return True
    if not (rest := _FORMULAS.sub(" ", text).strip()):
        return False
    import rjieba  # Its dictionary is slow to load, and most documents never need it.

    words = rjieba.tag(rest, False)
    return any(
        (tag.startswith("v") and word not in _EMPTY_VERBS) or (tag in _NOUNS_AND_PHRASES and len(word) > 1)
        for word, tag in words
    )
