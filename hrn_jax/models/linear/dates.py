"""Features from a fact's years, such as whether a prison term was recent. N-grams cannot compare two years."""

import re
import statistics

DATE_FEATURES = 4
_SENTENCE = re.compile("[^。\n]+")
_YEAR = re.compile(r"(?<!\d)(\d{4})年")
_CONVICTION = re.compile("因犯|曾因|判处|释放|假释")
_RELEASE = re.compile(_YEAR.pattern + "[^年，；]{0,14}(?:释放|假释|刑满)")
_RECIDIVISM_YEARS = 5  # Article 65: a new crime within five years of leaving prison is 累犯.
_FIRST_YEAR_OF_CONFESSION = 2011  # The eighth amendment added 坦白 to article 67.


def offence_years(fact: str) -> list[int]:
    """The years of the sentences that tell of no earlier conviction."""
    return [year for text in _SENTENCE.findall(fact) if not _CONVICTION.search(text) for year in _years(_YEAR, text)]


def date_features(years: list[int], passages: list[str]) -> list[bool]:
    """Whether the case predates 坦白, and whether the defendant served a term, began one lately, or left one lately.

    `years` are the `offence_years`, and `passages` follow the defendant's mentions.
    """
    if not years:
        return [False] * DATE_FEATURES
    offence = statistics.median(years)
    prison = [one for passage in passages for one in re.split("[；;]", passage) if "有期徒刑" in one]
    served = [one for one in prison if "缓刑" not in one or "撤销缓刑" in one]
    record = "；".join(passage for passage in passages if "有期徒刑" in passage)

    def is_recent(pattern: re.Pattern[str], text: str) -> bool:
        return any(0 <= offence - year <= _RECIDIVISM_YEARS for year in _years(pattern, text))

    return [
        max(years) < _FIRST_YEAR_OF_CONFESSION,
        bool(served),
        is_recent(_YEAR, "；".join(served)),
        is_recent(_RELEASE, record),
    ]


def _years(pattern: re.Pattern[str], text: str) -> list[int]:
    return [int(year) for year in pattern.findall(text)]
