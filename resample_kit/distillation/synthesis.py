"""The synthetic rows that the teacher scores: near the training rows, or along its boundary."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from resample_kit.distillation.teacher import Teacher
from resample_kit.neighbors.geometry import compute_squared_norms
from resample_kit.neighbors.shared import find_neighbors_excluding_self
from resample_kit.resampling.column_info import ColumnInfo
from resample_kit.utils.fold_cache import shared_in_fold
from resample_kit.utils.sampling import sample_by_class

NEIGHBOR_COUNT = 10
MAX_SEED_ROWS = 4_000  # over all classes; bounds the neighbor search
SWAP_PROBABILITY = 0.05  # that a cell comes from an unrelated row

REGION_COUNT = 20  # each has its own linear approximation of the teacher
MIN_REGION_ROWS = 200
MAX_GRADIENT_COLUMNS = 100
RIDGE_PENALTY = 5.0
MAX_PAIR_MARGIN = 2.5  # in log-odds; the approximation does not reach the boundary from further
PAIR_RADIUS = 0.7  # in standard deviations of a column


@dataclass(frozen=True)
class ScoredRows:
    """Synthetic rows with the teacher's scores."""

    X: np.ndarray
    parents: np.ndarray  # (rows, 2): the seed, which is also the donor, and its partner
    log_probabilities: np.ndarray  # (classes, rows)

    @property
    def nbytes(self) -> int:
        return self.X.nbytes + self.parents.nbytes + self.log_probabilities.nbytes


