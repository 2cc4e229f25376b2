"""The export files of a run change together, and recovery modifies no other file."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from resample_kit import InputError, load
from resample_kit.runs import layout
from resample_kit.runs.transaction import MANIFEST_PATH, roll_back_transaction, write_run_files

OLD_FILES = {"model.joblib": b"old", "trials.csv": b"same", "report.html": b"deleted"}
NEW_CONTENTS = {
    "model.joblib": b"new",
    "trials.csv": b"same",
    "held_out.csv": b"created",
    "report.html": None,
    "result.json": b"created",
}


def read_tree(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_export_files(directory):
    return {
        name: data for name, data in read_tree(directory).items() if name in layout.EXPORT_FILES
    }


def patch_replace(monkeypatch, name, callback):
    """Call `callback` before `os.replace` overwrites or creates a file called `name`."""
    original_replace = os.replace

    def replace_file(source, target):
        if Path(target).name == name:
            callback()
        original_replace(source, target)

    monkeypatch.setattr(os, "replace", replace_file)


@pytest.fixture
def directory(tmp_path):
    (directory := tmp_path / "run").mkdir()
    for name, content in OLD_FILES.items():
        (directory / name).write_bytes(content)
    return directory


@pytest.fixture
def killed_directory(directory, tmp_path, monkeypatch):
    """A snapshot of `directory` just before the last rename of a transaction."""
    snapshot = tmp_path / "snapshot"
    with monkeypatch.context() as patch:
        patch_replace(patch, "result.json", lambda: shutil.copytree(directory, snapshot))
        write_run_files(directory, NEW_CONTENTS)
    return snapshot


def test_transaction_replaces_creates_and_deletes_files(directory):
    write_run_files(directory, NEW_CONTENTS)
    assert read_tree(directory) == {name: data for name, data in NEW_CONTENTS.items() if data}


def test_rollback_restores_replaced_created_and_deleted_files(killed_directory):
    assert (killed_directory / "model.joblib").read_bytes() == b"new"
    roll_back_transaction(killed_directory)
    assert read_tree(killed_directory) == OLD_FILES


@pytest.mark.parametrize("name", ["model.joblib", "report.html"])
def test_interrupted_rollback_can_be_repeated(killed_directory, monkeypatch, name):
    def raise_interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch_replace(patch, name, raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            roll_back_transaction(killed_directory)
    roll_back_transaction(killed_directory)
    assert read_tree(killed_directory) == OLD_FILES


def test_rollback_keeps_a_file_that_was_replaced_since(killed_directory):
    (killed_directory / "model.joblib").write_bytes(b"edited")
    roll_back_transaction(killed_directory)
    assert read_tree(killed_directory) == OLD_FILES | {"model.joblib": b"edited"}


def test_rollback_ignores_manifest_entries_for_other_files(killed_directory):
    manifest = json.loads((killed_directory / MANIFEST_PATH).read_text())
    manifest["notes.txt"] = manifest["held_out.csv"]
    (killed_directory / MANIFEST_PATH).write_text(json.dumps(manifest))
    (killed_directory / "notes.txt").write_bytes(b"created")
    roll_back_transaction(killed_directory)
    assert read_tree(killed_directory) == OLD_FILES | {"notes.txt": b"created"}


def test_corrupt_manifest_is_reported(killed_directory):
    (killed_directory / MANIFEST_PATH).write_text("[")
    with pytest.raises(InputError, match=r"manifest\.json is corrupt"):
        roll_back_transaction(killed_directory)


@pytest.mark.parametrize("name", ["sampler.joblib", "trials.csv", "result.json"])
def test_overwrite_changes_no_export_if_one_cannot_be_replaced(finished_run, monkeypatch, name):
    def raise_permission_error():
        raise PermissionError("The file is open in another program")

    files_before = read_export_files(finished_run.directory)
    patch_replace(monkeypatch, name, raise_permission_error)
    output = finished_run.tune("--overwrite", seed=1, trials=6, report=True, exit_code=1)
    assert "open in another program" in output
    assert read_export_files(finished_run.directory) == files_before
    assert [path.name for path in finished_run.directory.glob(".*")] in ([], [layout.LOCK_FILE])


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals")
def test_load_rolls_back_a_killed_overwrite(finished_run, reference_run):
    fault = "kill replace trials.csv 1"
    exit_code, _ = finished_run.launch("--overwrite", fault=fault, seed=1, trials=6)
    assert exit_code == -signal.SIGKILL
    load(finished_run.directory)
    assert read_export_files(finished_run.directory) == read_export_files(reference_run.directory)


@pytest.mark.parametrize("names", [["notes.txt"], ["model.joblib", "result.json"]])
def test_unrelated_rollback_directory_is_not_modified(finished_run, names):
    directory = finished_run.directory
    (directory / "notes.txt").write_text("current")
    (directory / ".rollback").mkdir()
    for name in names:
        (directory / ".rollback" / name).write_text("unrelated")
    files_before = read_tree(directory)
    for path in (directory, directory / "model.joblib", directory / "sampler.joblib"):
        load(path)
    assert read_tree(directory) == files_before
    finished_run.tune()
    assert read_tree(directory / ".rollback") == dict.fromkeys(names, b"unrelated")
    assert (directory / "notes.txt").read_text() == "current"
