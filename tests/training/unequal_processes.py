"""Run by test_clusters.py in two processes. The second has less memory, and cannot read the checkpoint of step 4."""

import argparse
import importlib
import json
import types

import jax
import orbax.checkpoint as ocp

from hrn_jax.console import run_command
from hrn_jax.flags import add_cluster_flags
from hrn_jax.hardware import cluster, devices
from hrn_jax.models.gradient import compile_to_fit


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("commands", type=json.loads, help="a list of commands, each a list of its name and flags")
    add_cluster_flags(parser)
    flags = parser.parse_args()
    with cluster.joined(flags):
        if not cluster.is_main_process():
            devices.total_memory = lambda device: devices.GIB
            fail_to_read_step_4()
        assert cluster.weakest_device().memory == devices.GIB
        check_that_both_take_the_step_that_fits_in_both()
        for command, *arguments in flags.commands:
            importlib.import_module(f"hrn_jax.{command}").main(arguments)


def fail_to_read_step_4():
    restore = ocp.CompositeCheckpointHandler.restore

    def failing(self, directory, *arguments, **options):
        if directory.parts[-3:] == ("resumed", "checkpoints", "4"):
            raise OSError("Input/output error")
        return restore(self, directory, *arguments, **options)

    ocp.CompositeCheckpointHandler.restore = failing


def check_that_both_take_the_step_that_fits_in_both():
    def step(elements, *, is_refused=False):
        def trace(state_shapes):
            if is_refused:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: as a TPU's compiler says it")
            return jax.jit(abs).trace(jax.ShapeDtypeStruct((elements,), "float32"))

        return types.SimpleNamespace(trace=trace, elements=elements)

    is_second = not cluster.is_main_process()
    steps = [step(3, is_refused=is_second), step(10_000 if is_second else 2), step(1)]
    assert compile_to_fit(steps, {}, memory=1000)[0].elements == 1


if __name__ == "__main__":
    run_command(main)
