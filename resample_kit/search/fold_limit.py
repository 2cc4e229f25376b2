"""Testing only some folds of a large table, where the others would hardly affect the result."""

from dataclasses import replace

import numpy as np

from resample_kit.model_selection.folds import Folds

MIN_TABLE_ROWS = 20_000  # on a smaller table, a fold costs too little to omit
MIN_TEST_GROUPS = 600  # per class; the 95% interval of a G-mean is then about 0.04 wide
MIN_FOLDS = 2  # the selection of the members is itself cross-validated


def limit_folds(folds: Folds) -> Folds:
    """Return the folds that the model search tests."""
    if len(folds.dataset.y) < MIN_TABLE_ROWS:
        return folds
    return take_first_folds(folds, MIN_TEST_GROUPS)


def take_first_folds(folds: Folds, min_test_groups: int) -> Folds:
    """Return the first splits of `folds` that test `min_test_groups` groups of every class.

    Unlike fewer and larger folds, this keeps the size of a training set, and so the estimate's
    bias. Periods are not interchangeable, so a time-ordered table keeps all of them.
    """
    dataset = folds.dataset
    if dataset.times is not None:
        return folds
    n_classes = len(dataset.classes)
    group_counts = np.zeros(n_classes, dtype=int)
    for fold_count, (_, test) in enumerate(folds.splits[:-1], start=1):
        class_groups = np.unique(dataset.split_groups[test] * n_classes + dataset.y[test])
        group_counts += np.bincount(class_groups % n_classes, minlength=n_classes)
        if fold_count >= MIN_FOLDS and group_counts.min() >= min_test_groups:
            return replace(folds, splits=folds.splits[:fold_count])
    return folds
