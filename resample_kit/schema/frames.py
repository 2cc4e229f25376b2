"""Conversion of the user's input to pandas objects, and column lookup by name or by index."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from resample_kit.exceptions import InputError, format_values, make_unknown_name_error
from resample_kit.io.arrow import convert_arrow_table
from resample_kit.io.cells import normalize_cell
from resample_kit.io.layout import check_column_count, make_default_names
from resample_kit.io.numbers import MAX_EXACT_INTEGER
from resample_kit.schema.column_types import EXCLUDED_TYPES
from resample_kit.utils.polars import is_polars


def to_frame(X: object) -> pd.DataFrame:
    """Return `X` as a data frame. An array's columns are named column_1, column_2, and so on."""
    if issparse(X):
        raise InputError(
            "Sparse matrices are not supported here. Pass X.toarray() if it fits in memory."
        )
    if isinstance(X, pd.DataFrame):
        frame = X
    elif hasattr(X, "to_pandas"):  # Polars and Arrow
        frame = _convert_arrow_to_frame(X)
    elif (records := to_records(X)) is not None:
        frame = _infer_exact_dtypes(pd.DataFrame(records, dtype=object))
    elif isinstance(X, Mapping) or getattr(getattr(X, "dtype", None), "names", None):
        try:
            frame = _convert_mapping_to_frame(X) if isinstance(X, Mapping) else pd.DataFrame(X)
        except ValueError as error:
            raise InputError(f"The columns of X must have equal length: {error}.") from error
    else:
        frame = _convert_array_to_frame(_to_array(X))
    check_column_count(frame.shape[1])
    if frame.columns.has_duplicates:
        duplicate_names = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(
            f"More than one column is named {format_values(duplicate_names)}. Rename them."
        )
    return frame


def to_records(X: object) -> list[dict[Hashable, object]] | None:
    """Return one dictionary per row if `X` is a record or a list of records, and otherwise None."""
    if isinstance(X, Mapping):
        return None if all(map(pd.api.types.is_list_like, X.values())) else [dict(X)]
    if isinstance(X, pd.Series):
        return [X.to_dict()] if X.index.inferred_type == "string" else None
    if hasattr(X, "shape"):  # an array or a table
        return None
    if _has_field_names(X):
        return [_convert_to_record(X)]
    if isinstance(X, list | tuple) and X and all(map(_has_field_names, X)):
        return [_convert_to_record(row) for row in X]
    return None


def _has_field_names(row: object) -> bool:
    """Return whether `row` is a mapping, series, named tuple, database row or dataclass."""
    if isinstance(row, np.void):
        return row.dtype.names is not None
    return hasattr(row, "keys") or hasattr(row, "_asdict") or is_dataclass(row)


def _convert_to_record(row: Any) -> dict[Hashable, object]:
    if isinstance(row, np.void):
        return dict(zip(row.dtype.names or (), row.tolist(), strict=True))
    if is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in fields(row)}
    return dict(row._asdict() if hasattr(row, "_asdict") else row)


def _convert_arrow_to_frame(X: Any) -> pd.DataFrame:
    """Convert a Polars or Arrow table, without passing integers beside nulls through floats."""
    table = X.to_arrow() if is_polars(X) else X
    if isinstance(table, pa.Table | pa.RecordBatch):
        return convert_arrow_table(pa.table(table))
    return pd.DataFrame(X.to_pandas())


