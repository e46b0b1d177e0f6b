"""Kills a training run with SIGKILL at random moments, and checks that it ends exactly as an unbroken run does."""

import argparse
import random
import subprocess
import sys
import tempfile
import time

import numpy as np

from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.storage.checkpoints import restore_newest
from hrn_jax.storage.log_file import read_log
from hrn_jax.storage.trained import without_frozen
from hrn_jax.storage.workdir import Workdir

# Saves after every other step, so that many kills land in one. It is an ensemble, whose first checkpoint waits for the
# prior, and just large enough for a CPU to round its products.
_SETTINGS = {
    "data.synthetic_cases": 60, "model.scratch.hidden": 64, "model.scratch.heads": 1, "model.prior": "linear",
    "chain.paragraphs": 1, "chain.paragraph_tokens": 128, "chain.ngram_weight": 0.9,
    "train.batch_size": 32, "train.dropout": 0.1, "train.log_every": 1, "train.save_every": 2,
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        unbroken, broken, steps = Workdir(f"{folder}/unbroken"), Workdir(f"{folder}/broken"), 6 * flags.kills
        subprocess.run(_command(unbroken, steps), check=True, capture_output=True)
        chance = random.Random(flags.seed)
        in_a_save = sum(_start_and_kill(broken, steps, chance) for _ in range(flags.kills))
        subprocess.run(_command(broken, steps), check=True, capture_output=True)
        np.testing.assert_equal(_outcome(broken), _outcome(unbroken))
    print(
        f"{flags.kills} kills, {in_a_save} of them during a save: the same final and best weights, losses and scores."
    )


def _command(workdir: Workdir, steps: int) -> list[str]:
    settings = [f"--config.{key}={value}" for key, value in (_SETTINGS | {"train.max_steps": steps}).items()]
    return [sys.executable, "-m", "hrn_jax.train", "--config=demo", f"--workdir={workdir.path}", *settings]


def _start_and_kill(workdir: Workdir, steps: int, chance: random.Random) -> bool:
    """One kill in five comes during start-up, the others once steps are being logged. Says if it cut a save short."""
    logged, unfinished = len(read_log(workdir.metrics)), set(workdir.path.glob("*/*tmp*"))
    with subprocess.Popen(_command(workdir, steps), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        if chance.random() < 0.2:
            time.sleep(chance.uniform(0, 6))
        else:
            while len(read_log(workdir.metrics)) <= logged and process.poll() is None:
                time.sleep(0.02)
            time.sleep(chance.uniform(0, 1))
        if process.poll() is not None:
            sys.exit(f"The run ended by itself, with status {process.returncode}, before it could be killed.")
        process.kill()
    return bool(set(workdir.path.glob("*/*tmp*")) - unfinished)


def _outcome(workdir: Workdir) -> dict[str, object]:
    best = SavedModel.open(workdir.path)
    last = restore_newest(workdir.checkpoints, {"weights": without_frozen(best.params)})
    assert last
    return {
        "last": {name: np.asarray(array) for name, array in last.parts["weights"].items()},
        "best": {name: np.asarray(array) for name, array in best.params.items()},
        "losses": [(line["step"], line["loss"]) for line in read_log(workdir.metrics)],
        "validations": read_log(workdir.validations),
        "scores": workdir.scores("test").read_text(),
    }


if __name__ == "__main__":
    main()
