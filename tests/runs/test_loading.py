"""Loading of current runs, runs of earlier formats, and runs with unreadable files."""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.base
from click.testing import CliRunner
from imblearn.over_sampling import SMOTE
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.naive_bayes import GaussianNB

from resample_kit import InputError, ResampleKitWarning, SamplerSearchCV, load
from resample_kit.cli import cli
from resample_kit.runs import layout
from resample_kit.stored import FORMAT_VERSION
from resample_kit.utils.versions import get_installed_version

FIXTURES = Path(__file__).parents[1] / "legacy" / "fixtures"
with_each_format = pytest.mark.parametrize(
    "format_name", sorted(path.parent.name for path in FIXTURES.glob("*/run"))
)


@pytest.fixture
def apply_export(tmp_path):
    """Return a function that runs `predict` or `resample`, and returns its table and stderr."""

    def run_command(command, export_path, data_path, exit_code=0):
        output_path = tmp_path / "output.csv"
        if command == "predict":
            arguments = [command, export_path, data_path, "-o", output_path]
        else:
            arguments = [command, data_path, "--with", export_path, "-o", output_path]
        result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return None if exit_code else pd.read_csv(output_path), result.stderr

    return run_command


@pytest.fixture(scope="module")
def pickled_member_search(imbalanced):
    """A search whose model has a third-party classifier, which is stored as a pickle."""
    search = SamplerSearchCV(GaussianNB(), ["smote"], n_trials=2, cv=2, n_jobs=1)
    return search.fit(*imbalanced(120))


def edit_json(path, modify):
    content = json.loads(path.read_text())
    modify(content)
    path.write_text(json.dumps(content))


def write_unloadable_pickle(path):
    path.write_bytes(b"cmissing_module\nMissingClass\n.")


class FileCreator:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@with_each_format
def test_stored_run_reproduces_predictions(apply_export, format_name):
    directory = FIXTURES / format_name
    predictions, _ = apply_export("predict", directory / "run", directory / "input.csv")
    pd.testing.assert_frame_equal(predictions, pd.read_csv(directory / "predictions.csv"))


@with_each_format
@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_stored_run_reproduces_resampling(apply_export, tmp_path, format_name, is_rebuilt):
    directory = (FIXTURES / format_name).copy_into(tmp_path)
    if is_rebuilt:
        write_unloadable_pickle(directory / "run" / layout.SAMPLER_FILE)
    resampled, stderr = apply_export("resample", directory / "run", directory / "input.csv")
    assert ("rebuilt from result.json" in stderr) == is_rebuilt
    pd.testing.assert_frame_equal(resampled, pd.read_csv(directory / "resampled.csv"))


@pytest.mark.parametrize("sampler", ["smotecu", "none", "imblearn.over_sampling:SMOTE"])
def test_sampler_is_rebuilt_from_result(run, apply_export, sampler):
    run.tune(sampler=sampler, trials=5)
    expected, _ = apply_export("resample", run.directory, run.data_path)
    write_unloadable_pickle(sampler_path := run.directory / layout.SAMPLER_FILE)
    resampled, stderr = apply_export("resample", sampler_path, run.data_path)
    assert "rebuilt from result.json" in stderr
    pd.testing.assert_frame_equal(resampled, expected, check_exact=True)


def test_sampler_object_is_not_rebuilt_as_builtin_of_same_name(run, apply_export):
    search = SamplerSearchCV("knn", [SMOTE(k_neighbors=2)], n_trials=2, cv=3, n_jobs=1)
    search.fit(*run.read_data()).save(run.directory, report=False)
    write_unloadable_pickle(run.directory / layout.SAMPLER_FILE)
    _, stderr = apply_export("resample", run.directory, run.data_path, exit_code=2)
    assert "cannot rebuild" in stderr


@pytest.mark.parametrize("command", ["predict", "resample"])
def test_error_names_missing_plugin(finished_run, apply_export, command):
    def add_plugin(result):
        result["sampler"]["package"] = "absent-plugin"
        result["versions"]["absent-plugin"] = "1.0"

    edit_json(finished_run.directory / layout.RESULT_FILE, add_plugin)
    for name in (layout.SAMPLER_FILE, layout.MODEL_FILE):
        write_unloadable_pickle(finished_run.directory / name)
    _, stderr = apply_export(command, finished_run.directory, finished_run.data_path, exit_code=2)
    assert "absent-plugin" in stderr
    assert "not installed" in stderr


