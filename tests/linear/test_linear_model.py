"""The whole linear model, on synthetic cases."""

import dataclasses
import json

import numpy as np
import pytest

from hrn_jax.cases.case import KINDS, Case, Defendant, Judgment
from hrn_jax.cases.prediction import NEVER_NAMED
from hrn_jax.cases.terms import Term
from hrn_jax.datasets.corpus import corpus_from_file
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.serial import write_cases
from hrn_jax.models.linear import fitting, ridge
from hrn_jax.models.linear.config import LinearConfig
from hrn_jax.models.linear.model import LinearModel
from hrn_jax.scoring.evaluation import evaluate

TRAIN, VALID = list(synthetic_cases(300, "train")), list(synthetic_cases(60, "valid"))


def fitted(folder, cases):
    write_cases(folder / "cases.jsonl", cases)
    corpus = corpus_from_file(folder / "cases.jsonl")
    config = LinearConfig.from_json(json.loads(json.dumps(LinearConfig.of(corpus, KINDS).to_json())))
    params, _ = fitting.fit(config, corpus)
    assert {name: (array.shape, array.dtype) for name, array in params.items()} == config.param_shapes()
    assert all(array.size and np.isfinite(array).all() for array in params.values())
    return LinearModel(config, params)


def predict(model, cases, given=()):
    return model.predict(cases, explain=False, given=given)


def accuracies(model, cases, **options):
    scores = evaluate(cases, predict(model, cases, **options))
    return {kind: scores[kind]["accuracy"] for kind in model.config.kinds}


def relabelled(case, **labels):
    judgments = (dataclasses.replace(one.judgment, **labels) for one in case.defendants)
    return dataclasses.replace(case, defendants=tuple(map(Defendant, case.names, judgments)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("linear"), TRAIN)


def test_it_learns_every_kind(model):
    found = accuracies(model, VALID)
    assert tuple(found) == KINDS
    assert found.pop("term") > 0.5
    assert min(found.values()) > 0.9


def test_a_corpus_too_large_to_factor_is_learned_too(tmp_path, monkeypatch):
    monkeypatch.setattr(ridge, "MOST_HELD_OUT", 200)
    assert accuracies(fitted(tmp_path, TRAIN), VALID)["charges"] > 0.9


def test_answers_occur_in_training_and_lead_their_alternatives(model):
    seen = [one.judgment for case in TRAIN for one in case.defendants]
    for one in (one for case in predict(model, VALID) for one in case.defendants):
        assert (one.judgment.articles, one.judgment.charges) in {(old.articles, old.charges) for old in seen}
        assert one.judgment.circumstances in {old.circumstances for old in seen}
        assert one.judgment.term in {old.term for old in seen}
        for kind, alternatives in one.alternatives.items():
            answers, chances = zip(*alternatives, strict=True)
            assert answers[0] == (one.judgment.term.term_class if kind == "term" else getattr(one.judgment, kind))
            assert list(chances) == sorted(chances, reverse=True)
            assert sum(chances) < 1.001
        assert one.confidence <= one.alternatives["term"][0].probability


def test_names_order_and_other_cases_do_not_matter(model):
    case = VALID[0]
    renamed = [Defendant(name.replace("某", "大山")) for name in reversed(case.names)]
    fact = case.fact
    for name in case.names:
        fact = fact.replace(name, name.replace("某", "大山"))
    expected, (found,) = predict(model, VALID)[0], predict(model, [Case(0, fact, tuple(renamed))])
    for old, new in zip(expected.defendants, reversed(found.defendants), strict=True):
        assert (new.judgment, new.confidence) == (old.judgment, pytest.approx(old.confidence, rel=1e-4))


def test_a_defendant_who_is_never_named_gets_no_judgment(model):
    cases = [Case(0, "无人。", (Defendant("王某"),)), Case(1, "李某撬锁。", (Defendant("王某"), Defendant("李某")))]
    reasons = [[one.no_judgment for one in case.defendants] for case in predict(model, cases)]
    assert reasons == [[NEVER_NAMED], [NEVER_NAMED, None]]
    assert predict(model, cases[:1])[0].defendants[0].judgment == Judgment()
    assert predict(model, []) == []


def test_given_circumstances_decide_a_term_that_the_fact_cannot(tmp_path):
    def with_hidden_records(cases):
        records = [{"circumstances": (), "term": Term("detention", 3)}]
        records.append({"circumstances": ("累犯",), "term": Term("imprisonment", 60)})
        return [relabelled(case, **records[index % 2]) for index, case in enumerate(cases)]

    model, cases = fitted(tmp_path, with_hidden_records(TRAIN[:100])), with_hidden_records(VALID)
    assert accuracies(model, cases)["term"] < 0.7
    assert accuracies(model, cases, given=["circumstances"])["term"] > 0.95


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_cases_give_no_ngrams_and_still_a_model(tmp_path, count):
    seen = {one.judgment.charges for case in TRAIN[:count] for one in case.defendants}
    found = {
        one.judgment.charges for case in predict(fitted(tmp_path, TRAIN[:count]), VALID) for one in case.defendants
    }
    assert len(found) == 1 and found <= seen


@pytest.mark.parametrize(
    "labels", [{"circumstances": ()}, {"circumstances": None}, {"charges": None, "term": None}, {"articles": None}]
)
@pytest.mark.parametrize("share", [20, 40])
def test_labels_may_be_missing(tmp_path, labels, share):
    cases = [relabelled(case, **labels) for case in TRAIN[:share]] + TRAIN[share:40]
    found = accuracies(fitted(tmp_path, cases), TRAIN[:40])
    assert max(found.get("charges", 0), found.get("articles", 0)) > 0.9


def test_a_charge_that_was_never_seen_with_an_article_gets_the_laws(tmp_path):
    unlabelled = [relabelled(case, articles=None, charges=("受贿罪",)) for case in TRAIN[10:40]]
    answers = [
        one.judgment for case in predict(fitted(tmp_path, TRAIN[:10] + unlabelled), VALID) for one in case.defendants
    ]
    assert {one.articles for one in answers if one.charges == ("受贿罪",)} == {("385",)}


def test_a_corpus_that_names_nobody_is_refused(tmp_path):
    with pytest.raises(UserError, match="names"):
        fitted(tmp_path, [dataclasses.replace(TRAIN[0], fact="无人。")])


def test_given_charges_decide_the_articles_and_move_the_term(tmp_path):
    def with_hidden_offences(cases):
        offences = [{"articles": ("264",), "charges": ("盗窃罪",), "term": Term("detention", 3)}]
        offences.append({"articles": ("263",), "charges": ("抢劫罪",), "term": Term("imprisonment", 60)})
        return [relabelled(case, **offences[index % 2]) for index, case in enumerate(cases)]

    model, cases = fitted(tmp_path, with_hidden_offences(TRAIN[:100])), with_hidden_offences(VALID)
    assert accuracies(model, cases)["term"] < 0.7
    given = accuracies(model, cases, given=["charges"])
    assert given["articles"] == 1 and given["term"] > 0.9
