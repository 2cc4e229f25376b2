"""The job that cross-validates one candidate, and prunes it if its interim score is too low."""

import time
from dataclasses import dataclass, replace

import numpy as np

from resample_kit.exceptions import SamplerError
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import Metric
from resample_kit.search.cache_keys import format_stable_repr
from resample_kit.search.candidate import Candidate
from resample_kit.search.evaluation_result import ComponentError, EvaluationResult
from resample_kit.search.evaluator import Evaluator
from resample_kit.search.job_environment import configure_job_environment
from resample_kit.search.low_fidelity import supports_low_fidelity
from resample_kit.search.pruning import PruningThresholds
from resample_kit.search.teacher_setup import compute_teacher_margins

# Keys of `Evaluator.metrics`.
SAMPLER_OBJECTIVE = "metric"
CLASSIFIER_OBJECTIVE = "auc"


@dataclass(frozen=True)
class EvaluationJob:
    """The evaluation of one candidate on some folds of a stage."""

    stage: str
    candidate: Candidate
    folds: tuple[int, ...]
    objective: str | None = None  # the key of the metric; None returns margins without a score
    pruning_thresholds: PruningThresholds = ()
    use_low_fidelity: bool = False  # start with a low-fidelity fit, if the classifier supports it
    evaluates_teacher: bool = False  # also return the teacher's margins, for soft labels

    def __call__(self, evaluator: Evaluator) -> EvaluationResult:
        start_time = time.perf_counter()
        with configure_job_environment():
            try:
                result = self._evaluate_folds(evaluator)
            except ComponentError as error:
                result = error.result
        return replace(result, seconds=time.perf_counter() - start_time)

    def _evaluate_folds(self, evaluator: Evaluator) -> EvaluationResult:
        all_targets = evaluator.stages[self.stage].folds.out_of_fold
        metric = evaluator.metrics[self.objective] if self.objective else None
        thresholds = dict(self.pruning_thresholds)

        low_fidelity_score = None
        if metric and self.use_low_fidelity:
            low_fidelity_score = self._score_low_fidelity(evaluator, metric)
        if low_fidelity_score is not None and low_fidelity_score <= thresholds.get(0, -np.inf):
            reason = "Pruned after a low-fidelity fit"
            return EvaluationResult("pruned", low_fidelity_score=low_fidelity_score, reason=reason)

        fold_margins, teacher_margins, interim_scores, resampling_seconds = [], [], [], 0.0
        for fold_count, fold_index in enumerate(self.folds, start=1):
            fold = evaluator.get_fold(self.stage, fold_index)
            fitted = evaluator.fit_candidate(self.candidate, fold, detect_rows=metric is None)
            fold_margins.append(evaluator.predict_margins(fitted, fold))
            resampling_seconds += fitted.resampling_seconds
            if self.evaluates_teacher:
                sampler_fold = evaluator.get_candidate_fold(self.candidate, fold)
                if (margins := compute_teacher_margins(sampler_fold, evaluator.seed)) is not None:
                    teacher_margins.append(margins)
            if metric is None:
                fold.fitted_candidates[format_stable_repr(self.candidate)] = fitted
                continue
            predictions = Predictions.from_margins(np.hstack(fold_margins))
            targets = all_targets.take(slice(len(predictions.y_pred)))
            interim_scores.append(metric.score_smoothed(targets, predictions.log_probabilities))
            if interim_scores[-1] <= thresholds.get(fold_count, -np.inf):
                return EvaluationResult(
                    "pruned",
                    interim_scores=tuple(interim_scores),
                    low_fidelity_score=low_fidelity_score,
                    reason=f"Pruned after {fold_count} of {len(self.folds)} folds",
                )

        score = None
        if metric:
            score = metric.score(targets, predictions)
            if not np.isfinite(score):
                error = SamplerError(f"Its {metric.name} is {score}")
                raise ComponentError(self.candidate.classifier, error)
        return EvaluationResult(
            "complete",
            margins=np.hstack(fold_margins),
            teacher_margins=(
                np.hstack(teacher_margins) if len(teacher_margins) == len(self.folds) else None
            ),
            score=score,
            interim_scores=tuple(interim_scores),
            low_fidelity_score=low_fidelity_score,
            early_stopping_params=getattr(fitted.learner, "settled_", {}),
            keeps_rows=metric is None and fitted.keeps_rows,
            resampling_seconds=resampling_seconds,
        )

    def _score_low_fidelity(self, evaluator: Evaluator, metric: Metric) -> float | None:
        fold = evaluator.get_fold(self.stage, self.folds[0])
        if not supports_low_fidelity(evaluator.build_learner(self.candidate, fold)):
            return None
        fitted = evaluator.fit_candidate(self.candidate, fold, low_fidelity=True)
        margins = evaluator.predict_margins(fitted, fold)
        targets = evaluator.stages[self.stage].folds.out_of_fold.take(slice(margins.shape[1]))
        return metric.score_smoothed(targets, Predictions.from_margins(margins).log_probabilities)
