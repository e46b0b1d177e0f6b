"""Time and memory to read, prepare and tokenize a large corpus, and to start again from the prepared copy."""

import argparse
import dataclasses
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence

from hrn_jax.cases.case import Case
from hrn_jax.formats.readers import read_cases
from hrn_jax.formats.serial import write_cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", required=True, help="a labelled case file, which is varied to reach the size")
    parser.add_argument("--model", default="google/mt5-small", help="for its tokenizer")
    parser.add_argument("--size", type=int, default=24_000)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_cases(f"{folder}/train.jsonl", itertools.islice(_varied(list(read_cases(flags.cases))), flags.size))
        command = [sys.executable, "-m", "hrn_jax.train", "--config=base", "--dry_run", f"--workdir={folder}/run"]
        command += [f"--config.data.train={folder}/train.jsonl", f"--config.data.valid={flags.cases}"]
        for title in ("first run", "from the prepared copy"):
            cost = _run([*command, f"--config.model.pretrained={flags.model}"], cache=f"{folder}/cache")
            print(f"{flags.size:,} cases, {title}: {cost}", flush=True)


def _varied(cases: Sequence[Case]) -> Iterator[Case]:
    """Each round starts every fact at another sentence, so that no two are alike."""
    for turn in itertools.count():
        for index, case in enumerate(cases):
            sentences = case.fact.split("。")
            cut = turn % len(sentences)
            fact = "。".join([f"第{turn}号", *sentences[cut:], *sentences[:cut]])
            yield dataclasses.replace(case, id=f"{turn}-{index}", fact=fact)


def _run(command: list[str], cache: str) -> str:
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, env=os.environ | {"HRN_CACHE": cache}, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    seconds, on_cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {on_cpu:.1f} s of CPU time, {usage.ru_maxrss / 2**20:.2f} GiB"


if __name__ == "__main__":
    main()
