import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from resample_kit.classifiers.histogram_boosting import PrebinnedBoosting


def test_hgb_matches_scikit_learn_unless_weighted_columns_need_binning(imbalanced):
    X, y = imbalanced(600)
    for rows, weights in ((X, None), (X.round(1), "balanced")):
        actual, expected = (
            classifier_class(max_iter=10, class_weight=weights).fit(rows, y).predict_proba(rows)
            for classifier_class in (PrebinnedBoosting, HistGradientBoostingClassifier)
        )
        np.testing.assert_array_equal(actual, expected)


def test_weighted_hgb_is_as_accurate_as_scikit_learn(imbalanced):
    X, y = imbalanced(6000)
    actual, expected = (
        classifier_class(max_iter=30, class_weight="balanced")
        .fit(X[:2000], y[:2000])
        .predict_proba(X[2000:])
        for classifier_class in (PrebinnedBoosting, HistGradientBoostingClassifier)
    )
    assert np.abs(actual - expected).mean() < 0.02
    assert log_loss(y[2000:], actual) < 1.05 * log_loss(y[2000:], expected)
