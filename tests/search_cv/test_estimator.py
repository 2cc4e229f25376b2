import gzip
import io
import json
import pickle
import time

import joblib
import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from imblearn.pipeline import make_pipeline
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, f1_score, fbeta_score, make_scorer, recall_score
from sklearn.model_selection import RepeatedStratifiedKFold, ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from resample_kit import InputError, SamplerSearchCV
from resample_kit.metrics.scoring import METRIC_NAMES
from resample_kit.plugins.defaults import make_default_sampler
from resample_kit.plugins.registry import Registry
from resample_kit.stored import use_plain_pickling

FAST_OPTIONS = {"samplers": ["none", "smote", "random-under"], "n_trials": 6, "n_jobs": 1}


def make_search(estimator="knn", **options):
    return SamplerSearchCV(estimator, **FAST_OPTIONS | options)


@pytest.fixture(scope="module")
def auto_search(patients):
    X, y = patients.drop(columns="outcome"), patients["outcome"]
    return SamplerSearchCV("auto", ["gi-smote", "smotecu"], n_trials=12, n_jobs=2).fit(X, y), X, y


def test_result_is_independent_of_n_jobs(auto_search):
    search, X, y = auto_search
    serial_search = clone(search).set_params(n_jobs=1).fit(X, y)
    assert serial_search.result_ == search.result_
    pd.testing.assert_frame_equal(serial_search.trials_, search.trials_)
    assert np.array_equal(serial_search.predict_proba(X), search.predict_proba(X))


def test_auto_scores_the_alternatives_and_reports_its_best_trial(auto_search):
    search, _, _ = auto_search
    result = search.result_
    assert result["samplers"]["none"]["default"]["score"] > 0
    assert result["alternatives"]["a moved threshold"] > 0
    assert result["score"]["low"] < result["score"]["estimate"] < result["score"]["high"]
    trials = search.trials_
    best_trial = trials.set_index("number").loc[result["sampler"]["trial"]]
    assert search.best_score_ == best_trial["score"] > trials["score"].median()
    assert search.best_params_["sampler"] == best_trial["sampler"] != "none"
    assert search.study_.best_value == trials["score"].max()


def test_exports_accept_raw_rows_and_the_sampler_stores_none(auto_search, tmp_path):
    search, X, y = auto_search
    search.fit_resample(X, y)
    directory = search.save(tmp_path / "run", report=False)
    assert set(joblib.load(directory / "model.joblib").predict(X)) == {"ill", "well"}
    stored_bytes = (directory / "sampler.joblib").read_bytes()
    assert len(stored_bytes) < 3000
    stored_bytes = gzip.decompress(stored_bytes)
    assert b"P0001" not in stored_bytes
    assert b"north" not in stored_bytes
    rows, labels = joblib.load(directory / "sampler.joblib").fit_resample(X, y)
    assert list(rows.dtypes) == list(X.dtypes)
    assert labels.eq("ill").mean() > y.eq("ill").mean()
    result = json.loads((directory / "result.json").read_text())
    assert result["sampler"]["name"] == search.best_params_["sampler"]


def test_pickled_search_predicts_saves_and_keeps_its_study(auto_search, tmp_path):
    search, X, _ = auto_search
    restored = pickle.loads(pickle.dumps(search))
    assert np.array_equal(restored.predict_proba(X), search.predict_proba(X))
    assert [trial.params for trial in restored.study_.trials] == [
        trial.params for trial in search.study_.trials
    ]
    directory = restored.save(tmp_path / "run")
    assert np.array_equal(joblib.load(directory / "model.joblib").predict(X), search.predict(X))
    assert (directory / "report.html").stat().st_size


def count_stored_rows(value, X):
    """Return how X_large rows of `X`, raw or standardized, occur in one array within `value`."""
    max_count = 0

    class ArrayScanner(pickle.Pickler):
        def reducer_override(self, item):
            nonlocal max_count
            if isinstance(item, np.ndarray) and item.dtype.kind == "f" and X.shape[1] in item.shape:
                rows = item.reshape(-1, X.shape[1]) if item.shape[-1] == X.shape[1] else item.T
                for variant in (X, (X - X.mean(axis=0)) / X.std(axis=0)):
                    distances = cdist(variant, rows.reshape(-1, X.shape[1]), "chebyshev")
                    max_count = max(max_count, np.count_nonzero((distances < 1e-3).any(axis=1)))
            return NotImplemented

    with use_plain_pickling():  # an archive would hide the arrays from the scanner
        ArrayScanner(io.BytesIO()).dump(value.prepare_for_storage())
    return max_count


@pytest.mark.parametrize(("classifier", "keeps_rows"), [("auto", False), ("knn", True)])
def test_pickled_search_stores_training_rows_only_if_its_classifier_does(
    imbalanced, classifier, keeps_rows
):
    X, y = imbalanced()
    table = pd.DataFrame(X).add_prefix("x").assign(id=[f"person-{n}" for n in range(len(y))])
    search = make_search(classifier, samplers=["smote"], n_trials=3)
    search.fit_resample(table, y)
    assert bool(count_stored_rows(search, X)) == keeps_rows
    assert b"person-" not in pickle.dumps(search)


