"""Finds the defendants of a bare fact, which has no header to list them.

Chinese has no spaces, so 被告人王强持刀 could name 王强 or 王强持. The dictionary and the name's other mentions decide.
"""

import re

import rjieba

from hrn_jax.cases.names import find_mentions

_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许邓韩冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭陆范"
    "汪廖石金韦贾夏付方邹熊白孟秦邱侯江尹薛闫雷龙黎史陶贺毛段郝顾龚邵万覃武钱戴严莫孔常汤赖萧傅阎包康施牛洪向温易乔文安"
    "殷颜庄章鲁倪庞邢俞翟蓝聂齐葛柴伍岳辛骆焦詹申欧耿关兰毕左柳甘祝宁尚符舒阮柯纪梅童凌单季裴霍涂成苗谷盛曲翁冉路游靳"
    "管蒲华喻祁房滕屈饶解牟艾尤阳时穆农司卓古吉缪简车项连芦麦褚娄窦戚岑景党宫费卜冷晏席卫米柏宗瞿桂全佟应臧闵苟邬边卞"
    "姬师仇栾隋商刁沙荣巫寇桑郎甄丛仲虞敖巩明佘池查麻苑迟邝官封谈匡鞠惠荆乐冀郁胥南班储原栗燕楚鄢劳谌奚皮粟冼蔺楼盘"
    "满闻位厉伊仝区郜海阚花权强帅屠豆朴盖练廉禹井祖漆巴丰支卿国狄平计索宣晋相初门云容敬来扈晁芮都普阙浦戈伏鹿薄邸雍辜"
    "羊阿乌母裘亓修邰赫杭况那宿鲜印逯隆茹诸战慕危玉银亢嵇公哈湛宾戎勾茅利於呼居揭干但尉冶斯元束檀衣信展阴昝智幸奉植衡"
    "富尧闭由代鲍樊谯蒙占刀岩"
)
_DOUBLE_SURNAMES = "欧阳|上官|司马|司徒|诸葛|皇甫|夏侯|慕容|令狐|东方|尉迟|公孙|长孙|宇文|端木|南宫"
_ROLE = re.compile("(?:被告人|被告(?!单位)|犯罪嫌疑人|上诉人)[：:]?")
_PLACEHOLDER = re.compile(r"[\[<【]被告人?[A-Z]{1,2}[\]>】]")
_NAME = re.compile(
    rf"""
    (?P<foreign>\w{{1,8}}?(?:[·•]\w{{1,8}}?)+(?=[、，。（于在与和伙因以将等])      # 买买提·艾力
        | [A-Za-z]{{3,}}(?:\ [A-Za-z]+)*)
    | (?P<masked>(?:{_DOUBLE_SURNAMES}|\w)(?:[某×Xx*＊]+|(?=\d\D))                 # 王某某
        (?:[甲乙丙丁戊己庚辛A-Z](?![基A-Za-z])|\d{{1,2}}(?![\d.年月日时次人万元克]))?)  # 王某甲
    | (?:{_DOUBLE_SURNAMES}|[\u4e00-\u9fff])[\u4e00-\u9fff]
    """,
    re.VERBOSE,
)
_AFTER_A_NAME = (
    "在于以与和及同到至将把被向从对为因的等系是伙持用驾趁见即又便遂则均还"
    "已曾称让给找来去后处家犯受经通窜盗骗骑乘携带所各并也就先再"
)
_LIST_GOES_ON = re.compile("(?:[（(][^（）()]*[）)])?(?:、|[和及与](?=被告人))")
_AT_LARGE = re.compile("(?:(?:、\\w{2,4})*等?人?（均|（)[^）]*(?:另案|已判|在逃|另处|另行)")
_AFTER_THE_ROLE = "如供辩归之亲手自主当承应相来都共二两三四五六支不未无有其本"


def accused_in(fact: str) -> list[tuple[int, int]]:
    """Where each name first follows 被告人, alone or in a list."""
    spans = {found[0]: found.span() for found in reversed(list(_PLACEHOLDER.finditer(fact)))}
    if spans:
        return sorted(spans.values())
    for role in _ROLE.finditer(fact):
        start = role.end()
        while end := _name_end(fact, start):
            if not _AT_LARGE.match(fact, end):
                spans.setdefault(fact[start:end], (start, end))
            more = _LIST_GOES_ON.match(fact, end)
            if not more:
                break
            start = more.end()
    names = list(spans)
    mentioned = {mention.defendant for mention in find_mentions(fact, names)}
    return [spans[name] for index, name in enumerate(names) if index in mentioned]


def _name_end(fact: str, start: int) -> int | None:
    found = _NAME.match(fact, start)
    if not found or len(found[0]) < 2 or not _is_a_name(fact, found):
        return None
    if found["foreign"] or (found["masked"] and not (len(found[0]) == 2 and found[0][1] == "某")):
        return found.end()
    end = found.end() + _goes_on(fact, start, found.end())
    return end + (fact[start] not in _SURNAMES and end > found.end() and _goes_on(fact, start, end))


def _is_a_name(fact: str, found: re.Match[str]) -> bool:
    """被告人明知… and 被告人将于某打伤 name nobody."""
    start, is_surname = found.start(), found[0][0] in _SURNAMES or bool(re.match(_DOUBLE_SURNAMES, found[0]))
    if found["foreign"]:
        return True
    if not is_surname and found[0][0] in _AFTER_A_NAME + _AFTER_THE_ROLE:
        return False
    if found["masked"] or (is_surname and re.match(r"\w\w[、（]", fact[start : start + 3])):
        return True
    word, part_of_speech = rjieba.tag(fact[start : start + 6], False)[0]
    if len(word) > 1 and not part_of_speech.startswith(("nr", "ns")):
        return is_surname and fact.count("被告人" + word) > 2
    return is_surname or fact.count(found[0]) > 1


def _goes_on(fact: str, start: int, end: int) -> bool:
    """Whether the next character is part of the name: other mentions have it too, and it starts no word."""
    character = fact[end : end + 1]
    if not re.match("[\u4e00-\u9fff]", character) or character in "等家处的":
        return False
    afters = re.findall(f"(?={re.escape(fact[start:end])}(?![某甲乙丙丁\\d])(.{{0,4}}))", fact)
    alike = [after for after in afters if after.startswith(character)]
    if any(re.match(".[、（(]", after) for after in alike):
        return True
    others = {after[:1] for after in afters} - {character}
    stands_alone = len(others) > 2 or any(not other.isalpha() or other in _AFTER_A_NAME for other in others)
    if character in _AFTER_A_NAME or (stands_alone and len(alike) < 0.7 * len(afters)):
        return False
    return any(len(rjieba.cut(after, False)[0]) == 1 for after in alike)
