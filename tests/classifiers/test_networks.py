"""Each word model, on a padded batch, against its equations on one row at a time."""

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import expit as sigmoid
from scipy.special import log_softmax, softmax

from hrn_jax.models.classifiers.examples import Row, stack_rows
from hrn_jax.models.classifiers.label_texts import LabelTexts
from hrn_jax.models.classifiers.ladan import LADAN
from hrn_jax.models.classifiers.layers import LayerSizes
from hrn_jax.models.classifiers.mamd import MAMD
from hrn_jax.models.classifiers.mpbfn import MPBFN
from hrn_jax.models.classifiers.network import Head
from hrn_jax.models.classifiers.neurjudge import NeurJudge
from hrn_jax.models.classifiers.topjudge import TopJudge
from hrn_jax.models.classifiers.words import FULL_STOP_ID, SPECIAL
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.params import assemble, param_shapes
from tests.classifiers.reference import Weights, attend, elu, norm, project, relu

WIDTH = 8
SIZES = LayerSizes(vocab_size=30, embedding_size=6, hidden_size=WIDTH)
HEADS = {"articles": Head(5, True), "charges": Head(4, True), "term": Head(11, False)}
NEIGHBOURS = {"articles": [[1, 3], [0], [], [0], []], "charges": [[2], [], [0], []]}
COMMUNITIES = [[0, 1, 3], [2], [4]]


def random_rows(lengths, seed):
    random, rows = np.random.default_rng(seed), []
    for index, length in enumerate(lengths):
        ids = random.integers(FULL_STOP_ID + 1, SIZES.vocab_size, length)
        ids[random.random(length) < 0.25] = FULL_STOP_ID
        ids[random.integers(length, size=2)] = SPECIAL.asked_id
        numbers = np.where(random.random(length) < 0.3, random.integers(10**8, size=length), -1)
        if index == 0:
            numbers[[0, -1]] = 7, 120  # At both ends of the fact.
        rows.append(Row(ids, np.full(length, -1) if index == 1 else numbers, np.arange(length)))
    return rows


ROWS = random_rows([17, 9, 1, 24], seed=0)
LAW = {"articles": random_rows([7, 3, 9, 5, 2], seed=1), "charges": random_rows([4, 6, 2, 5], seed=2)}
TEXTS = {
    kind: LabelTexts(stack_rows(rows, len(rows), 9), np.array([np.isin(range(len(rows)), n) for n in NEIGHBOURS[kind]]))
    for kind, rows in LAW.items()
}


def run(network, *texts, targets=None):
    """Random weights, and the network's outputs and extra loss for ROWS."""

    def build():
        return network(SIZES, HEADS, nnx.Rngs(0), *texts)

    random = np.random.default_rng(3)
    params = {name: np.float32(random.normal(0, 0.5, leaf.shape)) for name, leaf in param_shapes(build).items()}

    @jax.jit
    def forward(params, inputs):
        module = assemble(params, build)
        labels = module.encode_labels()
        outputs = module(inputs, labels, no_dropout())
        return outputs, module.extra_loss(outputs, labels, targets)

    return Weights(params), *jax.device_get(forward(params, stack_rows(ROWS, len(ROWS), 24)))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_topjudge_passes_each_task_s_state_on():
    w, outputs, _ = run(TopJudge)
    for index, row in enumerate(ROWS):
        fact = relu(w.convolve(w.embed(row.input_ids)))
        m_a, h_a = w.lstm("cells.articles", fact, np.zeros(WIDTH), np.zeros(WIDTH))
        m_c, h_c = w.lstm("cells.charges", fact, m_a, h_a)
        passed = m_a + w.dense("pass_memory.charges", m_c), h_a + w.dense("pass_hidden.charges", h_c)
        _, h_t = w.lstm("cells.term", fact, *passed)
        for kind, hidden in zip(HEADS, (h_a, h_c, h_t), strict=True):
            assert_close(outputs.logits[kind][index], w.dense(f"outputs.{kind}", hidden))


def collocations(w, row):
    words, pairs = [np.zeros(6), *w.embed(row.input_ids), np.zeros(6)], []
    for position in np.flatnonzero(row.numbers >= 0):
        digits = [int(digit) for digit in f"{row.numbers[position]:08}"[::-1]]
        embedded = [w["collocations.digits.embedding"][10 * place + digit] for place, digit in enumerate(digits)]
        number = elu(w.dense("collocations.number", np.concatenate(embedded)))
        for first, second in ((words[position], number), (number, words[position + 2])):
            state = w.lstm("collocations.cell", first, np.zeros(WIDTH), np.zeros(WIDTH))
            pairs.append(w.lstm("collocations.cell", second, *state)[1])
    return np.array(pairs)


def test_mpbfn_predicts_forward_and_verifies_backward():
    w, outputs, _ = run(MPBFN)
    for index, row in enumerate(ROWS):
        f, z = elu(w.convolve(w.embed(row.input_ids))), collocations(w, row)
        a = softmax(w.dense("outputs.articles", f))
        e_a = a @ w["tables.articles.embedding"]
        f_a = f * elu(w.dense("gates.articles", e_a))
        c = softmax(w.dense("outputs.charges", f_a))
        e_c = c @ w["tables.charges.embedding"]
        f_c = f * elu(w.dense("gates.charges", e_c))
        t = 1
        for view, f_x, e_x in (("views.articles", f_a, e_a), ("views.charges", f_c, e_c)):
            query = np.tanh(w.dense(f"{view}.query", e_x))
            o = attend(np.tanh(w.dense("collocation_key", z)) @ query, z) if len(z) else np.zeros(WIDTH)
            t = norm(t * softmax(w.dense(f"{view}.output", f_x * elu(w.dense(f"{view}.gate", np.hstack([f, o]))))))
        e_t = t @ w["tables.term.embedding"]
        checks = sigmoid(w.dense("checks.articles_by_term", e_t)) * sigmoid(w.dense("checks.articles_by_charges", e_c))
        expected = norm(a * checks), norm(c * sigmoid(w.dense("checks.charges_by_term", e_t))), t
        for kind, probabilities in zip(HEADS, expected, strict=True):
            assert_close(softmax(outputs.logits[kind][index]), probabilities)
            assert ((outputs.logits[kind][index] > 0) == (probabilities > probabilities.max() / 2)).all()


