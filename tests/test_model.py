import time
import warnings
from copy import copy

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import resample_kit
from resample_kit import InputError, ResampleKitWarning, SamplerSearchCV
from resample_kit.ensemble import ensemble


class StatefulClassifier(LogisticRegression):
    """Not thread-safe: it stores its scores in an attribute while it predicts."""

    def decision_function(self, X):
        self.scores_ = super().decision_function(X)
        time.sleep(0.001)
        return self.scores_


def fit_search(estimator, X, y):
    with warnings.catch_warnings(action="ignore"):
        return SamplerSearchCV(estimator, ["random-under"], n_trials=2, n_jobs=1).fit(X, y)


@pytest.fixture(scope="module")
def model(imbalanced):
    return fit_search("auto", *imbalanced()).model_


@pytest.mark.parametrize("estimator", ["auto", StatefulClassifier()], ids=["auto", "stateful"])
def test_probabilities_do_not_depend_on_thread_count(estimator, imbalanced, monkeypatch):
    model, (X, _) = fit_search(estimator, *imbalanced()).model_, imbalanced(4000)
    monkeypatch.setattr(ensemble, "MAX_BATCH_CELLS", 3200)
    with threadpool_limits(1):
        expected = model.predict_proba(X)
    with threadpool_limits(2):
        np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_warning_is_attributed_to_caller(patients):
    X = patients.drop(columns="outcome")
    search = fit_search("logreg", X, patients["outcome"])
    model, row = search.model_, X.iloc[0].to_dict() | {"ward": "annex"}
    for method in (search.predict, model.predict_proba, model.reasons, model.evaluate):
        with pytest.warns(ResampleKitWarning, match="annex") as records:
            method(row)
        assert [record.filename for record in records] == [__file__]


def test_score_rejects_arguments_of_different_lengths(model, imbalanced):
    X, y = imbalanced()
    with pytest.raises(InputError, match=r"got 300 in X, 298 in y\."):
        model.score(X, y[2:])
    with pytest.raises(InputError, match="300 in y, 5 in sample_weight"):
        model.score(X, y, sample_weight=np.ones(5))


def test_scorer_is_called_only_for_scoring(model, imbalanced):
    def raise_unavailable(estimator, X, y):
        raise InputError("The scorer is unavailable.")

    (X, y), modified = imbalanced(), copy(model)
    modified.scoring = raise_unavailable
    np.testing.assert_array_equal(modified.predict(X), model.predict(X))
    assert modified.reasons(X[:3]).equals(model.reasons(X[:3]))
    assert modified.evaluate(X).verdict == model.evaluate(X).verdict
    assert modified.operating_point().rule == {"metric": "raise_unavailable"}
    assert modified.with_rule(recall=0.9).threshold_ == model.with_rule(recall=0.9).threshold_
    with pytest.raises(InputError, match=r"^The scorer is unavailable\.$"):
        modified.score(X, y)


def test_export_loads_without_pickle(model, imbalanced, tmp_path):
    X, y = imbalanced()
    path = model.export(str(tmp_path / "model.zip"))
    assert path == tmp_path / "model.zip"
    loaded = resample_kit.load(path, allow_pickle=False)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.operating_point() == model.operating_point()
    assert loaded.evaluate(X, y).to_dict() == model.evaluate(X, y).to_dict()
