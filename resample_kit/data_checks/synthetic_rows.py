"""Detection of synthetic rows from earlier oversampling.

If such a row is tested while its parents are trained on, even random labels get a high score.
Collinearity alone proves nothing: a ramp of sensor readings is collinear too. A sampler is
recognized by a network of segments that share endpoints, or by rows appended after their parents.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.special import entr

from resample_kit.data_checks.collinearity import CollinearityScorer
from resample_kit.data_checks.near_duplicates import MAX_CLASS_FRACTION
from resample_kit.data_checks.neighbor_tests import NeighborTests
from resample_kit.exceptions import InputError
from resample_kit.schema.schema import Schema

OVERSAMPLING_REMEDY = "Tune on the table as it was before resampling."

# Evidence thresholds, in nats.
STRONG_EVIDENCE = 8.0  # by chance, one row in 3,000 is this close to a given segment
WEAK_EVIDENCE = 1.0
MIN_COLLINEAR_FRACTION = 0.08  # of a class, with strong evidence
MIN_NULL_RATIO = 3  # of that fraction to the fraction expected by chance

MIN_SYNTHETIC_ROWS = 5
MIN_BRANCH_ROWS, MIN_BRANCH_DEGREE = 4, 3  # the endpoints that have segments in several directions
MIN_BALANCE_RATIO = 0.95  # of an oversampled class to the largest, in a balanced table
ROUND_RATIOS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9)
MAX_SIZE_RATIO = 4  # of an oversampled class to the second-largest class
MAX_FALSE_POSITIVE_RATE = 0.03  # the fraction of real rows that may be classified as synthetic
MAX_RUN_PROBABILITY = 1e-4  # of a trailing run of one class, in a shuffled table
QUERY_ROWS_PER_CLASS = 100
MAX_CLASSIFIED_ROWS = 30_000  # per class, since each row requires a neighbor search
MAX_PASSES = 4


@dataclass(frozen=True)
class OversamplingCheck:
    is_synthetic: np.ndarray
    # Equal for real rows on one segment, which must share a fold. None if there are no such rows.
    segment_codes: np.ndarray | None


def check_oversampling(
    schema: Schema, values: np.ndarray, y: np.ndarray, classes: np.ndarray
) -> OversamplingCheck:
    """Return the synthetic rows, or raise InputError if they cannot all be identified."""
    scorer, tests = CollinearityScorer(schema, values, y), NeighborTests(schema, values)
    is_synthetic, segment_codes = np.zeros(len(y), dtype=bool), np.arange(len(y))
    null_evidence = _find_collinear_classes(scorer, y)
    last_real_index = int(np.flatnonzero(~np.isin(y, list(null_evidence))).max(initial=-1))
    has_sampler_ratio = _find_sampler_ratios(np.bincount(y))
    unresolved_classes = set()
    for class_code in null_evidence:
        indices = np.flatnonzero(y == class_code)
        if len(indices) > MAX_CLASSIFIED_ROWS:
            unresolved_classes |= {class_code} if has_sampler_ratio[class_code] else set()
            continue
        evidence, threshold, endpoints = _score_rows(scorer, indices, null_evidence[class_code])
        is_collinear, is_strong = evidence > threshold, evidence > STRONG_EVIDENCE
        if not _are_interpolated(scorer, indices[is_strong], indices[~is_collinear]):
            segment_codes[indices] = _group_segments(indices, endpoints, is_strong)
            continue
        change_point = _find_change_point(is_collinear, indices > last_real_index)
        if change_point is not None:
            is_synthetic[indices[change_point:]] = True
        # If rounding left the detected rows only weak evidence, it left other synthetic rows none.
        elif np.quantile(evidence[is_collinear], 0.3) > STRONG_EVIDENCE:
            is_synthetic[indices[is_collinear]] = True
        else:
            unresolved_classes.add(class_code)

    _mark_appended_rows(tests, y, is_synthetic)
    resolved_classes = set(y[is_synthetic].tolist())
    for class_code in [] if resolved_classes else np.flatnonzero(has_sampler_ratio).tolist():
        indices = np.flatnonzero(y == class_code)
        # Real segments are clusters too, so each counts as one row.
        indices = indices[segment_codes[indices] == indices]
        if tests.is_clustered(indices, np.flatnonzero(y != class_code)):
            unresolved_classes.add(class_code)
    for class_code in unresolved_classes - resolved_classes:
        raise InputError(
            f"The rows of class {str(classes[class_code])!r} lie between or around a smaller "
            "number of its rows, which is the result of oversampling by SMOTE or a similar method. "
            "They cannot all be distinguished from the real rows, so any estimate would be too "
            f"high. {OVERSAMPLING_REMEDY} If no row is synthetic, add a column is_new that is "
            "false in every row."
        )
    has_segments = (segment_codes != np.arange(len(y))).any()
    return OversamplingCheck(is_synthetic, segment_codes if has_segments else None)


def _find_sampler_ratios(class_counts: np.ndarray) -> np.ndarray:
    """Return the mask of the classes whose size is a usual target of oversampling."""
    is_balanced = class_counts >= MIN_BALANCE_RATIO * class_counts.max()
    differences = class_counts[:, None] - np.multiply(ROUND_RATIOS, class_counts.max())
    return (is_balanced & (is_balanced.sum() > 1)) | (np.abs(differences) < 1).any(axis=1)


def _find_collinear_classes(scorer: CollinearityScorer, y: np.ndarray) -> dict[int, np.ndarray]:
    """Return the classes with many collinear rows, each with a sample of the evidence by chance."""
    if len(scorer.columns) < 2:
        return {}
    class_counts, null_evidence = np.bincount(y), {}
    is_candidate = class_counts <= MAX_SIZE_RATIO * np.sort(class_counts)[-2]
    for code in np.flatnonzero(is_candidate & (class_counts >= 2 * MIN_SYNTHETIC_ROWS)).tolist():
        indices = np.random.default_rng(0).permutation(np.flatnonzero(y == code))
        references, queries = indices[: scorer.max_search_rows], indices[:QUERY_ROWS_PER_CLASS]
        evidence, _ = scorer.find_segments(references, queries)
        row_count = np.count_nonzero(evidence > STRONG_EVIDENCE)
        if row_count >= max(MIN_SYNTHETIC_ROWS, MIN_COLLINEAR_FRACTION * len(queries)):
            evidence = scorer.compute_null_evidence(references, queries)
            if row_count >= MIN_NULL_RATIO * np.count_nonzero(evidence > STRONG_EVIDENCE):
                null_evidence[code] = evidence
    return null_evidence


def _score_rows(
    scorer: CollinearityScorer, indices: np.ndarray, null_evidence: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Return each row's evidence, the threshold for collinearity, and each row's two endpoints."""
    threshold = max(WEAK_EVIDENCE, np.quantile(null_evidence, 1 - MAX_FALSE_POSITIVE_RATE))
    evidence, endpoints = np.zeros(len(indices)), np.zeros((len(indices), 2), dtype=np.intp)
    # Other synthetic rows may be nearer to a row than its parents are, so remove them and repeat.
    for _ in range(MAX_PASSES):
        remaining = np.flatnonzero(evidence <= threshold)
        evidence[remaining], endpoints[remaining] = scorer.find_segments(
            indices[remaining], indices[remaining]
        )
        if (evidence[remaining] <= threshold).all():
            break
    return evidence, threshold, endpoints


