import shlex

from tests.launch.world import AWKWARD_ARGS


def test_several_gpus_get_one_task_each_and_intact_arguments(world):
    result = world.run("slurm.sh", "--nodes=2", "--gpus-per-node=4", "--cpus-per-task=9", "--", *AWKWARD_ARGS)
    assert "job ended with status 0" in result.stdout, result.stderr
    assert world.calls("sbatch", "--nodes=2", "--ntasks=8", "--ntasks-per-node=4", "--gpus-per-node=4")
    assert world.calls("srun", "--cpus-per-task=9")
    assert world.trainings() == [["--distributed", *AWKWARD_ARGS]]
    assert not world.calls("scontrol")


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
