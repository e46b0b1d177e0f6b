"""The sentencing circumstances that a court accepted, and for whom.

The reasoning is read clause by clause. A clause that names nobody is about whoever was named last. What a party
claims waits for the court's answer, and counts only if that is yes.
"""

import re
from collections.abc import Sequence

from hrn_jax.cases.case import CIRCUMSTANCES
from hrn_jax.text.subjects import DEFENDANT, Subjects, marked

_CIRCUMSTANCE = re.compile(
    r"""
    (?P<old>[满过](?:七十五|75)周?岁|(?:七十五|75)周?岁以上)
    | (?P<deaf>又聋又哑|聋哑|盲人(?!按摩))
    | (?P<accessory>(?<!胁)(?<!其[他余])从犯(?!罪)|(?:次要|辅助)性?的?作用)
    | (?P<attempt>未遂|意志以外[^，]{0,8}未能?得逞)
    | (?P<surrender>自首)
    | (?P<confession>坦白|如实地?(?:向[^，]{2,6})?(?:供述|供认|交[代待]|陈述))
    | (?P<merit>立功)
    | (?P<recidivist>累犯)
    """,
    re.VERBOSE,
)
_LABELS = dict(zip(_CIRCUMSTANCE.groupindex, CIRCUMSTANCES, strict=True))
_DENIED_BEFORE = re.compile(
    r"""
    (?: 不(?!仅|但|同|足(?!以)|满|久|法|讳|予追|明|特定|正当|良)   # 不构成自首, 不宜区分主从犯
      | 未(?!成年|遂|得逞|能得逞|满|造成|被|受|掌握|发觉)             # 未能如实供述
      | 没有 | 无(?!异议|前科|视|期|犯罪) | 并非 | 而非 | (?:^|(?<=[，亦也绝均]))非(?![法常]|国家)|非(?=[从自累立])
      | 应当(?=如实) | 是否 | 能否 | 难以 | 拒绝 | 才 | 区?分主、?$ | 主、?$
    )(?:(?!但|(?<![不非])(?:系(?!统)|属于?$|应认定)).){0,24}$
    """,
    re.VERBOSE,
)
_DENIED_AFTER = re.compile(
    "[^，]{0,10}?(?:不能?成立|不予|不能认定|不当|有误|不符|于法无据|[无没]有?[^，]{0,5}[依根]据|的(?:构成|成立|法定)?[要条]件|与否|的问题)"
)
_PLEA = re.compile(
    r"""
    辩称|辩解|辩护人提|辩护(?!人[^，]{0,8}$)|提出|所提|所称|主张|请求
    | (?:辩护人|辩护律师|公诉机关|公诉人|检察院|检察机关)[^，]{0,24}
        (?:认为|关于|认定|建议|称|以|指控[^，]*(?:[系是属]|具有))    # 公诉机关认为王某系从犯
    | ^(?:关于|对于|至于|针对)[^。]*(?:意见|问题|是否|辩护人) | [的之](?:意见|观点|理由)
    """,
    re.VERBOSE,
)
_COURT = re.compile("经查|经审理|经审查|本院(?:经?审[理查]后?)?认为|合议庭认为|本院根据|^(?:鉴于|综上)|^但|^惟")
_REJECTED = re.compile(
    r"""
    不[予能应]?(?:予以)?(?:采[纳信]|支持|成立|认可) | 不予(?:认定|考虑|确认) | 驳回 | 难以(?:采|支持|成立)  # 不予采纳
    | [无没]有?(?:事实|法律)?(?:和法律)?[依根]据 | 于法无据 | 缺乏[^，]{0,8}[依根]据      # 无事实依据
    | [依根证]据不足 | 理[由据]不[足充] | 不相?符(?!合.{0,4}(?:缓刑|减轻))                 # 与事实不符
    | (?:[不未无]|没有)[^，的]{0,6}(?:采[纳信]|支持|属实)                                 # 并无证据支持
    """,
    re.VERBOSE,
)
_ACCEPTED = re.compile("采[纳信]|支持|成立|属实|相符|有据|予以(?:认定|确认|认可|考虑)")
_ABOUT_SOMETHING_ELSE = re.compile("其[他余它][^，]{0,12}(?:意见|辩解)|部分|罪名|量刑建议")
_CLAUSE = re.compile("[^，；。：\n]+")
_STATUTE = re.compile(
    r"""
    《[^《》]*》
    | (?<=[条款项])(?:的?规定)?[，：]?(?:“[^“”]*”|[［【（\[][^，。]{1,20}?[］】）\]])  # 第67条［自首］
    | 对于(?:自首|未遂|从犯|累犯)的?犯(?:罪分子)?
    """,
    re.VERBOSE,
)
_ARTICLES = {
    "从犯": re.compile("第(?:二十七|27)条"),
    "犯罪未遂": re.compile("第(?:二十三|23)条"),
    "自首": re.compile("第(?:六十七|67)条(?!第?[三3]款)"),
    "坦白": re.compile("第(?:六十七|67)条(?:第?一款?[、，及和])?第?[三3]款"),
    "立功": re.compile("第(?:六十八|68)条"),
    "累犯": re.compile("第(?:六十五|65)条"),
}
# The conduct that makes a circumstance. It counts only where the court cites that circumstance's article.
_CONDUCT = {
    "自首": re.compile("^(?!.*(?:劝|陪同|带领|动员)).*?(?:(?:主动|自动|自行)[^，]{0,14}(?:到案|归案)|投案)"),
    "立功": re.compile("(?:协助|带领|配合)[^，]{0,12}抓[获捕]|检举|揭发"),
    "累犯": re.compile("[五5]年[以之]?内[^，]{0,6}[再又]"),
}
# A court may state the rule before it applies it: 成立自首，既要自动投案，又要如实供述。
_STATES_THE_RULE = re.compile(
    "是指|所谓|既要|(?:必须|[必均]?须|需要?|应当?)(?:同时)?(?:具备|满足|符合)|[构成立][^，]{0,4}[要条]件[是为有：]"
    "|的，(?:才|方)?(?:是|属于?|[可应][以当]?(?:认定|视)为|视为|以)(?:自首|立功|累犯|从犯|犯罪未遂)"
)
_A_DEFENDANT = re.compile(f"{DEFENDANT}|被告人|本案|其[系在到归案]")
_PLAIN_FINDING = re.compile("(?:[系是属有]|属于|构成|成立|认定为?|视为)[^，]{0,4}$")
_IMPLIED_DENIALS = {"从犯": re.compile("(?<![不非])(?:[系是属]|认定为)(?:本案的?)?主犯"), "坦白": re.compile("翻供")}

