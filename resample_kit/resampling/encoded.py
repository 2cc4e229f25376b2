"""Running a sampler on the encoded matrix. The search and the export both use this code path."""

import inspect
from annotationlib import Format
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from resample_kit.exceptions import SamplerError
from resample_kit.neighbors.geometry import hash_rows
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.resampling.column_info import ColumnInfo
from resample_kit.resampling.donors import DonorSelector
from resample_kit.resampling.parameter_mapping import map_categorical_features


class InvalidOutputError(SamplerError):
    """A sampler modified its input, or returned a result that failed validation."""


class ClassRemovedError(InvalidOutputError):
    """A sampler removed every row of a class."""


@dataclass(frozen=True)
class ResamplingResult:
    """A sampler's validated output. All indices refer to its input rows."""

    X: np.ndarray
    y: np.ndarray
    source_indices: np.ndarray  # of each kept or duplicated row; -1 for a synthetic row
    parent_indices: np.ndarray  # shape (n_rows, 2): (source, -1) for a kept row; -1 if unknown
    donor_indices: np.ndarray  # the source of a kept row; a similar row for a synthetic row
    is_changed: bool  # False if the output is a permutation of the input


def resample_encoded(
    sampler: Any,
    encoder: MatrixEncoder,
    X: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray | None = None,
) -> ResamplingResult:
    """Resample, validate the output, trace its lineage and project synthetic rows to valid values.

    `y` holds zero-based class codes. If `sampler` is None, the rows are returned unchanged. If it
    has a `build_sampler(y)` method, the sampler that this returns is used. `sample_weight` and
    `columns` are passed to a `fit_resample` that names them.
    """
    if sampler is None:
        sources = np.arange(len(X))
        return ResamplingResult(X, y, sources, _as_parents(sources), sources, is_changed=False)
    if hasattr(sampler, "build_sampler"):
        sampler = sampler.build_sampler(y)
    sampler = map_categorical_features(sampler, encoder)
    X_copy, y_copy = X.copy(), y.copy()
    offered = {"sample_weight": sample_weight, "columns": ColumnInfo(X.shape[1], encoder=encoder)}
    accepted = inspect.signature(
        sampler.fit_resample, annotation_format=Format.FORWARDREF
    ).parameters
    params = {key: value for key, value in offered.items() if key in accepted and value is not None}
    # Samplers index the output of their transformers as arrays.
    with config_context(transform_output="default"):
        output = sampler.fit_resample(X_copy, y_copy, **params)
    if not (np.array_equal(X_copy, X) and np.array_equal(y_copy, y)):
        raise InvalidOutputError("The sampler modified its input rows.")
    X_resampled, y_resampled = _validate_output(output, X, y)

    # float32 output also rounds the kept rows, so they are matched against rounded input.
    output_rows, _ = output
    is_float32 = getattr(output_rows, "dtype", None) == np.float32
    X_reference = X.astype(np.float32).astype(float) if is_float32 else X
    sources, parents = _trace_lineage(sampler, X_reference, y, X_resampled, y_resampled)
    synthetic_indices = np.flatnonzero(sources < 0)
    if not len(synthetic_indices):
        is_permutation = len(X_resampled) == len(X) and np.bincount(sources).max() == 1
        return ResamplingResult(
            X_resampled, y_resampled, sources, parents, sources, is_changed=not is_permutation
        )

    if hasattr(sampler, "donor_indices_"):  # it has projected its rows with these donors
        donors = np.where(sources < 0, sampler.donor_indices_, sources)
        return ResamplingResult(X_resampled, y_resampled, sources, parents, donors, is_changed=True)

    selector = DonorSelector(X, y, X_resampled, y_resampled, sources)
    donors = selector.select_donors(parents, use_nearest=encoder.needs_donors)
    if (is_missing := encoder.get_missing_indicators(X)).size:
        selector.rebalance_missing_values(donors, is_missing)
    if encoder.needs_projection:
        # Most samplers append their synthetic rows, and a slice avoids a copy.
        is_suffix = synthetic_indices[0] == len(X_resampled) - len(synthetic_indices)
        selection = slice(synthetic_indices[0], None) if is_suffix else synthetic_indices
        X_resampled = X_resampled.copy()  # The sampler may hold a reference to its output.
        donor_rows = X.take(donors[selection], axis=0)
        X_resampled[selection] = encoder.project(X_resampled[selection], donor_rows)
    return ResamplingResult(X_resampled, y_resampled, sources, parents, donors, is_changed=True)


