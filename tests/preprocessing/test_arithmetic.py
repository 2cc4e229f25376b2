import numpy as np
import pandas as pd
import pytest

from resample_kit.preprocessing.arithmetic import ArithmeticFeature
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.schema import Schema

ROW_COUNT = 2000


def fit_matrices(table, y):
    schema, rows = Schema.fit_transform(table)
    training_set = TrainingSet.from_rows(rows, np.asarray(y, dtype=int), None, np.arange(len(y)))
    return FeaturePipeline(schema).fit_transform(training_set, ["codes"])


@pytest.fixture
def numbers():
    values = np.random.default_rng(0).lognormal(size=(ROW_COUNT, 14))
    return pd.DataFrame(values).add_prefix("x")


@pytest.mark.parametrize("boundaries", [[4], [2, 6]])
def test_predictive_ratio_is_selected_first(numbers, boundaries):
    pipeline = fit_matrices(numbers, np.digitize(numbers.x3 / numbers.x12, boundaries)).pipeline
    assert pipeline.arithmetic_features[0] == ArithmeticFeature("ratio", 3, 12)


def test_nothing_is_selected_without_interaction(numbers):
    y = np.random.default_rng(1).random(ROW_COUNT) < 0.1 + 0.3 * (numbers.x0 > 1)
    assert fit_matrices(numbers, y).pipeline.arithmetic_features == []


def test_interval_between_dates_of_different_resolution_is_selected(numbers):
    rng = np.random.default_rng(1)
    ordered = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(3000, size=ROW_COUNT), "D")
    seconds = rng.integers(10 * 86_400, size=ROW_COUNT)
    table = numbers.assign(ordered=ordered, shipped=ordered + pd.to_timedelta(seconds, "s"))
    matrices = fit_matrices(table, seconds > 8 * 86_400)
    assert abs(np.corrcoef(matrices.arithmetic[0].ravel(), seconds)[0, 1]) > 0.9999


def test_ratio_is_missing_if_not_finite():
    values = np.array([[1, 0], [0, 0], [np.nan, 1], [1e30, 1e-30], [3, 2]])
    actual = ArithmeticFeature("ratio", 0, 1).compute_values(values)
    np.testing.assert_array_equal(actual, [np.nan, np.nan, np.nan, np.nan, 1.5])
