"""The bytes that each of 8 TPU chips sends in one update. Eight CPU devices get the same collectives from XLA."""

import argparse

import jax

from benchmarks.hlo_costs import Program
from benchmarks.workload import add_cases_flag, full_size_plan
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.models.gradient import GradientLearner

_CHIPS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_cases_flag(parser)
    parser.add_argument("--configs", nargs="+", default=["base", "fast"])
    flags = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", _CHIPS)
    print("| config | MB sent by each chip |\n| --- | ---: |")
    for name in flags.configs:
        learner = full_size_plan(name, flags.cases).learner
        assert isinstance(learner, GradientLearner)
        step = next(learner.candidate_steps(jax.devices()[0], make_mesh(jax.devices())))
        compiled = step.trace(learner.state_shapes()).lower().compile({"xla_backend_optimization_level": 0})
        print(f"| `{name}` | {Program(str(compiled.as_text())).bytes_sent(_CHIPS) / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
