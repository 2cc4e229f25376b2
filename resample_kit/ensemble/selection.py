"""Ensemble selection from out-of-fold margins."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from resample_kit.ensemble.calibration import fit_platt_scaling
from resample_kit.ensemble.ensemble import EnsembleWeights
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.utils.sampling import sample_by_class

SELECTION_ROUNDS = 20
OBSERVED_PRIOR_WEIGHT = 3  # of the Brier score at the observed class priors, against balanced ones
RIDGE_PENALTY = 2.0  # shrinks towards equal weights; divided by the smallest class's row count
MAX_SELECTION_CELLS = 150_000  # candidates x margins x rows; more rows add time but little accuracy
MIN_ROWS_PER_CLASS = 30  # with ten or more classes, the largest class gets a multiple
MAX_CALIBRATION_ROWS = 50_000  # per class, for two classes


class GreedyEnsembleSelector:
    """Ensemble selection (Caruana et al., 2004) by the Brier score.

    Picking the single best candidate mostly selects noise. The Brier score is smooth, needs no
    threshold, and rewards members whose errors are uncorrelated. Each candidate is Platt-scaled
    first. The score is computed at the observed class priors, where the rows with the highest
    probabilities dominate it, and at balanced priors, where the rows near the base rate do.
    """

    def __init__(self, margins: np.ndarray, targets: OutOfFoldTargets) -> None:
        """`margins` has shape (n_candidates, n_margins, n_rows)."""
        self.margins, self.targets = margins, targets
        n_candidates, n_margins, _ = margins.shape
        n_classes = max(2, n_margins)
        self._class_indicators = (targets.y == np.arange(n_classes)[:, None])[-n_margins:]

        class_counts = np.bincount(targets.y)
        class_totals = np.bincount(targets.y, targets.sample_weight)
        max_rows = MAX_SELECTION_CELLS // (n_candidates * n_margins * n_classes)
        multipliers = np.where(class_counts == class_counts.max(), 1 + n_classes // 10, 1)
        sample_sizes = np.minimum(class_counts, max(MIN_ROWS_PER_CLASS, max_rows) * multipliers)
        rows, sample_weight = _subsample_rows(targets, sample_sizes)
        indicators = self._class_indicators[:, rows]
        priors = (class_totals / class_totals.sum())[-n_margins:, None]
        self._prior_log_odds = logit(priors)
        # Both sides of each one-vs-rest problem get a total weight of that class's sample size.
        side_priors = np.where(indicators, priors, 1 - priors)
        balanced_weight = sample_weight / class_totals.sum() / side_priors
        balanced_weight *= sample_sizes[-n_margins:, None] if n_margins > 1 else sample_sizes.min()

        sample = margins[:, :, rows].astype(float)
        center, scale = sample.mean(2, keepdims=True), sample.std(2, keepdims=True) + 1e-6
        slopes, intercepts = fit_platt_scaling(
            (sample - center) / scale, indicators, balanced_weight, prior_slope=0.0
        )
        self._coefficients = slopes / scale
        self._intercepts = intercepts - self._coefficients * center

        log_odds = self._coefficients * sample + self._intercepts
        balanced_gram = _compute_error_gram(log_odds, indicators, balanced_weight)
        observed_gram = _compute_error_gram(
            log_odds + self._prior_log_odds, indicators, sample_weight
        )
        self.error_gram = balanced_gram + OBSERVED_PRIOR_WEIGHT * observed_gram
        self.error_gram += np.diag(self.error_gram.diagonal()) * RIDGE_PENALTY / sample_sizes.min()

    def select_fractions(self, pool: Sequence[int], max_members: int) -> np.ndarray:
        """Return the weight of each candidate in `pool`, by greedy selection with replacement."""
        error_gram, counts = self.error_gram[np.ix_(pool, pool)], np.zeros(len(pool))
        for _ in range(SELECTION_ROUNDS):
            added_error = 2 * error_gram @ counts + error_gram.diagonal()
            if np.count_nonzero(counts) >= max_members:
                added_error[counts == 0] = np.inf
            counts[added_error.argmin()] += 1
        return counts / SELECTION_ROUNDS

    def fit_weights(self, pool: Sequence[int], max_members: int) -> EnsembleWeights:
        """Average the selected members' log-odds, and recalibrate at the observed class priors."""
        fractions = self.select_fractions(pool, max_members)
        order = np.argsort(-fractions, kind="stable")[: np.count_nonzero(fractions)]
        member_indices, fractions = np.asarray(pool)[order], fractions[order]
        coefficients = fractions[:, None, None] * self._coefficients[member_indices]
        intercept = (fractions[:, None, None] * self._intercepts[member_indices]).sum(axis=0)
        rows, sample_weight = self._calibration_sample
        log_odds = (coefficients * self.margins[member_indices][:, :, rows]).sum(axis=0) + intercept
        slope, offset = fit_platt_scaling(
            log_odds,
            self._class_indicators[:, rows],
            sample_weight,
            prior_slope=1.0,
            initial_intercept=self._prior_log_odds,
        )
        return EnsembleWeights(
            member_indices, fractions, slope * coefficients, slope * intercept + offset
        )

    @cached_property
    def _calibration_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Row indices, and weights that average 1 over the rows of the smallest class."""
        class_counts = np.bincount(self.targets.y)
        max_rows = MAX_CALIBRATION_ROWS // min(len(self._class_indicators), 25)
        rows, sample_weight = _subsample_rows(self.targets, np.minimum(class_counts, max_rows))
        is_minority = self.targets.y[rows] == class_counts.argmin()
        return rows, sample_weight / sample_weight[is_minority].mean()


def _compute_error_gram(
    log_odds: np.ndarray, indicators: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Return the Gram matrix of the candidates' errors, relative to the best candidate's.

    The Brier score of any weighted average of the candidates is a quadratic form in it.
    """
    row_scales = np.sqrt(sample_weight / sample_weight.sum(axis=-1, keepdims=True))
    errors = (expit(log_odds) - indicators) * row_scales
    errors = errors.reshape(len(errors), -1)
    gram = errors @ errors.T
    return gram / (gram.diagonal().min() + 1e-12)


def _subsample_rows(
    targets: OutOfFoldTargets, sample_sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `sample_sizes` rows per class, and weights that preserve each class's total."""
    rows = sample_by_class(targets.y, sample_sizes, seed=0)
    y, sample_weight = targets.y[rows], targets.sample_weight[rows]
    class_scales = np.bincount(targets.y, targets.sample_weight) / np.bincount(y, sample_weight)
    return rows, sample_weight * class_scales[y]
