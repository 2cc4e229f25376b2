"""A complete tuning run: the searches, the final fit and the score estimate."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from sklearn.model_selection import PredefinedSplit

from resample_kit.classifiers.boosting import BoostedTrees, import_lightgbm
from resample_kit.data_checks.fold_builder import build_folds
from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import InputError
from resample_kit.executors.resources import Resources
from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import MeanAUC, Metric, Scoring
from resample_kit.model_selection.folds import Folds
from resample_kit.model_selection.splits import CrossValidator
from resample_kit.model_selection.subsampling import (
    subsample_for_model_search,
    subsample_for_sampler_search,
)
from resample_kit.plugins.specs import NO_RESAMPLING, DataShape
from resample_kit.preprocessing.pipeline import View
from resample_kit.search.candidate import Candidate
from resample_kit.search.classifier_search import ClassifierSearch
from resample_kit.search.config import ResolvedSearchSpace, SearchConfig, compute_data_shape
from resample_kit.search.evaluation_job import CLASSIFIER_OBJECTIVE, SAMPLER_OBJECTIVE
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.evaluator import Evaluator, Stage
from resample_kit.search.executor_setup import open_executor
from resample_kit.search.final_fit import fit_final_model
from resample_kit.search.fold_limit import limit_folds, take_first_folds
from resample_kit.search.job_environment import configure_job_environment
from resample_kit.search.job_scheduler import JobScheduler, ResultStore
from resample_kit.search.model_search import ModelSearch
from resample_kit.search.monotone import MonotoneConstraints
from resample_kit.search.sampler_search import SamplerSearch
from resample_kit.search.study import Trial
from resample_kit.search.teacher_setup import configure_distillation
from resample_kit.search.tuning_result import TuningResult
from resample_kit.thresholds.validation_sample import subsample_out_of_fold
from resample_kit.utils.signals import defer_first_interrupt

SAMPLER_STAGE, MODEL_STAGE = "samplers", "model"
# The target training size of a sampler's trial, with a named classifier and under `auto`.
NAMED_TRIAL_ROWS, AUTO_TRIAL_ROWS = 16_000, 4_000
AUTO_MAX_NUMERIC_FEATURES = 500  # of a wider table, each fold keeps the most predictive
AUTO_TRIAL_TEST_GROUPS = 200  # per class; under `auto`, further folds of a sample are omitted
MAX_REFITTED_TRIALS = 3  # the best trials that the model search evaluates on its own folds
MAX_CACHED_FOLD_CELLS = 1_500_000  # above this, a worker caches only the latest fold's features
DEFAULT_INNER_FOLDS = 5  # for a nested run whose `cv` cannot split a subset of the rows


def ignore_progress(step: str, done: int, total: int) -> None:
    """The default progress callback."""


def _ignore_trial(trial: Trial) -> None:
    """The default trial callback."""


@dataclass(frozen=True)
class ExecutionContext:
    """The resources and callbacks of a run. Only a timeout affects its result."""

    resources: Resources = field(default_factory=Resources)
    cache: ResultStore = field(default_factory=dict[str, EvaluationResult])
    progress: Callable[[str, int, int], None] = ignore_progress
    on_trial: Callable[[Trial], None] = _ignore_trial


@dataclass(frozen=True)
class Tuner:
    """All inputs that determine the result of a run."""

    folds: Folds
    config: SearchConfig
    scoring: Scoring
    metric: Metric
    n_trials: int
    max_members: int
    in_flight: int
    seed: int
    tests_all_folds: bool = True  # otherwise `auto` tests as many as a large table needs
    constraints: MonotoneConstraints = field(default_factory=MonotoneConstraints)
    negative_class: int | None = None  # of the model's `DecisionRule`

    @cached_property
    def model_folds(self) -> Folds:
        max_rows = None if self.config.portfolio else self.config.reference.max_rows
        folds = subsample_for_model_search(self.folds, max_rows, self.seed)
        return folds if self.tests_all_folds or not self.config.portfolio else limit_folds(folds)

    @cached_property
    def sampler_folds(self) -> Folds:
        target_rows = AUTO_TRIAL_ROWS if self.config.portfolio else NAMED_TRIAL_ROWS
        max_rows = self.config.reference.max_rows
        folds = subsample_for_sampler_search(self.folds, target_rows, max_rows, self.seed)
        if folds is self.folds or self.tests_all_folds or not self.config.portfolio:
            return folds
        return take_first_folds(folds, AUTO_TRIAL_TEST_GROUPS)

    @cached_property
    def search_space(self) -> ResolvedSearchSpace:
        config = configure_distillation(self.config, self.scoring, self.metric, self._sampler_shape)
        return ResolvedSearchSpace.from_config(
            config, self._sampler_shape, self._model_shape, len(self.folds.dataset.y)
        )

    @cached_property
    def evaluator(self) -> Evaluator:
        search_space, classifiers = self.search_space, self.search_space.all_classifiers
        model_views = frozenset(
            classifiers[candidate.classifier].spec.view for candidate in search_space.portfolio
        )
        if self._shares_folds or not search_space.is_auto:  # samplers run on these folds
            model_views |= {"matrix"}
        caches_all_folds = self._shares_folds or self._model_shape.n_cells < MAX_CACHED_FOLD_CELLS
        screens_features = search_space.is_auto and not self.constraints
        max_features = AUTO_MAX_NUMERIC_FEATURES if screens_features else None
        stages = {MODEL_STAGE: Stage(self.model_folds, model_views, caches_all_folds, max_features)}
        if not self._shares_folds:
            sampler_views = frozenset[View]({"matrix"}).union(
                space.spec.view
                for space in classifiers.values()
                if space.distributions or space is search_space.reference
            )
            stages[SAMPLER_STAGE] = Stage(self.sampler_folds, sampler_views)
        auc = MeanAUC(CLASSIFIER_OBJECTIVE, self.metric.positive_class, is_balanced=True)
        return Evaluator(
            stages=stages,
            metrics={SAMPLER_OBJECTIVE: self.metric, CLASSIFIER_OBJECTIVE: auc},
            samplers={name: space.spec for name, space in search_space.all_samplers.items()},
            classifiers={name: space.spec for name, space in classifiers.items()},
            seed=self.seed,
            constraints=self.constraints,
        )

    def run(self, context: ExecutionContext, prefix: str = "") -> TuningResult:
        """Run the searches and fit the model. `prefix` marks cache keys and progress steps."""
        evaluator, timeout = replace(self.evaluator), context.resources.timeout
        self._check_lightgbm()
        with configure_job_environment(), open_executor(context.resources, evaluator) as executor:
            scheduler = JobScheduler(executor, context.cache, prefix)
            deadline = time.monotonic() + (timeout or 0)
            model_search = ModelSearch(
                search_space=self.search_space,
                stage=MODEL_STAGE,
                folds=self.model_folds,
                metric=self.metric,
                max_members=self.max_members,
                scheduler=scheduler,
                progress=partial(context.progress, f"{prefix}Fitting models"),
            )
            if self.search_space.is_auto:
                model_search.add_candidates(self.search_space.portfolio)
            classifier_trials, sampler_search = self._run_trials(model_search, context, prefix)
            self._add_candidates(model_search, sampler_search, classifier_trials)
            if scheduler.stop_reason != "interrupt":
                with scheduler.limit_time(timeout and max(deadline - time.monotonic(), 0.0)):
                    model_search.run()
            with defer_first_interrupt() as interrupt:
                context.progress(f"{prefix}Fitting the final model", 0, 1)
                final_fit = fit_final_model(model_search, self.scoring, self.negative_class)
                out_of_fold = final_fit.out_of_fold
                bootstrap = Bootstrap(out_of_fold.targets, self.metric, self.seed)
                estimate = bootstrap.estimate_cv_score(out_of_fold.predictions)
                context.progress(f"{prefix}Fitting the final model", 1, 1)
        evaluator.clear_folds()  # the result still refers to the evaluator
        return TuningResult(
            search_space=self.search_space,
            metric=self.metric,
            sampler_search=sampler_search,
            classifier_trials=[
                replace(trial, number=number)
                for number, trial in enumerate(classifier_trials, start=len(sampler_search.trials))
            ],
            model_search=model_search,
            final_fit=final_fit,
            targets=out_of_fold.targets,
            predictions=out_of_fold.predictions,
            estimate=estimate,
            stop_reason="interrupt" if interrupt.received else scheduler.stop_reason,
            diagnostics=self._collect_diagnostics(model_search),
        )

    def run_nested(self, context: ExecutionContext, cv: CrossValidator) -> TuningResult:
        """Also repeat the run on each fold's training rows, and estimate from its test rows."""
        splits, dataset, resources = self.folds.splits, self.folds.dataset, context.resources
        timeout = resources.timeout and resources.timeout / (len(splits) + 1)
        context = replace(context, resources=replace(resources, timeout=timeout))
        result = self.run(context)
        if result.stop_reason == "interrupt":
            return result

        inner_context = replace(context, on_trial=_ignore_trial)
        is_reusable_splitter = hasattr(cv, "split") and not isinstance(cv, PredefinedSplit)
        inner_cv = cv if isinstance(cv, int) or is_reusable_splitter else DEFAULT_INNER_FOLDS
        fold_predictions = []
        for number, (train_rows, test_rows) in enumerate(splits, start=1):
            try:
                folds = build_folds(dataset.take(train_rows), inner_cv, self.seed)
                inner_result = replace(self, folds=folds).run(inner_context, f"nested-{number}-")
            except KeyboardInterrupt:
                return replace(result, stop_reason="interrupt")
            except InputError as error:
                message = f"The estimate is not nested, since in fold {number}: {error}"
                diagnostic = Diagnostic("nested-run-failed", message, values={"fold": number})
                return replace(result, diagnostics=[*result.diagnostics, diagnostic])
            if inner_result.stop_reason == "interrupt":
                return replace(result, stop_reason="interrupt")
            inner_model = inner_result.final_fit.model
            fold_predictions.append(inner_model.predict_parsed(dataset.table.take(test_rows)))

        targets, predictions = self.folds.out_of_fold, Predictions.concatenate(fold_predictions)
        estimate = Bootstrap(targets, self.metric, self.seed).estimate_cv_score(predictions)
        model = result.final_fit.model  # its expected scores under any rule become nested too
        model.out_of_fold = subsample_out_of_fold(targets, predictions, model.rule.positive_class)
        return replace(
            result, targets=targets, predictions=predictions, estimate=estimate, is_nested=True
        )

    def create_sampler_search(self, reference: Candidate | None = None) -> SamplerSearch:
        return SamplerSearch(
            search_space=self.search_space,
            stage=self._trial_stage,
            folds=self.sampler_folds,
            shape=self._sampler_shape,
            metric=self.metric,
            reference=reference or self.search_space.default_candidate,
        )

    @property
    def _shares_folds(self) -> bool:
        """Whether the sampler search and the model search run on the same rows."""
        return self.sampler_folds is self.model_folds

    @property
    def _trial_stage(self) -> str:
        return MODEL_STAGE if self._shares_folds else SAMPLER_STAGE

    @cached_property
    def _sampler_shape(self) -> DataShape:
        return compute_data_shape(self.sampler_folds)

    @cached_property
    def _model_shape(self) -> DataShape:
        return self._sampler_shape if self._shares_folds else compute_data_shape(self.model_folds)

    @property
    def _min_trials(self) -> int:
        return len({NO_RESAMPLING, *self.search_space.samplers})

    def _check_lightgbm(self) -> None:
        """Raise now if LightGBM is needed and cannot be loaded, before it fails every trial."""
        factories = [spec.factory for spec in self.evaluator.classifiers.values()]
        if any(getattr(factory, "func", factory) is BoostedTrees for factory in factories):
            import_lightgbm()

    def _run_trials(
        self, model_search: ModelSearch, context: ExecutionContext, prefix: str
    ) -> tuple[list[Trial], SamplerSearch]:
        """Run the classifier search, if anything is to be tuned, and then the sampler search."""
        scheduler, start_time = model_search.scheduler, time.monotonic()
        timeout = context.resources.timeout
        if timeout and (self.search_space.is_auto or not self._shares_folds):
            timeout /= 2  # the model search needs time for its own fits
        classifier_search = ClassifierSearch(
            self.search_space,
            self._trial_stage,
            len(self.sampler_folds.splits),
            self._sampler_shape,
        )
        with scheduler.limit_time(timeout and timeout / 3):
            if not timeout:
                model_search.submit_screening_jobs()
            classifier_search.run(
                scheduler,
                n_trials=self.n_trials // 3,
                in_flight=self.in_flight,
                seed=self.seed,
                progress=partial(context.progress, f"{prefix}Tuning the classifier"),
            )
        sampler_search = self.create_sampler_search(classifier_search.best_reference)
        trial_count = max(self.n_trials - len(classifier_search.trials), self._min_trials)

        def report_trial(trial: Trial) -> None:
            context.on_trial(trial)
            context.progress(f"{prefix}Searching samplers", trial.number + 1, trial_count)

        if scheduler.stop_reason != "interrupt":
            with scheduler.limit_time(timeout and start_time + timeout - time.monotonic()):
                sampler_search.run(
                    scheduler,
                    n_trials=trial_count,
                    in_flight=self.in_flight,
                    seed=self.seed,
                    on_trial=report_trial,
                )
        if not sampler_search.ranking:
            raise sampler_search.make_no_trial_error(scheduler.stop_reason)
        return classifier_search.trials, sampler_search

    def _add_candidates(
        self,
        model_search: ModelSearch,
        sampler_search: SamplerSearch,
        classifier_trials: list[Trial],
    ) -> None:
        """Add the trials' candidates to `model_search`. Under `auto`, none has a sampler."""
        search_space = self.search_space
        model_search.pruning_fold_count = sampler_search.pruning_fold_count
        if search_space.is_auto:
            tuned_trials = [
                trial
                for trial in classifier_trials
                if trial.is_complete and trial.candidate.classifier in search_space.classifiers
            ]
            tuned_trials.sort(key=lambda trial: -trial.score)
            model_search.add_candidates(trials=tuned_trials[:MAX_REFITTED_TRIALS])
        elif self._shares_folds:  # every complete trial is a candidate, without a new fit
            trials = [*sampler_search.trials, *sampler_search.weighted_trials, *classifier_trials]
            model_search.add_candidates(trials=[trial for trial in trials if trial.is_complete])
        else:
            reference = sampler_search.reference
            baselines = [reference, *search_space.list_weighted_variants(reference)]
            best = [trial.candidate for trial in sampler_search.best_trials.values()]
            resampled = [candidate for candidate in best if candidate.resamples]
            model_search.add_candidates([*baselines, *resampled[:MAX_REFITTED_TRIALS]])

    def _collect_diagnostics(self, model_search: ModelSearch) -> list[Diagnostic]:
        diagnostics = list(self.search_space.diagnostics)
        if self.n_trials < self._min_trials:
            message = f"It takes {self._min_trials} trials to try each sampler's default."
            diagnostics.append(Diagnostic("trial-count-raised", message))
        for entry in model_search.candidates:
            if (failure := entry.failure) and not entry.candidate.resamples:
                message = f"{failure.failed_component} is not in the model: {failure.reason}."
                diagnostics.append(Diagnostic("candidate-failed", message))
            if entry.final_fit_error:
                message = (
                    f"A member failed in the final fit on all rows ({entry.final_fit_error}). "
                    "The model and its estimate exclude it."
                )
                diagnostics.append(Diagnostic("final-fit-failed", message))
        if len(self.model_folds.dataset.y) < len(self.folds.dataset.y):
            diagnostics.append(self._diagnose_subsampling())
        return list(dict.fromkeys(diagnostics))

    def _diagnose_subsampling(self) -> Diagnostic:
        dataset, subsample = self.folds.dataset, self.model_folds.dataset
        if np.count_nonzero(subsample.class_counts < dataset.class_counts) == 1:
            description = "all minority rows and a sample of the majority class"
        else:
            description = "a sample that favours the minority classes"
        return Diagnostic(
            "subsampled-rows",
            f"The model is fitted on {len(subsample.y):,} of {len(dataset.y):,} rows: "
            f"{description}. Its scores and probabilities are corrected for the sampling.",
        )
