"""Spline recalibration of out-of-fold probabilities, for choosing a threshold in a tail."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit, log_expit, logit

from resample_kit.metrics.binary import MAX_LOG_ODDS

KNOTS = np.arange(-12.0, 12.1)  # in log-odds
# Prior standard deviations of the correction: its intercept, slope, and change of slope at a knot.
INTERCEPT_PRIOR_STD = 1.0
SLOPE_PRIOR_STD = 0.5
HINGE_PRIOR_STD = 0.22


def recalibrate_probabilities(
    log_odds: np.ndarray, is_positive: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Return probabilities from `log_odds`, corrected by a penalized linear spline.

    Platt scaling is accurate for the bulk of the rows, but a target precision or a cost often puts
    the threshold in a tail. The penalty keeps the correction small where labels are sparse.
    """
    log_odds = log_odds.astype(float).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    grid, grid_index = np.unique(log_odds.round(1), return_inverse=True)
    # Scale the weights so that each positive row is about one observation.
    positive_weight = sample_weight[is_positive].astype(float)
    weight = sample_weight * positive_weight.sum() / (positive_weight @ positive_weight)
    totals = np.bincount(grid_index, weight)
    positives = np.bincount(grid_index, weight * is_positive)

    center = np.median(log_odds[is_positive])
    knot_offsets = grid[:, None] - KNOTS
    hinges = np.where(center < KNOTS, knot_offsets, -knot_offsets).clip(0)
    intercept = np.full_like(grid, INTERCEPT_PRIOR_STD)
    slope = SLOPE_PRIOR_STD * (grid - center)
    basis = np.column_stack([intercept, slope, HINGE_PRIOR_STD * hinges])

    def compute_loss(coefficients: np.ndarray) -> float:
        fitted = grid + basis @ coefficients
        log_likelihood = positives @ log_expit(fitted) + (totals - positives) @ log_expit(-fitted)
        return float(coefficients @ coefficients / 2 - log_likelihood)

    coefficients = np.zeros(basis.shape[1])
    for _ in range(30):  # Newton's method with step halving
        probabilities = expit(grid + basis @ coefficients)
        variances = totals * probabilities * (1 - probabilities)
        hessian = (basis.T * variances) @ basis + np.eye(len(coefficients))
        gradient = basis.T @ (positives - totals * probabilities) - coefficients
        step = np.linalg.solve(hessian, gradient)
        loss = compute_loss(coefficients)
        while abs(step).max() > 1e-3 and compute_loss(coefficients + step) > loss:
            step /= 2
        coefficients += step
        if abs(step).max() < 1e-2:
            break
    # Use the posterior mean, by Gauss-Hermite quadrature: in a sparse tail it is well above the
    # probability at the posterior mode.
    posterior_std = np.sqrt((basis * np.linalg.solve(hessian, basis.T).T).sum(axis=1))
    nodes, node_weights = hermegauss(5)
    corrections = basis @ coefficients + nodes[:, None] * posterior_std
    posterior_mean = node_weights / node_weights.sum() @ expit(grid + corrections)
    grid_corrections = logit(posterior_mean.clip(1e-15, 1 - 1e-15)) - grid
    return expit(log_odds + grid_corrections[grid_index])
