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


def read_article(text: str) -> str | None:
    """Such as "264". An inserted article is an article of its own, such as "287之二"."""
    found = _ARTICLE.fullmatch(text)
    if not found or not (number := _number(found["number"])):
        return None
    if not found["inserted"]:
        return str(number)
    inserted = _number(found["inserted"])
    return f"{number}之{cn2an.an2cn(inserted)}" if inserted else None


def _number(text: str) -> int | None:
    return int(text) if text.isdigit() else _numerals().get(text.replace("〇", "零").replace("两", "二"))


@functools.cache
def _numerals() -> dict[str, int]:
    """Only proper spellings, since 二百五 may be 205 or 250."""
    numerals: dict[str, int] = {}
    for number in range(1, 1000):
        proper, by_digit = cn2an.an2cn(number), cn2an.an2cn(number, "direct")
        numerals |= dict.fromkeys((proper, by_digit, proper.replace("百一十", "百十")), number)
    return numerals
