"""Ends `make demo`: judges one unseen synthetic case with the demo's model, and says what to run next."""

import argparse
import shlex
import sys
from collections.abc import Sequence

import hrn_jax
from hrn_jax.console import results, run_command
from hrn_jax.formats.readers import read_cases
from hrn_jax.reports.terminal import print_prediction
from hrn_jax.storage.workdir import Workdir

_NEXT = """
Next:
  {python} hrn_jax.eval --workdir={run} --report=eval.html
  {python} hrn_jax.predict --model={run} --cases={cases} --out=predictions.jsonl --report=cases.html
  {python} hrn_jax.train --config=scratch --config.data.train=YOUR_CASES.jsonl
  {python} hrn_jax.train --config=base    # the paper: mT5-small on MultiLJP, for a GPU"""


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("hrn_jax.demo", description=__doc__)
    parser.add_argument("workdir", help="of `train --config=demo`")
    workdir = Workdir(parser.parse_args(argv).workdir)
    path = workdir.cases(workdir.held_out_split("test"))
    case = max(read_cases(path), key=lambda case: (bool(case.relationships), -len(case.fact)))
    results.print(f"\nA synthetic case that the model has not seen:\n{case.fact}\n")
    print_prediction(next(hrn_jax.load(workdir.path).predict_many([case], explain=True)), case.fact)
    python, run, cases = (shlex.quote(str(part)) for part in (sys.executable, workdir.path, path))
    results.print(_NEXT.format(python=f"{python} -m", run=run, cases=cases), soft_wrap=True)


if __name__ == "__main__":
    run_command(main)
