"""The files of a work directory. None names its own location, so the directory can be moved."""

import json
from typing import Any

from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike, resolve_path

FORMAT_VERSION = 1  # Of work directories and exported models.
RUNS = "runs"


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    if saved.get("format_version") != FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {saved.get('format_version')}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade hrn_jax."
        )
    return saved


def read_log(path: Path) -> list[dict[str, Any]]:
    """The complete lines of a log: a killed run can leave half of the last one."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


class Workdir:
    def __init__(self, path: PathLike) -> None:
        self.path = resolve_path(path)
        self.run = self.path / "run.json"
        self.checkpoints = self.path / "checkpoints"
        self.best = self.path / "best"
        self.metrics = self.path / "metrics.jsonl"
        self.validations = self.path / "validation.jsonl"
        self.tensorboard = self.path / "tensorboard"

    def cases(self, split: str) -> Path:
        return self.path / "cases" / f"{split}.jsonl"

    def predictions(self, split: str, gold_first_level: bool = False) -> Path:
        return self.path / f"predictions-{split}{'-gold_first_level' if gold_first_level else ''}.jsonl"

    def scores(self, split: str) -> Path:
        return self.path / f"eval-{split}.json"

    def held_out_split(self, wanted: str | None) -> str:
        """`wanted`, or by default test and then valid, provided that the run has it."""
        self.read_run()
        for split in [wanted] if wanted else ["test", "valid"]:
            if self.cases(split).exists():
                return split
        raise UserError(f"{self.path} has no {wanted or 'held-out'} split. Give labelled cases with --cases=FILE.")

    def read_run(self) -> dict[str, Any]:
        if not self.run.exists():
            raise UserError(
                f"{self.path} is not a work directory: it has no run.json. Give the --workdir of a `train`."
            )
        return read_versioned(self.run)


def newest_workdir() -> Workdir:
    runs = [Workdir(path) for path in Path(RUNS).iterdir()] if Path(RUNS).is_dir() else []
    trained = [run for run in runs if run.run.exists() and run.metrics.exists()]
    if not trained:
        raise UserError(f"There is no run under {RUNS}/. Give --workdir, or train first.")
    return max(trained, key=lambda run: run.metrics.stat().mtime)
