"""Several devices, several processes on loopback, and a bucket, each against one process on one device."""

import json
import signal

import numpy as np
import pytest

from hrn_jax import predict, train
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.formats.serial import write_cases
from tests.bucket import fake_bucket
from tests.runs import finish, latest, losses, metrics, run, started, training, two_processes, wait_until


def labels(text):
    """A prediction file without its confidences, whose last digits depend on the order of sums."""
    return [json.loads(line, object_hook=lambda one: one | {"confidence": 0}) for line in text.splitlines()]


def test_eight_devices_give_one_devices_gradient_and_their_checkpoint_resumes_on_one(tmp_path):
    wide = (
        "model.scratch.width=128",
        "train.batch_size=29",
    )  # Arrays large enough to split; a batch that does not divide.
    run(*training(tmp_path / "8", *wide, "train.max_steps=1"), env={"JAX_NUM_CPU_DEVICES": "8"})
    train.main(training(tmp_path / "1", *wide, "train.max_steps=1")[1:])
    (_, found), (_, expected) = (latest(tmp_path / count, part="mean") for count in "81")  # A tenth of the gradient.
    assert np.count_nonzero(expected["embedding"])
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, atol=1e-4 * np.abs(array).max(), rtol=0, err_msg=name)
    for count in "81":
        train.main(training(tmp_path / count, *wide, "train.max_steps=3")[1:])
    np.testing.assert_allclose(losses(tmp_path / "8"), losses(tmp_path / "1"), rtol=1e-3)


def test_two_processes_stop_together_take_over_a_run_and_match_one(trained, tmp_path):
    with two_processes(*training(tmp_path), devices=2) as (first, second):
        wait_until(lambda: len(metrics(tmp_path)) >= 9, first)
        second.send_signal(signal.SIGTERM)
        finish(first, train.STOPPED)
        assert "step" not in finish(second, train.STOPPED).stderr.replace("after this step", "")
    stopped_at = latest(tmp_path)[0]
    assert 9 <= stopped_at == len(metrics(tmp_path)) < 24
    with started(*training(tmp_path)) as alone:
        wait_until(lambda: len(metrics(tmp_path)) > stopped_at, alone)
        alone.send_signal(signal.SIGTERM)
        finish(alone, train.STOPPED)
    with two_processes(*training(tmp_path), devices=2) as (first, second):
        assert "charges" in finish(first).stdout
        assert finish(second).stdout == ""
    np.testing.assert_allclose(losses(tmp_path), losses(trained), rtol=2e-3)
    assert json.loads((tmp_path / "eval-test.json").read_bytes())["cases"] == 2  # Fewer cases than devices.


@pytest.mark.parametrize(("command", "count"), [("predict", 7), ("eval", 1)])
def test_two_processes_judge_each_defendant_once(trained, tmp_path, capsys, command, count):
    cases = list(synthetic_cases(count, "cluster"))
    write_cases(tmp_path / "cases.jsonl", cases)
    flags = [f"--model={trained}", f"--cases={tmp_path}/cases.jsonl"]
    extra = [f"--json={tmp_path}/scores.json"] if command == "eval" else []
    with two_processes(command, *flags, *extra, devices=2) as (first, second):
        output = finish(first).stdout
        assert finish(second).stdout == ""
    if command == "eval":
        assert json.loads((tmp_path / "scores.json").read_bytes())["charges"]["defendants"] == len(cases[0].defendants)
    else:
        predict.main(flags)
        assert labels(output) == labels(capsys.readouterr().out)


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
    assert labels(bucket.objects["out.jsonl"].decode()) == labels(
        bucket.objects["run/predictions-valid.jsonl"].decode()
    )
    assert (bucket.refused, [path.name for path in tmp_path.iterdir()]) == ([], ["cases.jsonl"])
