import numpy as np
import pytest
from scipy.special import expit

from resample_kit.classifiers.additive import AdditiveClassifier


@pytest.fixture(scope="module")
def simulation():
    """Columns that are nonlinear, linear, irrelevant and categorical, with labels and log-odds."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(-2, 2, (30_000, 3)), rng.integers(0, 20, 30_000)])
    log_odds = -4.5 + X[:, 0] ** 2 + 0.5 * X[:, 1] + np.sin(X[:, 3]) - 1
    return X, (rng.random(len(X)) < expit(log_odds)).astype(int), log_odds


@pytest.mark.parametrize("majority", [None, 3])
def test_true_log_odds_are_recovered(simulation, majority):
    X, y, log_odds = simulation
    classifier = AdditiveClassifier(majority=majority, categorical_features=[3], random_state=0)
    errors = classifier.fit(X, y).decision_function(X) - log_odds
    assert errors.std() < 0.25
    assert abs(errors.mean()) < 0.1
    nonlinear, _, irrelevant, _ = (np.ptp(effect.values) for effect in classifier.effects_)
    assert irrelevant < 0.1 * nonlinear


def test_integer_weights_equal_repeated_rows(simulation):
    X, y = simulation[0][:3000].round(), simulation[1][:3000]
    weights = 1 + np.arange(len(y)) % 3
    weighted = AdditiveClassifier(majority=None).fit(X, y, weights.astype(float))
    repeated = AdditiveClassifier(majority=None).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=0.005)


def test_unseen_category_and_first_missing_value_have_no_effect(simulation):
    X, y, _ = simulation
    classifier = AdditiveClassifier(categorical_features=[3]).fit(X[:3000], y[:3000])
    scores = classifier.decision_function(np.array([[np.nan] * 3 + [-1], [np.nan] * 4]))
    np.testing.assert_allclose(scores, classifier.intercept_[0])


def test_separable_constant_and_empty_columns_give_finite_scores():
    y = np.arange(40) % 2
    X = np.column_stack([y, np.ones(40), np.full((40, 2), np.nan), np.arange(40) * 1e30])
    classifier = AdditiveClassifier(categorical_features=[3]).fit(X, y)
    assert np.isfinite(classifier.decision_function(X)).all()
    assert (classifier.predict(X) == y).all()
