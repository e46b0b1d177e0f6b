"""Guards a work directory: one run at a time, and only the run that it was started for."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

import filelock

from hrn_jax.config import HARMLESS
from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import is_remote, write_json
from hrn_jax.formats.serial import write_cases
from hrn_jax.hardware import cluster
from hrn_jax.models.hrn.spec import BLUEPRINT_FILE
from hrn_jax.storage.checkpoints import Checkpoints
from hrn_jax.storage.workdir import Workdir, read_versioned
from hrn_jax.training.plan import Plan

# A run may be made longer, or validated and computed differently, and still be the same run.
_MAY_CHANGE = {*HARMLESS, "train.epochs", "train.max_steps", "train.validate_every", "model.precision"}


@contextlib.contextmanager
def lock_workdir(workdir: Workdir) -> Iterator[None]:
    """The system releases the lock however the process ends. A bucket has no locks."""
    with contextlib.ExitStack() as stack:
        if cluster.is_main_process() and not is_remote(workdir.path):
            try:
                stack.enter_context(filelock.FileLock(os.fspath(workdir.path / ".lock"), blocking=False))
            except filelock.Timeout:
                raise UserError(
                    f"Another `train` is using {workdir.path}. Stop it, or give another --workdir."
                ) from None
        yield


def has_progress(workdir: Workdir) -> bool:
    return bool(Checkpoints(workdir.checkpoints).steps() or Checkpoints(workdir.best).steps())


def check_is_ours(workdir: Workdir) -> None:
    """Training deletes old checkpoints and rewrites logs, so it must not mistake another program's for its own."""
    taken = [
        workdir.path / BLUEPRINT_FILE,
        workdir.checkpoints,
        workdir.best,
        workdir.metrics,
        workdir.cases("valid").parent,
    ]
    if not workdir.run.exists() and (found := [path.name for path in taken if path.exists()]):
        raise UserError(f"{workdir.path} has {found[0]} but is not a work directory. Give a new or empty --workdir.")


def check_same_run(workdir: Workdir, plan: Plan) -> None:
    run, model = workdir.read_run(), read_versioned(workdir.path / BLUEPRINT_FILE)
    before, now = _identity(run, model), _identity(plan.to_json(), plan.spec.to_json())
    # A setting that an earlier release did not record cannot have been changed.
    if changed := [key for key in before if key not in _MAY_CHANGE and before[key] != now.get(key)]:
        differences = "".join(f"\n  {key}: {_difference(before[key], now.get(key))}" for key in changed)
        raise UserError(
            f"{workdir.path} holds a different run:{differences}\n"
            "Resume it with its own settings and files, or give another --workdir."
        )


def record_run(workdir: Workdir, plan: Plan, *, resuming: bool) -> None:
    cluster.barrier()  # Every process has read what it needs of the old files.
    if cluster.is_main_process():
        if resuming and (steps := workdir.read_run()["steps"]) != plan.order.steps:
            log.warning(f"The run had {steps:,} steps and now has {plan.order.steps:,}; the learning rate follows.")
        write_json(workdir.run, plan.to_json())
        for split in plan.held_out:  # A run that is made longer has results of weights that it will replace.
            for path in (workdir.scores(split), workdir.predictions(split), workdir.predictions(split, True)):
                path.unlink(missing_ok=True)
        if not resuming:
            plan.spec.save(workdir.path)
            for split in ("valid", "test"):
                workdir.cases(split).unlink(missing_ok=True)
            for split, corpus in plan.held_out.items():
                write_cases(workdir.cases(split), corpus)
    cluster.barrier()


def _identity(run: dict[str, Any], model: dict[str, Any]) -> dict[str, Any]:
    parts = (
        run["config"]
        | {"contents of data": run["data"]}
        | {key: model[key] for key in ("tokenizer", "labels", "architecture")}
    )
    return dict(_flatten(json.loads(json.dumps(parts))))


def _flatten(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield from _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _difference(before: Any, now: Any) -> str:
    if isinstance(before, list) and isinstance(now, list):
        lost, gained = [one for one in before if one not in now], [one for one in now if one not in before]
        return f"lost {lost[:5]}, gained {gained[:5]}" if lost or gained else "another order"
    return f"was {before!r}, now {now!r}"
