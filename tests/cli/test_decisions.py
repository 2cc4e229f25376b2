"""Costs per row, several classes, a validation file and a challenger, through the commands."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import softmax
from sklearn.metrics import f1_score, recall_score, roc_auc_score

from resample_kit import InputError, ResampleKitWarning, load
from resample_kit.cli import cli
from resample_kit.monitoring import reservoir
from resample_kit.monitoring.batches import Batch

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

FAST_OPTIONS = ["--classifier", "logreg", "--sampler", "none", "--trials", 1, "--jobs", 1]
COST_OPTIONS = ["--miss-cost", "amount", "--false-alarm-cost", 40]


def run_cli(*arguments, exit_code=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def run_json(*arguments):
    return json.loads(run_cli(*arguments, "--json").stdout)


def make_table(seed, row_count=900):
    """Return rows of three classes, in which `heat` and `shake` each indicate one fault."""
    rng = np.random.default_rng(seed)
    heat, shake = rng.normal(size=(2, row_count)).round(4)
    probabilities = softmax([0 * heat, 2 * heat - 3, 2 * shake - 4.5], axis=0)
    codes = (probabilities.cumsum(axis=0)[:-1] < rng.random(row_count)).sum(axis=0)
    amount = rng.lognormal(5, 1, row_count).round(2)
    state = np.array(["ok", "hot", "loose"])[codes]
    return pd.DataFrame({"heat": heat, "shake": shake, "amount": amount, "state": state})


TRAINING, NEW = make_table(0), make_table(1, 1500)
X_NEW, Y_NEW = NEW.drop(columns="state"), NEW["state"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with both tables, a default run, and a cost-sensitive run without `shake`."""
    directory = tmp_path_factory.mktemp("decisions")
    TRAINING.to_csv(data_path := directory / "train.csv", index=False)
    NEW.to_csv(directory / "new.csv", index=False)
    run_cli("tune", data_path, "--out", directory / "run", "--no-report", *FAST_OPTIONS)
    options = [*FAST_OPTIONS, *COST_OPTIONS, "--drop", "shake"]
    result = run_cli("tune", data_path, "--out", directory / "costs", *options)
    (directory / "screen.txt").write_text(result.stdout)
    return directory


@pytest.fixture
def run_copy(directory, tmp_path):
    return shutil.copytree(directory / "run", tmp_path / "run")


def predict_file(run_directory, directory, *options):
    output_path = directory / "predictions.csv"
    run_cli("predict", run_directory, directory / "new.csv", "-o", output_path, *options)
    return pd.read_csv(output_path)


def compute_total_cost(table, is_flagged):
    is_fault = table["state"] != "ok"
    return table["amount"][is_fault & ~is_flagged].sum() + 40 * (~is_fault & is_flagged).sum()


def test_every_minority_class_is_positive_by_default(directory):
    result = json.loads((directory / "run/result.json").read_text())
    held_out = pd.read_csv(directory / "run/held_out.csv")
    auc = roc_auc_score(held_out["label"] != "ok", -held_out["probability_ok"])
    assert result["data"]["positive_classes"] == ["hot", "loose"]
    assert result["metrics"]["roc-auc"] == pytest.approx(auc, abs=1e-4)
    top_rows = predict_file(directory / "run", directory, "--top", 50)
    majority_probabilities = load(directory / "run").predict_proba(X_NEW)[:, 2]
    assert top_rows["row"].tolist() == np.argsort(majority_probabilities)[:50].tolist()


@pytest.mark.parametrize("rule", [{"recall": 0.7}, {"metric": "f1"}])
def test_threshold_applies_to_sum_of_positive_probabilities(directory, rule):
    model = load(directory / "run").with_rule(**rule)
    is_flagged = model.predict(X_NEW) != "ok"
    np.testing.assert_array_equal(
        is_flagged, 1 - model.predict_proba(X_NEW)[:, 2] > model.threshold_
    )
    expected = model.operating_point().recall
    assert expected.low < recall_score(Y_NEW != "ok", is_flagged) < expected.high


