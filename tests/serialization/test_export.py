import copy
import os
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner

from resample_kit import InputError, ResampleKitWarning, SamplerSearchCV, load
from resample_kit.cli import cli

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")


def fit_model(classifier, X, y):
    return SamplerSearchCV(classifier, ["smote"], n_trials=2, cv=3, n_jobs=1).fit(X, y).model_


@pytest.fixture(scope="module")
def run_directory(search, tmp_path_factory):
    return search.save(tmp_path_factory.mktemp("export") / "run", report=False)


@pytest.mark.parametrize("classifier", ["auto", "logreg", "knn", "rbf-net"])
@pytest.mark.parametrize("class_fractions", [(0.8, 0.2), (0.6, 0.25, 0.15)])
def test_model_exports_without_pickle(imbalanced, tmp_path, classifier, class_fractions):
    X, y = imbalanced(200, class_fractions)
    model = fit_model(classifier, X, y)
    path = model.export(tmp_path / "model.zip")
    with zipfile.ZipFile(path) as zip_file:
        assert not [name for name in zip_file.namelist() if name.endswith(".pkl")]
    assert np.array_equal(load(path, allow_pickle=False).predict_proba(X), model.predict_proba(X))


def test_export_is_deterministic(model, tmp_path):
    first_path = model.export(tmp_path / "first.zip")
    second_path = load(first_path, allow_pickle=False).export(tmp_path / "second.zip")
    assert first_path.read_bytes() == second_path.read_bytes()


def test_model_that_needs_pickle_is_refused_with_remedy(imbalanced, tmp_path):
    with pytest.raises(InputError, match=r"SVC.*model\.joblib.*logreg"):
        fit_model("svm", *imbalanced(200)).export(tmp_path / "model.zip")
    assert not list(tmp_path.iterdir())


def test_callable_scorer_is_omitted_with_warning(model, mixed_data, tmp_path):
    X, y = mixed_data
    changed = copy.copy(model)
    changed.scoring = lambda estimator, X, y: 0.0
    with pytest.warns(ResampleKitWarning, match="omits"):
        restored = load(changed.export(tmp_path / "model.zip"), allow_pickle=False)
    assert np.array_equal(restored.predict(X), model.predict(X))
    with pytest.raises(InputError, match="not stored in this file"):
        restored.score(X, y)


@pytest.mark.parametrize(
    ("file_name", "message"),
    [("model.pkl", r"'\.zip'"), ("absent/model.zip", "does not exist"), ("a.zip", "a directory")],
)
def test_invalid_output_path_raises_input_error(model, tmp_path, file_name, message):
    (tmp_path / "a.zip").mkdir()
    with pytest.raises(InputError, match=message):
        model.export(tmp_path / file_name)


def test_failed_write_preserves_previous_export(model, tmp_path, monkeypatch):
    def raise_disk_full(file_descriptor):
        raise OSError("No space left on device")

    (path := tmp_path / "model.zip").write_bytes(b"previous")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        model.export(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"previous")


def test_command_exports_model_that_predict_accepts(run_directory, search, mixed_data, tmp_path):
    X, _ = mixed_data
    path, data_path = tmp_path / "model.zip", tmp_path / "data.parquet"
    result = CliRunner().invoke(cli, ["export", str(run_directory), "-o", str(path)])
    assert result.exit_code == 0, result.output
    assert np.array_equal(load(path, allow_pickle=False).predict_proba(X), search.predict_proba(X))
    X.to_parquet(data_path)
    arguments = ["predict", str(path), str(data_path), "-o", str(tmp_path / "predictions.csv")]
    result = CliRunner().invoke(cli, arguments)
    assert result.exit_code == 0, result.output


def test_command_does_not_overwrite_its_input(model, tmp_path):
    path = model.export(tmp_path / "model.zip")
    result = CliRunner().invoke(cli, ["export", str(path), "-o", str(path)])
    assert result.exit_code == 2
    assert "is an input" in result.stderr
