import os
import signal

import pytest

from tests.launch.world import AWKWARD_ARGS, finish, read_until, wait_until

TPU = ["--name=hrn", "--zone=us-west4-a", "--poll=0"]
TRAIN = ["--config=base", "--workdir=gs://bucket/base"]


def run(world, *options):
    return world.run("tpu.sh", "run", *TPU, *options, "--", *TRAIN)


def start_and_wait_for_training(world):
    script = world.start("tpu.sh", "run", *TPU, "--", *TRAIN)
    read_until(script, "output of hrn_jax.train")
    wait_until(world.waiting_trainers)
    return script


def changes(world):
    return [call.args[3] for call in world.calls("gcloud") if call.args[3] in ("create", "delete")]


def test_a_slice_is_created_trained_on_and_deleted(world):
    world.plan(hosts=2)
    world.env["HF_ENDPOINT"] = "http://127.0.0.1:1/a mirror"
    options = ["--type=v6e-16", "--spot", "--project=law"]
    result = world.run("tpu.sh", "run", *TPU, *options, "--", *TRAIN, *AWKWARD_ARGS)

    assert result.returncode == 0, result.stderr
    assert world.calls("gcloud", "create", "--spot", "--accelerator-type=v6e-16", "--runtime-version=v2-alpha-tpuv6e")
    assert world.calls("gcloud") == world.calls("gcloud", "--project=law", "--zone=us-west4-a")
    assert len(world.calls("uv", "install", "constraints.txt", ".[tpu,gcs]")) == 2
    assert world.trainings() == [["--distributed", *TRAIN, *AWKWARD_ARGS]] * 2
    assert {call.env["HF_ENDPOINT"] for call in world.calls("python")} == {"http://127.0.0.1:1/a mirror"}
    assert result.stderr.count("output of hrn_jax.train") == 2
    assert "billed" in result.stderr and "delete --name=hrn --zone=us-west4-a --project=law" in result.stderr
    assert changes(world) == ["create", "delete"]


def test_one_host_gets_only_the_code_and_can_be_kept(world):
    result = run(world, "--keep")
    assert result.returncode == 0, result.stderr
    assert world.trainings() == [TRAIN]
    assert not world.calls("gcloud", "--spot")
    assert (world.root / "hosts/0/hrn/configs/base.py").exists()
    assert not (world.root / "hosts/0/hrn/private").exists()
    assert changes(world) == ["create"]
    assert "may still exist and be billed" in result.stderr

    assert world.run("tpu.sh", "delete", *TPU).returncode == 0
    assert changes(world) == ["create", "delete"]


def test_a_preempted_tpu_is_recreated_and_training_resumes(world):
    world.plan(train=["preempt"])
    result = run(world, "--spot")
    assert result.returncode == 0, result.stderr
    assert changes(world) == ["create", "delete", "create", "delete"]
    assert world.trainings() == [TRAIN] * 2


def test_interruptions_restart_on_the_same_tpu_up_to_a_limit(world):
    world.plan(train=[75, 75])
    result = run(world, "--restarts=1")
    assert result.returncode == 1
    assert "no restarts are left" in result.stderr
    assert world.trainings() == [TRAIN] * 2
    assert changes(world) == ["create", "delete"]


@pytest.mark.parametrize(
    ("plan", "message", "trainings"),
    [
        ({"train": [1]}, "training failed", 1),
        ({"fail": ["uv pip install"]}, "could not be started", 0),
        ({"provisions_as": "FAILED"}, "no capacity in this zone", 0),
    ],
)
def test_a_failure_ends_the_run_and_the_bill(world, plan, message, trainings):
    world.plan(**plan)
    result = run(world)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(world.trainings()) == trainings
    assert changes(world) == ["create", "delete"]


def test_a_refused_request_deletes_nothing(world):
    world.plan(fail=["queued-resources create"])
    assert run(world).returncode == 1
    assert changes(world) == ["create"]


def test_a_failed_deletion_says_what_is_still_billed(world):
    world.plan(provisions_as="FAILED", fail=["queued-resources delete"])
    result = run(world)
    assert "could not delete" in result.stderr and "may still exist and be billed" in result.stderr


def test_a_tpu_that_cannot_be_reached_is_not_deleted(world):
    world.plan(train=["wait"])
    script = start_and_wait_for_training(world)
    world.plan(fail=["gcloud"])
    result = finish(script)
    assert result.returncode == 1
    assert "cannot be reached" in result.stderr and "To delete it" in result.stderr
    assert changes(world) == ["create"]


def test_a_tpu_deleted_from_elsewhere_is_not_recreated(world):
    world.plan(provisions_as="PROVISIONING")
    script = world.start("tpu.sh", "run", *TPU, "--", *TRAIN)
    read_until(script, "is PROVISIONING")
    assert world.run("tpu.sh", "delete", *TPU).returncode == 0
    assert "deleted from elsewhere" in finish(script).stderr
    assert changes(world) == ["create", "delete"]


def test_training_outlives_ctrl_c_is_followed_again_and_stops_on_request(world):
    world.plan(train=["wait"])
    first = start_and_wait_for_training(world)
    os.killpg(first.pid, signal.SIGINT)
    assert "To delete it" in finish(first).stderr

    second = world.start("tpu.sh", "run", *TPU, "--", *TRAIN)
    read_until(second, "already training")
    assert world.run("tpu.sh", "stop", *TPU).returncode == 0
    result = finish(second)
    assert result.returncode == 75
    assert "saved" in result.stderr
    assert world.trainings() == [TRAIN]
    assert changes(world) == ["create"]


@pytest.mark.parametrize("action", ["run", "stop", "delete"])
def test_someone_elses_tpu_is_left_alone(world, action):
    result = world.run("tpu.sh", action, *TPU, "--name=someone-elses", "--", *TRAIN)
    assert result.returncode == 1
    assert "left alone" in result.stderr
    assert world.calls() == world.calls("gcloud", "list")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--", "--config=base"], "--workdir=gs://"),
        (["--", *TRAIN, "--workdir", "runs/base"], "--workdir=gs://"),
        (["--type=v9-8", "--", *TRAIN], "Give --runtime"),
        (["--name=a b", "--", *TRAIN], "give --name"),
        (["--restarts=many", "--", *TRAIN], "whole number"),
    ],
)
def test_mistakes_are_refused_before_anything_is_billed(world, args, message):
    result = world.run("tpu.sh", "run", *TPU, *args)
    assert result.returncode == 1
    assert message in result.stderr
    assert not world.calls()


@pytest.mark.parametrize(
    ("action", "phrases"),
    [
        ("run", ["queued-resources create hrn", "tpu-vm scp", "host.sh install", "host.sh start", "delete hrn"]),
        ("logs", ["host.sh logs"]),
        ("stop", ["host.sh stop"]),
        ("delete", ["queued-resources delete hrn"]),
    ],
)
def test_a_dry_run_calls_nothing(world, action, phrases):
    result = world.run("tpu.sh", action, *TPU, "--dry-run", "--", *TRAIN)
    assert result.returncode == 0
    assert [phrase for phrase in phrases if phrase not in result.stdout] == []
    assert not world.calls()
