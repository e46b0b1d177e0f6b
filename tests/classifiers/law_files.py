"""Invented statutes and definitions, laid out as the real files are."""

import json

STATUTES = {
    "[264, 0]": ["【盗窃罪】秘密拿走他人财物，数额较大的，处三年以下有期徒刑。", "多次拿走的，从重处罚。"],
    "[266, 0]": ["【诈骗罪】骗走他人财物，数额较大的，处三年以下有期徒刑。"],
    "[303, 0]": ["【赌博罪;开设赌场罪】聚众赌博或者提供场所牟利的，予以惩处。"],
    "[347, 0]": ["【走私、贩卖、运输、制造毒品罪】经手毒品的，不论多少，一律追究。"],
    "[133, 1]": ["醉酒开车的，处拘役。"],
}
DEFINITIONS = {"盗窃": "趁 人 不备 拿走 财物 的 行为 。", "合同诈骗": "借 签订 合同 骗取 财物 的 行为 。"}


def write_law(folder):
    """The paths of the statutes and of the definitions."""
    statutes = {key: {"tk": [{"content": text} for text in texts]} for key, texts in STATUTES.items()}
    definitions = {name: {"定义": text} for name, text in DEFINITIONS.items()}
    paths = folder / "xf.txt", folder / "charge_details.json"
    for path, value in zip(paths, (statutes, definitions), strict=True):
        path.write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")
    return tuple(map(str, paths))
