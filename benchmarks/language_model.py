"""Cases per second of the language-model backbone, against transformers with PEFT asked one question at a time.

Each system runs alone in its own process, over the same tokens. Real cases: LeCaRD's judgments, through `extract`.
"""

import argparse
import logging
import statistics
import tempfile
import timeit

from benchmarks import ours, workload
from benchmarks.speed import alone
from hrn_jax.config_files import load_config
from hrn_jax.formats.readers import read_cases
from hrn_jax.formats.serial import write_cases
from hrn_jax.training.plan import Plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", required=True, help="a labelled case file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--sample", type=int, default=2, help="cases to time")
    parser.add_argument("--passes", type=int, default=3, help="PEFT, which is slow, always gets one")
    parser.add_argument("--systems", nargs="+", choices=["peft", "hrn_jax"], default=["peft", "hrn_jax"])
    parser.add_argument("--modes", nargs="+", choices=["train", "predict"], default=["train", "predict"])
    ours.add_precision_flag(parser)
    flags = parser.parse_args()
    sample = workload.typical_sample(list(read_cases(flags.cases)), flags.sample)
    characters, defendants = [len(case.fact) for case in sample], sum(len(case.defendants) for case in sample)
    print(f"The sample has {defendants} defendants, and facts of {characters} characters.\n")
    print("| mode | system | cases/s | tokens | tokens/s | × PEFT | for equal tokens |\n" + "| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        write_cases(path := f"{folder}/sample.jsonl", sample)
        for mode in flags.modes:
            peer, precision = None, alone(ours.precision_for, mode, flags.precision)
            for system in sorted(flags.systems, reverse=True):  # PEFT first, since the ratios need it.
                seconds, tokens = alone(_measure, system, mode, precision, path, flags.model, flags.passes)
                speeds = len(sample) / seconds, tokens / seconds
                peer = speeds if system == "peft" else peer
                ratios = [f"{one / other:.2f}" for one, other in zip(speeds, peer, strict=True)] if peer else ["", ""]
                cells = [
                    f"{mode} in {precision}",
                    system,
                    f"{speeds[0]:.3g}",
                    f"{tokens:,}",
                    f"{speeds[1]:.0f}",
                    *ratios,
                ]
                print(f"| {' | '.join(cells)} |", flush=True)


def _measure(system: str, mode: str, precision: str, sample: str, model: str, passes: int) -> tuple[float, int]:
    """The seconds of a pass, and the tokens that the system's own layout puts through the network, without padding."""
    logging.getLogger("hrn_jax").setLevel(logging.ERROR)
    settings = {"data.train": sample, "model.pretrained": model, "model.precision": precision, "train.epochs": 1}
    plan = Plan.make("speed", load_config("hrn_qwen", [f"--config.{key}={value}" for key, value in settings.items()]))
    readings = workload.readings_of(plan)
    tokens = sum(sum(one.sequence_lengths) for one in readings)
    if system == "peft":
        from benchmarks.peft_peer import PeftPeer

        one_pass, passes = PeftPeer(plan).trainer() if mode == "train" else PeftPeer(plan).predictor(), 1
        tokens += sum(sum(one.lengths) * len(one.questions) for one in readings)
    else:
        one_pass, _ = (ours.trainer if mode == "train" else ours.predictor)(plan)
        tokens += sum(sum(one.lengths) for one in readings)
    return statistics.median(timeit.repeat(one_pass, "gc.enable()", repeat=passes, number=1)), tokens


if __name__ == "__main__":
    main()
