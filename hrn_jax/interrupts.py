"""Makes Ctrl-C and SIGTERM end a command at once, whatever it is doing. Only a command's entry point turns this on.

KeyboardInterrupt would not do. Python drops it in a garbage collector's callback, of which JAX has one; an extension
that is being imported aborts on it; and it is not raised while XLA compiles. So a thread hears the signal, undoes what
`on_interrupt` lists, and ends the process.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

_SECONDS_TO_CLEAN_UP = 5
_cleanups: list[Callable[[], object]] = []


@contextlib.contextmanager
def on_interrupt(cleanup: Callable[[], object]) -> Iterator[None]:
    """Calls `cleanup` if a signal ends the command inside the block, in which case no `finally` runs."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


def exit_on_signals(sigterm_status: int) -> None:
    """From now on, unless the program sets a handler of its own, as training does to save first."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)  # Written to even while the main thread is outside Python.
    statuses: dict[int, int] = {signal.SIGINT: 128 + signal.SIGINT, signal.SIGTERM: sigterm_status}

    def clean_up_and_exit() -> None:
        number = os.read(reader, 1)[0]
        while signal.getsignal(number) is not halt_main_thread:
            number = os.read(reader, 1)[0]
        for cleanup in _cleanups[::-1]:
            with contextlib.suppress(Exception):
                cleanup()
        os._exit(statuses[number])

    def halt_main_thread(number: int, frame: object) -> None:
        """So that it starts nothing new meanwhile. It may hold a lock that a cleanup needs, hence the time limit."""
        thread.join(_SECONDS_TO_CLEAN_UP)
        os._exit(statuses[number])

    def restore_defaults() -> None:
        """A forked worker shares the pipe, so the SIGTERM that ends it would end its parent too."""
        signal.set_wakeup_fd(-1)
        for number in statuses:
            if signal.getsignal(number) is halt_main_thread:
                signal.signal(number, signal.SIG_DFL)

    thread = threading.Thread(target=clean_up_and_exit, daemon=True)
    thread.start()
    os.register_at_fork(after_in_child=restore_defaults)
    for number in statuses:
        if signal.getsignal(number) != signal.SIG_IGN:  # A shell asks that of a job in the background.
            signal.signal(number, halt_main_thread)
