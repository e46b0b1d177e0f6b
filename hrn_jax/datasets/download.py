"""Fetches a file that is pinned by its git blob id."""

import contextlib
import hashlib
import os
from typing import IO

import filelock
import requests
from requests.adapters import HTTPAdapter
from rich.progress import DownloadColumn, Progress
from urllib3 import Retry

from hrn_jax import console
from hrn_jax.files import Path, atomic_write, writing

_CHUNK = 1 << 16
_TIMEOUT_SECONDS = 30
_RETRY = Retry(total=3, backoff_factor=1, status_forcelist=(408, 429, 500, 502, 503, 504), raise_on_status=False)
_TRANSFERS = 3


class DownloadError(Exception):
    """A failed download. Its message is only the cause, and the caller adds what to do instead."""


def download_once(url: str, blob_id: str, path: Path) -> Path:
    """The file takes its name only once it is whole and verified, so one that exists can be trusted."""
    with writing(path), filelock.FileLock(f"{path}.lock"):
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
    """`Retry` covers a request until its answer begins. A transfer that breaks after that is started again."""
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        for _ in range(_TRANSFERS):
            with _request(session, url) as response, contextlib.suppress(requests.RequestException):
                return _receive(response, file)
    raise DownloadError(f"the connection broke {_TRANSFERS} times")


def _request(session: requests.Session, url: str) -> requests.Response:
    try:
        response = session.get(url, stream=True, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
    except requests.HTTPError as error:
        raise DownloadError(str(error).partition(" for url")[0]) from None
    except requests.RequestException as error:
        raise DownloadError(f"the connection failed with {type(error).__name__}") from None
    return response


def _receive(response: requests.Response, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=console.progress, transient=True, disable=not console.progress.is_terminal) as bar:
        task = bar.add_task("Downloading", total=int(response.headers.get("Content-Length", 0)) or None)
        for chunk in response.iter_content(_CHUNK):
            bar.advance(task, file.write(chunk))
