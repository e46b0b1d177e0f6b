import os
import signal

import pytest

from tests.launch.world import wait_until


def status(world):
    return world.run("host.sh", "status").stdout.strip()


def install_and_start(world, outcome):
    world.plan(train=[outcome])
    assert world.run("host.sh", "install").returncode == 0
    assert world.run("host.sh", "start", "--", "--config=base").returncode == 0


def test_install_fetches_uv_once(world):
    for _ in range(2):
        assert world.run("host.sh", "install").returncode == 0
    assert len(world.calls("python3", "pip", "install", "uv")) == 1
    assert len(world.calls("uv", "venv", "3.12")) == 1
    assert len(world.calls("uv", "install", ".[tpu,gcs]")) == 2


def test_start_needs_an_installation(world):
    result = world.run("host.sh", "start", "--", "--config=base")
    assert result.returncode == 1
    assert "host.sh install" in result.stderr
    assert status(world) == "idle"


@pytest.mark.parametrize(("exit_status", "word"), [(0, "finished"), (75, "interrupted"), (1, "failed")])
def test_status_tells_how_the_run_ended_and_gives_news_once(world, exit_status, word):
    install_and_start(world, exit_status)
    wait_until(lambda: status(world) != "running")
    first, second = (world.run("host.sh", "status", "--news") for _ in range(2))
    assert (first.stdout, first.stderr) == (f"{word}\n", "output of hrn_jax.train\n")
    assert (second.stdout, second.stderr) == (f"{word}\n", "")


def test_a_run_is_not_started_twice_and_saves_when_stopped(world):
    install_and_start(world, "wait")
    wait_until(world.waiting_trainers)
    assert "already training" in world.run("host.sh", "start", "--", "--config=base").stderr
    assert world.calls("python")[0].env["JAX_PLATFORMS"] == "tpu,cpu"

    assert world.run("host.sh", "stop").returncode == 0
    assert not world.waiting_trainers()
    assert status(world) == "stopped"
    logs = world.start("host.sh", "logs")
    assert [logs.stdout.readline(), logs.stdout.readline()] == ["output of hrn_jax.train\n", "saved\n"]


def test_a_run_lost_to_a_reboot_counts_as_interrupted_and_can_start_again(world):
    install_and_start(world, "wait")
    wait_until(world.waiting_trainers)
    [trainer] = world.waiting_trainers()
    os.killpg(os.getpgid(trainer), signal.SIGKILL)
    (world.root / f"waiting-{trainer}").unlink()
    wait_until(lambda: status(world) != "running")
    assert status(world) == "interrupted"

    assert world.run("host.sh", "start", "--", "--config=base").returncode == 0
    wait_until(lambda: status(world) == "finished")
