"""A fact without what the law weighs by rule: circumstances, criminal records, repayment and the size of amounts.

A model that reads only this cannot learn that 累犯 goes with short terms because petty thieves reoffend. The
sentencing stage then adds each of those things back, in the one direction that the law allows.
"""

import dataclasses
import re
from typing import NamedTuple

from hrn_jax.cases.case import Case
from hrn_jax.law.measures import CLAUSE
from hrn_jax.law.numerals import NUMBER
from hrn_jax.text.memo import memoized
from hrn_jax.text.subjects import DEFENDANT, defendants_in, marked

_SENTENCE = re.compile(r"[^。；;！？!?\n]+[。；;！？!?\n]*")
_ENDINGS = "。；;！？!?\n"

_CIRCUMSTANCE = re.compile(
    r"""
      投案 | 自首 | 坦白 | 如实[地的]?(?:供|交[代待]|陈述) | 供认 | 认罪 | 悔罪 | 到案 | 归案 | 主动(?:交[代待]|供述)
    | 立功 | (?:检举|揭发)(?!信) | 协助[^，,]{0,12}抓[获捕] | 查证属实
    | [主从累再初偶]犯(?!罪) | (?:次要|辅助|主要)(?:或者?辅助|、辅助)?的?作用 | 作用(?:相对)?较[小轻大]
    | 前科 | 因(?:故意)?犯[^，,]{1,30}罪 | 曾(?:因|犯) | 判处 | 刑满 | 刑罚执行 | 执行完毕 | 假释 | 减刑 | 服刑 | 缓刑
    | 被[^，,（]{0,20}判(?:刑|有期|拘役) | 获刑 | 出狱
    | 劳动教养 | [再又](?:次|故意)?犯 | 从[轻重宽] | 减轻 | 免除处罚
    | 谅解 | 退赃 | 退赔 | 退缴 | 退[出还回清][^，,]{0,8}(?:赃|所得) | 和解协议 | 赔偿(?:了|协议|[^，,]{0,16}损失)
    """,
    re.VERBOSE,
)
# Beside a circumstance, these only finish telling it.
_PROCEDURE = re.compile(
    """
      公安 | 派出所 | 民警 | 警方 | 机关 | 法院 | 本院 | 检察 | 监狱 | 抓获 | 传唤 | 通知 | 释放
    | 罚金 | 徒刑 | 拘役 | 剥夺 | 处罚 | 拘留 | 罪 | 刑法 | 供述 | 事实 | 情节 | 作用
    | 依法 | 案发 | 审理 | 查明 | 陪同 | 规劝 | 赔偿 | 履行
    """,
    re.VERBOSE,
)
# Drugs are seized on arrest, and a swindler or a blackmailer may speak of 缓刑, 检举 or 赔偿.
_ALWAYS_STORY = re.compile(rf"[查缴]获|搜出|{NUMBER}克|为[由名]|谎称|虚构|索要|要挟")
_NO_CONTENT = re.compile(rf"被告人|{DEFENDANT}|[\d年月日、\s]")
_SHORTEST_STORY = 5  # Characters, besides names and dates.
_AMOUNT = re.compile(
    rf"""
    {NUMBER}
    (?: (?P<money>元|块钱|美[元金]|欧元|港[元币]|(?=人民币)|(?<=[万亿])(?=[，,。；;、的给]|现金|$))
      | (?P<weight>克|千克|公斤|[kK]?[gG](?![A-Za-z]))
      | (?=立方|吨|亩|公顷|[株棵]|毫克|[mM][gG]) )
    """,
    re.VERBOSE,
)
_UNIT_OF = {"money": "元", "weight": "克", None: ""}


class Story(NamedTuple):
    """A fact in two parts. In both, each mention of a defendant is a mark, as in `text.subjects`."""

    sentences: list[str]  # What happened.
    aside: list[str]  # The whole of each sentence that lost a clause.


def story_of(case: Case) -> Story:
    story = Story([], [])
    for sentence in _SENTENCE.findall(marked(case.fact, case.names)):
        is_aside, kept = _without_circumstances(sentence)
        if is_aside:
            story.aside.append(sentence)
        if kept.strip():
            story.sentences.append(kept)
    if story.sentences:  # A sentence that is added to a fact may change how the one before it ends.
        story.sentences[-1] = story.sentences[-1].rstrip(_ENDINGS) + "。"
    return story


def neutral_case(case: Case, parts: Story | None = None) -> Case:
    """The case with only its story, and no size to any amount. A defendant may no longer be mentioned."""
    text = without_amounts("".join((parts or story_of(case)).sentences))
    fact = re.sub(DEFENDANT, lambda mark: case.names[defendants_in(mark[0])[0]], text)
    return dataclasses.replace(case, fact=fact)


@memoized
def without_amounts(text: str) -> str:
    return _AMOUNT.sub(lambda amount: "若干" + _UNIT_OF[amount.lastgroup], text)


@memoized
def _without_circumstances(sentence: str) -> tuple[bool, str]:
    """Whether it has any, and what is left of it."""
    if not _CIRCUMSTANCE.search(sentence):
        return False, sentence
    body = sentence.rstrip(_ENDINGS)
    clauses = [
        clause for clause in CLAUSE.findall(body) if _ALWAYS_STORY.search(clause) or not _CIRCUMSTANCE.search(clause)
    ]
    return True, "，".join(clauses) + sentence[len(body) :] if any(map(_tells_the_story, clauses)) else ""


def _tells_the_story(clause: str) -> bool:
    if _ALWAYS_STORY.search(clause):
        return True
    return not _PROCEDURE.search(clause) and len(_NO_CONTENT.sub("", clause)) >= _SHORTEST_STORY
