"""The model search: the candidates with the best probabilities, regardless of any threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_low

import numpy as np

from resample_kit.ensemble.selection import GreedyEnsembleSelector
from resample_kit.exceptions import InputError
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, OutOfFoldTargets
from resample_kit.metrics.scoring import Metric
from resample_kit.model_selection.folds import Folds
from resample_kit.search.candidate import Candidate
from resample_kit.search.config import ResolvedSearchSpace
from resample_kit.search.ensemble_selection import PruningBias, cross_validate_selection
from resample_kit.search.evaluation_job import EvaluationJob
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.job_scheduler import JobScheduler
from resample_kit.search.study import Trial

MIN_SCREENING_ROWS = 150  # out-of-fold minority rows needed before a candidate can be dropped
MIN_SCREENING_FRACTION = 0.15  # the ensemble weight on the screening folds needed to continue
MIN_SCREENING_MEMBERS = 3


@dataclass(eq=False)
class EnsembleCandidate:
    """A candidate with its result on each fold evaluated so far."""

    candidate: Candidate
    fold_results: list[EvaluationResult] = field(default_factory=list)
    trial: Trial | None = None  # a trial that has already evaluated it on the same folds
    final_fit_error: str = ""  # why the fit on all rows failed, if it did

    @property
    def failure(self) -> EvaluationResult | None:
        return next((result for result in self.fold_results if result.failed_component), None)

    @property
    def margins(self) -> np.ndarray:
        if self.trial:
            return self.trial.margins
        fold_margins = [result.margins for result in self.fold_results]
        return np.hstack([margins for margins in fold_margins if margins is not None])

    @property
    def early_stopped_candidate(self) -> Candidate:
        """The candidate with its median early-stopping parameters: it needs no validation rows."""
        fold_params = [result.early_stopping_params for result in self.fold_results]
        fold_params = [params for params in fold_params if params]
        names = fold_params[0] if fold_params else ()
        medians = {name: median_low(params[name] for params in fold_params) for name in names}
        return self.candidate.with_classifier_params(medians)


@dataclass(frozen=True)
class EnsemblePool:
    """The candidates that may be members of the model."""

    candidates: list[EnsembleCandidate]
    selector: GreedyEnsembleSelector  # fitted on their margins
    out_of_fold: OutOfFoldPredictions  # of the cross-validated selection


@dataclass(eq=False, kw_only=True)
class ModelSearch:
    """Successive halving: all candidates on the screening folds, the selected ones on the rest."""

    search_space: ResolvedSearchSpace
    stage: str
    folds: Folds
    metric: Metric
    max_members: int
    scheduler: JobScheduler
    progress: Callable[[int, int], None]  # called with the finished and the scheduled fit counts
    candidates: list[EnsembleCandidate] = field(default_factory=list)
    pruning_fold_count: int = 0  # the folds on which the candidates' trials survived pruning
    _fit_count: int = 0

    def add_candidates(
        self, candidates: Sequence[Candidate] = (), trials: Sequence[Trial] = ()
    ) -> list[EnsembleCandidate]:
        """Add and return the new candidates. A trial on the same folds needs no second fit."""
        from_trials = [
            EnsembleCandidate(
                trial.candidate, trial=trial if trial.job.stage == self.stage else None
            )
            for trial in trials
        ]
        added = []
        for entry in [*from_trials, *map(EnsembleCandidate, candidates)]:
            if all(entry.candidate != existing.candidate for existing in self.candidates):
                self.candidates.append(entry)
                added.append(entry)
        return added

    @property
    def screening_fold_count(self) -> int:
        """The number of folds after which candidates are dropped; all folds if it is over half."""
        targets, n_folds = self.folds.out_of_fold, len(self.folds.splits)
        is_minority = targets.y != np.bincount(targets.y).argmax()
        cumulative_counts = np.bincount(targets.fold_index, is_minority, n_folds).cumsum()
        fold_count = 1 + int(np.searchsorted(cumulative_counts, MIN_SCREENING_ROWS))
        if targets.is_time_ordered:  # the first fold has few training rows
            fold_count += 1
        return fold_count if fold_count <= n_folds / 2 else n_folds

    def submit_screening_jobs(self) -> None:
        """Queue the screening folds, so that no worker is idle during the other searches."""
        self._submit_jobs(self.candidates, self.screening_fold_count)

    def run(self) -> None:
        """Evaluate all candidates on the screening folds, and the promoted ones on the rest."""
        n_folds, screening_folds = len(self.folds.splits), self.screening_fold_count
        screened = self._evaluate_candidates(self.candidates, screening_folds)
        if screening_folds < n_folds:
            self._evaluate_candidates(self._select_promoted(screened, screening_folds), n_folds)

    def select_pool(self) -> EnsemblePool:
        """Return the finished candidates. If none has finished, finish the first."""
        n_folds = len(self.folds.splits)
        finished = self._filter_finished(self.candidates, n_folds)
        for entry in self.candidates:
            if finished:
                break
            finished = self._evaluate_candidates([entry], n_folds)
        if not finished:
            raise self._make_no_model_error()
        selector = self._fit_selector(finished, n_folds)
        biased_indices = {
            index
            for index, entry in enumerate(finished)
            if entry.trial and entry.trial.job.pruning_thresholds
        }
        out_of_fold = cross_validate_selection(
            selector.margins,
            selector.targets,
            self.metric,
            max_members=self.max_members,
            pruning_bias=PruningBias(biased_indices, self.pruning_fold_count),
        )
        return EnsemblePool(finished, selector, out_of_fold)

    def _make_no_model_error(self) -> InputError:
        summary, reasons = "No classifier could be fitted. Try another.", []
        for entry in self.candidates:
            if entry.final_fit_error:
                summary = "No model could be fitted on all rows. Try another classifier."
                reasons.append(entry.final_fit_error)
            elif failure := entry.failure:
                reasons.append(f"{failure.failed_component}: {failure.reason}")
        return InputError("\n  ".join([summary, *dict.fromkeys(reasons)]))

    def _submit_jobs(
        self, entries: Sequence[EnsembleCandidate], n_folds: int
    ) -> list[tuple[EnsembleCandidate, EvaluationJob]]:
        """Submit the missing evaluations in fold order, so that a worker builds each fold once."""
        # A later period has many more training rows, so it needs its own early stopping.
        is_time_ordered = self.folds.out_of_fold.is_time_ordered
        jobs = []
        for fold_index in range(n_folds):
            for entry in entries:
                if entry.trial or entry.failure or fold_index < len(entry.fold_results):
                    continue
                candidate = entry.candidate if is_time_ordered else entry.early_stopped_candidate
                job = EvaluationJob(self.stage, candidate, (fold_index,))
                self.scheduler.submit_job(job)
                jobs.append((entry, job))
        return jobs

    def _evaluate_candidates(
        self, entries: Sequence[EnsembleCandidate], n_folds: int
    ) -> list[EnsembleCandidate]:
        """Evaluate `entries` on the first `n_folds`, and return those that did not fail."""
        jobs = self._submit_jobs(entries, n_folds)
        scheduled_count = self._fit_count + len(jobs)
        for entry, job in jobs:
            result = self.scheduler.wait_for_result(job)
            spec = self.search_space.classifiers[entry.candidate.classifier].spec
            if result.keeps_rows and spec.keeps_rows is None and self.search_space.is_auto:
                result = replace(
                    result,
                    state="inapplicable",
                    failed_component=spec.name,
                    reason="It keeps training rows, so it is exported only if you name it",
                )
            entry.fold_results.append(result)
            self._fit_count += 1
            self.progress(self._fit_count, scheduled_count)
        return self._filter_finished(entries, n_folds)

    def _filter_finished(
        self, entries: Sequence[EnsembleCandidate], n_folds: int
    ) -> list[EnsembleCandidate]:
        return [
            entry
            for entry in entries
            if (entry.trial or len(entry.fold_results) >= n_folds)
            and not (entry.failure or entry.final_fit_error)
        ]

    def _stack_margins(
        self, entries: Sequence[EnsembleCandidate], n_folds: int
    ) -> tuple[np.ndarray, OutOfFoldTargets]:
        targets = self.folds.out_of_fold
        rows = slice(np.count_nonzero(targets.fold_index < n_folds))
        return np.stack([entry.margins[:, rows] for entry in entries]), targets.take(rows)

    def _fit_selector(
        self, entries: Sequence[EnsembleCandidate], n_folds: int
    ) -> GreedyEnsembleSelector:
        return GreedyEnsembleSelector(*self._stack_margins(entries, n_folds))

    def _select_promoted(
        self, entries: Sequence[EnsembleCandidate], n_folds: int
    ) -> list[EnsembleCandidate]:
        if not entries:
            return []
        max_members = max(self.max_members, MIN_SCREENING_MEMBERS)
        selector = self._fit_selector(entries, n_folds)
        fractions = selector.select_fractions(range(len(entries)), max_members)
        return [
            entry
            for entry, fraction in zip(entries, fractions, strict=True)
            if fraction >= MIN_SCREENING_FRACTION
        ]
