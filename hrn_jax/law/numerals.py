"""Numbers as facts write them: 3000, 8，930, 1.5万余, 3万5千, 三万五千, 十余万 or 壹万."""

import re

_DIGITS = {
    **{digit: value for value, digit in enumerate("零一二三四五六七八九")},
    **{digit: value for value, digit in enumerate("〇壹贰叁肆伍陆柒捌玖")},
    "两": 2,
}
_UNITS = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000, "万": 1e4, "亿": 1e8}
_ARABIC = r"\d{1,12}(?:[,，]\d{3}(?![\d年])){0,4}(?:[.．]\d{1,6})?"
_DIGIT = f"[{''.join(_DIGITS)}]"
# It starts only where a number starts and its length is bounded, so a search stays linear.
_FIRST = rf"(?<![\d.．])(?:{_ARABIC}|{_DIGIT}|[十拾])"
_NEXT = rf"[余多]?(?:[十拾百佰仟万亿]|千(?!克))(?:{_ARABIC}(?![\d年]))?|{_DIGIT}|点(?={_DIGIT})"
NUMBER = rf"(?=[\d{''.join(_DIGITS)}十拾]){_FIRST}(?:{_NEXT}){{0,16}}[余多]?"
_TOKEN = re.compile(rf"{_ARABIC}|{_DIGIT}(?:点{_DIGIT}+)?|[{''.join(_UNITS)}]")


def read_number(text: str) -> float:
    """`text` matches `NUMBER`. Of a rough number such as 三四万, the larger reading is taken."""
    total = section = number = 0.0
    last_unit = 1.0
    for token in _TOKEN.findall(text):
        unit = _UNITS.get(token)
        if unit is None:
            number = _plain_number(token)
            last_unit = last_unit if number else 1.0
            continue
        if unit < 1e4:
            section += (number or 1) * unit
        elif unit > total:
            total, section = (total + section + number) * unit, 0.0
        else:
            total, section = total + (section + number) * unit, 0.0
        number, last_unit = 0.0, unit
    if last_unit >= 100 and number < 10:  # 三万五 is 35,000.
        number *= last_unit / 10
    return total + section + number


def _plain_number(token: str) -> float:
    digits = "".join(str(_DIGITS.get(character, character)) for character in token if character not in ",，")
    return float(digits.replace("点", ".").replace("．", "."))
