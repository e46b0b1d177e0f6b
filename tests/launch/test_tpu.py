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


def start_and_wait_for_provisioning(world, *options):
    world.plan(requests=["PROVISIONING"])
    script = world.start("tpu.sh", "run", *TPU, *options, "--", *TRAIN)
    read_until(script, "is PROVISIONING")
    return script


def changes(world):
    return [call.args[3] for call in world.calls("gcloud") if call.args[3] in ("create", "delete")]


def test_a_slice_is_created_trained_on_and_deleted(world):
    world.plan(hosts=2)
    options = ["--type=v6e-16", "--spot", "--project=law"]
    result = world.run("tpu.sh", "run", *TPU, *options, "--", *TRAIN, *AWKWARD_ARGS)

    assert result.returncode == 0, result.stderr
    assert world.calls("gcloud", "create", "--spot", "--accelerator-type=v6e-16", "--runtime-version=v2-alpha-tpuv6e")
    assert world.calls("gcloud") == world.calls("gcloud", "--project=law", "--zone=us-west4-a")
    assert len(world.calls("uv", "install", "constraints.txt", ".[tpu,gcs]")) == 2
    assert world.trainings() == [["--distributed", *TRAIN, *AWKWARD_ARGS]] * 2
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
        ({"fail": ["tpu-vm ssh"]}, "cannot be reached", 0),
    ],
)
def test_a_failure_ends_the_run_and_the_bill(world, plan, message, trainings):
    world.plan(**plan)
    result = run(world)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(world.trainings()) == trainings
    assert changes(world) == ["create", "delete"]


def test_a_lack_of_capacity_is_asked_about_again_without_using_up_restarts(world):
    world.plan(requests=["FAILED", "refused"], train=[75, 75])
    result = run(world, "--restarts=2")
    assert result.returncode == 0, result.stderr
    assert "no capacity in this zone" in result.stderr and "no more capacity" in result.stderr
    assert changes(world) == ["create", "delete", "create", "create", "delete"]


def test_requests_are_limited(world):
    world.plan(requests=["FAILED"] * 3)
    result = run(world, "--restarts=1")
    assert result.returncode == 1
    assert "in 2 requests" in result.stderr and "may still exist" not in result.stderr
    assert changes(world) == ["create", "delete"] * 2


def test_a_request_whose_answer_was_lost_is_followed(world):
    world.plan(requests=["unanswered"])
    assert run(world).returncode == 0
    assert changes(world) == ["create", "delete"]


@pytest.mark.parametrize("way_out", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_leaving_while_it_is_provisioning_waits_and_deletes_it(world, way_out):
    script = start_and_wait_for_provisioning(world)
    os.killpg(script.pid, way_out)
    read_until(script, "cannot be deleted yet")
    world.plan(ready=True)
    result = finish(script)
    assert result.returncode > 128
    assert not (world.root / "tpu").exists()
    assert "may still exist" not in result.stderr and not world.trainings()


def test_it_is_deleted_though_nothing_reads_the_output_any_more(world):
    script = start_and_wait_for_provisioning(world)
    script.stderr.close()
    world.plan(ready=True)
    wait_until(lambda: script.poll() is not None)
    assert not (world.root / "tpu").exists()


def test_a_second_ctrl_c_leaves_with_a_warning_and_delete_then_waits(world):
    script = start_and_wait_for_provisioning(world)
    os.killpg(script.pid, signal.SIGINT)
    read_until(script, "cannot be deleted yet")
    os.killpg(script.pid, signal.SIGINT)
    assert "may still exist and be billed" in finish(script).stderr

    delete = world.start("tpu.sh", "delete", *TPU)
    read_until(delete, "cannot be deleted yet")
    world.plan(ready=True)
    assert finish(delete).returncode == 0
    assert changes(world) == ["create", "delete"]


def test_ctrl_c_leaves_a_tpu_that_is_to_be_kept(world):
    script = start_and_wait_for_provisioning(world, "--keep")
    os.killpg(script.pid, signal.SIGINT)
    assert "may still exist and be billed" in finish(script).stderr
    assert changes(world) == ["create"]


@pytest.mark.parametrize("route", [[], ["--tunnel-through-iap"]])
def test_network_and_account_flags_reach_the_calls_that_take_them(world, route):
    create = ["--network=lab", "--subnetwork=tpus", "--internal-ips", "--service-account=a@b.example", "--tags=x,y"]
    result = run(world, *route, *create, "--labels=team=law", "--impersonate-service-account=c@b.example")
    assert result.returncode == 0, result.stderr
    [request] = world.calls("gcloud", "create", *create)
    assert any(arg.endswith(",team=law") for arg in request.args)
    assert [call for call in world.calls("gcloud") if set(call.args) & set(create)] == [request]
    assert world.calls("gcloud", "tpu-vm") == world.calls("gcloud", *route or ["--internal-ip"])
    assert world.calls("gcloud") == world.calls("gcloud", "--impersonate-service-account=c@b.example")


def test_the_hubs_variables_reach_the_trainer_and_no_command_line_or_log(world):
    passed = {"HF_TOKEN": "hf_secret '$(x)", "HF_ENDPOINT": "http://127.0.0.1:1/a mirror", "HF_HUB_DISABLE_XET": "1"}
    world.env |= passed | {"HF_HOME": "/my/disk", "HF_HUB_CACHE": "/my/disk/hub", "HF_HUB_OFFLINE": "1"}
    results = [run(world, "--dry-run"), run(world, "--keep")]
    [trainer] = world.calls("python")
    assert {name: value for name, value in trainer.env.items() if name.startswith("HF_")} == passed
    assert "hf_secret" not in repr([results, [call.args for call in world.calls()]])
    holders = [path for path in world.root.glob("hosts/**/*") if path.is_file() and b"hf_secret" in path.read_bytes()]
    assert [(path.name, path.stat().st_mode & 0o777) for path in holders] == [("hub.env", 0o600)]

    del world.env["HF_TOKEN"]
    assert run(world).returncode == 0
    assert "HF_TOKEN" not in world.calls("python")[-1].env


def test_a_refused_request_deletes_nothing(world):
    world.plan(fail=["queued-resources create"])
    assert run(world).returncode == 1
    assert changes(world) == ["create"]


def test_a_failed_deletion_says_what_is_still_billed(world):
    world.plan(fail=["queued-resources delete"])
    result = run(world)
    assert result.returncode == 1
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
    world.plan(requests=["ACCEPTED"])
    script = world.start("tpu.sh", "run", *TPU, "--", *TRAIN)
    read_until(script, "is ACCEPTED")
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
