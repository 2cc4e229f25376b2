"""A generalized additive model: the log-odds are a sum of one effect per column.

It is fitted by backfitting (Hastie and Tibshirani, 1986) with Newton steps. Each effect has a
Gaussian prior whose variance is estimated from the data (MacKay, 1992), so that an irrelevant
column shrinks to zero and a linear one stays linear, without a parameter search.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from sklearn.utils.metaestimators import available_if

from resample_kit.classifiers.base import Learner, undersample_majority
from resample_kit.schema.anonymity import snap_to_grid
from resample_kit.stored import Stored

BINS_PER_SEGMENT = 4  # fitting rounds a value to this fraction of the distance between two knots
MAX_KNOT_ROWS = 4_000
MIN_CATEGORY_ROWS = 2  # a category that occurs once would identify its row
MAX_STEP = 2.0  # in log-odds; a full Newton step overshoots where the probabilities are near 0
MAX_SWEEPS = 25
LOSS_TOLERANCE = 1e-3  # the relative decrease in loss per sweep below which fitting stops
INITIAL_VARIANCE = 0.1  # of an effect, in squared log-odds
# The prior of each variance is worth this many coefficients, of variance PRIOR_VARIANCE.
PRIOR_DEGREES_OF_FREEDOM = 0.1
PRIOR_VARIANCE = 0.01


@dataclass(frozen=True)
class Effect(Stored):
    """One column's contribution to the log-odds. It is 0 for a typical value.

    A numeric effect is linear between `keys` and constant outside them. A categorical effect is 0
    for a code that is not in `keys`.
    """

    is_categorical: bool
    keys: np.ndarray  # sorted knots or category codes
    values: np.ndarray  # (keys, scores)
    missing_value: np.ndarray  # (scores,)

    def compute_contributions(self, column: np.ndarray) -> np.ndarray:
        """Return the effect of each value of `column`, with shape (rows, scores)."""
        if self.is_categorical:
            indices = self.keys.searchsorted(column).clip(max=len(self.keys) - 1)
            contributions = self.values[indices] * (self.keys[indices] == column)[:, None]
        else:
            contributions = np.column_stack(
                [np.interp(column, self.keys, values) for values in self.values.T]
            )
        contributions[np.isnan(column)] = self.missing_value
        return contributions


class AdditiveClassifier(Learner):
    """A logistic additive model on the `columns` view. Several classes are fitted one-vs-rest.

    `smoothing` multiplies every estimated penalty.
    """

    def __init__(
        self,
        max_knots: int = 24,
        smoothing: float = 1.0,
        majority: float | None = 10,
        categorical_features: list[int] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.max_knots = max_knots
        self.smoothing = smoothing
        self.majority = majority
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        monotone_directions: np.ndarray | None = None,
    ) -> Self:
        """Fit the effects. `monotone_directions`, of shape (scores, columns), has 1, -1 or 0.

        They constrain an effect to be increasing, decreasing or neither.
        """
        self.classes_ = np.unique(y)
        indices, _ = undersample_majority(y, self.majority, self.random_state)
        sampling_weight = (np.bincount(y) / np.bincount(y[indices]))[y[indices]]
        X, y = X[indices], y[indices]
        weights = np.ones(len(y)) if sample_weight is None else sample_weight[indices]
        categorical = set(self.categorical_features or ())
        columns = [
            _bin_categories(column)
            if index in categorical
            else _bin_numbers(column, self.max_knots)
            for index, column in enumerate(X.T)
        ]
        scored_classes = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        if monotone_directions is None:
            monotone_directions = np.zeros((len(scored_classes), X.shape[1]))

        score_terms, intercepts = [], []
        for code, directions in zip(scored_classes, monotone_directions, strict=True):
            terms = [
                _CategoricalTerm(column, self.smoothing)
                if column.basis is None
                else _NumericTerm(column, self.smoothing, direction)
                for column, direction in zip(columns, directions, strict=True)
            ]
            outcome = y == code
            intercept = _backfit_terms(terms, outcome, weights)
            odds_corrections = [
                np.average(sampling_weight[rows], weights=weights[rows])
                for rows in (outcome, ~outcome)
            ]
            intercept += np.log(odds_corrections[0] / odds_corrections[1])
            intercept += sum(term.center_values(weights * sampling_weight) for term in terms)
            score_terms.append(terms)
            intercepts.append(intercept)
        self.intercept_ = np.array(intercepts)
        self.effects_ = [
            column.make_effect(np.column_stack([term.bin_values for term in terms]))
            for column, *terms in zip(columns, *score_terms, strict=True)
        ]
        return self

    # With several classes, the ensemble calibrates `decision_function` only in the absence of
    # `predict_proba`, and the model remains additive only then.
    @available_if(lambda self: len(getattr(self, "classes_", ())) <= 2)
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return super().predict_proba(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return super().predict_proba(X).argmax(axis=1)

    def _compute_scores(self, X: np.ndarray) -> np.ndarray:
        scores = np.tile(self.intercept_, (len(X), 1))
        for effect, column in zip(self.effects_, X.T, strict=True):
            scores += effect.compute_contributions(column)
        return scores


@dataclass(frozen=True)
class _BinnedColumn:
    """A column's rows by bin. The last bin is for missing values."""

    keys: np.ndarray
    bin_indices: np.ndarray
    bin_count: int
    basis: np.ndarray | None  # (bins, coefficients) for a numeric column

    def sum_by_bin(self, row_values: np.ndarray) -> np.ndarray:
        return np.bincount(self.bin_indices, row_values, self.bin_count)

    def make_effect(self, bin_values: np.ndarray) -> Effect:
        stride = 1 if self.basis is None else BINS_PER_SEGMENT
        values = bin_values[::stride][: len(self.keys)].copy()
        return Effect(self.basis is None, self.keys, values, bin_values[-1].copy())


