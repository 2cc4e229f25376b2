import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import RandomOverSampler
from sklearn.neighbors import KNeighborsClassifier

from resample_kit import SamplerSearchCV, SamplerSpec, TableSampler
from resample_kit.distillation import teacher
from resample_kit.metrics.bootstrap import Estimate
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import get_metric
from resample_kit.resampling.smote_nc import ColumnAwareSMOTENC
from resample_kit.search.objective import SamplerObjective
from resample_kit.search.verdict import Verdict
from resample_kit.testing import check_sampler

pytestmark = pytest.mark.filterwarnings("ignore:The model contains training rows")
G_MEAN = get_metric("g-mean", 1)


def simulate_rows(row_count, seed, shift=1.2):
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < 0.1).astype(int)
    return rng.normal(size=(row_count, 4)) + shift * y[:, None] * [1, 1, 0, 0], y


def run_search(X, y, samplers=("distillation",), **options):
    options = {"n_trials": 4, "n_jobs": 1, "group": False, "time": False} | options
    return SamplerSearchCV("knn", list(samplers), **options).fit(X, y)


def test_estimate_matches_new_rows_and_has_both_baselines():
    (X, y), (X_test, y_test) = simulate_rows(3000, 0), simulate_rows(20_000, 1)
    search = run_search(X, y)
    classifier = KNeighborsClassifier().fit(*search.best_sampler_.fit_resample(X, y))
    estimate = search.sampler_estimate_
    assert estimate.low < geometric_mean_score(y_test, classifier.predict(X_test)) < estimate.high
    assert estimate.estimate > max(estimate.smote.estimate, estimate.threshold.estimate)
    expected_gain = estimate.estimate - estimate.threshold.estimate
    assert search.result_["gain"]["estimate"] == pytest.approx(expected_gain)


def test_estimate_is_at_chance_level_on_noise():
    searches = [run_search(*simulate_rows(400, seed, shift=0)) for seed in range(3)]
    assert np.mean([search.sampler_estimate_.estimate for search in searches]) < 0.55
    assert not any(search.result_["gain"]["helped"] for search in searches)


def test_each_fold_fits_one_teacher_on_its_training_rows(monkeypatch):
    row_counts, subsample_rows = [], teacher._subsample_rows

    def record_row_count(X, *args):
        row_counts.append(len(X))
        return subsample_rows(X, *args)

    monkeypatch.setattr(teacher, "_subsample_rows", record_row_count)
    run_search(*simulate_rows(300, 0), cv=3)
    assert [count for count in row_counts if count < 300] == [200] * 3


def test_distillation_receives_the_metric():
    search = run_search(*simulate_rows(300, 0), scoring="f1", cv=2, n_trials=2)
    sampler = search.samplers_["distillation"]
    assert (sampler.scoring, sampler.positive_index) == ("f1", 1)


def test_soft_labels_lower_the_variance_of_a_score_difference():
    differences = []
    for seed in range(40):
        X, y = simulate_rows(400, seed)
        targets, log_odds = OutOfFoldTargets.from_labels(y), X[:, 0] + X[:, 1]
        soft = SamplerObjective.from_margins(G_MEAN, targets, log_odds[None, None])
        first, second = (Predictions.from_margins(X[None, :, index] - 0.6) for index in (0, 1))
        objectives = SamplerObjective(G_MEAN, targets), soft
        differences.append([each.score(first) - each.score(second) for each in objectives])
    plain_std, soft_std = np.std(differences, axis=0)
    assert soft_std < 0.8 * plain_std


@pytest.mark.parametrize(
    ("low", "high", "finding"),
    [(0.01, 0.05, "helped"), (-0.05, 0.01, "did not clearly help"), (-0.05, -0.01, "did not help")],
)
def test_verdict_follows_the_interval(low, high, finding):
    verdict = Verdict("knn", G_MEAN, Estimate((low + high) / 2, low, high))
    assert verdict.format_summary().startswith(f"Resampling {finding}:")


def make_mixed_table():
    rng = np.random.default_rng(0)
    y = (rng.random(300) < 0.2).astype(int)
    color = np.where(y, rng.choice(["red", "green"], 300), rng.choice(["red", "blue"], 300))
    columns = {"size": rng.normal(size=300), "color": color, "is_new": rng.random(300) < 0.5}
    return pd.DataFrame(columns), y


def test_plugin_receives_the_column_types():
    received = []

    class ColumnAwareSampler:
        def fit_resample(self, X, y, *, columns):
            received.append((X, columns))
            return RandomOverSampler(random_state=0).fit_resample(X, y)

    TableSampler(ColumnAwareSampler()).fit_resample(*make_mixed_table())
    [(X, columns)] = received
    [group] = columns.one_hot_groups
    assert len(group) == 3
    assert (X[:, group].sum(axis=1) == 1).all()
    assert columns.is_categorical.tolist() == np.isin(X, (0, 1)).all(axis=0).tolist()


def test_check_sampler_accepts_a_plugin_that_requires_the_columns():
    class ColumnAwareSampler:
        def fit_resample(self, X, y, *, columns):
            assert columns.n_features == X.shape[1]
            return RandomOverSampler(random_state=0).fit_resample(X, y)

    check_sampler(SamplerSpec("column-aware", ColumnAwareSampler))


def test_smote_nc_uses_only_the_categories_of_the_class():
    X, y = make_mixed_table()
    rows, labels = TableSampler(ColumnAwareSMOTENC(random_state=0)).fit_resample(X, y)
    assert np.bincount(labels).tolist() == [(y == 0).sum()] * 2
    assert set(rows["color"][labels == 1]) == {"red", "green"}
