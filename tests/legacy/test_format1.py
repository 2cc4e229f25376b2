"""Format-1 exports reproduce their recorded outputs. See fixtures/write_format1.py."""

import io
import json
import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from sklearn.base import clone
from sklearn.metrics import f1_score

import resample_kit
from resample_kit import GISMOTE, InputError, SamplerSearchCV, read_table
from resample_kit.runs import locking
from resample_kit.runs.loading import decompress
from resample_kit.stored import FORMAT_VERSION
from resample_kit.utils import versions

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

CLASSIFIERS = ["knn", "logreg", "hgb", "svm", "extra-trees", "rf", "rbf-net", "balanced-rf"]
RUNS = [f"{table}-{classifier}" for table in ("two", "three") for classifier in CLASSIFIERS]
RUNS += ["mixed-auto", "mixed-f1", "three-objects", "two-spec"]
RUN_BY_FILE = {
    "search.pickle": "mixed-auto",
    "search.joblib.gz": "two-spec",
    "model.joblib.z": "two-spec",
    "two-svm/model.joblib": "two-svm",
}


@pytest.fixture
def fixtures(format1_directory):
    return format1_directory


def get_table_path(fixtures, run_name, suffix="new.csv"):
    return fixtures / f"{run_name.partition('-')[0]}.{suffix}"


def read_dataset(fixtures, run_name, suffix="new.csv"):
    table = read_table(get_table_path(fixtures, run_name, suffix))
    return table.drop(columns="label"), table["label"]


def assert_recorded_predictions(model, fixtures, run_name):
    expected = pd.read_csv(fixtures / f"{run_name}.predictions.csv")
    X, _ = read_dataset(fixtures, run_name)
    assert model.predict(X).tolist() == expected.pop("prediction").tolist()
    np.testing.assert_allclose(model.predict_proba(X), expected, rtol=0, atol=1e-9)


def list_imported_package_names(path):
    names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(decompress(path.read_bytes()))).load()
    return {name for name in names if name.startswith("resample_kit")}


@pytest.mark.parametrize("run_name", RUNS)
def test_run_outputs_are_equal_before_and_after_upgrade(
    fixtures, copy_fixture, run_command, run_name
):
    directory = copy_fixture(fixtures / run_name)
    assert_recorded_predictions(resample_kit.load(directory), fixtures, run_name)
    X, y = read_dataset(fixtures, run_name, "csv")
    expected, _ = resample_kit.load(directory / "sampler.joblib").fit_resample(X, y)

    assert "model.joblib" in run_command("upgrade", directory).output
    assert_recorded_predictions(joblib.load(directory / "model.joblib"), fixtures, run_name)
    resampled, _ = clone(joblib.load(directory / "sampler.joblib")).fit_resample(X, y)
    pd.testing.assert_frame_equal(resampled, expected)
    for name in ("model.joblib", "sampler.joblib"):
        assert list_imported_package_names(directory / name) == {"resample_kit.stored.restore"}


@pytest.mark.parametrize(("file_name", "run_name"), RUN_BY_FILE.items())
def test_single_file_loads_and_upgrades(fixtures, copy_fixture, run_command, file_name, run_name):
    path = copy_fixture(fixtures / file_name)
    assert_recorded_predictions(resample_kit.load(str(path)), fixtures, run_name)
    run_command("upgrade", path)
    assert_recorded_predictions(joblib.load(path), fixtures, run_name)


