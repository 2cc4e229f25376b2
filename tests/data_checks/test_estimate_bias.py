"""On data without signal, no arrangement of the rows may inflate the estimate."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.model_selection import KFold

from resample_kit import InputError, SamplerSearchCV

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")


def estimate_score(X, y, groups=None, **options):
    search = SamplerSearchCV("knn", n_trials=10, n_jobs=1, **options)
    return search.fit(X, y, groups).estimate_.estimate


def test_noise_scores_at_chance_level_and_shows_no_gain(make_noise):
    searches = [
        SamplerSearchCV("knn", n_trials=30, n_jobs=1).fit(*make_noise(seed=seed))
        for seed in range(8)
    ]
    assert np.mean([search.estimate_.estimate for search in searches]) < 0.53
    assert np.mean([search.best_score_ - search.estimate_.estimate for search in searches]) > 0.02
    assert not any(search.verdict_.startswith("Resampling helped") for search in searches)


def test_duplicate_rows_do_not_inflate_the_estimate(make_noise):
    X, y = make_noise()
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    assert estimate_score(X, y, cv=KFold(5, shuffle=True, random_state=0)) > 0.8
    assert estimate_score(X, y) < 0.6


def test_earlier_oversampling_does_not_inflate_the_estimate(make_noise):
    X, y = make_noise()
    indices = np.r_[np.arange(len(y)), np.random.default_rng(0).choice(np.flatnonzero(y), 150)]
    assert estimate_score(X.iloc[indices], y[indices]) < 0.6
    assert estimate_score(*SMOTE(random_state=0).fit_resample(X, y)) < 0.6


def test_random_collisions_do_not_lower_the_estimate():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 2))
    y = (rng.random(600) < np.where(X.all(axis=1), 0.7, 0.01)).astype(int)
    assert estimate_score(X, y) > 0.85


def test_group_stays_in_one_fold_unless_disabled(make_grouped_noise):
    X, y, groups = make_grouped_noise(120, 5, jitter=0.02)
    assert estimate_score(X, y, group=False) > 0.9
    assert estimate_score(X, y) < 0.62
    assert estimate_score(X, y, groups) < 0.62
    assert estimate_score(X.assign(owner=groups), y, group="owner") < 0.62


def test_time_split_trains_on_earlier_rows_only():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1200, 4)).cumsum(axis=0)).add_prefix("sensor")
    y = np.repeat(rng.random(60) < 0.3, 20)
    X_dated = X.assign(day=pd.date_range("2020-01-01", periods=1200)).sample(frac=1, random_state=0)
    assert estimate_score(X, y, group=False) > 0.8
    assert estimate_score(X_dated, y[X_dated.index], time="day") < 0.62
    assert estimate_score(X_dated, y[X_dated.index]) < 0.62


def test_sampler_receives_only_training_rows_scaled_by_their_statistics(make_noise):
    received_matrices = []

    class RecordingSampler:
        def fit_resample(self, X, y):
            received_matrices.append(X)
            return X[1:], y[1:]

    SamplerSearchCV("knn", [RecordingSampler], n_trials=2, n_jobs=1).fit(*make_noise())
    assert len(received_matrices) >= 5
    for X in received_matrices[:5]:
        assert len(X) == 240
        assert X.mean(axis=0) == pytest.approx(0, abs=1e-9)


def test_small_class_error_has_label_and_row_count(make_noise):
    X, y = make_noise()
    with pytest.raises(InputError, match=r"Class '2' has 2 row.*merge it"):
        estimate_score(X, np.r_[2, 2, y[2:]])


def test_two_periods_give_an_informative_interval(imbalanced):
    X, y = imbalanced(600, class_sep=2)
    X = pd.DataFrame(X).assign(year=2020 + np.arange(600) % 2)
    search = SamplerSearchCV("logreg", n_trials=8, n_jobs=1, time="year").fit(X, y)
    assert search.estimate_.low > 0.8


def test_uninformative_date_does_not_shift_future_predictions():
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(np.sort(rng.integers(700, size=900)), "D")
    X = pd.DataFrame({"size": rng.normal(size=900), "date": pd.Timestamp("2021-01-01") + days})
    y = X["size"] + rng.logistic(size=900) > 2
    search = SamplerSearchCV(samplers=["none"], n_jobs=1).fit(X, y)
    X_2021 = X[X["date"].dt.year == 2021]
    X_2027 = X_2021.assign(date=X_2021["date"] + pd.DateOffset(years=6))  # the same calendar
    assert search.result_["data"]["split"] == "stratified"
    assert np.array_equal(search.predict_proba(X_2027), search.predict_proba(X_2021))
