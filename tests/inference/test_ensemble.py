"""HRN with a prior: what it reports as read, choosing the decision after training, and fine-tuning."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from hrn_jax import train
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.serial import write_cases
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.families import parts_of, with_decision
from tests.runs import tiny_plan, training

CASES = list(synthetic_cases(6, "unseen"))
ENSEMBLE = "chain.decision=probability", "chain.ngram_weight=0.9", "model.prior=linear"


@functools.cache
def untrained(*settings):
    plan = tiny_plan(*settings)
    prior = plan.spec.fit_prior(plan.splits.train) if plan.config.chain.has_prior else {}
    return plan.spec, plan.learner.first_params() | prior, plan.splits.train


def answers(spec, params, cases=CASES):
    predictions = spec.bind(params, "auto").predict(cases, explain=False)
    return [(one.judgment, one.alternatives) for prediction in predictions for one in prediction.defendants]


def test_an_ensemble_calls_nothing_unread_since_its_prior_reads_it_all():
    spec, params, _ = untrained(*ENSEMBLE)
    case = dataclasses.replace(CASES[0], fact=CASES[0].fact + "涉案物品已依法扣押。" * 50)
    (alone,) = spec.network.bind(params, "auto").predict([case], explain=True)
    (together,) = spec.bind(params, "auto").predict([case], explain=True)
    assert alone.unread and alone.fact_read < 0.5
    assert (together.unread, together.fact_read) == ((), 1.0)


def test_a_choice_after_training_gives_the_model_that_was_trained_with_it():
    ensemble, params, corpus = untrained(*ENSEMBLE)
    greedy, greedy_params, _ = untrained()
    assert answers(*with_decision(ensemble, params, decision="greedy")) == answers(greedy, greedy_params)
    assert with_decision(ensemble, params, decision="probability", ngram_weight=0.9)[0] is ensemble
    alone = answers(*with_decision(greedy, greedy_params, decision="probability"))
    assert answers(*parts_of(ensemble, params)["network"]) == alone != answers(ensemble, params)
    assert parts_of(greedy, greedy_params) == {}

    older = dataclasses.replace(greedy, candidates={})
    assert answers(*with_decision(older, greedy_params, decision="probability", training_cases=lambda: corpus)) == alone
    with_prior, _ = with_decision(greedy, greedy_params, ngram_weight=0.5, training_cases=lambda: corpus)
    assert (with_prior.network.chain.decision, with_prior.network.chain.ngram_weight) == ("probability", 0.5)


def test_with_all_the_weight_the_prior_decides_the_charges():
    spec, params, _ = untrained(*ENSEMBLE)
    ensemble, prior = with_decision(spec, params, ngram_weight=1.0), parts_of(spec, params)["linear"]
    assert [one.charges for one, _ in answers(*ensemble)] == [one.charges for one, _ in answers(*prior)]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"decision": "greedy", "ngram_weight": 0.5}, "no effect"),
        ({"decision": "beam"}, "greedy or probability"),
        ({"ngram_weight": 1.5}, "from 0 to 1"),
        ({"ngram_weight": 0.5}, "needs the model's training cases"),
    ],
)
def test_a_choice_that_cannot_take_effect_is_refused(choice, message):
    with pytest.raises(UserError, match=message):
        with_decision(*untrained()[:2], **choice)


def test_fine_tuning_on_a_few_cases_keeps_the_sources_prior_and_its_answers(tmp_path):
    train.main(training(tmp_path / "source", *ENSEMBLE, "train.max_steps=1")[1:])
    source = SavedModel.open(tmp_path / "source")
    first, *others = CASES[:2]
    relabelled = [
        dataclasses.replace(one, judgment=dataclasses.replace(one.judgment, charges=("重婚罪",), articles=("258",)))
        for one in first.defendants
    ]
    write_cases(tmp_path / "few.jsonl", [dataclasses.replace(first, defendants=tuple(relabelled)), *others])
    write_cases(tmp_path / "many.jsonl", synthetic_cases(40, "more"))
    few, many = (
        tiny_plan(*ENSEMBLE, f"model.pretrained={tmp_path}/source", f"data.train={tmp_path}/{name}.jsonl")
        for name in ("few", "many")
    )
    kept = few.spec.prior_params(few.learner.first_params())
    np.testing.assert_equal(kept, jax.device_get(source.spec.prior_params(source.params)))
    assert set(few.spec.labels.charges) == {"重婚罪", *source.spec.labels.charges, *few.splits.train.labels.charges}
    assert set(few.spec.network.candidates["offence"].rows) > set(source.spec.network.candidates["offence"].rows)
    assert many.spec.prior != source.spec.prior
