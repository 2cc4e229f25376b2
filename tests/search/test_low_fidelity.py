import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from resample_kit import SamplerSearchCV
from resample_kit.search.low_fidelity import configure_low_fidelity, supports_low_fidelity

LABELS = np.repeat([0, 1], [900, 100])


@pytest.mark.parametrize(
    ("classifier", "expected_params"),
    [
        (RandomForestClassifier(), {"n_estimators": 20}),
        (HistGradientBoostingClassifier(), {"max_iter": 20, "learning_rate": 0.5}),
        (LGBMClassifier(n_estimators=500, learning_rate=0.02), {"learning_rate": 0.1}),
        (AdaBoostClassifier(), {"n_estimators": 10, "learning_rate": 1.0}),
    ],
)
def test_tree_ensemble_gets_fewer_trees_and_higher_learning_rate(classifier, expected_params):
    assert supports_low_fidelity(classifier)
    assert len(LABELS[configure_low_fidelity(classifier, LABELS)]) == len(LABELS)
    params = {name: classifier.get_params()[name] for name in expected_params}
    assert params == pytest.approx(expected_params)


def test_svm_gets_fewer_rows_at_the_same_class_ratio():
    rows = configure_low_fidelity(svm := SVC(C=2), LABELS)
    assert np.bincount(LABELS[rows]).tolist() == [360, 40]
    assert pytest.approx(2 * len(LABELS)) == svm.C * len(rows)


@pytest.mark.parametrize("classifier", [LogisticRegression(), RandomForestClassifier(10), object()])
def test_cheap_classifiers_have_no_low_fidelity_version(classifier):
    assert not supports_low_fidelity(classifier)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_low_fidelity_fit_prunes_trials_without_scoring_them(imbalanced, is_weighted):
    X, y = imbalanced(class_sep=0.5)
    cv, sample_weight = StratifiedKFold(3), np.ones(len(y)) if is_weighted else None
    search = SamplerSearchCV(SVC(), ["smote"], n_trials=20, cv=cv, n_jobs=1, in_flight=1)
    trials = search.fit(X, y, sample_weight=sample_weight).trials_
    pruned = trials[(trials["state"] == "pruned") & (trials["folds"] == 0)]
    assert len(pruned) >= 8
    assert pruned["score"].isna().all()
    pipeline = make_pipeline(StandardScaler(), SMOTE(random_state=0), SVC())
    expected_score = geometric_mean_score(y, cross_val_predict(pipeline, X, y, cv=cv))
    assert trials["score"][1] == pytest.approx(expected_score)
