"""Whether a text is the fact of a criminal case at all. It goes by wording alone, so it serves any stored model."""

import re

from hrn_jax.cases.characters import folded

NOT_CHINESE = "The text is not in Chinese."
NOT_CRIMINAL = "The text reads as a civil or administrative case, not a criminal one."
NO_OFFENCE = "The text seems to describe no offence. If it does, call the accused 被告人."

_HAN = re.compile("[\u3400-\u9fff]")
_KANA_OR_HANGUL = re.compile("[\u3041-\u3096\u30a1-\u30fa\uac00-\ud7a3]")
_FOREIGN_WORD = re.compile(r"[^\W\d_\u3400-\u9fff]{2,}")
_CHARACTERS_PER_SIGN, _MOST_SIGNS = 300, 3  # One stray word does not make a long text criminal.

_PROCEEDINGS = re.compile(
    r"""
    # Roles: 被告人王某
    被告人 | 被告单位 | 嫌疑人 | 同案[犯人] | 罪犯 | 被害人 | [主从累共]犯
    # Prosecution and penalties: 因犯盗窃罪
    | 公诉 | 指控 | 犯罪 | 犯[^，。]{2,12}罪 | 有期徒刑 | 拘役 | 刑满 | 刑事拘留 | 取保 | 逮捕
    # Investigation: 次日投案
    | 抓获 | 查获 | [投到归作]案 | 案发 | 自首 | 供述 | 供认 | 在逃 | 另案处理 | 已判[刑决] | 公安机关立案
    | 刑事(?:案件|责任|警察)
    """,
    re.VERBOSE,
)
_OFFENCE = re.compile(
    r"""
    # Property: 窃得电缆
    [盗偷窃][窃取得走卖割伐掘采运渡逃盗] | 偷(?![懒笑看偷听闲着]) | [扒行]窃 | 被盗 | 撬[锁开门] | 望风 | 赃
    | 抢[劫夺走得了] | 劫[取得走持] | [诈哄拐诱行]骗 | 骗[取得走了] | 被骗 | 虚构 | 谎称 | 冒[充用] | 敲诈 | 勒索
    | 要挟 | 侵[占吞] | 据为己有 | 编造 | 虚假 | 隐瞒 | 索要 | 私分 | 挪用 | 套[取现] | 透支 | [毁损砸烧][坏毁] | 打砸
    | [趁乘][^，。]{0,10}(?:不备|无人|熟睡|不注意) | 翻[墙窗] | 潜入 | [拿搬取盗]走[^。]{0,20}(?:价值|元|卖) | 变卖
    | 携款 | 以[^，。]{2,20}为[名幌诱]
    # The person: 将其打成重伤
    | 殴 | [厮撕毒暴]打 | [打砍捅刺撞咬踢][伤死] | 捅 | 拳打脚踢 | 持[刀枪械棍] | 故意伤害 | 杀[人害死] | [轻重]伤
    | 轻微伤 | 致[^，。]{0,10}死亡 | 当场死亡 | 抢救无效 | 打斗 | 拘禁 | 关押 | 捆绑 | 绑架 | 人身自由 | 胁迫 | 恐吓
    | [相语力]威胁 | 强[奸行迫] | 奸淫 | [打砍刺砸踢扎掐击][^，。]{0,8}(?:[头面胸腹颈背]部|耳光)
    | [打砍刺]了[^，。]{1,3}某 | 将[^，。]{1,8}[打砍刺推][倒成] | 逼[其迫] | 将[^，。]{1,8}关在 | 猥亵 | 拐卖 | 虐待
    | 遗弃 | 诽谤 | 重婚
    # Order and safety: 设赌局抽头
    | 赌[场博局资] | 抽头 | 滋事 | 聚众 | 卖淫 | 嫖 | 淫秽 | 毒[品资] | [贩吸制投冰]毒 | 海洛因 | 苯丙胺 | 氯胺酮
    | 大麻 | 罂粟 | 枪[支管] | 弹药 | 炸药 | [放纵]火 | 醉酒 | 酒后驾 | [酒乙][精醇]含量 | 肇事 | 逃逸 | 窝藏 | 包庇
    | 藏匿 | 伪[造证] | 变造 | 拒不 | [阻妨][碍害][^，。]{0,8}(?:公务|执法|职务) | 袭警 | 脱逃
    # Office and trade: 收受贿赂
    | 贿 | 贪污 | 收受 | 收[下取][^，。]{0,8}(?:现金|财物) | 好处费 | 回扣 | 职务[上之]?的?便 | 滥用职权 | 玩忽职守
    | 徇私 | 走私 | 虚开 | 假[冒币药] | 伪劣 | 传销 | 洗钱 | 串通 | 倒卖 | 贩卖 | 有毒 | 滥伐 | 禁[渔猎采] | 公众存款
    | 不特定 | 公民个人信息 | [逃漏]税
    # Any: 未经许可
    | 非法 | 违反国家 | 无证 | 伙同 | [预共合密]谋 | 明知 | 擅自 | 私自 | 牟利 | 未[经取办][^，。]{0,15}(?:许可|批准)
    """,
    re.VERBOSE,
)
_LAWSUIT = re.compile(
    r"""
    # Procedure: 原告诉至法院
    原告(?!人) | 诉至 | 诉讼请求 | 判令 | 请求(?:人民)?法院 | 纠纷一案 | 民事(?:起诉|判决|裁定) | 被?申请人 | 仲裁
    | 索赔
    # Claims: 起诉要求离婚
    | (?:起诉|请求|要求|提出|准予)[^，。]{0,8}离婚 | 感情确?已?破裂 | 抚养权 | 民法典 | (?:违约|侵权|赔偿)责任
    | 恢复原状 | 排除妨[害碍] | 解除[^，。]{0,6}(?:合同|婚) | 不服[，,] | 婚姻 | 婚后
    # Administration: 申请行政复议
    | 行政(?:复议|诉讼|行为|拘留|处罚) | 处罚决定 | 治安管理处罚 | 责令[^，。]{0,6}(?:改正|拆除|停)
    """,
    re.VERBOSE,
)
_CIVIL_DEFENDANT = re.compile("被告(?!人|单位|知)")


def why_not_criminal(fact: str) -> str | None:
    """The reason to give no judgment, or None for what may be a criminal fact."""
    han = len(_HAN.findall(fact))
    if han <= len(_FOREIGN_WORD.findall(fact)) or len(_KANA_OR_HANGUL.findall(fact)) > 0.2 * han:
        return NOT_CHINESE
    fact = folded(fact)
    # 被告 counts once, since laymen and Taiwan's courts say it of the accused too.
    lawsuit = len(_LAWSUIT.findall(fact)) + bool(_CIVIL_DEFENDANT.search(fact))
    proceedings = len(_PROCEEDINGS.findall(fact))
    if "被告人" in fact and lawsuit <= 3 * proceedings:  # As for most facts. Looking for offences takes the longest.
        return None
    offences = _OFFENCE.findall(fact)
    if lawsuit > 3 * proceedings + len(set(offences)):
        return NOT_CRIMINAL
    if "被告人" not in fact and proceedings + len(offences) < min(han / _CHARACTERS_PER_SIGN, _MOST_SIGNS):
        return NO_OFFENCE
    return None
