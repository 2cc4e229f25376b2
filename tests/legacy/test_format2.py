"""Format-2 exports reproduce their recorded outputs. See fixtures/write_format2.py."""

import json
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import resample_kit
from resample_kit import InputError, SamplerSearchCV, read_table
from resample_kit.legacy import records as legacy_records
from resample_kit.legacy.format2 import records
from resample_kit.legacy.format2.conversions import CONVERSIONS
from resample_kit.legacy.reports import RENAMED_CSS_CLASSES, extract_details
from resample_kit.serialization import registry
from resample_kit.serialization.pickling import dump_pickle
from resample_kit.stored import FORMAT_VERSION

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

CAN_RUN_STORED_CODE = sys.version_info[:2] == (3, 15)
TAGS_ADDED_IN_FORMAT3 = {
    "additive-classifier",
    "distillation",
    "smote-nc",
    "arithmetic-feature",
    "coordinate-parser",
    "cost",
    "row-costs",
    "row-sketch",
    "effect",
    "hash-forest",
    "pipeline",
    "router",
    "column-adapter",
    "feature-sampler",
    "label-encoded-classifier",
    "raw-layout",
    "table-encoder",
    "routed-ensemble",
}
FORMAT2_NAME_COUNT = 56
VARIANTS_BY_TABLE = {
    "mixed": "auto boosting linear kernel forest",
    "three": "deep-forest deep-boosting linear kernel knn rule",
    "two": "knn hgb rbf-net self-paced svm rf logreg rule objects "
    "package-spec package-subclass package-scorer notebook-spec notebook-subclass notebook-scorer",
    "sparse": "linear",
    "events": "time weights",
    "from-format-1/mixed": "auto f1",
    "from-format-1/three": "objects",
    "from-format-1/two": "knn",
}
RUNS = [
    f"{table}-{variant}"
    for table, variants in VARIANTS_BY_TABLE.items()
    for variant in variants.split()
]
RUN_BY_SEARCH = {
    "mixed-auto.pickle": "mixed-auto",
    "two-package-spec.pickle": "two-package-spec",
    "two-package-scorer.pickle": "two-package-scorer",
    "two-notebook-spec.pickle": "two-notebook-spec",
    "two-notebook-scorer.pickle": "two-notebook-scorer",
    "from-format-1/search.pickle": "from-format-1/mixed-auto",
}


@pytest.fixture
def fixtures(format2_directory, monkeypatch, request):
    if "notebook" in request.node.name and not CAN_RUN_STORED_CODE:
        pytest.skip("The fixture contains the bytecode of Python 3.15.")
    monkeypatch.syspath_prepend(Path(__file__).parent / "fixtures")  # for user_components
    return format2_directory


def get_table_path(recorded_run, suffix="new.csv"):
    return recorded_run.with_name(f"{recorded_run.name.partition('-')[0]}.{suffix}")


def read_dataset(path):
    X = read_table(path)
    y = X.pop("label")
    return (sparse.csr_matrix(X.to_numpy(float)) if path.name.startswith("sparse") else X), y


def read_recorded_outputs(recorded_run):
    return json.loads(recorded_run.with_suffix(".json").read_text())


def extract_numbers(value, path=""):
    """Return the numbers and Booleans in nested JSON, by path. The wording of text may change."""
    if not isinstance(value, dict | list):
        return {path: value} if isinstance(value, int | float) else {}
    numbers = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        numbers |= extract_numbers(item, f"{path}/{key}")
    return numbers


def assert_recorded_predictions(model, recorded_run):
    expected = read_recorded_outputs(recorded_run)
    X, _ = read_dataset(get_table_path(recorded_run))
    assert model.predict(X).tolist() == expected["predictions"]
    # The tolerance allows for single-precision arithmetic on another processor.
    np.testing.assert_allclose(model.predict_proba(X), expected["probabilities"], atol=1e-6)


def assert_recorded_inspection(model, recorded_run):
    expected = read_recorded_outputs(recorded_run)
    assert model.threshold_ == expected["threshold"]
    if "importances" not in expected:
        return
    assert model.importances_.to_dict("split") == expected["importances"]
    assert model.with_rule(recall=0.9).threshold_ == pytest.approx(expected["recall_threshold"])
    X, _ = read_dataset(get_table_path(recorded_run))
    assert model.reasons(X[:20]).fillna("").to_numpy().tolist() == expected["reasons"]


def assert_recorded_resampling(sampler, recorded_run):
    X, y = sampler.fit_resample(*read_dataset(get_table_path(recorded_run, "csv")))
    table = pd.DataFrame(X.toarray()) if sparse.issparse(X) else X
    lines = table.assign(label=np.asarray(y)).to_csv(index=False).splitlines()
    assert lines == recorded_run.with_suffix(".resampled.csv").read_text().splitlines()


