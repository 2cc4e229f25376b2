"""The sampler search: the best sampler and parameters for the reference classifier.

Trials are scored at the classifier's default threshold, as in the papers and in a user's pipeline.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from resample_kit.diagnostics import format_option
from resample_kit.distillation.sampler import DistillationSampler
from resample_kit.exceptions import InputError
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import ConfusionMetric, Metric
from resample_kit.model_selection.folds import Folds
from resample_kit.plugins.specs import NO_RESAMPLING, DataShape
from resample_kit.search.candidate import Candidate, Params
from resample_kit.search.config import ResolvedSearchSpace
from resample_kit.search.evaluation_job import SAMPLER_OBJECTIVE, EvaluationJob
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.job_scheduler import JobScheduler, StopReason
from resample_kit.search.objective import SamplerObjective
from resample_kit.search.pruning import Pruner, compute_promotion_fraction
from resample_kit.search.study import Study, Trial
from resample_kit.search.trial_scheduler import Proposal

DISTILLATION_BONUS = 0.15
MAX_REPORTED_FAILURES = 8
# Cost multipliers, which make pruning stricter for samplers with `max_rows` or without a `share`.
ROW_LIMIT_COST_FACTOR = 10
NO_SHARE_COST_FACTOR = 6


@dataclass(kw_only=True)
class SamplerSearch:
    search_space: ResolvedSearchSpace
    stage: str
    folds: Folds
    shape: DataShape
    metric: Metric
    reference: Candidate  # the classifier without a sampler
    trials: list[Trial] = field(default_factory=list)
    _extra_trials: list[Trial] = field(default_factory=list)  # the baselines outside the study

    def run(
        self,
        scheduler: JobScheduler,
        *,
        n_trials: int,
        in_flight: int,
        seed: int,
        on_trial: Callable[[Trial], None],
    ) -> None:
        spaces = self.search_space.samplers
        default_params: dict[str, Params] = {NO_RESAMPLING: {}}
        default_params |= {name: space.default_params for name, space in spaces.items()}
        study = Study(
            spaces=spaces,
            create_job=self._create_trial_job,
            default_proposals=[Proposal(name, params) for name, params in default_params.items()],
            starts={name: space.starts for name, space in spaces.items()},
            promotion_fractions=self._promotion_fractions,
            compute_objective=self._compute_objective,
            in_flight=in_flight,
            seed=seed,
        )
        self.trials = study.trials
        candidates = self.search_space.list_weighted_variants(self.reference)
        smote = self.search_space.default_smote
        if default_params.get(smote.name) != smote.default_params:
            candidates.append(self._smote_candidate)
        jobs = [self._create_job(candidate) for candidate in candidates]
        for job in jobs:
            scheduler.submit_job(job)
        study.run(scheduler, n_trials, on_trial)
        self._extra_trials = [
            Trial(number=-1, job=job, is_default=True, result=scheduler.wait_for_result(job))
            for job in jobs
        ]

    @property
    def weighted_trials(self) -> list[Trial]:
        """The trials of `reference` with class weights."""
        return [trial for trial in self._extra_trials if not trial.candidate.resamples]

    @cached_property
    def ranking(self) -> list[Trial]:
        """The complete trials of the requested samplers, best first. Ties keep their order."""
        complete_trials = [
            trial
            for trial in self.trials
            if trial.is_complete and trial.candidate.sampler in self.search_space.samplers
        ]
        return sorted(
            complete_trials,
            key=lambda trial: (
                -self._compute_objective(trial.result) - self.get_selection_bonus(trial)
            ),
        )

    def get_selection_bonus(self, trial: Trial) -> float:
        """Return by how much another sampler's objective must exceed that of `trial` to win.

        Distillation is usually best on new rows, whereas the best of the many other trials often
        leads by noise. That noise falls with the square root of the minority row count.
        """
        spec = self.search_space.samplers[trial.candidate.sampler].spec
        if spec.factory is not DistillationSampler or not self._uses_soft_labels:
            return 0.0
        return DISTILLATION_BONUS / np.bincount(self.folds.out_of_fold.y).min() ** 0.5

    @cached_property
    def best_trials(self) -> dict[str, Trial]:
        """The best trial of each sampler, best first."""
        best_trials: dict[str, Trial] = {}
        for trial in self.ranking:
            best_trials.setdefault(trial.candidate.sampler, trial)
        return best_trials

    @property
    def pruning_fold_count(self) -> int:
        """The number of folds before the first pruning decision."""
        n_folds = len(self.folds.splits)
        return Pruner(n_folds).rungs[0] if n_folds > 1 else 0

    @property
    def baseline_trial(self) -> Trial | None:
        """The trial without a sampler, if it is complete."""
        return self._find_complete_trial(self.reference)

    @property
    def smote_trial(self) -> Trial | None:
        """The trial of SMOTE with its default parameters, if it is complete."""
        return self._find_complete_trial(self._smote_candidate)

    @cached_property
    def objective(self) -> SamplerObjective:
        """Available after the first trial, which has no sampler and evaluates the teacher."""
        targets, baseline = self.folds.out_of_fold, self.baseline_trial
        if baseline is None or baseline.result.teacher_margins is None:
            return SamplerObjective(self.metric, targets)
        margins = np.stack([baseline.result.teacher_margins, baseline.margins])
        return SamplerObjective.from_margins(self.metric, targets, margins)

    def make_no_trial_error(self, stop_reason: StopReason | None) -> BaseException:
        """Return the exception that explains why `ranking` is empty."""
        if stop_reason == "interrupt":
            return KeyboardInterrupt()
        failures = [trial.result for trial in self.trials if trial.result.failed_component]
        reason_counts = Counter(
            f"{failure.failed_component}: {failure.reason}" for failure in failures
        )
        lines = [
            f"  {count} x {reason}"
            for reason, count in reason_counts.most_common(MAX_REPORTED_FAILURES)
        ]
        remedy = "Choose other samplers or parameters."
        if stop_reason:
            remedy = f"Set a longer {format_option('--timeout', 'timeout')}."
        elif {failure.failed_component for failure in failures} == {self.reference.classifier}:
            remedy = (
                "The classifier is the failed component. It receives a scaled numeric matrix "
                "without column names, and class codes that start at zero."
            )
            if self.search_space.reference.spec.view == "raw":
                remedy = (
                    "The classifier is the failed component. It receives the table's own columns. "
                    "To encode categories, text and missing values, make "
                    "resample_kit.TableEncoder() the first step of a pipeline."
                )
        return InputError(
            "\n".join(["No sampler finished a trial, so nothing is exported.", *lines, remedy])
        )

    @property
    def _uses_soft_labels(self) -> bool:
        """They repay the teacher's fits if a sampler reserves many trials to select among."""
        has_share = any(space.spec.share for space in self.search_space.samplers.values())
        return has_share and isinstance(self.metric, ConfusionMetric)

    @property
    def _smote_candidate(self) -> Candidate:
        smote = self.search_space.default_smote
        return self.reference.with_sampler(smote.name, smote.default_params)

    def _find_complete_trial(self, candidate: Candidate) -> Trial | None:
        trials = (trial for trial in (*self.trials, *self._extra_trials) if trial.is_complete)
        return next((trial for trial in trials if trial.candidate == candidate), None)

    def _compute_objective(self, result: EvaluationResult) -> float:
        assert result.margins is not None
        return self.objective.score(Predictions.from_margins(result.margins))

    def _create_trial_job(self, proposal: Proposal) -> EvaluationJob:
        job = self._create_job(self.reference.with_sampler(proposal.name, proposal.params))
        return replace(
            job,
            use_low_fidelity=max(self._promotion_fractions.values()) < 1,
            evaluates_teacher=self._uses_soft_labels and not job.candidate.resamples,
        )

    def _create_job(self, candidate: Candidate) -> EvaluationJob:
        fold_indices = tuple(range(len(self.folds.splits)))
        return EvaluationJob(self.stage, candidate, fold_indices, SAMPLER_OBJECTIVE)

    @cached_property
    def _promotion_fractions(self) -> dict[str, float]:
        return {name: self._compute_promotion_fraction(name) for name in self.search_space.samplers}

    def _compute_promotion_fraction(self, sampler: str) -> float:
        """A trial's cost is proportional to the row count after resampling."""
        space, row_count = self.search_space.samplers[sampler], self.shape.n_rows
        ratio = space.default_params.get("ratio")
        row_count = space.default_params.get("n_samples", row_count)
        if space.spec.resolved_kind != "under" and isinstance(ratio, float):
            row_count = self.shape.count_rows_at_ratio(ratio)
        cost = self.search_space.reference.spec.cost * space.spec.cost
        if space.spec.max_rows:
            cost *= ROW_LIMIT_COST_FACTOR
        if not space.spec.share:
            cost *= NO_SHARE_COST_FACTOR
        return compute_promotion_fraction(cost, row_count, self.shape.n_features)
