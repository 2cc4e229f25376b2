from dataclasses import replace

import numpy as np
import pytest

from resample_kit import SamplerSearchCV
from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.fold_builder import build_folds
from resample_kit.search import fold_limit
from resample_kit.search.fold_limit import limit_folds


@pytest.fixture(autouse=True)
def lower_limits(monkeypatch):
    monkeypatch.setattr(fold_limit, "MIN_TABLE_ROWS", 500)
    monkeypatch.setattr(fold_limit, "MIN_TEST_GROUPS", 30)


def make_table(class_counts):
    y = np.repeat(np.arange(len(class_counts)), class_counts)
    rng = np.random.default_rng(0)
    y = rng.permutation(y)
    return rng.normal(size=(len(y), 2)) + y[:, None], y


@pytest.mark.parametrize(
    ("class_counts", "expected"),
    [((500, 200), 2), ((500, 60), 3), ((500, 35), 5), ((500, 200, 60), 3), ((290, 200), 5)],
)
def test_smallest_class_determines_fold_count(class_counts, expected):
    folds = build_folds(build_dataset(*make_table(class_counts)))
    assert len(limit_folds(folds).splits) == expected


def test_groups_count_once():
    dataset = build_dataset(*make_table((500, 200)))
    groups = np.where(dataset.y == 1, np.arange(700) % 20, np.arange(700) + 20)
    assert len(limit_folds(build_folds(replace(dataset, split_groups=groups))).splits) == 5


def test_time_ordered_table_keeps_all_periods():
    dataset = build_dataset(*make_table((500, 200)))
    folds = build_folds(replace(dataset, times=np.arange(700.0)))
    assert limit_folds(folds) is folds


@pytest.mark.parametrize(("cv", "expected"), [(5, 280), (3, 700)])
def test_only_default_cv_is_limited(cv, expected):
    search = SamplerSearchCV(samplers=["random-under"], n_trials=2, cv=cv, n_jobs=1)
    search.fit(*make_table((500, 200)))
    assert len(search.model_.out_of_fold.targets.y) == expected
    assert search.result_["data"]["folds_untested"] == cv - cv * expected // 700