def test_auto_accepts_overrides_for_any_classifier(imbalanced):
    overrides = {"knn.n_neighbors": 3, "svm.C": 2.0}
    search = make_search("auto", samplers=["smote"], n_trials=3, params=overrides).fit(
        *imbalanced()
    )
    assert search.best_params_["classifier__n_neighbors"] == 3
    assert "knn" not in [member["classifier"] for member in search.result_["model"]]


def test_search_works_in_cross_val_score_and_its_sampler_in_a_pipeline(imbalanced):
    X, y = imbalanced()
    assert cross_val_score(make_search(), X, y, cv=3).mean() > 0.8
    sampler = make_search(samplers=["gi-smote"]).fit(X, y).best_sampler_
    assert cross_val_score(make_pipeline(sampler, LogisticRegression()), X, y, cv=3).mean() > 0.8


@pytest.mark.parametrize(
    ("name", "baseline"), [("knn", KNeighborsClassifier()), ("logreg", LogisticRegression())]
)
def test_probabilities_are_calibrated_while_decisions_are_balanced(imbalanced, name, baseline):
    X, y = imbalanced(11_500, (0.92, 0.08), class_sep=0.6)
    search = make_search(name).fit(X[:1500], y[:1500])
    probabilities = search.predict_proba(X[1500:])[:, 1]
    baseline_probabilities = baseline.fit(X[:1500], y[:1500]).predict_proba(X[1500:])[:, 1]
    assert probabilities.mean() == pytest.approx(0.08, rel=0.2)
    assert brier_score_loss(y[1500:], probabilities) < 1.03 * brier_score_loss(
        y[1500:], baseline_probabilities
    )
    assert recall_score(y[1500:], search.predict(X[1500:])) > recall_score(
        y[1500:], probabilities > 0.5
    )
    assert search.estimate_.estimate == pytest.approx(search.score(X[1500:], y[1500:]), abs=0.025)


def test_decision_rule_optimizes_the_metric(imbalanced):
    X, y = imbalanced(8000, (0.93, 0.07), class_sep=0.6)
    by_f1, by_g_mean = (
        make_search("logreg", scoring=name, samplers=None, n_trials=14).fit(X[:2000], y[:2000])
        for name in ("f1", "g-mean")
    )
    X, y = X[2000:], y[2000:]
    assert by_f1.score(X, y) == pytest.approx(f1_score(y, by_f1.predict(X)))
    probabilities = by_f1.predict_proba(X)[:, 1]
    oracle_score = max(
        f1_score(y, probabilities > threshold) for threshold in np.linspace(0.02, 0.6, 30)
    )
    assert by_f1.score(X, y) > oracle_score - 0.02
    assert by_f1.predict(X).sum() < by_g_mean.predict(X).sum()


@pytest.mark.parametrize(
    "scoring", [*METRIC_NAMES, make_scorer(fbeta_score, beta=2, average="macro", pos_label=None)]
)
def test_every_metric_supports_three_classes(imbalanced, scoring):
    X, y = imbalanced(1500, (0.7, 0.2, 0.1), class_sep=1.5)
    labels = np.array(["normal", "warning", "severe"])[y]
    search = make_search("logreg", scoring=scoring, n_trials=2, samplers=["distillation"], cv=3)
    search.fit(X[:500], labels[:500])
    assert search.estimate_.estimate == pytest.approx(search.score(X[500:], labels[500:]), abs=0.08)
    assert search.predict_proba(X).mean(axis=0) == pytest.approx([0.7, 0.1, 0.2], abs=0.04)
    assert search.result_["data"]["positive"] == "severe"


def test_verdict_detects_a_real_resampling_gain():
    """Five neighbors seldom include a row of a 2% minority, whatever the threshold."""
    rng = np.random.default_rng(0)
    y = (np.arange(5000) < 100).astype(int)
    X = rng.normal(size=(5000, 4)) + 0.7 * y[:, None]
    assert make_search().fit(X, y).verdict_.startswith("Resampling helped")
    assert make_search("logreg").fit(X, y).verdict_.startswith("Resampling did not")


def test_ensemble_of_one_has_one_classifier(imbalanced):
    search = make_search(DecisionTreeClassifier(max_depth=3), ensemble=1).fit(*imbalanced())
    assert [member.max_depth for member in search.model_.ensemble.learners] == [3]


def test_nested_estimate_equals_cross_val_score(imbalanced):
    X, y = imbalanced(class_sep=0.6)
    splits = list(ShuffleSplit(1, test_size=0.4, random_state=0).split(X))
    nested = make_search(cv=splits, nested=True).fit(X, y)
    assert nested.result_["score"]["method"] == "nested"
    assert nested.estimate_.estimate == pytest.approx(
        cross_val_score(make_search(), X, y, cv=splits)[0]
    )


def test_repeated_folds_do_not_narrow_the_interval(imbalanced):
    X, y = imbalanced(class_sep=0.6)
    single_estimate = make_search().fit(X, y).estimate_
    repeated_estimate = (
        make_search(cv=RepeatedStratifiedKFold(n_repeats=4, random_state=0)).fit(X, y).estimate_
    )
    assert repeated_estimate.high - repeated_estimate.low > 0.65 * (
        single_estimate.high - single_estimate.low
    )


