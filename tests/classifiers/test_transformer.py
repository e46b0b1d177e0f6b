"""The `bert` and `lawformer` baselines, from their shipped configs on tiny random encoders."""

import json
import shutil

import jax
import numpy as np
import pytest

from hrn_jax.errors import UserError
from hrn_jax.formats.readers import make_case
from hrn_jax.models.classifiers.examples import row_for, stack_rows, tokenize_case
from hrn_jax.models.families import load_spec, make_learner, save_spec
from hrn_jax.nn.bert import Bert
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.params import assemble
from hrn_jax.pretrained.loader import open_pretrained
from tests.runs import tiny_plan
from tests.tiny_bert import PIECES, write_tiny_bert

# Only the order of the mentions tells who did what, and the Chinese vocabulary has neither A nor B.
FACTS = {
    "被告A盗窃，被告B诈骗。": {"被告A": "盗窃罪", "被告B": "诈骗罪"},
    "被告A诈骗，被告B盗窃。": {"被告A": "诈骗罪", "被告B": "盗窃罪"},
}


def plan_for(family, folder, *settings, **sizes):
    source = write_tiny_bert(folder / "source", **({"longformer": family == "lawformer"} | sizes))
    with open(folder / "cases.jsonl", "w", encoding="utf-8") as file:
        for fact, charges in FACTS.items():
            defendants = [{"name": name, "charges": [charge]} for name, charge in charges.items()]
            print(json.dumps({"id": fact, "fact": fact, "defendants": defendants}), file=file)
    return tiny_plan(f"data.train={folder}/cases.jsonl", f"model.pretrained={source}", *settings, config=family)


def rows_by_name(spec, fact, names):
    vocabulary = spec.architecture.vocabulary
    tokens, named = tokenize_case(make_case(fact, names), vocabulary)
    return {names[index]: row_for(tokens, rank, vocabulary.special, 512) for rank, index in enumerate(named)}


def test_a_row_is_framed_marked_and_free_of_names_and_of_the_files_order(tmp_path):
    spec, (asked, _, second) = plan_for("bert", tmp_path).spec, range(len(PIECES), len(PIECES) + 3)
    rows = rows_by_name(spec, "王某偷[SEP]，李某看", ["王某", "李某"])
    cls, sep = PIECES.index("[CLS]"), PIECES.index("[SEP]")
    text = [PIECES.index(piece) for piece in ["偷", "[", "[UNK]", "]", "，"]]
    assert list(rows["王某"].input_ids) == [cls, asked, sep, asked, *text, second, PIECES.index("看"), sep]
    renamed = rows_by_name(spec, "被告B偷[SEP]，被告A看", ["被告A", "被告B"])
    np.testing.assert_equal([renamed["被告B"], renamed["被告A"]], [rows["王某"], rows["李某"]])


@pytest.mark.parametrize("family", ["bert", "lawformer"])
def test_it_learns_to_tell_co_defendants_apart_and_then_needs_no_source(family, tmp_path):
    settings = ["train.max_steps=150", "train.batch_size=4", "train.learning_rate=3e-3", "train.dropout=0"]
    plan = plan_for(family, tmp_path, *settings)
    state = plan.learner.first_state()
    save_spec(plan.spec, tmp_path / "model")
    shutil.rmtree(tmp_path / "source")
    spec = load_spec(tmp_path / "model")
    *_, last = make_learner(plan.config, plan.splits, "files", spec).updates(0, state)
    cases = [make_case(fact, list(charges)) for fact, charges in FACTS.items()]
    predictions = spec.bind(last.state["weights"], "auto").predict(cases, explain=True)
    found = [{one.name: one.judgment.charges[0] for one in prediction.defendants} for prediction in predictions]
    assert found == list(FACTS.values())


def test_the_heads_read_the_first_state_of_the_pretrained_layers(tmp_path):
    learner, source = plan_for("bert", tmp_path, "model.encoder_layers=1").learner, str(tmp_path / "source")
    params = learner.first_params()
    assert jax.tree.map(np.shape, params) == jax.tree.map(lambda leaf: leaf.shape, learner.spec.param_shapes())
    [row] = rows_by_name(learner.spec, "王某盗窃", ["王某"]).values()
    inputs = stack_rows([row._replace(input_ids=np.minimum(row.input_ids, len(PIECES) - 1))], 1, 16)
    logits = learner.spec.network(params, Execution())(inputs, None, no_dropout()).logits["charges"]
    opened = open_pretrained(source, 1)
    pretrained = assemble(opened.read_weights(), Bert, opened.config, Execution())
    first = pretrained(inputs.input_ids, inputs.lengths, no_dropout())[:, 0]
    np.testing.assert_allclose(logits, first @ params["outputs.charges.kernel"], atol=1e-5)
    assert len(np.unique(params["bert.word_embeddings.embedding"][len(PIECES) :], axis=0)) == 17


def test_a_model_with_fewer_positions_reads_less(tmp_path, logged):
    learner = plan_for("bert", tmp_path, max_position_embeddings=40).learner
    model = learner.spec.bind(learner.first_params(), "auto")
    [prediction] = model.predict([make_case("王某" + "偷" * 71, ["王某"])], explain=False)
    assert prediction.fact_read == 0.5
    assert "positions for only 40 tokens" in logged()


def test_missing_weights_show_while_planning(tmp_path):
    plan = plan_for("bert", tmp_path)
    (tmp_path / "source/model.safetensors").unlink()
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        make_learner(plan.config, plan.splits, "files", None)


@pytest.mark.parametrize(("family", "other"), [("bert", "lawformer"), ("lawformer", "bert")])
def test_a_baseline_cannot_bear_the_others_name(family, other, tmp_path):
    with pytest.raises(UserError, match=f"takes the config `{other}`"):
        plan_for(family, tmp_path, longformer=other == "lawformer")
