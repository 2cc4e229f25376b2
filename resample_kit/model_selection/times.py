"""Operations on the values of a time column."""

import numpy as np
import pandas as pd

from resample_kit.diagnostics import Diagnostic

MAX_ORDER_SAMPLE_ROWS = 200
MAX_REVERSAL_RATIO = 0.05


def is_mostly_sorted(column: np.ndarray) -> bool:
    """Return whether `column` is nearly monotonic. Rows are seldom written in exact time order."""
    column = column[~np.isnan(column)]
    differences = np.diff(column[:: len(column) // MAX_ORDER_SAMPLE_ROWS + 1])
    increases, decreases = np.count_nonzero(differences > 0), np.count_nonzero(differences < 0)
    return bool(min(increases, decreases) < MAX_REVERSAL_RATIO * max(increases, decreases))


def fill_missing_times(name: str, column: np.ndarray) -> tuple[np.ndarray, list[Diagnostic]]:
    """Return the times of `column`, with negative infinity where the row order gives none."""
    is_missing = np.isnan(column)
    if not (missing_count := int(is_missing.sum())):
        return column.copy(), []
    # Sorting a table by the column moves the missing values to one end, where they have no time.
    times = np.full(len(column), np.nan)
    if is_mostly_sorted(column):
        times = pd.Series(column).ffill(limit_area="inside").to_numpy()
    times = np.where(is_missing, times, column)
    message = f"{missing_count:,} row(s) have a missing value in {name!r}."
    if dated_count := missing_count - int(np.isnan(times).sum()):
        message += f" For the folds, {dated_count:,} take the time of the preceding row."
    if dated_count < missing_count:
        message += f" {missing_count - dated_count:,} are in no fold, but the final fit uses them."
    diagnostic = Diagnostic("missing-times", message, name, {"row_count": missing_count})
    return np.nan_to_num(times, nan=-np.inf), [diagnostic]
