"""One field of a record, as people write it, to the one form that the rest of the program sees."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import cn2an

from hrn_jax.cases.case import CIRCUMSTANCES
from hrn_jax.cases.terms import Term
from hrn_jax.cases.written_terms import HEAVIEST_FIRST, LONGEST_MONTHS, combined_term
from hrn_jax.errors import UserError

_NUMBER = "[0-9]{1,3}|[零〇一二两三四五六七八九十百]+"
_ARTICLE = re.compile(
    f"(?:《?(?:中华人民共和国)?刑法》?)?第?(?P<number>{_NUMBER})条?(?:\\.0|(?:之|\\.)(?P<inserted>{_NUMBER}))?"
    f"(?:-\\d+|第?\\(?(?:{_NUMBER})\\)?[款项])*"
)
_SEPARATOR = re.compile("[,;、]")
_BETWEEN_CHARGES = re.compile("(?<=罪)(?<!犯罪)[,;、]")  # 、 also occurs inside a charge's name.
_CHARGE_PUNCTUATION = str.maketrans("(),", "（）、", "[]")
_CIRCUMSTANCE_SPELLINGS = {
    **{name: name for name in CIRCUMSTANCES},
    **{str(number): name for number, name in enumerate(CIRCUMSTANCES, 1)},
    "未遂": "犯罪未遂",
}
_NO_CIRCUMSTANCE = ("0", "无")


def shown(value: Any) -> str:
    """A value as the file has it, short enough for a message."""
    text = json.dumps(value, ensure_ascii=False, default=repr).encode(errors="replace").decode()
    return text if len(text) <= 60 else text[:60] + "…"


def as_list(value: Any) -> list[Any]:
    """null is an empty list, and a lone item a list of one."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def as_object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UserError(f"{what} must be a JSON object, not {shown(value)}")
    return value


def as_text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise UserError(f"{what} must be text, not {shown(value)}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{what} holds half of a character (a lone surrogate). Remove it") from None
    return value


def read_name(value: Any) -> str:
    if not (name := as_text("" if value is None else value, "a name").strip()):
        raise UserError("a name is missing or empty")
    return name


def read_articles(value: Any) -> tuple[str, ...] | None:
    return _unique(map(_article, _labels(value, _SEPARATOR, "an article"))) or None


def read_charges(value: Any) -> tuple[str, ...] | None:
    return _unique(map(_charge, _labels(value, _BETWEEN_CHARGES, "a charge"))) or None


def read_circumstances(value: Any) -> tuple[str, ...]:
    labels = _labels(value, _SEPARATOR, "a circumstance")
    return _unique(_circumstance(label) for label in labels if label not in _NO_CIRCUMSTANCE)


def read_exact_term(value: dict[str, Any]) -> Term:
    """Reads {"kind": "detention", "months": 5}."""
    kind = _plain(value.get("kind"), "a term's kind").lower()
    if kind not in HEAVIEST_FIRST:
        raise UserError(f"{shown(kind)} is not a kind of term. Use one of {', '.join(HEAVIEST_FIRST)}")
    if kind in ("death", "life", "none"):
        return Term(kind, 0 if kind == "none" else None)
    if not (months := _months(value.get("months"), "months")):
        raise UserError(f'a term of {kind} needs "months" above 0')
    return Term(kind, months)


def read_penalty(value: Any) -> Term | None:
    """Reads CAIL2024's and CMDL's object of months and flags. One with none of their keys is unlabelled."""
    penalty = as_object({} if value in (None, "") else value, "a penalty")
    flags = {"death_penalty": "death", "life_imprisonment": "life"}
    lengths = ("imprisonment", "detention", "surveillance")
    if all(penalty.get(key) is None for key in (*flags, *lengths, "fine")):
        return None
    terms = [Term(kind, None) for key, kind in flags.items() if _flag(penalty.get(key), key)]
    terms = terms or [Term(kind, months) for kind in lengths if (months := _months(penalty.get(kind), kind))]
    return combined_term([*terms, Term("none", 0)])


def _plain(value: Any, what: str) -> str:
    """Text or a number, without spaces or full-width forms."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value).removesuffix(".0")
    return "".join(unicodedata.normalize("NFKC", as_text(value, what)).split())


def _labels(value: Any, separator: re.Pattern[str], what: str) -> list[str]:
    texts = (_plain(item, what) for item in as_list(value) if item is not None)
    return [label for text in texts for label in separator.split(text) if label]


def _unique(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(labels))


def _article(label: str) -> str:
    """A paragraph (347-4) belongs to its article. An inserted article (287.2, 287之二) is an article of its own."""
    try:
        if found := _ARTICLE.fullmatch(label):
            inserted = "之" + cn2an.an2cn(_number(found["inserted"])) if found["inserted"] else ""
            return f"{_number(found['number'])}{inserted}"
    except ValueError:
        pass
    raise UserError(f'{shown(label)} is not an article of the Criminal Law. Write it as 264, "347-4" or "第287条之二"')


def _number(text: str) -> int:
    return int(text) if text.isdigit() else int(cn2an.cn2an(text.replace("〇", "零"), "normal"))


def _charge(label: str) -> str:
    name = label.translate(_CHARGE_PUNCTUATION).rstrip("、;。").removesuffix("罪")
    if not any(map(str.isalpha, name)):
        raise UserError(f"{shown(label)} is not a charge. Write its name, such as 盗窃罪")
    return name + "罪"


def _circumstance(label: str) -> str:
    if label not in _CIRCUMSTANCE_SPELLINGS:
        raise UserError(f"{shown(label)} is not a circumstance. Use 1 to 8, or {'、'.join(CIRCUMSTANCES)}")
    return _CIRCUMSTANCE_SPELLINGS[label]


def _months(value: Any, key: str) -> int:
    text = _plain(value or 0, f'"{key}"') or "0"
    if not re.fullmatch(r"\d{1,4}(\.\d+)?", text) or float(text) > LONGEST_MONTHS:
        raise UserError(f'"{key}" must be a number of months from 0 to {LONGEST_MONTHS}, not {shown(value)}')
    return int(float(text))


def _flag(value: Any, key: str) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "1", "false", "0", "none", ""):
        raise UserError(f'"{key}" must be true or false, not {shown(value)}')
    return text in ("true", "1")
