"""The signals that the default model learns, and the data that its export excludes."""

import io
import pickle
import subprocess
import sys
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from scipy import sparse
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from resample_kit import ClassifierSpec, SamplerSearchCV
from resample_kit.model_selection import subsampling
from resample_kit.plugins import portfolio
from resample_kit.plugins.registry import Registry
from resample_kit.search import model_search, tuner

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

ROW_COUNT = 2400


def make_search(classifier="auto", samplers=("smote",), **options):
    options = {"n_trials": 2, "n_jobs": 1, "cv": 3, "group": False, "time": False} | options
    return SamplerSearchCV(classifier, list(samplers), **options)


def make_categories(rng, prefix, category_count):
    return np.char.add(prefix, rng.integers(category_count, size=ROW_COUNT).astype(str))


def make_sentences(rng):
    words = np.array([f"zq{first}{second}word" for first in "abcdefgh" for second in "ijklmnop"])
    return np.array([" ".join(rng.choice(words, 8)) for _ in range(ROW_COUNT)])


def make_informative_columns(signal, rng):
    """Return one or two columns, and the mask of the high-risk rows that they determine."""
    if signal == "merchant":
        codes = rng.integers(150, size=ROW_COUNT)
        return {"merchant_id": np.char.add("m", codes.astype(str))}, codes % 7 == 0
    if signal == "code":
        codes = 1000 + 3 * rng.integers(150, size=ROW_COUNT)
        return {"branch": codes}, codes % 7 == 0
    if signal == "pair":
        left, right = rng.integers(7, size=(2, ROW_COUNT))
        columns = {"a": np.array([*"abcdefg"])[left], "b": np.array([*"tuvwxyz"])[right]}
        return columns, left == right
    if signal == "hour":
        offsets = pd.to_timedelta(rng.integers(10**7, size=ROW_COUNT), "s")
        timestamps = pd.Timestamp("2024-01-01") + offsets
        return {"when": timestamps.astype(str)}, timestamps.hour < 3
    if signal == "text":
        sentences = make_sentences(rng)
        return {"comment": sentences}, np.char.find(sentences, "zqaiword") >= 0
    is_missing = rng.random(ROW_COUNT) < 0.15
    return {"income": np.where(is_missing, np.nan, rng.normal(size=ROW_COUNT))}, is_missing


@pytest.mark.parametrize(
    ("classifier", "signal"),
    [("auto", signal) for signal in ("merchant", "code", "pair", "hour", "text", "missing")]
    + [("logreg", signal) for signal in ("merchant", "hour", "text", "missing")],
)
def test_model_learns_from_every_column_type(classifier, signal):
    rng = np.random.default_rng(0)
    columns, is_high_risk = make_informative_columns(signal, rng)
    X = pd.DataFrame(columns | {"noise": rng.normal(size=ROW_COUNT)})
    y = rng.random(ROW_COUNT) < np.where(is_high_risk, 0.6, 0.02)
    probabilities = make_search(classifier).fit(X[:1600], y[:1600]).predict_proba(X[1600:])[:, 1]
    oracle_auc = roc_auc_score(y[1600:], is_high_risk[1600:])
    assert roc_auc_score(y[1600:], probabilities) > oracle_auc - 0.07


