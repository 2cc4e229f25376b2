"""A wrapper that applies any numeric sampler to a raw table."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from resample_kit.diagnostics import emit_warnings
from resample_kit.exceptions import InputError
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.resampling.encoded import resample_encoded
from resample_kit.resampling.output import OutputBuilder, extend_index, to_column_like
from resample_kit.resampling.parameter_mapping import copy_for_classes
from resample_kit.schema.frames import check_length, locate_columns, to_aligned_series, to_frame
from resample_kit.schema.labels import EncodedLabels, encode_labels
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored


class TableSampler(Stored, BaseEstimator):
    """Apply a numeric sampler to a table with text, dates, identifiers and missing values.

    Parameters
    ----------
    sampler : object with `fit_resample`, or None
        The sampler to apply; None disables resampling. It is copied before fitting, so this
        object never retains input rows.
    kinds : dict, optional
        Column types by column name. The types of other columns are inferred.

    Attributes
    ----------
    lineage_ : DataFrame
        One row per row of the last output, with the columns `is_new`; `source_row`, the input
        row that it keeps or duplicates; and `parent_1` and `parent_2`, for a synthetic row whose
        parents the sampler reports. Row indices are zero-based.
    notices_ : list of str
        Diagnostics about the columns and labels of the last input. Each is also a warning.
    """

    _estimator_type = "sampler"

    def __init__(self, sampler: Any = None, kinds: Mapping[Any, str] | None = None) -> None:
        self.sampler = sampler
        self.kinds = kinds

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Call `fit_resample` and discard its output.

        Parameters
        ----------
        X, y
            As in `fit_resample`.

        Returns
        -------
        self
        """
        self.fit_resample(X, y)
        return self

    def fit_resample(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Any, ...]:
        """Resample a table.

        Parameters
        ----------
        X : pandas or Polars frame, array, list or sparse matrix of shape (n_rows, n_columns)
            The raw rows.
        y : array-like of shape (n_rows,)
            Class labels. Rows with a missing label are excluded.
        sample_weight : array-like of shape (n_rows,), optional
            Row weights. They affect only a sampler whose `fit_resample` names `sample_weight`.

        Returns
        -------
        X_resampled : same type as `X`
            The kept rows, unchanged and in input order, followed by the added rows.
        y_resampled : same type as `y`
            Their labels.
        sample_weight_resampled : ndarray or Series
            Their weights: for a synthetic row, the mean over its parents, or over its class if
            they are unknown. Only if `sample_weight` is given.
        """
        is_sparse = issparse(X)
        table = X if is_sparse else to_frame(X)
        labels, row_count = encode_labels(y), table.shape[0]
        check_length("y", len(labels.codes), row_count)
        weights = None if sample_weight is None else _parse_weights(sample_weight, row_count)
        labeled_indices = np.flatnonzero(labels.codes >= 0)
        labeled_table = table
        if len(labeled_indices) < row_count:  # Excluded rows must not affect type inference.
            labeled_table = (table.tocsr() if is_sparse else table.iloc)[labeled_indices]
        column_types = None if is_sparse else self._resolve_column_types(table)
        schema, parsed = Schema.fit_transform(labeled_table, column_types)
        encoder = MatrixEncoder(schema)
        matrix = encoder.fit_transform(parsed.values)
        result = resample_encoded(
            copy_for_classes(self.sampler, labels.classes),
            encoder,
            matrix,
            labels.codes[labeled_indices],
            None if weights is None else weights[labeled_indices],
        )

        kept_indices, added_indices = _split_kept_and_added(result.source_indices)
        order = np.concatenate([kept_indices, added_indices])
        input_indices = np.append(labeled_indices, -1)  # The appended entry maps -1 to -1.
        sources, codes = input_indices[result.source_indices[order]], result.y[order]
        labeled_parents = result.parent_indices[order]
        input_parents = input_indices[labeled_parents]
        parents = np.where(sources[:, None] < 0, input_parents, -1)
        synthetic_indices = order[sources < 0]
        donors = result.donor_indices[synthetic_indices]
        donor_values = parsed.values[donors]
        synthetic_values = encoder.inverse_transform(result.X[synthetic_indices], donor_values)
        builder = OutputBuilder(
            schema=schema,
            source_indices=sources,
            donor_indices=labeled_indices[donors],
            synthetic_values=synthetic_values,
            differs_from_donor=(synthetic_values != donor_values) & ~np.isnan(synthetic_values),
        )

        if is_sparse:
            rows, index = builder.build_sparse(X), None
        else:
            kept_index = table.index[sources[: len(kept_indices)]]
            index = extend_index(kept_index, table.index, len(added_indices))
            rows = builder.convert_to_input_type(X, builder.build_frame(table).set_axis(index))
        self.lineage_ = _build_lineage(len(kept_indices), sources, parents)
        diagnostics = [*parsed.diagnostics, *labels.diagnostics]
        self.notices_ = [diagnostic.message for diagnostic in diagnostics]
        emit_warnings(diagnostics)

        output = rows, to_column_like(y, labels.classes[codes], index)
        if weights is None:
            return output
        weights = _propagate_weights(weights, labels, codes, np.column_stack([sources, parents]))
        if isinstance(sample_weight, pd.Series):
            return *output, pd.Series(weights, index, name=sample_weight.name)
        return *output, weights

    def _resolve_column_types(self, frame: pd.DataFrame) -> dict[Hashable, str]:
        """Return `kinds` keyed by the column labels of `frame`."""
        types = {str(name): column_type for name, column_type in (self.kinds or {}).items()}
        return {label: types[name] for name, label in locate_columns(frame, types).items()}


def _parse_weights(sample_weight: ArrayLike, row_count: int) -> np.ndarray:
    series = to_aligned_series(sample_weight, "sample_weight", row_count)
    weights = pd.to_numeric(series, errors="coerce")
    if weights.isna().any():
        raise InputError("sample_weight must have a number for every row.")
    return weights.to_numpy(dtype=float)


def _split_kept_and_added(source_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the output indices of each input row's first occurrence, and of all other rows."""
    sources, first_indices = np.unique(source_indices, return_index=True)
    kept_indices = first_indices[sources >= 0]
    output_indices = np.arange(len(source_indices))
    return kept_indices, np.setdiff1d(output_indices, kept_indices, assume_unique=True)


def _build_lineage(kept_count: int, sources: np.ndarray, parents: np.ndarray) -> pd.DataFrame:
    columns = {"source_row": sources, "parent_1": parents[:, 0], "parent_2": parents[:, 1]}
    nullable_columns = {
        name: pd.Series(indices, dtype="Int64").mask(indices < 0)
        for name, indices in columns.items()
    }
    return pd.DataFrame({"is_new": np.arange(len(sources)) >= kept_count} | nullable_columns)


def _propagate_weights(
    weights: np.ndarray, labels: EncodedLabels, output_codes: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    """Return the mean weight of each output row's `origins`, or of its class if all are -1."""
    class_means = np.array(
        [weights[labels.codes == code].mean() for code in range(len(labels.classes))]
    )
    is_known = origins >= 0
    totals, counts = np.where(is_known, weights[origins], 0).sum(axis=1), is_known.sum(axis=1)
    return np.where(counts > 0, totals / np.maximum(counts, 1), class_means[output_codes])
