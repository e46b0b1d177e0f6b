"""What a new run fits on its cases while it takes its first steps. No step needs it, but every checkpoint does."""

import concurrent.futures

import jax

from hrn_jax.hardware import cluster
from hrn_jax.hardware.sharding import from_first_process, make_mesh, shard
from hrn_jax.inference.familiarity import Familiarity
from hrn_jax.models.seam import LearnerWithPrior, Params
from hrn_jax.storage.checkpoints import CheckpointWriter
from hrn_jax.storage.weight_files import HostParams, write_safetensors
from hrn_jax.storage.workdir import FAMILIARITY_FILE, Workdir
from hrn_jax.training.plan import Plan


class BackgroundFit:
    """Fits an ensemble's prior and the `Familiarity`, in a thread that touches no device and writes nothing."""

    def __init__(self, plan: Plan) -> None:
        thread = concurrent.futures.ThreadPoolExecutor(1)
        self._fitted = thread.submit(_fit, plan, cluster.is_main_process())
        thread.shutdown(wait=False)

    def is_done(self) -> bool:
        """In every process, and each must ask."""
        return all(cluster.gather(self._fitted.done()))

    def store(self, workdir: Workdir, frozen: Params) -> Params:
        """Waits for the fit, and gives `frozen` with the prior's weights. Every process must call it."""
        prior, familiarity = self._fitted.result()
        if familiarity:
            write_safetensors(workdir.path / FAMILIARITY_FILE, familiarity.to_arrays())
        if prior:
            frozen = frozen | shard(from_first_process(prior), make_mesh(jax.devices()))
        if frozen:
            with CheckpointWriter(workdir.frozen, keep=1) as writer:
                writer.save(0, {"frozen": frozen}, {})
        return frozen


def _fit(plan: Plan, is_main_process: bool) -> tuple[HostParams, Familiarity | None]:
    prior = plan.learner.fit_prior(plan.splits.train) if isinstance(plan.learner, LearnerWithPrior) else {}
    return prior, Familiarity.fit(plan.splits.train) if is_main_process else None