def assert_recorded_evaluation(directory, recorded_run, run_command):
    if expected := read_recorded_outputs(recorded_run).get("evaluation"):
        output = run_command("evaluate", directory, get_table_path(recorded_run), "--json").stdout
        numbers, expected_numbers = extract_numbers(json.loads(output)), extract_numbers(expected)
        recorded_numbers = {path: numbers[path] for path in expected_numbers}  # it has more now
        assert recorded_numbers == pytest.approx(expected_numbers, abs=1e-5, nan_ok=True)


def test_every_recorded_run_is_listed(fixtures):
    directories = {path.parent for path in fixtures.rglob("result.json")}
    assert directories == {fixtures / name for name in RUNS}


@pytest.mark.parametrize("run_name", RUNS)
def test_run_outputs_are_equal_before_and_after_upgrade(
    fixtures, copy_fixture, run_command, run_name
):
    recorded_run = fixtures / run_name
    directory = copy_fixture(recorded_run)
    assert_recorded_predictions(joblib.load(directory / "model.joblib"), recorded_run)
    assert_recorded_predictions(resample_kit.load(directory), recorded_run)
    assert_recorded_resampling(joblib.load(directory / "sampler.joblib"), recorded_run)

    assert "model.joblib" in run_command("upgrade", directory).output
    model = joblib.load(directory / "model.joblib")
    assert_recorded_predictions(model, recorded_run)
    assert_recorded_inspection(model, recorded_run)
    assert_recorded_resampling(joblib.load(directory / "sampler.joblib"), recorded_run)
    assert_recorded_evaluation(directory, recorded_run, run_command)
    assert "up to date" in run_command("upgrade", directory).output


@pytest.mark.parametrize(("file_name", "run_name"), RUN_BY_SEARCH.items())
def test_search_is_equal_before_and_after_upgrade(
    fixtures, copy_fixture, run_command, file_name, run_name
):
    path = copy_fixture(fixtures / file_name)
    original = pickle.loads(path.read_bytes())
    assert "Upgraded" in run_command("upgrade", path).output
    upgraded = pickle.loads(path.read_bytes())
    for search in (original, upgraded):
        assert type(search) is SamplerSearchCV
        assert search.result_["format_version"] == FORMAT_VERSION
        assert search.study_.best_value == search.best_score_
        assert_recorded_predictions(search, fixtures / run_name)
        assert_recorded_resampling(search.best_sampler_, fixtures / run_name)
    pd.testing.assert_frame_equal(upgraded.trials_, original.trials_)


def test_saved_search_keeps_its_report_details(fixtures, tmp_path):
    directory = resample_kit.load(fixtures / "mixed-auto.pickle").save(tmp_path / "saved")
    assert_recorded_predictions(resample_kit.load(directory), fixtures / "mixed-auto")
    assert read_report_details(directory) == read_report_details(fixtures / "mixed-auto")
    page = (directory / "report.html").read_text("utf-8")
    assert "quiet" not in page
    assert all(f".{name}" in page for name in RENAMED_CSS_CLASSES.values())


@pytest.mark.parametrize("origin", ["package", "notebook"])
def test_search_with_user_specs_refits_to_recorded_scores(fixtures, origin):
    """The default trials run the user's code on the same folds, whatever the search selects."""
    search = joblib.load(fixtures / f"two-{origin}-spec.pickle")
    recorded = search.result_["samplers"]
    refitted = search.fit(*read_dataset(fixtures / "two.csv")).result_["samplers"]
    assert list(refitted) == list(recorded)
    for name, summary in recorded.items():
        assert refitted[name]["default"]["score"] == pytest.approx(summary["default"]["score"])


@pytest.mark.parametrize("origin", ["package", "notebook"])
def test_fitted_subclass_instance_resamples(fixtures, origin):
    sampler = joblib.load(fixtures / f"{origin}-subclass.pickle")
    expected_parents = sampler.parents_
    X, y = read_dataset(fixtures / "two.csv")
    sampler.fit_resample(X.to_numpy(float), y.to_numpy())
    np.testing.assert_array_equal(sampler.parents_, expected_parents)


def test_fitted_samplers_resample_as_recorded(fixtures):
    X, y = read_dataset(fixtures / "two.csv")
    for sampler, expected in joblib.load(fixtures / "samplers.joblib"):
        resampled, _ = sampler.fit_resample(X.to_numpy(float), y.to_numpy())
        np.testing.assert_allclose(resampled, expected)


