"""The linear model's parts, against scikit-learn and plain refits."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.models.linear import heads, ridge
from hrn_jax.models.linear.views import OTHER, SELF, views_of
from hrn_jax.text.tfidf import Vectorizer, fit_vocabulary, hashed_ngrams


def test_the_hash_is_the_one_that_stored_models_use():
    factor = 0x9E3779B97F4A7C15
    first, second = ord("盗") * factor, ord("窃") * factor
    expected = [value % 2**64 >> 42 for value in (first, second, (first ^ ord("窃")) * factor)]
    assert hashed_ngrams("盗窃", 3).tolist() == expected
    assert hashed_ngrams("", 3).size == 0


def test_tfidf_gives_scikit_learns_dot_products():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("盗窃抢劫伤害被告人"), size)) for size in range(40)]
    ours = Vectorizer(*fit_vocabulary(texts, range(len(texts)), 1000)).transform(texts)
    theirs = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=5, sublinear_tf=True).fit_transform(texts)
    np.testing.assert_allclose(ridge.gram(ours), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_held_out_errors_are_those_of_refitting_without_the_group():
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(20, 30)), random.normal(size=(20, 3))
    groups = np.sort(random.integers(0, 8, 20))
    dual, errors = ridge.solve(features @ features.T, targets, groups)
    np.testing.assert_allclose(dual.T @ features, Ridge(fit_intercept=False).fit(features, targets).coef_)
    for group in set(groups):
        inside = groups == group
        model = Ridge(fit_intercept=False).fit(features[~inside], targets[~inside])
        np.testing.assert_allclose(errors[inside], targets[inside] - model.predict(features[inside]))


def test_a_head_finds_the_temperature_that_drew_the_labels():
    random = np.random.default_rng(0)
    scores = np.float32(random.uniform(size=(3000, 3)))
    members = sparse.csr_array(np.float32([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]]))
    chances = special.softmax(3 * (scores - 0.7) @ members.T.toarray().astype(float), axis=1)
    truth = random.multinomial(1, chances).argmax(axis=1)
    inputs = heads.HeadInputs(scores, np.zeros((3000, 1), np.float32), np.arange(3000) // 2)
    weights, dense = heads.fit_head(members, inputs, truth, np.bincount(truth))
    head = {"weights": weights, "dense": dense, "counts": np.bincount(truth)}
    assert abs(np.exp(heads.log_probabilities(head, members, inputs)) - chances).mean() < 0.015


def views(fact, *names):
    return views_of(Case(0, fact, tuple(map(Defendant, names))))


def test_a_defendant_gets_their_own_and_the_shared_sentences():
    found = views("王某撬锁。李某望风。天下大雨。二被告人均如实供述。", "李某", "赵某", "王某")
    assert found.named == [2, 0]
    assert found.texts["fact"] == [f"{OTHER}撬锁。{OTHER}望风。天下大雨。二被告人均如实供述。"]
    assert found.texts["sentences"] == [f"{SELF}撬锁。二被告人均如实供述", f"{SELF}望风。二被告人均如实供述"]


@pytest.mark.parametrize(("one", "same", "other"), [("3万余元", "30,000元", "300元"), ("2公斤", "2000克", "2克")])
def test_quantities_count_by_their_size(one, same, other):
    texts = [views(f"王某取得{quantity}", "王某").texts for quantity in (one, same, other)]
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize(
    ("record", "was_in_prison", "lately", "until_lately"),
    [
        ("", False, False, False),
        ("王某因犯盗窃罪于2012年被判处有期徒刑一年，2013年5月刑满释放。", True, True, True),
        ("王某因犯盗窃罪于２０１２年被判处有期徒刑一年。", True, True, False),
        ("王某因犯抢劫罪于2001年被判处有期徒刑十年，2011年释放。", True, True, True),
        ("王某因犯抢劫罪于2001年被判处有期徒刑十年，2010年释放。", True, False, False),
        ("王某因犯盗窃罪于2017年被判处有期徒刑一年。", True, False, False),  # After the offence.
        ("王某因犯盗窃罪于2014年被判处拘役三个月，2014年释放。", False, False, False),
        ("王某因犯盗窃罪于2014年被判处有期徒刑一年，缓刑一年。", False, False, False),
        ("王某因犯盗窃罪于2014年被撤销缓刑，判处有期徒刑一年。", True, True, False),
        ("王某无前科，李某因犯盗窃罪于2014年被判处有期徒刑一年。", False, False, False),
    ],
)
def test_a_record_counts_within_five_years_of_the_offence(record, was_in_prison, lately, until_lately):
    found = views(f"2016年3月，王某、李某窃取电缆。{record}", "王某", "李某")
    assert found.statistics[0, -3:].tolist() == [was_in_prison, lately, until_lately]


@pytest.mark.parametrize(("fact", "is_early"), [("2010年", True), ("2009年至2011年", False), ("去年", False)])
def test_a_case_is_early_if_all_of_it_came_before_confession_was_a_circumstance(fact, is_early):
    assert views(f"{fact}，王某窃取电缆。王某2003年曾因盗窃被判处拘役。", "王某").statistics[0, -4] == is_early
