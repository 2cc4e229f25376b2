"""The labels that out-of-fold predictions are scored against."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from resample_kit.metrics.predictions import Predictions
from resample_kit.stored import Stored

MAX_SELECTION_SPLITS = 10
SINGLE_FOLD_SPLITS = 5


@dataclass(frozen=True)
class OutOfFoldTargets(Stored):
    """The labels, weights and groups of the test rows, ordered by fold, without any feature."""

    y: np.ndarray  # class codes
    sample_weight: np.ndarray  # the user's weight times the sampling weight
    groups: np.ndarray  # equal for rows that are not independent
    fold_index: np.ndarray
    row_index: np.ndarray  # in the user's table
    is_time_ordered: bool = False  # each fold is a period, tested after training on earlier ones

    @classmethod
    def from_labels(
        cls, y: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> OutOfFoldTargets:
        """Return the targets of independent rows in a single fold."""
        indices = np.arange(len(y))
        return cls(
            y=y,
            sample_weight=np.ones(len(y)) if sample_weight is None else sample_weight,
            groups=indices,
            fold_index=np.zeros_like(y),
            row_index=indices,
        )

    def take(self, indices: np.ndarray | slice) -> OutOfFoldTargets:
        return OutOfFoldTargets(
            y=self.y[indices],
            sample_weight=self.sample_weight[indices],
            groups=self.groups[indices],
            fold_index=self.fold_index[indices],
            row_index=self.row_index[indices],
            is_time_ordered=self.is_time_ordered,
        )


@dataclass(frozen=True)
class OutOfFoldPredictions(Stored):
    """Cross-validated predictions, with the targets of the same rows."""

    targets: OutOfFoldTargets
    predictions: Predictions

    def take(self, indices: np.ndarray | slice) -> OutOfFoldPredictions:
        return OutOfFoldPredictions(self.targets.take(indices), self.predictions.take(indices))


def iter_selection_splits(targets: OutOfFoldTargets) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield `(train_indices, test_indices)` for cross-validating a selection made on `targets`.

    With time-ordered folds a selection uses only earlier periods, so the first is never tested.
    """
    split_index = _assign_splits(targets)
    n_classes = targets.y.max() + 1

    def has_all_classes(indices: np.ndarray) -> bool:
        return bool(np.bincount(targets.y[indices], minlength=n_classes).all())

    splits = []
    for split in np.unique(split_index):
        is_test = split_index == split
        if targets.is_time_ordered:
            is_train = split_index < split
        else:
            is_train = ~np.isin(targets.groups, targets.groups[is_test])
            if not has_all_classes(is_train):  # a class occurs only in this split
                is_train = np.ones_like(is_test)
        if has_all_classes(is_train):
            splits.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
    if not splits or not has_all_classes(np.concatenate([test for _, test in splits])):
        all_indices = np.arange(len(split_index))  # too few rows to hold any out
        splits = [(all_indices, all_indices)]
    yield from splits


def _assign_splits(targets: OutOfFoldTargets) -> np.ndarray:
    """Return each row's split: by fold, or by group if there is a single fold."""
    folds, fold_codes = np.unique(targets.fold_index, return_inverse=True)
    if len(folds) > 1:
        return fold_codes * min(len(folds), MAX_SELECTION_SPLITS) // len(folds)
    group_codes = np.unique(targets.groups, return_inverse=True)[1]
    if targets.is_time_ordered:
        return group_codes * SINGLE_FOLD_SPLITS // (group_codes.max() + 1)
    return group_codes % SINGLE_FOLD_SPLITS
