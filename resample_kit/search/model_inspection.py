"""The statistics stored with a model: a training profile, importances and subgroup scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from resample_kit.data_checks.column_names import has_time_word
from resample_kit.ensemble.ensemble import Ensemble, EnsembleWeights
from resample_kit.executors.base import WorkerDied
from resample_kit.inspection.importances import (
    MAX_INDIVIDUAL_COLUMNS,
    MAX_REPEATS,
    ColumnGroups,
    Importances,
    PermutedPredictions,
    predict_permutations,
)
from resample_kit.inspection.profile import TrainingProfile
from resample_kit.inspection.subgroups import SubgroupStatistics
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, OutOfFoldTargets
from resample_kit.model_selection.folds import Folds
from resample_kit.search.cache_keys import format_stable_repr
from resample_kit.search.candidate import Candidate
from resample_kit.search.evaluation_result import ComponentError
from resample_kit.search.evaluator import Evaluator
from resample_kit.search.job_environment import configure_job_environment
from resample_kit.search.model_search import EnsembleCandidate, ModelSearch
from resample_kit.thresholds.rule import DecisionRule

MIN_IMPORTANCE_ROWS = 100  # folds are added until they hold this many out-of-fold minority rows
MAX_IMPORTANCE_FOLDS = 3
MAX_IMPORTANCE_MEMBERS = 3
MAX_IMPORTANCE_REFITS = 3  # for a named classifier, whose trials do not cache their fits
MIN_PREDICTION_BUDGET, MAX_PREDICTION_BUDGET = 9_000, 30_000  # rows
MAX_PROFILE_ROWS = 100_000
MAX_SUBGROUP_COLUMNS = 48


@dataclass(frozen=True, kw_only=True)
class _PermutationJob:
    """Predicts the test rows of one fold with permuted columns."""

    stage: str
    fold_index: int
    members: Sequence[Candidate]
    weights: EnsembleWeights
    column_groups: ColumnGroups | None
    prediction_budget: int
    n_repeats: int

    def __call__(self, evaluator: Evaluator) -> PermutedPredictions | None:
        """Return None if a classifier fails on the fold or on the permuted rows."""
        with configure_job_environment():
            try:
                return self._predict_permutations(evaluator)
            except ComponentError, ValueError:
                return None

    def _predict_permutations(self, evaluator: Evaluator) -> PermutedPredictions | None:
        fold = evaluator.get_fold(self.stage, self.fold_index)
        fitted_members = [
            fold.fitted_candidates.get(format_stable_repr(member))
            or evaluator.fit_candidate(member, fold)
            for member in self.members
        ]
        learners = [fitted.learner for fitted in fitted_members]
        views = [fitted.spec.view for fitted in fitted_members]
        targets = evaluator.stages[self.stage].folds.out_of_fold
        return predict_permutations(
            Ensemble(fold.train.pipeline, learners, views, self.weights),
            fold.test.rows,
            targets.take(targets.fold_index == self.fold_index),
            column_groups=self.column_groups,
            prediction_budget=self.prediction_budget,
            n_repeats=self.n_repeats,
        )


def submit_importance_jobs(
    search: ModelSearch, members: Sequence[EnsembleCandidate], weights: EnsembleWeights
) -> Callable[[], Importances | None]:
    """Start computing the permutation importances of the top `members` on the last folds.

    Return a function that waits for them.
    """
    parsers, targets = search.folds.dataset.schema.parsers, search.folds.out_of_fold
    is_minority = targets.y != np.bincount(targets.y).argmax()
    cumulative_counts = np.bincount(targets.fold_index, is_minority)[::-1].cumsum()
    total_folds = len(cumulative_counts)
    needed_folds = 1 + int(cumulative_counts.searchsorted(MIN_IMPORTANCE_ROWS))
    n_folds = min(needed_folds, MAX_IMPORTANCE_FOLDS, total_folds)

    is_auto = search.search_space.is_auto
    member_count = MAX_IMPORTANCE_MEMBERS if is_auto else MAX_IMPORTANCE_REFITS // n_folds
    fractions = weights.fractions[:member_count]
    coefficients = weights.coefficients[:member_count] / fractions.sum()
    top_weights = replace(weights, fractions=fractions, coefficients=coefficients)

    total_budget = int(np.clip(len(targets.y) // 2, MIN_PREDICTION_BUDGET, MAX_PREDICTION_BUDGET))
    fold_budget = total_budget // n_folds
    rows_per_repeat = len(targets.y) / total_folds * min(len(parsers), MAX_INDIVIDUAL_COLUMNS)
    n_repeats = int(np.clip(fold_budget // rows_per_repeat, 1, MAX_REPEATS))

    def submit_fold(
        fold_index: int, column_groups: ColumnGroups | None
    ) -> Callable[[], PermutedPredictions | WorkerDied | None]:
        # The parameters that each member had on this fold, so that a cached fit is reused.
        candidates = [
            member.candidate
            if targets.is_time_ordered or _used_early_stopping(member, fold_index)
            else member.early_stopped_candidate
            for member in members[:member_count]
        ]
        job = _PermutationJob(
            stage=search.stage,
            fold_index=fold_index,
            members=candidates,
            weights=top_weights,
            column_groups=column_groups,
            prediction_budget=fold_budget,
            n_repeats=n_repeats,
        )
        return search.scheduler.submit_call(job, affinity=(search.stage, fold_index))

    last_fold, *earlier_folds = range(total_folds)[::-1][:n_folds]
    wait_for_last_fold = submit_fold(last_fold, None)

    def wait_for_importances() -> Importances | None:
        if not isinstance(last_result := wait_for_last_fold(), PermutedPredictions):
            return None
        pending = [submit_fold(index, last_result.column_groups) for index in earlier_folds]
        results = [last_result, *(wait_for_fold() for wait_for_fold in pending)]
        fold_results = [result for result in results if isinstance(result, PermutedPredictions)]
        return Importances.from_folds([parser.name for parser in parsers], fold_results)

    return wait_for_importances


def build_training_profile(folds: Folds) -> TrainingProfile:
    dataset = folds.dataset
    groups = _assign_profile_groups(folds)
    rows = np.sort(np.random.default_rng(0).permutation(len(groups))[:MAX_PROFILE_ROWS])
    _, first_class_rows = np.unique(dataset.y, return_index=True)
    rows = np.union1d(rows, first_class_rows)
    y = dataset.y[rows]
    profile = TrainingProfile.from_values(
        dataset.schema,
        dataset.values[rows],
        y,
        sampling_weight=folds.class_weights[y],
        groups=groups[rows],
    )
    return replace(
        profile,
        time_columns=[name for name in dataset.schema.column_types if has_time_word(name)],
        group_column=dataset.group_column or None,
        weight_column=dataset.weight_column,
        is_weighted=dataset.sample_weight is not None,
    )


def build_subgroup_statistics(
    folds: Folds,
    profile: TrainingProfile,
    importances: Importances | None,
    out_of_fold: OutOfFoldPredictions,
    rule: DecisionRule,
) -> SubgroupStatistics | None:
    """Cover at most MAX_SUBGROUP_COLUMNS: categorical columns first, then by importance."""
    bins, targets = profile.bins, out_of_fold.targets
    importance = np.zeros(len(bins)) if importances is None else importances.means
    order = np.lexsort((-importance, np.array([column_bins.is_ordered for column_bins in bins])))
    columns = sorted([index for index in order if bins[index].has_subgroups][:MAX_SUBGROUP_COLUMNS])
    rows = _locate_dataset_rows(folds, targets)
    return SubgroupStatistics.from_predictions(
        [bins[index] for index in columns],
        (bins[index].assign_bins(folds.dataset.values[rows, index]) for index in columns),
        targets=targets,
        predictions=rule.make_predictions(out_of_fold.predictions.log_probabilities),
        sampling_weight=folds.class_weights[targets.y],
        rule=rule,
    )


def _assign_profile_groups(folds: Folds) -> np.ndarray:
    """Return a group code per row. Time-ordered rows without groups form contiguous blocks."""
    dataset = folds.dataset
    if dataset.times is None or dataset.groups is not None:
        return dataset.split_groups
    targets = folds.out_of_fold
    groups = np.full_like(dataset.split_groups, -1)
    groups[_locate_dataset_rows(folds, targets)] = targets.groups
    # The first period is never tested. It is divided into blocks of the tested rows' mean size.
    untested_rows = np.flatnonzero(groups < 0)
    untested_rows = untested_rows[dataset.times[untested_rows].argsort(kind="stable")]
    block_size = len(targets.y) // len(np.unique(targets.groups))
    groups[untested_rows] = -1 - np.arange(len(untested_rows)) // block_size
    return groups


def _locate_dataset_rows(folds: Folds, targets: OutOfFoldTargets) -> np.ndarray:
    """Return the index in `folds.dataset` of each row of `targets`."""
    order = folds.dataset.row_indices.argsort()
    return order[folds.dataset.row_indices.searchsorted(targets.row_index, sorter=order)]


def _used_early_stopping(member: EnsembleCandidate, fold_index: int) -> bool:
    return bool(member.fold_results and member.fold_results[fold_index].early_stopping_params)
