"""Several devices, several processes on loopback, and a bucket, each against one process on one device."""

import json
import shutil
import signal

import numpy as np

from benchmarks import random_model
from hrn_jax import predict, train
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.formats.serial import write_cases
from tests.bucket import fake_bucket
from tests.runs import SAMPLES, finish, latest, losses, metrics, run, training, two_processes, wait_until


def labels(text):
    """A prediction file without its confidences, whose last digits depend on the order of sums."""
    return [json.loads(line, object_hook=lambda one: one | {"confidence": 0}) for line in text.splitlines()]


def assert_close(found, expected, *, share):
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, atol=share * np.abs(array).max(), rtol=0, err_msg=name)


def test_eight_devices_give_one_devices_gradient_and_their_checkpoint_resumes_on_one(tmp_path):
    wide = "model.scratch.width=128", "train.batch_size=29"  # Arrays large enough to split, and an uneven batch.
    wide += ("model.precision=float32",)  # In bfloat16, a micro-batch's size decides which products are rounded.
    run(*training(tmp_path / "8", *wide, "train.max_steps=1"), env={"JAX_NUM_CPU_DEVICES": "8"})
    train.main(training(tmp_path / "1", *wide, "train.max_steps=1")[1:])
    (_, found), (_, expected) = (latest(tmp_path / count, part="mean") for count in "81")  # A tenth of the gradient.
    assert np.count_nonzero(expected["embedding"])
    assert_close(found, expected, share=1e-4)
    for count in "81":
        train.main(training(tmp_path / count, *wide, "train.max_steps=3")[1:])
    np.testing.assert_allclose(losses(tmp_path / "8"), losses(tmp_path / "1"), rtol=1e-3)


def test_two_processes_stop_together_and_one_finishes_their_run(trained, tmp_path):
    with two_processes(*training(tmp_path), devices=2) as (first, second):
        wait_until(lambda: len(metrics(tmp_path)) >= 9, first)
        second.send_signal(signal.SIGTERM)
        finish(first, train.STOPPED)
        assert "step" not in finish(second, train.STOPPED).stderr.replace("after this step", "")
    assert 9 <= latest(tmp_path)[0] == len(metrics(tmp_path)) < 24
    train.main(training(tmp_path)[1:])
    np.testing.assert_allclose(losses(tmp_path), losses(trained), rtol=2e-3)


def like_base(monkeypatch):
    """Settings with what `base` has: a reading for each question, and a pretrained embedding that is mostly frozen."""
    cases = str(SAMPLES / "multiljp.jsonl")
    sizes = {"d_model": 16, "d_ff": 24, "num_heads": 2, "d_kv": 8, "num_layers": 1, "num_decoder_layers": 1}
    monkeypatch.setitem(random_model.SIZES, "tiny", sizes | {"vocab_size": 7000})
    return [
        f"model.pretrained={random_model.random_model('tiny', cases)}",
        f"data.train={cases}",
        f"data.valid={cases}",
        "chain.reading=per_question",
        "train.batch_size=7",
        "train.max_steps=4",
        "train.save_every=2",
        "train.validate_every=100",
        "train.weight_decay=0.5",
    ]


def test_two_unequal_processes_train_like_base_and_agree_on_a_failed_restore(tmp_path, monkeypatch):
    alone, together, resumed = (tmp_path / name for name in ("alone", "together", "resumed"))
    settings = like_base(monkeypatch)
    train.main(training(alone, *settings)[1:])
    assert (alone / "frozen").exists() and (alone / "embedding_rows.npy").exists()
    shutil.copytree(alone, resumed)
    (resumed / "run.json").write_text(json.dumps(json.loads((alone / "run.json").read_bytes()) | {"finished": False}))

    write_cases(tmp_path / "one.jsonl", cases := list(synthetic_cases(1, "cluster")))  # So one process gets none.
    commands = [training(workdir, *settings) for workdir in (together, resumed)]
    commands.append(["eval", f"--model={together}", f"--cases={tmp_path}/one.jsonl", f"--json={tmp_path}/scores.json"])
    with two_processes("tests.training.unequal_processes", json.dumps(commands), devices=2) as (first, second):
        output = finish(first)
        assert finish(second).stdout == ""
    assert "checkpoints/4 is damaged or cannot be read, and was skipped: in process 1: Input/output" in output.stderr
    assert "Resuming after step 2" in output.stderr and "charges" in output.stdout
    for workdir in (together, resumed):
        np.testing.assert_allclose(losses(workdir), losses(alone), rtol=1e-4)
        assert_close(latest(workdir, part="mean")[1], latest(alone, part="mean")[1], share=1e-2)
        # There are fewer cases than devices.
        assert len((workdir / "predictions-valid.jsonl").read_bytes().splitlines()) == 3
    assert json.loads((tmp_path / "scores.json").read_bytes())["charges"]["defendants"] == len(cases[0].defendants)


def test_two_processes_judge_each_defendant_once(trained, tmp_path, capsys):
    write_cases(tmp_path / "cases.jsonl", synthetic_cases(7, "cluster"))
    flags = [f"--model={trained}", f"--cases={tmp_path}/cases.jsonl"]
    with two_processes("predict", *flags, devices=2) as (first, second):
        output = finish(first).stdout
        assert finish(second).stdout == ""
    predict.main(flags)
    assert labels(output) == labels(capsys.readouterr().out)


def charges(line):
    return [(one["name"], one["circumstances"], one["charges"]) for one in json.loads(line)["defendants"]]


def test_a_run_in_a_bucket_resumes_and_predicts(tmp_path):
    write_cases(tmp_path / "cases.jsonl", synthetic_cases(24, "train"))
    with fake_bucket() as bucket:
        bucket.objects["cases.jsonl"] = (tmp_path / "cases.jsonl").read_bytes()
        data = f"data.train={bucket.url}/cases.jsonl", f"data.valid={bucket.url}/cases.jsonl", "train.save_every=1"
        run(*training(f"{bucket.url}/run", *data, "train.max_steps=2"), env=bucket.env, cwd=tmp_path)
        resumed = run(*training(f"{bucket.url}/run", *data, "train.max_steps=4"), env=bucket.env, cwd=tmp_path)
        flags = f"--model={bucket.url}/run", f"--cases={bucket.url}/cases.jsonl", f"--out={bucket.url}/out.jsonl"
        run("predict", *flags, env=bucket.env, cwd=tmp_path)
    assert "Resuming after step 2" in resumed.stderr
    assert [json.loads(line)["step"] for line in bucket.objects["run/metrics.jsonl"].splitlines()] == [1, 2, 3, 4]
    assert {name.split("/")[2] for name in bucket.objects if name.startswith("run/checkpoints/")} - {""} == {"3", "4"}
    assert any(name.startswith("run/tensorboard/") and data for name, data in bucket.objects.items())
    # The run scores a greedy model's own terms, and `predict` makes them lawful.
    predicted, scored = (bucket.objects[name].splitlines() for name in ("out.jsonl", "run/predictions-valid.jsonl"))
    assert list(map(charges, predicted)) == list(map(charges, scored))
    assert (bucket.refused, [path.name for path in tmp_path.iterdir()]) == ([], ["cases.jsonl"])
