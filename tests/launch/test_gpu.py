import signal

import pytest

from tests.launch.world import AWKWARD_ARGS, finish, wait_until


@pytest.mark.parametrize(("visible", "options", "gpu"), [("", [], "0"), ("2,3", [], "2"), ("2,3", ["--gpu=1"], "1")])
def test_training_sees_one_gpu_and_intact_arguments(world, visible, options, gpu):
    world.env["CUDA_VISIBLE_DEVICES"] = visible
    assert world.run("gpu.sh", *options, "--", *AWKWARD_ARGS).returncode == 0
    assert world.trainings() == [AWKWARD_ARGS]
    [call] = world.calls("python")
    assert (call.env["CUDA_VISIBLE_DEVICES"], call.env["JAX_PLATFORMS"]) == (gpu, "cuda,cpu")


def test_install_makes_the_checkouts_environment(world):
    del world.env["PYTHON"]
    assert world.run("gpu.sh", "--install").returncode == 0
    assert world.calls("python3", "venv", f"{world.checkout}/.venv")
    assert world.calls("python", "pip", f"{world.checkout}/constraints.txt", f"{world.checkout}[cuda]")
    assert not world.trainings()


def test_a_missing_gpu_is_named(world):
    world.plan(fail=["nvidia-smi"])
    result = world.run("gpu.sh", "--gpu=7", "--", "--config=base")
    assert result.returncode == 1
    assert "GPU 7 was not found" in result.stderr
    assert not world.trainings()


def test_sigterm_reaches_the_trainer(world):
    world.plan(train=["wait"])
    script = world.start("gpu.sh", "--", "--config=base")
    wait_until(world.waiting_trainers)
    script.send_signal(signal.SIGTERM)
    assert finish(script).returncode == 75
