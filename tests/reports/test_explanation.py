import numpy as np
import pytest

from hrn_jax.cases.explanation import LONGEST_SPAN, attention_by_sentence, unread_spans


def characters(spans):
    return [index for start, end in spans for index in range(start, end)]


def texts(fact):
    everything = np.arange(len(fact))
    return [fact[start:end] for (start, end), _ in attention_by_sentence(fact, everything, everything, everything + 1)]


def test_weights_add_up_by_sentence_and_stop_where_the_reading_did():
    fact, starts = "王某盗窃。李某望风。", np.array([0, 2, 4, 5, 7, 9])
    attention = attention_by_sentence(fact, starts, np.array([3, 0, 1, 2, 0]), np.array([2.0, 1, 1, 1, 3]))
    assert attention == (((0, 5), 0.75), ((5, 7), 0.25))
    assert unread_spans(np.arange(6) < 4, starts, len(fact)) == ((7, 10),)


def test_long_sentences_are_cut_at_commas_or_else_anywhere():
    clause = "被告人王某在门外望风并且接应，"
    assert texts(clause * 7) == [clause * 5, clause * 2]
    assert list(map(len, texts("盗" * 200))) == [80, 80, 40]
    assert texts("王某说：“快走！”李某未走。") == ["王某说：“快走！”", "李某未走。"]


def test_nothing_read():
    nothing = np.array([])
    assert attention_by_sentence("王某盗窃。", np.arange(5), nothing, nothing) == ()
    assert unread_spans(np.zeros(3, bool), np.array([1, 2, 4]), 5) == ((0, 5),)
    assert unread_spans(np.zeros(0, bool), nothing, 1) == ()


@pytest.mark.parametrize("seed", range(30))
def test_attention_and_unread_text_never_meet(seed):
    random = np.random.default_rng(seed)
    fact = "盗" + "".join(random.choice(list("盗" * 60 + "，、 。\n"[: seed % 6]), 600))
    starts = np.sort(np.append(0, random.integers(0, len(fact), 400)))  # Repeats are the bytes of one character.
    was_read = np.repeat(np.append(True, random.random(8) < 0.5), 50)[: len(starts)]
    positions = np.flatnonzero(was_read)
    attention = attention_by_sentence(fact, starts, positions, random.random(len(positions)))
    unread = [index for index in range(len(fact)) if not was_read[np.flatnonzero(starts <= index)[-1]]]
    assert characters(unread_spans(was_read, starts, len(fact))) == unread
    painted = characters(span for span, _ in attention)
    assert painted == sorted(set(painted) - set(unread))
    assert max(end - start for (start, end), _ in attention) <= LONGEST_SPAN
    assert sum(weight for _, weight in attention) == pytest.approx(1)
