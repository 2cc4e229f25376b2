import numpy as np
import pandas as pd
import pytest

from resample_kit import SamplerSearchCV
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.schema import Schema
from resample_kit.search import tuner


@pytest.fixture(scope="module")
def wide_data():
    rng = np.random.default_rng(0)
    y = (rng.random(400) < 0.25).astype(int)
    X = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("x")
    X["x3"] += y
    X["x7"] *= 1 + 2 * y
    X["x11"] = X["x11"].mask(rng.random(400) < 0.5 * y)
    X["x15"] = (rng.random(400) > 0.3 * y).astype(int)
    return X.assign(shop=rng.choice(list("abcdef"), 400)), y


def test_shift_variance_missingness_and_flag_survive_screening(wide_data):
    X, y = wide_data
    schema, rows = Schema.fit_transform(X)
    training_set = TrainingSet.from_rows(rows, y, None, np.arange(len(y)))
    pipeline = FeaturePipeline(schema)
    matrices = pipeline.fit_transform(training_set, ["codes"], max_numeric_features=4)
    assert pipeline.raw_indices == [3, 7, 11, 15, 20]
    assert pipeline.transform(rows).codes.shape == matrices.codes.shape


@pytest.mark.parametrize(
    ("params", "expected"),
    [({}, 16), ({"estimator": "linear"}, 0), ({"monotone": {"x0": "increasing"}}, 0)],
)
def test_only_unconstrained_auto_screens(wide_data, monkeypatch, params, expected):
    monkeypatch.setattr(tuner, "AUTO_MAX_NUMERIC_FEATURES", 4)
    search = SamplerSearchCV(samplers=["random-under"], n_trials=2, cv=2, n_jobs=1, **params)
    assert len(search.fit(*wide_data).model_.ensemble.pipeline.excluded_indices) == expected
