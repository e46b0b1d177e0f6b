"""The whole quick model, on synthetic and invented cases."""

import dataclasses
import json
import random

import numpy as np
import pytest

from hrn_jax.cases.case import KINDS, Case, Defendant, Judgment
from hrn_jax.cases.prediction import NEVER_NAMED
from hrn_jax.datasets.corpus import corpus_from_file
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.serial import write_cases
from hrn_jax.models import quick
from hrn_jax.models.linear import ridge
from hrn_jax.models.quick import charge_index, charges
from hrn_jax.scoring.evaluation import evaluate

TRAIN, VALID = list(synthetic_cases(240, "train")), list(synthetic_cases(50, "valid"))


def fitted_arrays(folder, cases):
    write_cases(folder / "cases.jsonl", cases)
    corpus = corpus_from_file(folder / "cases.jsonl")
    saved = quick.new_spec(corpus, KINDS, "files").to_json() | {"labels": corpus.labels.to_json(), "dataset": "files"}
    spec = quick.load_spec(json.loads(json.dumps(saved)), folder)
    params, losses = spec.fit(corpus)
    assert {name: (array.shape, array.dtype) for name, array in params.items()} == spec.config.param_shapes()
    assert all(array.size and np.isfinite(array).all() for array in params.values())
    assert np.isfinite(list(losses.values())).all()
    return spec, params


def fitted(folder, cases):
    spec, params = fitted_arrays(folder, cases)
    return spec.bind(params, "auto")


def accuracies(model, cases):
    scores = evaluate(cases, model.predict(cases, explain=False))
    return {kind: scores[kind]["accuracy"] for kind in model.config.kinds}


def case_of(fact, names=("王某",), **labels):
    return Case(0, fact, tuple(Defendant(name, Judgment(**labels)) for name in names))


def judgments(model, case, given=()):
    return [one.judgment for one in model.predict([case], explain=False, given=given)[0].defendants]


def with_only(case, *kinds):
    kept = (Judgment(**{kind: getattr(one.judgment, kind) for kind in kinds}) for one in case.defendants)
    return Case(case.id, case.fact, tuple(map(Defendant, case.names, kept)))


def months(judgment):
    return np.inf if judgment.term.months is None else judgment.term.months


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(charges, "_CASES_FOR_TREES", 100)
        patch.setattr(charges, "_TREES", 20)
        return fitted(tmp_path_factory.mktemp("quick"), TRAIN)


def test_it_learns_every_kind(model):
    least = dict.fromkeys(KINDS, 0.9) | {"term": 0.5}
    found = accuracies(model, VALID)
    assert {kind: found[kind] for kind in KINDS if found[kind] <= least[kind]} == {}


def test_a_corpus_too_large_to_factor_is_learned_too(tmp_path, monkeypatch):
    monkeypatch.setattr(ridge, "MOST_HELD_OUT", 100)
    model = fitted(tmp_path, [with_only(case, "charges", "circumstances") for case in TRAIN[:120]])
    assert min(accuracies(model, VALID).values()) > 0.8


@pytest.mark.parametrize("kinds", [("charges",), ("articles",), ("term",), ("articles", "term", "circumstances")])
def test_any_label_kinds_and_a_few_cases_will_do(tmp_path, kinds):
    model = fitted(tmp_path, [with_only(case, *kinds) for case in TRAIN[:3]])
    for judgment in judgments(model, VALID[0]):
        assert {kind for kind, value in vars(judgment).items() if value is not None} == set(kinds)


def test_charges_outside_the_law_are_learned_and_articles_are_never_empty(tmp_path):
    stories = {"盗窃罪": "窃取了电动车", "盗切罪": "拿走了自行车", "诈骗罪": "骗取了货款"}
    cases = [
        dataclasses.replace(
            case_of(f"{2000 + index}年，王某在{index}号{story}。", charges=(charge,), articles=articles),
            id=f"{charge}{index}",
        )
        for index in range(10, 22)
        for (charge, story), articles in zip(stories.items(), [("264",), None, None], strict=True)
    ]
    model = fitted(tmp_path, cases)
    found = [judgments(model, case_of(f"王某{story}。"))[0] for story in stories.values()]
    assert [(one.charges, one.articles) for one in found] == [
        (("盗窃罪",), ("264",)),
        (("盗切罪",), ("264",)),
        (("诈骗罪",), ("266",)),
    ]


def test_a_stored_model_keeps_its_shapes_when_the_law_s_tables_change(tmp_path, monkeypatch):
    write_cases(tmp_path / "cases.jsonl", TRAIN[:40])
    corpus = corpus_from_file(tmp_path / "cases.jsonl")
    spec = quick.new_spec(corpus, KINDS, "files")
    shapes, saved = spec.param_shapes(), spec.to_json() | {"labels": corpus.labels.to_json(), "dataset": "files"}
    monkeypatch.setattr(charge_index, "families_among", lambda offences: [])
    assert quick.new_spec(corpus, KINDS, "files").param_shapes() != shapes
    assert quick.load_spec(json.loads(json.dumps(saved)), tmp_path).param_shapes() == shapes


