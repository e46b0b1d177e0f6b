"""Real processes are signalled, killed and starved of disk, and must end exactly as an unbroken run does."""

import json
import resource
import shutil
import signal
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrn_jax import config_files, train
from hrn_jax.config import Data
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.formats.serial import write_cases
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.linear.family import LinearSpec
from hrn_jax.storage import checkpoints
from hrn_jax.storage.checkpoints import CheckpointWriter, saved_steps
from hrn_jax.storage.lease import lock_workdir
from hrn_jax.storage.log_file import read_log
from hrn_jax.storage.run_cases import load_splits
from hrn_jax.storage.workdir import Workdir
from hrn_jax.training import validation
from hrn_jax.training.logs import Logs
from tests.runs import (
    SAMPLES,
    TINY,
    assert_same_run,
    finish,
    latest,
    metrics,
    run,
    snapshot,
    started,
    training,
    wait_until,
)


def train_here(workdir, *settings):
    return train.main(training(workdir, *settings)[1:])


def unfinished_copy(trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "moved")
    record = json.loads((workdir / "run.json").read_bytes())
    (workdir / "run.json").write_text(json.dumps(record | {"finished": False}))
    return workdir


def test_ctrl_c_saves_and_exits_and_the_run_resumes_exactly(trained, tmp_path):
    """test_clusters.py sends SIGTERM."""
    with started(*training(tmp_path, "train.save_every=1000")) as process:
        wait_until(lambda: len(metrics(tmp_path)) >= 9, process)
        process.send_signal(signal.SIGINT)
        assert "Run the same command" in finish(process, train.STOPPED).stderr
    assert 9 <= latest(tmp_path)[0] == len(metrics(tmp_path)) < 24
    train_here(tmp_path)
    assert_same_run(tmp_path, trained)


def test_kills_during_saves_and_validation_lose_nothing(trained, tmp_path):
    moments = (
        lambda: any(tmp_path.glob("best/*tmp*")) or any(tmp_path.glob("best/*")),
        lambda: len(metrics(tmp_path)) >= 15 and any(tmp_path.glob("checkpoints/*tmp*")),
    )
    for moment in moments:
        with started(*training(tmp_path)) as process:
            wait_until(moment, process)
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9')
    train_here(tmp_path)
    assert_same_run(tmp_path, trained)
    assert [path.name for path in tmp_path.glob("*/*tmp*")] == []


def test_steps_go_on_while_the_prior_is_fitted_and_no_checkpoint_comes_before_it(tmp_path, monkeypatch):
    fit, trained, at_checkpoint, fitted = LinearSpec.fit, Logs.trained, threading.Event(), {}

    def note_step(logs, step, update):
        trained(logs, step, update)
        if step == 5:  # The first that is saved.
            at_checkpoint.set()

    def late_fit(spec, corpus):
        assert at_checkpoint.wait(60)
        params, losses = fit(spec, corpus)
        assert saved_steps(Workdir(tmp_path).checkpoints) == []
        fitted.update(params)
        return params, losses

    monkeypatch.setattr(Logs, "trained", note_step)
    monkeypatch.setattr(LinearSpec, "fit", late_fit)
    write_cases(cases := tmp_path / "cases.jsonl", synthetic_cases(30, "prior"))
    prior = "chain.decision=probability", "chain.ngram_weight=0.9", "model.prior=linear"
    train_here(tmp_path, *prior, f"data.train={cases}", "data.valid=none", "train.max_steps=6")
    model = SavedModel.open(tmp_path)
    np.testing.assert_equal(jax.device_get(model.spec.prior_params(model.params)), fitted)
    assert model.familiarity


def test_the_clock_saves_too(tmp_path):
    parts = {"weights": {"head": jnp.ones(2)}}
    for minutes, is_due in ((1e-9, True), (10, False)):
        with CheckpointWriter(Path(tmp_path / str(minutes)), keep=2, steps=1000, minutes=minutes) as writer:
            writer.save(1, parts, {})
            writer.wait()
            assert (writer.is_due(2), writer.is_due(1000)) == (is_due, True)


