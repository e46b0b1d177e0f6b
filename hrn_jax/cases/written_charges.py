"""Reads the names of charges as people write them, so that one charge is one label."""

import functools
import re

# Charges that are whole by themselves. 盗窃、诈骗 is two of them, while 盗窃、侮辱尸体 is one name.
_COMMON = {
    *("盗窃", "诈骗", "抢劫", "抢夺", "敲诈勒索", "故意伤害", "故意杀人", "强奸", "绑架", "非法拘禁", "寻衅滋事"),
    *("聚众斗殴", "妨害公务", "赌博", "开设赌场", "贪污", "受贿", "行贿", "挪用公款", "挪用资金", "职务侵占"),
    *("滥用职权", "玩忽职守", "交通肇事", "危险驾驶", "放火", "爆炸", "故意毁坏财物", "非法经营", "合同诈骗"),
    *("信用卡诈骗", "集资诈骗", "非法吸收公众存款", "贩卖毒品", "非法持有毒品", "容留他人吸毒", "非法持有枪支"),
}
# The law's names put 、 between the words of one group, and writers often drop it.
_ALTERNATIVES = (
    *("掩饰|隐瞒", "犯罪所得收益|犯罪所得", "窝藏|包庇|转移|隐瞒", "走私|贩卖|运输|制造|买卖|邮寄|储存", "生产|销售"),
    *("伪造|变造|买卖|毁灭", "组织|领导|参加", "引诱|容留|介绍|教唆|欺骗", "收购|运输|出售|购买", "持有|使用|私藏"),
    *("猎捕|杀害", "采伐|毁坏", "盗伐|滥伐", "转让|倒卖", "窃取|收买", "制作|复制|出版|贩卖|传播", "不报|谎报"),
    *("枪支|弹药|爆炸物", "公文|证件|印章", "有毒|有害", "珍贵|濒危", "判决|裁定", "货物|物品", "妇女|儿童"),
    *("公司|企业|事业单位|人民团体", "会计凭证|会计账簿|财务会计报告", "古文化遗址|古墓葬", "程序|工具"),
)
_BEFORE_AN_ALTERNATIVE = [re.compile(f"({group})[,、]?(?=(?:{group}))") for group in _ALTERNATIVES]
_BETWEEN_CHARGES = re.compile(
    r"""
      [;/|+&\n]                          # 抢夺;故意伤害
    | (?<=罪)(?<!犯罪)(?!犯)[,、和及与]?  # 盗窃罪、诈骗罪, but not 掩饰、隐瞒犯罪|所得罪
    """,
    re.VERBOSE,
)
_NOT_THE_NAME = re.compile(
    r"""
      ^(?:被告.*?|又|还)?(?<!侵)犯有?(?!罪) | ^涉嫌犯? | ^已?构成  # 被告人王某犯|抢夺罪
    | \((?:犯罪)?(?:[既未]遂|中止|预备|单位|致死|从犯)\)          # 诈骗(未遂)罪
    | [\[\]【】。]
    """,
    re.VERBOSE,
)
_BORDER = re.compile(r"(?<=偷越)(?:国\(?[、,]?边?\)?|边)境")


@functools.lru_cache(maxsize=1 << 14)
def read_charge_names(text: str) -> tuple[str, ...]:
    """`text` has half-width punctuation and no spaces. Each name ends in 罪 and has the law's own punctuation."""
    pieces = (_NOT_THE_NAME.sub("", piece).strip(",、") for piece in _BETWEEN_CHARGES.split(text))
    names = (name.removesuffix("罪") for piece in pieces for name in _split(piece))
    return tuple(_spelled(name) + "罪" for name in names if name)


def _split(piece: str) -> list[str]:
    """Commas part names that lack their 罪. In one name that has it, they stand for 、."""
    parts = re.split("[,、]", piece.removesuffix("罪"))
    if _COMMON.issuperset(parts):
        return parts
    for pattern in _BEFORE_AN_ALTERNATIVE:
        piece = pattern.sub(r"\1、", piece)
    return [piece] if piece.endswith("罪") else piece.split(",")


def _spelled(name: str) -> str:
    return _BORDER.sub("国(边)境", name).replace("帐簿", "账簿").translate(str.maketrans("(),", "（）、"))
