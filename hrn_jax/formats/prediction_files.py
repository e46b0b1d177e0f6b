"""Predictions as JSON: writing ours, and reading any system's."""

import contextlib
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from hrn_jax.cases.case import Judgment, Relationship
from hrn_jax.cases.prediction import DefendantPrediction, Prediction, TermOfClass
from hrn_jax.cases.terms import TERM_CLASSES, Term
from hrn_jax.cases.written_terms import LONGEST_MONTHS, read_term
from hrn_jax.errors import UserError
from hrn_jax.files import PathLike, atomic_write
from hrn_jax.formats import fields
from hrn_jax.formats.json_stream import json_values
from hrn_jax.formats.readers import open_input
from hrn_jax.formats.validation import Names, valid_id

Record = dict[str, Any]

_TERM_EXAMPLES = '{"class": 9}, {"kind": "detention", "months": 5} or "拘役五个月"'


def write_predictions(path: PathLike, predictions: Iterable[Prediction]) -> None:
    with atomic_write(path) as file:
        file.writelines(prediction_line(prediction).encode() for prediction in predictions)


def prediction_line(prediction: Prediction) -> str:
    return json.dumps(prediction_to_json(prediction), ensure_ascii=False) + "\n"


def prediction_to_json(prediction: Prediction) -> Record:
    relationships = prediction.relationships
    has_confidence = any(defendant.confidence is not None for defendant in prediction.defendants)
    return _without_nones(
        id=prediction.id,
        fact_read=prediction.fact_read,
        calibrated=prediction.calibrated if has_confidence else None,
        relationships=None if relationships is None else [pair._asdict() for pair in relationships],
        defendants=[_defendant_to_json(defendant) for defendant in prediction.defendants],
    )


def _defendant_to_json(defendant: DefendantPrediction) -> Record:
    return _without_nones(
        name=defendant.name,
        **_judgment_to_json(defendant.judgment),
        confidence=defendant.confidence,
        chain=defendant.chain,
        chains_agree=defendant.chains_agree,
        chains={chain: _judgment_to_json(judgment) for chain, judgment in defendant.chains.items()} or None,
        no_judgment=defendant.no_judgment,
    )


def _judgment_to_json(judgment: Judgment) -> Record:
    lists = {"circumstances": judgment.circumstances, "articles": judgment.articles, "charges": judgment.charges}
    record: Record = {kind: list(labels) for kind, labels in lists.items() if labels is not None}
    return record | {"term": _term_to_json(judgment.term)} if judgment.term else record


def _term_to_json(term: Term) -> Record:
    if isinstance(term, TermOfClass):
        return _without_nones(months=term.months) | {"class": term.term_class}
    return {"kind": term.kind, "months": term.months, "class": term.term_class, "text": term.text}


def _without_nones(**record: Any) -> Record:
    return {key: value for key, value in record.items() if value is not None}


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
    names = Names([person.get("name") for person in people]).all if people else ()
    return Prediction(
        id=valid_id(record.get("id"), position),
        defendants=tuple(map(_read_defendant, names, people)),
        relationships=_read_relationships(record["relationships"]) if "relationships" in record else None,
        fact_read=_read_number(record, "fact_read", most=1),
        calibrated=str(record.get("calibrated")).lower() in ("true", "1"),
    )


def _read_relationships(value: Any) -> tuple[Relationship, ...]:
    """A name that is no defendant's is kept: it is a wrong answer, not a broken file."""
    rows = (fields.as_object(row, "a relationship") for row in fields.as_list(value))
    return tuple(Relationship(*(fields.read_name(row.get(role)) for role in Relationship._fields)) for row in rows)


def _read_defendant(name: str, person: Record) -> DefendantPrediction:
    chains = fields.as_object(person.get("chains") or {}, '"chains"')
    return DefendantPrediction(
        name=name,
        judgment=_read_judgment(person),
        confidence=_read_number(person, "confidence", most=1),
        chain=_read_text(person, "chain"),
        chains={chain: _read_judgment(fields.as_object(own, "a chain's answer")) for chain, own in chains.items()},
        no_judgment=_read_text(person, "no_judgment"),
    )


def _read_judgment(record: Record) -> Judgment:
    # An empty list of articles or charges is an answer here, where in a case file it means unlabelled.
    articles, charges = record.get("articles"), record.get("charges")
    return Judgment(
        circumstances=fields.read_circumstances(record["circumstances"]) if "circumstances" in record else None,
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
    stated = _read_number(record, "class", most=TERM_CLASSES - 1)
    if stated is None:
        return fields.read_exact_term(record) if "kind" in record else None
    if not stated.is_integer():
        raise UserError(f'"class" must be a whole number, not {stated}')
    with contextlib.suppress(UserError):  # Beside a class, the kind is optional.
        if (exact := fields.read_exact_term(record)).term_class == stated:
            return exact
    months = _read_number(record, "months", most=LONGEST_MONTHS)
    return TermOfClass(stated_class=int(stated), months=None if months is None else int(months))


def _read_number(record: Record, key: str, *, most: int) -> float | None:
    value = record.get(key)
    if value in (None, ""):
        return None
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(str(value))) <= most:
            return number
    raise UserError(f'"{key}" must be a number from 0 to {most}, not {fields.shown(value)}')


def _read_text(record: Record, key: str) -> str | None:
    return fields.as_text(record[key], f'"{key}"') if record.get(key) else None
