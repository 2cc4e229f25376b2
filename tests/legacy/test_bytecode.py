"""Exports of formats 1 and 2 whose notebook code was compiled by another Python version."""

import gzip
import json

import cloudpickle
import joblib
import pytest

import resample_kit
from resample_kit import InputError, read_table
from resample_kit.serialization import pickling

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The bytecode of `lambda x: x` in Python 3.11, 3.13 and 3.14.
EARLIER_BYTECODE = [[151, 0, 124, 0, 83, 0], [149, 0, 85, 0, 36, 0], [128, 0, 86, 0, 35, 0]]
VERSION_ERROR = r"compiled by Python 3\.15, which Python 3\.99 cannot run"


@pytest.fixture
def fixtures(format2_directory, monkeypatch):
    """The format-2 fixtures, under a simulated later Python version."""
    monkeypatch.setattr(pickling, "PYTHON_VERSION", "3.99")
    return format2_directory


@pytest.mark.parametrize("load", [resample_kit.load, joblib.load])
@pytest.mark.parametrize("name", ["two-notebook-scorer/model.joblib", "two-notebook-scorer.pickle"])
def test_model_with_unusable_scorer_predicts_but_does_not_score(fixtures, load, name):
    model, X = load(fixtures / name), read_table(fixtures / "two.new.csv")
    y = X.pop("label")
    expected = json.loads((fixtures / "two-notebook-scorer.json").read_text())["predictions"]
    assert model.predict(X).tolist() == expected
    with pytest.raises(InputError, match=VERSION_ERROR):
        model.score(X, y)


@pytest.mark.parametrize("load", [resample_kit.load, joblib.load])
@pytest.mark.parametrize("name", ["two-notebook-spec.pickle", "two-notebook-spec/sampler.joblib"])
def test_other_unusable_code_is_refused(fixtures, copy_fixture, load, name):
    with pytest.raises(InputError, match=VERSION_ERROR):
        load(copy_fixture(fixtures / name))


def test_upgrade_does_not_discard_unusable_scorer(fixtures, copy_fixture, run_command, read_files):
    directory = copy_fixture(fixtures / "two-notebook-scorer")
    original_files = read_files(directory)
    assert "would discard" in run_command("upgrade", directory, exit_code=2).output
    assert read_files(directory) == original_files


@pytest.mark.parametrize("bytecode", EARLIER_BYTECODE)
def test_format1_code_of_earlier_python_is_refused(bytecode, tmp_path):
    def return_argument(x):
        return x

    # The module name marks the pickle as format 1.
    content = cloudpickle.dumps(("resample_kit.model", return_argument), protocol=3)
    (path := tmp_path / "export.joblib").write_bytes(gzip.compress(content))
    _, function = resample_kit.load(path)
    assert function(7) == 7

    current_bytecode = return_argument.__code__.co_code
    padded_bytecode = bytes(bytecode).ljust(len(current_bytecode), b"\x09")
    path.write_bytes(content.replace(current_bytecode, padded_bytecode))
    with pytest.raises(InputError, match=r"compiled by Python 3\.14 or earlier"):
        resample_kit.load(path)
