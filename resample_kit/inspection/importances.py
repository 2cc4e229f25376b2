"""Permutation importance (Breiman, 2001): the out-of-fold AUC lost when a column is permuted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from resample_kit.ensemble.ensemble import MAX_BATCH_CELLS, Ensemble
from resample_kit.inspection.raw_cells import index_raw_cells
from resample_kit.metrics.margins import softmax
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.significance import allocate_balanced_sizes, compute_placement_values
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.stored import Stored
from resample_kit.utils.sampling import sample_by_class

MAX_INDIVIDUAL_COLUMNS = 32  # permuted one at a time; any others are permuted as one group
SCREENING_ROW_COUNT = 24
MIN_ROWS_PER_FOLD = 120  # takes precedence over the prediction budget
MAX_REPEATS = 5

type ColumnGroups = list[np.ndarray]  # arrays of feature indices, each permuted jointly


@dataclass(frozen=True)
class PermutedPredictions:
    """A model's probabilities for a sample of test rows, before and after each permutation."""

    column_groups: ColumnGroups
    targets: OutOfFoldTargets
    baseline: np.ndarray  # (classes, rows)
    permuted: np.ndarray  # (classes, column groups, repeats, rows)


@dataclass(frozen=True)
class Importances(Stored):
    """The permutation importance of each column."""

    column_names: list[str]
    estimates: np.ndarray  # (columns, 3): the importance, and the bounds of its 95% interval

    @classmethod
    def from_folds(
        cls, column_names: Sequence[str], folds: Sequence[PermutedPredictions]
    ) -> Importances | None:
        """Return the importances pooled over `folds`, or None if they have only one class.

        With more than two classes, the AUC is the mean one-vs-rest AUC.
        """
        y = np.concatenate([fold.targets.y for fold in folds])
        sample_weight = np.concatenate([fold.targets.sample_weight for fold in folds])
        groups = np.concatenate([fold.targets.groups for fold in folds])
        groups = np.unique(groups, return_inverse=True)[1]
        baseline = np.concatenate([fold.baseline for fold in folds], axis=-1)
        permuted = np.concatenate([fold.permuted for fold in folds], axis=-1)
        if len(np.unique(y[sample_weight > 0])) < 2:
            return None
        decreases, influence = _compute_auc_decreases(baseline, permuted, y, sample_weight)
        errors = np.array([np.linalg.norm(np.bincount(groups, values)) for values in influence])
        minority_group_count = len(np.unique(groups[y != np.bincount(y).argmax()]))
        half_widths = errors * stdtrit(max(minority_group_count, 2), 0.975)

        estimates, column_groups = np.zeros((len(column_names), 3)), folds[0].column_groups
        for columns, decrease, half_width in zip(
            column_groups, decreases, half_widths, strict=True
        ):
            low, high = decrease - half_width, decrease + half_width
            if len(columns) > 1:  # each column may account for all of the decrease, or for none
                low, high = min(low, 0), max(high, 0)
            estimates[columns] = decrease / len(columns), low, high
        return cls(list(column_names), estimates)

    @property
    def means(self) -> np.ndarray:
        return self.estimates[:, 0]

    @property
    def upper_bounds(self) -> np.ndarray:
        return self.estimates[:, 2]

    def to_frame(self) -> pd.DataFrame:
        """Return `importance`, `low` and `high` by column, in descending order of importance."""
        index = pd.Index(self.column_names, name="column")
        frame = pd.DataFrame(self.estimates, index, ["importance", "low", "high"], copy=True)
        return frame.sort_values("importance", ascending=False, kind="stable")


