"""Reads the articles of the Criminal Law from a citation. A paragraph belongs to its article."""

import functools
import re

import cn2an

_NUMBER = "(?:[0-9]{1,3}|[零〇一二两三四五六七八九十百]+)"
_PARAGRAPHS = re.compile(
    rf"""
    (?: [,、和及]?第 | (?<=[条款项]) | (?<=[款项])[,、和及] )
    \(?{_NUMBER}\)? (?:[,、和及至]第?\(?{_NUMBER}\)?|\({_NUMBER}\))* [款项]  # 第一、二款, or 第(一)、(三)项
    """,
    re.VERBOSE,
)
_ARTICLE = re.compile(
    rf"""
    (?:《?(?:中华人民共和国)?刑法》?)?
    第?(?P<number>{_NUMBER})条?                # 264, or 第二百六十四条
    (?:\.0|(?:之|\.)(?P<inserted>{_NUMBER}))?  # 287之二, or CAIL2024's 287.2
    (?:-\d+)*                                  # CAIL2024's paragraph: 347-4
    (?:[之的]?规定)?。?
    """,
    re.VERBOSE,
)


def split_articles(text: str) -> list[str]:
    """`text` has half-width punctuation and no spaces."""
    return re.split("以及|[,;、/|和及](?<!共和)", _PARAGRAPHS.sub("", text))


@functools.lru_cache(maxsize=1 << 12)
def read_article(text: str) -> str | None:
    """Such as "264". An inserted article is an article of its own, such as "287之二"."""
    if not (found := _ARTICLE.fullmatch(text)):
        return None
    try:
        inserted = "之" + cn2an.an2cn(_number(found["inserted"])) if found["inserted"] else ""
        return f"{_number(found['number'])}{inserted}"
    except ValueError:
        return None


def _number(text: str) -> int:
    return int(text) if text.isdigit() else int(cn2an.cn2an(text.replace("〇", "零"), "normal"))