@pytest.mark.parametrize("name", Registry().samplers.specs)
@pytest.mark.parametrize("seed", range(2))
def test_every_builtin_sampler_keeps_a_mixed_table_valid(patients, name, seed):
    table = patients.sample(120, random_state=seed).drop(columns="patient_id")
    X, y = (
        table.drop(columns="outcome").astype({"ward": "category", "age": "Int16"}),
        table["outcome"],
    )
    sampler = make_default_sampler(name, X, y, seed=seed)
    rows, labels = sampler.fit_resample(X, y)
    original_rows = rows[~sampler.lineage_["is_new"].to_numpy()]
    pd.testing.assert_frame_equal(original_rows, X.loc[original_rows.index])
    assert rows.dtypes.equals(X.dtypes)
    assert set(rows["smoker"]) <= {"yes", "no"}
    assert set(labels) == {"ill", "well"}
    assert rows["ward"].notna().all()
    assert pd.to_datetime(rows["seen"], format="%Y-%m-%d").dt.year.eq(2024).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_trials": 0}, "n_trials must be"),
        ({"cv": 1}, "at least 2"),
        ({"cv": "five"}, "cv must be"),
        ({"random_state": -1}, "seed must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"positive": 7}, "no class '7'"),
        ({"group": "unknown"}, "no column 'unknown'"),
    ],
)
def test_invalid_parameter_is_named_in_the_error(imbalanced, options, message):
    with pytest.raises(InputError, match=message):
        make_search(**options).fit(*imbalanced())


def test_f1_of_a_class_between_two_others_is_optimized():
    y = np.arange(9000) % 3
    X = np.random.default_rng(0).normal(y[:, None], size=(9000, 1))
    search = make_search("logreg", scoring="f1", positive=1, n_trials=8).fit(X[:600], y[:600])
    assert search.score(X[600:], y[600:]) > f1_score(y == 1, abs(X[:, 0] - 1) < 0.5) + 0.04


def test_score_parses_labels_as_fit_does(imbalanced):
    X, y = imbalanced()
    labels = np.array(["no", "yes"], dtype=object)[y]
    search, noisy_labels = (
        make_search().fit(X, labels),
        np.where(np.arange(300) % 3, [label.upper() for label in labels], labels),
    )
    noisy_labels[:3] = None
    assert search.score(X, noisy_labels) == search.score(X[3:], labels[3:])


def test_fit_resample_searches_again_for_other_rows_or_parameters(imbalanced):
    search = make_search(samplers=["smote"]).fit(*imbalanced())
    first_model = search.model_
    search.fit_resample(*imbalanced())
    assert search.model_ is first_model
    search.fit_resample(*imbalanced(seed=1))
    assert search.model_ is not first_model
    search.set_params(samplers=["random-under"]).fit_resample(*imbalanced(seed=1))
    assert search.best_params_["sampler"] == "random-under"


def test_different_scorers_with_one_name_do_not_share_a_run(imbalanced, tmp_path):
    def make_recall_scorer(label):
        return make_scorer(lambda y_true, y_pred: recall_score(y_true, y_pred, pos_label=label))

    make_search(scoring=make_recall_scorer(1), n_trials=6).fit(
        *imbalanced(), run_dir=tmp_path, report=False
    )
    with pytest.raises(InputError, match="differs in scorer"):
        make_search(scoring=make_recall_scorer(0), n_trials=6).fit(
            *imbalanced(), run_dir=tmp_path, report=False
        )


def test_extreme_outliers_do_not_degrade_the_boundary():
    rng = np.random.default_rng(0)
    y = (rng.random(12_000) < 0.1).astype(int)
    X = rng.normal(2.5 * y) - (1 - y) * (rng.random(12_000) < 0.3) * rng.exponential(15, 12_000)
    search = make_search("logreg", n_trials=8).fit(X[:3000, None], y[:3000])
    oracle_score = max(
        geometric_mean_score(y[3000:], X[3000:] > threshold) for threshold in np.arange(0, 2, 0.1)
    )
    assert search.score(X[3000:, None], y[3000:]) > oracle_score - 0.01


class StatefulClassifier(LogisticRegression):
    def decision_function(self, X):
        self.rows_ = X
        time.sleep(0.02)  # long enough for another thread to replace them
        return super().decision_function(self.rows_)


@pytest.mark.parametrize(
    "classifier", [StatefulClassifier(), KNeighborsClassifier(algorithm="brute")]
)
def test_multithreaded_prediction_equals_single_threaded(imbalanced, classifier):
    search = make_search(classifier, samplers=["smote"], n_trials=1).fit(*imbalanced())
    X_large, thread_pools = np.random.default_rng(0).normal(size=(60_000, 6)), threadpool_info()
    parallel_probabilities = search.predict_proba(X_large)
    assert threadpool_info() == thread_pools
    with threadpool_limits(1):
        np.testing.assert_allclose(parallel_probabilities, search.predict_proba(X_large), atol=1e-6)
