"""Evidence that a row lies on the line segment between two of its neighbors."""

from functools import cached_property

import numpy as np

from resample_kit.data_checks.continuous_columns import (
    MAX_DISCRETE_VALUES,
    find_continuous_columns,
    make_sample_slice,
)
from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.schema.schema import Schema
from resample_kit.utils.threads import iter_slices

# The parents of a synthetic row are near neighbors of each other, and therefore of that row.
NEIGHBOR_COUNT = 24
PAIR_COUNT = 3  # the pairs of neighbors to test: those in the most nearly opposite directions
MAX_COLUMNS = 16
MAX_SEARCH_CELLS = 20_000_000
BATCH_SIZE = 500
# In rounding steps. The row and both endpoints may each have been rounded or truncated.
MAX_RESIDUAL = 1.25
# The bound of a perturbation is the larger of these: rounding steps, and standard deviations.
PERTURBATION_STEPS, PERTURBATION_STD = 4, 0.02
MIN_PARALLEL_COSINE = 0.995
MIN_INTEGER_ROWS = 100  # to establish that a column is integer-valued in a class
NON_INTEGER_EVIDENCE = 30  # in nats, for a fractional value in an integer-valued column
FLOAT32_RESOLUTION = 3e-7  # the relative spacing of single precision, with a safety margin


