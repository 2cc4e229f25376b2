"""A dataset with its cross-validation splits, and the targets of its test rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from resample_kit.exceptions import InputError
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.splits import Split, make_small_class_error

TIME_BLOCK_COUNT = 50
MIN_TIME_BLOCKS = 10  # with fewer distinct times, the interval cannot account for drift
# Under drift, the next period is one more random draw. An interval from a few entire periods is
# wide enough to cover it, whereas an interval from many periods would only cover their mean.
MIN_PERIODS, MAX_PERIODS = 4, 5


@dataclass(frozen=True)
class Folds:
    """The splits of a dataset. `data_checks.fold_builder.build_folds` creates them."""

    dataset: Dataset
    splits: list[Split]
    class_weights: np.ndarray  # the inverse sampling rate: above 1 for a subsampled class
    description: str  # the splitting method, such as "stratified" or "by group"
    has_drift: bool = False  # the distribution changes over time, so scores differ by period

    @cached_property
    def out_of_fold(self) -> OutOfFoldTargets:
        """The targets of the test rows of all splits, concatenated in split order."""
        dataset, test_sets = self.dataset, [test for _, test in self.splits]
        indices = np.concatenate(test_sets)
        fold_index = np.repeat(np.arange(len(test_sets)), [len(test) for test in test_sets])
        sample_weight = self.class_weights[dataset.y[indices]]
        if dataset.sample_weight is not None:
            sample_weight = sample_weight * dataset.sample_weight[indices]
        return OutOfFoldTargets(
            y=dataset.y[indices],
            sample_weight=sample_weight,
            groups=self._get_bootstrap_groups(indices, fold_index),
            fold_index=fold_index,
            row_index=dataset.row_indices[indices],
            is_time_ordered=dataset.times is not None,
        )

    def count_training_rows(self) -> np.ndarray:
        """Return the number of training rows by split and class: (n_folds, n_classes)."""
        y, n_classes = self.dataset.y, len(self.dataset.classes)
        return np.array([np.bincount(y[train], minlength=n_classes) for train, _ in self.splits])

    def check_class_coverage(self) -> None:
        """Raise InputError unless each class is in every training set and in some test set."""
        if not self.splits:
            raise InputError("cv yields no split that has both training rows and test rows.")
        counts_by_subset = {
            "training": self.count_training_rows().min(axis=0),
            "test": np.bincount(self.out_of_fold.y, minlength=len(self.dataset.classes)),
        }
        for subset, class_counts in counts_by_subset.items():
            if not class_counts.all():
                reason = f"the folds ({self.description}) have none among their {subset} rows"
                raise make_small_class_error(
                    self.dataset, np.flatnonzero(class_counts == 0), reason
                )

    def _get_bootstrap_groups(self, indices: np.ndarray, fold_index: np.ndarray) -> np.ndarray:
        """Return the groups of the rows at `indices` that a bootstrap may treat as independent."""
        dataset, n_folds = self.dataset, len(self.splits)
        if self.has_drift and n_folds >= MIN_PERIODS:
            periods, y = fold_index * min(n_folds, MAX_PERIODS) // n_folds, dataset.y[indices]
            # A class that some period lacks would leave too few draws for a useful interval.
            if all(len(np.unique(periods[y == code])) > periods.max() for code in np.unique(y)):
                return periods
        if dataset.times is not None and dataset.groups is None:
            # Rows that are close in time are correlated.
            times = dataset.times[indices]
            time_ranks = np.searchsorted(np.sort(times), times)
            blocks = time_ranks * TIME_BLOCK_COUNT // len(indices)
            if len(np.unique(blocks)) >= MIN_TIME_BLOCKS:
                return blocks
        return dataset.split_groups[indices]
