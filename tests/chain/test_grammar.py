"""The grammar lets through every gold answer, and nothing that cannot be read."""

import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrn_jax.cases.case import CIRCUMSTANCES, KINDS
from hrn_jax.cases.labels import Labels
from hrn_jax.cases.terms import Term
from hrn_jax.chain.answers import AnswerFormat
from hrn_jax.chain.grammar import FINISHED, build_grammar, closing_tokens
from hrn_jax.chain.tasks import HRN_TASKS
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.models.hrn.greedy import GrammarState, advance, allowed_pieces
from hrn_jax.text.spiece import train_spiece
from hrn_jax.text.tokenizer import Tokenizer
from hrn_jax.text.vocabulary import SentencePiece

# Spelled in many pieces, and with labels that begin or contain others.
LABELS = Labels(
    KINDS,
    CIRCUMSTANCES,
    ("26", "264", "264之一"),
    ("诈骗罪", "合同诈骗罪", "诈骗罪犯罪", "贩卖、运输毒品罪"),
    (Term("imprisonment", 12), Term("imprisonment", 18), Term("life", None)),
)
TOKENIZER = Tokenizer(SentencePiece(train_spiece(synthetic_cases(20, "grammar"), words=(), size=600)))
ANSWERS = AnswerFormat(TOKENIZER, LABELS)
GRAMMAR = build_grammar(ANSWERS, HRN_TASKS)
TABLES = jax.tree.map(jnp.asarray, GRAMMAR)
allowed_next, moved = jax.jit(allowed_pieces), jax.jit(advance)


def walk(task, room, defendants, choose):
    cursor, answer = (
        GrammarState(*map(jnp.asarray, (GRAMMAR.starts[task], GRAMMAR.unused, np.int32(-1), np.int32(room)))),
        [],
    )
    while cursor.state != FINISHED:
        answer.append(choose(GRAMMAR.pieces[np.asarray(allowed_next(TABLES, cursor, defendants))].tolist()))
        cursor = moved(TABLES, cursor, np.searchsorted(GRAMMAR.pieces, answer[-1]))
    return tuple(answer)


@pytest.mark.parametrize("task", range(4))
def test_any_walk_ends_in_time_with_a_well_formed_answer(task):
    chance, kinds = random.Random(task), HRN_TASKS[task].answers

    def never_tiring(allowed):
        return TOKENIZER.also if TOKENIZER.also in allowed and chance.random() < 0.9 else chance.choice(allowed)

    for _ in range(40):
        room, defendants = closing_tokens(ANSWERS, kinds) + chance.choice([0, 1, 7, 90]), chance.choice([1, 2, 30])
        answer = walk(task, room, defendants, never_tiring)
        assert len(answer) <= room and answer.index(TOKENIZER.eos_id) == len(answer) - 1
        for kind, value in ANSWERS.read(kinds, answer).items():
            if kind == "relationships":
                assert all(a != b and max(a, b) < TOKENIZER.first_placeholder + defendants for a, b in value)
            elif kind != "term":
                assert len(set(value)) == len(value) >= (kind != "circumstances")


@pytest.mark.parametrize("task", range(4))
def test_any_gold_answer_is_allowed_and_reads_back(task):
    chance, kinds = random.Random(task), HRN_TASKS[task].answers
    pairs = list(itertools.permutations(range(TOKENIZER.first_placeholder, TOKENIZER.first_placeholder + 3), 2))

    def some(labels, fewest):
        return tuple(sorted(chance.sample(labels, chance.randint(fewest, len(labels)))))

    for _ in range(20):
        gold = {
            "relationships": some(pairs, 0),
            "circumstances": some(CIRCUMSTANCES, 0),
            "term": chance.choice(LABELS.terms),
        }
        gold |= {"articles": some(LABELS.articles, 1), "charges": some(LABELS.charges, 1)}
        answer = ANSWERS.write(kinds, gold)
        rest = iter(answer)
        room = len(answer) + closing_tokens(ANSWERS, kinds)
        assert walk(task, room, 3, lambda allowed, rest=rest: allowed[allowed.index(next(rest))]) == answer
        assert ANSWERS.read(kinds, answer) == {kind: gold[kind] for kind in kinds}


def test_a_model_that_knows_only_the_older_kinds_of_term_still_learns_from_a_fine():
    older = AnswerFormat(TOKENIZER, Labels(("term",), terms=(Term("none", 0), Term("death", None))))
    assert older.write_field("term", Term("fine", 0)) == TOKENIZER.encode("免予刑事处罚")
    assert older.write_field("term", Term("suspended_death", None)) == TOKENIZER.encode("死刑")
    assert older.write_field("term", Term("life", None)) == (TOKENIZER.missing_label_id,)
