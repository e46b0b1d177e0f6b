"""Several processes on `jax.distributed`. Everything here also works in a single process, without a network.

JAX takes a second to import, and a fitted model predicts without it. So this module imports it only where needed.
"""

import argparse
import contextlib
import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from hrn_jax.console import log, progress, report_failure
from hrn_jax.errors import UserError

if TYPE_CHECKING:
    from hrn_jax.hardware.devices import DeviceDescription

T = TypeVar("T")


class OtherProcessError(Exception):
    """Something that every process attempted has failed in another one."""


class ClusterLayout(NamedTuple):
    """How many processes and devices work together, and which process this is."""

    processes: int = 1
    process_index: int = 0
    devices: int = 1


def layout() -> ClusterLayout:
    """A program that has not imported JAX has joined no other process, and uses no device."""
    jax = sys.modules.get("jax")
    return ClusterLayout(jax.process_count(), jax.process_index(), jax.device_count()) if jax else ClusterLayout()


@contextlib.contextmanager
def joined(flags: argparse.Namespace) -> Iterator[None]:
    """Joins the processes that the cluster flags name, if any. Only process 0 shows progress."""
    if not _initialize(flags):
        yield
        return
    _keep_stdout_for_results()
    if not is_main_process():
        log.setLevel(logging.ERROR)
        progress.quiet = True
    try:
        yield
    except BaseException as error:
        # A normal exit would wait for the others, which may be waiting for this process.
        os._exit(report_failure(error))


def is_main_process() -> bool:
    """Whether this is the process that writes logs and results."""
    return layout().process_index == 0


def gather(value: T) -> list[T]:
    """Every process's value, in order. Every process must call it, so it is also a barrier."""
    if layout().processes == 1:
        return [value]
    from jax.experimental import multihost_utils

    data = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = int(multihost_utils.process_allgather(np.int32(len(data))).max())
    padded = np.pad(data, (0, 2 ** longest.bit_length() - len(data)))  # Few sizes, so few compilations.
    return [pickle.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def barrier() -> None:
    gather(None)


def all_or_none(attempt: Callable[[], T]) -> T:
    """Runs `attempt`, which must not communicate, in every process. If it raises in any of them, it raises in all."""
    try:
        result = attempt()
    except Exception as error:
        gather(str(error))
        raise
    for process, message in enumerate(gather(None)):
        if message is not None:
            raise OtherProcessError(f"in process {process}: {message}")
    return result


def weakest_device() -> "DeviceDescription":
    """The least memory and the oldest processor of any process. All plan for it, so that all compile one step."""
    import jax

    from hrn_jax.hardware.devices import DeviceDescription, describe_device

    devices = gather(describe_device(jax.local_devices()[0]))
    return DeviceDescription(
        platform=devices[0].platform,
        compute_capability=min(device.compute_capability for device in devices),
        memory=min(device.memory for device in devices),
        avx512_bf16=all(device.avx512_bf16 for device in devices),
    )


def _keep_stdout_for_results() -> None:
    """Gloo announces its connections on descriptor 1, which would put them among piped predictions."""
    sys.stdout = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="backslashreplace")
    os.dup2(2, 1)


def _initialize(flags: argparse.Namespace) -> bool:
    by_hand = [flags.coordinator, flags.processes, flags.process_id]
    if by_hand.count(None) not in (0, 3):
        raise UserError("--coordinator, --processes and --process_id go together.")
    if not flags.distributed and not flags.coordinator:
        return False
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM, which training handles.
    if flags.coordinator:
        jax.distributed.initialize(
            flags.coordinator,
            flags.processes,
            flags.process_id,
            coordinator_bind_address=flags.coordinator,
            cluster_detection_method="deactivate",
        )
    else:
        jax.distributed.initialize(local_device_ids=_local_device_ids())
    return True


def _local_device_ids() -> list[int] | None:
    """JAX gives a node's nth task its nth GPU, but Slurm may show each task only its own. None leaves it to JAX."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    sees_one_gpu = visible and "," not in visible
    return [0] if sees_one_gpu and "JAX_LOCAL_DEVICE_IDS" not in os.environ else None
