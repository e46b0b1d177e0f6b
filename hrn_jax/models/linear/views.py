"""What the linear model reads of a case: three texts for each defendant, and some statistics.

Each defendant's name becomes a placeholder character here, so no other file of the model sees it.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.cases.names import split_at_mentions
from hrn_jax.models.linear.dates import DATE_FEATURES, date_features, offence_years

VIEWS = ("fact", "sentences", "clauses")
SELF, OTHER = "\ue000", "\ue001"  # The defendant who is being judged, and any other.
_FIRST_SIZE, _FIRST_DEFENDANT = 0xE100, 0xF000  # Private-use characters, like the two above.
_PRIVATE = re.compile("[\ue000-\uf8ff]")
DEFENDANT = re.compile("[\uf000-\uf8ff]")
_SENTENCE = re.compile("[^。；;！？\n]+")
_PASSAGE = r"[^。\n\uf000-\uf8ff]*"  # To the end of the sentence, or the next mention.
_SEVERAL = re.compile(f"{OTHER}(?:[、和与及]?(?:被告人)?{OTHER})+")
# What follows the defendant, past the others in the same list, until another is named.
_CLAUSE = re.compile(f"[^{OTHER}{SELF}]{{0,4}}{SELF}(?:[、和与及]?(?:被告人)?{OTHER})?[^{OTHER}{SELF}]{{0,40}}")
_ALL_DEFENDANTS = re.compile(
    r"""
    [二两三四五六七八九十各\d][名位]?被告人  # 二被告人均如实供述
    | (?:上述|以上)被告人
    | [二两三四五六]人[均到归在]             # 三人到案后
    """,
    re.VERBOSE,
)
_QUANTITY = re.compile(
    r"""
    (\d{1,12}(?:[,，]\d{3}){0,4}(?:\.\d+)?)  # 1,250.5
    [余多]?([万亿千]?)[余多]?                # 万余
    (元|克|公斤)
    """,
    re.VERBOSE,
)
_MULTIPLES = {"": 1, "千": 1e3, "万": 1e4, "亿": 1e8}
_CUES = tuple(
    re.compile(pattern)
    for pattern in (
        "投案|自首",
        "如实供述|供认|坦白|如实交代",
        "抓获",
        "立功|协助.{0,8}抓|检举|揭发",
        "未遂|未得逞|未果|未能",
        "刑满释放|累犯|假释",
        "因犯.{0,30}有期徒刑",
        "从犯|帮助|协助|望风|受雇",
        "指使|纠集|组织|安排|提议|雇",
        "死亡",
        "重伤",
        "轻伤",
        "谅解|赔偿|退[赃缴还赔出]",
        "刀|枪",
        "未成年|未满",
    )
)
STATISTICS = 12 + 3 * len(_CUES) + DATE_FEATURES  # New ones go last, since a stored model reads the first so many.


class Views(NamedTuple):
    """One case. Its defendants come in order of first mention, so that a file's order cannot matter."""

    named: list[int]  # Indices into the case's defendants.
    texts: dict[str, list[str]]  # By view: one text for the fact, and in the others one for each defendant.
    statistics: np.ndarray  # [defendants, STATISTICS]


def placeholder(rank: int) -> str:
    """The character that stands for the defendant with this rank by first mention."""
    return chr(_FIRST_DEFENDANT + rank)


def views_of(case: Case) -> Views:
    named, dated = _with_placeholders(case)
    generic, years = _without_numbers(dated), offence_years(dated)
    fact, texts = DEFENDANT.sub(OTHER, generic), texts_by_view(generic, len(named))
    mentions = [generic.count(placeholder(rank)) for rank in range(len(named))]
    of_case = [math.log(len(named) or 1), math.log1p(len(fact)), *_sizes(fact), *_cues(fact)]
    statistics = []
    for rank, (count, own, clauses) in enumerate(zip(mentions, texts["sentences"], texts["clauses"], strict=True)):
        prominence = [math.log(count), count / sum(mentions), count / max(mentions), len(own) / len(fact)]
        order = [rank == 0, rank / len(named)]
        dates = date_features(years, re.findall(placeholder(rank) + _PASSAGE, dated))
        statistics.append([*of_case, *prominence, *order, *_sizes(own), *_cues(own), *_cues(clauses), *dates])
    return Views(named, texts, np.array(statistics, np.float32).reshape(-1, STATISTICS))


def texts_by_view(fact: str, defendants: int) -> dict[str, list[str]]:
    """`Views.texts`, from the result of `fact_with_placeholders`."""
    sentences = [(sentence, set(DEFENDANT.findall(sentence))) for sentence in _SENTENCE.findall(fact)]
    shared = [sentence for sentence, mentioned in sentences if not mentioned and _ALL_DEFENDANTS.search(sentence)]
    texts = {"fact": [_SEVERAL.sub(OTHER, DEFENDANT.sub(OTHER, fact))], "sentences": [], "clauses": []}
    for mark in map(placeholder, range(defendants)):
        own = "。".join([*(sentence for sentence, mentioned in sentences if mark in mentioned), *shared])
        own = _SEVERAL.sub(OTHER, DEFENDANT.sub(OTHER, own.replace(mark, SELF)))
        texts["sentences"].append(own)
        texts["clauses"].append("。".join(_CLAUSE.findall(own)))
    return texts


def fact_with_placeholders(case: Case) -> tuple[list[int], str]:
    """The named defendants in order of first mention, and the fact with `placeholder(rank)` for each mention."""
    named, fact = _with_placeholders(case)
    return named, _without_numbers(fact)


def _with_placeholders(case: Case) -> tuple[list[int], str]:
    split = split_at_mentions(case.fact, case.names)
    return list(split.named), split._replace(fact=_PRIVATE.sub(" ", case.fact)).with_mentions_as(placeholder)


def _without_numbers(text: str) -> str:
    """A sum or a weight becomes its order of magnitude, and any other number 0."""
    return re.sub(r"\d+", "0", _QUANTITY.sub(_as_size, text))


def _as_size(quantity: re.Match[str]) -> str:
    """One character for each half of a power of ten, since courts sentence by orders of magnitude."""
    digits, multiple, unit = quantity.groups()
    amount = float(re.sub("[,，]", "", digits)) * _MULTIPLES[multiple] * (1000 if unit == "公斤" else 1)
    return chr(_FIRST_SIZE + round(2 * math.log10(1 + amount))) + ("元" if unit == "元" else "克")


def _sizes(text: str) -> list[int]:
    """The order of magnitude of the largest sum of money, and that of the largest weight."""
    found = (re.findall(f"[\ue100-\ue1ff](?={unit})", text) for unit in "元克")
    return [ord(max(sizes)) - _FIRST_SIZE if sizes else 0 for sizes in found]


def _cues(text: str) -> list[bool]:
    return [bool(cue.search(text)) for cue in _CUES]
