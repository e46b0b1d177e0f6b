"""How a command ends, and what it shows."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.bucket import fake_bucket

OPENING = """
import gc, logging, os, signal, sys, time
from hrn_jax import console, files
from hrn_jax.errors import UserError
"""


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments],
        **{"cwd": Path(__file__).parents[1], "stdout": subprocess.PIPE, **options},
        stderr=subprocess.PIPE,
        text=True,
        timeout=50,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # The tests may be a background job.
    )


def program(body, before=""):
    main = "def main():\n" + textwrap.indent(textwrap.dedent(body), "    ")
    return f"{OPENING}{before}\n{main}\nconsole.run_command(main, sigterm_status=75)"


HASTY = "from hrn_jax import interrupts; interrupts._SECONDS_TO_CLEAN_UP = 0.2"
PATIENT = HASTY.replace("0.2", "60")
WAYS_TO_LOSE_AN_EXCEPTION = {
    "in a callback of the garbage collector": """
        gc.callbacks.append(lambda *_: (gc.callbacks.clear(), os.kill(os.getpid(), {number})))
        gc.collect()
        while True:
            time.sleep(0.01)
        """,
    "in a library that turns it into another": """
        try:
            os.kill(os.getpid(), {number})
        except BaseException:
            raise ImportError("Encountered an error while initializing the extension.") from None
        """,
}


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 75)])
@pytest.mark.parametrize("way", WAYS_TO_LOSE_AN_EXCEPTION)
def test_a_signal_ends_a_command_quietly_and_cleans_up(tmp_path, way, number, status):
    body = f"with files.atomic_write('{tmp_path}/out'):" + WAYS_TO_LOSE_AN_EXCEPTION[way].format(number=int(number))
    result = python("-c", program(body, PATIENT))
    assert (result.returncode, result.stderr, os.listdir(tmp_path)) == (status, "", [])


def test_a_signal_is_not_raised_inside_an_import(tmp_path):
    (tmp_path / "fragile.py").write_text("import os\ntry: os.kill(os.getpid(), 2)\nexcept BaseException: os.abort()")
    body = f"sys.path.append('{tmp_path}')\nimport fragile\nwhile True: time.sleep(0.01)"
    assert python("-c", program(body, PATIENT)).returncode == 130


def test_a_signal_ends_a_command_that_is_busy_outside_python():
    body = """
        import hashlib, threading
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGTERM)).start()
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
        """
    assert python("-c", program(body, HASTY)).returncode == 75


def test_a_signal_during_a_commands_imports_waits_for_its_handler():
    before = """
sys.argv, sys.orig_argv = ["-m", "--config=demo"], ["python", "-u", "-m", "hrn_jax.train", "--config=demo"]
from hrn_jax.interrupts import hold_if_command
hold_if_command()
os.kill(os.getpid(), signal.SIGTERM)"""
    result = python("-c", program("print('ran')", before))
    assert (result.returncode, result.stdout, result.stderr) == (75, "", "")
    assert python("-c", program("pass", before.replace("hrn_jax.train", "their_tool"))).returncode == -signal.SIGTERM


def test_a_signal_that_is_for_another_handler_or_a_worker_is_left_to_them():
    body = """
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(1) as pool:  # It ends its workers with SIGTERM.
            pool.apply(int)
            pool.apply_async(time.sleep, [60])
            time.sleep(0.1)
        signal.signal(signal.SIGINT, lambda *_: print("saving"))
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.5)
        """
    result = python("-c", program(body, HASTY))
    assert (result.returncode, result.stdout) == (0, "saving\n")


@pytest.mark.parametrize("error", ["UserError", "OSError", "ValueError"])
def test_escape_codes_are_spelled_out_and_line_breaks_kept(error):
    body = rf"""
        name = "王\x1b]0;x\x07\u202e\r"
        console.log.warning(name + "\n  more")
        raise {error}(name + "\n  more")
        """
    result = python("-c", program(body))
    assert result.returncode == 1 and result.stderr.count("王\\x1b]0;x\\x07\\u202e\\r\n  more\n") == 2
    assert ("Traceback" in result.stderr) == (error == "ValueError")


def test_a_progress_title_is_text():
    body = r"list(console.counting([1, 2], '[/a]\x1b]0;x\x07', 2))"
    result = python("-c", program(body), env=os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"})
    assert r"[/a]\x1b]0;x\x07" in result.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_standard_output_on_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        result = python("-c", program("print('result')"), stdout=full)
    assert result.returncode == 1 and result.stderr.endswith("Free some space, then run the same command again.\n")


NOISY = """
    class Abandoned:
        def __del__(self):
            raise ValueError("dropped")

    logging.getLogger("absl").warning("early")
    with console.library_log({path!r}):
        logging.getLogger("asyncio").error("late")
        console.log.info("ours")
        Abandoned()
    """


def assert_logged(text, stderr):
    assert stderr == "ours\n"
    assert text.startswith("earlier run\n") and "ours" not in text
    assert text.index("absl: early") < text.index("asyncio: late") < text.index("ValueError: dropped")


def test_libraries_messages_go_to_their_log_and_not_the_terminal(tmp_path):
    (tmp_path / "libraries.log").write_text("earlier run\n")
    result = python("-c", program(NOISY.format(path=str(tmp_path / "libraries.log"))))
    assert_logged((tmp_path / "libraries.log").read_text(), result.stderr)


def test_the_libraries_log_may_be_in_a_bucket():
    with fake_bucket() as bucket:
        bucket.objects["libraries.log"] = b"earlier run\n"
        result = bucket.run(program(NOISY.format(path=f"{bucket.url}/libraries.log")))
    assert_logged(bucket.objects["libraries.log"].decode(), result.stderr)
