"""Which of the articles that a court cites belong to which charge."""

import re
from collections.abc import Collection, Iterable

from hrn_jax.cases.written_labels import read_article
from hrn_jax.law.statute import find_charge

_NUMBER = r"(?:\d{1,3}|[零〇一二两三四五六七八九十百]{1,7})"
_CITATION = re.compile(
    rf"""
      《(?P<law>[^《》]*)》
    | (?<![\d零〇一二两三四五六七八九十百]) (?P<number>{_NUMBER})
        (?: 条(?P<inserted>之[一二三四五六])?
          | (?=(?:[、，]第?{_NUMBER}){{1,6}}条|[之的]?规定|第{_NUMBER}款) )  # 第二百六十四、六十七条, or 条 left out
    """,
    re.VERBOSE,
)
_CRIMINAL_LAW = re.compile("(?!.*(?:关于|解释|修正案|意见)).*刑法")
_SPECIFIC_PROVISIONS = range(102, 452)
# These define a word, set a penalty or point to another article, and name no offence of their own.
_ANCILLARY = ("106", "113", "149", "150", "157", "200", "211", "212", "220", "231", "269", "287", "346", "356", "357")
# These define a second form of an offence: 放火罪 and its like without grave harm, and 受贿罪 through another official.
_SECOND_DEFINITIONS = ("114", "116", "117", "118", "388")


def cited_articles(text: str) -> set[str]:
    """Those of the Criminal Law. A citation with no title before it is taken to be of that law."""
    cited: set[str] = set()
    is_criminal_law = True
    for found in _CITATION.finditer(text):
        if found["law"] is not None:
            is_criminal_law = bool(_CRIMINAL_LAW.match(found["law"]))
        elif is_criminal_law or text.endswith(("刑法", "刑法第"), 0, found.start()):
            article = read_article(found["number"] + (found["inserted"] or ""))
            cited.update([article] if article else [])
    return cited


def articles_of_charges(charges: Iterable[str], cited: Collection[str]) -> dict[str, str]:
    """The article that defines each charge, provided that the court cites it or one that sets its penalty.

    A charge that the law does not know, as when it is misspelt, gets the cited offence that is left, if just one is.
    """
    possible = {name: charge.articles if (charge := find_charge(name)) else () for name in charges}
    articles = {}
    for name, own in possible.items():
        if first_cited := next((article for article in own if article in cited), None):
            articles[name] = first_cited if first_cited in _SECOND_DEFINITIONS else own[0]
    unknown = [name for name, own in possible.items() if not own]
    taken = {*_ANCILLARY, *(article for own in possible.values() for article in own)}
    left = [
        article for article in cited if article not in taken and int(article.split("之")[0]) in _SPECIFIC_PROVISIONS
    ]
    if len(unknown) == len(left) == 1:
        articles[unknown[0]] = left[0]
    return articles
