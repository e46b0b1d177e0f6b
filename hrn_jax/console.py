"""What every command shares: results on standard output, logs on standard error, mistakes as one message."""

import logging
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn, TypeVar

from rich.console import Console
from rich.progress import Progress

from hrn_jax.errors import UserError

T = TypeVar("T")

# Markup is off because names and labels, such as [被告A], are the user's text.
results = Console(markup=False, emoji=False, highlight=False)
progress = Console(markup=False, emoji=False, highlight=False, stderr=True)
log = logging.getLogger("hrn_jax")


def printable(text: str) -> str:
    """A user's text with control and formatting characters spelled out, so that it cannot steer a terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs") else char for char in text)


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        progress.print(prefix + record.getMessage(), soft_wrap=True)


def counting(items: Iterable[T], title: str, total: int | None) -> Iterator[T]:
    """Shows a progress bar in a terminal, and leaves standard output to the caller."""
    shown = progress.is_terminal and total != 1
    with Progress(console=progress, transient=True, redirect_stdout=results.is_terminal, disable=not shown) as bar:
        yield from bar.track(items, total=total, description=title)


def _set_up_logging() -> None:
    handler = _AboveProgressBars()
    # When one of Orbax's reads or writes fails it abandons the rest, and each would be reported at length.
    handler.addFilter(lambda record: record.name not in ("absl", "asyncio"))
    sys.unraisablehook = lambda _: None
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.INFO)


def run_command(main: Callable[[], int | None]) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    _set_up_logging()
    try:
        sys.exit(main())
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
