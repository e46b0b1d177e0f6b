"""Paths, local or gs://, and writes that never leave half a file."""

import contextlib
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from typing import IO, Any

import fsspec
from etils.epath import Path, PathLike

__all__ = [
    "Path",
    "PathLike",
    "atomic_write",
    "cache_dir",
    "fingerprint",
    "is_remote",
    "resolve_path",
    "write_json",
    "write_text",
]

# A cached listing would hide what another host, or Orbax, has written since.
fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def resolve_path(path: PathLike) -> Path:
    """Every path that a user gives passes through here. A shell leaves the ~ of --out=~/x alone."""
    return Path(path) if is_remote(path) else Path(os.path.expanduser(path))


def cache_dir() -> Path:
    """Where prepared data and compiled programs are kept. Everything in it can be made again."""
    default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "hrn_jax"
    return Path(os.environ.get("HRN_CACHE", default)).expanduser()


def fingerprint(*parts: object) -> str:
    """A short hash of values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Opens a file for writing that takes its name only once it is complete."""
    path = Path(path)
    if is_remote(path):
        # A bucket has no rename, but an object appears only when its upload has finished.
        with tempfile.NamedTemporaryFile() as spool:
            yield spool
            spool.flush()
            fsspec.filesystem("gcs").put_file(spool.name, os.fspath(path))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")
