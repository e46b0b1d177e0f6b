"""The step's loss and gradient against a plain reference, its optimizer against optax's, and its lowering."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AbstractMesh

from hrn_jax.cases.case import Case, Defendant, Relationship
from hrn_jax.chain.shapes import every_shape
from hrn_jax.config import Train
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.formats.serial import write_cases
from hrn_jax.hardware.devices import memory_needed
from hrn_jax.hardware.sharding import AXIS, make_mesh
from hrn_jax.models.gradient import USABLE_SHARE, compile_to_fit
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.predict import ChainRunner
from hrn_jax.models.hrn.programs import CompileConfig
from hrn_jax.models.step import Placement, rates_at
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.execution import Execution
from tests.runs import SAMPLES, random_weights, tiny_plan

MESH = make_mesh(jax.devices())


def gradient_of(plan, step):
    batch = step.objective.local_batch(1, Placement()).arrays
    return jax.jit(step.gradient)(random_weights(plan.spec.backbone), batch, {})


def steps_for(plan, mesh=MESH, kernel="tiled", dtype="float32"):
    for step in plan.learner.candidate_steps(jax.devices()[0], mesh):
        execution = dataclasses.replace(step.objective.execution, kernel=kernel, dtype=dtype)
        yield dataclasses.replace(step, objective=dataclasses.replace(step.objective, execution=execution))


def examples_of(plan):
    return Examples(plan.splits.train, plan.spec.prompt_builder)


def reference(plan):
    """The paper's formula on one question a row: nothing packed, shared, sorted or accumulated."""
    spec, chain, rows = plan.spec, plan.spec.chain, []
    for index, numbers in plan.learner.sampler.readings(1):
        fact, placeholders, questions = examples_of(plan)[index]
        for question in (questions[number] for number in numbers):
            (reading,) = spec.reader.read(fact, placeholders, [question])
            paragraphs, lengths = (
                np.zeros((chain.paragraphs, chain.paragraph_tokens), int),
                np.zeros(chain.paragraphs, int),
            )
            reading.write_into(paragraphs, lengths)
            prompt, answer, unknown = reading.questions[0].prompt, question.answer, spec.tokenizer.missing_label_id
            counted = [0] * len(prompt) + [unknown not in answer[max(i - 1, 0) : i + 1] for i in range(len(answer))]
            tokens, counted = (np.pad(x, (0, 96 - len(x))) for x in ([0, *prompt, *answer], [0, *counted]))
            rows.append((paragraphs, lengths, tokens, counted, chain.tasks[question.task].weight, question.subject))
    paragraphs, lengths, tokens, counted, task_weights, subjects = map(jnp.array, zip(*rows, strict=True))

    def loss(weights):
        model = spec.backbone.network(weights, Execution())
        memory, ones = model.encode(paragraphs, lengths, no_dropout()), jnp.ones_like(tokens)
        scores = jax.nn.log_softmax(model.score(memory, tokens, ones, subjects[:, None] * ones, no_dropout()))
        picked = (scores[:, :-1] * (tokens[:, 1:, None] == spec.head_tokens)).sum(axis=-1)
        return -(task_weights[:, None] * counted[:, 1:] * picked).sum() / counted.sum()

    return jax.jit(jax.value_and_grad(loss))(random_weights(spec.backbone))


def assert_same_gradient(found, expected):
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, atol=1e-4 * np.abs(array).max(), rtol=0, err_msg=name)


@pytest.mark.parametrize("reading", ["once", "per_question"])
def test_the_loss_and_gradient_are_the_papers(tmp_path, reading):
    with_a_gap = tmp_path / "cases.jsonl"
    with_a_gap.write_text((SAMPLES / "multiljp.jsonl").read_text("utf-8").replace("拘役五个月，", ""), "utf-8")
    settings = [
        f"data.train={with_a_gap}",
        f"chain.reading={reading}",
        "chain.paragraphs=3",
        "chain.paragraph_tokens=48",
    ]
    plan = tiny_plan(*settings, "train.dropout=0", "train.token_dropout=0", "train.micro_batch_tokens=300")
    assert any(plan.spec.tokenizer.missing_label_id in question.answer for question in examples_of(plan)[0].questions)
    gradient, losses = gradient_of(plan, next(steps_for(plan)))
    expected_loss, expected_gradient = reference(plan)
    assert float(losses.total) == pytest.approx(float(expected_loss), rel=1e-5)
    assert_same_gradient(gradient, expected_gradient)


def test_the_gradient_does_not_depend_on_micro_batches_shapes_or_rematerialization():
    plan = tiny_plan("chain.paragraphs=4", "chain.paragraph_tokens=64", "train.batch_size=64")
    largest, *_, smallest = steps_for(plan)
    assert len(smallest.objective.batches.buckets[0].micro_batches) > 1 and smallest.objective.execution.rematerialize
    usual, *others = largest.objective.batches.buckets
    one_shape = ((usual.micro_batches[0][0], usual.max_readings),)
    together = dataclasses.replace(usual, micro_batches=one_shape, rows=2 * usual.rows, rows_per_decoder_call=2)
    batches = dataclasses.replace(largest.objective.batches, buckets=(together, *others))
    whole = dataclasses.replace(largest, objective=dataclasses.replace(largest.objective, batches=batches))
    assert_same_gradient(gradient_of(plan, smallest)[0], gradient_of(plan, whole)[0])


