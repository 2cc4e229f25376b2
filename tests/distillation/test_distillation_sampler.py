import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from resample_kit import DistillationSampler, TableSampler
from resample_kit.testing import check_sampler


def make_shifted_classes(row_count, seed=0, fractions=(0.9, 0.1)):
    """Class k is shifted by 2 in column k - 1, so the optimal boundaries are known."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(fractions), row_count, p=fractions)
    X = rng.normal(size=(row_count, 5))
    X[y > 0, y[y > 0] - 1] += 2
    return X, y


def resample(X, y, sample_weight=None, **params):
    sampler = DistillationSampler(2000, random_state=0, **params)
    return sampler.fit_resample(X, y, sample_weight=sample_weight)


def estimate_boundary(X, y):
    stump = DecisionTreeClassifier(max_depth=1).fit(X[:, :1], y)
    return stump.tree_.threshold[0]


@pytest.mark.parametrize("name", ["distillation", "smote-nc"])
def test_builtin_passes_conformance_checks(name):
    check_sampler(name)


@pytest.mark.parametrize(
    ("classifier", "boundary_pairs"),
    [(KNeighborsClassifier(), True), (DecisionTreeClassifier(random_state=0), False)],
)
def test_classifier_approaches_the_bayes_score_and_beats_smote(classifier, boundary_pairs):
    (X, y), (X_test, y_test) = make_shifted_classes(1000), make_shifted_classes(10_000, seed=1)
    samplers = [DistillationSampler(boundary_pairs=boundary_pairs), SMOTE()]
    distilled_score, smote_score = (
        geometric_mean_score(
            y_test,
            make_pipeline(sampler.set_params(random_state=0), classifier).fit(X, y).predict(X_test),
        )
        for sampler in samplers
    )
    bayes_score = geometric_mean_score(y_test, X_test[:, 0] > 1)
    assert distilled_score > max(smote_score + 0.02, bayes_score - 0.02)


def test_boundary_follows_the_metric_and_the_offset():
    X, y = make_shifted_classes(3000)
    best_for_f1 = max(np.linspace(0, 3, 61), key=lambda value: f1_score(y, X[:, 0] > value))
    assert estimate_boundary(*resample(X, y)) == pytest.approx(1, abs=0.2)
    assert estimate_boundary(*resample(X, y, scoring="f1")) == pytest.approx(best_for_f1, abs=0.3)
    # The log-odds have slope 2.
    assert estimate_boundary(*resample(X, y, offset=-1)) == pytest.approx(1.5, abs=0.25)


def test_teacher_follows_sample_weights():
    rng = np.random.default_rng(0)
    X, is_weighted = rng.normal(size=(900, 2)), rng.random(900) < 0.35
    y = (np.where(is_weighted, X[:, 0], -X[:, 0]) > 0.8).astype(int)
    rows, labels = resample(X, y, np.where(is_weighted, 50.0, 1.0))
    assert labels[rows[:, 0] > 1].mean() > 0.9 > 0.3 > labels[rows[:, 0] < -1].mean()


def test_three_classes_keep_their_labels():
    X, codes = make_shifted_classes(1500, fractions=(0.8, 0.12, 0.08))
    rows, labels = resample(X, np.array(["normal", "leak", "jam"])[codes])
    centers = [[0, 0, 0, 0, 0], [2, 0, 0, 0, 0], [0, 2, 0, 0, 0]]
    assert list(LogisticRegression().fit(rows, labels).predict(centers)) == [
        "normal",
        "leak",
        "jam",
    ]


def test_user_teacher_decides_the_labels_and_is_not_fitted_in_place():
    teacher = DecisionTreeClassifier(max_depth=1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = (X[:, 0] + 0.6 * X[:, 1] > 1.3).astype(int)
    rows, labels = resample(X, y, teacher=teacher)
    assert rows[labels == 0, 0].max() < rows[labels == 1, 0].min()
    assert not hasattr(teacher, "tree_")


def test_teacher_learns_from_few_distinct_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 2))
    y = (rng.random(600) < np.where(X.all(axis=1), 0.7, 0.01)).astype(int)
    rows, labels = resample(X, y, spread=0)
    assert (labels == rows.all(axis=1)).all()


def test_mixed_table_gets_valid_cells_and_lineage():
    rng = np.random.default_rng(0)
    plan, visits = rng.choice(["basic", "plus", "trial"], 500), rng.poisson(4, 500)
    y = pd.Series(np.where((plan == "trial") & (visits < 4), "left", "stayed"))
    X = pd.DataFrame({"plan": plan, "visits": visits, "spend": rng.normal(size=500)})
    sampler = TableSampler(DistillationSampler(1000, random_state=0))
    rows, labels = sampler.fit_resample(X, y)
    assert rows.dtypes.equals(X.dtypes)
    assert set(rows["plan"]) == set(plan)
    assert ((labels == "left") == ((rows["plan"] == "trial") & (rows["visits"] < 4))).mean() > 0.9
    assert sampler.lineage_["is_new"].all()
    assert sampler.lineage_["parent_1"].between(0, 499).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_samples": 3}, "n_samples"),
        ({"spread": -1}, "spread"),
        ({"offset": np.nan}, "offset"),
        ({"teacher": "forest"}, "teacher"),
        ({"scoring": "gmaen"}, "g-mean"),
        ({"positive_index": 2}, "positive_index"),
    ],
)
def test_invalid_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        DistillationSampler(**params).fit_resample(*make_shifted_classes(100))
