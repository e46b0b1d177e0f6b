"""Cases per second of hrn_jax against tuned PyTorch, at mT5-small's size. Each system runs alone in its own process."""

import argparse
import concurrent.futures
import logging
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from benchmarks import ours, random_model, workload
from hrn_jax.config_files import load_config
from hrn_jax.formats.readers import read_cases
from hrn_jax.formats.serial import write_cases
from hrn_jax.training.plan import Plan

PEERS = {"tuned": "TunedPeer", "compiled": "CompiledPeer", "released": "ReleasedPeer"}
OURS = {"base": ("base", 3), "fast": ("fast", 16), "once": ("fast", 3)}  # Config and paragraphs.


class Result(NamedTuple):
    cases_per_second: list[float]  # Of each pass.
    flops_per_case: float
    peak_bytes: int
    compile_seconds: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workload.add_cases_flag(parser)
    parser.add_argument(
        "--model", help="an mT5-small folder; default: random weights and a tokenizer made from the cases"
    )
    parser.add_argument("--sample", type=int, help="cases to time; default: 4 on a CPU, 48 on a GPU")
    parser.add_argument("--passes", type=int, default=3, help="`released`, which is slow, gets one and no warm-up")
    parser.add_argument("--systems", nargs="+", choices=[*PEERS, *OURS], default=["tuned", "compiled", "base", "fast"])
    parser.add_argument("--modes", nargs="+", choices=["train", "predict"], default=["train", "predict"])
    ours.add_precision_flag(parser)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ.get("JAX_COMPILATION_CACHE_DIR", f"{folder}/compiled")
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"
        sample, model = alone(_prepare, flags, folder)
        for mode in flags.modes:
            precision = alone(ours.precision_for, mode, flags.precision)
            device, peak = alone(ours.matmul_peak, precision)
            print(f"\n{mode} in {precision} on {device}: {peak / 1e9:,.0f} GFLOP/s in a large matrix product.\n")
            print("| system | × best peer | cases/s | peak GiB | compile s | share of peak |")
            print("| --- | ---: | --- | ---: | ---: | ---: |")
            results: dict[str, Result] = {}
            for system in flags.systems:
                results[system] = alone(_measure, system, mode, precision, sample, model, flags.passes)
            for system in results:
                print(_row(system, results, peak), flush=True)


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _prepare(flags: argparse.Namespace, folder: str) -> tuple[str, str]:
    is_cpu = jax.default_backend() == "cpu"
    source = flags.cases or workload.long_cases()
    sample = workload.typical_sample(list(read_cases(source)), flags.sample or (4 if is_cpu else 48))
    write_cases(f"{folder}/sample.jsonl", sample)
    characters, defendants = [len(case.fact) for case in sample], sum(len(case.defendants) for case in sample)
    print(f"The sample has {defendants} defendants, and facts of {characters} characters.", flush=True)
    return f"{folder}/sample.jsonl", flags.model or random_model.random_model("google/mt5-small", source)


def _measure(system: str, mode: str, precision: str, sample: str, model: str, passes: int) -> Result:
    logging.getLogger("hrn_jax").setLevel(logging.ERROR)  # It would warn that the two splits are the same cases.
    name, paragraphs = OURS.get(system, OURS["base"])
    settings = {"data.train": sample, "data.valid": sample, "model.pretrained": model, "chain.paragraphs": paragraphs}
    settings |= {
        "train.epochs": 1,
        "model.precision": precision,
        "model.head": "full" if system == "released" else "answers",
    }
    plan = Plan.make(name, load_config(name, [f"--config.{key}={value}" for key, value in settings.items()]))
    started = time.perf_counter()
    one_pass, compile_seconds, device_memory = _set_up(system, mode, plan)
    if system == "released":
        passes = 1
    elif system in PEERS or mode == "train":  # Our predictor has made a pass already.
        one_pass()
    before_timing = time.perf_counter() - started
    cases, seconds = len(plan.splits.train), timeit.repeat(one_pass, "gc.enable()", repeat=passes, number=1)
    if system == "compiled":  # It compiles as it meets shapes.
        compile_seconds = before_timing - statistics.median(seconds)
    flops = workload.forward_flops(plan) * (3 if mode == "train" else 1)  # The backward pass costs two forward ones.
    memory = device_memory() or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Result([cases / one for one in seconds], flops / cases, memory, compile_seconds)


def _set_up(system: str, mode: str, plan: Plan) -> tuple[Callable[[], None], float, Callable[[], int | None]]:
    if system in PEERS:
        from benchmarks import peer

        model = getattr(peer, PEERS[system])(plan, "float32" if system == "released" else plan.config.model.precision)
        return model.trainer() if mode == "train" else model.predictor(), 0.0, peer.device_memory
    return *(ours.trainer if mode == "train" else ours.predictor)(plan), ours.device_memory


def _row(system: str, results: dict[str, Result], peak: float) -> str:
    result = results[system]
    speeds = {name: statistics.median(one.cases_per_second) for name, one in results.items()}
    peers = [speeds[name] for name in PEERS if name in speeds]
    ratio = f"{speeds[system] / max(peers):.2f}" if peers else ""
    speed = f"{speeds[system]:.3g} ({min(result.cases_per_second):.3g} to {max(result.cases_per_second):.3g})"
    compile_seconds = f"{result.compile_seconds:.0f}" if result.compile_seconds else ""
    cells = [f"`{system}`", ratio, speed, f"{result.peak_bytes / 2**30:.1f}", compile_seconds]
    return "| " + " | ".join([*cells, f"{speeds[system] * result.flops_per_case / peak:.0%}"]) + " |"


if __name__ == "__main__":
    main()
