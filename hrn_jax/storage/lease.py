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
import fsspec

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike, is_remote, resolve_path, writing

LOCK_FILE = ".lock"

_SECONDS_BETWEEN_RENEWALS = 4
_SECONDS_TO_EXPIRE = 30


class WorkdirLock(Protocol):
    """The right to write in a work directory."""

    def check(self) -> None:
        """Raises UserError if it has been lost. Costs nothing while all is well."""


@contextlib.contextmanager
def lock_workdir(path: PathLike) -> Iterator[WorkdirLock]:
    """For the main process alone. Refuses a directory that a living run has, and waits out a killed run's lease."""
    folder = resolve_path(path)
    lock = _Lease(folder) if is_remote(folder) else _FileLock(folder)
    lock.acquire()
    try:
        yield lock
    finally:
        lock.release()


def _in_use(folder: Path, holder: str = "") -> UserError:
    where = f" ({holder})" if holder else ""
    return UserError(f"Another `train` is using {folder}{where}. Stop it, or give another --workdir.")


class _FileLock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = filelock.FileLock(os.fspath(folder / LOCK_FILE), blocking=False)

    def acquire(self) -> None:
        try:
            with writing(self._folder):
                self._lock.acquire()
        except filelock.Timeout:
            raise _in_use(self._folder) from None

    def check(self) -> None:
        """The system keeps the lock until the process ends, however it ends."""

    def release(self) -> None:
        self._lock.release()


class _Version(NamedTuple):
    generation: str  # Changes with every write.
    holder: str


_ABSENT = _Version("0", "")


class _Lease:
    """An object that its holder rewrites every few seconds, each time only if nobody else has written it since.

    It has expired once a rival has watched it stand still for long enough, so no two clocks need to agree.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._client = fsspec.filesystem("gcs")
        self._bucket, self._name, _ = self._client.split_path(os.fspath(folder / LOCK_FILE))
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
            found = self._watch(found)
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
            self._client.call("DELETE", "b/{}/o/{}", self._bucket, self._name, ifGenerationMatch=self._generation)

    def _watch(self, first: _Version) -> _Version:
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

    def _write(self, generation: str) -> bool:
        """Whether the lease is ours, after writing it on condition that it is still at `generation`."""
        started = time.time()
        url = self._client.base.replace("/storage/", "/upload/storage/") + f"b/{self._bucket}/o"
        request = {"uploadType": "media", "name": self._name, "ifGenerationMatch": generation}
        try:
            written = self._client.call("POST", url, data=self._holder.encode(), json_out=True, **request)
        except FileExistsError:  # The condition failed, perhaps by a write of ours whose answer was lost.
            found = self._read()
            if found.holder == self._holder:
                self._generation = found.generation
            return found.holder == self._holder
        self._generation, self._renewed = written["generation"], started
        return True

    def _read(self) -> _Version:
        address = ("b/{}/o/{}", self._bucket, self._name)
        try:
            generation = self._client.call("GET", *address, json_out=True)["generation"]
            _, holder = self._client.call("GET", *address, alt="media")
        except FileNotFoundError:
            return _ABSENT
        return _Version(generation, holder.decode(errors="replace"))