def _validate_output(output: Any, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `output` as a float matrix and class codes, or raise InvalidOutputError."""
    try:
        rows, labels = output
        rows, labels = np.ascontiguousarray(rows, dtype=float), np.asarray(labels, dtype=float)
    except (TypeError, ValueError) as error:
        raise InvalidOutputError(
            "The sampler did not return a numeric matrix and its labels."
        ) from error
    if labels.ndim != 1 or rows.shape != (len(labels), X.shape[1]):
        raise InvalidOutputError(
            f"The sampler returned the wrong shape: rows {rows.shape} and labels {labels.shape}, "
            f"for {X.shape[1]} columns."
        )
    if not np.isfinite(rows).all():
        raise InvalidOutputError("The sampler returned NaN or infinite values.")
    is_in_input = np.bincount(y) > 0
    codes = np.clip(np.nan_to_num(labels), 0, len(is_in_input) - 1).astype(y.dtype)
    is_in_output = np.bincount(codes, minlength=len(is_in_input)) > 0
    if (codes != labels).any() or (is_in_output & ~is_in_input).any():
        raise InvalidOutputError("The sampler returned labels that are not in the data.")
    if (is_in_input & ~is_in_output).any():
        raise ClassRemovedError("The sampler removed every row of a class.")
    return rows, codes


def _trace_lineage(
    sampler: object, X: np.ndarray, y: np.ndarray, X_resampled: np.ndarray, y_resampled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the source indices and the parent indices of the output rows."""
    input_count, output_count = len(X), len(X_resampled)
    parents = _get_declared_parents(sampler, input_count, output_count)
    prefix = slice(input_count)
    verified_count = 0
    if np.array_equal(y_resampled[prefix], y) and np.array_equal(X_resampled[prefix], X):
        input_indices = np.arange(input_count)
        if parents is None:
            sources = np.concatenate([input_indices, np.full(output_count - input_count, -1)])
            return sources, _as_parents(sources)
        if np.array_equal(parents[prefix, 0], input_indices):
            verified_count = input_count
    elif parents is None:
        parents = _as_parents(_match_rows(X, y, X_resampled, y_resampled))
    # A row with a single parent may still differ from it, as in a smoothed bootstrap.
    sources = np.where(parents[:, 1] < 0, parents[:, 0], -1)
    unverified = verified_count + np.flatnonzero(sources[verified_count:] >= 0)
    is_different = X.take(sources[unverified], axis=0) != X_resampled.take(unverified, axis=0)
    if is_different.any():
        sources[unverified[is_different.any(axis=1)]] = -1
    sources[y[sources] != y_resampled] = -1
    return sources, parents


def _get_declared_parents(sampler: Any, input_count: int, output_count: int) -> np.ndarray | None:
    """Return the parents from `parents_` or `sample_indices_`, or None if absent or invalid."""
    if hasattr(sampler, "parents_"):
        parents = np.asarray(sampler.parents_)
    elif np.ndim(getattr(sampler, "sample_indices_", 0)) == 1:
        parents = _as_parents(np.asarray(sampler.sample_indices_))
    else:
        return None
    if parents.shape != (output_count, 2) or parents.dtype.kind != "i":
        return None
    return parents if parents.min() >= -1 and parents.max() < input_count else None


def _as_parents(source_indices: np.ndarray) -> np.ndarray:
    """Return the parent indices of rows whose only parent is their source."""
    return np.column_stack([source_indices, np.full(len(source_indices), -1)])


def _match_rows(
    X: np.ndarray, y: np.ndarray, X_resampled: np.ndarray, y_resampled: np.ndarray
) -> np.ndarray:
    """Return the index of the input row that equals each output row, or -1.

    Duplicates are paired in order of occurrence, so each input row is matched at most once.
    """
    input_hashes = hash_rows(X) + y.astype(np.uint64)
    output_hashes = hash_rows(X_resampled) + y_resampled.astype(np.uint64)
    input_order = np.argsort(input_hashes, kind="stable")
    output_order = np.argsort(output_hashes, kind="stable")
    input_hashes, output_hashes = input_hashes[input_order], output_hashes[output_order]
    occurrences = np.arange(len(output_hashes)) - np.searchsorted(output_hashes, output_hashes)
    matches = np.searchsorted(input_hashes, output_hashes) + occurrences
    is_equal = input_hashes.take(matches, mode="clip") == output_hashes
    is_matched = (matches < len(input_hashes)) & is_equal
    source_indices = np.full(len(X_resampled), -1)
    source_indices[output_order[is_matched]] = input_order[matches[is_matched]]
    return source_indices