@pytest.mark.parametrize(
    ("export_name", "run_name"), [("three-hgb", "three-hgb"), ("search.pickle", "mixed-auto")]
)
def test_commands_need_no_upgrade(
    fixtures, run_command, tmp_path, monkeypatch, export_name, run_name
):
    # If only resample-kit's own version differs, there must be no version notice.
    installed = json.loads((fixtures / run_name / "result.json").read_text())["versions"]
    installed["resample-kit"] = "99.0"
    monkeypatch.setattr(versions, "get_installed_version", installed.get)
    export_path, output_path = fixtures / export_name, tmp_path / "out.csv"
    new_path = get_table_path(fixtures, run_name)
    result = run_command("predict", export_path, new_path, "-o", output_path)
    assert "written with" not in result.output
    expected = pd.read_csv(fixtures / f"{run_name}.predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(output_path)[expected.columns], expected)
    training_path = get_table_path(fixtures, run_name, "csv")
    result = run_command("resample", training_path, "--with", export_path, "-o", output_path)
    assert "rows kept" in result.output


def test_search_nested_in_other_objects_loads(fixtures):
    container = resample_kit.load(fixtures / "held.joblib")
    assert container["weights"].tolist() == [0, 1, 2]
    assert_recorded_predictions(container["pipeline"], fixtures, "two-spec")


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_search_has_all_attributes(fixtures, copy_fixture, run_command, tmp_path, is_upgraded):
    path = copy_fixture(fixtures / "search.pickle")
    if is_upgraded:
        run_command("upgrade", path)
    search = pickle.loads(path.read_bytes()) if is_upgraded else resample_kit.load(path)
    result = json.loads((fixtures / "mixed-auto" / "result.json").read_text())
    assert type(search) is SamplerSearchCV
    assert search.get_params() == SamplerSearchCV(n_trials=30, cv=3, n_jobs=1).get_params()
    assert search.verdict_ == result["verdict"]
    assert search.estimate_.estimate == result["score"]["estimate"]
    assert len(search.trials_) == len(search.study_.trials) == result["trials"]["total"]
    assert search.study_.best_value == search.best_score_
    assert isinstance(search.samplers_["gi-smote"], GISMOTE)
    saved_model = resample_kit.load(search.save(tmp_path / "saved"))
    assert_recorded_predictions(saved_model, fixtures, "mixed-auto")


def test_search_with_user_specs_can_be_refitted(fixtures):
    search = resample_kit.load(fixtures / "search.joblib.gz")
    assert search.fit(*read_dataset(fixtures, "two")).model_.threshold_ is not None


def test_model_takes_metric_and_positive_class_from_result(fixtures):
    model = resample_kit.load(fixtures / "mixed-f1")
    X, y = read_dataset(fixtures, "mixed")
    assert model.score(X, y) == pytest.approx(f1_score(y, model.predict(X), pos_label="stayed"))


def test_threshold_overrides_decision_weights(fixtures, copy_fixture):
    model = resample_kit.load(copy_fixture(fixtures / "mixed-auto/model.joblib"))
    X, _ = read_dataset(fixtures, "mixed")
    assert model.threshold_ is None
    is_positive = model.with_rule(threshold=0.6).predict(X) == "left"
    np.testing.assert_array_equal(is_positive, model.predict_proba(X)[:, 0] > 0.6)
    assert_recorded_predictions(model, fixtures, "mixed-auto")


@pytest.mark.parametrize("row_count", [1, 20])
def test_durations_are_parsed_as_seconds(fixtures, row_count):
    model = resample_kit.load(fixtures / "two-logreg")
    X = read_dataset(fixtures, "two")[0].head(row_count)
    with_durations = X.assign(n=pd.to_timedelta(X.n, unit="s"))
    np.testing.assert_array_equal(model.predict_proba(with_durations), model.predict_proba(X))


def test_strategy_keys_are_class_indices(fixtures):
    sampler = resample_kit.load(fixtures / "three-objects" / "sampler.joblib")
    _, labels = sampler.fit_resample(*read_dataset(fixtures, "three"))
    assert labels.value_counts().to_dict() == {7: 45, 3: 40, 5: 15}


@pytest.mark.parametrize("interrupted_file", ["sampler.joblib", "model.joblib", "result.json"])
def test_interrupted_upgrade_changes_nothing(
    fixtures, copy_fixture, run_command, read_files, monkeypatch, interrupted_file
):
    directory, original_replace = copy_fixture(fixtures / "two-knn"), os.replace
    original_files = read_files(directory)

    def replace_or_interrupt(source, target):
        if os.path.basename(target) == interrupted_file:
            raise KeyboardInterrupt
        original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_or_interrupt)
        run_command("upgrade", directory, exit_code=1)
    assert read_files(directory) == original_files
    assert_recorded_predictions(resample_kit.load(directory), fixtures, "two-knn")

    run_command("upgrade", directory)
    upgraded_files = read_files(directory)
    assert "up to date" in run_command("upgrade", directory).output
    assert read_files(directory) == upgraded_files
    assert upgraded_files.keys() == original_files.keys()
    result = json.loads(upgraded_files["result.json"])
    assert (result["format_version"], result["upgraded_from"]) == (FORMAT_VERSION, 1)
    assert result["score"] == json.loads(original_files["result.json"])["score"]


def test_corrupt_or_locked_run_is_not_modified(
    fixtures, copy_fixture, run_command, read_files, monkeypatch
):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT", 0.05)
    directory = copy_fixture(fixtures / "two-knn")
    (directory / "model.joblib").write_bytes((directory / "model.joblib").read_bytes()[:900])
    original_files = read_files(directory)
    assert "does not load" in run_command("upgrade", directory, exit_code=2).output
    with FileLock(directory / ".lock"):
        assert "in use" in run_command("upgrade", directory, exit_code=2).output
    assert read_files(directory) == original_files
    with pytest.raises(InputError, match="does not load"):
        resample_kit.load(directory)


def test_loading_a_model_imports_no_search_library(fixtures, format2_directory):
    program = """import sys
sys.modules["pytest"] = None  # numpy imports it where it is installed, and it imports pluggy
import resample_kit
for path in sys.argv[1:]:
    resample_kit.load(path)
print(*sys.modules)"""
    paths = [fixtures / "mixed-f1", format2_directory / "mixed-auto"]
    modules = subprocess.check_output([sys.executable, "-c", program, *paths], text=True)
    assert not {"optuna", "pluggy", "imblearn", "matplotlib"} & set(modules.split())
