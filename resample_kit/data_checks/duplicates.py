"""Classification of identical rows as duplicates, which share a fold, or as random collisions.

New data will also contain a frequent combination of values, so a model may validly memorize it.
New data will not contain a row that was appended twice or drawn again by a sampler.
"""

import numpy as np
import pandas as pd

from resample_kit.neighbors.geometry import hash_rows
from resample_kit.schema.parsed_table import ParsedTable

MAX_SAMPLE_CELLS = 500_000
# The tolerated ratio of observed to expected collisions. No simple model of real columns predicts
# their collisions more accurately.
MAX_COLLISION_RATIO = 1.3
MARKOV_ORDERS = (1, 3, 8, 30)  # the numbers of preceding columns on which a column may depend
MIN_SEQUENCE_SUPPORT = 3  # the distinct rows that must contain a sequence of values
MIN_PROBABILITY = 1e-12  # a less probable row has no collision in a table of any realistic size
# A row is a frequent value if it occurs this many times more often than is typical for its class.
FREQUENT_ROW_FACTOR = 20
MIN_DISTINCT_ROWS = 20  # the counts of fewer distinct rows may have a common divisor by chance


def find_duplicate_codes(table: ParsedTable, y: np.ndarray) -> np.ndarray:
    """Return a zero-based code per row. Only duplicates have equal codes."""
    row_codes = _factorize_rows(table)
    if row_codes.max() == len(y) - 1:
        return row_codes

    # If a class was replicated k times, each k identical rows of that class are one occurrence.
    n_classes = y.max() + 1
    labeled_codes, _ = pd.factorize(row_codes * n_classes + y)
    occurrence_index, replica_index = np.divmod(
        _count_previous_occurrences(labeled_codes), _compute_replication_factors(y, row_codes)[y]
    )
    original_indices = np.flatnonzero(replica_index == 0)  # the table before any replication
    occurrence_counts = np.bincount(labeled_codes[original_indices])[labeled_codes]
    first_indices = original_indices[occurrence_index[original_indices] == 0]
    distinct_counts = np.bincount(y[first_indices])
    log_count_sums = np.bincount(y[first_indices], np.log(occurrence_counts[first_indices]))
    typical_counts = np.exp(log_count_sums / distinct_counts)  # the geometric mean per class

    # Some rows, such as all-zero rows, are far more frequent than others. Duplication is more
    # uniform than that.
    is_frequent = occurrence_counts >= FREQUENT_ROW_FACTOR * typical_counts[y]
    is_collision = np.bincount(row_codes, is_frequent)[row_codes] > 0

    # A class with more repetition than the most diverse class is down-weighted in the frequency
    # estimates. If several classes have nearly all distinct rows, the largest is the reference,
    # since its size alone explains its repetition.
    is_diverse = distinct_counts + 3 * np.sqrt(distinct_counts) >= distinct_counts.max()
    reference_class = np.argmax(is_diverse * np.bincount(y))
    class_weights = np.minimum(1, typical_counts[reference_class] / typical_counts)
    if _are_random_collisions(
        table.values,
        y,
        row_codes=row_codes,
        original_indices=original_indices,
        class_weights=class_weights,
        is_undecided=~is_collision,
    ):
        is_collision[:] = True

    # Colliding rows get a code per occurrence and class. Duplicates keep one code.
    occurrence_codes = np.where(is_collision, 1 + occurrence_index * n_classes + y, 0)
    duplicate_codes, _ = pd.factorize(row_codes + occurrence_codes * (row_codes.max() + 1))
    return duplicate_codes


def _factorize_rows(table: ParsedTable) -> np.ndarray:
    """Return a zero-based code per distinct row, in order of first appearance."""
    column_blocks, start = [], 0
    for feature_index, sparse_block in sorted(table.sparse_blocks.items()):
        # Identical rows of a sparse block may have different indices in it, so compare digests.
        # A missing value has the index -1, which selects the appended NaN.
        projection = np.random.default_rng(0).random(sparse_block.shape[1])
        digests = np.append(sparse_block @ projection, np.nan)
        block_indices = np.nan_to_num(table.values[:, [feature_index]], nan=-1).astype(np.intp)
        column_blocks += [table.values[:, start:feature_index], digests[block_indices]]
        start = feature_index + 1
    hashes = np.zeros(len(table), dtype=np.uint64)
    for column_block in (*column_blocks, table.values[:, start:]):
        hashes = pd.util.hash_array(hashes) + hash_rows(column_block)
    row_codes, _ = pd.factorize(hashes)
    return row_codes