def _bin_categories(codes: np.ndarray) -> _BinnedColumn:
    """Return one bin per repeated code, one for the other codes, and one for missing values."""
    shifted_codes = np.nan_to_num(codes + 1).astype(np.intp)  # 0 for unseen and missing values
    is_key = np.bincount(shifted_codes, minlength=2) >= MIN_CATEGORY_ROWS
    is_key[0] = False
    is_key[1] |= not is_key.any()
    key_count = int(is_key.sum())
    bin_indices = np.where(is_key, is_key.cumsum() - 1, key_count)[shifted_codes]
    bin_indices[np.isnan(codes)] = key_count + 1
    return _BinnedColumn(np.flatnonzero(is_key) - 1.0, bin_indices, key_count + 2, None)


def _bin_numbers(column: np.ndarray, max_knots: int) -> _BinnedColumn:
    """Return the bins, with a basis of a linear trend, a ramp per segment and a missing indicator.

    Independent ramp coefficients make the deviation from the trend a random walk.
    """
    knots = _compute_knots(column, max_knots)
    segment_count = len(knots) - 1
    present_count = segment_count * BINS_PER_SEGMENT + 1
    positions = np.interp(column, knots, np.arange(len(knots)) * float(BINS_PER_SEGMENT))
    bin_indices = np.where(np.isnan(column), present_count, np.rint(positions)).astype(np.intp)

    ramps = np.arange(present_count)[:, None] / BINS_PER_SEGMENT - np.arange(segment_count)
    ramps = ramps.clip(0, 1)
    trend = ramps @ np.diff(knots) / (np.ptp(knots) or 1)
    present_basis = np.column_stack([trend, ramps / np.sqrt(segment_count or 1)])
    counts = np.bincount(bin_indices, minlength=present_count)[:present_count] + 1e-9
    basis = np.zeros((present_count + 1, segment_count + 2))
    basis[:-1, :-1] = present_basis - np.average(present_basis, axis=0, weights=counts)
    basis[-1, -1] = 1.0
    return _BinnedColumn(knots, bin_indices, present_count + 1, basis)


