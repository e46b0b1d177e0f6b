"""What the local devices offer, and JAX's settings for them."""

import os
from typing import Any

import jax
import psutil

from hrn_jax.files import cache_dir

GIB = 2**30
# The makers' dense bfloat16 peaks with float32 accumulation, in TFLOP/s. The first name that matches counts.
_PEAKS = {
    "RTX 3090 Ti": 80, "RTX 3090": 71, "RTX 4090": 165, "A100": 312, "H100 PCIe": 756, "H100 80GB": 989, "H200": 989,
    "TPU v4": 275, "TPU v5 lite": 197, "TPU v5": 459, "TPU v6 lite": 918,
}  # fmt: skip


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
    return device.platform == "tpu" or (device.platform == "gpu" and float(device.compute_capability) >= 8)


def total_memory(device: Any) -> int:
    """Bytes that JAX may use on the device. Never its free memory, which would make runs differ."""
    if is_cpu(device):
        return psutil.virtual_memory().total // jax.local_device_count()
    return device.memory_stats()["bytes_limit"]


def memory_needed(compiled: jax.stages.Compiled) -> int:
    """Bytes on each device while the program runs."""
    sizes = compiled.memory_analysis()
    assert sizes is not None
    return (
        sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes + sizes.temp_size_in_bytes
    )


def peak_flops(device: Any) -> float | None:
    return next((peak * 1e12 for name, peak in _PEAKS.items() if name in device.device_kind), None)
