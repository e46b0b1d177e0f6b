"""What every command shares: results on standard output, logs on standard error, mistakes as one message."""

import logging
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from rich.console import Console

from hrn_jax.errors import UserError

# Markup is off because names and labels, such as [被告A], are the user's text.
results = Console(markup=False, emoji=False, highlight=False)
progress = Console(markup=False, emoji=False, highlight=False, stderr=True)
log = logging.getLogger("hrn_jax")


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        progress.print(prefix + record.getMessage(), soft_wrap=True)


def run_command(main: Callable[[], int | None]) -> NoReturn:
    log.addHandler(_AboveProgressBars())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        sys.exit(main())
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
