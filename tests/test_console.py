"""How a command ends, and what it shows."""

import logging
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from hrn_jax import console
from hrn_jax.errors import UserError

OPENING = """
import gc, logging, os, signal, sys, time
from hrn_jax import console, files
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


def program(body):
    main = "def main():\n" + textwrap.indent(textwrap.dedent(body), "    ")
    return f"{OPENING}\n{main}\nconsole.run_command(main, sigterm_status=75)"


PLACES_THAT_LOSE_AN_EXCEPTION = {
    "a callback of the garbage collector": """
        gc.callbacks.append(lambda *_: (gc.callbacks.clear(), os.kill(os.getpid(), {number})))
        gc.collect()
        time.sleep(60)
        """,
    "an extension that is being imported": """
        try:
            os.kill(os.getpid(), {number})
            time.sleep(60)
        except BaseException:
            os.abort()
        """,
    "a long call outside Python": """
        import hashlib, threading
        threading.Timer(0.05, os.kill, (os.getpid(), {number})).start()
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
        """,
}


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 75)])
@pytest.mark.parametrize("place", PLACES_THAT_LOSE_AN_EXCEPTION)
def test_a_signal_ends_a_command_quietly_and_cleans_up(tmp_path, place, number, status):
    body = f"with files.atomic_write('{tmp_path}/out'):" + PLACES_THAT_LOSE_AN_EXCEPTION[place].format(
        number=int(number)
    )
    result = python("-c", program(body))
    assert (result.returncode, result.stderr, os.listdir(tmp_path)) == (status, "", [])


def test_an_interrupted_progress_bar_gives_the_cursor_back_and_its_title_is_text():
    body = r"""
        for _ in console.counting([1, 2], "[/a]\x1b]0;x\x07", 2):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)
        """
    result = python("-c", program(body), env=os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"})
    assert result.returncode == 130 and r"[/a]\x1b]0;x\x07" in result.stderr
    assert result.stderr.rindex("\x1b[?25h") > result.stderr.rindex("\x1b[?25l")


def test_a_signal_that_is_for_another_handler_or_a_worker_is_left_to_them():
    body = """
        reader, writer = os.pipe()
        if not (worker := os.fork()):
            os.write(writer, b"ready")
            time.sleep(60)
        os.read(reader, 1)
        os.kill(worker, signal.SIGTERM)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        signal.signal(signal.SIGINT, lambda *_: print("saving"))
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.1)  # For a wrong exit to show.
        """
    result = python("-c", program(body))
    assert (result.returncode, result.stdout) == (0, "-15\nsaving\n")


def test_importing_the_library_changes_nothing_in_the_process():
    code = """
        import copy, fsspec, logging, os, signal, sys, threading

        def state():
            handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
            signals = handlers, signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.set_wakeup_fd(-1)
            hooks = sys.unraisablehook, list(logging.getLogger().handlers), threading.active_count()
            return signals, hooks, dict(os.environ), copy.deepcopy(fsspec.config.conf)

        sys.argv[0], before = "hrn-jax", state()
        import hrn_jax, hrn_jax.console, hrn_jax.files, hrn_jax.storage.lease, hrn_jax.__main__
        assert state() == before
        """
    result = python("-c", textwrap.dedent(code))
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("error", [UserError, OSError, ValueError])
def test_escape_codes_are_spelled_out_and_line_breaks_kept(error, capsys):
    message = "王\x1b]0;x\x07\u202e\r\n  more"
    console._AboveProgressBars().emit(logging.makeLogRecord({"name": "hrn_jax", "levelno": 30, "msg": message}))
    with pytest.raises(error) as raised:
        raise error(message)
    assert console.report_failure(raised.value) == 1
    stderr = capsys.readouterr().err
    assert stderr.count("王\\x1b]0;x\\x07\\u202e\\r\n  more\n") == 2
    assert ("Traceback" in stderr) == (error is ValueError)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_standard_output_on_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        result = python("-c", program("print('result')"), stdout=full)
    assert result.returncode == 1 and result.stderr.endswith("Free some space, then run the same command again.\n")


def test_libraries_messages_go_to_their_log_and_not_the_terminal(tmp_path):
    path = tmp_path / "libraries.log"
    path.write_text("earlier run\n")
    body = f"""
        class Abandoned:
            def __del__(self):
                raise ValueError("dropped")

        logging.getLogger("absl").warning("early")
        with console.library_log("{path}"):
            logging.getLogger("asyncio").error("late")
            console.log.info("ours")
            Abandoned()
        """
    assert python("-c", program(body)).stderr == "ours\n"
    text = path.read_text()
    assert text.startswith("earlier run\n") and "ours" not in text
    assert text.index("absl: early") < text.index("asyncio: late") < text.index("ValueError: dropped")
