"""Exports against independent runtimes: ONNX Runtime under Node.js, and SQLite."""

import copy
import json
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from click.testing import CliRunner

from resample_kit import InputError, ResampleKitWarning, SamplerSearchCV
from resample_kit.cli import cli
from resample_kit.ensemble.ensemble import Ensemble, EnsembleWeights
from resample_kit.ensemble.routing import RoutedEnsemble, Router, hash_values
from resample_kit.plugins.portfolio import PORTFOLIO
from resample_kit.plugins.specs import DataShape
from resample_kit.preprocessing.arithmetic import ArithmeticFeature
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

ONNX_CASES = [
    (classifier, n_classes)
    for classifier in ("portfolio", "auto", "additive", "logreg")
    for n_classes in (2, 3)
]
# The group column is categorical or numeric, and either ensemble may serve the new values.
ROUTERS = {
    "by-category": Router(
        feature_index=2, known_hashes=hash_values(np.arange(20.0)), is_primary_for_new_values=True
    ),
    "by-number": Router(
        feature_index=3,
        known_hashes=hash_values(np.arange(1.0, 20)),
        is_primary_for_new_values=False,
    ),
    "by-time": Router(
        feature_index=5, max_value=19_600.5, is_primary_for_new_values=True, masks_new_values=True
    ),
    "by-value": Router(
        feature_index=4, max_value=0.5, is_primary_for_new_values=False, masks_new_values=True
    ),
}
ONNX_CASES += [(name, 2) for name in ROUTERS]


def add_portfolio_learners(model, X):
    """Return `model` with every default learner as a member, which no search guarantees."""
    rows = model.schema.transform(X)
    group, branch, term = rows.values[:, 1:4].T
    y = np.where(rows.values[:, 0] > 6000, 1, term % 2 + (group == 0) * (branch % 2)).astype(
        int
    ) % len(model.classes)
    training_set = TrainingSet.from_rows(rows, y, None, np.arange(len(y)))
    views = [spec.view for spec in PORTFOLIO]
    train = FeaturePipeline(model.schema).fit_transform(training_set, views)
    train.pipeline.arithmetic_features = [
        ArithmeticFeature("ratio", 0, 3),
        ArithmeticFeature("difference", 3, 4, 2.0),
    ]
    assert any(vocabulary.is_hashed for vocabulary in train.pipeline.target_encoder.vocabularies)
    assert train.pipeline.target_encoder.pair_vocabularies
    learners = []
    for spec in PORTFOLIO:
        params = spec.get_starts(DataShape((5000, 1000), 10))[-1] | {"random_state": 0}
        if spec.view == "codes" and spec.has_parameter("categorical_features"):
            params["categorical_features"] = train.pipeline.categorical_columns
        params |= {name: 10 for name in ("rounds", "n_trees") if spec.has_parameter(name)}
        learners.append(spec.factory(**params).fit(train[spec.view], y))
    margin_count, fractions = len(model.ensemble.weights.intercept), np.full(len(views), 0.2)
    coefficients = np.full((len(views), margin_count, 1), 0.2)
    weights = EnsembleWeights(
        np.arange(len(views)), fractions, coefficients, np.zeros((margin_count, 1))
    )
    combined = copy.copy(model)
    combined.ensemble = Ensemble(train.pipeline, learners, views, weights)
    return combined


@pytest.fixture(scope="module")
def onnx_results(fit_model, training_rows, new_rows, node_executable, tmp_path_factory):
    """The model, its export's path and ONNX Runtime's output per case, from a single process."""
    seconds = (pd.to_datetime(new_rows["opened"]) - pd.Timestamp(0)).dt.total_seconds()
    inputs = new_rows.assign(opened=seconds).astype(object)
    columns = inputs.where(inputs.notna(), None).to_dict("list")
    models, paths = [], []
    for classifier, n_classes in ONNX_CASES:
        if classifier == "portfolio":
            models.append(add_portfolio_learners(fit_model("auto", n_classes), training_rows))
        elif classifier in ROUTERS:
            models.append(copy.copy(fit_model("additive", 2)))
            ensembles = models[-1].ensemble, fit_model("logreg", 2).ensemble
            models[-1].ensemble = RoutedEnsemble.from_ensembles(*ensembles, ROUTERS[classifier])
        else:
            models.append(fit_model(classifier, n_classes))
        path = tmp_path_factory.mktemp("onnx") / "model.onnx"
        paths.append(models[-1].export(path, data=training_rows))
    process = subprocess.run(
        [node_executable, Path(__file__).with_name("run_onnx.js")],
        input=json.dumps([{"path": str(path), "columns": columns} for path in paths]),
        capture_output=True,
        encoding="utf-8",
    )
    assert process.returncode == 0, process.stderr[-2000:]
    results = zip(models, paths, json.loads(process.stdout), strict=True)
    return dict(zip(ONNX_CASES, results, strict=True))


def run_query(path, table):
    with closing(sqlite3.connect(":memory:")) as connection:
        table.to_sql("input", connection, index=False)
        return pd.read_sql(path.read_text(encoding="utf-8"), connection)


@pytest.mark.parametrize("case", ONNX_CASES, ids=str)
def test_onnx_runtime_reproduces_predictions(onnx_results, new_rows, case):
    model, path, result = onnx_results[case]
    probabilities = np.reshape(result["probabilities"], result["shape"])
    np.testing.assert_allclose(probabilities, model.predict_proba(new_rows), rtol=0, atol=1e-5)
    assert result["labels"] == model.predict(new_rows).tolist()

    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    assert [value.name for value in graph.input] == list(new_rows)
    assert [value.name for value in graph.output] == ["label", "probabilities"]


