"""Predicts the held-out cases, keeps the best weights, and writes the final scores."""

from collections.abc import Callable, Sequence

import numpy as np

from hrn_jax.cases.case import KINDS, Case
from hrn_jax.cases.prediction import Prediction
from hrn_jax.console import log
from hrn_jax.files import write_json
from hrn_jax.formats.prediction_files import write_predictions
from hrn_jax.hardware import cluster
from hrn_jax.inference.predictor import Predictor, in_chunks
from hrn_jax.inference.saved_model import SavedModel
from hrn_jax.models.seam import Params
from hrn_jax.scoring.calibration import FEWEST_CASES, fit_calibration
from hrn_jax.scoring.evaluation import evaluate, selection_score
from hrn_jax.storage.checkpoints import CheckpointWriter, restore_newest, saved_steps
from hrn_jax.storage.log_file import read_log
from hrn_jax.storage.workdir import Workdir
from hrn_jax.training.logs import Logs
from hrn_jax.training.plan import Plan
from hrn_jax.training.stopping import Stopped, StopRequest


class Validator:
    """The validations of one run, those before it was resumed included."""

    def __init__(self, workdir: Workdir, plan: Plan, stop: StopRequest, resumed_step: int) -> None:
        self.workdir, self.plan, self.stop = workdir, plan, stop
        logged = {line["step"]: line["score"] for line in read_log(workdir.validations)}
        self._scores = {step: score for step, score in logged.items() if step <= resumed_step}
        best = restore_newest(workdir.best, {"weights": plan.learner.state_shapes()["weights"]})
        # A checkpoint that could not be read may still be intact, so it is kept, and its score must be beaten.
        self._unreadable = [step for step in saved_steps(workdir.best) if not best or step > best.step]
        rivals = [logged[step] for step in self._unreadable if step in logged] + ([best.notes["score"]] if best else [])
        self._best_score = max(rivals, default=-np.inf)
        self._best_step, self._best_predictions = 0, list[Prediction]()  # If this process has found them.

    @property
    def is_out_of_patience(self) -> bool:
        return is_out_of_patience(list(self._scores.values()), self.plan.config.train.patience)

    def validate(
        self, step: int, weights: Params, frozen: Params, logs: Logs, before_saving: Callable[[], None]
    ) -> None:
        if self.plan.splits.valid is None or step in self._scores:
            return
        cases, multiljp = list(self.plan.splits.valid.as_written()), self.plan.splits.is_multiljp
        predictor = Predictor(self.plan.spec, weights | frozen, self.plan.config.model.precision)
        raw = self._predict(predictor, cases, "valid")
        lawful = list(map(predictor.lawful, cases, raw))
        scores = evaluate(cases, raw if predictor.is_scored_as_published else lawful, multiljp=multiljp)
        self._scores[step] = score = selection_score(scores)
        if is_best := score > self._best_score:
            calibration = fit_calibration(cases, lawful, multiljp=multiljp)
            before_saving()
            with CheckpointWriter(self.workdir.best, keep=1, protected=self._unreadable) as writer:
                writer.save(
                    step, {"weights": weights}, {"score": score, "calibration": calibration and calibration.to_json()}
                )
            self._best_score, self._best_step, self._best_predictions = score, step, raw
        accuracy = {kind: scores[kind]["accuracy"] for kind in KINDS if kind in scores}
        logs.validated(step, score, accuracy, is_best=is_best)

    def write_final_scores(self) -> None:
        """Scores the model as it was stored, which is how `eval` will find it."""
        if not self.plan.held_out:
            return
        model = SavedModel.open(self.workdir.path)
        if not model.calibration:
            log.info(f"Confidence stays uncalibrated: that takes {FEWEST_CASES} fully labelled validation cases.")
        predictor = model.predictor(self.plan.config.model.precision)
        for split, corpus in self.plan.held_out.items():
            cases = list(corpus.as_written())
            is_known = split == "valid" and model.step == self._best_step
            raw = self._best_predictions if is_known else self._predict(predictor, cases, split)
            predictions = list(map(predictor.finish_for_scoring, cases, raw))
            if cluster.is_main_process():
                write_predictions(self.workdir.predictions(split), predictions)
                scores = evaluate(cases, predictions, multiljp=self.plan.splits.is_multiljp)
                write_json(self.workdir.scores(split), scores)

    def _predict(self, predictor: Predictor, cases: Sequence[Case], split: str) -> list[Prediction]:
        predictions = []
        log.info(f"Predicting the {len(cases):,} cases of the {split} split.")
        for chunk in in_chunks(cases):
            if self.stop.agreed():
                raise Stopped
            predictions += predictor.predict_raw(chunk)
        return predictions


def is_out_of_patience(scores: Sequence[float], patience: int | None) -> bool:
    return bool(patience and scores and len(scores) - 1 - np.argmax(scores) >= patience)