@pytest.mark.parametrize("reading", ["once", "per_question"])
def test_only_an_outlier_gets_long_rows_and_its_gradient_is_the_papers(tmp_path, reading):
    cases = list(synthetic_cases(30, "outlier"))
    names = [f"李某{number}" for number in range(1, 7)]
    everyone = tuple(Defendant(name, cases[0].defendants[0].judgment) for name in names)
    pairs = tuple(itertools.starmap(Relationship, itertools.combinations(names, 2)))
    write_cases(tmp_path / "a.jsonl", cases)
    write_cases(tmp_path / "b.jsonl", [*cases, Case("gang", "、".join(names) + "窃取电缆。", everyone, pairs)])
    settings = f"chain.reading={reading}", "train.dropout=0", "train.token_dropout=0", "train.batch_size=400"
    without, plan = (tiny_plan(f"data.train={tmp_path}/{name}.jsonl", *settings) for name in "ab")
    step = next(steps_for(plan))
    usual, *_, longest = step.objective.batches.buckets
    assert usual.row_tokens <= 2 * next(steps_for(without)).objective.batches.buckets[0].row_tokens
    assert usual.row_tokens < 4 * len(pairs) <= longest.row_tokens
    assert (usual.rows == 1) == (reading == "per_question")
    assert_same_gradient(gradient_of(plan, step)[0], reference(plan)[1])


class FakeTpu:
    platform = "tpu"

    def memory_stats(self):
        return {"bytes_limit": 2**34}


class FakeTpuStep:
    """Its compiler refuses a program that does not fit, as a TPU's does."""

    def __init__(self, error):
        self.error = error

    def trace(self, shapes):
        raise jax.errors.JaxRuntimeError(self.error)


def test_a_step_that_a_compiler_refuses_gives_way_to_a_smaller_one():
    plan = tiny_plan()
    step, shapes, too_large = next(steps_for(plan)), plan.learner.state_shapes(), FakeTpuStep("RESOURCE_EXHAUSTED: HBM")
    assert compile_to_fit([too_large, step], shapes, 2**40)[0] is step
    with pytest.raises(UserError, match=r"more memory than the compiler can allocate.*chain\.paragraphs"):
        compile_to_fit([too_large], shapes, 2**40)
    with pytest.raises(jax.errors.JaxRuntimeError, match="INTERNAL"):
        compile_to_fit([FakeTpuStep("INTERNAL"), step], shapes, 2**40)


def test_a_small_device_gets_smaller_micro_batches_or_a_message():
    plan = tiny_plan()
    largest, *_, smallest = steps_for(plan)
    shapes = plan.learner.state_shapes()
    needed = memory_needed(compile_to_fit([largest], shapes, 2**40)[1])
    assert compile_to_fit([largest, smallest], shapes, int(needed / USABLE_SHARE) - 9)[0] == smallest
    with pytest.raises(UserError, match=r"needs .* GiB.*chain\.paragraphs"):
        compile_to_fit([smallest], shapes, 1000)


def test_updates_are_optax_adamw_with_clipping_warm_up_and_linear_decay():
    settings, random = Train(learning_rate=0.1, warmup_share=0.2, weight_decay=0.3), np.random.default_rng(0)
    weights = {"embedding": jnp.ones(3), "encoder.norm.scale": jnp.ones(3), "encoder.layers.attention.key": jnp.ones(3)}
    schedule = optax.join_schedules([optax.linear_schedule(0, 0.1, 2), optax.linear_schedule(0.1, 0, 9)], [2])
    decayed = {name: "norm" not in name for name in weights}
    theirs = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(lambda n: schedule(n + 1), weight_decay=0.3, mask=decayed)
    )
    ours = tiny_plan("train.weight_decay=0.3").learner.optimizer
    state, their_state = ours.start(weights), theirs.init(weights)
    for step in range(1, 11):
        gradient = {name: jnp.array(random.normal(0, step / 10, 3)) for name in weights}
        state = ours.update(state, gradient, rates_at(step, 10, settings))
        updates, their_state = theirs.update(gradient, their_state, weights)
        weights = optax.apply_updates(weights, updates)
    assert_same_gradient(state["weights"], weights)


@pytest.mark.parametrize(("devices", "reading"), [(8, "per_question"), (64, "once")])
def test_the_train_and_decode_steps_lower_for_tpu_slices(devices, reading):
    plan = tiny_plan(f"chain.reading={reading}", "model.scratch.width=128", "train.batch_size=100")
    mesh, execution = AbstractMesh((devices,), (AXIS,), MESH.axis_types), Execution(dtype="bfloat16")
    step = next(steps_for(plan, mesh, "plain", "bfloat16"))
    assert AXIS in plan.learner.state_shapes(mesh)["mean"]["embedding"].sharding.spec
    runner = ChainRunner(plan.spec, CompileConfig(plan.spec.backbone, execution, mesh), FakeTpu())
    train, _, encoder, _, decoder = (
        traced.lower(lowering_platforms=("tpu",)).as_text()
        for traced in (step.trace(plan.learner.state_shapes(mesh)), *itertools.islice(runner.trace_all(), 4))
    )
    assert "reduce_scatter" in train
    assert all(f"num_partitions = {devices}" in text and "bf16" in text for text in (train, encoder, decoder))


@pytest.mark.parametrize(("config", "paragraphs"), [("per_question", 3), ("once", 16)])
def test_an_accelerator_predicts_in_four_shapes_that_hold_every_reading(config, paragraphs):
    spec = tiny_plan(f"chain.reading={config}", f"chain.paragraphs={paragraphs}", "chain.paragraph_tokens=768").spec
    sizes = ChainRunner(spec, CompileConfig(spec.backbone, Execution(), MESH), FakeTpu()).batch_sizes
    assert sum(map(len, sizes.values())) == 4
    assert all(any(shape.holds(needed) for shape in sizes) for needed in every_shape(spec.chain))