@pytest.fixture(scope="module")
def noise_run(tmp_path_factory):
    """The features, the fitted search and the run directory, for random labels."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=[*"abc"]).assign(
        client_id=make_categories(rng, "client", 600),
        town=make_categories(rng, "town", 90),
        comment=make_sentences(rng),
        ticket=[f"ticket{row:05}" for row in range(ROW_COUNT)],
    )
    run_directory = tmp_path_factory.mktemp("noise")
    search = make_search().fit(X, rng.random(ROW_COUNT) < 0.25, run_dir=run_directory)
    return X, search, run_directory


def test_ids_high_cardinality_categories_and_text_do_not_leak_labels(noise_run):
    _, search, _ = noise_run
    assert search.estimate_.estimate < 0.53
    assert search.result_["metrics"]["roc-auc"] == pytest.approx(0.5, abs=0.04)


class RecordingUnpickler(pickle.Unpickler):
    global_names = ()

    def find_class(self, module, name):
        self.global_names = {*self.global_names, f"{module}.{name}"}
        return super().find_class(module, name)


def decompress_archive(pickled):
    """Return the concatenated members of the archive that `pickled` contains."""
    with zipfile.ZipFile(io.BytesIO(pickled)) as archive:
        return b"".join(archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("attribute", ["model_", "best_sampler_", None])
def test_pickle_contains_no_rows_and_refers_only_to_restore(noise_run, attribute):
    X, search, _ = noise_run
    pickled = pickle.dumps(getattr(search, attribute) if attribute else search)
    content = pickled + decompress_archive(pickled)
    for cell in (b"client1", b"zqaiword", b"ticket0"):
        assert cell not in content
    values = X[[*"abc"]].to_numpy()
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    for matrix in (values, values.T.copy(), scaled):
        value_pairs = matrix.reshape(-1, 3)[:300, :2]
        for dtype in ("f4", "f8"):
            assert not any(pair.astype(dtype).tobytes() in content for pair in value_pairs)
    unpickler = RecordingUnpickler(io.BytesIO(pickled))
    unpickler.load()
    package_names = {name for name in unpickler.global_names if name.startswith("resample_kit")}
    assert package_names == {"resample_kit.stored.restore"}


def test_loading_and_predicting_import_no_search_library(noise_run):
    X, _, run_directory = noise_run
    script = f"""import sys
sys.modules["pytest"] = None  # numpy imports it where it is installed, and it imports pluggy
import joblib
joblib.load({str(run_directory / "model.joblib")!r}).predict([{X.iloc[0].to_dict()}])
assert not {{"optuna", "pluggy", "matplotlib"}} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_stored_out_of_fold_probabilities_reproduce_the_metrics(noise_run):
    X, search, run_directory = noise_run
    table = pd.read_csv(run_directory / "held_out.csv")
    assert list(table) == ["row", "fold", "label", "probability_False", "probability_True"]
    assert table["row"].tolist() == list(range(len(X)))
    auc = roc_auc_score(table["label"], table["probability_True"])
    assert auc == pytest.approx(search.result_["metrics"]["roc-auc"], abs=1e-4)
    assert joblib.load(run_directory / "model.joblib").threshold_ == search.model_.threshold_


def test_plugin_that_retains_rows_is_exported_only_if_named(imbalanced, monkeypatch):
    initialize_registry = Registry.__init__

    def initialize_with_plugin(self):
        initialize_registry(self)
        spec = ClassifierSpec("custom", KNeighborsClassifier)
        self.classifiers.add_spec(spec, self.providers["knn"])

    monkeypatch.setattr(Registry, "__init__", initialize_with_plugin)
    X, y = imbalanced()
    auto, named = (make_search(name).fit(X, y).result_ for name in ("auto", "custom"))
    assert (auto["keeps_rows"], named["keeps_rows"]) == ([], ["custom"])
    assert any("custom is not in the model: It keeps" in notice for notice in auto["notices"])


@pytest.mark.parametrize("scoring", ["g-mean", "f1", "roc-auc"])
def test_prediction_is_thresholded_probability(imbalanced, scoring):
    X, y = imbalanced(1200, class_sep=0.5)
    model = make_search("knn", n_trials=8, scoring=scoring).fit(X[:400], y[:400]).model_
    is_positive = model.predict_proba(X[400:])[:, 1] > model.threshold_
    assert 0 < is_positive.mean() < 1
    assert np.array_equal(model.predict(X[400:]), is_positive)


def test_threshold_reaches_the_extreme_that_the_metric_requires(imbalanced):
    def compute_cost(y, y_pred, sample_weight=None):
        return np.average(np.where(y, 100 * (y_pred != y), y_pred != y), weights=sample_weight)

    X, y = imbalanced(3000, (0.7, 0.3), class_sep=0.1)
    scorer = make_scorer(compute_cost, greater_is_better=False)
    search = make_search("logreg", scoring=scorer).fit(X[:1500], y[:1500])
    assert -search.score(X[1500:], y[1500:]) < 1.15 * compute_cost(y[1500:], np.ones(1500))


