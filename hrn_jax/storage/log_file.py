"""A run's logs in JSON Lines, such as metrics.jsonl."""

import json
from typing import Any

from hrn_jax.errors import UserError
from hrn_jax.files import LocalFolder, Path, write_text, writing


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

    def __init__(self, folder: LocalFolder, name: str, resumed_step: int) -> None:
        self._folder, self._name = folder, name
        kept = [line for line in read_log(folder.destination / name) if line["step"] <= resumed_step]
        write_text(folder.path / name, "".join(json.dumps(line) + "\n" for line in kept))
        self.upload()

    def add(self, line: dict[str, Any]) -> None:
        path = self._folder.path / self._name
        with writing(path), open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")

    def upload(self) -> None:
        """Returns once every line is in the work directory, or raises."""
        self._folder.upload(self._name)
