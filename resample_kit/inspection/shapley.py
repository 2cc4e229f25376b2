"""Shapley values of the log-odds, by permutation sampling (Štrumbelj and Kononenko, 2014).

Each path starts at a synthetic background row and takes the explained row's values one column at a
time. A column's contribution is the change in the log-odds at its step, averaged over the paths.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.inspection.importances import Importances
from resample_kit.inspection.raw_cells import index_raw_cells
from resample_kit.metrics.binary import compute_log_odds
from resample_kit.metrics.predictions import Predictions
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.utils.threads import iter_slices

MAX_EXPLAINED_COLUMNS = 10  # per row; all other columns are replaced together, in one step
MAX_CANDIDATE_COLUMNS = 64  # the most important ones, among which those are selected
MAX_SUPPORT_VECTORS = 1_000  # an SVM with more predicts slowly, and gets a third of the paths
MAX_BATCH_CELLS = 3_000_000


def compute_shapley_values(
    ensemble: Ensemble,
    table: ParsedTable,
    explained_classes: np.ndarray,
    *,
    n_classes: int,
    background: np.ndarray,
    importances: Importances | None,
    min_column_count: int = 1,
) -> np.ndarray:
    """Return each value's contribution to the log-odds of its row's class in `explained_classes`.

    The shape is (rows, features), with NaN for columns that are not explained individually. Every
    row uses the same permutations, so its result does not depend on the other rows.
    """
    ensemble, table, background = index_raw_cells(ensemble, table, background)
    background, feature_count = _subsample_background(ensemble, background), table.values.shape[1]
    column_count = min(feature_count, max(MAX_EXPLAINED_COLUMNS, min_column_count))
    priorities = np.zeros(feature_count) if importances is None else importances.upper_bounds
    ranking = np.argsort(-priorities, kind="stable")
    candidates = np.sort(ranking[: max(MAX_CANDIDATE_COLUMNS, column_count)])
    contributions = np.full(table.values.shape, np.nan)
    class_codes, class_indices = np.unique(explained_classes, return_inverse=True)

    def predict_log_odds(values: np.ndarray) -> np.ndarray:
        scores = ensemble.predict_log_probabilities(ParsedTable(values, table.sparse_blocks))
        predictions = Predictions.from_margins(scores)
        return np.array([compute_log_odds(predictions, code) for code in class_codes])

    cells_per_row = len(background) * column_count * (feature_count + n_classes)
    for batch in iter_slices(len(table), MAX_BATCH_CELLS // cells_per_row):
        values = table.values[batch]
        average_paths = partial(_average_paths, predict_log_odds, values, class_indices[batch])
        columns = np.tile(candidates, (len(values), 1))
        if len(candidates) > column_count:
            columns = _select_columns(average_paths, background, columns, column_count)
        np.put_along_axis(contributions[batch], columns, average_paths(background, columns), axis=1)
    return contributions


def _subsample_background(ensemble: Ensemble, background: np.ndarray) -> np.ndarray:
    """Return every third quantile of each column if `ensemble` is slow, or else `background`."""
    support_count = sum(len(getattr(learner, "support_", ())) for learner in ensemble.learners)
    if support_count <= MAX_SUPPORT_VECTORS:
        return background
    indices = np.sort(background.argsort(axis=0, kind="stable")[1::3], axis=0)
    return np.take_along_axis(background, indices, axis=0)


def _select_columns(
    average_paths: Callable[[np.ndarray, np.ndarray], np.ndarray],
    background: np.ndarray,
    candidates: np.ndarray,
    count: int,
) -> np.ndarray:
    """Return each row's `count` columns with the largest steps on one path and its reverse."""
    median_row = np.sort(background, axis=0)[len(background) // 2]
    steps = average_paths(np.stack([median_row, median_row]), candidates)
    # A negative step counts half: it can interact with other columns, but is seldom reported.
    top_indices = np.argsort(-np.maximum(steps, -steps / 2), axis=1, kind="stable")[:, :count]
    return np.sort(np.take_along_axis(candidates, top_indices, axis=1), axis=1)


def _average_paths(
    predict_log_odds: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    class_indices: np.ndarray,
    background: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """Return the mean step of each of `columns`, over one path per row of `background`.

    `columns` and the result have shape (rows, explained columns). Permutations are antithetic:
    each is also used in reverse.
    """
    (row_count, feature_count), column_count = values.shape, columns.shape[1]
    step_count = column_count + (column_count < feature_count)
    rng = np.random.default_rng(0)
    permutations = [rng.permutation(step_count) for _ in background[::2]]
    orders = np.array(
        [order for forward in permutations for order in (forward, step_count - 1 - forward)]
    )
    # The index into an order of each value. All unexplained columns share the last index.
    order_indices = np.full(values.shape, step_count - 1)
    np.put_along_axis(order_indices, columns, np.arange(column_count), axis=1)

    # (paths, rows, features): the step at which the background value is replaced.
    replacement_steps = orders[:, order_indices]
    is_different = ~np.isclose(background[:, None], values, rtol=0, atol=0, equal_nan=True)
    has_change = np.zeros((len(orders), row_count, step_count), dtype=bool)
    has_change[*np.nonzero(is_different)[:2], replacement_steps[is_different]] = True
    # Every path ends at the row itself, and a step that changes no value needs no prediction.
    has_remaining_change = has_change[..., ::-1].cumsum(axis=2)[..., ::-1] > 0
    log_odds = np.empty((len(orders), row_count, step_count + 1))
    log_odds[...] = predict_log_odds(values)[class_indices, np.arange(row_count), None]
    log_odds[..., 0] = predict_log_odds(background)[class_indices].T
    path, row, step = np.nonzero(has_change[..., :-1] & has_remaining_change[..., 1:])
    is_replaced = replacement_steps[path, row] <= step[:, None]
    intermediate = predict_log_odds(np.where(is_replaced, values[row], background[path]))
    log_odds[path, row, step + 1] = intermediate[class_indices[row], np.arange(len(row))]
    for index in range(step_count):
        before, after = log_odds[..., index], log_odds[..., index + 1]
        log_odds[..., index + 1] = np.where(has_change[..., index], after, before)
    steps = np.take_along_axis(np.diff(log_odds), orders[:, None, :column_count], axis=2)
    return steps.mean(axis=0)
