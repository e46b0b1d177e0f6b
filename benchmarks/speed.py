"""Cases per second of hrn_jax and of two PyTorch peers, at mT5-small's size. Each runs alone, in its own process."""

import argparse
import concurrent.futures
import dataclasses
import logging
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from hrn_jax.config_files import load_config
from hrn_jax.datasets.synthetic import synthetic_cases
from hrn_jax.formats.readers import read_cases
from hrn_jax.formats.serial import write_cases

PEERS = ("released", "tuned")
OURS = {"paper": ("base", 3), "once": ("fast", 3), "fast.py": ("fast", 16)}  # Config and paragraphs.


class Result(NamedTuple):
    cases_per_second: float
    flops_per_second: float
    peak_bytes: int
    compile_seconds: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", help="a labelled case file; default: synthetic cases, repeated to a real length")
    parser.add_argument(
        "--model", help="an mT5-small folder; default: random weights and a tokenizer made from the cases"
    )
    parser.add_argument("--sample", type=int, help="cases to time; default: 4 on a CPU, 48 on a GPU")
    parser.add_argument("--systems", nargs="+", choices=[*PEERS, *OURS], default=[*PEERS, *OURS])
    parser.add_argument("--modes", nargs="+", choices=["train", "predict"], default=["train", "predict"])
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ.get("JAX_COMPILATION_CACHE_DIR", f"{folder}/compiled")
        device, peak, sample, model = _alone(_prepare, flags, folder)
        print(f"{device}: {peak / 1e9:,.0f} GFLOP/s in a large matrix product.\n")
        print(
            "| mode | system | cases/s | × released | × tuned | peak GiB | compile s | share of peak |\n"
            + "| --- " * 8
            + "|"
        )
        for mode in flags.modes:
            results: dict[str, Result] = {}
            for system in flags.systems:
                results[system] = _alone(_measure, system, mode, sample, model, device != "cpu")
                print(_row(mode, system, results, peak), flush=True)


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _prepare(flags: argparse.Namespace, folder: str) -> tuple[str, float, str, str]:
    from benchmarks import ours, random_model, workload

    device, peak = ours.matmul_peak()
    if not (source := flags.cases):
        cases = enumerate(synthetic_cases(200, "speed"))
        write_cases(
            source := f"{folder}/cases.jsonl", (dataclasses.replace(c, fact=c.fact * (5 + i % 60)) for i, c in cases)
        )
    sample = workload.typical_sample(list(read_cases(source)), flags.sample or (4 if device == "cpu" else 48))
    write_cases(f"{folder}/sample.jsonl", sample)
    characters, defendants = [len(case.fact) for case in sample], sum(len(case.defendants) for case in sample)
    print(
        f"{len(sample)} cases, {defendants} defendants, {min(characters):,} to {max(characters):,} characters.",
        flush=True,
    )
    return device, peak, f"{folder}/sample.jsonl", flags.model or random_model.random_model("google/mt5-small", source)


def _measure(system: str, mode: str, sample: str, model: str, warm_up: bool) -> Result:
    from benchmarks import workload
    from hrn_jax.training.plan import Plan

    logging.getLogger("hrn_jax").setLevel(logging.WARNING)
    name, paragraphs = OURS.get(system, OURS["paper"])
    settings = {"data.train": sample, "data.valid": sample, "model.pretrained": model, "chain.paragraphs": paragraphs}
    settings |= {"train.epochs": 1, "model.head": "full" if system in PEERS else "answers"}
    plan = Plan.make(name, load_config(name, [f"--config.{key}={value}" for key, value in settings.items()]))
    one_pass, compile_seconds, device_memory = _set_up(system, mode, plan)
    if warm_up:
        one_pass()
    started = time.perf_counter()
    one_pass()
    seconds = time.perf_counter() - started
    flops = workload.useful_flops(workload.readings_of(plan), workload.spec_of(plan).architecture) * (
        3 if mode == "train" else 1
    )
    memory = device_memory() or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Result(len(plan.splits.train) / seconds, flops / seconds, memory, compile_seconds)


def _set_up(system: str, mode: str, plan: Any) -> tuple[Callable[[], None], float, Callable[[], int | None]]:
    if system in PEERS:
        from benchmarks import peer

        model = peer.Peer(plan, tuned=system == "tuned")
        return model.trainer() if mode == "train" else model.predictor(), 0.0, peer.device_memory
    from benchmarks import ours

    return *(ours.trainer if mode == "train" else ours.predictor)(plan), ours.device_memory


def _row(mode: str, system: str, results: dict[str, Result], peak: float) -> str:
    result = results[system]
    ratios = [f"{result.cases_per_second / results[p].cases_per_second:.1f}" if p in results else "" for p in PEERS]
    cells = [mode, system, f"{result.cases_per_second:.3g}", *ratios, f"{result.peak_bytes / 2**30:.1f}"]
    return "| " + " | ".join([*cells, f"{result.compile_seconds:.0f}", f"{result.flops_per_second / peak:.0%}"]) + " |"


if __name__ == "__main__":
    main()
