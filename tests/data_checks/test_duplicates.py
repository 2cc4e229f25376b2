import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import RandomOverSampler
from sklearn.datasets import make_blobs, make_classification

from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.fold_builder import build_folds


def make_categorical_table(row_count, column_count=4, category_count=4, seed=0):
    """Return `(X, y)` in which the positive rate depends on the combination of categories."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(category_count, size=(row_count, column_count))
    positive_rates = np.where(rng.random((category_count,) * column_count) < 0.12, 0.9, 0.02)
    X = pd.DataFrame(np.array(list("abcdefgh"))[codes]).add_prefix("c")
    return X, (rng.random(row_count) < positive_rates[tuple(codes.T)]).astype(int)


def assert_rows_are_independent(X, y, **options):
    dataset = build_dataset(X, y, **options)
    assert len(np.unique(dataset.split_groups)) == len(y)
    assert not dataset.diagnostics


@pytest.mark.parametrize("row_count", [150, 600, 2400, 2700, 40_000])
@pytest.mark.parametrize(("column_count", "category_count"), [(1, 8), (4, 4), (6, 4), (10, 2)])
def test_random_collisions_are_not_duplicates(row_count, column_count, category_count):
    X, y = make_categorical_table(row_count, column_count, category_count, seed=row_count)
    assert_rows_are_independent(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_collisions_in_dependent_columns_are_not_duplicates(seed):
    X, y = make_categorical_table(2000, 5, 4, seed)
    assert_rows_are_independent(pd.get_dummies(X), y)
    is_copied = np.random.default_rng([seed, 1]).random(2000) < 0.8
    assert_rows_are_independent(X.assign(c1=X.c1.mask(is_copied, X.c0), c2_copy=X.c2), y)


@pytest.mark.parametrize("column_count", [4, 6, 8])
def test_duplicates_among_random_collisions_share_a_fold(measure_overlap, column_count):
    X, y = make_categorical_table(1500, column_count)
    y = np.random.default_rng(1).permutation(y)
    source_indices = np.tile(np.arange(1500), 3)
    folds = build_folds(build_dataset(X.iloc[source_indices], y[source_indices]))
    assert len(np.unique(folds.dataset.split_groups)) <= 1500
    if column_count > 4:  # some source rows are unique, so their duplicates are identifiable
        is_unique = ~X.duplicated(keep=False).to_numpy()[source_indices]
        keys = np.where(is_unique, source_indices, 1500 + np.arange(4500))
        assert measure_overlap(folds, keys) == 0

    sampler = RandomOverSampler(random_state=0)
    folds = build_folds(build_dataset(*sampler.fit_resample(X, y)))
    assert measure_overlap(folds, sampler.sample_indices_) == 0


@pytest.mark.parametrize("column_count", [2, 20])
def test_folds_are_balanced_if_most_rows_are_all_zero(make_noise, measure_overlap, column_count):
    X, y = make_noise(4000, column_count=column_count, positive_rate=0.1)
    X.iloc[:2400] = 0.0
    source_indices = np.r_[np.arange(4000), np.arange(3900, 4000)]
    folds = build_folds(build_dataset(X.iloc[source_indices], y[source_indices]))
    assert np.ptp([len(test) for _, test in folds.splits]) <= 5
    assert measure_overlap(folds, source_indices) == 0


def test_group_duplicated_under_new_id_is_merged(make_noise, measure_overlap):
    X, y = make_noise()
    source_indices = np.r_[np.arange(300), np.arange(100)]
    dataset = build_dataset(X.iloc[source_indices], y[source_indices], groups=np.arange(400) // 5)
    assert measure_overlap(build_folds(dataset), source_indices) == 0


@pytest.mark.parametrize(
    ("group_count", "group_size", "jitter", "column_count"),
    [(150, 6, 0.1, 6), (400, 2, 0.02, 4), (60, 30, 0.1, 8), (200, 4, 0.3, 30), (4000, 3, 0.03, 8)],
)
def test_near_duplicates_without_id_share_a_fold(
    make_grouped_noise, measure_overlap, group_count, group_size, jitter, column_count
):
    X, y, groups = make_grouped_noise(group_count, group_size, jitter, column_count=column_count)
    X = X * 10.0 ** (np.arange(column_count) % 4)
    dataset = build_dataset(X, y)
    assert measure_overlap(build_folds(dataset), groups) < 0.02
    assert len(np.unique(dataset.split_groups)) > 0.8 * group_count
    assert dataset.diagnostics[-1].code == "near-duplicate-rows"
    assert "group=False" in dataset.diagnostics[-1].message
    assert_rows_are_independent(X, y, group=False)


@pytest.mark.parametrize("seed", range(5))
def test_clusters_and_grids_are_not_near_duplicates(seed):
    X, clusters = make_blobs(1500, 5, centers=12, cluster_std=0.3, random_state=seed)
    assert_rows_are_independent(X, clusters < 2)
    assert_rows_are_independent(*make_classification(1000, 8, weights=[0.9], random_state=seed))
    grid = np.random.default_rng(seed).integers(14, size=(3000, 3))
    assert_rows_are_independent(grid, grid.sum(axis=1) % 5 == 0)


@pytest.mark.parametrize("minority_label", [0, 1])
@pytest.mark.parametrize("minority_rates", [(0.1, 0.1, 0.1), (0.02, 0.05, 1.0)])
def test_rows_of_one_categorical_column_are_not_duplicates(minority_label, minority_rates):
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 600, p=[0.45, 0.45, 0.1])
    is_minority = rng.random(600) < np.take(minority_rates, codes)
    X = pd.DataFrame({"region": np.take(["north", "south", "east"], codes)})
    assert_rows_are_independent(X, np.where(is_minority, minority_label, 1 - minority_label))
