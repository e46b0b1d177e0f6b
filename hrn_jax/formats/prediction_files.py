"""Predictions as JSON: writing ours, and reading any system's."""

import contextlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hrn_jax.cases.case import OUTCOME_KINDS, Judgment, Relationship
from hrn_jax.cases.prediction import Alternative, DefendantPrediction, Prediction, TermOfClass, TermRange
from hrn_jax.cases.terms import TERM_CLASSES, Term
from hrn_jax.cases.written_terms import LONGEST_MONTHS, read_term
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike, atomic_write
from hrn_jax.formats import fields
from hrn_jax.formats.inputs import open_input
from hrn_jax.formats.json_stream import json_values
from hrn_jax.formats.validation import Names, valid_id

Record = dict[str, Any]

_WEIGHED_KINDS = ("circumstances", *OUTCOME_KINDS)
_TERM_EXAMPLES = '{"class": 9}, {"kind": "detention", "months": 5} or "拘役五个月"'


def write_predictions(path: PathLike, predictions: Iterable[Prediction]) -> None:
    with atomic_write(path) as file:
        file.writelines(prediction_line(prediction).encode() for prediction in predictions)


def prediction_line(prediction: Prediction) -> str:
    return json.dumps(prediction.to_json(), ensure_ascii=False) + "\n"