def test_cases_that_name_nobody_are_refused_or_get_no_judgment(tmp_path, model):
    nameless = case_of("有人窃取了电动车。", charges=("盗窃罪",))
    assert model.predict([nameless], explain=False)[0].defendants[0].no_judgment == NEVER_NAMED
    assert model.score([nameless]).log_probs["term"].shape == (0, 11)
    with pytest.raises(UserError, match="names one of its defendants"):
        fitted(tmp_path, [nameless])


def test_a_stated_circumstance_counts_though_training_never_had_it(tmp_path):
    none = [case_of(case.fact, case.names, circumstances=(), charges=("盗窃罪",)) for case in TRAIN[:40]]
    model = fitted(tmp_path, [dataclasses.replace(case, id=index) for index, case in enumerate(none)])
    case = case_of("王某、李某窃取了电动车。王某系累犯，李某系从犯。", ("王某", "李某"))
    assert [one.circumstances for one in judgments(model, case)] == [("累犯",), ("从犯",)]


def test_a_denied_surrender_is_not_granted(model):
    story = "被告人王某窃取了电动车。被告人王某{}主动投案，如实供述了罪行。"
    assert "自首" in judgments(model, case_of(story.format("")))[0].circumstances
    assert "自首" not in judgments(model, case_of(story.format("没有")))[0].circumstances


def test_given_charges_decide_the_articles_and_the_term_even_if_training_lacked_them(model):
    case = case_of("被告人王某窃取了价值900000元的财物。", charges=("危险驾驶罪",), circumstances=())
    (own,), (told,) = judgments(model, case), judgments(model, case, ("charges", "circumstances"))
    assert own.term.kind == "imprisonment"
    assert told.articles == ("133之一",)
    assert told.term.kind in ("detention", "none")


def test_scores_are_distributions_whose_best_is_the_prediction(model):
    scores, predictions = model.score(VALID[:8]), model.predict(VALID[:8], explain=False)
    for kind in ("circumstances", "articles", "charges", "term"):
        np.testing.assert_allclose(np.exp(scores.log_probs[kind]).sum(axis=1), 1, rtol=1e-5)
    for (case, name), row in zip(scores.defendants, scores.log_probs["charges"], strict=True):
        (own,) = (one for one in predictions[case].defendants if one.name == name)
        assert scores.answers["charges"][row.argmax()] == own.judgment.charges


def test_neither_the_order_of_defendants_nor_the_other_cases_matter(model):
    together = model.predict(VALID[:6], explain=False)
    for case, prediction in zip(VALID[:6], together, strict=True):
        turned = dataclasses.replace(case, defendants=case.defendants[::-1])
        assert judgments(model, turned)[::-1] == [one.judgment for one in prediction.defendants]


def test_amounts_and_circumstances_move_a_term_only_the_way_the_law_says(model):
    chance = random.Random(0)
    acts = ["窃取他人财物，价值{}元", "虚构事实，骗取他人{}元", "持刀抢走他人现金{}元", "以举报相要挟，索得{}元"]
    heavier = ["被告人王某系累犯。", "被告人王某曾因犯盗窃罪被判处有期徒刑二年，2017年3月刑满释放。"]
    lighter = ["被告人王某系从犯。", "被告人王某系自首。", "案发后，被告人王某主动投案，如实供述了罪行。"]
    moved = set()
    for _ in range(12):
        story, amount = f"2018年5月，被告人王某、李某{chance.choice(acts)}。", int(10 ** chance.uniform(3, 6))
        facts = [story.format(amount), story.format(amount * chance.choice([2, 10, 1000]))]
        facts += [facts[0] + sentence for sentence in heavier + lighter]
        predictions = model.predict([case_of(fact, ("王某", "李某")) for fact in facts], explain=False)
        plain, *changed = (months(prediction.defendants[0].judgment) for prediction in predictions)
        assert min(changed[: 1 + len(heavier)]) >= plain >= max(changed[-len(lighter) :])
        moved |= {index for index, length in enumerate(changed) if length != plain}
    assert len(moved) == len(changed)


def test_no_array_depends_on_a_name_in_four_cases(tmp_path):
    def arrays(victim):
        story = f"被害人{victim}因此住院。被告人{{}}向{victim}的家属道歉后陪同{victim}到派出所投案。"
        told = [dataclasses.replace(case, fact=case.fact + story.format(case.names[0])) for case in TRAIN[:4]]
        (tmp_path / victim).mkdir()
        return fitted_arrays(tmp_path / victim, told + TRAIN[4:40])[1]

    first, second = arrays("欧阳翠婷"), arrays("赵铁")
    assert [name for name in first if not np.array_equal(first[name], second[name])] == []