@pytest.mark.parametrize("classifier", ["additive", "logreg"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sqlite_reproduces_predictions(
    fit_model, training_rows, new_rows, tmp_path, classifier, n_classes
):
    model = fit_model(classifier, n_classes)
    by_cost = model.with_rule(miss_cost="term", false_alarm_cost=10)
    for rule_model in (model, model.with_rule(recall=0.95), by_cost):
        path = rule_model.export(tmp_path / "model.sql", data=training_rows)
        result = run_query(path, new_rows)
        assert list(result) == ["prediction", *(f"probability_{name}" for name in model.classes_)]
        expected = model.predict_proba(new_rows)
        np.testing.assert_allclose(result.iloc[:, 1:], expected, rtol=0, atol=1e-6)
        assert result["prediction"].tolist() == rule_model.predict(new_rows).tolist()


def test_query_reads_columns_imported_as_text(fit_model, training_rows, new_rows, tmp_path):
    path = fit_model("additive", 2).export(tmp_path / "model.sql", data=training_rows)
    as_text = new_rows.map(str, na_action="ignore").fillna("")
    pd.testing.assert_frame_equal(run_query(path, as_text), run_query(path, new_rows))


def test_query_fails_if_a_column_is_absent(fit_model, training_rows, new_rows, tmp_path):
    path = fit_model("additive", 2).export(tmp_path / "model.sql", data=training_rows)
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        run_query(path, new_rows.drop(columns="branch"))


@pytest.mark.parametrize("row_count", [None, 20])
def test_hashed_categories_require_the_training_table(
    fit_model, training_rows, tmp_path, row_count
):
    data = row_count and training_rows.head(row_count)
    with pytest.raises(InputError, match=r"values of 'branch'.*data=X"):
        fit_model("additive", 2).export(tmp_path / "model.sql", data=data)
    assert not list(tmp_path.iterdir())


def test_disclosed_categories_are_reported_and_exclude_single_rows(imbalanced, tmp_path):
    X, y = imbalanced(300)
    cities = ["Smallville", *(f"city{index % 40}" for index in range(len(y) - 1))]
    table = pd.DataFrame({"x": X[:, 0], "city": cities})
    model = fit_quickly("additive", table, y)
    with pytest.warns(ResampleKitWarning, match="clear text: 40 of 'city'"):
        query = model.export(tmp_path / "model.sql", data=table).read_text(encoding="utf-8")
    assert "'city7'" in query
    assert "Smallville" not in query


def fit_quickly(classifier, X, y, **params):
    search = SamplerSearchCV(classifier, ["none"], n_trials=1, cv=2, n_jobs=1, **params)
    return search.fit(X, y).model_


@pytest.mark.parametrize(
    ("classifier", "names", "file_name", "message"),
    [
        ("knn", ["a", "b"], "model.onnx", "NeighborsClassifier.*additive or logreg"),
        ("knn", ["a", "b"], "model.sql", "Only additive and logistic.*model.onnx"),
        ("logreg", ["a", "label"], "model.onnx", "column 'label'. Rename"),
        ("logreg", ["a", "A"], "model.sql", "'a'.*'A'.*letter case"),
        ("logreg", ["a", "notes"], "model.onnx", "free text in 'notes'.*'ignored'"),
    ],
)
def test_refusal_names_the_cause_and_the_remedy(
    imbalanced, tmp_path, classifier, names, file_name, message
):
    X, y = imbalanced(100)
    table, kinds = pd.DataFrame(X[:, :2], columns=names), {}
    if "notes" in names:
        table["notes"], kinds = [f"called about {label} invoices" for label in y], {"notes": "text"}
    with pytest.raises(InputError, match=message):
        fit_quickly(classifier, table, y, kinds=kinds).export(tmp_path / file_name)
    assert not list(tmp_path.iterdir())


def test_subclass_without_a_converter_is_refused(fit_model, training_rows, tmp_path):
    model = copy.copy(fit_model("logreg", 2))
    learner = copy.copy(model.ensemble.learners[0])
    learner.__class__ = type("CustomRegression", (type(learner),), {})
    model.ensemble = replace(model.ensemble, learners=[learner] * len(model.ensemble.learners))
    with pytest.raises(InputError, match="CustomRegression"):
        model.export(tmp_path / "model.onnx", data=training_rows)


def test_command_reads_category_names_from_a_file(fit_model, training_rows, new_rows, tmp_path):
    model, output, data = fit_model("additive", 2), tmp_path / "model.sql", tmp_path / "loans.csv"
    arguments = ["export", str(model.export(tmp_path / "model.zip")), "-o", str(output)]
    result = CliRunner().invoke(cli, arguments)
    assert (result.exit_code, "--data TABLE" in result.stderr) == (2, True)

    training_rows.to_csv(data, index=False)
    result = CliRunner().invoke(cli, [*arguments, "--data", str(data)])
    assert (result.exit_code, "40 of 'branch'" in result.stderr) == (0, True)
    probabilities = run_query(output, new_rows).iloc[:, 1:]
    np.testing.assert_allclose(probabilities, model.predict_proba(new_rows), rtol=0, atol=1e-6)
