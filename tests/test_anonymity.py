"""The files of a default run hold no identifier, extreme cell or label count of a small group."""

import io
import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import resample_kit
from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.kernel import KernelMachine
from resample_kit.classifiers.linear import SparseLinear
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.anonymity import MIN_GROUP_ROWS
from resample_kit.schema.schema import Schema
from resample_kit.serialization.writer import write_archive
from resample_kit.thresholds.validation_sample import subsample_out_of_fold

ROW_COUNT, CUSTOMER_COUNT = 1200, 200
NUMBER_PATTERN = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
NUMERIC_IDENTIFIERS = ["mobile", "badge", "agent"]
STRING_IDENTIFIERS = ["contact", "reference", "handler"]
MEASUREMENTS = ["salary", "debt", "balance"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    customers, agents = (
        rng.integers(CUSTOMER_COUNT, size=ROW_COUNT),
        rng.integers(12, size=ROW_COUNT),
    )
    salary = rng.lognormal(11, 1, ROW_COUNT).round(2)
    debt = (salary * rng.lognormal(0, 0.4, ROW_COUNT)).round(2)
    balance = rng.normal(0, 1e5, ROW_COUNT).round(2)
    balance[0] = 87_654_321.09
    log_odds = rng.normal(0, 1.5, CUSTOMER_COUNT)[customers] + 4 * np.log(debt / salary) - 3
    references = [f"K{number}Q" for number in rng.integers(10**6, 10**7, CUSTOMER_COUNT)]
    return pd.DataFrame(
        {
            "mobile": rng.integers(9 * 10**10, 10**11, CUSTOMER_COUNT)[customers],
            "badge": rng.integers(10**6, 10**7, CUSTOMER_COUNT)[customers].astype(float),
            "agent": rng.integers(10**6, 10**7, 12)[agents],
            "contact": [f"person{number}x@example.org" for number in customers],
            "reference": pd.Categorical(np.array(references)[customers]),
            "handler": [f"agent{number}x@example.org" for number in agents],
            "salary": salary,
            "debt": debt,
            "balance": balance,
            "seen": pd.to_datetime(1_600_000_000 + rng.integers(10**8, size=ROW_COUNT), unit="s"),
            "ward": np.where(np.arange(ROW_COUNT) < 3, "rare", rng.choice([*"abc"], ROW_COUNT)),
            "label": (rng.random(ROW_COUNT) < expit(log_odds)).astype(int),
        }
    )


@pytest.fixture(scope="module")
def run_directory(table, tmp_path_factory):
    search = resample_kit.SamplerSearchCV(n_trials=2, cv=2, n_jobs=1)
    with pytest.warns(resample_kit.ResampleKitWarning):
        search.fit(table.drop(columns="label"), table["label"])
    return search.save(tmp_path_factory.mktemp("anonymity") / "run")


@pytest.fixture(scope="module")
def matrices(table):
    schema, rows = Schema.fit_transform(table.drop(columns="label"))
    training_set = TrainingSet.from_rows(
        rows, table["label"].to_numpy(), None, np.arange(ROW_COUNT)
    )
    return FeaturePipeline(schema).fit_transform(training_set, ["matrix", "trees", "sparse"])


def read_members(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist() if name != "SHA256SUMS"}


def find_disclosed_cells(contents, table):
    """Return the identifiers and extreme cells that occur in the arrays and texts of `contents`."""
    arrays, text = [], ""
    for name, content in contents.items():
        array = np.load(io.BytesIO(content)) if name.endswith(".npy") else None
        if array is not None and array.dtype.kind in "fiub":
            arrays.append(array.ravel().astype(float))
        else:
            text += (
                content.decode("latin-1") if array is None else " ".join(map(str, array.ravel()))
            )
    numbers = np.concatenate([*arrays, np.array(NUMBER_PATTERN.findall(text), dtype=float)])

    secrets = {name: table[name].unique().astype(float) for name in NUMERIC_IDENTIFIERS}
    columns = {name: table[name] for name in MEASUREMENTS}
    columns["seen"] = (table["seen"] - pd.Timestamp(0)).dt.total_seconds()
    columns["ratio"] = table["debt"] / table["salary"]
    columns["difference"] = table["debt"] - table["salary"]
    for name, column in columns.items():
        secrets[name] = np.sort(column)[[0, 1, 2, 3, -4, -3, -2, -1]]
    disclosed = [
        (name, value)
        for name, values in secrets.items()
        for value in values[np.isin(values, numbers) | np.isin(values.astype(np.float32), numbers)]
    ]
    strings = {cell for name in STRING_IDENTIFIERS for cell in table[name]}
    strings |= {str(cell) for cell in table["seen"].agg(["min", "max"])}
    return disclosed + [cell for cell in strings if cell.lower() in text.lower()]


def test_search_finds_cells_in_arrays_and_texts(table):
    np.save(buffer := io.BytesIO(), np.float32([table["salary"].max()]))
    contents = {"a.npy": buffer.getvalue(), "b.txt": f"[0:{table['mobile'][0]}]".encode()}
    assert [name for name, _ in find_disclosed_cells(contents, table)] == ["mobile", "salary"]


def test_default_run_discloses_no_cell(run_directory, table):
    contents = {
        path.name: path.read_bytes()
        for path in run_directory.iterdir()
        if path.suffix in (".json", ".html", ".csv")
    }
    assert {"result.json", "report.html", "held_out.csv"} <= contents.keys()
    for name in ("model.joblib", "sampler.joblib"):
        members = read_members(
            write_archive(resample_kit.load(run_directory / name), allow_pickle=True)
        )
        contents |= {f"{name}/{member}": content for member, content in members.items()}
    assert find_disclosed_cells(contents, table) == []


@pytest.mark.parametrize(
    ("view", "learner"),
    [
        ("trees", BoostedTrees(rounds=20, min_leaf=2, max_features=1.0)),
        ("trees", Forest(n_trees=3)),
        ("sparse", SparseLinear()),
        ("matrix", KernelMachine(n_centres=10)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_no_learner_or_view_discloses_a_cell(matrices, table, view, learner):
    assert matrices.pipeline.arithmetic_features
    stored = [
        matrices.pipeline.select_views([view]),
        learner.fit(matrices[view], table["label"].to_numpy()),
    ]
    for value in stored:
        assert (
            find_disclosed_cells(read_members(write_archive(value, allow_pickle=False)), table)
            == []
        )


def test_stored_encodings_do_not_determine_label_counts():
    """Every group has a row whose label can be flipped without changing the stored table."""
    groups = np.repeat(np.arange(60), np.tile([2, 3, 4, 7], 15))
    schema, rows = Schema.fit_transform(pd.DataFrame({"shop": groups}), {"shop": "category"})

    def fit_encodings(y):
        training_set = TrainingSet.from_rows(rows, y, None, np.arange(len(y)))
        pipeline = FeaturePipeline(schema).fit_transform(training_set, ["trees"]).pipeline
        return pipeline.target_encoder.encodings[0]

    y = np.arange(len(groups)) % 3 // 2
    encodings, undetermined_groups = fit_encodings(y), set()
    for row in range(16):
        if np.array_equal(fit_encodings(y ^ (np.arange(len(y)) == row)), encodings):
            undetermined_groups.add(groups[row])
    assert undetermined_groups == {0, 1, 2, 3}


def test_subgroup_statistics_omit_small_bins(run_directory):
    subgroups = resample_kit.load(run_directory).subgroups
    assert "ward" in [bins.column for bins in subgroups.bins]
    for statistics in subgroups.statistics:
        assert not (
            (statistics.row_counts > 0) & (statistics.row_counts < MIN_GROUP_ROWS / 2)
        ).any()


def test_result_and_report_name_the_columns_with_per_value_statistics(run_directory):
    columns = json.loads((run_directory / "result.json").read_text())["per_value_columns"]
    assert "ward" in columns
    assert not set(columns) & {*MEASUREMENTS, "seen"}
    report = (run_directory / "report.html").read_text(encoding="utf-8")
    sentence = re.search("a statistic per value of (.*?)\\.", report)[1]
    assert all(name in sentence for name in columns)


def test_stored_out_of_fold_rows_are_independent_of_row_order_and_group_codes():
    rng = np.random.default_rng(0)
    groups, y = np.arange(200) // 4, rng.integers(2, size=200)
    predictions = Predictions(y, rng.normal(size=(2, 200)))
    targets = replace(OutOfFoldTargets.from_labels(y, None), groups=groups)
    order, renumbered = rng.permutation(200), replace(targets, groups=rng.permutation(50)[groups])
    stored = subsample_out_of_fold(targets, predictions, 1).targets
    shuffled = subsample_out_of_fold(renumbered.take(order), predictions.take(order), 1).targets
    for name in ("y", "groups", "row_index"):
        np.testing.assert_array_equal(getattr(stored, name), getattr(shuffled, name))
    assert sorted(np.bincount(stored.groups, stored.y)) == sorted(np.bincount(groups, y))
