from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import f1_score, precision_score, recall_score

from resample_kit import InputError, ResampleKitWarning, SamplerSearchCV
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import get_metric
from resample_kit.model import Model
from resample_kit.thresholds.rule import fit_decision_rule

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

POPULATION_LOG_ODDS = norm.ppf(np.linspace(0, 1, 50_001)[1:-1], -4, 2)


def draw_sample(row_count, seed):
    """Return true log-odds from the population, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-4, 2, row_count)
    return log_odds, (rng.random(row_count) < expit(log_odds)).astype(int)


def make_model(margins, y, sample_weight=None, is_time_ordered=False):
    """Return a model with only out-of-fold predictions, which suffice for tuning a rule."""
    targets = replace(
        OutOfFoldTargets.from_labels(y, sample_weight),
        fold_index=np.arange(len(y)) * 5 // len(y),
        is_time_ordered=is_time_ordered,
    )
    scores = Predictions.from_margins(np.atleast_2d(margins)).log_probabilities
    rule = fit_decision_rule(get_metric("g-mean", 1), targets, scores)
    return Model(
        schema=None,
        classes=np.arange(len(scores)),
        ensemble=None,
        rule=rule,
        scoring="g-mean",
        out_of_fold=OutOfFoldPredictions(targets, rule.make_predictions(scores)),
    )


def compute_population_scores(y_pred):
    probabilities = expit(POPULATION_LOG_ODDS)
    true_positives = probabilities[y_pred].sum()
    return {
        "recall": true_positives / probabilities.sum(),
        "precision": true_positives / y_pred.sum(),
        "flag_rate": y_pred.mean(),
    }


@pytest.mark.parametrize(
    ("row_count", "criterion", "target"),
    [
        (250, "recall", 0.9),
        (2000, "recall", 0.6),
        (2000, "precision", 0.4),
        (500, "flag_rate", 0.1),
    ],
)
def test_target_is_met_on_average_and_interval_covers_true_score(row_count, criterion, target):
    true_scores, is_covered = [], []
    for seed in range(150):
        log_odds, y = draw_sample(row_count, seed)
        point = make_model(0.8 * log_odds, y).with_rule(**{criterion: target}).operating_point()
        y_pred = expit(0.8 * POPULATION_LOG_ODDS) > point.threshold
        true_score = compute_population_scores(y_pred)[criterion]
        estimate = getattr(point, criterion)
        true_scores.append(true_score)
        is_covered.append(estimate.low <= true_score <= estimate.high)
    assert np.mean(true_scores) == pytest.approx(target, abs=0.01)
    assert np.mean(is_covered) >= 0.9


@pytest.mark.parametrize("cost", [2, 20, 500])
def test_miss_cost_threshold_is_near_optimal_with_miscalibrated_tail(cost):
    def shrink_tail(log_odds):
        return np.where(log_odds < -4, -4 + (log_odds + 4) / 2, log_odds)

    probabilities = expit(POPULATION_LOG_ODDS)
    costs = cost * probabilities.cumsum() + (1 - probabilities)[::-1].cumsum()[::-1]
    samples = (draw_sample(8000, seed) for seed in range(20))
    models = (make_model(shrink_tail(log_odds), y) for log_odds, y in samples)
    thresholds = [model.with_rule(miss_cost=cost).threshold_ for model in models]
    indices = expit(shrink_tail(POPULATION_LOG_ODDS)).searchsorted(thresholds)
    assert costs[indices].mean() < 1.05 * costs.min()


def test_rule_uses_sample_weight():
    log_odds, y = draw_sample(20_000, 0)
    sample_weight = np.where(log_odds < -2, 5.0, 1.0)
    model = make_model(log_odds, y, sample_weight)
    for criterion, score in (("recall", recall_score), ("precision", precision_score)):
        y_pred = expit(log_odds) > model.with_rule(**{criterion: 0.5}).threshold_
        assert score(y, y_pred, sample_weight=sample_weight) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("is_time_ordered", [False, True])
@pytest.mark.parametrize("rule", [{"recall": 0.8}, {"precision": 0.4}, {"metric": "f1"}])
def test_predictions_ignore_labels_of_same_fold_and_later_periods(is_time_ordered, rule):
    (log_odds, y), (_, other_y) = draw_sample(2000, 0), draw_sample(2000, 1)
    before = make_model(log_odds, y, is_time_ordered=is_time_ordered).with_rule(**rule)
    fold_index = before.out_of_fold.targets.fold_index
    for fold in range(5):
        is_in_fold = fold_index == fold
        is_relabeled = fold_index >= fold if is_time_ordered else is_in_fold
        relabeled_y = np.where(is_relabeled, other_y, y)
        after = make_model(log_odds, relabeled_y, is_time_ordered=is_time_ordered).with_rule(**rule)
        assert after.threshold_ != before.threshold_
        np.testing.assert_array_equal(
            after.out_of_fold.predictions.y_pred[is_in_fold],
            before.out_of_fold.predictions.y_pred[is_in_fold],
        )


def test_unattainable_target_warns_and_uses_nearest_value():
    log_odds, y = draw_sample(3000, 0)
    with pytest.warns(ResampleKitWarning, match="precision of 0.9 is not attainable"):
        model = make_model(log_odds.clip(max=-2), y).with_rule(precision=0.9)
    point = model.operating_point()
    assert not point.reached
    assert point.precision.estimate == pytest.approx(y[log_odds >= -2].mean(), abs=0.005)


def test_tied_rows_get_same_prediction():
    log_odds, y = draw_sample(3000, 0)
    model = make_model(np.where(log_odds > -3, -1.5, -4.5), y)
    with pytest.warns(ResampleKitWarning, match="same probability"):
        point = model.with_rule(flag_rate=0.05).operating_point()
    assert point.flag_rate.estimate == pytest.approx(np.mean(log_odds > -3))
    assert model.with_rule(recall=0.95).operating_point().recall.estimate == 1


def test_recall_is_met_with_few_distinct_probabilities(imbalanced):
    X, y = imbalanced(6000, class_sep=0.7)
    search = SamplerSearchCV("knn", ["none"], n_trials=1, n_jobs=1, ensemble=1)
    search.fit(X[:2000], y[:2000])
    for target in (0.5, 0.6, 0.7, 0.8, 0.9):
        model = search.model_.with_rule(recall=target)
        recall = recall_score(y[2000:], model.predict(X[2000:]))
        expected = model.operating_point().recall
        assert recall > target - 0.03
        assert expected.low <= recall <= expected.high


def test_multiclass_threshold_applies_to_positive_class(imbalanced):
    X, y = imbalanced(9000, (0.7, 0.2, 0.1))
    search = SamplerSearchCV("logreg", ["none"], n_trials=1, n_jobs=1, positive=1)
    original = search.fit(X[:4000], y[:4000]).model_
    model = original.with_rule(recall=0.95)
    y_pred = model.predict(X[4000:])
    assert np.array_equal(y_pred == 1, model.predict_proba(X[4000:])[:, 1] > model.threshold_)
    assert recall_score(y[4000:] == 1, y_pred == 1) == pytest.approx(0.95, abs=0.025)
    assert set(y_pred) == {0, 1, 2}
    assert original.threshold_ is None
    assert np.array_equal(model.with_rule(metric="g-mean").predict(X), original.predict(X))


def test_metric_rule_is_near_optimal():
    log_odds, y = draw_sample(5000, 0)
    best_f1 = max(f1_score(y, log_odds > threshold) for threshold in np.linspace(-3, 1, 20))
    model = make_model(log_odds, y).with_rule(metric="f1")
    assert f1_score(y, expit(log_odds) > model.threshold_) > best_f1 - 0.02


def test_operating_points_match_with_rule():
    log_odds, y = draw_sample(5000, 0)
    model = make_model(log_odds, y)
    points = model.operating_points()
    assert points["threshold"].is_monotonic_decreasing
    for row in points.itertuples():
        point = model.with_rule(**{row.rule: row.value}).operating_point()
        assert (point.threshold, point.recall.low) == (row.threshold, row.recall_low)
        assert row.right_per_1000 + row.missed_per_1000 == pytest.approx(1000 * y.mean())


def test_model_without_out_of_fold_predictions_accepts_only_threshold_and_cost():
    model = make_model(*draw_sample(500, 0))
    model.out_of_fold = None
    assert model.with_rule(threshold=0.3).threshold_ == 0.3
    assert model.with_rule(miss_cost=9).threshold_ == 0.1
    with pytest.raises(InputError, match="requires out-of-fold predictions"):
        model.with_rule(recall=0.9)


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"recall": 0.9, "precision": 0.5},
        {"sensitivity": 0.9},
        {"recall": 90},
        {"recall": True},
        {"flag_rate": 0},
        {"precision": "high"},
        {"threshold": float("nan")},
        {"miss_cost": float("inf")},
        {"metric": "f11"},
    ],
)
def test_invalid_rule_is_rejected_before_search(imbalanced, rule):
    def assert_no_trial(step, completed, total):
        assert step == "Checking the table"

    with pytest.raises(InputError) as error:
        SamplerSearchCV(rule=rule).fit(*imbalanced(), progress=assert_no_trial)
    assert "--" not in str(error.value)
