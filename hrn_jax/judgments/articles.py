"""Which of the articles that a court cites belong to which charge."""

import functools
import re
from collections.abc import Collection, Iterable

from hrn_jax.formats.fields import read_articles
from hrn_jax.judgments.charge_articles import ARTICLES_OF_CHARGES

_DIGIT = "[一二三四五六七八九]"
_NUMBER = rf"(?:\d{{1,3}}|(?:{_DIGIT}百)?{_DIGIT}?十{_DIGIT}?|{_DIGIT}百(?:[零〇]{_DIGIT})?|{_DIGIT})"
_CITATION = re.compile(
    rf"《(?P<law>[^《》]*)》|(?<![\d零〇十百])(?<!{_DIGIT})(?P<article>{_NUMBER}条(?:之[一二三四五六])?)"
)
_CRIMINAL_LAW = re.compile("(?!.*(?:关于|解释|修正案)).*刑法(?:（.*）)?")
_SPECIFIC_PROVISIONS = range(102, 452)
# These define a word, set a penalty or point to another article, and name no offence of their own.
_ANCILLARY = ("106", "113", "149", "150", "157", "200", "211", "212", "220", "231", "269", "287", "346", "356", "357")


def cited_articles(text: str) -> set[str]:
    """Those of the Criminal Law. A citation with no title before it is taken to be of that law."""
    cited: set[str] = set()
    is_criminal_law = True
    for found in _CITATION.finditer(text):
        if found["law"] is not None:
            is_criminal_law = bool(_CRIMINAL_LAW.fullmatch(found["law"]))
        elif is_criminal_law or text.endswith("刑法", 0, found.start()):
            cited.update(_article(found["article"]))
    return cited


def articles_of_charges(charges: Iterable[str], cited: Collection[str]) -> dict[str, str]:
    """One cited article a charge. A charge that the table lacks gets the cited offence that is left, if just one is."""
    candidates = {charge: _candidates(charge) for charge in charges}
    articles = {}
    for charge, own in candidates.items():
        if article := next((article for article in own if article in cited), None):
            articles[charge] = article
    unknown = [charge for charge, own in candidates.items() if not own]
    taken = {*_ANCILLARY, *(article for own in candidates.values() for article in own)}
    left = [
        article for article in cited if article not in taken and int(article.split("之")[0]) in _SPECIFIC_PROVISIONS
    ]
    if len(unknown) == len(left) == 1:
        articles[unknown[0]] = left[0]
    return articles


@functools.lru_cache(maxsize=2048)
def _article(words: str) -> tuple[str, ...]:
    return read_articles(words) or ()


@functools.lru_cache(maxsize=2048)
def _candidates(charge: str) -> tuple[str, ...]:
    return next((tuple(articles.split()) for name, articles in _TABLE if name.search(charge)), ())


_TABLE = [(re.compile(name), articles) for name, articles in ARTICLES_OF_CHARGES.items()]
