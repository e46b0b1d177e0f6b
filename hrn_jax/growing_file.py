"""A file that is added to as a run goes, on a disk or in a bucket, which cannot append."""

import logging
import os
import threading
import time

from hrn_jax.files import Path, atomic_write, is_remote, writing

_SECONDS_BETWEEN_WRITES = 1  # All that one Cloud Storage object takes.
_SECONDS_TO_CLOSE = 20

log = logging.getLogger("hrn_jax")


class GrowingFile:
    """Replaces `path` with `content`, then adds to it. Threads may share it.

    `append` neither fails nor waits for a bucket. What could not be written is warned of once, kept, and tried again.
    """

    def __init__(self, path: Path, content: bytes = b"", *, upload_every: float = _SECONDS_BETWEEN_WRITES) -> None:
        self.path = path
        self._content = bytearray(content)
        self._saved: int | None = None  # How many bytes of it the file has.
        self._saving = threading.RLock()  # A finalizer may log in the middle of a write.
        self._closed = threading.Event()
        self._warned = False
        # A process before this one may just have written the object.
        self._next_upload = time.monotonic() + _SECONDS_BETWEEN_WRITES
        self._uploader = threading.Thread(target=self._keep_uploading, args=(upload_every,), daemon=True)
        if is_remote(path):
            self._uploader.start()
        else:
            self._try_to_flush()

    def append(self, data: bytes) -> None:
        self._content.extend(data)
        if not is_remote(self.path):
            self._try_to_flush()

    def flush(self) -> None:
        """Returns once all that was appended is in the file, or raises."""
        with self._saving:
            if self._saved == len(self._content):
                return
            if is_remote(self.path):
                self._upload()
            elif self._saved is None:
                self._replace()
            else:
                self._write_after(self._saved)

    def close(self) -> None:
        """Tries once more, and does not wait long for a bucket."""
        self._closed.set()
        if is_remote(self.path):
            self._uploader.join(_SECONDS_TO_CLOSE)
        else:
            self._try_to_flush()

    def _replace(self) -> None:
        content = bytes(self._content)
        with atomic_write(self.path) as file:
            file.write(content)
        self._saved = len(content)

    def _upload(self) -> None:
        time.sleep(max(0, self._next_upload - time.monotonic()))
        try:
            self._replace()
        finally:
            self._next_upload = time.monotonic() + _SECONDS_BETWEEN_WRITES

    def _write_after(self, saved: int) -> None:
        self._saved = None  # A write that fails may leave a part, so the next replaces the file.
        with writing(self.path), open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "wb") as file:
            written = file.write(self._content[saved:])
        self._saved = saved + written

    def _keep_uploading(self, seconds: float) -> None:
        while not self._closed.wait(seconds):
            self._try_to_flush()
        self._try_to_flush()

    def _try_to_flush(self) -> None:
        try:
            self.flush()
        except Exception as error:  # A bucket's client has errors of many kinds.
            if not self._warned:
                self._warned = True
                log.warning(f"{self.path} could not be written, and will be tried again: {error}")
