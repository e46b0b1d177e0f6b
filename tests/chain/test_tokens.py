"""From text to questions: names, control tokens, prompts and the choice of paragraphs."""

import dataclasses
import io
import random

import numpy as np
import pytest
import sentencepiece

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.cases.labels import Labels
from hrn_jax.chain.answers import AnswerFormat, check_spelling, words_to_spell
from hrn_jax.chain.questions import WHOLE_CASE, PromptBuilder, Question, tokenize_case
from hrn_jax.chain.readings import cut, make_reader
from hrn_jax.chain.shapes import Shape, choose_shapes, group_by_shape
from hrn_jax.chain.tasks import HRN_TASKS, Chain
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.readers import make_case, read_cases
from hrn_jax.text.spiece import train_spiece
from hrn_jax.text.tokenizer import Tokenizer
from hrn_jax.text.vocabulary import SentencePiece
from tests.runs import SAMPLES

CASES = list(read_cases(SAMPLES / "multiljp.jsonl"))
LABELS = Labels.of(CASES)
TOKENIZER = Tokenizer(SentencePiece(train_spiece(CASES, words=words_to_spell(LABELS, HRN_TASKS), size=700)))
PROMPT_BUILDER = PromptBuilder(Chain(), AnswerFormat(TOKENIZER, LABELS))


def spell(tokens):
    added = ["|", "+", "∅", "?", ">", *"ABC"]
    pieces = sentencepiece.SentencePieceProcessor(model_proto=TOKENIZER.vocabulary.content)
    return "".join(
        added[t - TOKENIZER.first_added] if t >= TOKENIZER.first_added else pieces.id_to_piece(t) for t in tokens
    )


def english_tokenizer():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a tokenizer <extra_id_0> for </s> English [SEP] 123"] * 5), model_writer=model,
        vocab_size=40, hard_vocab_limit=False, user_defined_symbols=["▁<extra_id_0>", "<extra_id_1>"],
        pad_id=0, eos_id=1, unk_id=2, bos_id=-1, minloglevel=2,
    )  # fmt: skip
    return Tokenizer(SentencePiece(model.getvalue()))


def test_the_questions_of_a_case_are_the_papers():
    first, second, third, fourth = (task.prompt for task in HRN_TASKS)
    questions = PROMPT_BUILDER.with_gold_answers(tokenize_case(CASES[1], TOKENIZER))
    assert len(questions) == 1 + 3 * 3
    assert [(spell(questions[i].prompt), spell(questions[i].answer)) for i in (0, 2, 3, 4, 8)] == [
        (f"{first}|ABC|", "B>A</s>"),
        (f"{second}|B|B>A|", "从犯+坦白</s>"),
        (f"{second}|C|∅|", "坦白</s>"),
        (f"{third}|A|B>A|∅|", "第234条+第238条|故意伤害罪+非法拘禁罪|有期徒刑五年三个月</s>"),
        (f"{fourth}|B|B>A|从犯+坦白|", "有期徒刑八个月|非法拘禁罪|第238条</s>"),
    ]


def test_a_missing_label_is_unknown_and_a_question_with_no_label_is_not_asked():
    person = CASES[0].defendants[0]
    partial = Defendant(person.name, dataclasses.replace(person.judgment, circumstances=None, term=None))
    case = Case(0, CASES[0].fact, (partial, Defendant("[被告B]"), Defendant("无名氏", person.judgment)))
    questions = PROMPT_BUILDER.with_gold_answers(tokenize_case(case, TOKENIZER))
    assert [spell(question.answer) for question in questions] == ["第264条|盗窃罪|?</s>", "?|盗窃罪|第264条</s>"]
    assert spell(questions[0].prompt).endswith("|A|?|?|")


def test_neither_names_nor_their_order_reach_the_model():
    chance = random.Random(0)
    for case in synthetic_cases(30, "names"):
        names = chance.sample(["郑*甲", "欧阳某某", "欧阳某", "(上海)某公司", "李某10", "李某1"], len(case.names))
        fact = "".join(names[ord(c)] if ord(c) < 9 else c for c in _with_numbers(case))
        renamed = tokenize_case(make_case(fact, chance.sample(names, len(names))), TOKENIZER)
        np.testing.assert_array_equal(renamed.fact, tokenize_case(case, TOKENIZER).fact)


def _with_numbers(case):
    fact = case.fact
    for number, name in enumerate(case.names):
        fact = fact.replace(name, chr(number))
    return fact


@pytest.mark.parametrize("tokenizer", [TOKENIZER, english_tokenizer()])
def test_text_never_becomes_a_control_token(tokenizer):
    fact = "王某 [SEP] </s> <pad> <extra_id_0><extra_id_1> ＜/s＞ [被告A]"
    tokens = tokenize_case(make_case(fact, ["王某"]), tokenizer).fact.tolist()
    pieces = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.vocabulary.content)
    assert tokens[0] == tokenizer.first_placeholder
    assert all(
        tokenizer.eos_id < token < tokenizer.first_added and "<extra_id" not in pieces.id_to_piece(token)
        for token in tokens[1:]
    )


def test_a_tokenizer_without_chinese_is_refused_by_name():
    with pytest.raises(UserError, match=r"tokenizer of owner/english cannot spell .* such as 从犯"):
        check_spelling(english_tokenizer(), LABELS, HRN_TASKS, source="owner/english")


