import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from resample_kit import InputError
from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.fold_builder import build_folds


def test_weights_reach_out_of_fold_targets_and_zero_weight_rows_are_excluded(make_noise):
    X, y = make_noise()
    weights = np.arange(300) % 4 / 2
    weight_strings = [f"{weight:.1f}" for weight in weights]
    for dataset in (
        build_dataset(X, y, sample_weight=weights),
        build_dataset(X.assign(w=weights), y, weight="w"),
        build_dataset(X.assign(w=weight_strings), y, weight="W"),
    ):
        targets = build_folds(dataset).out_of_fold
        assert sorted(targets.row_index) == np.flatnonzero(weights).tolist()
        assert targets.sample_weight.tolist() == weights[targets.row_index].tolist()
        assert [parser.name for parser in dataset.schema.parsers] == list(X)
    assert build_dataset(X, y).sample_weight is None


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 299 + [-1], "data row 300"),
        ([np.nan] + [1] * 299, "data row 1"),
        ([np.inf] * 300, "finite"),
        (["heavy"] * 300, "'heavy'"),
        ([0] * 300, "all zero"),
        ([1] * 10, "300 rows but sample_weight has 10"),
        (np.ones((300, 2)), "1d"),
    ],
)
def test_invalid_weights_are_rejected(make_noise, weights, message):
    with pytest.raises(InputError, match=message):
        build_dataset(*make_noise(), sample_weight=weights)


def test_zero_weight_class_is_excluded(make_noise):
    X, _ = make_noise()
    y = np.array(["a", "b", "c"])[np.arange(300) % 3]
    dataset = build_dataset(X, y, sample_weight=y != "b")
    assert dataset.classes[dataset.y].tolist() == y[y != "b"].tolist()
    with pytest.raises(InputError, match="Only one class"):
        build_dataset(X, y, sample_weight=y == "b")


@pytest.mark.parametrize(
    ("label", "overrides"), [(np.nan, {}), (1, {"weight": 0.0}), (1, {"is_new": 1})]
)
def test_excluded_rows_do_not_affect_column_types(make_noise, label, overrides):
    X, y = make_noise()
    X = X.assign(sign=np.where(X.x0 > 0, 1, -1), is_new=0, parent_1=np.nan, weight=1.0)
    excluded_rows = X.iloc[:5].assign(sign=57, **overrides)
    dataset = build_dataset(pd.concat([X, excluded_rows]), [*y, *[label] * 5], weight="weight")
    assert dataset.schema.column_types["sign"] == "flag"
    assert len(dataset.y) == 300


@pytest.mark.parametrize("missing_value", [None, np.nan, "", "  "])
def test_missing_group_values_are_reported(make_noise, missing_value):
    X, y = make_noise()
    groups = [f"p{index // 5}" if index % 5 == 0 else missing_value for index in range(300)]
    for dataset in (
        build_dataset(X.assign(owner=groups), y, group="owner"),
        build_dataset(X, y, groups=groups),
    ):
        messages = {diagnostic.code: diagnostic.message for diagnostic in dataset.diagnostics}
        assert messages["missing-groups"].startswith("240 row(s) have a missing value")
    assert not build_dataset(X, y, groups=np.arange(300)).diagnostics


def test_sparse_input_supports_duplicates_and_missing_labels_but_not_column_names(
    measure_overlap, run_data_checks
):
    X = sparse.random(200, 3000, density=0.003, format="csr", random_state=0)
    source_indices = np.r_[np.arange(200), np.arange(50)]
    y = np.where(source_indices == 199, np.nan, source_indices % 4 == 0)
    folds, _ = run_data_checks(X[source_indices], y)
    assert len(np.unique(folds.dataset.split_groups)) == 199
    assert measure_overlap(folds, source_indices) == 0
    with pytest.raises(InputError, match="sparse"):
        build_dataset(X[source_indices], y, group="a")
