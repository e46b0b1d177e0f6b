"""`make` refuses, before it installs anything, a Python or a platform for which there are no wheels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Runs the Makefile's check as if on another system, and makes no environment.
PYTHON = """#!{python}
import platform, sys
sys.version_info = {version}
platform.system, platform.machine, platform.libc_ver = lambda: {system!r}, lambda: {machine!r}, lambda: {libc}
if sys.argv[1] == "-c":
    exec(sys.argv[2])
"""


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("version", "system", "machine", "libc", "refusal"),
    [
        ((3, 11, 0), "Linux", "x86_64", ("glibc", "2.28"), None),
        ((3, 14, 2), "Darwin", "arm64", ("", ""), None),
        ((3, 10, 9), "Linux", "x86_64", ("glibc", "2.35"), "Python 3.11 to 3.14"),
        ((3, 15, 0), "Linux", "x86_64", ("glibc", "2.35"), "Python 3.11 to 3.14"),
        ((3, 12, 0), "Linux", "x86_64", ("glibc", "2.17"), "glibc 2.28"),
        ((3, 12, 0), "Darwin", "x86_64", ("", ""), "Apple silicon"),
        ((3, 12, 0), "Windows", "AMD64", ("", ""), "WSL"),
    ],
)
def test_the_platform_is_checked(tmp_path, version, system, machine, libc, refusal):
    python = tmp_path / "python"
    python.write_text(PYTHON.format(python=sys.executable, version=version, system=system, machine=machine, libc=libc))
    python.chmod(0o755)
    result = subprocess.run(
        ["make", "-f", Path(__file__).parents[1] / "Makefile", f"PYTHON={python}", ".venv/bin/python"],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert (result.returncode != 0 and refusal in result.stderr) if refusal else result.returncode == 0
