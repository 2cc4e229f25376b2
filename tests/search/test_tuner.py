import numpy as np
import pytest
from click.testing import CliRunner
from imblearn.over_sampling import RandomOverSampler
from sklearn import config_context, get_config
from sklearn.linear_model import LogisticRegression

from resample_kit import InputError, SamplerSearchCV
from resample_kit.cli import cli
from resample_kit.executors import resources

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

ROW_COUNT = 400


class DropFirstSampler:
    def fit_resample(self, X, y):
        return X[1:], y[1:]


@pytest.mark.parametrize("can_fork", sorted({resources.CAN_FORK, False}))
def test_sklearn_config_reaches_workers(imbalanced, monkeypatch, can_fork):
    class ConfigReadingSampler:
        def fit_resample(self, X, y):
            seed = get_config()["working_memory"]
            return RandomOverSampler(random_state=seed).fit_resample(X, y)

    def fit_search(n_jobs):
        search = SamplerSearchCV("logreg", [ConfigReadingSampler], n_trials=2, n_jobs=n_jobs)
        return search.fit(X, y).trials_["score"].tolist(), search.predict_proba(X).tolist()

    monkeypatch.setattr(resources, "CAN_FORK", can_fork)
    monkeypatch.setattr(resources, "MIN_CELLS_FOR_SPAWN", 0)
    X, y = imbalanced(class_sep=0.5)
    with config_context(working_memory=7):
        expected = fit_search(n_jobs=1)
        assert fit_search(n_jobs=2) == expected
    assert fit_search(n_jobs=1) != expected


def test_member_that_fails_in_final_fit_is_reported_and_excluded_from_estimate():
    class DenoisingSampler:
        """Replaces the labels with noise-free ones, and fails on `max_rows` or more rows."""

        max_rows = ROW_COUNT

        def fit_resample(self, X, y):
            if len(y) >= self.max_rows:
                raise RuntimeError("too many rows")
            return X, (np.abs(X[:, 0]) > 1).astype(int)

    def fit_search():
        return SamplerSearchCV("knn", [DenoisingSampler], n_trials=2, n_jobs=1).fit(X, y)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 2))
    y = rng.random(ROW_COUNT) < np.where(np.abs(X[:, 0]) > 1, 0.5, 0.05)
    failed = fit_search()
    DenoisingSampler.max_rows = ROW_COUNT + 1
    succeeded = fit_search()

    assert succeeded.result_["gain"]["used"]
    assert [member["sampler"] for member in failed.result_["model"]] == ["none"]
    [notice] = [notice for notice in failed.result_["notices"] if "final fit" in notice]
    assert "DenoisingSampler: RuntimeError: too many rows" in notice
    gain = succeeded.result_["gain"]["estimate"]
    assert failed.estimate_.estimate == pytest.approx(succeeded.estimate_.estimate - gain, abs=0.02)
    assert gain > 0.04


def test_final_fit_failure_of_all_members_is_reported(imbalanced):
    class RowLimitedClassifier(LogisticRegression):
        def fit(self, X, y):
            if len(y) > 0.9 * ROW_COUNT:
                raise RuntimeError("too many rows")
            return super().fit(X, y)

    search = SamplerSearchCV(RowLimitedClassifier(), [DropFirstSampler], n_trials=2, n_jobs=1)
    with pytest.raises(InputError, match=r"(?s)No model could be fitted on all rows.*too many"):
        search.fit(*imbalanced(ROW_COUNT))


def test_tune_classifier_under_auto_is_rejected(imbalanced):
    with pytest.raises(InputError, match=r'tune_classifier=True requires .* estimator="svm"'):
        SamplerSearchCV(tune_classifier=True).fit(*imbalanced())


def test_tune_classifier_option_under_auto_is_rejected(patients, tmp_path):
    patients.to_csv(data_path := tmp_path / "patients.csv", index=False)
    arguments = ["tune", str(data_path), "--tune-classifier", "--out", str(tmp_path / "run")]
    result = CliRunner().invoke(cli, arguments)
    assert result.exit_code == 2
    assert "--classifier svm" in " ".join(result.output.split())