def test_decide_changes_positive_class_and_resuming_keeps_it(directory, run_copy):
    result = run_json("decide", run_copy, "--positive", "hot", "--recall", 0.9)
    held_out = pd.read_csv(run_copy / "held_out.csv")
    auc = roc_auc_score(held_out["label"] == "hot", held_out["probability_hot"])
    assert result["probabilities"]["roc-auc"]["estimate"] == pytest.approx(auc, abs=1e-4)
    assert result["metrics"]["roc-auc"] == pytest.approx(auc, abs=1e-4)
    y_pred = load(run_copy).predict(X_NEW)
    assert recall_score(Y_NEW == "hot", y_pred == "hot") == pytest.approx(0.9, abs=0.06)
    run_cli("tune", directory / "train.csv", "--out", run_copy, "--no-report", *FAST_OPTIONS)
    np.testing.assert_array_equal(load(run_copy).predict(X_NEW), y_pred)
    result = run_json("decide", run_copy, "--positive", "any")
    assert (result["rule"], len(result["data"]["positive_classes"])) == ({"recall": 0.9}, 2)
    assert "'hot'" in run_cli("decide", run_copy, "--positive", "hott", exit_code=2).stderr


def test_rows_are_decided_and_ranked_by_expected_cost(directory):
    output = predict_file(directory / "costs", directory)
    majority_probabilities = output["probability_ok"]
    savings = (1 - majority_probabilities) * NEW["amount"] - 40 * majority_probabilities
    np.testing.assert_allclose(output["expected_saving"], savings, atol=0.01)
    np.testing.assert_array_equal(output["prediction"] != "ok", savings > 0)
    top_rows = predict_file(directory / "costs", directory, "--top", 20)
    assert top_rows["row"].tolist() == savings.nlargest(20).index.tolist()


def test_run_reports_total_cost_of_held_out_rows(directory):
    cost = json.loads((directory / "costs/result.json").read_text())["cost"]
    majority_probabilities = pd.read_csv(directory / "costs/held_out.csv")["probability_ok"]
    is_flagged = (1 - majority_probabilities) * TRAINING["amount"] > 40 * majority_probabilities
    for name, flags in (("total", is_flagged), ("flag_none", np.False_), ("flag_all", np.True_)):
        assert cost[name] == pytest.approx(compute_total_cost(TRAINING, flags))
    for path in (directory / "screen.txt", directory / "costs/report.html"):
        assert f"{cost['flag_none']:,.0f} for flagging none" in path.read_text()
        assert "any class but ok" in path.read_text()


def test_evaluated_cost_is_exact_beyond_reservoir_size(directory, monkeypatch):
    model = load(directory / "costs")
    monkeypatch.setattr(reservoir, "MAX_ROWS", 400)
    cost = model.evaluate_batches(
        [Batch(X_NEW[:700], Y_NEW[:700]), Batch(X_NEW[700:], Y_NEW[700:])]
    ).cost
    assert cost.total == pytest.approx(compute_total_cost(NEW, model.predict(X_NEW) != "ok"))
    assert cost.flag_none == pytest.approx(compute_total_cost(NEW, np.False_))
    assert cost.low < cost.total < cost.high


def test_missing_cost_is_imputed_with_warning(directory):
    model, row = load(directory / "costs"), {"heat": 1.5, "amount": None}
    with pytest.warns(ResampleKitWarning, match="cost column 'amount'"):
        assert model.predict([row, row | {"amount": -5}]).tolist() == ["hot", "ok"]


def test_cost_column_without_training_table_has_no_estimate(directory, run_copy):
    result = run_json("decide", run_copy, *COST_OPTIONS)
    assert (result["operating_point"], result["cost"]) == (None, None)
    scores = load(run_copy).evaluate(X_NEW, Y_NEW).scores
    assert scores["promised"][["recall", "roc-auc"]].isna().tolist() == [True, False]
    options = ["--out", run_copy, "--no-report", *FAST_OPTIONS]
    assert run_json("tune", directory / "train.csv", *options)["cost"]["total"] > 0
    assert run_json("decide", run_copy, "--recall", 0.8)["cost"] is None
    assert load(run_copy).rule.costs is None