Finding = tuple[int, str]  # A defendant and a circumstance.


def circumstances_in(reasoning: str, body: str, names: Sequence[str]) -> list[tuple[str, ...] | None]:
    """None for a defendant who may or may not be among those that the court means.

    A summary judgment may only cite a circumstance's article. The `body` before the reasoning then says whose it is.
    """
    reader = _CircumstanceReader(reasoning, names)
    accepted = reader.stated | ((reader.implied | reader.granted) - reader.denied)
    cited = {label for label, article in _ARTICLES.items() if article.search(reasoning)}
    for defendant, label in reader.conduct - reader.denied - reader.refused:
        if label in cited and (label != "自首" or (defendant, "坦白") in accepted):
            accepted.add((defendant, label))
    weighed = {label for _, label in accepted | reader.denied | reader.claimed | reader.doubtful}
    weighed |= {"坦白"} if "自首" in weighed else set()
    if only_cited := cited - weighed:
        earlier = _CircumstanceReader(body, names)
        said = (earlier.stated | earlier.implied | earlier.claimed) - earlier.denied
        accepted |= {(defendant, label) for defendant, label in said if label in only_cited}
    labels: list[tuple[str, ...] | None] = []
    for defendant in range(len(names)):
        own = [label for label in CIRCUMSTANCES if (defendant, label) in accepted]
        if "自首" in own and "坦白" in own:  # Surrender includes confession.
            own.remove("坦白")
        doubtful = any(whom == defendant and label not in own for whom, label in reader.doubtful)
        labels.append(None if doubtful else tuple(own))
    return labels


