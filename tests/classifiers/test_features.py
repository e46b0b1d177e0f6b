import numpy as np
import pytest

from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.readers import make_case
from hrn_jax.models.classifiers.examples import row_for, tokenize_case
from hrn_jax.models.classifiers.words import (
    SPECIAL,
    build_vocabulary,
    checksum,
    segment,
    with_latent_vectors,
    with_word_vectors,
)

FACT = "被告人{0}伙同{1}盗窃手机，价值5,300元。{1}望风，{0}销赃。"
CASE = make_case(FACT.format("王某", "李某"), ["王某", "李某"])
VOCABULARY = build_vocabulary([], min_count=1, label_texts=[FACT])


def rows_by_name(case, max_tokens=100):
    fact, named = tokenize_case(case, VOCABULARY)
    return {case.names[index]: row_for(fact, rank, SPECIAL, max_tokens) for rank, index in enumerate(named)}


def test_neither_names_nor_their_order_reach_a_model():
    rows = rows_by_name(CASE)
    renamed = rows_by_name(make_case(FACT.format("欧阳建国", "[被告A]"), ["赵某", "[被告A]", "欧阳建国"]))
    assert list(renamed) == ["欧阳建国", "[被告A]"]
    for row, other in zip(rows.values(), renamed.values(), strict=True):
        assert row.input_ids.tolist() == other.input_ids.tolist()
    assert rows["王某"].input_ids[[1, 3]].tolist() == [SPECIAL.asked_id, SPECIAL.defendant_ids[1]]
    assert rows["李某"].input_ids[[1, 3]].tolist() == [SPECIAL.defendant_ids[0], SPECIAL.asked_id]


def test_a_long_fact_is_cut_so_that_the_defendant_is_read():
    random = np.random.default_rng(0)
    for before, after, room in random.integers((0, 0, 1), 40, (200, 3)):
        row = rows_by_name(make_case("盗窃" * before + "王某" + "盗窃" * after, ["王某"]), room)["王某"]
        assert len(row.input_ids) == len(set(row.positions)) == min(room, before + 1 + after)
        assert SPECIAL.asked_id in row.input_ids


@pytest.mark.parametrize(
    ("text", "word", "value"),
    [
        ("5321元", "5000", 5321),
        ("12,500.40元", "10000", 12500),
        ("3.5万元", "30000", 35000),
        ("20余万元", "200000", 200000),
        ("三万五千元", "30000", 35000),
        ("五十克", "50", 50),
        ("５００元", "500", 500),
        ("9" * 400, "90000000", 99999999),
    ],
)
def test_numerals(text, word, value):
    assert list(segment("价值" + text))[1] == (word, 2, value)


def test_words_start_where_the_text_has_them():
    random = np.random.default_rng(0)
    for _ in range(100):
        text = "".join(random.choice(["盗窃", "张建国", " ", "\r\n", "iPhone", "12", "一起", "𠮷", "。", "两元"], 12))
        words = list(segment(text))
        assert all(text.startswith(word, start) for word, start, value in words if value < 0)
        assert [start for _, start, _ in words] == sorted({start for _, start, _ in words})


def test_a_vocabulary_holds_no_name_however_often_it_occurs():
    others = ["张建国", "诸葛亮", "翟秀莲", "买买提", "高峰", "Johnson", "13912345678"]
    told = "".join(f"被告人濮阳殴打被害人{name}，致{name}受伤。" for name in others)
    cases = [make_case(told + case.fact, ["濮阳"]) for case in synthetic_cases(30, "words")]
    kept = set(build_vocabulary(cases, min_count=1).checksums.tolist())
    assert checksum("被害人") in kept
    parts = {name[start : start + size] for name in others for size in (2, 3) for start in range(len(name) - size + 1)}
    assert not [part for part in (*parts, *others, "濮阳", "濮") if checksum(part) in kept]


def test_word_vectors_replace_the_rows_of_their_words(tmp_path):
    path, start = tmp_path / "vectors.txt", np.zeros((VOCABULARY.size, 2), np.float32)
    path.write_text("3 2\r\n盗窃 1 2 \r\n\r\n抢劫 3 4\r\n手机 5 6e-1\r\n", encoding="utf-8-sig")
    embedding = with_word_vectors(start, VOCABULARY, str(path))
    np.testing.assert_allclose(embedding[[VOCABULARY.id_of("盗窃"), VOCABULARY.id_of("手机")]], [[1, 2], [5, 0.6]])
    assert np.count_nonzero(embedding) == 4
    for text, message in (("盗窃 1 2 3", "embedding_size is 2"), ("盗窃 1 nan", "line 1"), ("theft 1 2", "has none")):
        path.write_text(text, encoding="utf-8")
        with pytest.raises(UserError, match=message):
            with_word_vectors(start, VOCABULARY, str(path))


def test_words_of_the_same_facts_start_close_together():
    random = np.random.default_rng(0)
    topics = np.arange(20, 50).reshape(3, 10)
    facts = [np.append(random.choice(topics[index % 3], 15), [-1, SPECIAL.unk_id]) for index in range(60)]
    start = np.float32(random.normal(size=(60, 3)))
    embedding = with_latent_vectors(start, facts)
    directions = embedding[20:50] / np.linalg.norm(embedding[20:50], axis=1, keepdims=True)
    np.testing.assert_allclose(directions @ directions.T, np.kron(np.eye(3), np.ones((10, 10))), atol=0.01)
    np.testing.assert_array_equal(np.delete(embedding, topics, axis=0), np.delete(start, topics, axis=0))
    np.testing.assert_array_equal(with_latent_vectors(start, facts[:2]), start)
