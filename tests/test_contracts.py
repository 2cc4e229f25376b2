"""SamplerSearchCV follows scikit-learn's API contracts, and its messages use Python names."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from resample_kit import InputError, ResampleKitWarning, SamplerSearchCV, compare

RNG = np.random.default_rng(0)
Y = (np.arange(300) % 5 == 0).astype(int)
# An integer and a Boolean column precede the signal column. Encoding must keep that order.
NUMERIC = pd.DataFrame(
    {
        "visits": RNG.poisson(3, 300),
        "member": (RNG.random(300) < 0.8 - 0.5 * Y).astype(int),
        "signal": RNG.normal(3 * Y),
        "noise": RNG.normal(size=300),
    }
)
SHOPS = RNG.choice(["north", "south", "web"], 300)
WITH_MISSING = NUMERIC.assign(noise=NUMERIC["noise"].mask(np.arange(300) % 7 == 0))
WEIGHT_REASON = "Folds are assigned by row, so a weight of 2 differs from a duplicate row"
MESSAGE_REASON = "The input is rejected, with a different message that gives the remedy"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHT_REASON,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHT_REASON,
    "check_n_features_in_after_fitting": MESSAGE_REASON,
    "check_estimators_empty_data_messages": MESSAGE_REASON,
    "check_supervised_y_2d": "A single-column table is accepted as y without a warning",
}


def make_search(estimator="logreg", **options):
    options = {"samplers": ["random-over"], "n_trials": 2, "cv": 3, "n_jobs": 1} | options
    return SamplerSearchCV(estimator, **options)


def make_column_pipeline(columns):
    transformer = ColumnTransformer([("scaler", StandardScaler(), columns)])
    return make_pipeline(transformer, LogisticRegression())


def make_monotone_classifier(constraints):
    return HistGradientBoostingClassifier(max_iter=10, monotonic_cst=constraints)


def prepend_column(name, column):
    return NUMERIC.assign(**{name: column})[[name, *NUMERIC]]


@parametrize_with_checks(
    [make_search(samplers=["none", "random-over"], cv=2, ensemble=1)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "table", [NUMERIC, NUMERIC.to_numpy(), WITH_MISSING, NUMERIC.assign(shop=SHOPS)]
)
def test_column_indices_refer_to_table_columns(table):
    search = make_search(make_column_pipeline([2])).fit(table, Y)
    auc = roc_auc_score(Y, search.predict_proba(table)[:, 1])
    assert auc == pytest.approx(roc_auc_score(Y, NUMERIC["signal"]))


def test_monotone_constraints_apply_to_table_columns():
    search = make_search(make_monotone_classifier([0, -1, 1, 0])).fit(NUMERIC, Y)

    def predict_positive(**columns):
        return search.predict_proba(NUMERIC.assign(**columns))[:, 1]

    assert (
        np.diff([predict_positive(signal=value) for value in np.linspace(-1, 4, 9)], axis=0) >= 0
    ).all()
    assert (predict_positive(member=0) >= predict_positive(member=1)).all()
    assert predict_positive(member=0).mean() > predict_positive(member=1).mean()


@pytest.mark.parametrize("classifier", ["auto", make_column_pipeline(["signal", "noise"])])
def test_pandas_output_config_does_not_change_results_with_two_jobs(classifier):
    table = NUMERIC.assign(shop=SHOPS)
    baseline = make_search(classifier).fit(table, Y)
    with config_context(transform_output="pandas"):
        search = make_search(classifier, n_jobs=2).fit(table, Y)
        assert search.result_ == baseline.result_
        assert np.array_equal(search.predict_proba(table), baseline.predict_proba(table))


def test_metadata_is_routed_to_fit_and_score():
    weights = 1 + 4 * (NUMERIC["noise"] > 0).to_numpy()
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), make_search()).fit(NUMERIC, Y)
        assert pipeline.score(NUMERIC, Y) > 0.8
        search = (
            make_search().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        )
        routed = cross_validate(
            search, NUMERIC, Y, cv=2, params={"sample_weight": weights}, return_estimator=True
        )
    assert [fitted.result_["data"]["weighted"] for fitted in routed["estimator"]] == [True, True]


def test_feature_names_come_from_last_fit():
    search = make_search().fit(NUMERIC, Y)
    assert list(search.feature_names_in_) == list(NUMERIC)
    search.fit(NUMERIC.to_numpy()[:, 1:], Y)
    assert not hasattr(search, "feature_names_in_")
    assert search.n_features_in_ == 3


def test_diagnostics_warn_once_at_caller_line():
    table = prepend_column("code", [f"P{n}" for n in range(300)]).assign(shop=SHOPS)
    search = make_search()
    for call, column_name in [
        (lambda: search.fit_resample(table, Y), "'code'"),
        (lambda: search.fit(table, Y), "'code'"),
        (lambda: search.predict(table.assign(shop=["moon", *SHOPS[1:]])), "'shop'"),
        (lambda: compare((table, Y), "smote", "knn", repeats=1, n_jobs=1), "'code'"),
    ]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call()
        assert [column_name in str(warning.message) for warning in caught].count(True) == 1, (
            column_name
        )
        assert {(warning.category, warning.filename) for warning in caught} == {
            (ResampleKitWarning, __file__)
        }
        assert not any(" --" in str(warning.message) for warning in caught)


def test_errors_mention_no_command_line_option(tmp_path):
    make_search().fit(NUMERIC, Y, run_dir=tmp_path / "run", report=False)
    comparison = compare((NUMERIC, Y), "smote", "knn", repeats=1, n_jobs=1)
    for name in ("comparison.csv", "setup.json"):
        (tmp_path / name).write_text("{}")
    for call in [
        lambda: make_search(cv=4).fit(NUMERIC, Y, run_dir=tmp_path / "run"),
        lambda: make_search().fit(NUMERIC, Y, run_dir=tmp_path),
        lambda: make_search().fit(NUMERIC, Y, run_dir=tmp_path / "setup.json"),
        lambda: make_search(timeout=1e-9).fit(NUMERIC, Y),
        lambda: comparison.save(tmp_path),
    ]:
        with pytest.raises(InputError) as error:
            call()
        assert " --" not in str(error.value)


@pytest.mark.parametrize("classifier", ["auto", "logreg", "knn"])
def test_weights_affect_model_and_estimate(classifier):
    """The feature correlates positively with y in half of the rows, and negatively in the rest."""
    rng, y = np.random.default_rng(0), np.resize(Y, 4000)
    is_increasing, is_new = rng.random(4000) < 0.5, np.arange(4000) >= 1000
    X = rng.normal(3 * (y == is_increasing))[:, None]
    for is_upweighted in (is_increasing, ~is_increasing):
        weights = np.where(is_upweighted, 1.0, 0.002)
        search = make_search(classifier).fit(X[:1000], y[:1000], sample_weight=weights[:1000])
        upweighted_score, downweighted_score = (
            search.score(X[mask & is_new], y[mask & is_new])
            for mask in (is_upweighted, ~is_upweighted)
        )
        assert upweighted_score > downweighted_score + 0.2
        assert search.estimate_.estimate == pytest.approx(upweighted_score, abs=0.06)


def test_signal_in_infrequent_sparse_columns_is_learned(tmp_path):
    rng, y = np.random.default_rng(0), np.resize(Y, 1200)
    X = (rng.random((1200, 400)) < np.where(np.arange(400) < 150, 0.1, 0.005)).astype(float)
    X[:, -12:] = (rng.random((1200, 12)) < 0.2) * y[:, None]
    X = sparse.csr_array(X)
    search = make_search("auto").fit(X[:600], y[:600], run_dir=tmp_path, report=False)
    assert search.n_features_in_ == 400
    assert roc_auc_score(y[600:], search.predict_proba(X[600:])[:, 1]) > 0.85
    assert sparse.issparse(search.fit_resample(X[:600], y[:600])[0])
    X.data[np.flatnonzero(X.indices == 399)[0]] = 2
    with pytest.raises(InputError, match="differs in the data"):
        search.fit(X[:600], y[:600], run_dir=tmp_path)


def test_help_imports_no_numeric_library():
    script = """
import sys
from resample_kit.cli import cli
for command in ([], *([name] for name in cli.commands)):
    cli([*command, "--help"], standalone_mode=False)
sys.exit(", ".join({"numpy", "pandas", "scipy", "sklearn", "optuna"} & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