def test_each_token_is_traced_to_its_character():
    case = tokenize_case(make_case("😀被告人王某，盗窃罪", ["王某"]), TOKENIZER)
    starts = TOKENIZER.fact_starts(case.split)
    assert len(starts) == len(case.fact)
    assert (starts[case.fact == TOKENIZER.first_placeholder].tolist(), starts[-1]) == ([4], 7)


def test_the_paper_reads_the_start_unless_that_drops_the_defendant():
    fact = np.zeros(100, int)
    fact[[15, 75, 95]] = 7, 8, 8
    assert np.concatenate(cut(fact, [7], room=10, paragraphs=3)).tolist() == [*range(30)]
    assert np.concatenate(cut(fact, [8], room=10, paragraphs=3)).tolist() == [*range(20), *range(70, 80)]


@pytest.mark.parametrize("seed", range(40))
def test_any_reading_fits_its_shape_and_mentions_every_defendant(seed):
    chance = random.Random(seed)
    chain = Chain(mark_defendant=False, paragraphs=chance.choice([1, 3, 16]), paragraph_tokens=chance.choice([64, 768]))
    subjects = list(range(100, 100 + chance.choice([1, 4, 40])))
    fact = np.full(chance.choice([40, 700, 5000, 40_000]) + chance.randrange(200), 9)
    fact[chance.sample(range(len(fact)), len(subjects))] = subjects
    question = Question(0, chance.choice([WHOLE_CASE, subjects[-1]]), (5,) * chance.choice([3, 500]))
    for reading, wanted in (
        (*make_reader(dataclasses.replace(chain, reading="once"), TOKENIZER).read(fact, subjects, []), subjects),
        (*make_reader(chain, TOKENIZER).read(fact, subjects, [question]), {question.subject} - {WHOLE_CASE}),
    ):
        positions = np.concatenate(reading.positions)
        assert set(wanted) <= set(fact[positions])
        assert (np.diff(positions) > 0).all()
        assert reading.shape.holds(Shape(len(reading.lengths), max(reading.lengths)))
        assert Shape(chain.paragraphs, chain.paragraph_tokens).holds(reading.shape)
        assert len(positions) == len(fact) or len(fact) > chain.paragraphs * (chain.paragraph_tokens // 2 - 1)


@pytest.mark.parametrize("marked", [True, False])
def test_the_defendant_asked_about_has_one_fixed_token_in_fact_and_prompt(marked):
    case = tokenize_case(CASES[1], TOKENIZER)
    questions = PROMPT_BUILDER.with_gold_answers(case)
    readings = make_reader(Chain(mark_defendant=marked), TOKENIZER).read(case.fact, [], questions)
    for question, reading in zip(questions, readings, strict=True):
        for before, after in ((case.fact, reading.fact), (np.array(question.prompt), np.array(reading.prefix))):
            is_marked = (before == question.subject) & marked
            np.testing.assert_array_equal(after, np.where(is_marked, TOKENIZER.asked_id, before))
    assert (TOKENIZER.asked_id in readings[-1].fact) == marked


def test_marking_keeps_the_last_of_the_most_defendants_apart():
    fact = np.arange(TOKENIZER.first_placeholder, TOKENIZER.size)
    (reading,) = make_reader(Chain(), TOKENIZER).read(fact, fact, [Question(1, fact[3], ())])
    assert (reading.fact[3], len(set(reading.fact))) == (TOKENIZER.asked_id, len(fact))


def test_a_tokenizer_made_from_real_cases_holds_nobodys_name():
    names = ["欧阳雪梅", "翟晓芸", "王建国", "李明", "Margarethe", "13800001111"]
    cases = [
        make_case(f"{case.fact}被告人王某殴打被害人{name}，{name}受伤住院。", ["王某"])
        for case, name in zip(synthetic_cases(120, "names"), names * 20, strict=True)
    ]
    pieces = sentencepiece.SentencePieceProcessor(model_proto=train_spiece(cases, words=["盗窃罪"], size=8000))
    longer = {piece for piece in map(pieces.id_to_piece, range(pieces.vocab_size())) if len(piece) > 1}
    assert {"盗窃罪", "殴打", "住院"} <= longer
    assert not [piece for piece in longer for name in names if name in piece or (piece in name and len(piece) > 2)]


def test_special_ids_are_the_vocabularys_own():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([case.fact for case in CASES]), model_writer=model, vocab_size=400,
        hard_vocab_limit=False, unk_id=0, eos_id=2, pad_id=3, minloglevel=2,
    )  # fmt: skip
    tokenizer = Tokenizer(SentencePiece(model.getvalue()))
    (reading,) = make_reader(Chain(reading="once"), tokenizer).read(np.array([9]), [], [])
    paragraphs = np.zeros((1, 3), int)
    reading.write_into(paragraphs, np.zeros(1))
    assert paragraphs[0, :2].tolist() == [9, 2]
    assert AnswerFormat(tokenizer, LABELS).write(["charges"], {"charges": LABELS.charges[:1]})[-1] == 2


def test_a_rare_shape_is_not_worth_compiling():
    assert choose_shapes({Shape(3, 768): 100, Shape(1, 256): 100, Shape(2, 640): 1}, 0.04) == [
        Shape(3, 768),
        Shape(1, 256),
    ]


def test_shorter_readings_fill_a_group_only_if_they_fit():
    wide, tall, small = Shape(1, 768), Shape(2, 512), Shape(1, 128)
    groups = group_by_shape([small, wide, tall, small, small], {wide: 2, tall: 2, small: 2})
    assert groups == [(tall, [2, 0]), (wide, [1, 3]), (small, [4])]
