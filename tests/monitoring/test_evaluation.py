import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from resample_kit import InputError, ResampleKitWarning, SamplerSearchCV
from resample_kit.monitoring import reservoir
from resample_kit.monitoring.batches import Batch

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

TIME_COLUMNS = ["seen", "year"]


def make_period(period, row_count=2500, visits_per_patient=1):
    """Return `(X, y)` of one period. Only the ids and the times differ in distribution."""
    rng = np.random.default_rng(period)
    patients = np.arange(row_count) // visits_per_patient
    X = pd.DataFrame(rng.normal(size=(row_count, 3))[patients], columns=["dose", "age", "pulse"])
    X += rng.normal(0, 0.1, X.shape)
    X["site"] = rng.choice(["A", "B", "C", "D"], row_count)[patients]
    X["patient_id"] = [f"P{period}-{patient}" for patient in patients]
    days = 100 * period + np.sort(rng.integers(0, 100, row_count))
    X["seen"] = np.datetime64("2024-01-01") + days.astype("m8[D]")
    X["year"] = 2020 + 3 * period + rng.integers(0, 3, row_count)
    latent = 2 * X["dose"] + X["age"] - 3 + rng.logistic(size=row_count)[patients]
    return X, np.where(latent > 0, "ill", "well")


def fit_search(X, y, **options):
    search = SamplerSearchCV("logreg", ["random-under"], n_trials=2, n_jobs=1, **options)
    return search.fit(X, y)


@pytest.fixture(scope="module")
def search():
    return fit_search(*make_period(0))


@pytest.fixture
def model(search):
    return search.model_


def score_with_scikit_learn(model, X, y, sample_weight=None):
    y_true, y_pred = y == "ill", model.predict(X) == "ill"
    probabilities, kwargs = model.predict_proba(X)[:, 0], {"sample_weight": sample_weight}
    return {
        "f1": metrics.f1_score(y_true, y_pred, **kwargs),
        "recall": metrics.recall_score(y_true, y_pred, **kwargs),
        "precision": metrics.precision_score(y_true, y_pred, **kwargs),
        "roc-auc": metrics.roc_auc_score(y_true, probabilities, **kwargs),
        "average-precision": metrics.average_precision_score(y_true, probabilities, **kwargs),
        "brier": metrics.brier_score_loss(y_true, probabilities, **kwargs),
        "g-mean": metrics.recall_score(y_true, y_pred, average=None, **kwargs).prod() ** 0.5,
    }


@pytest.mark.parametrize("is_weighted", [False, True])
def test_scores_match_scikit_learn_and_expected_scores_match_result(search, model, is_weighted):
    X, y = make_period(1)
    sample_weight = np.random.default_rng(0).integers(0, 4, len(y)) if is_weighted else None
    report = model.evaluate(X, y, sample_weight=sample_weight)
    expected = score_with_scikit_learn(model, X, y, sample_weight)
    assert {name: report.metrics[name] for name in expected} == pytest.approx(expected)
    cv_scores, scores = search.result_["metrics"], report.scores
    assert scores["promised"][list(cv_scores)].to_dict() == pytest.approx(cv_scores, abs=1e-5)
    assert scores["estimate"].between(scores["low"], scores["high"]).all()
    assert report.holds
    assert report.drift.empty
    assert report.calibration["rows"].sum() == report.labelled
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["metrics"] == report.metrics


def test_by_accepts_non_feature_column_and_single_class_subgroup(model):
    X, y = make_period(2)
    X["sex"] = np.where(np.arange(len(y)) % 2, "F", "M")
    X.loc[np.flatnonzero(y == "well")[:7], "sex"] = None
    subgroups = model.evaluate(X, y, by=["sex", "age"]).subgroups
    subgroups = subgroups.set_index(["column", "value"]).sort_index()
    is_female = (X["sex"] == "F").to_numpy()
    expected = score_with_scikit_learn(model, X[is_female], y[is_female])
    actual = subgroups.loc["sex", "F"].set_index("measure")["estimate"]
    assert actual[list(expected)].to_dict() == pytest.approx(expected)
    assert set(subgroups.loc["sex", "(empty)"]["measure"]) == {"flag-rate", "base-rate"}
    assert subgroups.query("measure == 'flag-rate'").loc["age", "rows"].sum() == len(y)


def test_drift_is_detected_without_labels_and_excludes_advancing_time(model):
    X, _ = make_period(3)
    assert model.evaluate(X).verdict.endswith("no column has drifted.")
    X["pulse"] += 0.4
    X.loc[:400, "site"] = "new"
    X.loc[:300, "age"] = np.nan
    report = model.evaluate(X)
    assert (report.holds, report.metrics) == (None, {})
    drift = report.drift.set_index("column")
    assert set(drift.index) == {"pulse", "site", "age"}
    assert drift.loc["site"].tolist() == ["(unseen category)", pytest.approx(401 / len(X)), 0]


def test_base_rate_change_is_reported(model):
    X, y = make_period(4, row_count=5000)
    mask = (y == "ill") | (np.arange(len(y)) % 2 == 0)
    assert "the class 'ill' has changed from" in model.evaluate(X[mask], y[mask]).verdict


