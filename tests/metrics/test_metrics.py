from dataclasses import replace

import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from sklearn import metrics

from resample_kit import InputError
from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import METRIC_NAMES, get_metric, resolve_metric


def make_noisy_predictions(n_classes, seed, row_count=200):
    rng = np.random.default_rng(seed)
    y = np.minimum(rng.geometric(0.6, row_count) - 1, n_classes - 1)
    scores = (np.eye(n_classes)[:, y] + rng.normal(size=(n_classes, row_count))).round()
    scores[0] = 0  # with the rounding, this causes many ties
    return y, Predictions(scores.argmax(axis=0), scores)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_weighted_metrics_match_scikit_learn(n_classes, seed):
    y, predictions = make_noisy_predictions(n_classes, seed)
    sample_weight = np.random.default_rng(seed).uniform(0.5, 3, len(y))
    targets, kwargs = (
        OutOfFoldTargets.from_labels(y, sample_weight),
        {"sample_weight": sample_weight},
    )
    y_pred, probabilities = predictions.y_pred, predictions.probabilities[1].round(12)
    expected = {
        "g-mean": geometric_mean_score(y, y_pred, **kwargs),
        "f1": metrics.f1_score(y == 1, y_pred == 1, **kwargs),
        "roc-auc": metrics.roc_auc_score(y == 1, probabilities, **kwargs),
        "average-precision": metrics.average_precision_score(y == 1, probabilities, **kwargs),
        "balanced-accuracy": metrics.balanced_accuracy_score(y, y_pred, **kwargs),
        "mcc": metrics.matthews_corrcoef(y, y_pred, **kwargs),
    }
    actual = {name: get_metric(name, 1).score(targets, predictions) for name in METRIC_NAMES}
    assert actual == pytest.approx(expected)


def test_scorer_receives_original_labels():
    y, predictions = make_noisy_predictions(2, 0)
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="sick")
    metric = resolve_metric(scorer, np.array(["healthy", "sick"], dtype=object), 1)
    expected = metrics.fbeta_score(y, predictions.y_pred, beta=2)
    assert metric.score(OutOfFoldTargets.from_labels(y), predictions) == pytest.approx(expected)


def test_named_scorer_uses_positive_class():
    y, predictions = make_noisy_predictions(2, 0)
    metric = resolve_metric("recall", np.array(["a", "b"]), 0)
    expected = metrics.recall_score(y, predictions.y_pred, pos_label=0)
    assert metric.score(OutOfFoldTargets.from_labels(y), predictions) == pytest.approx(expected)


def test_invalid_metrics_are_rejected_when_resolved():
    with pytest.raises(InputError, match="Did you mean 'g-mean'"):
        resolve_metric("g-maen", np.arange(2), 1)
    with pytest.raises(InputError, match="cannot score these classes"):
        resolve_metric("recall", np.arange(3), 1)


def test_interval_covers_true_score():
    rng, metric, is_covered = np.random.default_rng(0), get_metric("g-mean", 1), []
    y = (np.arange(200) < 20).astype(int)
    for seed in range(150):
        y_pred = np.where(rng.random(200) < np.where(y, 0.9, 0.8), y, 1 - y)
        bootstrap = Bootstrap(OutOfFoldTargets.from_labels(y), metric, seed)
        score = bootstrap.estimate_score(Predictions(y_pred, np.eye(2)[:, y_pred]))
        is_covered.append(score.low <= np.sqrt(0.9 * 0.8) <= score.high)
    assert 0.92 <= np.mean(is_covered) < 1


def test_duplicate_rows_do_not_narrow_interval():
    y, predictions = make_noisy_predictions(2, 0, row_count=100)
    metric, targets = get_metric("g-mean", 1), OutOfFoldTargets.from_labels(y)
    indices = np.tile(np.arange(100), 9)
    original = Bootstrap(targets, metric, 0).estimate_score(predictions)
    repeated = Bootstrap(targets.take(indices), metric, 0).estimate_score(predictions.take(indices))
    assert repeated.high - repeated.low == pytest.approx(original.high - original.low, rel=0.15)


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_perfect_score_on_four_positives_has_wide_interval(name):
    y = (np.arange(100) < 4).astype(int)
    bootstrap = Bootstrap(OutOfFoldTargets.from_labels(y), get_metric(name, 1), 0)
    score = bootstrap.estimate_score(Predictions(y, np.eye(2)[:, y]))
    assert score.low < 0.95
    assert score.high == pytest.approx(1)


def test_scorer_that_reads_features_is_rejected():
    with pytest.raises(InputError, match="without X"):
        resolve_metric(lambda model, X, y: (model.predict(X) * X[:, 0]).sum(), np.arange(2), 1)


def test_time_ordered_auc_ignores_base_rate_drift():
    rng, periods = np.random.default_rng(0), np.repeat(np.arange(4), 2000)
    feature = rng.normal(size=len(periods))
    log_odds = 0.4 * feature + periods - 4
    y = (rng.logistic(size=len(periods)) < log_odds).astype(int)
    predictions, auc = Predictions.from_margins(log_odds[None]), get_metric("roc-auc", 1)
    targets = replace(OutOfFoldTargets.from_labels(y), fold_index=periods)
    period_aucs = [
        metrics.roc_auc_score(y[periods == period], feature[periods == period])
        for period in range(4)
    ]
    expected = np.average(period_aucs, weights=np.bincount(periods, y))
    assert auc.score(replace(targets, is_time_ordered=True), predictions) == pytest.approx(expected)
    assert auc.score(targets, predictions) > expected + 0.1


def test_auc_interval_includes_variation_between_periods():
    rng, periods = np.random.default_rng(0), np.arange(8000) // 2000
    y = rng.integers(2, size=8000)
    targets = replace(
        OutOfFoldTargets.from_labels(y), groups=periods, fold_index=periods, is_time_ordered=True
    )
    predictions = Predictions.from_margins(y * periods / 2 + rng.normal(size=(1, 8000)))
    score = Bootstrap(targets, get_metric("roc-auc", 1), seed=0).estimate_score(predictions)
    assert score.low < score.estimate - 0.1 < score.estimate + 0.1 < score.high


@pytest.mark.parametrize("accepts_sample_weight", [True, False])
def test_scorer_receives_every_minority_row_of_subsampled_table(accepts_sample_weight):
    y, predictions = make_noisy_predictions(2, 0, row_count=400)
    targets, positive_counts = OutOfFoldTargets.from_labels(y, np.where(y, 1.0, 300.0)), []

    def score_precision(model, X, y, sample_weight=None):
        positive_counts.append(y.sum())
        return metrics.precision_score(y, model.predict(X), sample_weight=sample_weight)

    scorer = (
        score_precision
        if accepts_sample_weight
        else lambda model, X, y: score_precision(model, X, y)
    )
    score = resolve_metric(scorer, np.arange(2), 1).score(targets, predictions)
    assert positive_counts[-1] == y.sum()
    expected = metrics.precision_score(y, predictions.y_pred, sample_weight=targets.sample_weight)
    assert score == pytest.approx(expected)
