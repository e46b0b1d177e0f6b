"""Fetches a file that is pinned by its git blob id."""

import hashlib
import os
from typing import IO

import filelock
import requests
from rich.progress import DownloadColumn, Progress

from hrn_jax import console
from hrn_jax.files import Path, atomic_write

_CHUNK = 1 << 16
_TIMEOUT_SECONDS = 30


class DownloadError(Exception):
    pass


def download_once(url: str, blob_id: str, path: Path) -> Path:
    """The file takes its name only once it is whole and verified, so one that exists can be trusted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{path}.lock"):
        if not path.exists():
            console.log.info(f"Downloading {url}")
            with atomic_write(path) as file:
                _fetch(url, file)
                file.flush()
                if (found := git_blob_id(file.name)) != blob_id:
                    raise DownloadError(f"its git blob id is {found}, not {blob_id}")
    return path


def git_blob_id(path: str) -> str:
    header = b"blob %d\0" % os.path.getsize(path)
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest()


def _fetch(url: str, file: IO[bytes]) -> None:
    columns = (*Progress.get_default_columns(), DownloadColumn())
    bar = Progress(*columns, console=console.progress, transient=True, disable=not console.progress.is_terminal)
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response, bar:
            response.raise_for_status()
            task = bar.add_task("Downloading", total=int(response.headers.get("Content-Length", 0)) or None)
            for chunk in response.iter_content(_CHUNK):
                bar.advance(task, file.write(chunk))
    except requests.HTTPError as error:
        raise DownloadError(str(error).partition(" for url")[0]) from None
    except requests.RequestException as error:
        raise DownloadError(f"the connection failed with {type(error).__name__}") from None
