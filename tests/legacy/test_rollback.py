"""Loading rolls back a killed format-2 `decide`, and ignores any other `.rollback` directory."""

import json

import pytest

import resample_kit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def directory(format2_directory, copy_fixture):
    """A run with the backups that `decide` made before it wrote any file."""
    directory = copy_fixture(format2_directory / "two-rule")
    (directory / ".lock").touch()
    (directory / ".rollback").mkdir()
    for name in ("model.joblib", "report.html", "result.json"):
        (directory / name).copy_into(directory / ".rollback")
    return directory


def test_killed_decide_is_rolled_back(directory, format2_directory, read_files):
    original_files = read_files(directory)
    (format2_directory / "two-logreg/model.joblib").copy(directory / "model.joblib")
    (directory / ".draft-123-report.html").touch()
    model = resample_kit.load(directory)
    assert model.threshold_ == json.loads(original_files["result.json"])["threshold"]
    assert read_files(directory) == original_files
    assert [path.name for path in directory.glob(".*")] == [".lock"]


@pytest.mark.parametrize("difference", ["another run", "another file", "no result", "no lock"])
def test_unrelated_backups_are_not_restored(directory, format2_directory, read_files, difference):
    backup_directory = directory / ".rollback"
    (backup_directory / "report.html").write_text("unrelated")
    match difference:
        case "another run":
            (format2_directory / "two-knn/result.json").copy(backup_directory / "result.json")
        case "another file":
            (backup_directory / "notes.txt").write_text("unrelated")
        case "no result":
            (backup_directory / "result.json").unlink()
        case "no lock":
            (directory / ".lock").unlink()
    expected = read_files(directory), read_files(backup_directory)
    resample_kit.load(directory)
    assert (read_files(directory), read_files(backup_directory)) == expected
