"""Detection of a column along which later rows are harder to predict than rows in its range."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from resample_kit.classifiers.boosting import import_lightgbm
from resample_kit.data_checks.auc_comparison import AUCComparison, ProxyScores
from resample_kit.data_checks.dependence import Dependence, select_largest_drop
from resample_kit.data_checks.drift import has_drift
from resample_kit.data_checks.proxy_model import subsample_for_proxy_model
from resample_kit.data_checks.time_candidates import (
    compute_later_log_odds,
    find_time_candidates,
    get_date_columns,
    is_timestamp_column,
)
from resample_kit.ensemble.routing import Router
from resample_kit.exceptions import InputError
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.groups import merge_duplicate_groups
from resample_kit.model_selection.splits import make_splits

# The more a column resembles the time of a log, the less evidence of drift is required.
LATER_LOG_ODDS_RANGE, SIGNIFICANCE_LEVEL_RANGE = (0, 7), (0.02, 0.08)
NO_DROP_WEIGHT = -1.0  # in log-odds: a name alone, such as a loan's `time`, needs a measured drop
REFERENCE_FOLD_COUNT = 5
# Time-ordered folds are informative if the scored periods hold this fraction of the expected rows
# of the minority and of the majority, and if those rows are spread over this fraction of them.
MIN_SCORED_FRACTION, MIN_PERIOD_FRACTION = 0.2, 0.45
TIME_BLOCK_COUNT = 80
RANGE_STEP_COUNT = 200  # the end of the range is rounded up to a step, so it is no row's value


@dataclass(frozen=True, kw_only=True)
class TimeDependence(Dependence):
    role = "time"

    # False if the minority rows are concentrated in too few periods for time-ordered folds. The
    # column then stands for the label, so later rows are modelled and validated without it.
    has_time_ordered_folds: bool

    def constrain_dataset(self, dataset: Dataset, *, keep_schema: bool) -> Dataset:
        if self.has_time_ordered_folds:
            constrained = dataset.order_by(self.column, keep_feature=True)
        else:
            constrained = _group_by_time_block(dataset, self.column)
        if not self._masks_feature(dataset):
            return constrained
        if keep_schema:
            return constrained.replace_feature(self.column, np.full(len(dataset.y), np.nan))
        return constrained.drop_columns([self.column])

    def make_router(self, dataset: Dataset) -> Router | None:
        if (feature_index := dataset.find_feature(self.column)) is None:
            return None
        column = dataset.values[:, feature_index]
        latest = np.nanmax(column)
        step = 2 ** np.floor(np.log2((latest - np.nanmin(column)) / RANGE_STEP_COUNT))
        return Router(
            feature_index=feature_index,
            max_value=float((latest // step + 1.5) * step),
            is_primary_for_new_values=self.expects_new_values,
            masks_new_values=self._masks_feature(dataset),
        )

    def describe_rows(self, *, has_new_values: bool) -> str:
        return f"rows {'beyond' if has_new_values else 'within'} the range of {self.column!r}"

    def describe_finding(self) -> str:
        return f"The data change along {self.column!r}"

    def _masks_feature(self, dataset: Dataset) -> bool:
        """Return False for a date that keeps its cyclic parts."""
        return not (self.has_time_ordered_folds and self.column in get_date_columns(dataset))


def find_time_dependence(dataset: Dataset, seed: int) -> TimeDependence | None:
    """Return the dependence with the largest significant drop in AUC, unless one is declared."""
    if dataset.time_column is not None or not (names := find_time_candidates(dataset)):
        return None
    import_lightgbm()  # here, so that the InputError for a missing library is not suppressed below
    sample = subsample_for_proxy_model(dataset, dataset.split_groups, seed)
    baseline_scores = ProxyScores.from_dataset(sample, seed)
    dependences = []
    for name in names:
        log_odds = compute_later_log_odds(dataset, name)
        dependence = TimeDependence(
            column=name,
            expects_new_values=log_odds >= 0,
            comparison=AUCComparison(0.5, 0.5, 0.0),
            has_time_ordered_folds=_supports_time_ordered_folds(dataset, name),
        )
        # Beyond its range, an ordinary number is best represented by the end of that range.
        is_plausible = dependence.expects_new_values or is_timestamp_column(dataset, name)
        if not (is_plausible or dependence.has_time_ordered_folds):
            continue
        with suppress(InputError):  # no other feature remains
            constrained = dependence.constrain_dataset(sample, keep_schema=False)
            comparison = AUCComparison.from_scores(
                baseline_scores, ProxyScores.from_dataset(constrained, seed), sample.split_groups
            )
            level = float(np.interp(log_odds, LATER_LOG_ODDS_RANGE, SIGNIFICANCE_LEVEL_RANGE))
            is_drifting = has_drift(sample.order_by(name, keep_feature=True), level)
            # Under drift, the next period's score is uncertain even if the AUC does not drop.
            is_uncertain = is_drifting and not comparison.is_negligible
            has_drop = comparison.is_significant(has_prior_evidence=False)
            if is_uncertain or has_drop:
                expects_later = log_odds + NO_DROP_WEIGHT * (not has_drop) >= 0
                dependences.append(
                    replace(dependence, comparison=comparison, expects_new_values=expects_later)
                )
    return select_largest_drop(dependences)


def remove_date_trend(dataset: Dataset, seed: int) -> Dataset:
    """Return `dataset` with only the cyclic features of its date column, if that shows no drift.

    With a trend feature, future rows would inherit the noise of the last training days. If there
    are several date columns, all keep their trend, since their differences may be predictive.
    """
    names = get_date_columns(dataset)
    if dataset.time_column is not None or len(names) != 1:
        return dataset
    if names[0] not in find_time_candidates(dataset):
        return dataset
    sample = subsample_for_proxy_model(dataset, dataset.split_groups, seed)
    if has_drift(sample.order_by(names[0], keep_feature=True)):
        return dataset
    schema, _ = dataset.schema.mark_time_column(names[0])
    return replace(dataset, schema=schema)


def _supports_time_ordered_folds(dataset: Dataset, name: str) -> bool:
    ordered = dataset.order_by(name, keep_feature=True)
    try:
        splits = make_splits(ordered, REFERENCE_FOLD_COUNT, seed=0)
    except InputError:
        return False
    # The first test period is used only to select and calibrate the model for the next.
    test_sets = [test for _, test in splits[1:] or splits]
    row_count = sum(map(len, test_sets))
    for is_in_class in (dataset.is_minority, ~dataset.is_minority):
        counts = np.array([is_in_class[test].sum() for test in test_sets])
        if counts.sum() <= MIN_SCORED_FRACTION * is_in_class.mean() * row_count:
            return False
        if counts.sum() ** 2 < MIN_PERIOD_FRACTION * len(counts) * (counts @ counts):
            return False
    return True


def _group_by_time_block(dataset: Dataset, name: str) -> Dataset:
    """Return `dataset` with rows that are adjacent in time in one fold, unless it has groups."""
    if dataset.groups is not None:
        return replace(dataset, time_column=False)
    order = np.argsort(dataset.get_column(name), kind="stable")
    # The classes have equal weight, so that a minority class is spread over many blocks.
    ordered_codes = dataset.y[order]
    class_sizes = dataset.class_counts[ordered_codes]
    cumulative_weights = np.cumsum(1 / class_sizes)
    blocks = np.empty(len(order), dtype=np.intp)
    _, blocks[order] = np.unique(
        cumulative_weights * TIME_BLOCK_COUNT // cumulative_weights[-1], return_inverse=True
    )
    split_groups = merge_duplicate_groups(dataset.duplicate_codes, blocks)
    return replace(dataset, time_column=False, split_groups=split_groups)