class _CircumstanceReader:
    """What a text says of each defendant's circumstances."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.stated: set[Finding] = set()  # By the circumstance's name: 系从犯
        self.implied: set[Finding] = set()  # By its definition: 起次要作用
        self.granted: set[Finding] = set()  # By accepting a plea.
        self.claimed: set[Finding] = set()  # By a party, whatever the answer.
        self.conduct: set[Finding] = set()  # By what makes it: 主动投案
        self.denied: set[Finding] = set()
        self.refused: set[Finding] = set()  # By rejecting a plea.
        self.doubtful: set[Finding] = set()  # It is not clear who is meant.
        self._discussed: set[Finding] = set()  # Named in the answer to a plea, which has yet to be concluded.
        self._pleaded: set[Finding] = set()
        self._subjects = Subjects(len(names))
        for sentence in re.split("[。\n]", _STATUTE.sub("", marked(text, names))):
            self._read(_without_the_rule(sentence))
        self.stated |= self._discussed

    def _read(self, sentence: str) -> None:
        in_plea = bool(self._pleaded and re.match(r"（?[\d一二三四五六七八九]+[、.）]", sentence))
        answered = False
        for clause in _CLAUSE.findall(sentence):
            if _PLEA.search(clause) and not re.search("^经查|^本院认为|虽|尽管", clause):
                if not in_plea and _CIRCUMSTANCE.search(sentence) and not answered:
                    self._pleaded = set()
                in_plea = True
            elif _COURT.search(clause) and (not in_plea or not clause.startswith("但")):
                in_plea, answered = False, True
            self._read_clause(clause, in_plea)
            if _REJECTED.search(clause) or _ACCEPTED.search(clause):
                self._answer(clause)
                in_plea = False

    def _read_clause(self, clause: str, in_plea: bool) -> None:
        start = 0
        for found in _CIRCUMSTANCE.finditer(clause):
            self._subjects.read(clause, start, found.start())
            start = found.end()
            label = _LABELS[str(found.lastgroup)]
            findings = {(defendant, label) for defendant in self._subjects.defendants}
            is_negated = _DENIED_BEFORE.search(clause, max(found.start() - 30, 0), found.start())
            if in_plea:
                if not is_negated:
                    self._pleaded |= findings
                    self.claimed |= findings
            elif is_negated or _DENIED_AFTER.match(clause, found.end()):
                self.denied |= findings
            elif not self._subjects.certain:
                self.doubtful |= findings
            else:
                is_discussed = findings & self._pleaded and not _PLAIN_FINDING.search(clause, 0, found.start())
                named = self._discussed if is_discussed else self.stated
                (named if found[0] in label else self.implied).update(findings)
        self._subjects.read(clause, start, len(clause))
        for label, conduct in _CONDUCT.items():
            done = conduct.search(clause)
            if done and not in_plea and self._subjects.certain and not _DENIED_BEFORE.search(clause, 0, done.end()):
                self.conduct |= {(defendant, label) for defendant in self._subjects.defendants}
        for label, denial in _IMPLIED_DENIALS.items():
            if not in_plea and denial.search(clause):
                self.denied |= {(defendant, label) for defendant in self._subjects.defendants}

    def _answer(self, clause: str) -> None:
        is_on_the_plea = not _ABOUT_SOMETHING_ELSE.search(clause)
        if is_on_the_plea and _REJECTED.search(clause):
            self.refused |= self._pleaded
        else:
            self.granted |= self._pleaded if is_on_the_plea else set()
            self.stated |= self._discussed
        self._pleaded, self._discussed = set(), set()


def _without_the_rule(sentence: str) -> str:
    """Leaves out the opening clauses of a sentence, if they only state the law and are about nobody."""
    person = _A_DEFENDANT.search(sentence)
    end = sentence.rfind("，", 0, person.start()) + 1 if person else len(sentence)
    is_the_rule = _STATES_THE_RULE.search(sentence, 0, end) and not _REJECTED.search(sentence, 0, end)
    return sentence[end:] if is_the_rule else sentence