def test_gain_of_classifier_tuning_is_not_attributed_to_the_sampler(imbalanced):
    class DropFirstSampler:
        def fit_resample(self, X, y):
            return X[1:], y[1:]

    for seed in range(4):
        search = make_search("knn", [DropFirstSampler], tune_classifier=True, n_trials=30)
        result = search.fit(*imbalanced(seed=seed, class_sep=0.5)).result_
        assert not result["gain"]["helped"]
        baseline_score = result["samplers"]["none"]["default"]["score"]
        assert abs(result["sampler"]["estimate"]["estimate"] - baseline_score) < 0.03


@pytest.mark.parametrize("classifier", [BalancedBaggingClassifier(n_estimators=3), "self-paced"])
def test_internal_resampling_is_reported(imbalanced, classifier):
    search = make_search(classifier).fit(*imbalanced())
    assert {member["imbalance"] for member in search.result_["model"]} == {"resampling"}
    assert "resamples internally" in search.verdict_


@pytest.mark.parametrize("classifier", ["auto", "knn", KNeighborsClassifier(15)])
def test_sample_weights_apply_to_fit_and_estimate(classifier):
    """Most rows have a low weight, and the opposite relation to the label."""
    rng = np.random.default_rng(0)
    X, has_high_weight = rng.normal(size=(900, 2)), rng.random(900) < 0.35
    y = np.where(has_high_weight, X[:, 0], -X[:, 0]) > 0.8
    sample_weight = np.where(has_high_weight, 50.0, 1.0)
    search = make_search(classifier).fit(X, y, sample_weight=sample_weight)
    probabilities = search.predict_proba(X)[:, 1]
    assert probabilities[X[:, 0] > 1].mean() > 0.7 > 0.3 > probabilities[X[:, 0] < -1].mean()
    assert search.estimate_.estimate > 0.8 > 0.7 > search.score(X, y)
    assert search.score(X, y, sample_weight) > 0.85


def test_model_learns_from_wide_sparse_matrix():
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.2
    terms = np.column_stack(
        [rng.integers(20_000, size=(1500, 5)), rng.integers(150, size=1500) + 150 * y]
    )
    X = sparse.csr_matrix((np.ones(terms.size), terms.ravel(), np.arange(1501) * 6), (1500, 10**6))
    probabilities = make_search().fit(X[:1200], y[:1200]).predict_proba(X[1200:])[:, 1]
    assert roc_auc_score(y[1200:], probabilities) > 0.85


def test_large_table_keeps_all_minority_rows_and_screens_learners(imbalanced, monkeypatch):
    monkeypatch.setattr(subsampling, "MIN_MAJORITY_ROWS", 1000)
    monkeypatch.setattr(model_search, "MIN_SCREENING_ROWS", 30)
    X, y = imbalanced(24_000, (0.98, 0.02))
    steps = []
    search = make_search(cv=5)
    search.fit(X[:12_000], y[:12_000], progress=lambda step, *_: steps.append(step))
    minority_count = y[:12_000].sum()
    assert search.result_["data"]["rows_fitted"] == 11 * minority_count
    assert search.held_out_["label"].sum() == minority_count
    assert search.held_out_["weight"].sum() == pytest.approx(12_000)
    assert search.predict_proba(X[12_000:])[:, 1].mean() == pytest.approx(0.02, rel=0.15)
    assert steps.count("Fitting models") < 5 * 6


@pytest.mark.parametrize("seed", range(3))
def test_subsample_respects_classifier_max_rows(imbalanced, seed):
    spec = ClassifierSpec("limited", KNeighborsClassifier, max_rows=501)
    X, y = imbalanced(700 + seed, (0.5, 0.27, 0.15, 0.08), seed)
    assert 495 < make_search(spec).fit(X, y).result_["data"]["rows_fitted"] <= 501


def test_verdict_uses_subsample_if_table_exceeds_dense_limit(imbalanced, monkeypatch):
    monkeypatch.setattr(tuner, "AUTO_TRIAL_ROWS", 400)
    monkeypatch.setattr(portfolio, "MAX_DENSE_CELLS", 3000)
    search = make_search().fit(*imbalanced(1500))
    assert search.result_["gain"]["over"] == "knn"
    assert search.model_.ensemble.pipeline.matrix_encoder is None
    assert not search.result_["gain"]["used"]
