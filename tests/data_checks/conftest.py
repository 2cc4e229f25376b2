import numpy as np
import pandas as pd
import pytest

from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.split_selection import select_folds
from resample_kit.metrics.scoring import get_metric


@pytest.fixture
def make_noise():
    """Return a factory of normally distributed features, with labels independent of them."""

    def make_table(row_count=300, seed=0, column_count=5, positive_rate=0.2):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
        return X, (rng.random(row_count) < positive_rate).astype(int)

    return make_table


@pytest.fixture
def make_grouped_noise(make_noise):
    """Return a factory of `(X, y, groups)` in which a group has similar rows and one label."""

    def make_table(group_count=150, group_size=6, jitter=0.1, seed=0, column_count=6):
        X, y = make_noise(group_count, seed, column_count)
        rng = np.random.default_rng([seed, 1])
        groups = rng.permutation(np.repeat(np.arange(group_count), group_size))
        X = X.iloc[groups].reset_index(drop=True)
        return X + rng.normal(0, jitter, X.shape), y[groups], groups

    return make_table


@pytest.fixture
def run_data_checks():
    """Return a function from raw input to the folds and the `DataCheckResult`."""

    def run_checks(X, y, cv=5, metric="g-mean", can_route=False, **options):
        dataset = build_dataset(X, y, **options)
        metric = get_metric(metric, dataset.positive_class)
        return select_folds(dataset, cv, 0, metric, can_route=can_route)

    return run_checks


@pytest.fixture
def measure_overlap():
    """Return a function for the fraction of test rows whose key is in their training set too."""

    def compute_overlap(folds, keys):
        keys = np.asarray(keys)[folds.dataset.row_indices]
        masks = [np.isin(keys[test], keys[train]) for train, test in folds.splits]
        return np.concatenate(masks).mean()

    return compute_overlap
