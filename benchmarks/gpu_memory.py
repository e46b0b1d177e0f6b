"""Compiles the train and prediction programs for an RTX 3090 that is not there, and prints what they would cost.

Needs `jax[cuda12]` installed, and no GPU. It uses plain attention: cuDNN cannot be compiled without a card, and
the fallback has to fit too. Exits with an error if a program needs 20 GiB or more.
"""

import argparse
import sys
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import topologies

from benchmarks.hlo_costs import Cost, Program, Rates
from benchmarks.workload import add_cases_flag, full_size_plan
from hrn_jax.hardware.devices import GIB, DeviceDescription, memory_needed
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.models.gradient import GradientLearner, compile_to_fit
from hrn_jax.models.hrn.loss import HrnObjective
from hrn_jax.models.hrn.predict import ChainRunner
from hrn_jax.models.hrn.programs import CompileConfig
from hrn_jax.models.step import Placement

_MEMORY = int(0.75 * 24 * GIB)  # What JAX takes of the card by default.
_DEVICE = DeviceDescription("gpu", compute_capability=8.6, memory=_MEMORY)
_RATES = Rates(flops_per_second=71e12, bytes_per_second=936e9, launch_seconds=5e-6)  # The last is assumed.
_UPDATES = 10
_OPTIONS = {"xla_gpu_autotune_level": 0}  # Tuning would run kernels.
_CARD = {
    "threads_per_block_limit": 1024, "threads_per_warp": 32, "threads_per_core_limit": 1536, "core_count": 82,
    "shared_memory_per_block": 49152, "shared_memory_per_core": 102400, "shared_memory_per_block_optin": 101376,
    "block_dim_limit_x": 2**31 - 1, "block_dim_limit_y": 65535, "block_dim_limit_z": 65535, "fpus_per_core": 128,
    "memory_bandwidth": 936_096_000_000, "l2_cache_size": 6 * 2**20, "device_memory_size": 24 * GIB,
    "clock_rate_ghz": 1.695, "registers_per_core_limit": 65536, "registers_per_block_limit": 65536,
    "cuda_compute_capability": "{ major: 8 minor: 6 }",
}  # fmt: skip
_TARGET = (
    f"gpu_device_info {{ {' '.join(f'{key}: {value}' for key, value in _CARD.items())} }} platform_name: 'CUDA' "
    "dnn_version_info { major: 9 minor: 29 } runtime_version { major: 12 minor: 9 } "
    "device_description_str: 'NVIDIA GeForce RTX 3090'"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_cases_flag(parser)
    configs = ["base", "fast", "mt5_base", "hrn_bert", "hrn_qwen", "lawformer"]
    parser.add_argument("--configs", nargs="+", default=configs, help="hrn_qwen:Qwen/Qwen3-4B names another size")
    flags = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    mesh = make_mesh(topologies.get_topology_desc("3090", "cuda", target_config=_TARGET, topology="1x1x1").devices)
    print("| config | step | train GiB | predict GiB | launches | GB moved | TFLOP | seconds |\n" + "| --- " * 8 + "|")
    if max([_measure(name, flags.cases, mesh) for name in flags.configs]) >= 20 * GIB:
        sys.exit("A program needs 20 GiB or more.")


def _measure(name: str, cases: str | None, mesh: jax.sharding.Mesh) -> int:
    config_name, _, pretrained = name.partition(":")
    learner = full_size_plan(config_name, cases, pretrained).learner
    assert isinstance(learner, GradientLearner)
    steps = learner.candidate_steps(_DEVICE, mesh)
    step, compiled = compile_to_fit(steps, learner.state_shapes(mesh), _MEMORY, _OPTIONS)
    needs, costs = [memory_needed(compiled)], []
    if isinstance(objective := step.objective, HrnObjective):
        config = objective.batches.config
        compile_config = CompileConfig(config.backbone, objective.execution, mesh)
        programs = ChainRunner(config, compile_config, _DEVICE).trace_all()
        needs.append(max(memory_needed(traced.lower().compile(_OPTIONS)) for traced in programs))
        program, cost = Program(str(compiled.as_text())), Cost()
        for number in range(1, _UPDATES + 1):
            cost = cost.plus(program.cost(_RATES, _trips(objective, number)), 1 / _UPDATES)
        costs = [f"{cost.launches:,.0f}", f"{cost.bytes / 1e9:,.0f}", f"{cost.flops / 1e12:.1f}", f"{cost.seconds:.2f}"]
    cells = [f"`{name}`", objective.describe(), *(f"{need / GIB:.1f}" for need in needs), *costs]
    print(f"| {' | '.join(cells)} |", flush=True)
    return max(needs)


def _trips(objective: HrnObjective, step: int) -> Iterator[float]:
    """For each loop over micro-batches, and then on average for the loop over decoder rows inside it."""
    batch = objective.local_batch(step, Placement()).arrays
    for bucket, bucket_arrays in zip(objective.batches.buckets, batch, strict=True):
        start = 0
        for (_, size), count in zip(bucket.micro_batches, bucket_arrays.micro_batch_counts[0], strict=True):
            segments = bucket_arrays.readings.rows.segments[start : start + count * size]
            start += count * size
            yield int(count)
            if bucket.rows > bucket.rows_per_decoder_call:
                firsts = range(0, count * size, size)
                in_use = np.array([segments[first : first + size].any(axis=(0, 2)).sum() for first in firsts])
                yield np.ceil(in_use / bucket.rows_per_decoder_call).sum() / max(count, 1)


if __name__ == "__main__":
    main()
