"""Times a model that decides by probability against the same weights decoding greedily, once both are compiled.

Written for `scratch` on cases read from LeCaRD's candidate judgments (Ma et al., SIGIR 2021).
"""

import argparse
import statistics
import time

from hrn_jax.formats.readers import read_cases
from hrn_jax.inference.predictor import Predictor
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.families import with_decision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--cases", required=True)
    parser.add_argument("--passes", type=int, default=5)
    flags = parser.parse_args()
    model, cases = SavedModel.open(flags.model), list(read_cases(flags.cases))
    predictors = {
        decision: Predictor(*with_decision(model.spec, model.params, decision=decision), "auto")
        for decision in ("probability", "greedy")
    }
    seconds: dict[str, list[float]] = {name: [] for name in predictors}
    for _ in range(1 + flags.passes):  # In turns, so that both meet the same load.
        for name, predictor in predictors.items():
            start = time.perf_counter()
            list(predictor.predict_many(cases))
            seconds[name].append(time.perf_counter() - start)
    for name, (first, *later) in seconds.items():
        spread = f"{min(later):.1f} to {max(later):.1f}"
        print(f"{name}: {statistics.median(later):.1f} s ({spread}); {first:.1f} s with compiling")


if __name__ == "__main__":
    main()
