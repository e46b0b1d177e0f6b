"""A work directory's record of its run, and the checks that keep any other run out of it."""

import contextlib
import copy
import dataclasses
import functools
import importlib.metadata
import json
import operator
import platform
from typing import Any

from hrn_jax.chain.tasks import Chain
from hrn_jax.config import HARMLESS, Config, check_config, settings_of
from hrn_jax.config_files import TASKS_KEY, RequestedConfig
from hrn_jax.console import log
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.formats.serial import write_cases
from hrn_jax.hardware import cluster
from hrn_jax.models.families import save_spec
from hrn_jax.scoring.comparison import commonest_labels, flatten
from hrn_jax.storage.checkpoints import Checkpoint, restore_newest, saved_steps, set_aside
from hrn_jax.storage.run_cases import fingerprints
from hrn_jax.storage.upgrades import FORMAT_VERSION
from hrn_jax.storage.workdir import FAMILIARITY_FILE, MODEL_FILE, Workdir, write_versioned
from hrn_jax.training.plan import Plan

# A run may be made longer or shorter, or validated and computed differently, and still be the same run.
_MAY_CHANGE = {
    *HARMLESS,
    *(f"train.{name}" for name in ("epochs", "max_steps", "validate_every", "patience")),
    "model.precision",
    "model.pretrained",  # Only the first step reads it, so it may have moved.
    "model.classifier.word_vectors",
}
_RECORDED_PACKAGES = ("hrn_jax", "jax", "jaxlib")


def check_is_workdir(workdir: Workdir) -> None:
    """Training deletes old checkpoints and rewrites logs, so it must not mistake another program's for its own."""
    taken = [
        workdir.path / MODEL_FILE,
        workdir.checkpoints,
        workdir.best,
        workdir.frozen,
        workdir.metrics,
        workdir.cases("valid").parent,
    ]
    if not workdir.run.exists() and (found := [path.name for path in taken if path.exists()]):
        raise UserError(f"{workdir.path} has {found[0]} but is not a work directory. Give a new or empty --workdir.")


def earlier_run(workdir: Workdir) -> dict[str, Any] | None:
    """The record of the run to resume, or None if the directory holds no weights or results yet."""
    if not workdir.run.exists():
        return None
    run = workdir.read_run()
    return run if run.get("finished") or saved_steps(workdir.checkpoints) or saved_steps(workdir.best) else None


def resumed_config(name: str, request: RequestedConfig, run: dict[str, Any]) -> Config:
    """The requested config, but with the run's stored values in place of those that come from the shipped configs.

    A release may have changed those since the run started. What the user's own files and flags set, then or now, keeps
    its requested value, so `check_same_run` sees any change to it. So does all of a config that is not the run's own.
    """
    config = copy.deepcopy(request.config)
    # Formats 1 to 3 stored only the config's name.
    is_same_config = run["shipped"] == request.shipped if "shipped" in run else run["name"] == name
    if is_same_config:
        chosen = request.chosen | set(run.get("chosen", ()))
        for setting in settings_of(config):
            if setting.key not in chosen:
                stored = functools.reduce(operator.getitem, setting.key.split("."), run["config"])
                setattr(setting.section, setting.field.name, stored)
        if TASKS_KEY not in chosen:
            config.chain.tasks = Chain.from_json(run["config"]["chain"]).tasks
    requested = dict(flatten(dataclasses.asdict(request.config)))
    if kept := [key for key, value in flatten(dataclasses.asdict(config)) if value != requested[key]]:
        log.info(f"This run keeps the values that it started with for {', '.join(kept)}.")
    check_config(config)
    return config


def check_same_run(workdir: Workdir, run: dict[str, Any], config: Config, splits: Splits) -> None:
    before = _by_key(run["config"], run["data"])
    now = _by_key(dataclasses.asdict(config), fingerprints(splits))
    if changed := [key for key in before if key not in _MAY_CHANGE and before[key] != now.get(key)]:
        differences = "".join(f"\n  {key}: {_difference(before[key], now.get(key))}" for key in changed)
        raise UserError(
            f"{workdir.path} holds a different run:{differences}\n"
            "Resume it with its own settings and files, or give another --workdir."
        )
    if (source := run["config"]["model"]["pretrained"]) != config.model.pretrained:
        log.warning(f"This run started from {source or 'nothing'}. model.pretrained is not read again.")