def test_a_failed_write_ends_the_run_and_leaves_the_last_checkpoint(trained, tmp_path):
    workdir = unfinished_copy(trained, tmp_path)
    before = snapshot(workdir / "checkpoints")
    with started(*training(workdir, "train.max_steps=40")) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))  # Room for logs, but not for arrays.
        assert "Could not write the checkpoint of step 25" in finish(process, status=1).stderr
    assert before.items() <= snapshot(workdir / "checkpoints").items()
    assert latest(workdir)[0] == 24 and not (workdir / "weights.safetensors").exists()


@pytest.mark.parametrize("damage", ["cut short", "one byte changed"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(trained, tmp_path, logged, damage):
    workdir = unfinished_copy(trained, tmp_path)
    largest = max((path for path in (workdir / "checkpoints/24/weights").rglob("d/*")), key=lambda p: p.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data[:100] if damage == "cut short" else data)
    train_here(workdir)
    assert "checkpoints/24 is damaged" in logged()
    assert len(list(workdir.glob("checkpoints/unread-24-*/weights"))) == 1
    assert_same_run(workdir, trained)


def test_best_weights_that_could_not_be_read_are_kept_and_stay_the_ones_to_beat(trained, tmp_path, monkeypatch):
    workdir = unfinished_copy(trained, tmp_path)
    before, restore = snapshot(workdir / "best"), checkpoints._restore

    def failing(folder, step, shapes):
        if folder.name == "best":
            raise OSError("Input/output error")
        return restore(folder, step, shapes)

    monkeypatch.setattr(checkpoints, "_restore", failing)
    for steps, score in ((25, -1.0), (26, 99.0)):
        monkeypatch.setattr(validation, "selection_score", lambda _, score=score: score)
        train_here(workdir, f"train.max_steps={steps}")
        assert before.items() <= snapshot(workdir / "best").items()
        assert (steps in saved_steps(Path(workdir / "best"))) == (score > 0)
        assert not (workdir / "training.json").exists()  # A plain copy of the latest weights would hide the best.


@pytest.mark.parametrize("finished", [True, False])
def test_a_run_whose_checkpoints_were_deleted_keeps_its_results(trained, tmp_path, finished, capsys):
    workdir = shutil.copytree(trained, tmp_path / "moved") if finished else unfinished_copy(trained, tmp_path)
    shutil.rmtree(workdir / "checkpoints")
    before = snapshot(workdir)
    if finished:
        assert train_here(workdir) == 0 and "charges" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"is gone or empty.*Nothing was changed.*model\.pretrained"):
        train_here(workdir, "train.max_steps=30")
    assert snapshot(workdir) == before


def test_a_shortened_run_ends_with_scores(trained, tmp_path, capsys):
    workdir = unfinished_copy(trained, tmp_path)
    (workdir / "eval-test.json").unlink()
    assert train_here(workdir, "train.max_steps=5") == 0
    assert "charges" in capsys.readouterr().out
    assert (workdir / "eval-test.json").read_bytes() == (trained / "eval-test.json").read_bytes()
    assert_same_run(workdir, trained)


def test_patience_ends_a_run_until_it_is_raised(tmp_path, monkeypatch, logged):
    scores = iter([0.5, 0.7, 0.6, 0.7, 0.1])
    monkeypatch.setattr(validation, "selection_score", lambda _: next(scores))
    for patience, validations in ((2, 4), (2, 4), (3, 5)):
        train_here(tmp_path, "train.max_steps=200", f"train.patience={patience}")
        steps = [line["step"] for line in read_log(tmp_path / "validation.jsonl")]
        assert (len(steps), latest(tmp_path)[0], latest(tmp_path, "best")[0]) == (validations, steps[-1], steps[1])
    assert logged().count("Stopping early") == 2 and (tmp_path / "eval-test.json").exists()


@pytest.mark.parametrize("name", ["model.json", "run.json", "metrics.jsonl", "spiece.model"])
@pytest.mark.parametrize("content", [b"\xff{\n", b"[]\n", b'{"format_version": 2}\n'])
def test_a_damaged_file_is_named_with_a_remedy(trained, tmp_path, name, content):
    workdir = unfinished_copy(trained, tmp_path)
    (workdir / name).write_bytes(content)
    with pytest.raises(UserError, match=rf"{name}.* damaged.*(Restore|Delete)"):
        train_here(workdir)


def test_a_non_finite_loss_stops_the_run_and_keeps_good_checkpoints(tmp_path):
    with pytest.raises(UserError, match=r"not finite at step \d") as stop:
        train_here(tmp_path, "train.learning_rate=1e30", "train.save_every=1")
    step, weights = latest(tmp_path)
    assert f"at step {step + 1}" in str(stop.value)
    assert all(jnp.isfinite(array).all() for array in weights.values())


def test_non_finite_weights_are_never_saved(tmp_path):
    with CheckpointWriter(Path(tmp_path), keep=1) as writer:
        writer.save(1, {"weights": {"head": jnp.ones(2)}}, {})
        with pytest.raises(UserError, match="not finite at step 2"):
            writer.save(2, {"weights": {"head": jnp.array([1, jnp.inf])}}, {})
    assert saved_steps(Path(tmp_path)) == [1]


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("model.scratch.width=32", "model.scratch.width: was 16, now 32"),
        ("model.scratch.pieces=800", "model.scratch.pieces: was 700, now 800"),
        ("seed=1", "seed: was 0, now 1"),
        (
            f"data.train={SAMPLES / 'multiljp.jsonl'}",
            "contents of data.train: was ",
        ),
    ],
)
def test_another_run_is_refused_with_the_difference(trained, tmp_path, setting, shown):
    workdir = unfinished_copy(trained, tmp_path)
    before = snapshot(workdir)
    with pytest.raises(UserError, match=shown):
        train_here(workdir, setting)
    assert snapshot(workdir) == before


