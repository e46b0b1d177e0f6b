"""What the law measures and which facts it calls aggravating, and how one sentence of a fact shows them.

What a figure means is decided by the words around it and never by its size. So a larger figure in a fact is never
read as a smaller one.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hrn_jax.law.numerals import NUMBER, read_number
from hrn_jax.text.memo import memoized

# Each measure, with how a figure of it is written in a statutory range's basis.
MEASURES = {
    "yuan": "{} yuan",  # What was taken, given, raised or traded.
    "loss": "a loss of {} yuan",
    "profit": "a gain of {} yuan",  # Also one person's share.
    "price": "a price of {} yuan",  # Of drugs, or of loot that was sold.
    "stakes": "{} yuan in stakes",
    "tax": "{} yuan in tax",
    "grams": "{} g as heroin or methamphetamine",
    "deaths": "{} death{s}",
    "serious_injuries": "{} seriously injured",
    "light_injuries": "{} lightly injured",
    "slight_injuries": "{} slightly injured",
    "times": "{} time{s}",
    "people": "{} person{s}",
    "guns": "{} gun{s}",
    "bullets": "{} round{s}",
    "machines": "{} gambling machine{s}",
    "cards": "{} bank card{s}",
    "records": "{} record{s}",
    "trees": "{} tree{s}",
    "cubic_metres": "{} cubic metre{s}",
    "tonnes": "{} tonne{s}",
    "mu": "{} mu of land",
    "alcohol": "{} mg of alcohol in 100 ml",
}
NOT_ADDED_UP = frozenset(
    {"people", "alcohol", "deaths"}
)  # The same people and the same death recur, and a second test measures the same blood.

FACTS = {
    "入户": "入户|入室|[潜进闯]入[^，]{0,20}(?:家|住[宅处房]|卧室)|(?:家|住宅)[中内里]",
    "入户抢劫": "入[户室]抢劫",
    "持械": "[持拿携][^，]{0,8}(?:[刀棍棒械斧锤]|钢管|凶器|匕首)",
    "持枪": "[持拿携用][^，]{0,8}枪",
    "冒充军警": "(?:冒充|假冒|自称|谎称)[^，]{0,8}(?:警|军人|公安|派出所)",
    "公共交通": "公交|公共汽车|客车|列车|大巴|银行",
    "多次": "多次|数次|屡次|多[人名]",
    "驾车": "[驾骑][^，]{0,10}车",
    "电信网络": "电信|网[络上站]|微信|QQ|短信|拨打|平台",
    "黑恶势力": "黑社会|恶势力|犯罪集团",
    "残疾": "残疾|伤残|残忍|植物",
    "轮奸": "轮奸",
    "轮流": "轮流|先后|依次|相继|分别",
    "幼女": "幼女|[未不]满(?:十四|14)周?岁|(?<!\\d)(?:\\d|1[0-3])周?岁|小学",
    "怀孕": "怀孕|妊娠|引产|流产",
    "未成年人": "未成年|[未不]满(?:十八|18)周?岁|在校学生",
    "逃逸": "逃逸|逃离|[驶离]开?现场|顶[替包]",
    "爆炸物": "炸药|火药|雷管|导[火爆]索|爆炸物",
    "枪支散件": "散件|配件|零部?件",
    "恐怖活动": "恐怖|圣战",
    "保护区": "保护区|基本农田|饮用水",
    "徇私": "徇私|私情|私利|收受|请托",
    # A fact may give the court's own word for the band.
    "数额巨大": "数[额量]巨大|情节严重",
    "数额特别巨大": "数[额量]特别巨大|情节特别严重",
}
_FACTS = {name: re.compile(pattern) for name, pattern in FACTS.items()}

# The weight of each drug that counts as 数量大, in grams: article 347, and article 1 of the interpretation of 2016.
_LARGE_WEIGHTS = {
    "甲基苯丙胺|冰毒|麻[古果谷]|海洛因|可卡因": 50,
    "MDMA|摇头丸|吗啡|(?<!甲基)苯丙胺": 100,
    "芬太尼": 125,
    "甲卡西酮": 200,
    "哌替啶|[度杜]冷丁": 250,
    "氯胺酮|[Kk]粉": 500,
    "鸦片|美沙酮": 1_000,
    "曲马多|羟丁酸": 2_000,
    "可待因|丁丙诺啡|大麻油": 5_000,
    "大麻脂": 10_000,
    "三唑仑|安眠酮": 50_000,
    "阿普唑仑|恰特草": 100_000,
    "大麻": 150_000,
    "(?<![和及、])咖啡因|罂粟壳": 200_000,  # After 和 it is only an additive.
    "巴比妥|安钠咖|尼美西泮": 250_000,
    "氯氮卓|艾司唑仑|[地溴]西泮": 500_000,
}
_DRUG_LETTERS = "".join(filter(str.isalpha, "".join(_LARGE_WEIGHTS)))  # Looking ahead for one speeds up a search.
_DRUG = re.compile(f"(?=[{_DRUG_LETTERS}])(?:{'|'.join(f'({names})' for names in _LARGE_WEIGHTS)})")
_AS_HEROIN = [50 / grams for grams in _LARGE_WEIGHTS.values()]


class _Unit(NamedTuple):
    """A unit after a number."""

    measure: str
    pattern: str
    factor: float = 1
    about: str = ""  # What the clause must speak of, where the unit counts other things too.


_UNITS = (
    _Unit("yuan", "元|块钱|人民币|港[元币]"),
    _Unit("yuan", "美[元金]|欧元", 6.5),  # Roughly; bands are wide.
    _Unit("yuan", r"(?<=[万亿])(?=[，,。；;、的给]|现金|$)"),
    _Unit("alcohol", r"(?i:mg|毫克|㎎)\s?[/／∕每]\s?(?:100|一?百)"),
    _Unit("alcohol", r"(?i:mg|毫克|㎎)\s?[/／∕每]\s?(?i:ml|毫升)", 100),
    _Unit("grams", "克|[gG](?![A-Za-z])"),
    _Unit("grams", "千克|公斤|(?i:kg)", 1000),
    _Unit("times", "人?次|起(?![诉来])"),
    _Unit("deaths", "[人名](?:当场)?死"),
    _Unit("serious_injuries", "[人名]受?重伤"),
    _Unit("light_injuries", "[人名]受?轻伤"),
    _Unit("slight_injuries", "[人名]受?轻微伤"),
    _Unit("people", "人(?!民)|名|户"),
    _Unit("guns", "[支把]", about="枪|铳"),
    _Unit("bullets", "[发颗粒]", about="弹"),
    _Unit("machines", "台", about="赌博机|游戏机|老虎机|[捕打]鱼机|赌博功能"),
    _Unit("cards", "[张套]", about="银行卡|信用卡"),
    _Unit("records", "条", about="信息"),
    _Unit("trees", "[株棵]"),
    _Unit("cubic_metres", "立方米?|m[3³]"),
    _Unit("tonnes", "吨"),
    _Unit("mu", "亩"),
    _Unit("mu", "公顷", 15),
)
FIGURE = re.compile(f"(?<!第)({NUMBER})(?:{'|'.join(f'({unit.pattern})' for unit in _UNITS)})")
_RATE_BEFORE = re.compile("每[^，]{0,8}$|单价|[月日年]薪|底薪")
_RATE_AFTER = re.compile(r"[/／每]|一[克个包天张条]|不等|[至到—~-]\d[\d.]{0,12}万?[元克]")  # A rate, or a span of them.
_TOTAL = re.compile(
    "共(?!同|[谋有用])|[合总累]计|总[额价金数重]|涉案[金数]额|犯罪[金数]额|其中|剩[余下]|余[下款]|[含此该]"
)

_REPAID = "[追退]回|[退归返偿发]还|还[款本给]|已[还付]|兑付|赔偿"
# What a sum of money is, by the last of these words before it. None is no part of the offence.
_MONEY: dict[str | None, str] = {
    None: f"{_REPAID}|罚[金款]|注册资[本金]|扣押|冻结|医疗费|工资|报酬|利息|租金|余额",
    "loss": "损失|[未没无不][^，]{0,4}(?:还|兑付|收回|追回|清偿)|尚欠|拖欠",
    "profit": "分[得给到赃]|获利|[得获]利|得[赃]?款|销赃|[非违]法所得|抽[头水]|渔利|[盈营]利|牟利|提成|实得|获得",
    "price": "毒资|嫖资|卖[得了]|以(?:人民币)?$",
    "stakes": "赌资|[投下]注",
    "tax": "税[额款]|抵扣",
    "yuan": "价值|价税|[窃盗骗劫抢][得取走]|索[要取得]|收受|吸收|数额|(?<!损失)(?<!获利)(?<!投注)(?<!赌资)金额",
}
_MONEY_WORD = re.compile("|".join(f"({words})" for words in _MONEY.values()))
_MONEY_AFTER = re.compile(f"的?(?:(?P<price>价[格钱])|(?P<loss>{_MONEY['loss']})|(?P<stakes>赌资)|已?(?:{_REPAID}))")

_HARM = {
    "deaths": re.compile("死亡|身亡|致死|杀死|殁年|尸[体检]"),
    "serious_injuries": re.compile("重伤"),
    "light_injuries": re.compile("轻伤"),
    "slight_injuries": re.compile("轻微伤"),
}
_NOT_SUFFERED = re.compile("(?:[未不无]|没有|尚不)(?:构成|造成|达到?|有|致)?(?:人员?)?$")
# A comma inside a number, as in 8，930元, ends no clause.
CLAUSE = re.compile(r"(?:[^，,]|(?<=\d)[，,](?=\d{3}(?![\d年])))+")


class Figure(NamedTuple):
    """A quantity in a sentence."""

    measure: str
    value: float
    position: int
    is_total: bool  # Whether its words say that it sums others up, or is a part of one.


@memoized
def facts_in(text: str) -> frozenset[str]:
    return frozenset(name for name, pattern in _FACTS.items() if pattern.search(text))


def drug_strength(text: str) -> float | None:
    """The grams of heroin that a gram of the first drug in the text counts as."""
    return _strength(_DRUG.search(text))


@memoized
def figures_in(sentence: str, usual_drug: float | None) -> tuple[Figure, ...]:
    """`usual_drug` is the strength of a drug that the sentence does not name. With None, weights are of no drug."""
    strength = usual_drug and (drug_strength(sentence) or usual_drug)
    figures = [
        figure._replace(position=clause.start() + figure.position)
        for clause in CLAUSE.finditer(sentence)
        for figure in _figures_in_clause(clause[0], strength)
    ]
    for measure, pattern in _HARM.items():
        for found in pattern.finditer(sentence):
            if not _NOT_SUFFERED.search(sentence, max(found.start() - 8, 0), found.start()):
                figures.append(Figure(measure, 1, found.start(), is_total=True))  # One injury is told in many words.
                break
    return tuple(figures)


def _figures_in_clause(clause: str, strength: float | None) -> Iterator[Figure]:
    """In a list such as 扣押现金500元、存款900元, a figure means what the one before it did."""
    money: str | None = "yuan"
    is_total, position = False, 0
    is_about: dict[str, bool] = {"": True}
    for found in FIGURE.finditer(clause):
        before, position = clause[position : found.start()], found.end()
        unit = _UNITS[(found.lastindex or 0) - 2]
        measure, value = unit.measure, read_number(found[1]) * unit.factor
        is_total = is_total or bool(_TOTAL.search(before))
        if unit.about not in is_about:
            is_about[unit.about] = bool(re.search(unit.about, clause))
        is_rate = _RATE_BEFORE.search(before) or _RATE_AFTER.match(clause, position)
        if not is_about[unit.about] or (is_rate and measure != "alcohol"):
            continue
        if measure == "yuan":
            money = _meaning_of_money(before, clause[position : position + 8], money)
            if money is None:
                continue
            measure = money
        elif measure == "grams":
            if strength is None:
                continue
            named = _DRUG.match(clause, position + clause.startswith("的", position)) or _last(_DRUG, before)
            strength = _strength(named) or strength
            value *= strength
        yield Figure(measure, value, found.start(), is_total or measure in _HARM)


def _meaning_of_money(before: str, after: str, otherwise: str | None) -> str | None:
    if following := _MONEY_AFTER.match(after):
        return following.lastgroup
    word = _last(_MONEY_WORD, before)
    return list(_MONEY)[(word.lastindex or 0) - 1] if word else otherwise


def _strength(drug: re.Match[str] | None) -> float | None:
    return _AS_HEROIN[(drug.lastindex or 0) - 1] if drug else None


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return max(pattern.finditer(text), key=re.Match.start, default=None)