def latest_checkpoint(workdir: Workdir, plan: Plan) -> Checkpoint:
    steps = saved_steps(workdir.checkpoints)
    if not steps:
        start = f" and --config.model.pretrained={workdir.path}" if plan.spec.family == "hrn" else ""
        raise UserError(
            f"{workdir.checkpoints} is gone or empty, so this run cannot go on. Nothing was changed. "
            f"To train further, give another --workdir{start}."
        )
    checkpoint = restore_newest(workdir.checkpoints, plan.learner.state_shapes())
    if not checkpoint:
        raise UserError(
            f"No checkpoint in {workdir.checkpoints} could be read. Nothing was changed. Run the same command again "
            "if the disk or bucket was at fault, or else give another --workdir."
        )
    set_aside(workdir.checkpoints, [step for step in steps if step > checkpoint.step])
    log.info(f"Resuming after step {checkpoint.step:,}.")
    return checkpoint


def record_start(workdir: Workdir, plan: Plan, request: RequestedConfig, earlier: dict[str, Any] | None) -> None:
    cluster.barrier()  # Every process has read what it needs of the old files.
    if cluster.is_main_process():
        if earlier and earlier["steps"] != plan.learner.steps:
            steps = f"{earlier['steps']:,} steps and now has {plan.learner.steps:,}"
            log.warning(f"The run had {steps}. The learning rate's schedule changes to match.")
        write_versioned(workdir.run, _record(plan, request, earlier))
        for split in plan.held_out:  # If a finished run is made longer, these describe weights that it will replace.
            for path in (workdir.scores(split), workdir.predictions(split), workdir.predictions(split, True)):
                path.unlink(missing_ok=True)
        if not earlier:
            _write_first_files(workdir, plan)
    cluster.barrier()


def record_end(workdir: Workdir, last_step: int) -> None:
    if cluster.is_main_process():
        write_versioned(workdir.run, workdir.read_run() | {"finished": True, "last_step": last_step})


def _write_first_files(workdir: Workdir, plan: Plan) -> None:
    save_spec(plan.spec, workdir.path)
    workdir.frozen.rmtree(missing_ok=True)
    (workdir.path / FAMILIARITY_FILE).unlink(missing_ok=True)
    for split in ("valid", "test"):
        workdir.cases(split).unlink(missing_ok=True)
    for split, corpus in plan.held_out.items():
        write_cases(workdir.cases(split), corpus.as_written())


def _record(plan: Plan, request: RequestedConfig, earlier: dict[str, Any] | None) -> dict[str, Any]:
    config = dataclasses.asdict(plan.config)
    if earlier:  # The source is not read again, so the record keeps the one that was.
        config["model"]["pretrained"] = earlier["config"]["model"]["pretrained"]
    return {
        "name": plan.name,
        "dataset": plan.spec.dataset,
        "config": config,
        "shipped": request.shipped,
        "chosen": sorted(request.chosen),
        "data": fingerprints(plan.splits),
        "steps": plan.learner.steps,
        "started_in_format": earlier["started_in_format"] if earlier else FORMAT_VERSION,
        "versions": earlier["versions"] if earlier else _versions(),
        "resumed_with": _later_versions(earlier) if earlier else [],
        "commonest": (earlier or {}).get("commonest") or commonest_labels(plan.splits.train),
    }


def _versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = dict.fromkeys(_RECORDED_PACKAGES)
    for package in _RECORDED_PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # A checkout runs without being installed.
            versions[package] = importlib.metadata.version(package)
    return versions | {"python": platform.python_version()}


def _later_versions(earlier: dict[str, Any]) -> list[dict[str, str | None]]:
    """Each change of versions since the run started, this one included."""
    later = earlier["resumed_with"]
    last = later[-1] if later else earlier["versions"]
    return later if _versions() == last else [*later, _versions()]


def _by_key(config: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    return dict(flatten(json.loads(json.dumps(config | {"contents of data": data}))))


def _difference(before: Any, now: Any) -> str:
    if isinstance(before, list) and isinstance(now, list):
        lost, gained = [one for one in before if one not in now], [one for one in now if one not in before]
        return f"lost {lost[:5]}, gained {gained[:5]}" if lost or gained else "another order"
    return f"was {before!r}, now {now!r}"
