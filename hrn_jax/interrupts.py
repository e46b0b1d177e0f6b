"""Makes Ctrl-C and SIGTERM end a command, whatever it is doing.

An exception alone is not enough. Python drops one that is raised in a garbage collector's callback, of which JAX has
one; an extension that is being imported turns it into ImportError, or aborts; none is raised while XLA compiles.
"""

import _thread
import os
import signal
import sys
import threading
import time
import traceback
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_CLEAN_UP = 2


def hold_if_command() -> None:
    """Under `hrn-jax` or `python -m hrn_jax.NAME`, keeps signals waiting through the imports, until `listen`."""
    program = os.path.basename(sys.argv[0]) if sys.argv else ""
    if program == "hrn-jax" or (program == "-m" and sys.orig_argv[-len(sys.argv)].partition(".")[0] == "hrn_jax"):
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


class Interrupts:
    """Turns either signal into KeyboardInterrupt, and ends the process itself if that has no effect."""

    def __init__(self) -> None:
        self.status: int | None = None  # To exit with, once a signal has come.
        self._statuses: dict[int, int] = {number: 128 + number for number in _SIGNALS}
        self._is_due = False

    def listen(self, sigterm_status: int) -> None:
        self._statuses[signal.SIGTERM] = sigterm_status
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        threading.Thread(target=self._watch, args=(reader,), daemon=True).start()
        os.register_at_fork(after_in_child=self._leave_to_parent)
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # As a shell asks of a job in the background.
                signal.signal(number, self._receive)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)

    def raise_again(self) -> None:
        """In a moment: for when Python has dropped the exception, or an import could not survive it."""
        self._is_due = True

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.status = self.status or self._statuses[number]
        if not any("importlib._bootstrap" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)):
            raise KeyboardInterrupt
        self.raise_again()

    def _watch(self, reader: int) -> None:
        """Hears of a signal at once, even while the main thread is outside Python."""
        number = os.read(reader, 1)[0]
        while signal.getsignal(number) != self._receive:  # Training has its own handler, and takes time to save.
            number = os.read(reader, 1)[0]
        deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
        while time.monotonic() < deadline:
            time.sleep(0.02)
            if self._is_due:
                self._is_due = False
                _thread.interrupt_main(signal.Signals(number))
        os._exit(self.status or self._statuses[number])

    def _leave_to_parent(self) -> None:
        """A forked worker shares the pipe, so the SIGTERM that ends it would end its parent too."""
        signal.set_wakeup_fd(-1)
        for number in _SIGNALS:
            if signal.getsignal(number) == self._receive:
                signal.signal(number, signal.SIG_DFL)
