"""Detection of near-duplicate rows, such as repeated measurements without a group column."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from resample_kit.data_checks.continuous_columns import find_continuous_columns, make_sample_slice
from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.schema.schema import Schema

MIN_COLUMNS = 3  # in fewer dimensions, rows are close by chance
MAX_COLUMNS = 40
MAX_SEARCH_CELLS = 4_000_000
QUERY_COUNT = 400  # the rows whose neighbors are examined, divided equally among the classes
NEIGHBOR_COUNT = 60  # more rows than this in a small region are a cluster, not near-duplicates
CONTROL_COUNT = 5  # the next neighbors after a row's near-duplicates, used as the control

# The discontinuity between the distance to the last near-duplicate and to the next neighbor:
MIN_DISTANCE_RATIO = 1.3
MIN_SPACING_EVIDENCE = 6  # in nats: by chance, one rank in 400 has such a spacing

# The evidence that near-duplicates leak labels:
MIN_AFFECTED_QUERIES = 20
MIN_RECALL_GAIN = 0.07  # approximately the increase in the recall of their class
MIN_KAPPA = 0.35  # the relative reduction in label disagreement, from controls to near-duplicates
MIN_Z_SCORE = 4

MAX_CLASS_FRACTION = 0.25  # a component with more of a class is a natural cluster of that class
GRAPH_DEGREE = 8  # edges from each row: sufficient to connect a set of near-duplicates


def merge_near_duplicates(
    schema: Schema, values: np.ndarray, y: np.ndarray, duplicate_codes: np.ndarray
) -> np.ndarray:
    """Return `duplicate_codes`, with equal codes for near-duplicates too if those leak labels."""
    columns = find_continuous_columns(schema, values)[:MAX_COLUMNS]
    if len(columns) < MIN_COLUMNS or duplicate_codes.max() < NEIGHBOR_COUNT:
        return duplicate_codes
    _, distinct_indices = np.unique(duplicate_codes, return_index=True)
    continuous_schema = replace(schema, parsers=[schema.parsers[index] for index in columns])
    sample_values = values[make_sample_slice(len(values))][:, columns]
    encoder = MatrixEncoder(continuous_schema).fit(sample_values)

    def encode_rows(indices: np.ndarray) -> np.ndarray:
        return encoder.transform(values[indices[:, None], columns])[:, : len(columns)]

    class_counts = np.bincount(y[distinct_indices])
    max_class_size = MAX_SEARCH_CELLS / len(columns) / len(class_counts)
    sampling_rates = np.minimum(1, max_class_size / np.maximum(class_counts, 1))
    random_values = np.random.default_rng(0).random(len(distinct_indices))
    distinct_codes = y[distinct_indices]
    is_sampled = random_values < sampling_rates[distinct_codes]
    sample_indices = distinct_indices[is_sampled]
    sample_y = y[sample_indices]
    radius = _estimate_radius(encode_rows(sample_indices), sample_y, 1 / sampling_rates[sample_y])
    if radius is None:
        return duplicate_codes
    components = _find_components(encode_rows(distinct_indices), y[distinct_indices], radius)
    return components[duplicate_codes]


def _estimate_radius(
    points: np.ndarray, y: np.ndarray, sampling_weight: np.ndarray
) -> float | None:
    """Return the maximum distance of near-duplicates, or None if they leak labels in no class."""
    class_counts, rng = np.bincount(y), np.random.default_rng(0)
    query_rates = QUERY_COUNT / len(class_counts) / np.maximum(class_counts, 1)
    queries = np.flatnonzero(rng.random(len(y)) < query_rates[y])
    squared_distances, neighbors = find_nearest_neighbors(
        points, points[queries], NEIGHBOR_COUNT + 1
    )
    squared_distances, neighbors = squared_distances[:, 1:], neighbors[:, 1:]  # without the query
    # Rounded rows that coincide are treated as one grid cell apart.
    sample_points = points[make_sample_slice(len(points))]
    grid_steps = np.array([_estimate_grid_step(column) for column in sample_points.T])
    distances = np.sqrt(squared_distances + grid_steps @ grid_steps + 1e-24)
    duplicate_counts = _count_near_duplicates(distances, points.shape[1])

    ranks = np.arange(NEIGHBOR_COUNT)
    is_duplicate = ranks < duplicate_counts[:, None]
    is_control = ~is_duplicate & (ranks < duplicate_counts[:, None] + CONTROL_COUNT)
    has_same_label, weights = y[neighbors] == y[queries, None], sampling_weight[neighbors]
    duplicate_agreement, control_agreement = (
        (has_same_label * mask * weights).sum(axis=1) / np.maximum((mask * weights).sum(axis=1), 1)
        for mask in (is_duplicate, is_control)
    )
    for class_code in range(len(class_counts)):
        is_in_class = y[queries] == class_code
        affected = np.flatnonzero(is_in_class & (duplicate_counts > 0))
        if _has_label_leakage(
            duplicate_agreement[affected], control_agreement[affected], is_in_class.sum()
        ):
            last_duplicate_distances = distances[affected, duplicate_counts[affected] - 1]
            first_control_distances = distances[affected, duplicate_counts[affected]]
            low = np.quantile(last_duplicate_distances, 0.8)
            high = np.quantile(first_control_distances, 0.2)
            return float(min(np.sqrt(low * high), 3 * low))
    return None


def _has_label_leakage(
    duplicate_agreement: np.ndarray, control_agreement: np.ndarray, query_count: int
) -> bool:
    """Return whether near-duplicates match the label far more often than controls, in many rows."""
    gains = duplicate_agreement - control_agreement
    return bool(
        len(gains) >= MIN_AFFECTED_QUERIES
        and gains.sum() >= MIN_RECALL_GAIN * query_count
        and gains.mean() >= MIN_KAPPA * (1 - control_agreement.mean())
        and gains.mean() > MIN_Z_SCORE * gains.std() / np.sqrt(len(gains))
    )


def _estimate_grid_step(column: np.ndarray) -> float:
    spacings = np.diff(np.unique(column))
    return float(np.median(spacings)) if len(spacings) else 0.0


def _count_near_duplicates(distances: np.ndarray, column_count: int) -> np.ndarray:
    """Return how many neighbors of each row precede a significant discontinuity in `distances`.

    For uniformly distributed rows, k * log(d[k + 1] / d[k]) has an exponential distribution whose
    mean, for every k, is the reciprocal of the intrinsic dimension.
    """
    ratios = distances[:, 1 : -CONTROL_COUNT + 1] / distances[:, :-CONTROL_COUNT]
    spacings = np.log(ratios) * np.arange(1, ratios.shape[1] + 1)
    median_spacings = np.median(spacings, axis=1, keepdims=True)
    expected_spacings = np.maximum(median_spacings / np.log(2), 1 / column_count)
    is_significant = spacings > MIN_SPACING_EVIDENCE * expected_spacings
    is_discontinuity = is_significant & (ratios > MIN_DISTANCE_RATIO)
    return np.where(is_discontinuity.any(axis=1), (ratios * is_discontinuity).argmax(axis=1) + 1, 0)


def _find_components(points: np.ndarray, y: np.ndarray, radius: float) -> np.ndarray:
    """Return a code per connected component of the graph of `points` within `radius`.

    A component that is very large, or contains much of a class, is split into single rows.
    """
    row_count = len(points)
    _, neighbors = KDTree(points).query(points, GRAPH_DEGREE, eps=0.5, distance_upper_bound=radius)
    sources, ranks = np.nonzero(neighbors < row_count)
    edges = sources, neighbors[sources, ranks]
    graph = coo_matrix((np.ones(len(sources), dtype=bool), edges), (row_count, row_count))
    _, components = connected_components(graph, directed=False)
    class_fractions = np.bincount(components, 1 / np.bincount(y)[y])
    is_too_large = np.bincount(components) > 5 * NEIGHBOR_COUNT
    is_too_large |= class_fractions > MAX_CLASS_FRACTION
    components = np.where(is_too_large[components], row_count + np.arange(row_count), components)
    _, codes = np.unique(components, return_inverse=True)
    return codes
