"""Training on a weighted sample of a file that is read in batches."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit

from resample_kit import InputError, SamplerSearchCV, read_table, read_training_data
from resample_kit.cli import cli
from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.fold_builder import build_folds
from resample_kit.io import columnar, reading
from resample_kit.model_selection import file_sample
from resample_kit.model_selection.subsampling import subsample_for_sampler_search

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

ROW_COUNT, MAX_ROWS = 40_000, 3_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, row = rng.normal(size=ROW_COUNT).round(5), np.arange(ROW_COUNT)
    y = (rng.random(ROW_COUNT) < expit(1.5 * x - 5)).astype(int)
    return pd.DataFrame({"row": row, "customer": row % 2_000, "x": x, "y": y})


@pytest.fixture(autouse=True)
def use_small_limits(monkeypatch):
    monkeypatch.setattr(file_sample, "MAX_ROWS", MAX_ROWS)
    monkeypatch.setattr(columnar, "CELLS_PER_BATCH", 4_000)
    monkeypatch.setattr(reading, "BLOCK_SIZE", 30_000)


@pytest.fixture
def read_sample(tmp_path):
    def write_and_read(frame, name="a.parquet", **options):
        (frame.to_csv if name == "a.csv" else frame.to_parquet)(tmp_path / name, index=False)
        return read_training_data(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_sample_equals_in_memory_selection_by_smallest_key(read_sample, table, name):
    X, y = read_sample(table, name, random_state=3)
    keys = pd.Series(np.random.default_rng(3).random(ROW_COUNT))
    majority_rows = keys[table["y"] == 0].nsmallest(MAX_ROWS - table["y"].sum()).index
    expected = table[(table["y"] == 1) | table.index.isin(majority_rows)].reset_index(drop=True)
    pd.testing.assert_frame_equal(X.assign(y=y), expected)
    weight = (table["y"] == 0).sum() / len(majority_rows)
    assert y.attrs["sampling_weights"] == pytest.approx({"0": weight, "1": 1})


def test_small_file_is_read_completely(read_sample, table, tmp_path):
    X, y = read_sample(table[:MAX_ROWS])
    pd.testing.assert_frame_equal(X.assign(y=y), read_table(tmp_path / "a.parquet"))
    assert "sampling_weights" not in y.attrs


def test_memory_limit_bounds_the_sample(read_sample, table, monkeypatch):
    monkeypatch.setattr(file_sample, "get_memory_limit", lambda: 2_000 * 4 * 8 * 8)
    X, y = read_sample(table)
    assert 1_900 < len(X) <= 2_000
    assert y.sum() == table["y"].sum()
    assert "too large for the memory limit" in X.attrs["notices"][0]


def test_label_spellings_share_a_rate_and_unlabeled_rows_are_counted(read_sample, table):
    labels = np.where(table["y"], "yes", np.where(table["row"] < 36_000, "no", "No "))
    X, y = read_sample(table.assign(y=np.where(table["row"] % 2, labels, "")), "a.csv")
    assert (y == "No ").sum() / (y == "no").sum() == pytest.approx(1 / 9, abs=0.03)
    assert X.attrs["notices"][1].startswith("20,000 row(s) have no label")


def test_truncated_classes_keep_their_order_of_size(read_sample, table):
    _, y = read_sample(table.assign(y=np.where(table["row"] % 3, "b", "a")))
    assert (y == "a").sum() < (y == "b").sum()


def test_groups_are_sampled_intact_if_time_is_declared_too(read_sample, table):
    X, _ = read_sample(table, group="customer", time="row")
    assert X["customer"].value_counts().tolist() == [20] * (MAX_ROWS // 20)
    with pytest.raises(InputError, match="whole groups of 'customer'"):
        read_sample(table.assign(customer=1), group="customer", time="row")


def test_continuous_target_raises(read_sample, table):
    with pytest.raises(InputError, match=r"'x' has too many.*target="):
        read_sample(table.drop(columns="y"))


@pytest.mark.parametrize("time", [False, "row"])
def test_estimate_and_calibration_equal_those_of_the_complete_file(read_sample, table, time):
    X, y = read_sample(table, time=time)
    kinds = {"customer": "ignored"} | ({} if time else {"row": "ignored"})
    search = SamplerSearchCV(
        "logreg",
        ["random-under"],
        "average-precision",
        2,
        3,
        1,
        kinds=kinds,
        time=time,
        group=False,
    )
    result, probabilities = search.fit(X, y).result_, search.predict_proba(table)[:, 1]
    assert result["data"]["classes"] == table["y"].astype(str).value_counts().to_dict()
    assert probabilities.mean() == pytest.approx(table["y"].mean(), rel=0.1)
    score = search.score(table, table["y"])
    assert result["score"]["estimate"] == pytest.approx(score, abs=0.04)
    assert search.score(X, y) > score + 0.2  # what the uncorrected estimate would be
    with pytest.raises(InputError, match="sampled by the labels"):
        search.fit(X, y + 5)


def test_sampler_trials_train_on_the_class_ratio_of_the_file(read_sample, table):
    folds = build_folds(build_dataset(*read_sample(table), group=False, time=False))
    counts = subsample_for_sampler_search(folds, 1_000, None, 0).count_training_rows()
    assert counts[:, 1] / counts.sum(axis=1) == pytest.approx([table["y"].mean()] * 5, rel=0.05)


def test_tune_reports_all_rows_and_the_sample(table, tmp_path):
    table[["x", "y"]].to_parquet(path := tmp_path / "a.parquet")
    options = "--classifier logreg --sampler random-under --trials 2 --jobs 1 --no-report --json"
    arguments = ["tune", str(path), "--out", str(tmp_path / "run"), *options.split()]
    result = json.loads(CliRunner().invoke(cli, arguments).stdout)
    assert (result["data"]["rows"], result["data"]["rows_fitted"]) == (ROW_COUNT, MAX_ROWS)
    assert "3,000 of its 40,000 rows" in result["notices"][0]
