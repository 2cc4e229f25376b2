"""The default model is accurate and calibrated both on known values and on new values."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from scipy.special import expit

from resample_kit import SamplerSearchCV, load
from resample_kit.ensemble.routing import Router, hash_values

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

START_DATE = pd.Timestamp("2024-01-01")


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    probabilities: np.ndarray


def draw_rows(seed, effects, **columns):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(len(effects), 2)), columns=["a", "b"]).assign(**columns)
    probabilities = expit(1.5 * X.a.to_numpy() + effects - 2.5)
    return Rows(X, rng.random(len(X)) < probabilities, probabilities)


def draw_countries(seed, codes):
    effects = np.where(codes % 8 == 0, 7, -3)
    return draw_rows(seed, effects, country=[f"C{code}" for code in codes])


def fit_search(rows, estimator="auto"):
    return SamplerSearchCV(estimator, ["none"], cv=3, n_jobs=1, random_state=0).fit(rows.X, rows.y)


def score_rows(model, rows):
    return geometric_mean_score(rows.y, model.predict(rows.X))


@pytest.fixture(scope="module")
def country_search():
    return fit_search(draw_countries(0, np.arange(1000) % 48))


@pytest.mark.parametrize("has_new_values", [False, True])
def test_decisive_category_has_an_estimate_for_known_and_new_values(country_search, has_new_values):
    rows = draw_countries(1, np.arange(4000) + 48 if has_new_values else np.arange(4000) % 48)
    scenario = country_search.result_["findings"]["scenarios"][has_new_values]
    score = score_rows(country_search, rows)
    assert (scenario["column"], scenario["new_values"]) == ("country", has_new_values)
    assert scenario["low"] < score < scenario["high"]
    assert score > (0.45 if has_new_values else 0.92)
    mean_probability = country_search.predict_proba(rows.X)[:, 1].mean()
    assert mean_probability == pytest.approx(rows.probabilities.mean(), abs=0.03)


def test_routing_is_per_row_and_survives_export(country_search, tmp_path):
    X = draw_countries(2, np.arange(40, 56)).X
    model = load(country_search.model_.export(tmp_path / "model.zip"), allow_pickle=False)
    separately = np.vstack([model.predict_proba(X.iloc[[index]]) for index in range(len(X))])
    assert separately == pytest.approx(country_search.predict_proba(X))


def test_date_of_a_table_sorted_by_label_does_not_affect_later_rows():
    X, y, probabilities = draw_rows(0, np.zeros(800))
    order = np.argsort(y, kind="stable")
    entered = START_DATE + pd.to_timedelta(np.arange(800), "h")
    search = fit_search(Rows(X.iloc[order].assign(entered=entered), y[order], probabilities))
    later_dates = START_DATE + pd.to_timedelta(np.arange(4000) + 2000, "h")
    later_rows = draw_rows(1, np.zeros(4000), entered=later_dates)
    assert search.estimate_.low < score_rows(search, later_rows) < search.estimate_.high
    assert search.estimate_.low > 0.6


@pytest.mark.parametrize("estimator", ["auto", "logreg"])
def test_date_that_is_an_ordinary_feature_is_learned_from(estimator):
    def draw_logins(seed, row_count):
        days = np.random.default_rng([seed, 1]).integers(700, size=row_count)
        return draw_rows(seed, 3.5 - days / 80, last_login=START_DATE + pd.to_timedelta(days, "D"))

    search, rows = fit_search(draw_logins(0, 800), estimator), draw_logins(1, 4000)
    optimal_score = geometric_mean_score(rows.y, rows.probabilities > rows.y.mean())
    assert score_rows(search, rows) > optimal_score - 0.03
    assert search.estimate_.estimate == pytest.approx(optimal_score, abs=0.05)


@pytest.mark.parametrize("is_primary_for_new_values", [False, True])
def test_router_treats_a_missing_group_as_new_and_a_missing_time_as_expected(
    is_primary_for_new_values,
):
    column = np.array([-0.0, 7.0, 8.0, np.nan])
    options = {"feature_index": 0, "is_primary_for_new_values": is_primary_for_new_values}
    by_group = Router(known_hashes=hash_values(np.array([0.0, 7.0])), **options)
    by_time = Router(max_value=7.5, **options)
    expected = (np.array([True, True, False, False]) == is_primary_for_new_values).tolist()
    assert by_group.select_alternative(column).tolist() == expected
    assert by_time.select_alternative(column).tolist() == [*expected[:3], False]
