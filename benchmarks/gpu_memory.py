"""Compiles the train and prediction programs for an RTX 3090 that is not there, and prints the memory they need.

Needs `jax[cuda12]` installed, and no GPU. It uses plain attention: cuDNN cannot be compiled without a card, and
the fallback has to fit too. Exits with an error if a program needs 20 GiB or more.
"""

import argparse
import sys

import jax
from jax.experimental import topologies

from benchmarks.random_model import random_model
from benchmarks.workload import spec_of
from hrn_jax.config_files import load_config
from hrn_jax.hardware.devices import GIB, memory_needed
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.models.gradient import GradientLearner, compile_to_fit
from hrn_jax.models.hrn.generation import Generator, batch_tokens
from hrn_jax.models.hrn.programs import Target
from hrn_jax.nn.architecture import Execution
from hrn_jax.training.plan import Plan

_MEMORY = int(0.75 * 24 * GIB)  # What JAX takes of the card by default.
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
    parser.add_argument("--cases", required=True, help="a labelled case file with some facts of over 20,000 characters")
    parser.add_argument("--configs", nargs="+", default=["base", "fast", "mt5_base"])
    flags = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    mesh = make_mesh(topologies.get_topology_desc("3090", "cuda", target_config=_TARGET, topology="1x1x1").devices)
    print("| config | largest micro-batch | train GiB | encode GiB | decode GiB |\n" + "| --- " * 5 + "|")
    if max(_measure(name, flags.cases, mesh) for name in flags.configs) >= 20 * GIB:
        sys.exit("A program needs 20 GiB or more.")


def _measure(name: str, cases: str, mesh: jax.sharding.Mesh) -> int:
    config = load_config(name, [f"--config.data.train={cases}"])
    config.model.pretrained = random_model(str(config.model.pretrained), cases, with_weights=False)
    plan = Plan.make(name, config)
    learner, spec = plan.learner, spec_of(plan)
    assert isinstance(learner, GradientLearner)
    steps = learner.candidate_steps(mesh.devices.flat[0], mesh)
    step, compiled = compile_to_fit(steps, learner.state_shapes(mesh), _MEMORY, _OPTIONS)
    target = Target(spec.architecture, Execution(dtype="bfloat16"), mesh)
    programs = Generator(spec, target, batch_tokens(spec, _MEMORY)).trace_largest()
    needs = [memory_needed(one) for one in (compiled, *(traced.lower().compile(_OPTIONS) for traced in programs))]
    largest = step.objective.describe()
    print(f"| `{name}` | {largest} | " + " | ".join(f"{need / GIB:.1f}" for need in needs) + " |", flush=True)
    return max(needs)


if __name__ == "__main__":
    main()
