import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, precision_score, recall_score

from resample_kit.metrics.binary import binarize_one_vs_rest, estimate_metrics, get_report_metric
from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("is_binarized", [False, True])
def test_report_metrics_match_scikit_learn(n_classes, is_binarized):
    rng = np.random.default_rng(n_classes)
    y, weight = rng.integers(n_classes, size=500), rng.exponential(size=500)
    scores = 3 * (np.eye(n_classes)[:, y] + rng.normal(size=(n_classes, 500)))
    targets = OutOfFoldTargets.from_labels(y, weight)
    predictions = Predictions(scores.argmax(axis=0), scores)
    y_true, y_pred, probabilities = y == 0, predictions.y_pred == 0, predictions.probabilities[0]
    log_odds = np.log(probabilities / (1 - probabilities))[:, None]
    regression = LogisticRegression(C=1e12, tol=1e-10).fit(log_odds, y_true, sample_weight=weight)
    expected = {
        "recall": recall_score(y_true, y_pred, sample_weight=weight),
        "precision": precision_score(y_true, y_pred, sample_weight=weight),
        "flag-rate": np.average(y_pred, weights=weight),
        "base-rate": np.average(y_true, weights=weight),
        "brier": brier_score_loss(y_true, probabilities, sample_weight=weight),
        "calibration-intercept": minimize_scalar(
            lambda shift: log_loss(y_true, expit(log_odds[:, 0] + shift), sample_weight=weight)
        ).x,
        "calibration-slope": regression.coef_[0, 0],
    }
    if is_binarized:
        expected["specificity"] = recall_score(~y_true, ~y_pred, sample_weight=weight)
        expected["npv"] = precision_score(~y_true, ~y_pred, sample_weight=weight)
        targets, predictions = binarize_one_vs_rest(targets, predictions, positive=0)
    positive_class = 1 if is_binarized else 0
    bootstrap = Bootstrap(targets, get_report_metric("recall", positive_class), seed=0)
    for name, score in estimate_metrics(bootstrap, predictions, expected).items():
        assert score.estimate == pytest.approx(expected[name], abs=1e-4)
        assert score.low < score.estimate < score.high


def test_separated_classes_have_no_calibration_slope():
    y = np.arange(40) % 2
    bootstrap = Bootstrap(OutOfFoldTargets.from_labels(y), get_report_metric("recall", 1), seed=0)
    predictions = Predictions.from_margins(y[None] - 0.5)
    estimates = estimate_metrics(bootstrap, predictions, ["calibration-slope"])
    assert estimates == {"calibration-slope": None}
