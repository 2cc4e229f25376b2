import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from resample_kit import InputError, load
from resample_kit.cli import cli
from resample_kit.io import reading

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

PROBABILITY_COLUMNS = ["probability_ill", "probability_well"]
FAST_OPTIONS = ["--classifier", "logreg", "--sampler", "random-under", "--trials", 2, "--jobs", 1]


def run_cli(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def read_strings(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def directory(patients, tmp_path_factory):
    """A directory with train.csv, a run tuned on it, and new.csv, in which `marker` is noise."""
    directory = tmp_path_factory.mktemp("predict")
    clinics = [f"C{index % 6}" for index in range(len(patients))]
    patients.assign(clinic_id=clinics).to_csv(data_path := directory / "train.csv", index=False)
    result = run_cli(
        "tune", data_path, "--target", "outcome", "--out", directory / "run", *FAST_OPTIONS
    )
    assert result.exit_code == 0
    table = pd.concat([read_strings(data_path)] * 5, ignore_index=True)
    table["patient_id"] = [f"{index:06}" for index in range(len(table))]
    table["marker"] = np.random.default_rng(0).normal(size=len(table)).round(3)
    table.loc[::100, "ward"] = [f"annex {index}" for index in range(12)]
    table.assign(phone="+44 20", prediction="1.50").to_csv(directory / "new.csv", index=False)
    return directory


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 15_000)


def run_predict(directory, *options):
    """Return the predictions for new.csv, as strings, and the lines of stderr."""
    output_path = directory / "predictions.csv"
    result = run_cli(
        "predict", directory / "run", directory / "new.csv", "-o", output_path, *options
    )
    assert result.exit_code == 0
    return read_strings(output_path), result.stderr.splitlines()


def test_output_has_predictions_then_ids_then_kept_columns_then_reasons(directory, small_batches):
    output, notes = run_predict(
        directory, "--keep", "phone", "--keep", "prediction", "--reasons", 2
    )
    copied_columns = ["patient_id", "clinic_id", "phone", "input_prediction"]
    reason_columns = ["reason_1", "reason_2"]
    assert list(output) == ["prediction", *PROBABILITY_COLUMNS, *copied_columns, *reason_columns]
    table, model = read_strings(directory / "new.csv"), load(directory / "run")
    assert output["patient_id"].equals(table["patient_id"])
    assert set(output["input_prediction"]) == {"1.50"}
    np.testing.assert_allclose(
        output[PROBABILITY_COLUMNS].astype(float), model.predict_proba(table), rtol=1e-5
    )
    for reason, row in zip(output["reason_1"], table.to_dict("records"), strict=True):
        column, _, _ = reason.partition(" = ")
        assert reason.startswith(f"{column} = {row[column]} (")
    assert len([note for note in notes if "'ward'" in note]) == 1


@pytest.mark.parametrize("top_count", [25, 5000])
def test_top_rows_match_the_sorted_full_output(directory, small_batches, top_count):
    all_rows, _ = run_predict(directory)
    top_rows, _ = run_predict(directory, "--top", top_count, "--reasons", 1)
    order = np.argsort(-all_rows["probability_ill"].astype(float), kind="stable")
    expected = all_rows.iloc[order][:top_count].reset_index(drop=True)
    pd.testing.assert_frame_equal(top_rows[list(all_rows)], expected)
    assert not top_rows["reason_1"].str.contains("well").any()


def test_top_rows_without_id_column_have_their_row_index(directory, small_batches):
    data_path, run_directory = directory / "no-id.csv", directory / "no-id"
    read_strings(directory / "train.csv").drop(columns="clinic_id").to_csv(data_path, index=False)
    run_cli("tune", data_path, "--out", run_directory, "--no-report", *FAST_OPTIONS)
    table = read_strings(directory / "new.csv").drop(columns="patient_id")
    table.to_csv(data_path, index=False)
    run_cli("predict", run_directory, data_path, "-o", directory / "top.parquet", "--top", 9)
    probabilities = load(run_directory).predict_proba(table)[:, 0]
    expected_indices = np.argsort(-probabilities)[:9].tolist()
    assert pd.read_parquet(directory / "top.parquet")["row"].tolist() == expected_indices


def test_unknown_column_is_rejected_without_output(directory):
    data_path, output_path = directory / "new.csv", directory / "none.csv"
    result = run_cli("predict", directory / "run", data_path, "-o", output_path, "--keep", "phon")
    assert (result.exit_code, output_path.exists()) == (2, False)
    assert "'phone'" in result.stderr
    assert run_cli("evaluate", directory / "run", data_path, "--by", "phon").exit_code == 2


def test_evaluate_command_matches_python_api(directory, small_batches):
    run_directory, data_path = directory / "run", directory / "new.csv"
    table = pd.read_csv(data_path)
    expected = load(run_directory).evaluate(table.drop(columns="outcome"), table["outcome"])
    actual = json.loads(run_cli("evaluate", run_directory, data_path, "--json").stdout)
    assert actual["metrics"] == pytest.approx(expected.metrics)
    stored_metrics = json.loads((run_directory / "result.json").read_text())["metrics"]
    assert stored_metrics.keys() <= actual["metrics"].keys()
    stdout = run_cli("evaluate", run_directory, data_path, "--by", "smoker").stdout
    assert stdout.startswith(expected.verdict)
    assert expected.holds is False
    for heading in ("Expected", "Calibration", "By smoker", "Drift"):
        assert heading in stdout


def test_evaluate_without_labels_reports_drift(directory):
    table = read_strings(directory / "new.csv").rename(columns={"outcome": "[red]later"})
    table.to_csv(data_path := directory / "unlabeled.csv", index=False)
    result = run_cli("evaluate", directory / "run", data_path)
    assert result.stdout.startswith("Without labels, only drift can be checked: 'marker' has")
    assert "--target" in result.stderr
    result = run_cli(
        "evaluate", directory / "run", data_path, "--target", "[red]later", "--by", "ward"
    )
    assert "g-mean" in result.stdout


def test_format_1_model_is_evaluated_against_its_stored_metrics():
    fixture_directory = Path(__file__).parents[1] / "legacy/fixtures/format-1"
    run_directory, data_path = fixture_directory / "run", fixture_directory / "input.csv"
    stored_metrics = json.loads((run_directory / "result.json").read_text())["metrics"]
    report = json.loads(run_cli("evaluate", run_directory, data_path, "--json").stdout)
    expected_scores = {record["metric"]: record["promised"] for record in report["scores"]}
    assert {name: expected_scores[name] for name in stored_metrics} == pytest.approx(stored_metrics)
    assert (report["holds"], report["drift"]) == (True, None)
    model = load(run_directory).with_rule(threshold=0.5)
    assert set(model.get_expected_scores()) == {"roc-auc", "average-precision"}
    with pytest.raises(InputError, match="Tune again"):
        model.reasons(pd.read_csv(data_path))
