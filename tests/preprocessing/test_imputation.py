"""A missing value that training had too few of is scored like a typical row."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.kernel import KernelMachine
from resample_kit.classifiers.linear import SparseLinear
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.schema import Schema

ROW_COUNT = 1500
LEARNERS = [
    ("trees", BoostedTrees(leaves=6, rounds=20, max_features=1.0)),
    ("codes", Forest(n_trees=15, min_leaf=3, random_state=0)),
    ("sparse", SparseLinear(C=1.0)),
    ("matrix", KernelMachine(n_centres=40, random_state=0)),
    ("matrix", LogisticRegression()),
]


def make_column(name, rng):
    """Return a column, and the mask of its rows that have a high risk."""
    uniform = rng.random(ROW_COUNT)
    timestamps = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(uniform * 500, "D"))
    words = rng.choice([f"word{letter}" for letter in "abcdefghijklmnop"], (ROW_COUNT, 7))
    is_extreme = uniform < 0.15
    return {
        "low values": (500 + 300 * uniform, is_extreme),
        "high values": (-500 - 300 * uniform, is_extreme),
        "last category": (np.where(is_extreme, "z", rng.choice([*"abc"], ROW_COUNT)), is_extreme),
        "binary": (np.where(is_extreme, "no", "yes"), is_extreme),
        "early dates": (timestamps.dt.floor("D"), is_extreme),
        "midnight": (timestamps.dt.floor("s"), timestamps.dt.hour < 4),
        "noon": (timestamps.dt.floor("s"), timestamps.dt.hour.between(10, 13)),
        "absent word": (
            [
                " ".join(row) + ("" if risky else " verified")
                for row, risky in zip(words, is_extreme, strict=True)
            ],
            is_extreme,
        ),
    }[name]


def fit_matrices(column, y, *, is_time_column=False):
    table = pd.DataFrame({"x": column, "noise": np.random.default_rng(1).normal(size=ROW_COUNT)})
    schema, rows = Schema.fit_transform(table)
    if is_time_column:
        schema, _ = schema.mark_time_column("x")
    training_set = TrainingSet.from_rows(rows, y, None, np.arange(ROW_COUNT))
    return FeaturePipeline(schema).fit_transform(training_set, [view for view, _ in LEARNERS])


@pytest.mark.parametrize(
    ("name", "missing_count"),
    [
        ("low values", 0),
        ("low values", 2),
        ("high values", 0),
        ("last category", 0),
        ("binary", 0),
        ("early dates", 0),
        ("midnight", 0),
        ("noon", 0),
        ("absent word", 0),
    ],
)
def test_every_learner_scores_first_missing_value_as_low_risk_majority(name, missing_count):
    rng = np.random.default_rng(0)
    column, is_high_risk = make_column(name, rng)
    y = (rng.random(ROW_COUNT) < expit(np.where(is_high_risk, 1, -3.5))).astype(int)
    column = pd.Series(column).mask(np.arange(ROW_COUNT) < missing_count)
    train = fit_matrices(column, y, is_time_column=name in ("midnight", "noon"))
    rows = train.rows.take(np.arange(200))
    rows.values[:, 0] = np.nan
    test = train.pipeline.transform(rows)
    for view, prototype in LEARNERS:
        learner = clone(prototype).fit(train[view], y)
        probabilities = learner.predict_proba(train[view])[:, 1]
        low, high = probabilities[~is_high_risk].mean(), probabilities[is_high_risk].mean()
        if high > 2 * low:  # a linear model of raw values cannot learn every column
            assert learner.predict_proba(test[view])[:, 1].mean() < low + (high - low) / 4, view


def test_median_is_avoided_if_its_risk_is_atypical():
    rng = np.random.default_rng(0)
    column = rng.uniform(-0.5, 0.5, ROW_COUNT)
    y = (rng.random(ROW_COUNT) < np.where(abs(column) < 0.1, 0.7, 0.03)).astype(int)
    fill_value, noise_fill_value = fit_matrices(column, y).pipeline.fill_values
    assert 0.15 < abs(fill_value) < 0.35
    assert abs(noise_fill_value) < 0.3


def test_informative_missing_values_are_not_filled():
    y = (np.arange(ROW_COUNT) % 10 == 0).astype(int)
    column = np.random.default_rng(0).normal(size=ROW_COUNT)
    column[[0, 10, 20, 30]] = np.nan
    assert np.isnan(fit_matrices(column, y).codes[:, 0]).sum() == 4


def test_first_missing_value_is_reported():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["x", "noise"])
    schema, _ = Schema.fit_transform(table)
    table.loc[:9, "x"] = np.nan
    diagnostics = schema.transform(table).diagnostics
    assert [(entry.code, entry.column) for entry in diagnostics] == [("first-missing", "x")]