def predict_permutations(
    ensemble: Ensemble,
    table: ParsedTable,
    targets: OutOfFoldTargets,
    *,
    column_groups: ColumnGroups | None,
    prediction_budget: int,
    n_repeats: int,
) -> PermutedPredictions:
    """Predict a sample of `table` under each permutation, about `prediction_budget` rows in all.

    If `column_groups` is None, they are chosen by screening.
    """
    ensemble, table, _ = index_raw_cells(ensemble, table)
    column_groups = column_groups or _screen_columns(ensemble, table, targets)
    sample_size = max(MIN_ROWS_PER_FOLD, prediction_budget // (len(column_groups) * n_repeats))
    indices = _sample_balanced(targets.y, sample_size)
    result = _predict_sample(ensemble, table, targets, indices, column_groups, n_repeats)
    # Restore the total weight of each class.
    sample = result.targets
    sample_totals = np.bincount(sample.y, sample.sample_weight)[sample.y]
    class_totals = np.bincount(targets.y, targets.sample_weight)[sample.y]
    sample_weight = sample.sample_weight * class_totals / sample_totals
    return replace(result, targets=replace(sample, sample_weight=sample_weight))


def _compute_auc_decreases(
    baseline: np.ndarray, permuted: np.ndarray, y: np.ndarray, sample_weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the decrease in AUC per column group, and the influence of each row on it."""
    classes = np.unique(y[sample_weight > 0])
    classes = classes[-1:] if len(classes) == 2 else classes
    decreases, influence = np.zeros(permuted.shape[1]), np.zeros((permuted.shape[1], len(y)))
    for code in classes:
        is_positive = y == code
        class_totals = np.bincount(is_positive, sample_weight)[is_positive.astype(int)]
        fractions = sample_weight / class_totals / len(classes)
        before = compute_placement_values(baseline[code], is_positive, sample_weight)
        after = np.apply_along_axis(
            compute_placement_values, -1, permuted[code], is_positive, sample_weight
        )
        row_decreases = before - after.mean(axis=1)
        class_decreases = row_decreases @ (fractions * is_positive)
        decreases += class_decreases
        influence += fractions * (row_decreases - len(classes) * class_decreases[:, None])
    return decreases, influence


def _screen_columns(
    ensemble: Ensemble, table: ParsedTable, targets: OutOfFoldTargets
) -> ColumnGroups:
    """Return a group for each of the most influential columns, and one group of all the others.

    The columns are selected by group testing on a few rows.
    """
    all_columns = selected = np.arange(table.values.shape[1])
    indices = _sample_balanced(targets.y, SCREENING_ROW_COUNT)
    while len(selected) > MAX_INDIVIDUAL_COLUMNS:
        groups = np.array_split(selected, min(len(selected), 2 * MAX_INDIVIDUAL_COLUMNS))
        result = _predict_sample(ensemble, table, targets, indices, groups, n_repeats=1)
        changes = result.permuted[:, :, 0] - result.baseline[:, None]
        total_changes = abs(changes).sum(axis=(0, 2))
        top_groups = np.argsort(-total_changes, kind="stable")[: MAX_INDIVIDUAL_COLUMNS // 2]
        selected = np.sort(np.concatenate([groups[index] for index in top_groups]))
    remaining = np.setdiff1d(all_columns, selected)
    return [*selected[:, None], remaining] if len(remaining) else [*selected[:, None]]


def _predict_sample(
    ensemble: Ensemble,
    table: ParsedTable,
    targets: OutOfFoldTargets,
    indices: np.ndarray,
    column_groups: ColumnGroups,
    n_repeats: int,
) -> PermutedPredictions:
    """Predict the rows at `indices` as they are, and with values drawn from any row of `table`."""
    rng, values = np.random.default_rng(0), table.values[indices]
    donor_probabilities = targets.sample_weight / targets.sample_weight.sum()
    donors = table.values[rng.choice(len(table), (n_repeats, len(indices)), p=donor_probabilities)]
    baseline = softmax(ensemble.predict_log_probabilities(table.take(indices)))
    permuted = np.tile(baseline[:, None, None], (1, len(column_groups), n_repeats, 1))
    column_masks = np.zeros((len(column_groups), values.shape[1]), dtype=bool)
    for mask, columns in zip(column_masks, column_groups, strict=True):
        mask[columns] = True
    # A row needs a new prediction only if the permutation changes one of its values.
    is_different = ~np.isclose(donors, values, rtol=0, atol=0, equal_nan=True)
    changes = np.argwhere([is_different[..., columns].any(axis=-1) for columns in column_groups])
    batch_size = MAX_BATCH_CELLS // values.shape[1] + 1
    for start in range(0, len(changes), batch_size):
        group, repeat, row = changes[start : start + batch_size].T
        mixed_values = np.where(column_masks[group], donors[repeat, row], values[row])
        batch = ParsedTable(mixed_values, table.sparse_blocks)
        permuted[:, group, repeat, row] = softmax(ensemble.predict_log_probabilities(batch))
    baseline, permuted = baseline.astype(np.float32), permuted.astype(np.float32)
    return PermutedPredictions(column_groups, targets.take(indices), baseline, permuted)


def _sample_balanced(y: np.ndarray, size: int) -> np.ndarray:
    """Return the indices of about `size` rows, with classes as balanced as their counts allow."""
    counts = np.bincount(y)
    return sample_by_class(y, allocate_balanced_sizes(counts, max(size, 2 * len(counts))), seed=0)
