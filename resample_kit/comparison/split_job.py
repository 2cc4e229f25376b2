"""The unit of work of a comparison: one sampler with one classifier on one split."""

from dataclasses import dataclass, field, replace

from resample_kit.data_checks.fold_builder import build_folds
from resample_kit.exceptions import InputError
from resample_kit.executors.in_process import InProcessExecutor
from resample_kit.search.candidate import Params
from resample_kit.search.config import ResolvedSearchSpace, SearchConfig, compute_data_shape
from resample_kit.search.evaluation_job import EvaluationJob
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.evaluator import Evaluator, Stage
from resample_kit.search.job_scheduler import JobScheduler
from resample_kit.search.trial_scheduler import silence_optuna
from resample_kit.search.tuner import Tuner

COMPARISON_KEY = "comparison"  # of the evaluator's only stage and only metric


@dataclass(frozen=True)
class SplitResult:
    evaluation: EvaluationResult
    sampler_params: Params = field(default_factory=dict)

    @classmethod
    def from_failure(cls, reason: str) -> SplitResult:
        return cls(EvaluationResult("inapplicable", reason=reason))


@dataclass(frozen=True, kw_only=True)
class SplitJob:
    """A job for a worker whose evaluator holds all splits of the table."""

    config: SearchConfig  # with one sampler and one classifier
    split_index: int
    seed: int
    n_trials: int  # 0 evaluates the sampler's default parameters
    n_inner_folds: int

    def __call__(self, evaluator: Evaluator) -> SplitResult:
        folds = evaluator.stages[COMPARISON_KEY].folds
        shape = compute_data_shape(folds)
        try:
            search_space = ResolvedSearchSpace.from_config(
                self.config, shape, shape, len(folds.dataset.y)
            )
            [sampler] = search_space.samplers.values()
            is_tuned = self.n_trials and sampler.distributions
            params = self._tune_sampler(evaluator) if is_tuned else sampler.default_params
        except InputError as error:
            return SplitResult.from_failure(str(error))
        # A new evaluator shares no cache with earlier jobs, so the timings are comparable.
        stage = Stage(folds, frozenset({"matrix", self.config.reference.view}))
        isolated_evaluator = replace(evaluator, stages={COMPARISON_KEY: stage}, seed=self.seed)
        candidate = search_space.portfolio[0].with_sampler(sampler.name, params)
        job = EvaluationJob(COMPARISON_KEY, candidate, (self.split_index,))
        return SplitResult(job(isolated_evaluator), params)

    def _tune_sampler(self, evaluator: Evaluator) -> Params:
        """Return the sampler's best parameters on the training rows of the split."""
        outer_folds = evaluator.stages[COMPARISON_KEY].folds
        metric = evaluator.metrics[COMPARISON_KEY]
        train_rows, _ = outer_folds.splits[self.split_index]
        tuner = Tuner(
            folds=build_folds(outer_folds.dataset.take(train_rows), self.n_inner_folds, self.seed),
            config=self.config,
            scoring=metric.name,
            metric=metric,
            n_trials=self.n_trials,
            max_members=1,
            in_flight=1,
            seed=self.seed,
        )
        search = tuner.create_sampler_search()
        with silence_optuna():
            search.run(
                JobScheduler(InProcessExecutor(tuner.evaluator)),
                n_trials=1 + self.n_trials,  # the first trial has no sampler
                in_flight=1,
                seed=self.seed,
                on_trial=lambda trial: None,
            )
        # If every trial failed, evaluating the default parameters on the split reports the reason.
        best_trial = search.ranking[0] if search.ranking else search.trials[1]
        return best_trial.candidate.sampler_params