def _count_previous_occurrences(keys: np.ndarray) -> np.ndarray:
    return pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()


def _compute_replication_factors(y: np.ndarray, row_codes: np.ndarray) -> np.ndarray:
    """Return, for each class, the greatest common divisor of the counts of its distinct rows."""
    factors = []
    for class_code in range(y.max() + 1):
        counts = np.unique_counts(row_codes[y == class_code]).counts
        factors.append(np.gcd.reduce(counts) if len(counts) >= MIN_DISTINCT_ROWS else 1)
    return np.array(factors)


def _are_random_collisions(
    values: np.ndarray,
    y: np.ndarray,
    *,
    row_codes: np.ndarray,
    original_indices: np.ndarray,
    class_weights: np.ndarray,
    is_undecided: np.ndarray,
) -> bool:
    """Return whether the value frequencies explain every class's number of identical rows.

    Frequencies are estimated from the rows at `original_indices`, weighted by `class_weights`.
    Of those rows, only the ones in the mask `is_undecided` are tested.
    """
    rng = np.random.default_rng(0)
    sample_size = max(MAX_SAMPLE_CELLS // values.shape[1], 5_000)
    # Every class is represented in the sample, and rows are weighted by the inverse sampling rate.
    class_counts = np.bincount(y[original_indices])
    sampling_rates = np.minimum(
        1, sample_size / class_counts.sum() + sample_size / 10 / len(class_counts) / class_counts
    )
    is_sampled = rng.random(len(original_indices)) < sampling_rates[y[original_indices]]
    indices = original_indices[is_sampled]
    probabilities = _estimate_row_probabilities(
        values[indices], row_codes[indices], (class_weights / sampling_rates)[y[indices]]
    )

    # A log scale keeps a few large sets of identical rows from dominating the comparison.
    other_row_count = class_counts @ class_weights - 1
    simulated_counts = rng.poisson(other_row_count * probabilities, size=(8, len(indices)))
    observed_counts = np.bincount(row_codes[original_indices])[row_codes[indices]]
    observed, expected = (
        np.bincount(y[indices], is_undecided[indices] * log_counts)
        for log_counts in (np.log(observed_counts), np.log1p(simulated_counts).mean(axis=0))
    )
    # If one class has fewer collisions than expected, as in a designed experiment, all should.
    expected *= min(1, ((observed + 3 * np.sqrt(expected) + 1) / (expected + 1)).min())
    upper_bounds = MAX_COLLISION_RATIO * expected + 3 * np.sqrt(expected)
    return bool(observed.any() and (observed <= upper_bounds).all())


def _estimate_row_probabilities(
    values: np.ndarray, row_codes: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Return each row's probability under a variable-order Markov chain over the columns.

    The chain accounts for dependent columns, such as one-hot columns. A sequence of values is used
    only if several distinct rows contain it, or every row would be predicted from its duplicates.
    """
    row_count, inverse_counts = len(values), 1 / _count_matching_rows(row_codes)
    probabilities = np.ones(row_count)
    # The difference of two prefix sums of hashes is the hash of a sequence of columns.
    prefix_hashes = [np.zeros(row_count, dtype=np.uint64)]
    for index, column in enumerate(values.T):
        column_hashes = pd.util.hash_array(hash_rows(column[:, None]) + np.uint64(index))
        prefix_hashes.append(prefix_hashes[-1] + column_hashes)
        conditionals = _count_matching_rows(column_hashes, sample_weight) / sample_weight.sum()
        for order in sorted({min(order, index) for order in MARKOV_ORDERS} - {0}):
            sequence_hashes = prefix_hashes[-1] - prefix_hashes[-2 - order]
            support = _count_matching_rows(sequence_hashes, inverse_counts)
            is_supported = support > MIN_SEQUENCE_SUPPORT - 0.5
            if not is_supported.any():
                break
            context_hashes = prefix_hashes[-2] - prefix_hashes[-2 - order]
            sequence_weights = _count_matching_rows(sequence_hashes, sample_weight)
            context_weights = _count_matching_rows(context_hashes, sample_weight)
            conditionals[is_supported] = (sequence_weights / context_weights)[is_supported]
        probabilities *= conditionals
        if probabilities.max() < MIN_PROBABILITY:
            break
    return probabilities


def _count_matching_rows(keys: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return, for each row, the number of rows with its key, or the sum of their `weights`."""
    codes, _ = pd.factorize(keys)
    return np.bincount(codes, weights)[codes]
