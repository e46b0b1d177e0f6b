"""A prepared copy of some records in the cache, as a TFDS data set with random access."""

import contextlib
import pathlib
import shutil
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from hrn_jax import console
from hrn_jax.errors import UserError
from hrn_jax.files import Path, cache_dir, is_remote, write_text, writing

if TYPE_CHECKING:
    from hrn_jax.datasets.record_builder import RecordBuilder

Generate = Callable[[dict[str, Any]], Iterable[bytes]]

_CHECKSUM_FILE = "checksum"
_READ_AT_ONCE = 256


class Records:
    """Byte strings in the order in which they were generated. Threads may share it."""

    def __init__(self, builder: "RecordBuilder", folder: Path) -> None:
        self._folder, self._record_of = folder, builder.record_of
        self.metadata: dict[str, Any] = dict(builder.info.metadata)
        self._length = builder.count()
        self._lock = threading.Lock()
        if self._length:
            self._source = builder.examples()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> bytes:
        position = range(self._length)[index]
        with self._reading():
            return self._record_of(self._source[position])

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, self._length, _READ_AT_ONCE):
            with self._reading():
                examples = self._source.__getitems__(range(start, min(start + _READ_AT_ONCE, self._length)))
            yield from map(self._record_of, examples)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (RuntimeError, OSError) as error:
            raise UserError(
                f"The prepared copy in {self._folder} was damaged or deleted while in use ({error}). "
                "Run the same command again, which prepares it anew."
            ) from error


def prepare_records(name: str, key: str, generate: Generate) -> Records:
    """Calls `generate` only if there is no complete, undamaged copy. It may fill its argument with JSON metadata."""
    import filelock  # Predicting does without it.

    if is_remote(cache_dir()):
        raise UserError(f"The cache {cache_dir()} is not on a local disk. Set HRN_CACHE to a local folder.")
    folder = cache_dir() / "records" / f"{name}-{key}"
    with writing(folder), filelock.FileLock(f"{folder}.lock"):
        if not _is_intact(folder):
            _prepare(name, generate, folder)
    return Records(_builder(name, generate, folder), folder)


def _builder(name: str, generate: Generate, folder: Path) -> "RecordBuilder":
    from hrn_jax.datasets.record_builder import RecordBuilder  # TFDS is slow to import, and predicting does without it.

    return RecordBuilder(lambda metadata: _with_progress(generate(metadata), name), data_dir=folder)


def _is_intact(folder: Path) -> bool:
    if not (folder / _CHECKSUM_FILE).exists():
        return False
    if (folder / _CHECKSUM_FILE).read_bytes() == _checksum(folder).encode():
        return True
    console.log.warning(f"The prepared copy in {folder} is damaged, so it is prepared again.")
    return False


def _prepare(name: str, generate: Generate, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        _builder(name, generate, folder).write()
        write_text(folder / _CHECKSUM_FILE, _checksum(folder))  # Last, so that it also marks the copy as complete.
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # It may be what filled the disk.
        raise


def _checksum(folder: Path) -> str:
    """Covers the metadata too. ArrayRecord checks only its records, and those only when a run gets to them."""
    checksum = 0
    for path in sorted(pathlib.Path(folder).rglob("*")):
        if path.is_file() and path.name != _CHECKSUM_FILE and not path.name.startswith("."):
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _with_progress(records: Iterable[bytes], title: str) -> Iterator[bytes]:
    title = console.printable(title)
    columns = (SpinnerColumn(), TextColumn("{task.description}: {task.completed:,}", markup=False), TimeElapsedColumn())
    is_live = console.progress.is_terminal
    with Progress(*columns, console=console.progress, transient=True, disable=not is_live) as bar:
        task = bar.add_task(f"Preparing {title}", total=None)
        for count, record in enumerate(records, 1):
            yield record
            bar.advance(task)
            if not is_live and count % 5000 == 0:
                console.log.info(f"Preparing {title}: {count:,}")
