import numpy as np
import pandas as pd
import pytest

from resample_kit import InputError, SamplerSearchCV
from resample_kit.classifiers.additive import AdditiveClassifier
from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.search.monotone import MonotoneConstraints

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

# The effects in the data are not monotone, and that of `owner` is increasing.
CONSTRAINTS = {
    'amount "gross"': "increasing",
    "term": "decreasing",
    "opened": "increasing",
    "owner": "decreasing",
}
GRIDS = {
    'amount "gross"': np.r_[-1e9, np.geomspace(50, 1e5, 150), 1e9],
    "term": np.arange(-2, 48, 0.5),
    "opened": np.arange("2022-05-01", "2025-01-01", 9, dtype="M8[D]").astype(str),
    "owner": ["no", "yes"],
}


def compute_steps(model, rows, name):
    """Return the changes in the positive class's probability along the grid, signed as expected."""
    grid = rows.loc[rows.index.repeat(len(GRIDS[name]))]
    probabilities = model.predict_proba(grid.assign(**{name: np.tile(GRIDS[name], len(rows))}))
    steps = np.diff(probabilities[:, model.rule.positive_class].reshape(len(rows), -1))
    return steps if CONSTRAINTS[name] == "increasing" else -steps


@pytest.mark.parametrize(
    ("classifier", "n_classes", "positive"),
    [
        ("auto", 2, None),
        ("auto", 3, None),
        ("additive", 2, "paid"),
        ("boosting", 2, None),
        ("deep-boosting", 2, "paid"),
        ("sklearn.tree:DecisionTreeClassifier", 2, None),
    ],
)
def test_constraints_hold_on_a_dense_grid(fit_model, new_rows, classifier, n_classes, positive):
    model = fit_model(classifier, n_classes, tuple(CONSTRAINTS.items()), positive)
    steps = [compute_steps(model, new_rows.head(24), name) for name in CONSTRAINTS]
    assert min(column_steps.min() for column_steps in steps) >= -1e-15
    assert max(column_steps.max() for column_steps in steps) > 1e-3  # the columns are not dropped


def test_unconstrained_model_violates_the_constraints(fit_model, new_rows):
    for name in CONSTRAINTS:
        assert compute_steps(fit_model("auto", 2), new_rows.head(24), name).min() < 0


@pytest.mark.parametrize(
    ("classifier", "monotone", "message"),
    [
        ("auto", {"agee": "increasing"}, "'agee'.*'age'"),
        ("auto", {"age": "up"}, "'increasing' or 'decreasing'; got 'up'"),
        ("auto", {"age": "increasing", "AGE": "decreasing"}, "both"),
        ("auto", ["age"], "must be a dict"),
        ("auto", {"ward": "increasing"}, "'ward'.*no order"),
        ("auto", {"patient_id": "increasing"}, "'patient_id'.*does not use"),
        ("svm", {"age": "increasing"}, "svm does not support.*additive"),
    ],
)
def test_invalid_constraint_raises_input_error(patients, classifier, monotone, message):
    with pytest.raises(InputError, match=message):
        SamplerSearchCV(classifier, monotone=monotone).fit(patients.iloc[:, :-1], patients.outcome)


def test_constraint_on_a_column_that_screening_excludes_is_satisfied(imbalanced):
    X, y = imbalanced(100)
    rows = pd.DataFrame(X).add_prefix("x")
    dataset = build_dataset(rows, y)
    constraints = MonotoneConstraints.from_argument(dict.fromkeys(rows, "increasing"), dataset)
    training_set = TrainingSet.from_rows(dataset.table, dataset.y, None, dataset.split_groups)
    pipeline = FeaturePipeline(dataset.schema)
    train = pipeline.fit_transform(training_set, ["columns"], max_numeric_features=2)
    _, params = constraints.constrain_learner(AdditiveClassifier(), train.columns, train, "columns")
    assert params["monotone_directions"].tolist() == [[1, 1]]


def test_run_with_other_constraints_is_not_resumed(imbalanced, tmp_path):
    X, y = imbalanced(100)
    X = pd.DataFrame(X).add_prefix("x")
    search = SamplerSearchCV("additive", ["none"], n_trials=1, cv=2, n_jobs=1)
    search.fit(X, y, run_dir=tmp_path, report=False)
    with pytest.raises(InputError, match=r"monotone \(x0\)"):
        search.set_params(monotone={"x0": "increasing"}).fit(X, y, run_dir=tmp_path)