def _are_interpolated(
    scorer: CollinearityScorer, collinear_indices: np.ndarray, vertex_indices: np.ndarray
) -> bool:
    """Return whether a sampler generated the collinear rows between the vertices.

    It joins each row to several neighbors. Real segments are separate, or form a line or a path.
    """
    if scorer.has_fractions_in_integer_columns(collinear_indices).sum() >= MIN_SYNTHETIC_ROWS:
        return True
    evidence, endpoints = scorer.find_segments(vertex_indices, collinear_indices)
    is_strong = evidence > STRONG_EVIDENCE
    sorted_endpoints = np.sort(endpoints[is_strong], axis=1)
    segments = np.unique(sorted_endpoints, axis=0)
    segments = np.vstack([segments, segments[:, ::-1]])
    branch_count = 0
    for vertex in np.flatnonzero(np.bincount(segments[:, 0]) >= MIN_BRANCH_DEGREE):
        neighbors = segments[segments[:, 0] == vertex, 1]
        branch_count += scorer.count_directions(int(vertex), neighbors) >= MIN_BRANCH_DEGREE
        if branch_count >= MIN_BRANCH_ROWS:
            return True
    return False


def _group_segments(
    indices: np.ndarray, endpoints: np.ndarray, is_collinear: np.ndarray
) -> np.ndarray:
    """Return, for each of `indices`, the first row that is connected to it by segments.

    Rows are not grouped on a line that holds much of the class, since new rows will lie on it too.
    """
    sources = np.repeat(np.flatnonzero(is_collinear), 2)
    targets = indices.searchsorted(endpoints[is_collinear].ravel())
    graph = coo_matrix((np.ones(len(sources), dtype=bool), (sources, targets)), (len(indices),) * 2)
    _, components = connected_components(graph, directed=False)
    _, first_members, sizes = np.unique(components, return_index=True, return_counts=True)
    is_too_large = sizes[components] > MAX_CLASS_FRACTION * len(indices)
    row_first_members = first_members[components]
    group_ids = indices[row_first_members]
    return np.where(is_too_large, indices, group_ids)


