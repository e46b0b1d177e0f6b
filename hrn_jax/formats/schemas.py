"""One record to a case. Each schema is recognised by its keys, and other keys are ignored."""

import re
from typing import Any

from hrn_jax.cases.case import Case, Defendant, Judgment
from hrn_jax.cases.terms import Term
from hrn_jax.cases.written_terms import combined_term, read_term
from hrn_jax.errors import UserError
from hrn_jax.formats import fields
from hrn_jax.formats.validation import Names, valid_fact, valid_id

Record = dict[str, Any]


def read_record(value: Any, position: int) -> Case:
    record = fields.as_object(value, "a case")
    case_id = valid_id(record.get("id"), position)
    if "fact" in record and "criminals_info" in record:
        return _multiljp_case(record, case_id)
    if "facts" in record and "labels" in record:
        return _mud_case(record, case_id)
    if "fact" in record and record.get("outcomes"):
        return _cail_or_cmdl_case(record, case_id)
    if "fact" in record and "defendants" in record:
        return _own_case(record, case_id)
    raise UserError(
        f'unknown schema, with the keys {fields.shown(list(record))}. A case needs "fact" and "defendants" '
        '(ours, CAIL2024, CMDL), "fact" and "criminals_info" (MultiLJP), or "facts" and "labels" (MUD)'
    )


def _own_case(record: Record, case_id: str | int) -> Case:
    people = _listed_defendants(record["defendants"])
    names = Names([person.get("name") for person in people])
    rows = [fields.as_object(row, "a relationship") for row in fields.as_list(record.get("relationships"))]
    relationships = names.relationships((row.get("helper"), row.get("helped")) for row in rows)
    defendants = tuple(map(_own_defendant, names.all, people))
    return Case(case_id, valid_fact(record["fact"]), defendants, relationships if "relationships" in record else None)


def _listed_defendants(value: Any) -> list[Record]:
    people = [name for name in re.split("[,，、;；]", value) if name.strip()] if isinstance(value, str) else value
    return [person if isinstance(person, dict) else {"name": person} for person in fields.as_list(people)]


def _own_defendant(name: str, person: Record) -> Defendant:
    term, written = _term_and_words(person.get("term"))
    if person.get("written_term") is not None:
        written = fields.as_text(person["written_term"], '"written_term"')
    circumstances = fields.read_circumstances(person["circumstances"]) if "circumstances" in person else None
    articles, charges = fields.read_articles(person.get("articles")), fields.read_charges(person.get("charges"))
    return Defendant(name, Judgment(circumstances, articles, charges, term), written)


def _term_and_words(value: Any) -> tuple[Term | None, str | None]:
    if value is None:
        return None, None
    if isinstance(value, dict):
        return fields.read_exact_term(value), None
    written = fields.as_text(value, "a term").strip() if isinstance(value, str) else fields.shown(value)
    return read_term(written), written


def _multiljp_case(record: Record, case_id: str | int) -> Case:
    """Leaves out "interpretation" and the case's own "laws": they give the answer away."""
    people = fields.as_object(record["criminals_info"] or {}, '"criminals_info"')
    names = Names(list(people))
    relationships = names.relationships(map(_multiljp_pair, fields.as_list(record.get("relations"))))
    defendants = tuple(map(_multiljp_defendant, names.all, people.values()))
    fact = valid_fact(valid_fact(record["fact"]).replace("<SIGN_LINE>", "\n"))
    return Case(case_id, fact, defendants, relationships if "relations" in record else None)


def _multiljp_pair(row: Any) -> tuple[Any, Any]:
    match row:
        case [_, helper, str(verb), helped] if verb.strip() == "帮助":
            return helper, helped
    raise UserError(f'a relationship must be like ["盗窃罪", "B", "帮助", "A"], not {fields.shown(row)}')


def _multiljp_defendant(name: str, value: Any) -> Defendant:
    person = fields.as_object(value or {}, f"the entry of {name}")
    term, written = _term_and_words(person.get("term"))
    circumstances = fields.read_circumstances(person["states"]) if "states" in person else None
    articles, charges = fields.read_articles(person.get("laws")), fields.read_charges(person.get("accusations"))
    return Defendant(name, Judgment(circumstances, articles, charges, term), written)


def _mud_case(record: Record, case_id: str | int) -> Case:
    labels = [fields.as_object(label, 'an entry of "labels"') for label in fields.as_list(record["labels"])]
    names = Names([label.get("subject") for label in labels])
    judgments = (Judgment(charges=fields.read_charges(label.get("charge"))) for label in labels)
    return Case(case_id, valid_fact(record["facts"]), tuple(map(Defendant, names.all, judgments)))


def _cail_or_cmdl_case(record: Record, case_id: str | int) -> Case:
    outcomes = [fields.as_object(outcome, "an outcome") for outcome in fields.as_list(record["outcomes"])]
    judged = Names([outcome.get("name") for outcome in outcomes])
    people = _listed_defendants(record["defendants"]) if "defendants" in record else outcomes
    names = Names([person.get("name") for person in people])
    by_name = {names.find(name, "an outcome"): outcome for name, outcome in zip(judged.all, outcomes, strict=True)}
    defendants = tuple(_judged_defendant(name, by_name.get(name, {})) for name in names.all)
    return Case(case_id, valid_fact(record["fact"]), defendants)


def _judged_defendant(name: str, outcome: Record) -> Defendant:
    if "judgment" in outcome:
        return _cmdl_defendant(name, outcome)
    articles, charges = fields.read_articles(outcome.get("articles")), fields.read_charges(outcome.get("charges"))
    return Defendant(name, Judgment(None, articles, charges, fields.read_penalty(outcome.get("penalty"))))


def _cmdl_defendant(name: str, outcome: Record) -> Defendant:
    counts = [fields.as_object(count, 'an entry of "judgment"') for count in fields.as_list(outcome["judgment"])]
    articles = fields.read_articles([article for count in counts for article in fields.as_list(count.get("article"))])
    charges = fields.read_charges([count.get("standard_accusation") or count.get("accusation") for count in counts])
    finals = [term for entry in (*counts, outcome) if (term := fields.read_penalty(entry.get("final_penalty")))]
    parts = [term for count in counts if (term := fields.read_penalty(count.get("penalty")))]
    # A final penalty of all zeros beside a real one only fills the schema.
    terms = [term for term in finals if term.kind != "none"][-1:] or parts or finals
    term = combined_term(terms) if terms else None
    unreadable = "，".join(part.text for part in terms) if terms and term is None else None
    return Defendant(name, Judgment(None, articles, charges, term), unreadable)