class CollinearityScorer:
    """Scores rows in the columns that a sampler would interpolate, allowing for rounding."""

    def __init__(self, schema: Schema, values: np.ndarray, y: np.ndarray) -> None:
        self.schema, self.values = schema, values
        sample_slice = make_sample_slice(len(values))
        self.sample_values = values[sample_slice]
        self.continuous_columns = find_continuous_columns(schema, values)
        # Integers may be codes, which a sampler copies. They are used only as a fallback.
        fractional_columns = [
            index
            for index in self.continuous_columns
            if (self.sample_values[:, index] % 1 > 0).any()
        ]
        columns = fractional_columns if len(fractional_columns) >= 3 else self.continuous_columns
        self.columns = columns[:MAX_COLUMNS]
        self.integer_columns = _find_interpolated_integer_columns(
            self.sample_values, y[sample_slice], fractional_columns
        )

    @cached_property
    def encoder(self) -> MatrixEncoder:
        return MatrixEncoder(self.schema).fit(self.sample_values)

    @property
    def max_search_rows(self) -> int:
        return MAX_SEARCH_CELLS // self.encoder.column_count

    @cached_property
    def rounding_steps(self) -> np.ndarray:
        return np.array(
            [_estimate_rounding_step(self.sample_values[:, index]) for index in self.columns]
        )

    def has_fractions_in_integer_columns(self, indices: np.ndarray) -> np.ndarray:
        return (self.values[indices][:, self.integer_columns] % 1 > 0).any(axis=1)

    def find_segments(
        self, reference_indices: np.ndarray, query_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each query row's evidence in nats, and the indices of its best two endpoints.

        The evidence is 0 unless the row is between two reference rows.
        """
        evidence, endpoints = self._score_queries(reference_indices, self.values[query_indices])
        is_non_integer = self.has_fractions_in_integer_columns(query_indices)
        return np.maximum(NON_INTEGER_EVIDENCE * is_non_integer, evidence), endpoints

    def count_directions(self, index: int, neighbor_indices: np.ndarray) -> int:
        """Return the number of distinct lines from the row at `index` to its neighbors."""
        offsets = np.nan_to_num(self.values[neighbor_indices] - self.values[index])[:, self.columns]
        offsets /= np.nanstd(self.sample_values[:, self.columns], axis=0)
        offsets /= np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-300
        is_parallel = np.abs(offsets @ offsets.T) > MIN_PARALLEL_COSINE
        return int(np.count_nonzero(~np.tril(is_parallel, -1).any(axis=1)))

    def compute_null_evidence(
        self, reference_indices: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        """Return the evidence after a small perturbation moves the query rows off any segment."""
        queries = self.values[query_indices]
        std = np.nanstd(self.sample_values[:, self.columns], axis=0)
        bounds = np.maximum(PERTURBATION_STEPS, PERTURBATION_STD * std / self.rounding_steps)
        shape = len(queries), len(self.columns)
        perturbations = np.random.default_rng(0).uniform(-bounds, bounds, shape).round()
        queries[:, self.columns] += perturbations * self.rounding_steps
        evidence, _ = self._score_queries(reference_indices, queries)
        return evidence

    def _score_queries(
        self, reference_indices: np.ndarray, queries: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        references = self.values[reference_indices]
        evidence, endpoints = np.zeros(len(queries)), np.zeros((len(queries), 2), dtype=np.intp)
        neighbor_count = min(NEIGHBOR_COUNT + 1, len(references))
        if neighbor_count < 3 or not len(queries):
            return evidence, endpoints
        # The sampler may have searched for neighbors in either scaled or unscaled columns.
        for transform in (self.encoder.transform, self._select_unscaled_columns):
            _, neighbor_indices = find_nearest_neighbors(
                transform(references), transform(queries), neighbor_count
            )
            for batch in iter_slices(len(queries), BATCH_SIZE):
                neighbors = references[neighbor_indices[batch, :, None], self.columns]
                offsets = (neighbors - queries[batch][:, None, self.columns]) / self.rounding_steps
                batch_evidence, ranks = _find_best_segments(offsets)
                is_better = batch_evidence > evidence[batch]
                batch_endpoints = np.take_along_axis(neighbor_indices[batch], ranks, axis=1)
                evidence[batch][is_better] = batch_evidence[is_better]
                better_endpoints = batch_endpoints[is_better]
                endpoint_rows = reference_indices[better_endpoints]
                endpoints[batch][is_better] = endpoint_rows
        return evidence, endpoints

    def _select_unscaled_columns(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values[:, self.continuous_columns])


def _find_best_segments(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's highest evidence, in nats, over pairs of its neighbors, and that pair.

    `offsets` are the vectors from each row to its neighbors, in rounding steps, with the shape
    (rows, neighbors, columns).
    """
    # Angles use a column scale between the rounding step and the mean absolute offset.
    directions = np.nan_to_num(offsets)
    directions /= np.sqrt(np.abs(directions).mean(axis=(0, 1)) + 1)
    directions /= np.linalg.norm(directions, axis=2, keepdims=True) + 1e-300
    first_indices, second_indices = np.triu_indices(offsets.shape[1], 1)
    cosines = (directions @ directions.mT)[:, first_indices, second_indices]
    pair_indices = np.argpartition(cosines, PAIR_COUNT - 1, axis=1)[:, :PAIR_COUNT]
    row_indices = np.arange(len(offsets))[:, None]
    starts = offsets[row_indices, first_indices[pair_indices]]
    ends = offsets[row_indices, second_indices[pair_indices]]
    starts, ends = np.where(np.isnan(starts + ends), 0.0, [starts, ends])

    segments = ends - starts
    fractions = -(starts * segments).sum(axis=2) / ((segments**2).sum(axis=2) + 1e-300)
    residuals = np.abs(starts + fractions[..., None] * segments).max(axis=2)
    is_on_segment = (residuals <= MAX_RESIDUAL) & (fractions > 0) & (fractions < 1)
    # One column determines the interpolation fraction. Each other column contributes the log of
    # the number of rounded values that the row could have had instead.
    endpoint_distances = np.minimum(abs(starts), abs(ends))
    column_evidence = np.log(endpoint_distances.clip(1))
    pair_evidence = column_evidence.sum(axis=2) - column_evidence.max(axis=2)
    pair_evidence *= is_on_segment
    best_pairs = pair_indices[row_indices[:, 0], pair_evidence.argmax(axis=1)]
    ranks = np.column_stack([first_indices[best_pairs], second_indices[best_pairs]])
    return pair_evidence.max(axis=1), ranks


def _find_interpolated_integer_columns(
    values: np.ndarray, y: np.ndarray, columns: list[int]
) -> list[int]:
    """Return the `columns` that have only integers in one class, and many fractions in another.

    A fractional value there is strong evidence of interpolation. A single such column may be a
    peculiarity of the table, so the result is empty unless there are at least two.
    """
    integer_columns = []
    for index in columns:
        column = values[:, index]
        is_fractional = column % 1 > 0
        is_integer_class = np.bincount(y, is_fractional) == 0
        integers = column[is_integer_class[y] & ~np.isnan(column)]
        if len(integers) >= MIN_INTEGER_ROWS:
            is_in_range = (column > integers.min()) & (column < integers.max())
            distinct_count = len(np.unique(column[is_fractional & is_in_range]))
            if distinct_count > max(MAX_DISCRETE_VALUES, is_fractional.sum() / 2):
                integer_columns.append(index)
    return integer_columns if len(integer_columns) > 1 else []


def _estimate_rounding_step(column: np.ndarray) -> float:
    """Return the step to which `column` was rounded: by decimals, significant digits or a grid."""
    column = column[np.isfinite(column) & (column != 0)]
    uniques = np.unique(column)
    if len(uniques) < 2:
        return 1.0
    magnitude = np.quantile(np.abs(uniques), 0.99)
    decimal_step = _find_decimal_step(uniques)
    steps = [decimal_step, FLOAT32_RESOLUTION * magnitude]
    if decimal_step < 1e-3:
        mantissas = uniques / 10 ** np.floor(np.log10(np.abs(uniques)))
        steps.append(_find_decimal_step(mantissas) * 10 ** np.floor(np.log10(magnitude)))
    if len(uniques) < len(column) / 2:
        steps.append(np.diff(uniques).min())
    return max(steps)


def _find_decimal_step(values: np.ndarray) -> float:
    """Return the largest of 1, 0.1, ..., 1e-6 that divides all `values`, or 0 if none does."""
    for step in 10.0 ** -np.arange(7):
        if np.abs(values / step - np.rint(values / step)).max() < 0.02:
            return float(step)
    return 0.0
