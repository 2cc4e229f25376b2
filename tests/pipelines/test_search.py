"""A search runs inside the user's pipeline, and `best_estimator_` reproduces its trial."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline as SamplerPipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    StandardScaler,
)
from xgboost import XGBClassifier

from resample_kit import InputError, SamplerSearchCV, TableEncoder, compare, load
from resample_kit.cli import cli

pytestmark = pytest.mark.filterwarnings(
    "ignore::resample_kit.ResampleKitWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
CV = StratifiedKFold(2)
NATIVE_COLUMNS = ["age", "dose", "plan", "member"]


def make_search(estimator, **options):
    options = {"samplers": ["smote"], "n_trials": 2, "cv": CV, "n_jobs": 1, "ensemble": 1} | options
    return SamplerSearchCV(estimator, **options)


def make_transformer(output="dense"):
    transformer = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["dose"]),
        (Binarizer(threshold=60), ["age"]),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=output == "sparse"),
            ["shop", "plan"],
        ),
        sparse_threshold=float(output == "sparse"),
    )
    return transformer.set_output(transform="pandas") if output == "pandas" else transformer


def make_logistic_pipeline(output="dense"):
    return make_pipeline(make_transformer(output), LogisticRegression())


def assert_reproduces_trial(search, X, y):
    best = search.best_estimator_
    assert type(best) is SamplerPipeline
    y_pred = cross_val_predict(best, X, y, cv=CV)
    assert geometric_mean_score(y, y_pred) == pytest.approx(search.best_score_)
    assert np.array_equal(clone(best).fit(X, y).predict(X), best.predict(X))


@pytest.fixture(scope="module")
def search(mixed_table, tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("run")
    return make_search(make_logistic_pipeline()).fit(*mixed_table, run_dir=run_dir, report=False)


@pytest.mark.parametrize(
    "estimator",
    [
        make_logistic_pipeline("sparse"),
        make_logistic_pipeline("pandas"),
        make_pipeline(make_transformer(), MLPClassifier([8], max_iter=15, learning_rate_init=0.05)),
        make_pipeline(make_transformer(), XGBClassifier(n_estimators=3)),
        make_pipeline(make_pipeline(make_transformer(), MaxAbsScaler()), LogisticRegression()),
        make_pipeline(TableEncoder(), LogisticRegression()),
        SamplerPipeline([("sampler", "passthrough"), *make_logistic_pipeline().steps]),
        SamplerPipeline(
            [
                ("encode", make_transformer()),
                ("under", RandomUnderSampler(sampling_strategy=0.5)),
                ("classify", LogisticRegression()),
            ]
        ),
        LogisticRegression(class_weight={"ill": 1.5, "well": 1}),
        "knn",
        "linear",
    ],
    ids=lambda estimator: " ".join(getattr(estimator, "named_steps", [str(estimator)[:8]])),
)
def test_best_estimator_reproduces_best_trial(mixed_table, estimator):
    X, y = mixed_table
    before = joblib.hash(estimator)
    search = make_search(estimator).fit(X, y)
    assert_reproduces_trial(search, X, y)
    assert roc_auc_score(y == "ill", search.predict_proba(X)[:, 0]) > 0.75
    assert joblib.hash(estimator) == before


@pytest.mark.parametrize("output", ["sparse", "pandas"])
def test_distillation_runs_inside_pipeline(mixed_table, output):
    X, y = mixed_table
    params = {"distillation.n_samples": 300}
    search = make_search(make_logistic_pipeline(output), samplers=["distillation"], params=params)
    assert_reproduces_trial(search.fit(X, y), X, y)
    assert search.best_score_ > 0.7


@pytest.mark.parametrize(
    ("estimator", "labels"), [("boosting", [1, 2]), (XGBClassifier(n_estimators=3), [False, True])]
)
def test_classifier_of_codes_predicts_original_labels(mixed_table, estimator, labels):
    X, y = mixed_table[0][["age"]], np.array(labels)[(mixed_table[1] == "ill").to_numpy(int)]
    y_pred = make_search(estimator).fit(X, y).best_estimator_.predict(X)
    assert y_pred.dtype == y.dtype
    assert geometric_mean_score(y, y_pred) > 0.7


def test_trial_without_sampler_equals_unmodified_pipeline(search, mixed_table):
    X, y = mixed_table
    y_pred = cross_val_predict(make_logistic_pipeline(), X, y, cv=CV)
    assert search.trials_["score"][0] == pytest.approx(geometric_mean_score(y, y_pred))
    assert "class weights" in search.result_["alternatives"]
    assert [*search.best_estimator_.named_steps] == [
        "columntransformer",
        "sampler",
        "logisticregression",
    ]


def test_step_thresholds_raw_age(search, mixed_table):
    X, _ = mixed_table
    for model in (search, search.best_estimator_):
        at_20, at_60, at_61 = (model.predict_proba(X.assign(age=age))[:, 0] for age in (20, 60, 61))
        assert np.array_equal(at_20, at_60)
        assert (at_61 > at_60).all()


class RecordingTransformer(FunctionTransformer):
    calls = []  # noqa: RUF012

    def fit(self, X, y):
        self.calls.append((X, y))
        return super().fit(X, y)


class RecordingClassifier(LogisticRegression):
    calls = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.calls.append((X, y, sample_weight))
        return super().fit(X, y, sample_weight)


def test_steps_get_raw_rows_labels_and_weights_once_per_fold(mixed_table):
    X, y = mixed_table
    weights, groups = 1 + 2.0 * X["member"], np.arange(len(X)) // 4
    pipeline = make_pipeline(
        RecordingTransformer(), make_transformer("pandas"), RecordingClassifier()
    )
    table = X.assign(weight=weights, clinic=groups)
    search = make_search(pipeline, n_trials=6, cv=2, weight="weight", group="clinic").fit(table, y)
    assert len(RecordingTransformer.calls) == 2 + 2  # the folds, the model and the best estimator
    for rows, labels in RecordingTransformer.calls:
        pd.testing.assert_frame_equal(rows, X.loc[rows.index])
        assert np.array_equal(labels, y[rows.index])
        assert set(np.bincount(groups[rows.index])) <= {0, 4}
    for features, labels, sample_weight in RecordingClassifier.calls:
        assert (features.filter(like="shop").sum(axis=1) == 1).all()
        assert set(labels) == {"ill", "well"}
        assert sample_weight.max() == pytest.approx(3 * sample_weight.min())
    best = search.best_estimator_
    assert np.array_equal(best.predict(table), best.predict(X))
    assert len(clone(best).fit(table, y, sampler__sample_weight=weights).predict(X)) == len(X)


def test_sampler_step_is_replaced_and_parameters_of_any_step_are_searched(mixed_table):
    X, y = mixed_table
    steps = [("encode", make_transformer()), ("sampler", SMOTE(k_neighbors=10_000))]
    pipeline = SamplerPipeline([*steps, ("scale", StandardScaler()), ("fit", LogisticRegression())])
    params = {"Pipeline.encode__binarizer__threshold": [25, 60], "Pipeline.fit__C": 0.5}
    search = make_search(pipeline, params=params, n_trials=12, in_flight=1)
    search.fit(X, y, sample_weight=np.ones(len(y)))
    assert [*search.best_estimator_.named_steps] == ["encode", "sampler", "scale", "fit"]
    assert search.best_estimator_["fit"].C == 0.5
    assert search.trials_.filter(like="threshold").nunique().max() == 2
    assert {member["imbalance"] for member in search.result_["model"]} <= {None, "weights"}


@pytest.mark.parametrize("is_bare", [True, False])
@pytest.mark.parametrize(
    "classifier",
    [
        LGBMClassifier(n_estimators=8, monotone_constraints=[0, 1, 0, 0], verbose=-1),
        XGBClassifier(n_estimators=8, enable_categorical=True, monotone_constraints={"dose": 1}),
        HistGradientBoostingClassifier(
            max_iter=8, categorical_features=["plan"], monotonic_cst={"dose": 1}
        ),
    ],
    ids=["lightgbm", "xgboost", "hgb"],
)
def test_native_categories_and_constraints(mixed_table, classifier, is_bare):
    X = mixed_table[0][NATIVE_COLUMNS]
    y = ((X["plan"] == "b") & (np.random.default_rng(0).random(len(X)) < 0.9)).astype(int)
    if is_bare:
        X = X.astype({"plan": str})
    estimator = classifier if is_bare else make_pipeline(FunctionTransformer(), classifier)
    search = make_search(estimator).fit(X, y)
    assert_reproduces_trial(search, X, y)
    assert search.best_score_ > 0.9
    final_step = search.best_estimator_[-1]
    assert type(final_step) is type(classifier)
    assert list(final_step.feature_names_in_) == NATIVE_COLUMNS
    assert final_step.get_params().get("n_jobs") is None
    for model in (search, search.best_estimator_):
        curves = [model.predict_proba(X.assign(dose=dose))[:, 1] for dose in (2.0, 8.0, 11.0, 18.0)]
        assert (np.diff(curves, axis=0) >= 0).all()
    rows = X[y == 1][:1].assign(dose=np.nan)
    record = rows.iloc[0].to_dict() | {"dose": None}
    assert np.array_equal(search.predict_proba(record), search.predict_proba(rows))
    assert search.model_.reasons(X[y == 1][:2], 1)["reason_1"].str.startswith("plan = b").all()


def test_monotone_constrains_best_estimator_and_rejects_a_pipeline(mixed_table):
    X, y = mixed_table
    monotone = {"age": "decreasing"}  # the opposite of the data
    best = make_search("additive", monotone=monotone).fit(X, y).best_estimator_
    young, old = (best.predict_proba(X.assign(age=age))[:, 0] for age in (30, 80))
    assert (old <= young).all()
    with pytest.raises(InputError, match="constraints on its final estimator"):
        make_search(make_logistic_pipeline(), monotone=monotone).fit(X, y)


def test_bare_lightgbm_gets_categorical_dtype(mixed_table):
    X, y = mixed_table
    search = make_search(LGBMClassifier(n_estimators=5, verbose=-1)).fit(X[NATIVE_COLUMNS], y)
    assert search.best_estimator_[-1].booster_.pandas_categorical == [["a", "b", "c", "d"]]


def test_several_classes_give_equal_results_with_two_jobs(mixed_table):
    X, y = mixed_table
    y = y.mask((y == "well") & (X["plan"] == "a"), "unsure")
    first, second = (
        make_search(make_logistic_pipeline("sparse"), n_jobs=n_jobs, n_trials=4, ensemble=3).fit(
            X, y
        )
        for n_jobs in (1, 2)
    )
    assert first.result_ == second.result_
    assert first.best_score_ > 0.6
    assert np.array_equal(*(s.best_estimator_.predict_proba(X) for s in (first, second)))


def test_model_explains_and_evaluates_raw_rows(search, mixed_table):
    X, y = mixed_table
    model = search.model_
    assert model.importances_.index[0] == "age"
    assert model.importances_.loc["member", "importance"] == pytest.approx(0)  # it is dropped
    rows = X[(X["age"] > 60) & (X["shop"] == "web")][:3]
    reasons = model.reasons(rows, 2)
    for age, row_reasons in zip(rows["age"], reasons.to_numpy(), strict=True):
        assert set(row_reasons) == {f"age = {age} (towards ill)", "shop = web (towards ill)"}
    assert model.evaluate(X, y, by="shop").rows == len(X)


def test_model_restores_names_and_dtypes(search, mixed_table):
    X, _ = mixed_table
    strings = X.drop(columns="id").astype(str).rename(columns=str.upper).iloc[:, ::-1]
    assert np.allclose(search.predict_proba(strings), search.predict_proba(X))
    assert np.allclose(search.predict_proba(X.iloc[0].to_dict()), search.predict_proba(X[:1]))


def test_exports_load_and_hold_no_row(search, mixed_table, tmp_path):
    X, y = mixed_table
    path = search.run_dir_ / "best_estimator.joblib"
    restored = pickle.loads(content := pickle.dumps(search))
    for pipeline in (joblib.load(path), load(path), restored.best_estimator_):
        assert np.array_equal(pipeline.predict_proba(X), search.best_estimator_.predict_proba(X))
    assert_reproduces_trial(restored, X, y)
    model = load(search.run_dir_)
    assert np.array_equal(model.predict_proba(X), search.predict_proba(X))
    assert model.reasons(X[:2]).equals(search.model_.reasons(X[:2]))
    assert b"P0001" not in content
    with pytest.raises(InputError, match="pickle"):
        load(search.run_dir_, allow_pickle=False)
    with pytest.raises(InputError, match="without pickle"):
        model.export(tmp_path / "model.zip")


def test_run_resumes_only_with_equal_raw_cells(search, mixed_table):
    X, y = mixed_table
    with pytest.raises(InputError, match="differs in the data"):
        clone(search).fit(X.assign(shop=X["shop"].str.upper()), y, run_dir=search.run_dir_)


def test_auto_has_no_best_estimator(mixed_table, tmp_path):
    X, y = mixed_table[0][["age"]], mixed_table[1]
    search = make_search("logreg").fit(X, y, run_dir=tmp_path, report=False)
    assert load(tmp_path / "model.joblib", allow_pickle=False).classes_.size == 2
    assert (tmp_path / "best_estimator.joblib").exists()
    search.set_params(estimator="auto").fit(X, y, run_dir=tmp_path, overwrite=True, report=False)
    assert not hasattr(search, "best_estimator_")
    assert not (tmp_path / "best_estimator.joblib").exists()


def test_text_column_and_global_pandas_output(mixed_table):
    X, y = mixed_table
    notes = [f"seen on day {day} and felt {label}" for day, label in enumerate(y)]
    X = X[["age"]].assign(note=notes)
    text_pipeline = make_pipeline(
        make_column_transformer((TfidfVectorizer(), "note")), LogisticRegression(C=100)
    )
    reasons = make_search(text_pipeline).fit(X, y).model_.reasons(X[y == "ill"][:1], 1)
    assert reasons["reason_1"].str.match(r"note = seen.*towards ill").all()
    select_age = FunctionTransformer(lambda frame: frame[["age"]])
    with config_context(transform_output="pandas"):
        search = make_search(make_pipeline(StandardScaler(), select_age, LogisticRegression()))
        search.fit(X[["age"]], y)
    assert search.score(X, y) > 0.7


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_array_input_reaches_pipeline_unchanged(convert):
    rng, y = np.random.default_rng(0), (np.arange(200) % 5 == 0).astype(int)
    matrix = rng.random((200, 130)) * (rng.random((200, 130)) < np.linspace(0.9, 0.1, 130))
    matrix[:, -1] = 100 * y * (rng.random(200) < 0.9)
    X = convert(matrix)
    transformer = make_column_transformer((Binarizer(threshold=50), [129]))
    search = make_search(make_pipeline(transformer, LogisticRegression())).fit(X, y)
    assert_reproduces_trial(search, X, y)
    assert search.score(X, y) > 0.9
    assert "towards 1" in search.model_.reasons(X[matrix[:, -1] > 0][:1], 1).iloc[0, 0]


def test_pipeline_errors_give_the_remedy(mixed_table):
    X, y = mixed_table
    with pytest.raises(InputError, match=r"(?s)could not convert.*TableEncoder"):
        make_search(make_pipeline(StandardScaler(), LogisticRegression())).fit(X, y)
    strict = Pipeline([("encode", OneHotEncoder()), ("classify", LogisticRegression())])
    search = make_search(strict).fit(X[["shop", "plan"]], y)
    with pytest.raises(InputError, match=r"pipeline failed on these rows.*moon"):
        search.predict({"shop": "moon", "plan": "a"})


def test_compare_mixes_pipelines_and_names(search, mixed_table):
    classifiers = [make_logistic_pipeline(), "logreg"]
    scores = compare(mixed_table, "smote", classifiers, cv=CV, repeats=1, n_jobs=1).scores
    assert scores["g-mean"][0] == pytest.approx(search.best_score_, abs=0.03)
    assert scores["g-mean"].notna().sum() == 2


def test_command_line_takes_joblib_file_and_import_path(mixed_table, tmp_path, monkeypatch):
    X, y = mixed_table
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    X.assign(status=y).to_csv("data.csv", index=False)
    joblib.dump(make_logistic_pipeline().fit(X, y), "fitted.joblib")
    (tmp_path / "my_models.py").write_text("import joblib\npipe = joblib.load('fitted.joblib')\n")
    (tmp_path / "broken.joblib").write_text("not a pickle")

    def run_command(arguments):
        return CliRunner().invoke(cli, arguments.split())

    tune = "tune data.csv --sampler smote --trials 2 --folds 2 --jobs 1 --no-report --classifier"
    for run_dir, classifier in [("first", "fitted.joblib"), ("second", "my_models:pipe")]:
        output = run_command(f"{tune} {classifier} --out {run_dir}").output
        assert f"joblib.load('{run_dir}/best_estimator.joblib')" in output
    assert run_command("predict first data.csv --reasons 1 --top 3 -o top.csv").exit_code == 0
    assert pd.read_csv("top.csv")["reason_1"].str.startswith("age = ").all()
    first, second = (joblib.load(f"{name}/best_estimator.joblib") for name in ("first", "second"))
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))
    assert "Cannot load broken.joblib" in run_command(f"{tune} broken.joblib").output
    assert "no classifier file" in run_command(f"{tune} absent.pkl").output
