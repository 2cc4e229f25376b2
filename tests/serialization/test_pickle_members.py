import copy
import io
import pickle
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from resample_kit import InputError, load
from resample_kit.serialization import pickling
from resample_kit.serialization.reader import read_archive
from resample_kit.serialization.writer import write_archive

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")


class FileCreator:
    """Creates the file `path` when unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)

    def __call__(self, estimator, X, y):
        return 0.0


def replace_first_learner(model, **attributes):
    """Return a copy of `model` with a third-party learner that has `attributes`."""
    learner = DummyClassifier().fit([[0], [1]], [0, 1])
    vars(learner).update(attributes)
    changed = copy.copy(model)
    changed.ensemble = replace(model.ensemble, learners=[learner, *model.ensemble.learners[1:]])
    return changed


def replace_scoring(model, scoring):
    changed = copy.copy(model)
    changed.scoring = scoring
    return changed


@pytest.mark.parametrize("container", ["archive", "wrapper", "foreign-pickle", "list"])
def test_disallowed_pickle_is_refused_without_execution(model, tmp_path, container):
    marker_path, path = tmp_path / "marker", tmp_path / "export"
    changed = replace_first_learner(model, payload=FileCreator(marker_path))
    contents = {
        "archive": write_archive(changed, allow_pickle=True),
        "wrapper": pickle.dumps(changed),
        "foreign-pickle": pickle.dumps(FileCreator(marker_path)),
        "list": pickle.dumps((model, FileCreator(marker_path))),
    }
    path.write_bytes(contents[container])
    with pytest.raises(InputError, match="allow_pickle"):
        load(path, allow_pickle=False)
    assert not marker_path.exists()
    load(path, allow_pickle=True)
    assert marker_path.exists()


def test_pickled_npy_member_is_refused_without_execution(model, open_archive, tmp_path):
    archive = open_archive(write_archive(model, allow_pickle=False))
    np.save(buffer := io.BytesIO(), np.array([FileCreator(tmp_path / "marker")]))
    archive.members[archive.list_nodes("npy")[0]["member"]] = buffer.getvalue()
    with pytest.raises(InputError):
        read_archive(archive.to_bytes(), allow_pickle=False)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("compress", [0, "gzip", "zlib"])
def test_joblib_file_loads_without_unpickling(model, mixed_data, tmp_path, compress):
    X, _ = mixed_data
    joblib.dump(model, path := tmp_path / "model.joblib", compress=compress)
    assert np.array_equal(load(path, allow_pickle=False).predict_proba(X), model.predict_proba(X))


def test_disallowed_scorer_is_skipped_without_execution(model, mixed_data, tmp_path):
    X, y = mixed_data
    changed = replace_scoring(model, FileCreator(tmp_path / "marker"))
    restored = read_archive(write_archive(changed, allow_pickle=True), allow_pickle=False)
    assert np.array_equal(restored.predict(X), model.predict(X))
    with pytest.raises(InputError, match="allow_pickle=True"):
        restored.score(X, y)
    assert not (tmp_path / "marker").exists()


def test_scorer_from_another_python_fails_only_when_scoring(model, mixed_data, monkeypatch):
    X, y = mixed_data
    content = pickle.dumps(replace_scoring(model, lambda estimator, X, y: 0.25))
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "PYTHON_VERSION", "4.0")
        restored = pickle.loads(content)
        resaved_content = pickle.dumps(restored)
    assert np.array_equal(restored.predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match=r"Python 4\.0 cannot run"):
        restored.score(X, y)
    assert pickle.loads(resaved_content).score(X, y) == 0.25


def test_learner_code_from_another_python_is_refused(model, monkeypatch):
    content = pickle.dumps(replace_first_learner(model, function=lambda: None))
    monkeypatch.setattr(pickling, "PYTHON_VERSION", "4.0")
    with pytest.raises(InputError, match=r"Python 4\.0 cannot run"):
        pickle.loads(content)


def test_missing_module_of_pickle_member_raises_input_error(model, open_archive):
    archive = open_archive(write_archive(replace_first_learner(model), allow_pickle=True))
    archive.members[archive.list_nodes("pickle")[0]["member"]] = b"cuninstalled_module\nName\n."
    with pytest.raises(InputError, match=r"DummyClassifier.*uninstalled_module.*Install"):
        read_archive(archive.to_bytes(), allow_pickle=True)