def read_predictions(path: PathLike) -> Iterator[Prediction]:
    """From JSON Lines or one JSON array. Labels are normalised as those in case files are."""
    lines_by_id: dict[str, int] = {}
    with open_input(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
        for position, (line, value, broken) in enumerate(json_values(text)):
            try:
                if broken:
                    raise UserError(broken)
                prediction = _read_prediction(fields.as_object(value, "a prediction"), position)
                if earlier := lines_by_id.get(str(prediction.id)):
                    raise UserError(f"the id {prediction.id} is repeated from line {earlier}. Give each case once")
            except UserError as error:
                raise UserError(f"{path}, line {line}: {error}.") from None
            lines_by_id[str(prediction.id)] = line
            yield prediction
    if not lines_by_id:
        raise UserError(f"{path} holds no predictions. It needs a JSON object a line, or one JSON array.")


def _read_prediction(record: Record, position: int) -> Prediction:
    if "defendants" not in record:
        raise UserError(f'a prediction needs "id" and "defendants", but has the keys {fields.shown(list(record))}')
    people = [fields.as_object(person, 'an entry of "defendants"') for person in fields.as_list(record["defendants"])]
    return Prediction(
        id=valid_id(record.get("id"), position),
        defendants=tuple(map(_read_defendant, _read_names(people), people)),
        relationships=_read_relationships(record.get("relationships")),
        fact_read=_read_number(record, "fact_read", most=1),
        calibrated=bool(_read_flag(record, "calibrated")),
        unfamiliar=_read_flag(record, "unfamiliar"),
    )


def _read_names(people: Sequence[Record]) -> Sequence[str]:
    names = [person.get("name") for person in people]
    if all(person.get("no_judgment") for person in people):  # Their names may be the very reason.
        return list(map(str, names))
    return Names(names).all


def _read_relationships(value: Any) -> tuple[Relationship, ...] | None:
    """A name that is no defendant's is kept: it is a wrong answer, not a broken file."""
    if value is None:
        return None
    rows = (fields.as_object(row, "a relationship") for row in fields.as_list(value))
    return tuple(Relationship(*(fields.read_name(row.get(role)) for role in Relationship._fields)) for row in rows)


def _read_defendant(name: str, person: Record) -> DefendantPrediction:
    chains, alternatives = _read_object(person, "chains"), _read_by_kind(person, "alternatives")
    confidences = _read_by_kind(person, "confidences")
    return DefendantPrediction(
        name=name,
        judgment=_read_judgment(person),
        confidence=_read_number(person, "confidence", most=1),
        chain=_read_text(person, "chain"),
        chains={chain: _read_judgment(fields.as_object(own, "a chain's answer")) for chain, own in chains.items()},
        no_judgment=_read_text(person, "no_judgment"),
        confidences={kind: _read_probability(confidences, kind) for kind in confidences},
        alternatives={kind: _read_alternatives(kind, weighed) for kind, weighed in alternatives.items()},
        term_range=_read_term_range(_read_object(person, "term_range")),
    )


def _read_alternatives(kind: str, value: Any) -> tuple[Alternative, ...]:
    def answer(row: Record) -> tuple[str, ...] | int:
        if kind == "term":
            return _read_class(row, "class")
        return getattr(_read_judgment({kind: row.get("labels")}), kind) or ()

    rows = (fields.as_object(row, "an alternative") for row in fields.as_list(value))
    return tuple(Alternative(answer(row), _read_probability(row, "probability")) for row in rows)


def _read_term_range(record: Record) -> TermRange | None:
    if all(value is None for value in record.values()):
        return None
    lightest, heaviest = _read_class(record, "lightest_class"), _read_class(record, "heaviest_class")
    if lightest < heaviest:
        raise UserError('classes count down as terms grow, so "lightest_class" cannot be below "heaviest_class"')
    return TermRange(lightest, heaviest, _read_probability(record, "coverage"))


def _read_judgment(record: Record) -> Judgment:
    # An empty list of articles or charges is an answer here, where in a case file it means unlabelled.
    circumstances, articles, charges = map(record.get, ("circumstances", "articles", "charges"))
    return Judgment(
        circumstances=None if circumstances is None else fields.read_circumstances(circumstances),
        articles=None if articles is None else fields.read_articles(articles) or (),
        charges=None if charges is None else fields.read_charges(charges) or (),
        term=_read_term(record.get("term")),
    )


def _read_term(value: Any) -> Term | None:
    if value in (None, "", {}):
        return None
    term = _term_from_object(value) if isinstance(value, dict) else read_term(value) if isinstance(value, str) else None
    if term is None:  # A bare number too: it could be a class or months.
        raise UserError(f"the term {fields.shown(value)} cannot be read. Write it like {_TERM_EXAMPLES}")
    return term


def _term_from_object(record: Record) -> Term | None:
    """A stated class is what is scored, even where the months fall outside it."""
    if record.get("class") in (None, ""):
        return fields.read_exact_term(record) if "kind" in record else None
    stated = _read_class(record, "class")
    with contextlib.suppress(UserError):  # Beside a class, the kind is optional.
        if (exact := fields.read_exact_term(record)).term_class == stated:
            return exact
    months = _read_number(record, "months", most=LONGEST_MONTHS)
    return TermOfClass(stated_class=stated, months=None if months is None else int(months))


def _read_class(record: Record, key: str) -> int:
    number = _require_number(record, key, most=TERM_CLASSES - 1)
    if not number.is_integer():
        raise UserError(f'"{key}" must be a whole number, not {number}')
    return int(number)


def _read_probability(record: Record, key: str) -> float:
    return _require_number(record, key, most=1)


def _read_number(record: Record, key: str, *, most: int) -> float | None:
    return None if record.get(key) in (None, "") else _require_number(record, key, most=most)


def _require_number(record: Record, key: str, *, most: int) -> float:
    value = record.get(key)
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(str(value))) <= most:
            return number
    raise UserError(f'"{key}" must be a number from 0 to {most}, not {fields.shown(value)}')


def _read_text(record: Record, key: str) -> str | None:
    return fields.as_text(record[key], f'"{key}"') if record.get(key) else None


def _read_flag(record: Record, key: str) -> bool | None:
    return None if record.get(key) is None else str(record[key]).lower() in ("true", "1", "1.0")


def _read_object(record: Record, key: str) -> Record:
    return fields.as_object(record.get(key) or {}, f'"{key}"')


def _read_by_kind(record: Record, key: str) -> Record:
    by_kind = _read_object(record, key)
    return {kind: by_kind[kind] for kind in _WEIGHED_KINDS if by_kind.get(kind) is not None}
