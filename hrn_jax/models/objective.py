"""What a network gives the gradient learner: its loss and batches, and the groups of its parameters."""

from typing import Any, Literal, NamedTuple, Protocol

from jax import Array

from hrn_jax.models.seam import Params


class ParamGroup(NamedTuple):
    """How the optimizer treats a weight."""

    rate: Literal["general", "embedding", "encoder"] = "general"  # Which of the config's learning rates.
    decayed: bool = True


class Sums(NamedTuple):
    """Sums over one device's share. The step divides once, so the gradient cannot depend on how a batch is split."""

    gradient: Params  # Of `loss`.
    loss: Array  # []
    divisor: Array  # [], what the loss and its gradient are divided by
    task_losses: Array  # [tasks], for the logs
    task_counts: Array  # [tasks]


class Placement(NamedTuple):
    """Where a process stands among those that share each batch."""

    local_devices: int = 1
    process: int = 0
    processes: int = 1


class LocalBatch(NamedTuple):
    """One process's share of a step's batch."""

    arrays: Any  # A tree of NumPy arrays. Each device gets an equal slice of every array's first axis.
    flops: float  # Of training on it, or 0 if unknown.


class Objective(Protocol):
    """One way of computing the loss, such as with one size of micro-batch."""

    @property
    def tasks(self) -> tuple[str, ...]: ...

    @property
    def matmul_precision(self) -> str | None:
        """For `jax.default_matmul_precision`."""

    def describe(self) -> str:
        """For the log, such as "float32, micro-batches of 4×3×768"."""

    def accumulate(self, params: Params, batch: Any) -> Sums:
        """Runs on one device, on its slice of the batch."""

    def local_batch(self, step: int, placement: Placement) -> LocalBatch:
        """Every process must give the same shapes at a step. Each new set of shapes costs a compilation."""

    def largest_batch(self, devices: int) -> Any:
        """Arrays of the shapes that need the most memory."""
