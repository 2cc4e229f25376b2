"""Code that is stored by value runs only on the Python version that compiled it."""

import joblib
import numpy as np
import pytest
from sklearn.metrics import accuracy_score, make_scorer

import resample_kit
from resample_kit import InputError, SamplerSearchCV
from resample_kit.runs.exports import serialize_export
from resample_kit.serialization import pickling

with_each_loader = pytest.mark.parametrize("load", [resample_kit.load, joblib.load])


@with_each_loader
def test_export_with_code_is_refused_by_another_python(load, tmp_path, monkeypatch):
    path = tmp_path / "export.joblib"
    path.write_bytes(serialize_export(lambda values: [2 * value for value in values]))
    assert load(path)([1, 2]) == [2, 4]
    python_version = pickling.PYTHON_VERSION
    monkeypatch.setattr(pickling, "PYTHON_VERSION", "3.99")
    with pytest.raises(InputError, match=f"compiled by Python {python_version}, which Python 3.99"):
        load(path)


def test_export_without_code_loads_on_any_python(tmp_path, monkeypatch):
    (path := tmp_path / "export.joblib").write_bytes(serialize_export(resample_kit.GISMOTE(k1=3)))
    monkeypatch.setattr(pickling, "PYTHON_VERSION", "3.99")
    assert resample_kit.load(path).k1 == 3


@with_each_loader
@pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")
def test_model_with_notebook_scorer_predicts_on_another_python(
    load, imbalanced, tmp_path, monkeypatch
):
    X, y = imbalanced(120)
    scorer = make_scorer(lambda y_true, y_pred: accuracy_score(y_true, y_pred))
    search = SamplerSearchCV("logreg", ["smote"], scorer, n_trials=2, cv=2, n_jobs=1).fit(X, y)
    directory = search.save(tmp_path / "run", report=False)
    monkeypatch.setattr(pickling, "PYTHON_VERSION", "3.99")
    model = load(directory / "model.joblib")
    np.testing.assert_array_equal(model.predict(X), search.predict(X))
    with pytest.raises(InputError, match=r"which Python 3\.99 cannot run"):
        model.score(X, y)
