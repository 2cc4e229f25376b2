"""Row subsamples for the two searches, so that their cost scales with the minority classes."""

from dataclasses import replace

import numpy as np

from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.folds import Folds
from resample_kit.model_selection.splits import Split
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.utils.sampling import sample_by_class

# The model search keeps ten majority rows per minority row, clipped to these bounds.
MIN_MAJORITY_ROWS, MAX_MAJORITY_ROWS = 300_000, 500_000
# In the sampler search, a training set grows until it has this many minority rows, or total rows.
MIN_MINORITY_ROWS, MAX_TRAINING_ROWS = 50, 100_000
REFERENCE_WIDTH = 200  # with more encoded columns, a training set has proportionally fewer rows
MIN_TRAINING_ROWS_PER_CLASS = 6  # a row and its five neighbors
MIN_TEST_ROWS_PER_CLASS = 150  # per fold


def estimate_encoded_width(dataset: Dataset) -> int:
    """Return the approximate number of columns in the matrix that samplers receive."""
    sample_values = dataset.values[:: len(dataset.y) // 5_000 + 1]
    return MatrixEncoder(dataset.schema).fit_layout(sample_values).column_count


def compute_model_sample_sizes(class_counts: np.ndarray) -> np.ndarray:
    """Return the number of rows of each class beyond which a model no longer improves."""
    minority_count = int(class_counts.sum() - class_counts.max())
    max_class_size = min(
        max(10 * minority_count, MIN_MAJORITY_ROWS), max(MAX_MAJORITY_ROWS, 2 * minority_count)
    )
    return np.minimum(class_counts, max_class_size)


def subsample_for_model_search(folds: Folds, max_rows: int | None, seed: int) -> Folds:
    """Return `folds` with all minority rows, and as many majority rows as still improve a model.

    `max_rows` is the classifier's limit on the total number of rows, if it has one.
    """
    class_counts = folds.dataset.class_counts
    sample_sizes = compute_model_sample_sizes(class_counts)
    if max_rows and sample_sizes.sum() > max_rows:
        # Up to a quarter of the rows is reserved for the minority classes.
        reserved = np.minimum(sample_sizes, max_rows // 4 // (len(class_counts) - 1))
        excess = sample_sizes - reserved
        sample_sizes = reserved + excess * (max_rows - reserved.sum()) // excess.sum()
    if sample_sizes.sum() == class_counts.sum():
        return folds
    is_selected: np.ndarray = np.zeros(class_counts.sum(), dtype=bool)
    is_selected[sample_by_class(folds.dataset.y, sample_sizes, seed)] = True
    splits = [(train[is_selected[train]], test[is_selected[test]]) for train, test in folds.splits]
    return _select_rows(folds, is_selected, splits, sampling_weight=class_counts / sample_sizes)


def subsample_for_sampler_search(
    folds: Folds, target_rows: int, max_rows: int | None, seed: int
) -> Folds:
    """Return `folds` with training sets of about `target_rows` rows, and smaller test sets.

    Training sets keep the dataset's class ratio, on which a sampler's best parameters depend. Test
    sets affect nothing that is fitted, so they over-represent the minority classes.
    """
    y, class_counts = folds.dataset.y, folds.dataset.class_counts
    population_counts = folds.dataset.population_counts
    sampling_weights = folds.dataset.sampling_weights_by_class
    minority_fraction = 1 - population_counts.max() / population_counts.sum()
    width_scale = np.clip(REFERENCE_WIDTH / estimate_encoded_width(folds.dataset), 0.2, 1)
    min_training_size = min(MIN_MINORITY_ROWS / minority_fraction, MAX_TRAINING_ROWS * width_scale)
    training_size = max(target_rows * width_scale, min_training_size)
    training_size = int(min(training_size, 0.8 * (max_rows or np.inf)))
    if population_counts.sum() <= 1.25 * training_size:
        return folds

    test_rows_per_class = len(folds.splits) * max(MIN_TEST_ROWS_PER_CLASS, training_size // 20)
    class_factors = np.where(class_counts == class_counts.max(), 2, 1)
    test_sizes = np.minimum(class_counts, test_rows_per_class * class_factors)
    is_test = np.zeros(len(y), dtype=bool)
    is_test[sample_by_class(y, test_sizes, seed)] = True

    is_selected, splits = is_test.copy(), []
    for fold_index, (train, test) in enumerate(folds.splits):
        # In a sample of a large file, this restores the file's class ratio.
        available_sizes = np.bincount(y[train]) * sampling_weights / sampling_weights.max()
        sample_sizes = available_sizes * min(1, training_size / available_sizes.sum())
        sample_sizes = np.maximum(sample_sizes.round(), MIN_TRAINING_ROWS_PER_CLASS).astype(int)
        train = train[sample_by_class(y[train], sample_sizes, [seed, fold_index])]
        is_selected[train] = True
        splits.append((train, test[is_test[test]]))
    return _select_rows(folds, is_selected, splits, sampling_weight=class_counts / test_sizes)


def _select_rows(
    folds: Folds, is_selected: np.ndarray, splits: list[Split], sampling_weight: np.ndarray
) -> Folds:
    """Return `folds` with only the selected rows. `sampling_weight` has one value per class."""
    index_map = np.cumsum(is_selected) - 1
    return replace(
        folds,
        dataset=folds.dataset.take(np.flatnonzero(is_selected)),
        splits=[(index_map[train], index_map[test]) for train, test in splits if len(test)],
        class_weights=folds.class_weights * sampling_weight,
    )