def test_mamd_attends_around_the_name():
    w, outputs, _ = run(MAMD)
    for index, row in enumerate(ROWS):
        h, length = w.bigru("upper", w.bigru("lower", w.embed(row.input_ids))), len(row.input_ids)
        names = np.flatnonzero(row.input_ids == SPECIAL.asked_id)
        p = norm(sum(np.exp(-((np.arange(length) - name) ** 2) / (2 * 10**2)) for name in names))
        overall = softmax(w.dense("global_score.query", np.tanh(w.dense("global_score.key", h)))[:, 0])
        local = norm(p * softmax(w.dense("local_score.query", np.tanh(w.dense("local_score.key", h)))[:, 0]))
        pooled = (np.exp(w["log_global_weight"]) * overall + local) @ h
        assert_close(outputs.logits["charges"][index], w.dense("output", pooled))


def read_hierarchically(w, name, ids, word_query, sentence_query):
    def pool(key, states, query):
        return attend(w.dense(f"{name}.{key}", states) @ query / np.sqrt(WIDTH), states)

    sentences = [part for part in np.split(ids, np.flatnonzero(ids == FULL_STOP_ID) + 1) if len(part)]
    vectors = [pool("word_key", w.bigru("word_gru", w.embed(part)), word_query) for part in sentences]
    return pool("sentence_key", w.bigru(f"{name}.sentence_gru", np.array(vectors)), sentence_query)


def test_ladan_distils_the_statutes_and_reads_again():
    gold = np.float32([[1, 1, 1, 0, 0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0], [0, 0, 0, 1, 0]])
    w, outputs, extra = run(LADAN, {"articles": TEXTS["articles"]}, targets={"articles": gold})

    def first(row):
        return read_hierarchically(w, "first_reading", row.input_ids, *w["queries"])

    def both(row, beta):
        queries = np.split(w.dense("second_queries", beta), 2)
        return np.hstack([first(row), read_hierarchically(w, "second_reading", row.input_ids, *queries)])

    def distil(v, i, others):
        shared = [w.dense("distillation.shared", np.hstack([v[i], v[j]])) for j in others]
        return np.tanh(w.dense("distillation.output", v[i] - np.mean(shared, axis=0)) if others else v[i])

    v = [first(row) for row in LAW["articles"]]
    for _ in range(2):
        v = np.array([distil(v, i, others) for i, others in enumerate(NEIGHBOURS["articles"])])
    betas = [np.hstack([v[members].max(axis=0), v[members].min(axis=0)]) for members in COMMUNITIES]
    own_losses = [
        -log_softmax(w.dense("statute_output", relu(w.dense("statute_hidden", both(LAW["articles"][i], beta)))))[i]
        for members, beta in zip(COMMUNITIES, betas, strict=True)
        for i in members
    ]
    for index, row in enumerate(ROWS):
        community = w.dense("community", first(row))
        for kind in HEADS:
            hidden = relu(w.dense(f"hidden.{kind}", both(row, betas[community.argmax()])))
            assert_close(outputs.logits[kind][index], w.dense(f"outputs.{kind}", hidden))
        target = np.array([gold[index, members].sum() for members in COMMUNITIES]) / max(gold[index].sum(), 1)
        assert_close(extra[index], -0.1 * target @ log_softmax(community) + np.mean(own_losses) / 5)
        assert outputs.attention[index, : len(row.input_ids)].sum() == pytest.approx(1, abs=1e-5)


def test_neurjudge_separates_the_fact_by_its_own_answers():
    w, outputs, _ = run(NeurJudge, TEXTS)

    def contexts(kind, h):
        plain = distinct = np.array([w.bigru("label_gru", w.embed(row.input_ids)).mean(axis=0) for row in LAW[kind]])
        for _ in range(2):
            shared = [[project(distinct[i], distinct[j]) for j in others] for i, others in enumerate(NEIGHBOURS[kind])]
            distinct = distinct - [np.mean(parts, axis=0) if parts else np.zeros(WIDTH) for parts in shared]
        return [attend((h @ labels.T).max(axis=1), h) for labels in (distinct, plain)]

    def separate(states, text):
        g = w.bigru("fact_gru", w.embed(text.input_ids))
        related = np.array([project(x, attend(g @ x, g)) for x in states])
        return related, states - related

    for index, row in enumerate(ROWS):
        h = w.bigru("fact_gru", w.embed(row.input_ids))
        charges = w.dense("outputs.charges", np.hstack([h.mean(axis=0), *contexts("charges", h)]))
        related, rest = separate(h, LAW["charges"][charges.argmax()])
        distinct, plain = (np.tile(context, (len(h), 1)) for context in contexts("articles", h))
        reread = w.bigru("grus.articles", np.hstack([h, distinct, related, plain]))
        articles = w.dense("outputs.articles", reread.mean(axis=0))
        reread = w.bigru("grus.term", np.hstack([h, *separate(rest, LAW["articles"][articles.argmax()])]))
        for kind, logits in zip(HEADS, (articles, charges, w.dense("outputs.term", reread.mean(axis=0))), strict=True):
            assert_close(outputs.logits[kind][index], logits)
