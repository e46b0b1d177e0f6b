"""Synthetic cases from a seeded generator, for the demo and the tests. Its people and its sentencing are made up.

A case has one or two offences, each with a principal and perhaps accessories. A defendant's term is a rung of a ladder:
the offence sets it, gravity and recidivism raise it, and each mitigating circumstance lowers it. How grave an offence
was is told only at the end of the fact, after a stretch of procedure that decides nothing.
"""

import dataclasses
import random
from collections.abc import Iterator
from typing import NamedTuple

from hrn_jax.cases.case import CIRCUMSTANCES, Case, Defendant, Judgment, Relationship
from hrn_jax.cases.terms import Term
from hrn_jax.datasets.corpus import Corpus, prepare_corpus
from hrn_jax.datasets.splits import Splits
from hrn_jax.formats.entries import Entry

_VERSION = 1  # Raise it whenever the same seed would give other cases.


class _Offence(NamedTuple):
    charge: str
    article: str
    rung: int
    acts: tuple[str, ...]
    help: tuple[str, ...]
    light: str
    grave: str


_AMOUNT, _INJURY = ("所得数额较大", "所得数额巨大"), ("致人轻伤", "致人重伤")
_OFFENCES = (
    _Offence("盗窃罪", "264", 3, ("撬锁窃取电缆", "趁夜窃取货物"), ("望风", "搬运赃物"), *_AMOUNT),
    _Offence("诈骗罪", "266", 4, ("虚构项目骗取钱款", "冒充客服骗取转账"), ("提供收款账户", "拨打诈骗电话"), *_AMOUNT),
    _Offence(
        "敲诈勒索罪", "274", 3, ("以举报相要挟索要钱财", "发信威胁索要钱财"), ("递送恐吓信", "收取勒索款"), *_AMOUNT
    ),
    _Offence("故意伤害罪", "234", 4, ("持棍殴打被害人", "持刀刺伤被害人"), ("递送凶器", "按住被害人"), *_INJURY),
    _Offence(
        "非法拘禁罪",
        "238",
        3,
        ("将被害人关押数日", "为索债扣押被害人"),
        ("看守房门", "提供关押场所"),
        "未造成伤害",
        "致人重伤",
    ),
    _Offence(
        "开设赌场罪", "303", 3, ("设赌局抽头获利", "摆放赌博机经营"), ("发牌记账", "招揽赌客"), "情节一般", "情节严重"
    ),
)
_LADDER = (Term("none", 0), Term("detention", 4), *(Term("imprisonment", n) for n in (8, 12, 18, 36, 48, 72, 96)))
_EVIDENCE = {
    "年龄大于75岁": ("作案时已年满七十五周岁",),
    "聋哑或盲人": ("系又聋又哑的人", "系盲人"),
    "犯罪未遂": ("因意志以外的原因未能得逞",),
    "自首": ("主动到派出所投案", "自动投案并交代罪行"),
    "坦白": ("被抓获后如实供述", "归案后供认不讳"),
    "立功": ("协助抓获其他嫌疑人", "检举他人犯罪属实"),
    "累犯": ("刑满释放未满五年又犯罪", "五年内曾服刑完毕"),
}
_NO_EVIDENCE = ("被抓获后拒不供述", "已被取保候审", "家属到庭旁听")
_PROCEDURE = (
    "公安机关接到报案后立案侦查", "现场勘验笔录及照片已经当庭出示", "监控录像经技术部门提取后随案移送",
    "证人{witness}的证言与其他证据相互印证", "辩护人对证据的来源没有异议", "涉案物品已依法扣押",
    "本案由检察机关提起公诉", "法庭依法组成合议庭公开审理", "证人{witness}曾主动到派出所反映情况",
    "辨认笔录经庭审质证予以确认", "案卷材料已送交辩护人查阅", "户籍资料证实了各人的身份",
)  # fmt: skip
_SURNAMES = "赵钱孙李周吴郑王冯陈蒋沈韩杨朱秦许何吕张"


@dataclasses.dataclass
class _Person:
    name: str
    offence: _Offence
    principal: "_Person | None" = None
    is_grave: bool = False
    circumstances: set[str] = dataclasses.field(default_factory=set)

    def defendant(self) -> Defendant:
        mitigating = len(self.circumstances - {"累犯"})
        rung = self.offence.rung + 2 * self.is_grave + ("累犯" in self.circumstances) - mitigating
        circumstances = tuple(name for name in CIRCUMSTANCES if name in self.circumstances)
        return Defendant(
            self.name, Judgment(circumstances, (self.offence.article,), (self.offence.charge,), _LADDER[rung])
        )


def synthetic_cases(count: int, seed: str) -> Iterator[Case]:
    return (_case(f"synthetic-{seed}-{index}", random.Random(f"{seed} {index}")) for index in range(count))


def synthetic_splits(training_cases: int) -> Splits:
    def corpus(split: str, count: int) -> Corpus:
        entries = (Entry(line, case) for line, case in enumerate(synthetic_cases(count, split), 1))
        return prepare_corpus("synthetic", (_VERSION, split, count), "synthetic cases", lambda: entries)

    held_out = max(1, training_cases // 10)
    return Splits(
        corpus("train", training_cases), corpus("valid", held_out), corpus("test", held_out), is_multiljp=False
    )


def _case(identifier: str, chance: random.Random) -> Case:
    witness, *names = (surname + "某" for surname in chance.sample(_SURNAMES, 5))
    people = _cast(names[: chance.choice((2, 2, 3, 3, 4))], chance)
    opening = f"经审理查明：{chance.randint(2015, 2022)}年{chance.randint(1, 12)}月，"
    acts = [_act(person, chance) for person in people]
    procedure = [text.format(witness=witness) for text in chance.sample(_PROCEDURE, chance.randint(0, 8))]
    findings = [text for person in people for text in _findings(person, chance)]
    chance.shuffle(findings)
    relationships = tuple(Relationship(person.name, person.principal.name) for person in people if person.principal)
    chance.shuffle(people)
    fact = opening + "。".join([*acts, *procedure, *findings]) + "。"
    return Case(identifier, fact, tuple(person.defendant() for person in people), relationships)


def _cast(names: list[str], chance: random.Random) -> list[_Person]:
    offences = chance.sample(_OFFENCES, chance.randint(1, 2))
    principals = [
        _Person(name, one, is_grave=chance.random() < 0.4) for name, one in zip(names, offences, strict=False)
    ]
    helped = [chance.choice(principals) for _ in names[len(principals) :]]
    accessories = [
        _Person(name, principal.offence, principal, circumstances={"从犯"})
        for name, principal in zip(names[len(principals) :], helped, strict=True)
    ]
    return chance.sample(principals + accessories, len(names))


def _act(person: _Person, chance: random.Random) -> str:
    if person.principal:
        return f"被告人{person.name}为{person.principal.name}{chance.choice(person.offence.help)}"
    return f"被告人{person.name}{chance.choice(person.offence.acts)}"


def _findings(person: _Person, chance: random.Random) -> list[str]:
    """Draws the person's circumstances, and gives the sentences that show them."""
    drawn = [chance.choice(("自首", "坦白", None))]
    drawn += [chance.choice(("累犯", "累犯", "立功", "犯罪未遂", "聋哑或盲人", "年龄大于75岁"))] * (
        chance.random() < 0.4
    )
    person.circumstances.update(filter(None, drawn))
    texts = [chance.choice(_EVIDENCE[name] if name else _NO_EVIDENCE) for name in drawn]
    if not person.principal:
        texts.append(person.offence.grave if person.is_grave else person.offence.light)
    return [person.name + text for text in texts]