@pytest.fixture
def changed_release(tmp_path, monkeypatch):
    """The shipped `demo`, which the tiny config starts from, now has another rate and other tasks."""
    shipped = shutil.copytree(config_files.SHIPPED, tmp_path / "configs")
    with (shipped / "demo.py").open("a") as file:
        file.write("    config.train.learning_rate = 0.123\n    config.chain.drop('backward')\n")
    monkeypatch.setattr(config_files, "SHIPPED", shipped)


def test_a_run_resumes_with_its_own_settings_after_the_shipped_ones_change(trained, tmp_path, changed_release, logged):
    workdir = unfinished_copy(trained, tmp_path)
    shutil.rmtree(workdir / "checkpoints/24")
    train_here(workdir)
    assert "keeps the values that it started with for chain.tasks, train.learning_rate." in logged()
    assert_same_run(workdir, trained)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("config.train.validate_every = 32,", "config.train.validate_every = 16,", "batch_size: was 32, now 16"),
        ("config.train.dropout = config.train.token_dropout = 0.1", "pass", r"train\.\w*dropout: was 0.1, now"),
        ('BASE = "demo"', 'BASE = "base"', "train.learning_rate: was"),
    ],
    ids=["a value is changed", "a line is removed", "another shipped config"],
)
def test_a_change_to_the_users_own_file_is_refused(trained, tmp_path, changed_release, old, new, shown):
    workdir, text = unfinished_copy(trained, tmp_path), Path(TINY).read_text()
    (tmp_path / "tiny.py").write_text(text.replace(old, new))
    with pytest.raises(UserError, match=shown):
        train.main(training(workdir, "data.dataset=synthetic", config=tmp_path / "tiny.py")[1:])


def test_a_run_keeps_the_validation_cases_that_it_stored(tmp_path):
    write_cases(tmp_path / "cases.jsonl", cases := list(synthetic_cases(100, "train")))
    data, workdir = Data(train=str(tmp_path / "cases.jsonl")), Workdir(tmp_path / "run")
    assert [case.id for case in load_splits(data).valid] != [case.id for case in cases[:3]]
    write_cases(workdir.cases("valid"), cases[:3])
    splits = load_splits(data, workdir)
    assert [case.id for case in (*splits.valid, *splits.train)] == [case.id for case in cases]


def test_a_finished_run_is_left_alone_even_with_other_logging(trained, tmp_path, logged):
    workdir = shutil.copytree(trained, tmp_path / "moved")
    before = snapshot(workdir)
    assert train_here(workdir, "train.log_every=7") == 0
    assert "has finished" in logged()
    assert snapshot(workdir) == before


def test_a_second_train_on_a_directory_in_use_is_refused(tmp_path):
    with lock_workdir(tmp_path):
        assert "Another `train` is using" in run(*training(tmp_path), status=1).stderr


def test_another_programs_checkpoints_are_not_touched(tmp_path):
    (tmp_path / "checkpoints/100").mkdir(parents=True)
    with pytest.raises(UserError, match="is not a work directory"):
        train_here(tmp_path)
