"""What every command shares: results on standard output, logs on standard error, mistakes as one message."""

import collections
import contextlib
import gc
import logging
import os
import signal
import sys
import traceback
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn, TypeVar

from rich.console import Console
from rich.control import Control
from rich.markup import escape
from rich.progress import Progress

from hrn_jax.errors import UserError
from hrn_jax.files import PathLike, is_disk_full, is_remote, local_folder, resolve_path
from hrn_jax.interrupts import exit_on_signals, on_interrupt

T = TypeVar("T")

# Markup is off because names and labels, such as [被告A], are the user's text.
results = Console(markup=False, emoji=False, highlight=False)
progress = Console(markup=False, emoji=False, highlight=False, stderr=True)
log = logging.getLogger("hrn_jax")

# When one of Orbax's reads or writes fails it abandons the rest, and each would be reported at length.
_NOT_SHOWN = ("absl", "asyncio", "gcsfs", "urllib3", "unraisable")
# Imports, tracing and reading cases make millions of lasting objects. Python's own threshold, 700, keeps visiting them.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def printable(text: str) -> str:
    """A user's text with control and formatting characters spelled out, so that it cannot steer a terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs") else char for char in text)


def printable_lines(message: str) -> str:
    """The same for a message of ours that may quote a user's text, and has line breaks of its own."""
    return "\n".join(map(printable, message.split("\n")))


def counting(items: Iterable[T], title: str, total: int | None) -> Iterator[T]:
    """Shows a progress bar in a terminal, and leaves standard output to the caller."""
    shown = progress.is_terminal and total != 1
    with Progress(console=progress, transient=True, redirect_stdout=results.is_terminal, disable=not shown) as bar:
        yield from bar.track(items, total=total, description=escape(printable(title)))


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name.partition(".")[0] not in _NOT_SHOWN:
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            progress.print(prefix + printable_lines(record.getMessage()), soft_wrap=True)


class _LibraryMessages(logging.Handler):
    """Adds what libraries log to a file. Until there is one, it keeps their latest messages."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        self.addFilter(lambda record: record.name != log.name)
        self.waiting: collections.deque[bytes] = collections.deque(maxlen=1000)
        self.write: Callable[[bytes], object] = self.waiting.append
        self.upload: Callable[[], None] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(Exception):  # Neither a malformed message nor a full disk may end a run from here.
            self.write(printable_lines(self.format(record)).encode() + b"\n")


_library_messages = _LibraryMessages()


@contextlib.contextmanager
def library_log(path: PathLike) -> Iterator[None]:
    """Adds to `path` what libraries have logged since the command began, and what they log until the block ends."""
    path, messages = resolve_path(path), _library_messages
    with local_folder(path.parent) as folder, open(folder.path / path.name, "ab", buffering=0) as file:
        if is_remote(path) and path.exists():
            file.write(path.read_bytes())
        messages.write, messages.upload = file.write, lambda: folder.upload(path.name)
        try:
            while messages.waiting:
                file.write(messages.waiting.popleft())
            yield
        finally:
            upload_library_log()
            messages.write, messages.upload = messages.waiting.append, None


def upload_library_log() -> None:
    """Copies the open `library_log` to its bucket, if it is in one."""
    if _library_messages.upload:
        with warning_on_failure("The libraries' log could not be uploaded"):
            _library_messages.upload()


@contextlib.contextmanager
def warning_on_failure(message: str) -> Iterator[None]:
    """For work that a run can do without."""
    try:
        yield
    except Exception as error:  # A bucket's client has errors of many kinds.
        log.warning(f"{message}: {error}")


def _log_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    message = unraisable.err_msg or "Exception ignored in"
    logging.getLogger("unraisable").error("%s %r", message, unraisable.object, exc_info=unraisable.exc_value)


def run_command(main: Callable[[], int | None], *, sigterm_status: int = 128 + signal.SIGTERM) -> NoReturn:
    """A command's entry point: sets up the process's output, logging and signals, and exits with `main`'s status."""
    exit_on_signals(sigterm_status)
    gc.freeze()  # All that was imported stays.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger().addHandler(_AboveProgressBars())
    logging.getLogger().addHandler(_library_messages)
    log.setLevel(logging.INFO)
    sys.unraisablehook = _log_unraisable
    try:
        with on_interrupt(_show_cursor):
            status = main()
        sys.stdout.flush()  # Here, where a full disk or a closed pipe gets its message.
    except Exception as error:
        status = report_failure(error)
    gc.freeze()  # Python would go through every object several times as it exits.
    sys.exit(status)


def _show_cursor() -> None:
    """A progress bar hides it. This goes around Rich, whose lock the interrupted thread may hold."""
    if progress.is_terminal:
        os.write(sys.stderr.fileno(), f"{Control.show_cursor(True)}\n".encode())


def report_failure(error: BaseException) -> int:
    """Tells the user why the command ends, and gives its exit status."""
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has seen enough.
        return 128 + signal.SIGPIPE
    if is_disk_full(error) and not isinstance(error, UserError):
        message = f"error: {error}. Free some space, then run the same command again."
    elif isinstance(error, UserError | OSError):
        message = f"error: {error}"
    else:
        message = "".join(traceback.format_exception(error)).rstrip()
    print(printable_lines(message), file=sys.stderr, flush=True)
    return 1
