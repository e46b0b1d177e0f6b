"""A `train` command from start to end: plan, check the work directory, train, report."""

import json
from typing import Any

from hrn_jax.config import Config
from hrn_jax.console import log, results
from hrn_jax.files import write_json
from hrn_jax.hardware import cluster
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.reports.tables import print_scores
from hrn_jax.storage.checkpoints import Checkpoints
from hrn_jax.storage.workdir import Workdir
from hrn_jax.training.loop import Trainer
from hrn_jax.training.plan import Plan
from hrn_jax.training.resuming import check_is_ours, check_same_run, has_progress, lock_workdir, record_run
from hrn_jax.training.stopping import Stopped


def train(name: str, config: Config, workdir: Workdir, *, profile: range = range(0)) -> bool:
    """Whether the run is finished. If not, it was asked to stop and its progress is saved."""
    check_is_ours(workdir)
    with lock_workdir(workdir):
        plan, steps_done = _plan(name, config, workdir)
        if steps_done > plan.order.steps or (steps_done == plan.order.steps and workdir.read_run().get("finished")):
            log.info(f"{workdir.path} has finished, after {steps_done:,} steps. Nothing was changed.")
        else:
            record_run(workdir, plan, resuming=has_progress(workdir))
            log.info(
                f"{plan.parameters:,} parameters; {plan.order.steps:,} steps of {config.train.batch_size} questions."
            )
            trainer = Trainer(workdir, plan, profile=profile)
            try:
                trainer.run()
            except Stopped:
                log.info(f"Stopped after step {trainer.step:,}, which is saved. Run the same command to go on.")
                return False
            if cluster.is_main_process():
                write_json(workdir.run, plan.to_json() | {"finished": True})
    if cluster.is_main_process() and plan.held_out:
        _print_result(workdir, plan)
    return True


def dry_run(name: str, config: Config, workdir: Workdir) -> dict[str, Any]:
    plan, steps_done = _plan(name, config, workdir)
    return {"name": name, "steps": plan.order.steps, "steps_done": steps_done, "disk_bytes": plan.disk_bytes}


def _plan(name: str, config: Config, workdir: Workdir) -> tuple[Plan, int]:
    """With the steps done so far. A directory with no checkpoint has nothing to lose, and takes any plan."""
    if not has_progress(workdir):
        return Plan.make(name, config), 0
    plan = Plan.make(name, config, HrnSpec.load(workdir.path).tokenizer)
    check_same_run(workdir, plan)
    return plan, max(Checkpoints(workdir.checkpoints).steps(), default=0)


def _print_result(workdir: Workdir, plan: Plan) -> None:
    split = list(plan.held_out)[-1]
    results.print(f"The {split} split{' (synthetic cases)' if plan.spec.dataset == 'synthetic' else ''}:")
    print_scores(json.loads(workdir.scores(split).read_bytes()))
