import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from resample_kit import SamplerSearchCV
from resample_kit.report.effects import compute_column_effects

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

ENCODER = make_column_transformer((SplineTransformer(), ["dose"]), (OneHotEncoder(), ["ward"]))


@pytest.mark.parametrize("classifier", ["additive", make_pipeline(ENCODER, LogisticRegression())])
def test_effects_without_interactions_equal_those_of_any_row(classifier):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(-2, 2, 600), "ward": rng.choice(list("abc"), 600)})
    y = 2 * X["dose"] ** 2 + 2 * (X["ward"] == "a") + rng.logistic(size=600) > 6
    X["row_id"] = [f"R{index:04}" for index in range(600)]
    model = SamplerSearchCV(classifier, ["none"], n_trials=1, cv=2, n_jobs=1).fit(X, y).model_
    dose, ward = compute_column_effects(model)
    (series,) = dose.chart.series
    assert list(ward.probabilities) == ["a", "b", "c"]

    for name, values, probabilities in (
        ("dose", series.x, series.y),
        ("ward", list(ward.probabilities), list(ward.probabilities.values())),
    ):
        rows = X.iloc[[0] * len(values)].assign(**{name: values})
        expected = logit(model.predict_proba(rows)[:, 1])
        assert np.ptp(expected) > 1
        assert np.ptp(logit(probabilities) - expected) < 1e-4
