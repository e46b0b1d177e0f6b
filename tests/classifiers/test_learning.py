"""The shared objective and predictor, through the seam."""

import dataclasses

import jax
import numpy as np
import pytest

from hrn_jax.cases.case import Defendant, Judgment
from hrn_jax.config import Config
from hrn_jax.datasets.corpus import prepare_corpus
from hrn_jax.datasets.splits import Splits
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.entries import Entry
from hrn_jax.formats.readers import make_case
from hrn_jax.hardware.sharding import make_mesh, replicate_locally
from hrn_jax.models.families import load_spec, make_learner, save_spec
from hrn_jax.models.step import Placement
from tests.classifiers.law_files import write_law

CASES = list(synthetic_cases(12, "classifiers"))


def learner_for(family, folder, kinds=("articles", "charges", "term"), **train):
    """The first defendant of each case lacks a term."""

    def keep(index, defendant):
        kept = {kind: getattr(defendant.judgment, kind) for kind in kinds if index or kind != "term"}
        return Defendant(defendant.name, Judgment(**kept))

    cases = [dataclasses.replace(case, defendants=tuple(map(keep, range(9), case.defendants))) for case in CASES]
    corpus = prepare_corpus("cases", kinds, "cases.jsonl", lambda: (Entry(1, case) for case in cases))
    config = Config()
    config.model.family, sizes = family, config.model.classifier
    sizes.max_tokens, sizes.min_word_count, sizes.embedding_size, sizes.hidden_size = 128, 1, 4, 8
    config.data.statutes, config.data.charge_definitions = write_law(folder)
    config.train = dataclasses.replace(config.train, batch_size=7, dropout=0.3, token_dropout=0.2, **train)
    return make_learner(config, Splits(corpus, None, None, is_multiljp=False), "files", None)


def random_params(spec):
    random = np.random.default_rng(0)
    return {name: np.float32(random.normal(0, 0.3, leaf.shape)) for name, leaf in spec.param_shapes().items()}


def test_the_gradient_does_not_depend_on_how_a_batch_is_split(tmp_path):
    def sums(devices, micro_batch_tokens):
        learner = learner_for("ladan", tmp_path, micro_batch_tokens=micro_batch_tokens)
        objective = next(iter(learner.objectives(jax.devices()[0], devices)))
        accumulate, params = jax.jit(objective.accumulate), random_params(learner.spec)
        shares = [objective.local_batch(2, Placement(1, process, devices)).arrays for process in range(devices)]
        return objective, jax.tree.map(lambda *parts: sum(parts), *(accumulate(params, share) for share in shares))

    (_, whole), (objective, split) = sums(1, None), sums(2, 128)
    assert objective.micro_batches == 4 and len(objective.lengths) > 1
    assert whole.divisor == whole.task_counts[0] == 7 > whole.task_counts[2]
    assert all(np.any(gradient) for gradient in whole.gradient.values())
    for found, expected in zip(jax.tree.leaves(split), jax.tree.leaves(whole), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("family", ["topjudge", "mpbfn", "ladan", "neurjudge"])
@pytest.mark.parametrize("kinds", [("charges",), ("articles", "term")])
def test_a_model_keeps_what_applies(family, kinds, tmp_path, logged):
    learner = learner_for(family, tmp_path, kinds)
    objective = next(iter(learner.objectives(jax.devices()[0], 1)))
    sums = jax.eval_shape(objective.accumulate, learner.spec.param_shapes(), objective.largest_batch(1))
    assert learner.spec.kinds == kinds and sums.task_losses.shape == (len(kinds),)
    assert f"{family} keeps its parts for {' and '.join(kinds)} only" in logged()


@pytest.mark.parametrize("family", ["mamd", "neurjudge"])
def test_a_corpus_that_a_model_cannot_use_is_refused(family, tmp_path):
    with pytest.raises(UserError, match=rf"{family} .*cases\.jsonl has n"):
        learner_for(family, tmp_path, ("term",))


def test_a_stored_spec_predicts_alike_without_the_law_files(tmp_path):
    spec = learner_for("neurjudge", tmp_path).spec
    save_spec(spec, tmp_path / "model")
    for path in write_law(tmp_path):
        (tmp_path / path).unlink()
    loaded, params = load_spec(tmp_path / "model"), random_params(spec)
    long = make_case("王某盗窃财物。" * 40 + "李某望风。" + "其余的事。" * 40, ["李某", "赵某", "王某"])
    [alone] = spec.bind(params, "float32").predict([long], explain=True)
    *_, among = loaded.bind(params, "float32").predict([*CASES, long], explain=True)
    assert alone == among

    late, unnamed, _ = alone.defendants
    assert unnamed.no_judgment and unnamed.judgment == Judgment()
    assert alone.fact_read < 1 and alone.unread[-1][1] == len(long.fact)
    assert any(long.fact[slice(*span)] == "李某望风。" for span, _ in late.attention)
    best = {kind: ranked[0] for kind, ranked in late.alternatives.items()}
    assert (late.judgment.charges, late.judgment.term.term_class) == (best["charges"].answer, best["term"].answer)
    assert late.confidence == pytest.approx(np.prod([one.probability for one in best.values()]))
    assert len(late.alternatives["term"]) == 11


def test_prediction_compiles_nothing_after_its_programs_were_compiled_from_shapes(tmp_path, caplog):
    spec = learner_for("ladan", tmp_path).spec
    params = replicate_locally(random_params(spec), make_mesh(jax.local_devices()))
    with jax.log_compiles():
        assert spec.compile_prediction("float32") > 0
        assert "Finished XLA compilation of jit(score)" in caplog.text
        caplog.clear()
        spec.bind(params, "float32").predict(CASES, explain=True)
    assert not [record.getMessage() for record in caplog.records if "XLA compilation" in record.getMessage()]
