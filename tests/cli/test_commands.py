import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from click.testing import CliRunner, Result

from resample_kit.cli import cli

FAST_OPTIONS = ["--classifier", "logreg", "--trials", "12", "--jobs", "1", "--no-report"]


class TunedRun(NamedTuple):
    data_path: Path
    run_directory: Path
    result: Result


def run_cli(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def tuned_run(patients, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tuned")
    data_path, run_directory = directory / "patients.csv", directory / "run"
    patients.to_csv(data_path, index=False)
    result = run_cli(
        "tune", data_path, "--out", run_directory, "--sampler", "gi-smote", *FAST_OPTIONS
    )
    assert result.exit_code == 0
    return TunedRun(data_path, run_directory, result)


def test_tune_summary_fits_one_screen_and_has_runnable_python(tuned_run, patients):
    stdout = tuned_run.result.stdout
    for expected in ("240 rows", "patient_id", "sigma1=", "95% interval", "Resampling "):
        assert expected in stdout
    assert len(stdout.splitlines()) < 40
    assert "Searching samplers" in tuned_run.result.stderr

    namespace = {"X": patients.drop(columns="outcome"), "y": patients["outcome"]}
    exec(stdout[stdout.index("import joblib") :].replace("\n  ", "\n"), namespace)
    assert len(namespace["X_resampled"]) > len(patients)


def test_json_prints_only_the_result_and_default_directory_follows_the_fingerprint(
    tuned_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    stdout = run_cli("tune", tuned_run.data_path, *FAST_OPTIONS, "--json").stdout
    [run_directory] = tmp_path.glob("runs/patients-*")
    assert json.loads(stdout) == json.loads((run_directory / "result.json").read_text())
    run_cli("tune", tuned_run.data_path, *FAST_OPTIONS, "--trials", "13")
    assert len(pd.read_csv(run_directory / "trials.csv")) == 13
    run_cli("tune", tuned_run.data_path, *FAST_OPTIONS, "--seed", "1")
    assert len(list(tmp_path.glob("runs/*"))) == 2


def test_predict_accepts_reordered_columns_unseen_categories_and_missing_values(
    tuned_run, patients, tmp_path
):
    data_path, run_directory, _ = tuned_run
    run_cli("predict", run_directory, data_path, "-o", tmp_path / "expected.csv")
    expected = pd.read_csv(tmp_path / "expected.csv")
    assert list(expected) == ["prediction", "probability_ill", "probability_well", "patient_id"]
    assert (expected["prediction"] == patients["outcome"]).mean() > 0.75

    X_new = patients.drop(columns="outcome").iloc[:, ::-1].astype({"age": "Int64"})
    X_new.loc[0, ["ward", "age"]] = "annex", pd.NA
    X_new.loc[1, "ward"] = "None"
    X_new.to_csv(tmp_path / "new.csv", index=False)
    result = run_cli("predict", run_directory, tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    missing_note, category_note = sorted(
        result.stderr.splitlines(), key=lambda note: "ward" in note
    )
    assert "'age'" in missing_note  # it had no missing value in training
    assert "'ward' has 2 " in category_note
    assert "'annex'" in category_note
    actual = pd.read_csv(tmp_path / "out.csv")
    assert actual.notna().all(axis=None)
    pd.testing.assert_frame_equal(actual[2:], expected[2:])

    X_new.drop(columns="marker").to_csv(tmp_path / "new.csv", index=False)
    result = run_cli("predict", run_directory, tmp_path / "new.csv", "-o", tmp_path / "none.csv")
    assert result.exit_code == 2
    assert "lack the column 'marker'" in result.stderr
    assert not (tmp_path / "none.csv").exists()


@pytest.mark.parametrize("source_template", ["{run}", "{run}/sampler.joblib", "gi-smote"])
def test_resample_keeps_real_rows_and_records_lineage(
    tuned_run, patients, tmp_path, source_template
):
    data_path, run_directory, _ = tuned_run
    source = source_template.format(run=run_directory)
    run_cli("resample", data_path, "--with", source, "-o", tmp_path / "out.csv", "--lineage")
    resampled = pd.read_csv(tmp_path / "out.csv")
    pd.testing.assert_frame_equal(resampled.iloc[:240, :7], pd.read_csv(data_path))
    synthetic = resampled[resampled["is_new"]]
    assert len(synthetic) == len(resampled) - 240 > 0
    assert synthetic["patient_id"].isna().all()
    first_ages, second_ages = (
        patients["age"].to_numpy()[synthetic[column].astype(int)]
        for column in ("parent_1", "parent_2")
    )
    assert ((synthetic["age"] - first_ages) * (synthetic["age"] - second_ages) <= 0).all()


def test_resample_failure_names_the_misspelled_label(patients, tmp_path):
    table = patients.copy()
    table.loc[0, "outcome"] = "ill."
    table.to_csv(data_path := tmp_path / "misspelled.csv", index=False)
    result = run_cli("resample", data_path, "--with", "smote", "-o", tmp_path / "out.csv")
    assert result.exit_code == 2
    assert "'ill.', has 1 row" in result.stderr
    assert not (tmp_path / "out.csv").exists()


def test_commands_do_not_overwrite_their_input(tuned_run):
    data_path, run_directory, _ = tuned_run
    original_content = data_path.read_bytes()
    for arguments in (
        ["resample", data_path, "--with", "smote", "-o", data_path],
        ["predict", run_directory, data_path, "-o", data_path],
        ["predict", run_directory, data_path, "-o", run_directory / "trials.csv"],
    ):
        assert run_cli(*arguments).exit_code == 2
    assert data_path.read_bytes() == original_content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "marker"], "Candidates: 'outcome'"),
        (["--target", "outcom"], "Did you mean 'outcome'"),
        (["--sampler", "gismote"], "Did you mean 'gi-smote'"),
        (["--classifier", "lgreg"], "Did you mean 'logreg'"),
        (["--metric", "f11"], "Did you mean 'f1'"),
        (["--time", "ward"], "needs a date or a number"),
    ],
)
def test_invalid_argument_prints_one_line_and_exits_with_status_2(
    tuned_run, tmp_path, arguments, message
):
    result = run_cli("tune", tuned_run.data_path, "--out", tmp_path / "run", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_markup_and_control_characters_in_data_are_printed_literally(patients, tmp_path):
    table = patients.rename(columns={"age": "[red]age\x1b[2J"}).replace({"ill": "[/bold]:bomb:"})
    table.to_csv(data_path := tmp_path / "markup.csv", index=False)
    stdout = run_cli("tune", data_path, "--out", tmp_path / "run", *FAST_OPTIONS).stdout
    assert r"[red]age\x1b[2J" in stdout
    assert "[/bold]:bomb:" in stdout


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "resample_kit", "tune", "--help"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " click\n" in import_log
    assert not [name for name in ("numpy", "pandas", "sklearn", "optuna") if name in import_log]


def test_spreadsheet_serial_numbers_are_parsed_as_dates(patients, tmp_path):
    run_directory, serials_path = tmp_path / "run", tmp_path / "serials.csv"
    serials = 45_000 + pd.RangeIndex(len(patients)) * 7 % 400
    dates = pd.Timestamp("1899-12-30") + pd.to_timedelta(serials, "D")
    for name, values in {"serials": serials, "dates": dates}.items():
        table = patients.copy()
        table.insert(0, "order_date", values)
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    result = run_cli(
        "tune", serials_path, "--out", run_directory, "--sampler", "smote", *FAST_OPTIONS
    )
    assert "spreadsheet's serial dates" in result.stdout
    assert result.stderr.endswith("\n")

    for name in ("serials", "dates"):
        run_cli("predict", run_directory, tmp_path / f"{name}.csv", "-o", tmp_path / f"{name}.tsv")
    assert (tmp_path / "serials.tsv").read_text() == (tmp_path / "dates.tsv").read_text()
    run_cli("resample", serials_path, "--with", run_directory, "-o", tmp_path / "resampled.csv")
    resampled_serials = pd.read_csv(tmp_path / "resampled.csv")["order_date"]
    assert len(resampled_serials) > len(patients)
    assert resampled_serials.isin(range(45_000, 45_400)).all()