def test_unfitted_search_has_its_parameters(fixtures):
    search = joblib.load(fixtures / "unfitted.pickle")
    assert vars(search) == vars(SamplerSearchCV("knn", n_trials=3))


def test_objects_nested_in_a_container_load_and_upgrade(fixtures, copy_fixture, run_command):
    path = copy_fixture(fixtures / "nested.joblib")
    original = resample_kit.load(path)
    run_command("upgrade", path)
    for container in (original, joblib.load(path)):
        assert container["array"].tolist() == [0, 1, 2]
        assert_recorded_predictions(container["pipeline"], fixtures / "mixed-auto")
        assert_recorded_predictions(container["model"], fixtures / "mixed-auto")
    assert "up to date" in run_command("upgrade", path).output


def read_report_details(directory):
    page = (directory / "report.html").read_text("utf-8")
    details = extract_details(page)
    assert "<svg" in details
    return details


def test_every_command_accepts_a_run_without_upgrade(fixtures, copy_fixture, run_command, tmp_path):
    recorded_run, output_path = fixtures / "mixed-auto", tmp_path / "output.csv"
    directory, expected = copy_fixture(recorded_run), read_recorded_outputs(recorded_run)
    run_command("predict", directory, fixtures / "mixed.new.csv", "-o", output_path)
    assert pd.read_csv(output_path)["prediction"].tolist() == expected["predictions"]
    assert_recorded_evaluation(directory, recorded_run, run_command)
    run_command("resample", fixtures / "mixed.csv", "--with", directory, "-o", output_path)
    resampled = pd.read_csv(recorded_run.with_suffix(".resampled.csv"))
    assert pd.read_csv(output_path)["label"].tolist() == resampled["label"].tolist()
    run_command("export", directory, "-o", tmp_path / "model.zip")
    exported = resample_kit.load(tmp_path / "model.zip", allow_pickle=False)
    assert_recorded_predictions(exported, recorded_run)

    for recall in (0.5, 0.9):
        run_command("decide", directory, "--recall", recall)
        assert read_report_details(directory) == read_report_details(recorded_run)
    assert resample_kit.load(directory).threshold_ == pytest.approx(expected["recall_threshold"])
    assert "Upgraded sampler.joblib, result.json." in run_command("upgrade", directory).output


def test_upgrade_changes_only_format_entries_of_the_result(fixtures, copy_fixture, run_command):
    directory = copy_fixture(fixtures / "two-rule")
    original = json.loads((directory / "result.json").read_text())
    run_command("upgrade", directory)
    assert json.loads((directory / "result.json").read_text()) == original | {
        "format_version": FORMAT_VERSION,
        "upgraded_from": 2,
        "model_bytes": (directory / "model.joblib").stat().st_size,
    }


def test_loading_without_pickle_requires_upgrade(fixtures, copy_fixture, run_command):
    directory = copy_fixture(fixtures / "mixed-linear")
    with pytest.raises(InputError, match="resample-kit upgrade"):
        resample_kit.load(directory, allow_pickle=False)
    run_command("upgrade", directory)
    model = resample_kit.load(directory, allow_pickle=False)
    assert_recorded_predictions(model, fixtures / "mixed-linear")


@pytest.mark.skipif(not CAN_RUN_STORED_CODE, reason="Fixtures contain Python 3.15's bytecode.")
def test_fixtures_cover_every_format2_name_and_every_current_tag(fixtures, monkeypatch):
    restored_names, original_restore = set(), records.restore

    def record_and_restore(name, state):
        restored_names.add(name)
        return original_restore(name, state)

    monkeypatch.setattr(records, "restore", record_and_restore)
    paths = [*fixtures.rglob("*.joblib"), *fixtures.rglob("*.pickle")]
    objects = [joblib.load(path) for path in paths]
    assert restored_names == {*CONVERSIONS, records.CODE_FACTORY_NAME}
    assert len(restored_names) == FORMAT2_NAME_COUNT

    upgraded = dump_pickle(objects)
    read_paths, original_import = set(), registry._import_path

    def record_and_import(path):
        read_paths.add(path)
        return original_import(path)

    monkeypatch.setattr(registry, "_import_path", record_and_import)
    pickle.loads(upgraded)
    path_by_tag = registry.REFERENCES | {
        record.tag: record.class_path for record in [*registry.RECORDS, *legacy_records.RECORDS]
    }
    unread_tags = {tag for tag, path in path_by_tag.items() if path not in read_paths}
    assert unread_tags == TAGS_ADDED_IN_FORMAT3


def test_unknown_record_name_is_an_input_error():
    with pytest.raises(InputError, match="no record named 'Missing'"):
        resample_kit.stored.restore("Missing", 2, {})