def _mark_appended_rows(tests: NeighborTests, y: np.ndarray, is_synthetic: np.ndarray) -> None:
    """Mark each trailing run of one class that is derived from the earlier rows of that class."""
    indices = np.flatnonzero(~is_synthetic)
    while (is_other_class := y[indices] != y[indices[-1]]).any():
        run_start = np.flatnonzero(is_other_class)[-1] + 1
        parent_indices = indices[:run_start][~is_other_class[:run_start]]
        probability = (len(parent_indices) / run_start) ** (len(indices) - run_start)
        if probability > MAX_RUN_PROBABILITY:
            return
        if not tests.are_derived(indices[run_start:], parent_indices):
            return
        is_synthetic[indices[run_start:]] = True
        indices = indices[:run_start]


def _find_change_point(is_collinear: np.ndarray, is_trailing: np.ndarray) -> int | None:
    """Return the index of the first synthetic row, if a sampler appended them to the table.

    `is_trailing` is the mask of the rows that follow all rows of the classes not oversampled.
    """
    row_count = len(is_collinear)
    prefix_sizes, prefix_counts = np.arange(1, row_count), is_collinear.cumsum()[:-1]
    suffix_sizes = row_count - prefix_sizes
    prefix_rates = prefix_counts / prefix_sizes
    suffix_rates = (is_collinear.sum() - prefix_counts) / suffix_sizes
    log_likelihoods = -prefix_sizes * (entr(prefix_rates) + entr(1 - prefix_rates))
    log_likelihoods -= suffix_sizes * (entr(suffix_rates) + entr(1 - suffix_rates))
    best_index = int(log_likelihoods.argmax())
    # Prefer the hypothesis that all trailing rows are synthetic if it is nearly as likely.
    trailing_start = int(np.count_nonzero(~is_trailing))
    if (
        0 < trailing_start < row_count
        and log_likelihoods[trailing_start - 1] > log_likelihoods[best_index] - 2
    ):
        best_index = trailing_start - 1
    change_point = best_index + 1
    is_rate_increase = suffix_rates[best_index] > 2 * prefix_rates[best_index]
    if is_rate_increase and change_point >= max(trailing_start, MIN_SYNTHETIC_ROWS):
        return change_point
    return None
