import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.launch.world import AWKWARD_ARGS, LAUNCH

SCRIPTS = sorted(path.name for path in LAUNCH.glob("*.sh") if path.name != "common.sh")


def test_shellcheck_finds_nothing():
    shellcheck = Path(sysconfig.get_path("scripts")) / "shellcheck"
    result = subprocess.run([shellcheck, "-x", *LAUNCH.rglob("*.sh")], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("script", SCRIPTS)
def test_help_is_the_opening_comment_alone(world, script):
    result = world.run(script, "--help")
    assert result.returncode == 0
    assert script in result.stdout and "--dry-run" in result.stdout
    assert "shellcheck" not in result.stdout and "#" not in result.stdout


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_override_before_the_separator_is_refused(world, script):
    result = world.run(script, "--config.seed=1")
    assert result.returncode == 1
    assert "go after --" in result.stderr
    assert not world.calls()


@pytest.mark.parametrize("command", [["gpu.sh"], ["host.sh", "start"]])
def test_a_dry_run_prints_a_command_that_can_be_pasted(world, command):
    result = world.run(*command, "--dry-run", "--", *AWKWARD_ARGS)
    assert shlex.split(result.stdout)[-len(AWKWARD_ARGS) - 1 :] == ["hrn_jax.train", *AWKWARD_ARGS]
    assert not world.calls()
