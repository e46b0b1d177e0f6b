import shlex

import pytest

from tests.launch.world import AWKWARD_ARGS


def test_several_gpus_get_one_task_each_and_intact_arguments(world):
    result = world.run("slurm.sh", "--nodes=2", "--gpus-per-node=4", "--cpus-per-task=9", "--", *AWKWARD_ARGS)
    assert "job ended with status 0" in result.stdout, result.stderr
    assert world.calls("sbatch", "--nodes=2", "--ntasks=8", "--ntasks-per-node=4", "--gpus-per-node=4")
    assert world.calls("srun", "--cpus-per-task=9")
    assert world.trainings() == [["--distributed", *AWKWARD_ARGS]]
    assert not world.calls("scontrol")


def requested(world, *prefixes):
    [call] = world.calls("sbatch")
    return " ".join(arg for arg in call.args if arg.startswith(prefixes))


@pytest.mark.parametrize(
    ("options", "request_for_gpus", "tasks"),
    [
        ("", "--gpus-per-node=1", 1),
        ("--gpus-per-node=a100:2", "--gpus-per-node=a100:2", 2),
        ("--gpus-per-node=2 --gpu-type=a100", "--gpus-per-node=a100:2", 2),
        ("--gres=gpu:a100:2", "--gres=gpu:a100:2", 2),
        ("--gres=gpu:a100:2 --gpus-per-node=2", "--gres=gpu:a100:2", 2),
        ("--gres=gpu:a100", "--gres=gpu:a100:1", 1),
        ("--gres=scratch:50,gpu:4 --gpu-type=1g.10gb", "--gres=gpu:1g.10gb:4,scratch:50", 4),
        ("--gres=scratch:50", "--gres=scratch:50 --gpus-per-node=1", 1),
        ("--gpus-per-task=a100:1 --gpus-per-node=4", "--gpus-per-task=a100:1", 4),
        ("--gpus-per-task=1 --ntasks-per-node=2 --gres=gpu:a100:2", "--gres=gpu:a100:2 --gpus-per-task=a100:1", 2),
        ("--gpus=a100:8 --nodes=2", "--gpus-per-node=a100:4", 8),
    ],
)
def test_every_way_to_ask_for_gpus_gives_one_type_and_a_task_each(world, options, request_for_gpus, tasks):
    result = world.run("slurm.sh", *options.split(), "--", "--config=base")
    assert "job ended with status 0" in result.stdout, result.stderr
    assert requested(world, "--gpu", "--gres") == request_for_gpus
    assert requested(world, "--ntasks=") == f"--ntasks={tasks}"
    assert bool(world.calls("srun", "--gpu-bind=none")) == (tasks > 1)  # Or NCCL may not reach the other GPUs.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--gpu-type=a100 --gres=gpu:v100:1", "one type"),
        ("--gpus-per-node=2 --gres=gpu:4", "one number"),
        ("--gpus-per-task=2", "each task takes one GPU"),
        ("--gpus=3 --nodes=2", "shared equally"),
        ("--gpus-per-node=a100", "whole number"),
        ("--gpus-per-node=0", "above 0"),
    ],
)
def test_a_request_that_cannot_be_met_is_not_submitted(world, options, message):
    result = world.run("slurm.sh", *options.split(), "--", "--config=base")
    assert result.returncode == 1 and message in result.stderr
    assert not world.calls()


@pytest.mark.parametrize(
    ("options", "env", "memory"),
    [
        ([], {}, "--mem=48G"),
        (["--mem=0"], {}, "--mem=0"),
        (["--mem-per-cpu=8G"], {}, "--mem-per-cpu=8G"),
        (["--mem-per-gpu=40G"], {}, "--mem-per-gpu=40G"),
        ([], {"SBATCH_MEM_PER_CPU": "8G"}, ""),
    ],
)
def test_memory_is_asked_for_unless_the_user_has(world, options, env, memory):
    world.env |= env
    assert world.run("slurm.sh", "--gpus-per-node=2", *options, "--", "--config=base").returncode == 0
    assert requested(world, "--mem") == memory


@pytest.mark.parametrize(
    ("plan", "status"),
    [
        ({"train": ["SIGTERM"]}, 0),
        ({"train": ["SIGTERM"], "fail": ["squeue"]}, 0),
        ({"train": ["SIGKILL"], "seconds_left": 170}, 0),
        ({"train": ["SIGKILL"]}, 137),
        ({"train": [1], "seconds_left": 170}, 1),
        ({"train": ["SIGTERM"], "cancelled": True}, 143),
        ({"train": ["SIGTERM"], "job_state": "COMPLETING"}, 143),
    ],
)
def test_tasks_that_die_of_the_time_limits_warning_are_requeued_and_no_others(world, plan, status):
    world.plan(**plan)
    assert f"job ended with status {status}\n" in world.run("slurm.sh", "--", "--config=base").stdout
    assert len(world.trainings()) == (2 if status == 0 else 1)


def test_the_time_limit_requeues_until_training_finishes(world):
    world.plan(train=[75, 75])
    result = world.run("slurm.sh", "--", "--config=base")
    assert "job ended with status 0" in result.stdout
    assert world.calls("sbatch", "--signal=TERM@300", "--requeue", "--open-mode=append")
    assert [call.args for call in world.calls("scontrol")] == [["requeue", "42"]] * 2
    assert world.trainings() == [["--config=base"]] * 3


def test_requeues_are_limited(world):
    world.plan(train=[75] * 3)
    result = world.run("slurm.sh", "--restarts=1", "--", "--config=base")
    assert "job ended with status 1" in result.stdout
    assert len(world.trainings()) == 2


def test_an_error_is_not_requeued(world):
    world.plan(train=[3])
    assert "job ended with status 3" in world.run("slurm.sh", "--", "--config=base").stdout
    assert not world.calls("scontrol")


def test_a_cancelled_job_saves_and_stays_cancelled(world):
    world.plan(train=[75], cancelled=True)
    assert "job ended with status 75" in world.run("slurm.sh", "--", "--config=base").stdout
    assert not world.calls("scontrol")


def test_a_refused_requeue_fails_the_job(world):
    world.plan(train=[75], fail=["scontrol"])
    result = world.run("slurm.sh", "--", "--config=base")
    assert "job ended with status 1" in result.stdout
    assert "Submit again to resume" in result.stderr


def test_a_refused_submission_is_an_error(world):
    world.plan(fail=["sbatch"])
    assert world.run("slurm.sh", "--", "--config=base").returncode == 1


def test_a_dry_run_submits_nothing(world):
    command = shlex.split(world.run("slurm.sh", "--dry-run", "--partition=big gpus", "--", "--config=base").stdout)
    assert command[0] == "sbatch" and "--partition=big gpus" in command
    assert not world.calls()