def _convert_mapping_to_frame(columns: Mapping[Hashable, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(columns))
    for label, column in frame.items():
        if isinstance(columns[label], list | tuple) and _may_be_rounded(column):
            frame[label] = np.array(columns[label], object)
    return frame


def _infer_exact_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame.infer_objects()`, except where float64 would round long integers."""
    inferred = frame.infer_objects()
    for label, column in inferred.items():
        if _may_be_rounded(column):
            inferred[label] = frame[label]
    return inferred


def _may_be_rounded(column: pd.Series) -> bool:
    """Return whether `column` may be 64-bit integers that a null caused to be cast to float64."""
    return column.dtype == np.float64 and bool((column.abs() >= MAX_EXACT_INTEGER).any())


def to_series(values: object, parameter_name: str = "y") -> pd.Series:
    """Return the one-dimensional or single-column `values` as a series."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0]
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    array = _to_array(values)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(
            f"{parameter_name} should be a 1d array with one value per row; "
            f"got shape {array.shape}."
        )
    return _infer_exact_dtypes(pd.DataFrame(array.ravel()))[0].rename(None)


def to_aligned_series(values: object, parameter_name: str, row_count: int) -> pd.Series:
    """Return `values` as a series, and raise `InputError` unless its length is `row_count`."""
    series = to_series(values, parameter_name)
    check_length(parameter_name, len(series), row_count)
    return series


def check_length(parameter_name: str, length: int, row_count: int) -> None:
    if length != row_count:
        raise InputError(
            f"X has {row_count:,} rows but {parameter_name} has {length:,}. They must be equal."
        )


def _to_array(values: Any) -> np.ndarray:
    """Return `values` as an array, without converting its elements to a common type."""
    if is_polars(values) and len(values.shape) == 1 and values.has_nulls():
        values = values.to_list()
    if isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return np.asarray(values)


def _convert_array_to_frame(array: np.ndarray) -> pd.DataFrame:
    if array.ndim != 2:
        raise InputError(
            f"X must be two-dimensional, with rows of equal length; got shape {array.shape}. "
            "Reshape your data: (-1, 1) for a single column, or (1, -1) for a single row."
        )
    if array.dtype.kind == "c":
        raise InputError(
            "Complex data not supported. Pass the real and imaginary parts as separate columns."
        )
    check_column_count(column_count := array.shape[-1])
    frame = pd.DataFrame(array, columns=make_default_names(column_count), copy=False)
    return _infer_exact_dtypes(frame) if array.dtype == object else frame


def tokenize_name(name: object) -> list[str]:
    """Return a column name's tokens: ["customer", "id"] for customerID and for customer_id."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"[^\W_]+|[#%]", normalize_cell(spaced_name))


def normalize_name(name: object) -> str:
    """Return a column name in lower case, without spaces and punctuation."""
    return "".join(tokenize_name(name))


def match_column_names(columns: Iterable[Hashable], names: Collection[str]) -> dict[str, Hashable]:
    """Return the label in `columns` per name: an exact match, or the only normalized match."""
    label_by_text = {str(label): label for label in columns}
    matches = {name: label_by_text[name] for name in names if name in label_by_text}
    if len(matches) == min(len(names), len(label_by_text)):
        return matches
    unmatched_labels: dict[str, list[Hashable]] = {}
    for text in label_by_text.keys() - matches.keys():
        unmatched_labels.setdefault(normalize_name(text), []).append(label_by_text[text])
    for name in names:
        if name not in matches:
            candidates = unmatched_labels.pop(normalize_name(name), [])
            if len(candidates) == 1:
                matches[name] = candidates[0]
    return matches


def find_column(frame: pd.DataFrame, name: object) -> Hashable:
    """Return the label of the column `name`, ignoring letter case and spacing."""
    matches = match_column_names(frame, [str(name)])
    if not matches:
        raise make_unknown_name_error("column", str(name), map(str, frame.columns))
    return matches[str(name)]


def locate_columns(
    columns: Iterable[Hashable],
    column_types: Mapping[str, str],
    optional_names: Collection[str] = (),
    require_exact_width: bool = False,
) -> dict[str, Hashable]:
    """Return the label in `columns` for each name in `column_types`.

    Columns of an excluded type and those in `optional_names` may be absent. With
    `require_exact_width`, unnamed `columns` must not include extra ones.
    """
    labels = list(columns)
    input_names = [str(label) for label in labels]
    feature_names = [name for name in column_types if column_types[name] not in EXCLUDED_TYPES]
    required_names = [name for name in feature_names if name not in optional_names]
    # Columns are matched by index only if the input or the training data has no names.
    is_input_unnamed = are_unnamed(labels)
    is_positional = is_input_unnamed or (
        are_default_names(column_types)
        and not any(are_default_names([name]) for name in input_names)
    )
    # The headerless training file, with its target column, is matched by the default names.
    if is_positional and not set(column_types) < set(input_names):
        non_ignored_names = [name for name in column_types if column_types[name] != "ignored"]
        for names in (list(column_types), non_ignored_names, feature_names, required_names):
            if len(names) == len(labels):
                return dict(zip(names, labels, strict=True))
    matches = match_column_names(labels, column_types)
    missing_names = [name for name in required_names if name not in matches]
    if is_input_unnamed and (missing_names or require_exact_width):
        raise InputError(
            f"X has {len(labels)} features, but {len(column_types)} are expected. Columns without "
            f"names must be these, in this order: {format_values(column_types)}."
        )
    if missing_names:
        noun = "column" if len(missing_names) == 1 else "columns"
        raise InputError(
            f"The rows lack the {noun} {format_values(missing_names)}. "
            f"They have: {format_values(input_names)}."
        )
    return matches


def are_default_names(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"column_\d+", name) for name in names)


def are_unnamed(labels: list[Hashable]) -> bool:
    """Return whether `labels` are this package's or pandas' default column labels, in order."""
    return labels in (make_default_names(len(labels)), list(range(len(labels))))
