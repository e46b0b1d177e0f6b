"""Lets one run at a time use a work directory: by a file lock on a disk, and by a lease in a bucket."""

import contextlib
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import filelock

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike, is_remote, resolve_path, writing
from hrn_jax.interrupts import on_interrupt

LOCK_FILE = ".lock"

_SECONDS_BETWEEN_RENEWALS = 4
_SECONDS_TO_EXPIRE = 30
_SECONDS_A_REQUEST = 10  # With its retries. Well under the time to expire, so that a holder soon learns of a failure.


class WorkdirLock(Protocol):
    """The right to write in a work directory."""

    def check(self) -> None:
        """Raises UserError if it has been lost. Costs nothing while all is well."""


@contextlib.contextmanager
def lock_workdir(path: PathLike) -> Iterator[WorkdirLock]:
    """For the main process alone. Refuses a directory that a living run has, and waits out a killed run's lease."""
    folder = resolve_path(path)
    lock = _take_lease(folder) if is_remote(folder) else _FileLock(folder)
    try:
        with on_interrupt(lock.release):
            yield lock
    finally:
        lock.release()


def _take_lease(folder: Path) -> "_Lease":
    try:
        lease = _Lease(folder)
        lease.acquire()
    except UserError:
        raise
    except Exception as error:  # A bucket's client has errors of many kinds.
        raise UserError(
            f"{folder} cannot be written ({error}). Check the bucket's name, that Application Default Credentials "
            'may write to it, and that the extra "gcs" is installed.'
        ) from error
    return lease


def _in_use(folder: Path, holder: str = "") -> UserError:
    where = f" ({holder})" if holder else ""
    return UserError(f"Another `train` is using {folder}{where}. Stop it, or give another --workdir.")


class _FileLock:
    def __init__(self, folder: Path) -> None:
        self._lock = filelock.FileLock(os.fspath(folder / LOCK_FILE), blocking=False)
        try:
            with writing(folder):
                self._lock.acquire()
        except filelock.Timeout:
            raise _in_use(folder) from None

    def check(self) -> None:
        """The system keeps the lock until the process ends, however it ends."""

    def release(self) -> None:
        self._lock.release()


class _Version(NamedTuple):
    generation: int  # Changes with every write.
    holder: str


_ABSENT = _Version(0, "")  # Cloud Storage takes generation 0 to mean that the object does not exist.


class _Lease:
    """An object that its holder rewrites every few seconds, each time only if nobody else has written it since.

    It has expired once another run has seen it unchanged for long enough, so no two clocks need to agree.
    """

    def __init__(self, folder: Path) -> None:
        from google.cloud import storage  # type: ignore[attr-defined]  # Only the `gcs` extra installs it.

        self._folder = folder
        bucket, _, self._name = os.fspath(folder / LOCK_FILE).removeprefix("gs://").partition("/")
        self._bucket = storage.Client(project=None).bucket(bucket)
        retry = storage.retry.DEFAULT_RETRY.with_timeout(_SECONDS_A_REQUEST)
        self._limits = {"timeout": _SECONDS_A_REQUEST, "retry": retry}
        self._holder = f"process {os.getpid()} on {socket.gethostname()}, lease {uuid.uuid4().hex[:8]}"
        self._generation = _ABSENT.generation
        self._renewed = 0.0  # By the wall clock, which goes on while a machine sleeps.
        self._lost = False
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def acquire(self) -> None:
        found = self._read()
        if found.holder:
            log.info(f"{self._folder} is leased to {found.holder}. Waiting {_SECONDS_TO_EXPIRE} s in case it has died.")
            found = self._wait_for_expiry(found)
        if not self._write(found.generation):
            raise _in_use(self._folder)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def check(self) -> None:
        if not self._is_fresh():
            try:
                self._renew()
            except Exception as error:  # A bucket's client has errors of many kinds.
                raise UserError(
                    f"The lease on {self._folder} could not be renewed ({error}), so this run stops without saving. "
                    "Run the same command again once the bucket can be written."
                ) from error
        if self._lost:
            raise UserError(
                f"This run has lost its lease on {self._folder}, and stops without saving. Another `train` has taken "
                f"the directory over, or {LOCK_FILE} was deleted. Run the same command again if no other is running."
            )

    def release(self) -> None:
        self._released.set()
        with self._renewing, contextlib.suppress(Exception):  # It will expire.
            self._bucket.delete_blob(self._name, if_generation_match=self._generation, **self._limits)

    def _wait_for_expiry(self, first: _Version) -> _Version:
        """The version that may be replaced, once the lease has expired or been released."""
        deadline = time.monotonic() + _SECONDS_TO_EXPIRE
        while time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_RENEWALS / 4)
            if (found := self._read()) == _ABSENT:
                return found
            if found != first:
                raise _in_use(self._folder, found.holder)
        return first

    def _is_fresh(self) -> bool:
        return time.time() - self._renewed < _SECONDS_TO_EXPIRE / 2

    def _keep_renewing(self) -> None:
        while not self._released.wait(_SECONDS_BETWEEN_RENEWALS):
            with contextlib.suppress(Exception):  # `check` reports a failure that lasts.
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            just_renewed = 0 <= time.time() - self._renewed < _SECONDS_BETWEEN_RENEWALS / 2
            if not (just_renewed or self._lost or self._released.is_set()):
                self._lost = not self._write(self._generation)

    def _write(self, generation: int) -> bool:
        """Whether the lease is ours, after writing it on condition that it is still at `generation`."""
        from google.api_core.exceptions import PreconditionFailed

        started, blob = time.time(), self._bucket.blob(self._name)
        try:
            blob.upload_from_string(self._holder, if_generation_match=generation, **self._limits)
        except PreconditionFailed:  # Perhaps because of a write of ours whose answer was lost.
            found = self._read()
            if found.holder == self._holder:
                self._generation = found.generation
            return found.holder == self._holder
        self._generation, self._renewed = blob.generation, started
        return True

    def _read(self) -> _Version:
        from google.api_core.exceptions import NotFound

        blob = self._bucket.blob(self._name)
        try:
            holder = blob.download_as_bytes(**self._limits)
        except NotFound:
            return _ABSENT
        return _Version(blob.generation, holder.decode(errors="replace"))
