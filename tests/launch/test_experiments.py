import os
import signal

import pytest

from tests.launch.world import AWKWARD_ARGS, finish, wait_until

ABLATIONS = ["no_relationships", "no_circumstances", "no_forward", "no_backward", "no_chain"]


def test_every_variant_and_seed_is_trained_then_compared(world):
    result = world.run("experiments.sh", "--config=demo", "--seeds=3,5", "--root=my runs/", "--", *AWKWARD_ARGS)
    assert result.returncode == 0, result.stderr

    expected, workdirs = [], []
    for seed in (3, 5):
        for name in ("hrn", *ABLATIONS):
            workdirs.append(f"my runs/{name}-seed{seed}")
            ablation = [f"--ablation={name}"] if name in ABLATIONS else []
            settings = ["--config=demo", *ablation, f"--config.seed={seed}", f"--workdir={workdirs[-1]}"]
            expected.append(["hrn_jax.train", *settings, *AWKWARD_ARGS])
    expected += [["hrn_jax.eval", f"--workdir=my runs/hrn-seed{seed}", "--gold_first_level"] for seed in (3, 5)]
    assert [call.args[1:] for call in world.calls()] == [*expected, ["hrn_jax.compare", *workdirs]]
    assert result.stdout == "output of hrn_jax.compare\n"


@pytest.mark.parametrize(("status", "message"), [(75, "same command resumes"), (3, "train failed with status 3")])
def test_a_run_that_does_not_finish_stops_the_rest(world, status, message):
    world.plan(train=[0, status])
    result = world.run("experiments.sh")
    assert result.returncode == status
    assert message in result.stderr
    assert len(world.calls()) == 2


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_waits_for_the_save(world, send, number):
    world.plan(train=["wait"])
    script = world.start("experiments.sh")
    wait_until(world.waiting_trainers)
    send(script.pid, number)
    result = finish(script)
    assert result.returncode == 75
    assert result.stderr.index("saved") < result.stderr.index("same command resumes")
    assert len(world.calls()) == 1


def test_a_dry_run_lists_steps_and_disk_with_totals(world):
    world.plan(dry_run={"name": "base", "steps_done": 40, "steps": 1000, "disk_bytes": 4_250_000_000})
    rows = [line.split() for line in world.run("experiments.sh", "--dry-run").stdout.splitlines()]
    assert rows == [
        ["run", "steps", "done", "disk"],
        *([f"{name}-seed0", "1000", "40", "4.25", "GB"] for name in ("hrn", *ABLATIONS)),
        ["total", "6000", "240", "25.50", "GB"],
    ]
    assert world.calls() == world.calls("python", "--dry_run", "--config=base")
    assert "--workdir=runs/base-experiments/hrn-seed0" in world.trainings()[0]


@pytest.mark.parametrize(("plan", "message"), [({"fail": ["train"]}, "failed"), ({"dry_run": {}}, "did not report")])
def test_a_dry_run_that_goes_wrong_prints_no_table(world, plan, message):
    world.plan(**plan)
    result = world.run("experiments.sh", "--dry-run")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [(["--seeds=1,x"], "whole numbers"), (["--seeds=1,2,1"], "twice"), (["--", "--workdir=one"], "set for each run")],
)
def test_mistakes_are_refused(world, args, message):
    result = world.run("experiments.sh", *args)
    assert result.returncode == 1
    assert message in result.stderr
    assert not world.calls()