def test_degraded_subgroup_is_reported(model):
    X, y = make_period(4, row_count=5000)
    is_permuted = ((X["site"] == "B") & (np.arange(len(y)) % 2 == 0)).to_numpy()
    y[is_permuted] = np.random.default_rng(0).permutation(y[is_permuted])
    report = model.evaluate(X.assign(shift=np.where(is_permuted, "night", "day")), y, by="shift")
    is_new = report.weak_subgroups.groupby(["column", "value"])["new"].any()
    assert is_new["site", "B"]
    assert not is_new["shift", "night"]
    assert report.holds is False


def test_concept_drift_is_reported(model):
    X, y = make_period(4, row_count=5000)
    report = model.evaluate(X.assign(dose=X["dose"].to_numpy()[::-1]), y)
    assert report.verdict.startswith("The model no longer holds: g-mean has fallen")


def test_verdict_names_weak_subgroup_of_by_column(model):
    (X, y), (X_train, _) = make_period(7), make_period(0)
    X[TIME_COLUMNS] = X_train[TIME_COLUMNS]  # years later, the model would extrapolate
    is_false_negative = (y == "ill") & (model.predict(X) == "well")
    X["shift"] = np.where(is_false_negative | (np.arange(len(y)) % 10 == 0), "night", "day")
    report = model.evaluate(X, y, by="shift")
    assert report.holds
    assert report.verdict.endswith("although it is significantly worse where 'shift' is night.")


def test_correlated_rows_are_not_significant_with_or_without_group_column():
    X_train, y_train = make_period(0, visits_per_patient=20)
    column_types = dict.fromkeys(TIME_COLUMNS, "ignored")
    model = fit_search(X_train, y_train, group="patient_id", kinds=column_types).model_
    for period in range(1, 7):
        X, y = make_period(period, visits_per_patient=20)
        report = model.evaluate(X if period % 2 else X.drop(columns="patient_id"), y)
        assert report.holds
        assert report.drift.empty
        assert not report.classes["drifted"].any()


def test_reservoir_sample_preserves_confusion_matrix(model, monkeypatch):
    X, y = make_period(5, row_count=9000)
    expected = model.evaluate(X, y).metrics
    monkeypatch.setattr(reservoir, "MAX_ROWS", 2500)
    report = model.evaluate_batches(
        Batch(X[start : start + 1500], y[start : start + 1500]) for start in range(0, 9000, 1500)
    )
    assert report.rows == report.labelled == 9000
    for name in ("g-mean", "f1", "base-rate"):
        assert report.metrics[name] == pytest.approx(expected[name])
    assert report.metrics["roc-auc"] != expected["roc-auc"]
    assert report.metrics["roc-auc"] == pytest.approx(expected["roc-auc"], abs=0.01)
    assert report.drift.empty


def test_verdict_is_inconclusive_with_few_rows_of_a_class(model):
    X, y = make_period(6)
    for rows in (slice(1), slice(30), y == "well", y == "ill"):
        assert "too few rows" in model.evaluate(X[rows], y[rows], by="site").verdict


def test_unlabeled_rows_are_excluded_with_warning(model):
    X, y = make_period(6)
    with pytest.warns(ResampleKitWarning, match="5 row.* no label"):
        assert model.evaluate(X, [None] * 5 + [*y[5:]]).labelled == len(y) - 5


def test_invalid_input_is_rejected(model):
    X, y = make_period(6)
    for message, arguments, options in (
        ("but y has", (X, y[1:]), {}),
        ("'sick'", (X, np.where(y == "ill", "sick", "fine")), {}),
        ("'site'", (X, y), {"by": "sit"}),
        ("negative", (X, y), {"sample_weight": -np.ones(len(y))}),
        ("no rows", (X[:0], y[:0]), {}),
    ):
        with pytest.raises(InputError, match=message):
            model.evaluate(*arguments, **options)


def test_weight_column_defaults_to_that_of_tuning():
    (X_train, y_train), (X, y) = make_period(0, row_count=600), make_period(1, row_count=600)
    X_train["amount"], amount = 1 + abs(X_train["age"]), 1 + abs(X["age"])
    model = fit_search(X_train, y_train, weight="amount").model_
    f1 = model.evaluate(X.assign(amount=amount), y).metrics["f1"]
    assert f1 == pytest.approx(score_with_scikit_learn(model, X, y, amount)["f1"])
    with pytest.warns(ResampleKitWarning, match="scored with weights"):
        model.evaluate(X, y)


def test_multiclass_evaluation(imbalanced):
    X, y = imbalanced(1200, (0.7, 0.2, 0.1))
    model = fit_search(X[:600], y[:600], scoring="mcc").model_
    report = model.evaluate(X[600:], y[600:])
    expected = metrics.matthews_corrcoef(y[600:], model.predict(X[600:]))
    assert report.metrics["mcc"] == pytest.approx(expected)
    assert report.holds
    assert "mcc" not in model.evaluate(X[y != 1], y[y != 1]).metrics
