import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit

from resample_kit import InputError
from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.fold_builder import build_folds


@pytest.mark.parametrize("seed", range(10))
def test_group_folds_keep_groups_intact_and_test_each_row_once(make_noise, measure_overlap, seed):
    X, y = make_noise(150, seed)
    groups = np.random.default_rng(seed).zipf(1.3, 150) % 40
    folds = build_folds(build_dataset(X, y, groups=groups), 5, seed)
    assert sorted(folds.out_of_fold.row_index) == list(range(150))
    assert measure_overlap(folds, groups) == 0
    assert all(set(y[test]) == {0, 1} for _, test in folds.splits)


def test_many_groups_give_balanced_folds_in_every_class(make_noise, measure_overlap):
    X, y = make_noise(30_000, column_count=1)
    groups = np.random.default_rng(0).integers(12_000, size=30_000)
    folds = build_folds(build_dataset(X, y, groups=groups))
    class_counts = np.array([np.bincount(y[test]) for _, test in folds.splits])
    assert measure_overlap(folds, groups) == 0
    assert np.ptp(class_counts, axis=0).max() <= 20


def test_time_and_groups_test_only_later_rows_of_new_groups(make_noise, measure_overlap):
    X, y = make_noise(1000)
    groups = np.arange(1000) // 4
    times = groups + np.random.default_rng(0).integers(30, size=1000)
    folds = build_folds(build_dataset(X.assign(when=times), y, groups=groups, time="when"))
    assert all(times[train].max() < times[test].min() for train, test in folds.splits)
    assert measure_overlap(folds, groups) == 0
    assert folds.out_of_fold.is_time_ordered


def test_time_column_keeps_cyclic_features_only_if_it_is_a_date(make_noise):
    X, y = make_noise()
    X = X.assign(day=np.arange(300) // 2, at=pd.date_range("2024-01-01", periods=300, freq="7h"))
    date_parser = build_dataset(X, y, time="at").schema.parsers[-1]
    assert date_parser.name == "at"
    assert date_parser.cyclic_only
    assert "day" not in [parser.name for parser in build_dataset(X, y, time="day").schema.parsers]


def test_bootstrap_groups_are_periods_under_drift(make_noise):
    X, y = make_noise(2000)
    X = X.assign(day=np.arange(2000) // 4)
    y_drifting = (X.x0 * np.cos(X.day / 80) > 0.6).astype(int)
    stationary = build_folds(build_dataset(X, y, time="day")).out_of_fold
    drifting = build_folds(build_dataset(X, y_drifting, time="day")).out_of_fold
    assert len(np.unique(stationary.groups)) == 50
    assert drifting.groups.tolist() == drifting.fold_index.tolist()


@pytest.mark.parametrize("unlabeled_indices", [[0, 7, 8], [150, 298, 299]])
def test_explicit_splits_index_the_input_rows(make_noise, unlabeled_indices):
    X, y = make_noise()
    y = y.astype(float)
    y[unlabeled_indices] = np.nan
    groups, test_fold = np.arange(300) // 10, np.arange(300) % 4 - 1
    index_pairs = list(PredefinedSplit(test_fold).split())
    mask_pairs = [(test_fold != fold, test_fold == fold) for fold in range(3)]
    for cv, input_splits in [
        (PredefinedSplit(test_fold), index_pairs),
        (index_pairs, index_pairs),
        (iter([(list(train), list(test)) for train, test in index_pairs]), index_pairs),
        (mask_pairs, index_pairs),
        (KFold(3), list(KFold(3).split(X))),
    ]:
        folds = build_folds(build_dataset(X, y), cv)
        actual = [
            [folds.dataset.row_indices[indices].tolist() for indices in split]
            for split in folds.splits
        ]
        expected = [
            [np.setdiff1d(indices, unlabeled_indices).tolist() for indices in split]
            for split in input_splits
        ]
        assert actual == expected
    assert len(build_folds(build_dataset(X, y, groups=groups), GroupKFold(3)).out_of_fold.y) == 297


@pytest.mark.parametrize(
    "cv", [[([0, 1], [300])], "five", [(1, 2, 3)], PredefinedSplit([0, 1] * 200)]
)
def test_invalid_cv_is_rejected(make_noise, cv):
    with pytest.raises(InputError, match="cv must be"):
        build_folds(build_dataset(*make_noise()), cv)


@pytest.mark.parametrize(("role", "message"), [("group", "both sides"), ("time", "later than")])
def test_cv_that_violates_groups_or_time_order_is_rejected(make_noise, role, message):
    X, y = make_noise()
    dataset = build_dataset(X.assign(when=np.arange(300) // 3), y, **{role: "when"})
    with pytest.raises(InputError, match=message):
        build_folds(dataset, KFold(3, shuffle=True, random_state=0))


def test_error_names_every_class_that_is_too_small(make_noise):
    X, y = make_noise()
    with pytest.raises(InputError, match=r"2 classes.*'2' has 2 row.*'3' has 1 row"):
        build_folds(build_dataset(X, np.r_[2, 2, 3, y[3:]]))


def test_declared_date_may_have_missing_values(make_noise):
    X, y = make_noise()
    dates = pd.Series(pd.date_range("2024-01-01", periods=300)).sample(frac=1, random_state=0)
    dates = dates.mask(np.arange(300) % 3 == 0).to_numpy()
    folds = build_folds(build_dataset(X.assign(date=dates), y, time="date"))
    assert len(folds.dataset.y) == 300
    assert all(dates[train].max() < dates[test].min() for train, test in folds.splits)
