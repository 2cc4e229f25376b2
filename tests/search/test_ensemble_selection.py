from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from resample_kit.ensemble.calibration import fit_platt_scaling
from resample_kit.ensemble.selection import GreedyEnsembleSelector
from resample_kit.metrics.margins import softmax
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.scoring import get_metric
from resample_kit.search.ensemble_selection import (
    PruningBias,
    cross_validate_selection,
)

G_MEAN = get_metric("g-mean", 1)


def simulate_targets(row_count, seed=0, n_folds=5):
    """Return targets, the two independent terms of their log-odds, and the generator."""
    rng = np.random.default_rng(seed)
    terms = rng.normal(size=(2, row_count))
    y = (rng.logistic(size=row_count) < 1.2 * terms.sum(axis=0) - 3).astype(int)
    fold_index = np.arange(row_count) * n_folds // row_count
    return replace(OutOfFoldTargets.from_labels(y), fold_index=fold_index), terms, rng


def cross_validate_all(margins, targets, **options):
    out_of_fold = cross_validate_selection(margins, targets, G_MEAN, max_members=10, **options)
    return out_of_fold.targets, out_of_fold.predictions


@pytest.mark.parametrize("seed", range(3))
def test_platt_scaling_matches_logistic_regression(seed):
    targets, terms, rng = simulate_targets(500, seed)
    sample_weight = rng.uniform(0.5, 2, 500)
    slopes, intercepts = fit_platt_scaling(terms, targets.y, sample_weight, prior_slope=0.0)
    for scores, slope, intercept in zip(terms, slopes, intercepts, strict=True):
        expected = LogisticRegression(C=1, tol=1e-8).fit(scores[:, None], targets.y, sample_weight)
        assert [*slope, *intercept] == pytest.approx(
            [*expected.coef_[0], *expected.intercept_], abs=1e-3
        )


def test_ensemble_selects_complementary_members_and_is_calibrated():
    targets, (first, second), rng = simulate_targets(20_000)
    noise = rng.normal(size=len(first))
    margins = np.stack([noise, 40 * first + 7, -first, 0.01 * second])[:, None]
    selector = GreedyEnsembleSelector(margins, targets)
    weights = selector.fit_weights(range(4), max_members=10)
    assert sorted(weights.member_indices) == [1, 3]
    probabilities = softmax(weights.combine_margins(margins[weights.member_indices]))[1]
    assert np.abs(probabilities - expit(1.2 * (first + second) - 3)).mean() < 0.01
    assert len(selector.fit_weights(range(4), max_members=1).member_indices) == 1


def test_ensemble_is_calibrated_to_weighted_class_priors():
    targets, terms, _ = simulate_targets(5000)
    targets = replace(targets, sample_weight=np.where(targets.y, 1.0, 20.0))
    weights = GreedyEnsembleSelector(terms[:, None], targets).fit_weights(range(2), 10)
    probabilities = softmax(weights.combine_margins(terms[weights.member_indices, None]))[1]
    assert targets.sample_weight @ probabilities == pytest.approx(targets.y.sum(), rel=0.01)


def test_selection_among_noise_candidates_scores_at_chance_level():
    scores = []
    for seed in range(30):
        targets, _, rng = simulate_targets(600, seed)
        test_targets, predictions = cross_validate_all(rng.normal(size=(30, 1, 600)), targets)
        scores.append(get_metric("roc-auc", 1).score(test_targets, predictions))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("n_folds", [2, 5, 12])
def test_promoted_candidates_are_excluded_from_their_pruning_folds(n_folds):
    targets, (first, second), _ = simulate_targets(1200, n_folds=n_folds)
    margins = np.stack([first, targets.y + 0.1 * second])[:, None]
    pruning_bias = PruningBias(candidate_indices={1}, fold_count=1)
    test_targets, predictions = cross_validate_all(margins, targets, pruning_bias=pruning_bias)
    is_correct = predictions.y_pred == test_targets.y
    assert is_correct[test_targets.fold_index == 0].mean() < 0.85
    assert is_correct[test_targets.fold_index == n_folds - 1].all()


def test_later_labels_do_not_affect_earlier_predictions_in_time_order():
    targets, terms, _ = simulate_targets(2000)
    targets = replace(targets, is_time_ordered=True)
    flipped = replace(targets, y=np.where(targets.fold_index >= 3, 1 - targets.y, targets.y))
    test_targets, expected = cross_validate_all(terms[:, None], targets)
    _, actual = cross_validate_all(terms[:, None], flipped)
    assert set(test_targets.fold_index) == {1, 2, 3, 4}
    is_early = test_targets.fold_index <= 3
    expected, actual = expected.take(is_early), actual.take(is_early)
    assert np.array_equal(actual.log_probabilities, expected.log_probabilities)
    assert np.array_equal(actual.y_pred, expected.y_pred)
