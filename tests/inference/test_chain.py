"""The predicted chain, on random weights: they have no preferences to hide a fault behind."""

import dataclasses
import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.formats.readers import make_case
from hrn_jax.inference.predictor import Predictor
from hrn_jax.models.hrn.chain_state import NEVER_NAMED, Answer, ChainState
from hrn_jax.models.hrn.fusion import assemble
from hrn_jax.models.hrn.programs import decode_step, encode_step
from hrn_jax.nn.architecture import Execution
from hrn_jax.nn.dropout import no_dropout
from tests.runs import random_weights, tiny_plan

CASES = list(synthetic_cases(7, "unseen"))
both_readings = pytest.mark.parametrize("reading", ["once", "per_question"])


@functools.cache
def predictor(reading):
    spec = tiny_plan(f"chain.reading={reading}").spec
    return Predictor(spec, random_weights(spec.architecture, scale=0.5), "auto")


def labels(prediction):
    return prediction.relationships, [(one.judgment, one.chain, one.chains) for one in prediction.defendants]


@both_readings
def test_a_case_gets_the_same_well_formed_labels_alone_as_in_a_batch(reading):
    model = predictor(reading)
    together = list(model.predict_many(CASES))
    assert [prediction.id for prediction in together] == [case.id for case in CASES]
    assert len({repr(labels(prediction)) for prediction in together}) > 1
    for case, prediction in zip(CASES, together, strict=True):
        assert labels(model.predict(case.fact, case.names)) == labels(prediction)
        assert all(a != b and {a, b} <= set(case.names) for a, b in prediction.relationships)
        for one in prediction.defendants:
            assert set(model.spec.labels.charges) >= set(one.judgment.charges) != set()
            assert one.judgment.term in model.spec.labels.terms


@both_readings
def test_renaming_the_defendants_changes_no_judgment(reading):
    case = CASES[0]
    new_names = ["郑*甲", "某某有限公司", "李某10", "李某1"][: len(case.names)]
    fact = functools.reduce(lambda fact, pair: fact.replace(*pair), zip(case.names, new_names, strict=True), case.fact)
    renamed, original = predictor(reading).predict(fact, new_names), predictor(reading).predict(case.fact, case.names)
    assert [dataclasses.replace(one, name="") for one in renamed.defendants] == [
        dataclasses.replace(one, name="") for one in original.defendants
    ]


@both_readings
def test_thirty_defendants_are_judged_and_one_who_is_never_named_is_not(reading):
    names = [f"李某{number}" for number in range(1, 31)]
    absent, *named = predictor(reading).predict("被告人" + "、".join(names) + "聚众斗殴。", ["王某", *names]).defendants
    assert (absent.no_judgment, absent.judgment.charges, absent.confidence) == (NEVER_NAMED, None, None)
    assert all(one.judgment.charges for one in named)
    assert predictor(reading).predict("无人到案。", ["王某"]).defendants[0].no_judgment == NEVER_NAMED


def test_confidence_is_the_teacher_forced_likelihood_with_prompts_of_unequal_length():
    model, answered = predictor("once"), []
    spec = model.spec
    state = ChainState(CASES[0], spec.prompt_builder)
    record = state.record
    state.record = lambda question, answer: (answered.append((question, answer)), record(question, answer))
    model.model.generator.run_chain(model.model.loaded, [state])
    assert len({len(question.prompt) for question, _ in answered}) > 2

    paragraphs, lengths = np.zeros((1, 2, 32), int), np.zeros((1, 2), int)
    (reading,) = spec.reader.read(state.case.fact, state.placeholders, ())
    reading.write_into(*paragraphs, *lengths)

    @jax.jit
    def scores(tokens, subject):
        network, ones = assemble(spec.architecture, Execution(), model.model.loaded.params), jnp.ones_like(tokens)
        memory = network.encode(jnp.asarray(paragraphs), jnp.asarray(lengths), no_dropout())
        return jax.nn.log_softmax(network(memory, tokens, ones, subject * ones, no_dropout()))[0]

    for question, answer in answered:
        tokens = [0, *question.prompt, *answer.tokens]
        table = np.asarray(scores(np.pad(tokens, (0, 96 - len(tokens)))[None], question.subject))
        rows = np.arange(len(question.prompt), len(tokens) - 1)
        expected = table[rows, np.searchsorted(spec.head_tokens, answer.tokens)].sum()
        assert answer.log_probability == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("gold_first_level", [False, True])
def test_later_prompts_carry_earlier_answers_and_the_more_confident_chain_wins(gold_first_level):
    prompt_builder = predictor("once").spec.prompt_builder
    case = next(case for case in CASES if case.relationships)
    state = ChainState(case, prompt_builder, gold_first_level=gold_first_level)
    gold = state.case.gold()
    said = {
        subject: fields | {"relationships": (), "circumstances": ("立功", "累犯")} for subject, fields in gold.items()
    }
    for stage in prompt_builder.chain.stages():
        questions = state.questions(stage)
        known = gold if gold_first_level else said
        assert questions == [question for task in stage for question in prompt_builder.ask(task, state.case, known)]
        for question in questions:
            task = prompt_builder.chain.tasks[question.task]
            fields = said[question.subject] | ({"charges": ("盗窃罪", "诈骗罪")} if task.name == "backward" else {})
            log_probability = -0.5 if task.name == "backward" else -0.6
            answer = Answer(
                prompt_builder.answers.write(task.answers, fields), log_probability, np.arange(3), np.ones(3)
            )
            state.record(question, answer)
    for one in state.prediction(explain=False).defendants:
        assert (one.chain, one.judgment.charges, one.chains_agree) == ("backward", ("盗窃罪", "诈骗罪"), False)
        assert one.confidence == pytest.approx(math.exp(-0.5))


@both_readings
def test_what_was_not_read_gets_no_attention(reading):
    fact = "被告人王某窃取电缆。" + "涉案物品已依法扣押。" * 200 + "李某望风。"
    prediction = predictor(reading).predict(fact, ["王某", "李某"], explain=True)
    ((start, end),) = prediction.unread
    assert fact.index("王某") < start < end <= fact.index("李某")
    assert prediction.fact_read == pytest.approx(1 - (end - start) / len(fact), abs=0.03)  # It counts tokens.
    for one in prediction.defendants:
        assert sum(weight for _, weight in one.attention) == pytest.approx(1)
        assert not any(start <= first and last <= end for (first, last), _ in one.attention)


def test_a_stream_is_read_lazily_and_compiles_nothing_new_as_it_goes():
    model, numbers = predictor("once"), itertools.count()
    endless = (make_case(CASES[number % 7].fact, CASES[number % 7].names, number) for number in numbers)
    before = encode_step._cache_size() + decode_step._cache_size()
    assert [prediction.id for prediction in itertools.islice(model.predict_many(endless), 300)] == list(range(300))
    assert next(numbers) == 512
    assert encode_step._cache_size() + decode_step._cache_size() - before <= 6
