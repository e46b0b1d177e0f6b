"""Runs the predicted chain on held-out cases, keeps the best weights, and writes the final scores."""

import dataclasses

from hrn_jax.cases.case import KINDS
from hrn_jax.cases.prediction import Prediction
from hrn_jax.console import log
from hrn_jax.files import write_json
from hrn_jax.formats.prediction_files import write_predictions
from hrn_jax.hardware import cluster
from hrn_jax.inference.predictor import Predictor, calibrated, in_chunks
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.hrn.fusion import Params
from hrn_jax.nn.architecture import Execution
from hrn_jax.scoring.calibration import fit_calibration
from hrn_jax.scoring.evaluation import evaluate, selection_score
from hrn_jax.storage.checkpoints import Checkpoints
from hrn_jax.storage.workdir import Workdir
from hrn_jax.training.logs import Logs
from hrn_jax.training.plan import Plan
from hrn_jax.training.stopping import Stopped, StopRequest


class Validator:
    def __init__(self, workdir: Workdir, plan: Plan, execution: Execution, stop: StopRequest, shapes: Params) -> None:
        self.workdir, self.plan, self.execution, self.stop = workdir, plan, execution, stop
        self._best = Checkpoints(workdir.best)
        best = self._best.restore({"weights": shapes})
        self._best_score = best.notes["score"] if best else float("-inf")
        self._known: dict[tuple[str, int], list[Prediction]] = {}  # The best step's, by split and step.

    def validate(self, step: int, weights: Params, logs: Logs) -> None:
        if (cases := self.plan.splits.valid) is None:
            return
        predictions = self._predict(Predictor(self.plan.spec, weights, self.execution), "valid")
        scores = evaluate(cases, predictions, multiljp=self.plan.splits.is_multiljp)
        score = selection_score(scores)
        if is_best := score > self._best_score:
            calibration = fit_calibration(cases, predictions, multiljp=self.plan.splits.is_multiljp)
            notes = {"score": score, "calibration": calibration and dataclasses.asdict(calibration)}
            self._best.save(step, {"weights": weights}, notes, keep=1)
            self._best_score, self._known = score, {("valid", step): predictions}
        logs.validated(
            step, score, {kind: scores[kind]["accuracy"] for kind in KINDS if kind in scores}, is_best=is_best
        )

    def write_final_scores(self) -> None:
        """Of the model as `eval` and `predict` will find it."""
        if not self.plan.held_out:
            return
        model = SavedModel.open(self.workdir.path)
        predictor = Predictor(model.spec, model.weights, self.execution)
        for split, cases in self.plan.held_out.items():
            raw = self._known.get((split, model.step)) or self._predict(predictor, split)
            predictions = [calibrated(prediction, model.calibration) for prediction in raw]
            if cluster.is_main_process():
                write_predictions(self.workdir.predictions(split), predictions)
                write_json(
                    self.workdir.scores(split), evaluate(cases, predictions, multiljp=self.plan.splits.is_multiljp)
                )

    def _predict(self, predictor: Predictor, split: str) -> list[Prediction]:
        cases, predictions = self.plan.held_out[split], []
        log.info(f"Predicting the {len(cases):,} cases of the {split} split.")
        for chunk in in_chunks(cases):
            if self.stop.agreed():
                raise Stopped
            predictions += predictor.predict_chunk(chunk)
        return predictions
