"""Vectorized Platt scaling (Platt, 1999)."""

import numpy as np
from scipy.special import expit

MIN_SLOPE = 0.01  # calibration never reverses a learner's ranking
MAX_ITERATIONS = 50
STEP_TOLERANCE = 0.01


def fit_platt_scaling(
    scores: np.ndarray,
    outcome: np.ndarray,
    sample_weight: np.ndarray,
    prior_slope: float,
    initial_intercept: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `(slope, intercept)` that map `scores` to the log-odds of `outcome`.

    `scores` has shape (..., rows), the other arrays broadcast against it, and both results have
    shape (..., 1). Newton's method maximizes the likelihood under a unit-variance Gaussian prior
    centered on `prior_slope`, which keeps the slope finite when the classes are separable.
    """

    def sum_rows(terms: np.ndarray) -> np.ndarray:
        return terms.sum(axis=-1, keepdims=True)

    slope = np.full((*scores.shape[:-1], 1), prior_slope)
    intercept = np.zeros_like(slope) + initial_intercept
    for _ in range(MAX_ITERATIONS):
        probability = expit(slope * scores + intercept)
        residual = sample_weight * (probability - outcome)
        curvature = sample_weight * probability * (1 - probability)
        slope_gradient = sum_rows(residual * scores) + slope - prior_slope
        intercept_gradient = sum_rows(residual)
        slope_hessian = sum_rows(curvature * scores**2) + 1
        intercept_hessian = sum_rows(curvature) + 1e-6
        cross_hessian = sum_rows(curvature * scores)
        determinant = slope_hessian * intercept_hessian - cross_hessian**2
        slope_step = intercept_hessian * slope_gradient - cross_hessian * intercept_gradient
        slope_step = np.minimum(slope_step / determinant, slope - MIN_SLOPE)
        intercept_step = (intercept_gradient - cross_hessian * slope_step) / intercept_hessian
        step_size = np.maximum(abs(slope_step), abs(intercept_step))
        damping = np.maximum(1, step_size)  # an undamped step overshoots far from the optimum
        slope, intercept = slope - slope_step / damping, intercept - intercept_step / damping
        if step_size.max() < STEP_TOLERANCE:
            break
    return slope, intercept
