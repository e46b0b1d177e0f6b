"""Text that is no criminal fact gets a reason. All the texts are invented."""

import pytest

from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.formats.readers import read_cases
from hrn_jax.inference.criminal_facts import NO_OFFENCE, NOT_CHINESE, NOT_CRIMINAL, why_not_criminal
from tests.runs import SAMPLES

LAWSUITS = [
    "张某与李某2012年结婚，婚后感情不和，分居两年，张某起诉离婚，要求分割房产。",
    "王某向李某借款十万元并出具借条，约定一年后归还。到期后王某未还，李某诉至法院，请求判令偿还本金及利息。",
    "上诉人某建筑公司因与被上诉人王某建设工程施工合同纠纷一案，不服一审民事判决，向本院提起上诉。",
    "原告诉称，被告李某未经许可在其网店销售假冒原告注册商标的商品，请求判令停止侵权并赔偿损失。",
    "原告何某在被告超市购物时滑倒致骨折，支出医疗费两万元。被告辩称已设置警示标志。",
    "城管执法局认定冯某未经批准搭建房屋，作出限期拆除决定，冯某不服，向法院提起行政诉讼。",
    "原告与被告经人介绍相识，订婚时给付彩礼十八万元，后被告隐瞒病史，双方解除婚约，原告要求返还彩礼。",
    "原告主張兩造於民國一百年結婚，被告離家多年，爰請求判決離婚。",
]
PROSE = [
    "今天天气很好，王某和李某一起去公园散步，中午在湖边吃了面条，下午回家看书。",
    "红烧肉的做法：五花肉切块，用刀拍碎姜蒜，冷水下锅焯水，加入冰糖炒色，小火炖一小时即可。",
    "王某是一名小学教师，每天早上七点到学校，给孩子们上语文课。她喜欢养花，也喜欢旅行。",
    "患者王某，男，45岁，因腹痛三天入院，诊断为急性阑尾炎，行手术治疗，术后恢复良好。",
    "昨晚的比赛中，前锋王某抢断后射门得分，李某助攻两次，主队三比一击败对手。",
    "受冷空气影响，明天我省北部有小到中雪，气温下降八度，请市民注意保暖。",
    "春眠不觉晓，处处闻啼鸟。夜来风雨声，花落知多少。",
    "请各部门于周五前提交年度总结，会议定于下周一上午九点在三楼会议室召开，由张某主持。",
]
FOREIGN = [
    "The defendants Wang and Li broke into a warehouse and stole three coils of cable.",
    "被告人王某は、令和3年3月5日、倉庫に侵入し、電線を窃取したものである。",
    "피고인 王某는 창고에 침입하여 전선을 절취하였다.",
    "Подсудимый Ван похитил кабель со склада.",
]
CRIMES = [
    "王某趁李某不备，拿走其手机一部，价值三千元。",
    "张某酒后与人争吵，用啤酒瓶砸对方头部，致其颅骨骨折。",
    "赵某以帮忙安排工作为名，收取他人十万元后失联。",
    "被告王某竊取他人機車一部。",
    "李某在家中容留三人吸食冰毒。",
    "王某翻墙进入厂区，搬走铜线两百公斤卖给废品站。",
    "孙某血液中酒精含量为每百毫升一百八十毫克，仍驾车上路。",
    "周某因离婚纠纷持刀将前妻砍伤。",
    "钱某身为局长，为他人承揽工程提供帮助，收下现金五十万元。",
    "王某打了李某，李某受伤住院。",
    "被告人王某撬锁窃取电缆。被告人李某为王某望风。王某所得数额较大。",
    "被告人赵某设赌局抽头获利。",
    "被告人王某与原告串通，起诉后由法院判令还款。",
]


@pytest.mark.parametrize(
    ("texts", "reason"), [(LAWSUITS, NOT_CRIMINAL), (PROSE, NO_OFFENCE), (FOREIGN, NOT_CHINESE), (CRIMES, None)]
)
def test_each_kind_of_text_gets_its_reason(texts, reason):
    assert {text: why_not_criminal(text) for text in texts} == dict.fromkeys(texts, reason)


def test_no_sample_or_synthetic_case_is_refused():
    samples = [case for name in ("multiljp", "cmdl", "unlabelled") for case in read_cases(SAMPLES / f"{name}.jsonl")]
    assert not [case.fact for case in (*samples, *synthetic_cases(200, "test")) if why_not_criminal(case.fact)]


def test_one_stray_word_does_not_make_long_prose_criminal():
    assert why_not_criminal("".join(PROSE) * 2 + "小心诈骗。") == NO_OFFENCE