@shared_in_fold
def draw_scored_rows(
    X: np.ndarray,
    y: np.ndarray,
    teacher: Teacher,
    columns: ColumnInfo,
    *,
    row_count: int,
    spread: float,
    seed: int,
) -> ScoredRows:
    """Return `row_count` valid rows near `X`, seeded equally often from each class.

    A row is interpolated from a seed towards one of its neighbors of any class, and displaced by
    `spread` times the difference of two other neighbors, which follows the local covariance.
    """
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    candidates = sample_by_class(y, np.full(n_classes, MAX_SEED_ROWS // n_classes), seed)
    neighbor_count = min(NEIGHBOR_COUNT, len(X) - 1)
    _, neighbors = find_neighbors_excluding_self(X, candidates, neighbor_count)
    class_sizes = np.bincount(y[candidates])[y[candidates]]
    selected = rng.choice(len(candidates), row_count, p=1 / class_sizes / n_classes)
    seeds = candidates[selected]
    partners, first, second = neighbors[selected, rng.integers(neighbor_count, size=(3, row_count))]

    rows = X[seeds] + rng.random((row_count, 1)) * (X[partners] - X[seeds])
    rows += spread * (X[first] - X[second])
    # The columns of one category are swapped together.
    is_swapped = rng.random(rows.shape)[:, columns.feature_indices] < SWAP_PROBABILITY
    rows = np.where(is_swapped, X[rng.integers(len(X), size=row_count)], rows)
    return _score_rows(rows, np.column_stack([seeds, partners]), X, teacher, columns)


def make_boundary_pairs(
    X: np.ndarray,
    teacher: Teacher,
    columns: ColumnInfo,
    scored_rows: ScoredRows,
    *,
    class_bias: np.ndarray,
    pair_count: int,
) -> ScoredRows:
    """Return pairs of rows that mirror each other across the teacher's decision boundary.

    The nearer row of a pair tells on which side of the boundary's tangent plane a query lies, so a
    nearest-neighbor classifier becomes piecewise linear. Only numeric columns move.
    """
    scores = scored_rows.log_probabilities + class_bias
    second_class, first_class = np.argsort(scores, axis=0)[-2:]
    margins = _compute_class_margins(scores, first_class, second_class)
    # The rows are in random order, so this is a sample of the rows near the boundary.
    selected = np.argsort(margins > MAX_PAIR_MARGIN, kind="stable")[:pair_count]
    selected = selected[margins[selected] <= max(MAX_PAIR_MARGIN, np.quantile(margins, 0.1))]
    first_class, second_class = first_class[selected], second_class[selected]

    moved_columns = _select_gradient_columns(scored_rows.X, scores, columns)
    if not len(moved_columns):
        return scored_rows
    values = scored_rows.X[:, moved_columns]
    regions, coefficients = _fit_local_models(values, scores, np.exp(-margins / 2), selected)
    gradients = np.zeros((len(selected), X.shape[1]))
    gradients[:, moved_columns] = (
        coefficients[regions, first_class] - coefficients[regions, second_class]
    )
    norms = np.sqrt(compute_squared_norms(gradients))[:, None] + 1e-9
    normals, column_std = gradients / norms, np.sqrt(values.var(axis=0).mean())

    def step_to_boundary(rows: np.ndarray, row_margins: np.ndarray) -> np.ndarray:
        distances = (row_margins[:, None] / norms).clip(-4 * column_std, 4 * column_std)
        return rows - distances * normals

    centers = step_to_boundary(scored_rows.X[selected], margins[selected])
    center_scores = teacher.predict_log_probabilities(centers) + class_bias
    residuals = _compute_class_margins(center_scores, first_class, second_class)
    centers = step_to_boundary(centers, 0.7 * residuals)  # damped, since trees are not smooth
    offsets = PAIR_RADIUS * column_std * normals
    parents = np.tile(scored_rows.parents[selected], (2, 1))
    return _score_rows(
        np.vstack([centers + offsets, centers - offsets]), parents, X, teacher, columns
    )


def _score_rows(
    rows: np.ndarray, parents: np.ndarray, X: np.ndarray, teacher: Teacher, columns: ColumnInfo
) -> ScoredRows:
    """Project first, so that the teacher scores the rows that the classifier will receive."""
    rows = columns.project_rows(rows, X[parents[:, 0]])
    return ScoredRows(rows, parents, teacher.predict_log_probabilities(rows))


def _compute_class_margins(
    scores: np.ndarray, first_class: np.ndarray, second_class: np.ndarray
) -> np.ndarray:
    rows = np.arange(scores.shape[1])
    return scores[first_class, rows] - scores[second_class, rows]


def _select_gradient_columns(
    rows: np.ndarray, scores: np.ndarray, columns: ColumnInfo
) -> np.ndarray:
    """Return the numeric columns, or those of them that covary most with the scores."""
    numeric = np.flatnonzero(~columns.is_categorical)
    covariances = (scores - scores.mean(axis=1, keepdims=True)) @ rows[:, numeric]
    order = np.argsort(-abs(covariances).sum(axis=0), kind="stable")
    strongest = order[:MAX_GRADIENT_COLUMNS]
    selected_columns = numeric[strongest]
    return np.sort(selected_columns)


def _fit_local_models(
    values: np.ndarray, scores: np.ndarray, weights: np.ndarray, selected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each selected row's region, and the slopes (regions, classes, columns) of `scores`.

    Each region's weighted ridge regression is shrunk towards the regression on all rows.
    """
    std = np.sqrt(values.var(axis=0).mean()) + 1e-12
    values = (values - values.mean(axis=0)) / std
    design, targets = np.column_stack([values, np.ones(len(values))]), scores.T
    penalty = RIDGE_PENALTY * np.diag(np.append(np.ones(values.shape[1]), 1e-9))

    def solve_ridge(rows: np.ndarray | slice, residuals: np.ndarray) -> np.ndarray:
        weighted = design[rows].T * weights[rows]
        return solve(weighted @ design[rows] + penalty, weighted @ residuals[rows], assume_a="pos")

    global_model = solve_ridge(slice(None), targets)
    residuals = targets - design @ global_model
    centers = values[selected[:REGION_COUNT]]
    distances = compute_squared_norms(values) - 2 * centers @ values.T
    distances += compute_squared_norms(centers)[:, None]
    region_size = min(max(3 * len(values) // REGION_COUNT, MIN_REGION_ROWS), len(values) - 1)
    nearest_rows = np.argpartition(distances, region_size, axis=1)[:, :region_size]
    models = np.array([global_model + solve_ridge(rows, residuals) for rows in nearest_rows])
    return distances[:, selected].argmin(axis=0), models[:, :-1].transpose(0, 2, 1) / std
