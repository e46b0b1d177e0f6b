"""A run's logs in JSON Lines, such as metrics.jsonl."""

import json
from typing import Any, Self

from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.growing_file import GrowingFile


def read_log(path: Path) -> list[dict[str, Any]]:
    """The complete lines of a log: a killed run can leave half of the last one."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [_read_line(path, number, line) for number, line in enumerate(lines, 1) if line.strip()]


def _read_line(path: Path, number: int, text: bytes) -> dict[str, Any]:
    try:
        line = json.loads(text)
    except ValueError:
        line = None
    if not isinstance(line, dict) or not isinstance(line.get("step"), int):
        raise UserError(f"{path}, line {number} is damaged. Delete that line, or restore the file from a copy.")
    return line


class LogFile:
    """A log that has each step once: lines past the checkpoint being resumed are dropped. For the main process."""

    def __init__(self, path: Path, resumed_step: int) -> None:
        self.lines = [line for line in read_log(path) if line["step"] <= resumed_step]
        self._file = GrowingFile(path, b"".join(map(_encode, self.lines)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._file.close()
        if not failure:
            self.flush()

    def add(self, line: dict[str, Any]) -> None:
        self.lines.append(line)
        self._file.append(_encode(line))

    def flush(self) -> None:
        """Raises unless every line is in the file. Without it before a checkpoint, a kill could leave a gap."""
        self._file.flush()


def _encode(line: dict[str, Any]) -> bytes:
    return json.dumps(line).encode() + b"\n"
