"""Runs that start from a pretrained model, from one of ours, and from a config outside the package."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from flax import serialization

import hrn_jax
from hrn_jax import train
from hrn_jax.errors import UserError
from hrn_jax.formats.readers import read_cases
from hrn_jax.inference.predictor import Predictor
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.families import make_learner
from hrn_jax.pretrained.loader import open_pretrained
from hrn_jax.text.spiece import train_spiece
from tests.runs import ROOT, SAMPLES, TINY, latest, metrics, tiny_plan, training
from tests.tiny_bert import write_tiny_bert

CASES = SAMPLES / "multiljp.jsonl"


@pytest.fixture
def pretrained(tmp_path):
    """The tiny mT5, with rows enough for a Chinese tokenizer."""
    folder = shutil.copytree(ROOT / "tests/fixtures/tiny-mt5", tmp_path / "mt5")
    weights, random = (
        serialization.msgpack_restore((folder / "flax_model.msgpack").read_bytes()),
        np.random.default_rng(0),
    )
    weights["shared"]["embedding"], weights["lm_head"]["kernel"] = (
        random.normal(size=(700, 16)),
        random.normal(size=(16, 700)),
    )
    (folder / "flax_model.msgpack").write_bytes(serialization.msgpack_serialize(weights))
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | {"vocab_size": 700})
    )
    (folder / "spiece.model").write_bytes(train_spiece(read_cases(CASES), words=["有期徒刑", "个月"], size=680))
    return folder


def network_params(plan):
    return jax.device_get(plan.spec.network_params(plan.learner.first_params()))


def test_training_only_the_rows_in_use_equals_full_adamw(pretrained):
    (pretrained / "config.json").write_text((pretrained / "config.json").read_text().replace(": 700", ": 7000"))
    weights = serialization.msgpack_restore((pretrained / "flax_model.msgpack").read_bytes())
    weights["shared"]["embedding"] = np.tile(weights["shared"]["embedding"], (10, 1))
    weights["lm_head"]["kernel"] = np.tile(weights["lm_head"]["kernel"], (1, 10))
    (pretrained / "flax_model.msgpack").write_bytes(serialization.msgpack_serialize(weights))
    plan = tiny_plan(
        f"model.pretrained={pretrained}", f"data.train={CASES}", "train.weight_decay=0.5", "train.max_steps=4"
    )
    every_row = make_learner(plan.config, plan.splits, "files", dataclasses.replace(plan.spec, trained_rows=None))
    results = []
    for learner in (plan.learner, every_row):
        state = learner.first_state()
        frozen = state.pop("frozen", {})
        *_, last = learner.updates(0, state)
        results.append(jax.device_get(learner.spec.network_params(last.state["weights"] | frozen)))
    assert plan.learner.state_shapes()["mean"]["embedding"].shape[0] < 700
    assert not np.allclose(results[1]["embedding"][5000], network_params(plan)["embedding"][5000], rtol=0.01)
    for name, expected in results[1].items():
        np.testing.assert_allclose(results[0][name], expected, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(("key", "value"), [("eos_token_id", 5), ("decoder_start_token_id", 1)])
def test_a_tokenizer_whose_special_ids_are_not_the_models_is_refused(pretrained, key, value):
    config = json.loads((pretrained / "config.json").read_text())
    (pretrained / "config.json").write_text(json.dumps(config | {key: value}))
    with pytest.raises(UserError, match=f"gives {key} as"):
        tiny_plan(f"model.pretrained={pretrained}", f"data.train={CASES}")


def test_missing_weights_show_while_planning(pretrained):
    (pretrained / "flax_model.msgpack").unlink()
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        tiny_plan(f"model.pretrained={pretrained}", f"data.train={CASES}")


@pytest.mark.parametrize("head", ["answers", "full"])
def test_added_tokens_leave_the_pretrained_rows_unchanged(pretrained, head):
    plan = tiny_plan(f"model.pretrained={pretrained}", f"data.train={CASES}", f"model.head={head}")
    old, new, tokens = open_pretrained(str(pretrained)).read_weights(), network_params(plan), plan.spec.head_tokens
    np.testing.assert_array_equal(new["embedding"][:700], old["embedding"])
    np.testing.assert_array_equal(new["head"][tokens < 700], old["head"][tokens[tokens < 700]])
    assert len(np.unique(new["embedding"][700:], axis=0)) == 205
    assert (len(tokens) == 905) == (head == "full")


def test_the_papers_config_trains_on_an_archive_and_its_model_reloads(pretrained, tmp_path):
    for split in ("train", "valid", "test"):
        shutil.copy(CASES, tmp_path / f"data_{split}_v5.03.jsonl")
    settings = [
        f"model.pretrained={pretrained}",
        f"data.multiljp={tmp_path}",
        "train.batch_size=8",
        "train.max_steps=2",
    ]
    settings += ["model.head=full", "chain.paragraph_tokens=256", "chain.paragraphs=1"]
    workdir = tmp_path / "run"
    train.main([*training(workdir, *settings, config="base")[1:], "--profile=2:2"])
    assert json.loads((workdir / "eval-test.json").read_bytes())["term_authors_rule"]["defendants"] == 6
    assert list(workdir.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    params = jax.device_get(SavedModel.open(workdir).params)
    np.testing.assert_equal({name: params[name] for name in latest(workdir)[1]}, latest(workdir)[1])
    shutil.rmtree(pretrained)  # Only the first step needs it.
    train.main(training(workdir, *settings, "train.max_steps=3", config="base")[1:])
    assert latest(workdir)[0] == 3


def test_our_model_is_fine_tuned_on_other_labels(trained, tmp_path, logged):
    settings = f"model.pretrained={trained}", f"data.train={SAMPLES / 'mud.json'}", "train.max_steps=2"
    old, plan = SavedModel.open(trained), tiny_plan(*settings)
    assert set(plan.spec.labels.charges) - set(old.spec.labels.charges)
    start = network_params(plan)
    shared, old_rows, new_rows = np.intersect1d(old.spec.head_tokens, plan.spec.head_tokens, return_indices=True)
    assert len(shared) < len(start["head"])
    np.testing.assert_array_equal(start["head"][new_rows], np.asarray(old.params["head"])[old_rows])
    np.testing.assert_array_equal(start["embedding"], old.params["embedding"])

    train.main(training(tmp_path, *settings)[1:])
    assert "Dropped tasks: relationships, circumstances, backward" in logged()
    assert metrics(tmp_path)[0]["loss_backward"] is None
    prediction = hrn_jax.load(tmp_path).predict("被告人王某盗窃。", ["王某"])
    judgment = prediction.defendants[0].judgment
    assert set(judgment.charges) <= set(plan.spec.labels.charges)
    assert (prediction.relationships, judgment.articles, judgment.term, prediction.calibrated) == (
        None,
        None,
        None,
        False,
    )


def test_the_manuals_example_changes_a_prompt_and_adds_a_fifth_task(tmp_path):
    example = (ROOT / "docs/extending.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
    (tmp_path / "mine.py").write_text(example.replace('"demo"', repr(TINY)), "utf-8")
    train.main(training(tmp_path / "run", "train.max_steps=2", config=tmp_path / "mine.py")[1:])
    (tmp_path / "mine.py").unlink()
    assert metrics(tmp_path / "run")[0]["loss_charges_first"] > 0
    model = hrn_jax.load(tmp_path / "run")
    assert model.spec.chain.tasks[1].prompt == "该被告人有哪些量刑情节"
    assert list(model.predict("被告人王某盗窃。", ["王某"]).defendants[0].chains) == [
        "forward",
        "backward",
        "charges_first",
    ]


def test_a_berts_small_embeddings_reach_the_new_decoder_at_unit_scale(tmp_path):
    params = network_params(tiny_plan(f"model.pretrained={write_tiny_bert(tmp_path / 'bert', std=0.03)}"))
    assert np.std(params["embedding"] @ params["input_projection"]) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("setting", ["decision=greedy", "decision=probability", "mark_defendant=false"])
def test_a_new_decoder_on_bert_is_told_where_the_defendant_is_named_in_the_papers_layout_too(tmp_path, setting):
    bert = write_tiny_bert(tmp_path / "bert")
    chain = (f"chain.{one}" for one in ("reading=per_question", "ngram_weight=0", setting))
    plan = tiny_plan(f"model.pretrained={bert}", f"data.train={SAMPLES / 'mud.json'}", "train.max_steps=1", *chain)
    params, state = jax.device_get(plan.learner.first_params()), plan.learner.first_state()
    state.pop("frozen", None)
    (update,) = plan.learner.updates(0, state)
    assert np.any(update.state["mean"]["mention_projection"])  # Mentions of a token that is not there would be zero.

    def confidences(scale):
        predictor = Predictor(plan.spec, params | {"mention_projection": scale * params["mention_projection"]}, "auto")
        return [one.confidence for one in predictor.predict("被告人王某盗窃，李某销赃。", ["王某", "李某"]).defendants]

    assert all(told != untold for told, untold in zip(confidences(1), confidences(0), strict=True))