def test_constant_costs_depend_only_on_their_ratio(directory):
    model = load(directory / "run")
    threshold = model.with_rule(miss_cost=50, false_alarm_cost=5).threshold_
    assert threshold == model.with_rule(miss_cost=10).threshold_


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"miss_cost": "amont"}, "'amount'"),
        ({"miss_cost": "shake"}, "numeric feature"),
        ({"false_alarm_cost": 0}, "above 0"),
        ({"false_alarm_cost": 2, "recall": 0.9}, "can be combined"),
    ],
)
def test_invalid_cost_is_rejected(directory, rule, message):
    with pytest.raises(InputError, match=message):
        load(directory / "costs").with_rule(**rule)


def test_paired_differences_match_separate_scores(directory):
    arguments = ["evaluate", directory / "run", directory / "new.csv"]
    report = run_json(*arguments, "--against", directory / "costs")
    other = run_json("evaluate", directory / "costs", directory / "new.csv")
    assert "difference" not in other
    assert report["difference"].keys() == report["metrics"].keys() - {"base-rate"}
    for name, difference in report["difference"].items():
        expected = report["metrics"][name] - other["metrics"][name]
        assert difference["low"] <= difference["estimate"] == pytest.approx(expected)
    assert report["difference"]["roc-auc"]["low"] > 0
    assert "better" in run_cli(*arguments, "--against", directory / "costs").stdout


def test_new_class_is_reported_and_model_with_other_classes_is_compared(directory):
    TRAINING.query("state != 'loose'").to_csv(data_path := directory / "two.csv", index=False)
    options = ["--out", directory / "two", "--metric", "roc-auc", "--no-report", *FAST_OPTIONS]
    result = run_json("tune", data_path, *options)
    assert result["operating_point"]["rule"] == {"metric": "g-mean"}
    assert result["probabilities"]["roc-auc"].items() <= result["score"].items()

    binary_model, model = load(directory / "two"), load(directory / "run")
    report = run_json("evaluate", directory / "two", directory / "new.csv")
    is_known = Y_NEW != "loose"
    assert "new class, 'loose'" in report["verdict"]
    assert report["labelled"] == is_known.sum()
    assert report["classes"][-1]["share"] == pytest.approx(1 - is_known.mean())
    difference = model.evaluate(X_NEW, Y_NEW, against=binary_model).difference
    scores = [
        f1_score(Y_NEW != "ok", side.predict(X_NEW) != "ok") for side in (model, binary_model)
    ]
    assert difference["f1"].estimate == pytest.approx(scores[0] - scores[1])
    assert "g-mean" not in difference


def test_model_is_not_certified_on_its_training_rows(directory, tmp_path):
    model = load(load(directory / "run").export(tmp_path / "model.zip"), allow_pickle=False)
    rows = pd.concat([TRAINING.sample(frac=0.9, random_state=0), NEW[:200]])
    report = model.evaluate(rows.drop(columns="state"), rows["state"])
    assert (report.holds, "training rows" in report.verdict) == (None, True)
    assert model.evaluate(X_NEW, Y_NEW).holds


def test_validation_file_is_the_only_test_set(directory, tmp_path):
    NEW[NEW.columns[::-1]].to_parquet(validation_path := tmp_path / "valid.parquet")
    arguments = ["tune", directory / "train.csv", "--out", tmp_path / "run", *FAST_OPTIONS]
    result = run_json(*arguments, "--valid", validation_path, "--no-report")
    held_out = pd.read_csv(tmp_path / "run/held_out.csv")
    assert (result["data"]["folds"], held_out["label"].tolist()) == (1, Y_NEW.tolist())

    NEW.drop(columns="heat").to_csv(tmp_path / "narrow.csv", index=False)
    for message, options in (
        ("'heat'", [tmp_path / "narrow.csv"]),
        ("also in the training file", [directory / "train.csv"]),
        ("--folds", [validation_path, "--folds", 3]),
    ):
        assert message in run_cli(*arguments, "--valid", *options, exit_code=2).stderr
