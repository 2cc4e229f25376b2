import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from resample_kit.metrics.margins import compute_margins

X, Y = np.arange(9.0)[:, None], np.arange(9) // 3


def test_vote_smoothing_bounds_margin_of_unanimous_vote():
    classifier = KNeighborsClassifier(1).fit(X, Y)
    margins = compute_margins(classifier, X, 3, vote_smoothing=0.25)
    np.testing.assert_allclose(abs(margins), np.log(1.25 / 0.25), rtol=1e-6)


def test_probability_smoothing_applies_to_classifier_with_decision_function():
    classifier = LogisticRegression().fit(X, Y)
    probabilities = classifier.predict_proba(X).T
    expected = np.log((probabilities + 0.5) / (1.5 - probabilities))
    margins = compute_margins(classifier, X, 3, probability_smoothing=0.5)
    np.testing.assert_allclose(margins, expected, rtol=1e-6)