def _compute_knots(column: np.ndarray, max_knots: int) -> np.ndarray:
    """Return quantiles, as round numbers that are legible and identify no row."""
    sample = np.sort(column[:: len(column) // MAX_KNOT_ROWS + 1])
    values, counts = np.unique(
        snap_to_grid(sample[: sample.searchsorted(np.nan)]), return_counts=True
    )
    if len(values) <= max_knots:
        return values if len(values) else np.zeros(1)
    # A frequent value counts as one segment, so that it does not absorb the knots of the others.
    cumulative_counts = np.minimum(counts, len(sample) / max_knots).cumsum()
    fractions = np.r_[0.002, 0.01, np.arange(1, max_knots - 3) / (max_knots - 3), 0.99, 0.998]
    return np.unique(values[cumulative_counts.searchsorted(fractions * cumulative_counts[-1])])


class _Term:
    """The state of one effect while it is fitted."""

    def __init__(self, column: _BinnedColumn, smoothing: float) -> None:
        self.column, self.smoothing = column, smoothing
        self.bin_values = np.zeros(column.bin_count)

    def solve_newton_step(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Return new bin values from the log-likelihood's derivatives per bin."""
        raise NotImplementedError

    def center_values(self, weights: np.ndarray) -> float:
        """Shift `bin_values` so that 0 is a typical effect, and return the amount subtracted."""
        return 0.0  # the prior of a categorical effect already centers it

    def _estimate_penalty(self, degrees_of_freedom: float, sum_of_squares: float) -> float:
        prior_sum = PRIOR_DEGREES_OF_FREEDOM * PRIOR_VARIANCE
        precision = (degrees_of_freedom + PRIOR_DEGREES_OF_FREEDOM) / (sum_of_squares + prior_sum)
        return self.smoothing * precision


class _CategoricalTerm(_Term):
    penalty = 1 / INITIAL_VARIANCE

    def solve_newton_step(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        target = gradient + curvature * self.bin_values
        for _ in range(2):
            shrinkage = curvature / (curvature + self.penalty)
            values = target / (curvature + self.penalty)
            values -= shrinkage * values.sum() / shrinkage.sum()  # the intercept is not penalized
            degrees_of_freedom = shrinkage.sum() - shrinkage @ shrinkage / shrinkage.sum()
            self.penalty = self._estimate_penalty(degrees_of_freedom, values @ values)
        return values


class _NumericTerm(_Term):
    def __init__(self, column: _BinnedColumn, smoothing: float, direction: float) -> None:
        super().__init__(column, smoothing)
        assert column.basis is not None
        self.basis = column.basis * (direction or 1)
        self.direction = direction
        self.penalties = np.full(self.basis.shape[1], 1 / (10 * INITIAL_VARIANCE))

    def solve_newton_step(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        basis = self.basis - curvature @ self.basis / curvature.sum()  # orthogonal to the intercept
        hessian = (basis.T * curvature) @ basis + np.diag(self.penalties)
        target = (gradient + curvature * self.bin_values) @ basis
        covariance = np.linalg.inv(hessian)
        coefficients = covariance @ target
        if self.direction and (coefficients[:-1] < 0).any():
            coefficients = _solve_nonnegative(hessian, target)
        degrees_of_freedom = (1 - self.penalties * covariance.diagonal()) * (coefficients != 0)
        for block in (slice(0, 1), slice(1, -1)):  # the trend, and the deviation from it
            self.penalties[block] = self._estimate_penalty(
                degrees_of_freedom[block].sum(), coefficients[block] @ coefficients[block]
            )
        return self.basis @ coefficients

    def center_values(self, weights: np.ndarray) -> float:
        if self.direction:  # rounding errors can reverse a constant segment
            increasing_values = np.maximum.accumulate(self.direction * self.bin_values[:-1])
            self.bin_values[:-1] = self.direction * increasing_values
        totals = self.column.sum_by_bin(weights)
        mean = float(np.average(self.bin_values, weights=totals))
        self.bin_values -= mean
        self.bin_values[-1] *= totals[-1] > 0  # without missing values in training: the mean
        return mean


def _solve_nonnegative(hessian: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Solve `hessian @ x = target` in the least-squares sense, with `x[:-1] >= 0`."""
    factor = cholesky(hessian)
    # The last coefficient is the difference of two nonnegative ones.
    design = np.column_stack([factor, -factor[:, -1]])
    solution, _ = nnls(design, solve_triangular(factor, target, trans="T"), maxiter=10_000)
    return np.append(solution[:-2], solution[-2] - solution[-1])


def _backfit_terms(terms: Sequence[_Term], outcome: np.ndarray, weights: np.ndarray) -> float:
    """Fit the `bin_values` of each of `terms`, and return the intercept."""
    intercept = float(np.log(weights[outcome].sum() / weights[~outcome].sum()))
    # Updating the odds by a factor per bin avoids an exponential per row and term.
    odds, loss = np.full(len(outcome), np.exp(intercept)), np.inf
    negative_totals = [term.column.sum_by_bin(weights * ~outcome) for term in terms]
    for _ in range(MAX_SWEEPS):
        for term, observed_negatives in zip(terms, negative_totals, strict=True):
            negative_probabilities = 1 / (1 + odds)
            row_negatives = weights * negative_probabilities
            expected_negatives = term.column.sum_by_bin(row_negatives)
            row_negatives *= negative_probabilities
            gradient = expected_negatives - observed_negatives
            curvature = expected_negatives - term.column.sum_by_bin(row_negatives)
            step = term.solve_newton_step(gradient, curvature) - term.bin_values
            intercept_step = (gradient.sum() - curvature @ step) / curvature.sum()
            # One factor for all bins, so that a monotone effect remains monotone.
            damping = max(1.0, np.abs(step + intercept_step).max() / MAX_STEP)
            term.bin_values += step / damping
            intercept += intercept_step / damping
            odds *= np.exp((step + intercept_step) / damping).take(term.column.bin_indices)
        previous_loss, loss = loss, weights @ np.log1p(np.where(outcome, 1 / odds, odds))
        if abs(previous_loss - loss) < LOSS_TOLERANCE * loss:
            break
    return intercept
