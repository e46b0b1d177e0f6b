"""The files of a work directory. None names its own location, so the directory can be moved."""

import json
from typing import Any

from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike, resolve_path, write_json
from hrn_jax.storage.upgrades import FORMAT_VERSION, upgraded

RUNS = "runs"
MODEL_FILE, FAMILIARITY_FILE = "model.json", "familiarity.safetensors"
_RUN_KEYS = {"name", "dataset", "config", "data", "steps", "started_in_format"}


def damaged(path: Path, cause: object) -> UserError:
    return UserError(f"{path} is damaged ({cause}). Restore it from a copy, or train or export the model again.")


def write_versioned(path: Path, value: dict[str, Any]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION} | value)


def read_versioned(path: Path) -> dict[str, Any]:
    """In today's format, whichever release wrote it."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {saved['format_version']}, and this release reads up to version "
                f"{FORMAT_VERSION}. Upgrade hrn_jax."
            )
        return upgraded(path.name, saved)
    except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from error


class Workdir:
    """The folder of one run."""

    def __init__(self, path: PathLike) -> None:
        self.path = resolve_path(path)
        self.run = self.path / "run.json"
        self.checkpoints = self.path / "checkpoints"
        self.best = self.path / "best"
        self.frozen = self.path / "frozen"
        self.library_log = self.path / "libraries.log"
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
        run = read_versioned(self.run)
        if missing := _RUN_KEYS - run.keys():
            raise damaged(self.run, f"it has no {min(missing)!r}")
        return run


def newest_workdir() -> Workdir:
    runs = [Workdir(path) for path in Path(RUNS).iterdir()] if Path(RUNS).is_dir() else []
    trained = [run for run in runs if run.run.exists() and run.metrics.exists()]
    if not trained:
        raise UserError(f"There is no run under {RUNS}/. Give --workdir, or train first.")
    return max(trained, key=lambda run: run.metrics.stat().mtime)
