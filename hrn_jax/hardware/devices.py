"""What the local devices offer, and JAX's settings for them."""

import dataclasses
import importlib.metadata
import os
import pathlib
import sys
from typing import Any

import jax
import psutil
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.console import log
from hrn_jax.errors import UserError
from hrn_jax.files import cache_dir

GIB = 2**30
# The makers' dense bfloat16 peaks with float32 accumulation, in TFLOP/s. The first name that matches counts.
_PEAKS = {
    "RTX 3090 Ti": 80, "RTX 3090": 71, "RTX 4090": 165, "A100": 312, "H100 PCIe": 756, "H100 80GB": 989, "H200": 989,
    "TPU v4": 275, "TPU v5 lite": 197, "TPU v5": 459, "TPU v6 lite": 918,
}  # fmt: skip
_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA's Triton matrix products fail to compile for some batch sizes, and cuBLAS takes any.
    "gpu": {"xla_gpu_enable_triton_gemm": False},
    # Left to itself, XLA uses half of each register of AVX-512. Other processors ignore this.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
}
# JAX refuses to start if both are set. The second is the older name.
_MEMORY_FRACTION, _OLD_MEMORY_FRACTION = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"


@dataclasses.dataclass(frozen=True)
class DeviceDescription:
    """What decides how a network is run on a device. It stands in for a `jax.Device` in the functions here."""

    platform: str  # cpu, gpu or tpu
    compute_capability: float = 0  # Of a GPU.
    memory: int = 0  # In bytes.
    avx512_bf16: bool = False  # Whether a CPU has these instructions.


def describe_device(device: Any) -> DeviceDescription:
    capability = float(device.compute_capability) if device.platform == "gpu" else 0
    return DeviceDescription(device.platform, capability, total_memory(device), is_cpu(device) and has_bfloat16(device))


def compiler_options(mesh: Mesh | AbstractMesh) -> dict[str, Any] | None:
    """For `jax.jit(..., compiler_options=...)` of every program that runs a network on this mesh."""
    return _COMPILER_OPTIONS.get(mesh.devices.flat[0].platform) if isinstance(mesh, Mesh) else None


def fix_gpu_memory_limit() -> None:
    """Makes JAX's limit the memory that it reserves at the start. Call it before JAX first uses a device.

    Left alone, jax 0.12 reserves 75% of a GPU and reports all of it as the limit. A step that was sized for that limit
    would fail whenever a desktop or cuDNN holds some of the rest.
    """
    if not os.environ.get(memory_fraction_variable()):
        os.environ[_MEMORY_FRACTION] = "0.75"


def memory_fraction_variable() -> str:
    """The name of the environment variable that sets JAX's share of a GPU's memory."""
    return _OLD_MEMORY_FRACTION if os.environ.get(_OLD_MEMORY_FRACTION) else _MEMORY_FRACTION


def warn_of_two_cudnns() -> None:
    """JAX's cuDNN for CUDA 12 and PyTorch's for CUDA 13 install the same files, so the later overwrites the earlier."""
    if all(any(importlib.metadata.distributions(name=f"nvidia-cudnn-cu{cuda}")) for cuda in (12, 13)):
        log.warning(
            "nvidia-cudnn-cu12 and nvidia-cudnn-cu13 are both installed, and overwrite each other. If JAX fails to "
            "load cuDNN, install hrn_jax in an environment without PyTorch's GPU build."
        )


def use_compilation_cache() -> None:
    """Keeps compiled programs between runs, unless JAX has been given a place for them already."""
    if jax.process_count() > 1 and jax.default_backend() == "cpu":
        return  # With jax 0.12, CPU processes hang in a collective if one has loaded its program and another has not.
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", os.fspath(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def is_cpu(device: Any) -> bool:
    return device.platform == "cpu"


def has_bfloat16(device: Any) -> bool:
    if not is_cpu(device):
        return device.platform == "tpu" or float(device.compute_capability) >= 8
    if isinstance(device, DeviceDescription):
        return device.avx512_bf16
    return sys.platform == "linux" and "avx512_bf16" in pathlib.Path("/proc/cpuinfo").read_text("utf-8")


def total_memory(device: Any) -> int:
    """Bytes that JAX may use on the device. Never its free memory, which would make runs differ."""
    if isinstance(device, DeviceDescription):
        return device.memory
    if is_cpu(device):
        return psutil.virtual_memory().total // jax.local_device_count()
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return limit
    raise UserError(
        f"JAX does not report the memory of this {device.device_kind}, so batches cannot be sized for it. "
        "If XLA_PYTHON_CLIENT_ALLOCATOR is set, unset it."
    )


def memory_needed(compiled: jax.stages.Compiled) -> int:
    """Bytes on each device while the program runs."""
    sizes = compiled.memory_analysis()
    assert sizes is not None
    return (
        sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes + sizes.temp_size_in_bytes
    )


def peak_flops(device: Any) -> float | None:
    return next((peak * 1e12 for name, peak in _PEAKS.items() if name in device.device_kind), None)
