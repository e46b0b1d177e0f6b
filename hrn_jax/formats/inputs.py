"""Opens a user's file, gzipped or not, and turns its bytes into text."""

import contextlib
import gzip
import math
import os
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, cast

import charset_normalizer

from hrn_jax.errors import UserError
from hrn_jax.files import PathLike, resolve_path


def file_type(path: PathLike) -> str:
    """A file's suffix in lower case, ignoring .gz: ".csv" for both cases.CSV and cases.csv.gz."""
    return PurePosixPath(os.fspath(path).lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def open_input(path: PathLike) -> Iterator[IO[bytes]]:
    """A file whose name ends in .gz is unpacked as it is read."""
    try:
        file = resolve_path(path).open("rb")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder. Name a file in it.") from None
    with file:
        if not os.fspath(path).lower().endswith(".gz"):
            yield file
            return
        try:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{path} is not a whole gzip file ({error}). Copy it again, or drop the .gz.") from None


def encoding_of(data: bytes, path: PathLike) -> str:
    # With any finite threshold, a text that is full of masks (×××) or brackets can be too messy for every encoding.
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "gb18030", "utf_16"], threshold=math.inf).best()
    if match is None:
        raise UserError(f"{path} is not plain text in UTF-8, GB18030 or UTF-16. Save it as UTF-8.")
    return match.encoding