def test_newer_format_is_refused_by_every_command(finished_run, apply_export):
    directory, newer_version = finished_run.directory, FORMAT_VERSION + 1
    edit_json(
        directory / layout.RESULT_FILE, lambda result: result.update(format_version=newer_version)
    )
    expected = f"is in format {newer_version}, from a newer resample-kit"
    for command in ("predict", "resample"):
        _, stderr = apply_export(command, directory, finished_run.data_path, exit_code=2)
        assert expected in stderr
    assert expected in finished_run.tune(exit_code=2)


def test_changed_versions_are_reported_on_use_and_refused_on_resume(finished_run, apply_export):
    directory, data_path = finished_run.directory, finished_run.data_path
    for name in (layout.RESULT_FILE, layout.SETUP_FILE):
        edit_json(directory / name, lambda content: content["versions"].update(numpy="1.0"))
    expected = f"numpy 1.0 (here: {get_installed_version('numpy')})"
    _, stderr = apply_export("predict", directory, data_path)
    assert expected in stderr
    assert expected in finished_run.tune(exit_code=2)
    write_unloadable_pickle(directory / layout.MODEL_FILE)
    _, stderr = apply_export("predict", directory, data_path, exit_code=2)
    assert expected in stderr


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": "one"}'])
def test_corrupt_result_is_an_input_error(finished_run, apply_export, content):
    (finished_run.directory / layout.RESULT_FILE).write_text(content)
    _, stderr = apply_export("predict", finished_run.directory, finished_run.data_path, exit_code=2)
    assert "is corrupt" in stderr


@pytest.mark.parametrize("compress", [0, "zlib", "gzip", "bz2", "xz", "lzma"])
@pytest.mark.parametrize("allow_pickle", [True, False])
def test_load_reads_every_joblib_compression(reference_run, tmp_path, compress, allow_pickle):
    X, model = pd.read_csv(reference_run.data_path), load(reference_run.directory)
    joblib.dump(model, tmp_path / "copy", compress=compress)
    loaded = load(tmp_path / "copy", allow_pickle=allow_pickle)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_load_warns_of_changed_versions(finished_run):
    path = finished_run.directory / layout.RESULT_FILE
    edit_json(path, lambda result: result["versions"].update(numpy="1.0"))
    with pytest.warns(ResampleKitWarning, match="numpy 1.0"):
        load(finished_run.directory / layout.MODEL_FILE)


def test_missing_path_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="no run directory or export"):
        load(tmp_path / "absent")


def test_model_without_result_passes_on_version_warning(
    pickled_member_search, imbalanced, apply_export, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "0.99")
        joblib.dump(pickled_member_search.model_, path := tmp_path / layout.MODEL_FILE)
    with pytest.warns(InconsistentVersionWarning, match="0.99"):
        load(path)
    pd.DataFrame(imbalanced(120)[0]).to_csv(data_path := tmp_path / "input.csv", index=False)
    _, stderr = apply_export("predict", path, data_path)
    assert "from version 0.99" in stderr


@pytest.mark.parametrize("name", [layout.MODEL_FILE, "copy.joblib"])
def test_load_does_not_touch_unrelated_rollback_directory(reference_run, tmp_path, name):
    path = (reference_run.directory / layout.MODEL_FILE).copy(tmp_path / name)
    (tmp_path / "notes.txt").write_text("current")
    (tmp_path / ".rollback").mkdir()
    (tmp_path / ".rollback" / "notes.txt").write_text("backup")
    original_paths = set(tmp_path.rglob("*"))
    load(path)
    assert set(tmp_path.rglob("*")) == original_paths
    assert (tmp_path / "notes.txt").read_text() == "current"


@pytest.mark.parametrize("allow_pickle", [True, False])
def test_load_reads_exported_archive(reference_run, tmp_path, allow_pickle):
    X, model = pd.read_csv(reference_run.data_path), load(reference_run.directory)
    model.export(path := tmp_path / "model.zip")
    loaded = load(path, allow_pickle=allow_pickle)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError):
        load(path, allow_pickle=allow_pickle)


@pytest.mark.parametrize("name", [layout.MODEL_FILE, layout.SAMPLER_FILE, "model.zip"])
def test_disallowed_pickle_is_neither_executed_nor_rebuilt(finished_run, tmp_path, name):
    marker_path = tmp_path / "executed"
    (finished_run.directory / name).write_bytes(pickle.dumps(FileCreator(marker_path)))
    with pytest.raises(InputError, match="allow_pickle is False"):
        load(finished_run.directory / name, allow_pickle=False)
    assert not marker_path.exists()


def test_model_with_pickled_member_requires_allow_pickle(pickled_member_search, tmp_path):
    directory = pickled_member_search.save(tmp_path / "run", report=False)
    with pytest.raises(InputError, match="allow_pickle"):
        load(directory, allow_pickle=False)
