import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from filelock import FileLock

import resample_kit
from resample_kit.cli import cli
from resample_kit.runs import layout, locking

TUNE_OPTIONS = ["--classifier", "logreg", "--sampler", "smote", "--trials", "3", "--jobs", "1"]
CHANGED_FILES = {"model.joblib", "result.json", "report.html"}


def run_cli(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def workspace(patients, tmp_path_factory):
    directory = tmp_path_factory.mktemp("decide")
    patients.to_csv(directory / "patients.csv", index=False)
    arguments = ["tune", directory / "patients.csv", "--out", directory / "run", *TUNE_OPTIONS]
    assert run_cli(*arguments).exit_code == 0
    return directory


@pytest.fixture
def directory(workspace, tmp_path):
    return Path(shutil.copytree(workspace / "run", tmp_path / "run"))


def test_decide_without_a_rule_lists_points_and_changes_nothing(directory):
    files_before, output = read_files(directory), run_cli("decide", directory).stdout
    assert "--metric g-mean (current)" in output
    assert "--recall 0.95" in output
    result = json.loads(run_cli("decide", directory, "--json").stdout)
    assert result == json.loads(files_before["result.json"])
    assert read_files(directory) == files_before


def test_decide_equals_tuning_with_the_rule(workspace, directory, tmp_path):
    files_before = read_files(directory)
    run_cli("decide", directory, "--miss-cost", 3)
    result = json.loads(run_cli("decide", directory, "--recall", 0.95, "--json").stdout)
    files_after = read_files(directory)
    changed_files = {name for name in files_before if files_before[name] != files_after[name]}
    assert changed_files == CHANGED_FILES
    assert result == json.loads(files_after["result.json"])
    assert result["threshold"] == joblib.load(directory / "model.joblib").threshold_
    assert result["per_class"]["ill"]["recall"] == pytest.approx(0.95, abs=0.03)
    assert b"chosen for a recall of 0.95" in files_after["report.html"]

    direct_directory = tmp_path / "direct"
    options = ["--out", direct_directory, "--recall", 0.95, *TUNE_OPTIONS]
    output = run_cli("tune", workspace / "patients.csv", *options).stdout
    assert "Of 1,000 rows" in output
    direct_result = json.loads((direct_directory / "result.json").read_text())
    assert direct_result | {"model_bytes": 0} == result | {"model_bytes": 0}


def test_threshold_counts_match_held_out_csv(directory):
    result = json.loads(run_cli("decide", directory, "--threshold", 0.3, "--json").stdout)
    rows = pd.read_csv(directory / "held_out.csv")
    is_predicted, is_ill = rows["probability_ill"] > 0.3, rows["label"] == "ill"
    expected = {
        "flagged": is_predicted,
        "right": is_predicted & is_ill,
        "missed": ~is_predicted & is_ill,
    }
    per_1000 = {name: 1000 * mask.mean() for name, mask in expected.items()}
    assert result["operating_point"]["per_1000"] == pytest.approx(per_1000)


@pytest.mark.parametrize(
    "rule", [["--recall", 90], ["--recall", 0.9, "--metric", "f1"], ["--metric", "f11"]]
)
def test_invalid_rule_changes_nothing(directory, rule):
    files_before = read_files(directory)
    assert run_cli("decide", directory, *rule).exit_code == 2
    assert read_files(directory) == files_before


def test_locked_directory_is_rejected(directory, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT", 0)
    with FileLock(directory / ".lock"):
        assert "in use" in run_cli("decide", directory, "--recall", 0.5).stderr


@pytest.mark.parametrize("successful_renames", range(4))
def test_failure_or_kill_at_any_rename_keeps_the_old_run(
    directory, monkeypatch, successful_renames
):
    files_before, killed_directory = read_files(directory), directory.with_name("snapshot")
    rename_targets = []

    def wrap_rename(rename):
        def rename_or_fail(source, target):
            rename_targets.append(target)
            if len(rename_targets) == successful_renames + 1:
                shutil.copytree(directory, killed_directory)  # the state that a kill would leave
                raise OSError("simulated I/O error")
            rename(source, target)

        return rename_or_fail

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, wrap_rename(getattr(os, name)))
        assert run_cli("decide", directory, "--recall", 0.5).exit_code == 1
    assert read_files(directory) == files_before
    old_threshold = json.loads(files_before["result.json"])["threshold"]
    assert resample_kit.load(killed_directory).threshold_ == old_threshold
    assert files_before.items() <= read_files(killed_directory).items()
    assert run_cli("decide", killed_directory, "--recall", 0.5).exit_code == 0
    assert {path.name for path in killed_directory.iterdir()} == {*files_before, "outcomes"}


def test_decide_does_not_create_a_missing_report(directory):
    (directory / "report.html").unlink()
    assert run_cli("decide", directory, "--flag-rate", 0.1).exit_code == 0
    assert not (directory / "report.html").exists()


def test_model_without_out_of_fold_predictions_accepts_only_a_threshold_or_a_cost(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "legacy/fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    directory = min(tmp_path.rglob("result.json")).parent
    (directory / "report.html").write_text("<html><body>The old page</body></html>")
    for rule in ([], ["--recall", 0.9], ["--metric", "f1"]):
        assert "Tune again" in run_cli("decide", directory, *rule).stderr
    for rule, threshold in ((["--threshold", 0.7], 0.7), (["--miss-cost", 9], 0.1)):
        assert "is not known" in run_cli("decide", directory, *rule).stdout
        assert np.isclose(joblib.load(directory / "model.joblib").threshold_, threshold)
        page = (directory / "report.html").read_text()
        assert re.search(rf"threshold {threshold}[.,]", page)
        assert page.count("The old page") == page.count("is not known") == 1


def test_report_is_rendered_from_stored_data_and_not_from_the_old_page(
    workspace, directory, tmp_path
):
    expected_directory = shutil.copytree(workspace / "run", tmp_path / "expected")
    (directory / "report.html").write_text("truncated")
    for path in (directory, expected_directory):
        assert run_cli("decide", path, "--recall", 0.5).exit_code == 0
    page = (directory / "report.html").read_text("utf-8")
    assert page == (expected_directory / "report.html").read_text("utf-8")
    assert '<section id="rows">' in page


def test_corrupt_report_data_is_reported_and_may_be_deleted(directory):
    (directory / layout.REPORT_DATA_FILE).write_text("[]")
    assert "report.json is corrupt" in run_cli("decide", directory, "--recall", 0.5).stderr
    (directory / layout.REPORT_DATA_FILE).unlink()
    assert run_cli("decide", directory, "--recall", 0.5).exit_code == 0
    assert (directory / "report.html").read_text("utf-8").count('<section id="rows">') == 1
