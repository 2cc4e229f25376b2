"""Assembly of kept and synthetic rows into a table of the input's type."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, vstack
lazy import polars

from resample_kit.schema.frames import to_series
from resample_kit.schema.schema import Schema
from resample_kit.utils.polars import is_polars, to_polars_like


@dataclass(frozen=True, kw_only=True)
class OutputBuilder:
    """Builds the resampled table from the input table and the decoded synthetic rows."""

    schema: Schema
    source_indices: np.ndarray  # each output row's index in the input; -1 for a synthetic row
    # One entry per synthetic row:
    donor_indices: np.ndarray  # indices in the input
    synthetic_values: np.ndarray  # as in `ParsedTable.values`
    differs_from_donor: np.ndarray  # a mask of `synthetic_values`

    def build_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the output rows. A cell from an input row is copied verbatim, not reformatted."""
        if not len(self.donor_indices):
            return frame.take(self.source_indices)
        feature_indices: dict[str, list[int]] = {}  # a column of points has two features
        for index, parser in enumerate(self.schema.parsers):
            feature_indices.setdefault(parser.name, []).append(index)
        columns = []
        for label, column in frame.items():
            if str(label) in feature_indices:
                cells = self._build_feature_column(column, feature_indices[str(label)])
            else:
                cells = _to_nullable(column).array.take(self.source_indices, allow_fill=True)
            columns.append(pd.Series(cells, dtype=object if column.dtype == object else None))
        output = pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)
        output.attrs = frame.attrs
        return output

    def build_sparse(self, X: Any) -> Any:
        """Return the output matrix. A synthetic row equals its donor outside the dense columns."""
        matrix, dense_columns = csr_matrix(X), np.asarray(self.schema.dense_column_indices)
        donor_part = matrix[self.donor_indices]
        donor_part.data[np.isin(donor_part.indices, dense_columns)] = 0
        values = self.synthetic_values[:, : len(dense_columns)]
        block = csr_matrix(values.round() if matrix.dtype.kind in "biu" else values, dtype=X.dtype)
        dense_part = csr_matrix(
            (block.data, dense_columns[block.indices], block.indptr), donor_part.shape
        )
        stacked = vstack([matrix, donor_part + dense_part], "csr")
        return type(X)(stacked[self._get_stacked_indices(X.shape[0])])

    def convert_to_input_type(self, X: Any, output: pd.DataFrame) -> Any:
        """Convert `output`, the result of `build_frame`, to the container type of `X`."""
        if is_polars(X):
            # Only the synthetic rows pass through pandas, which lacks some Polars dtypes.
            synthetic_rows = polars.from_pandas(output[self.source_indices < 0]).cast(X.schema)
            return polars.concat([X, synthetic_rows])[self._get_stacked_indices(len(X))]
        if isinstance(X, list | tuple):
            is_records = isinstance(X[0], dict)
            return output.to_dict("records") if is_records else output.to_numpy(object).tolist()
        if not isinstance(X, np.ndarray):
            return output
        if X.dtype.kind in "US":
            return output.to_numpy(dtype=object, na_value="").astype(X.dtype.kind)
        # An identifier column is missing in synthetic rows, which integer dtypes cannot hold.
        if X.dtype.kind in "biu" and output.isna().any(axis=None):
            return output.to_numpy(dtype=float, na_value=np.nan)
        return output.to_numpy(dtype=X.dtype)

    def _build_feature_column(self, column: pd.Series, feature_indices: list[int]) -> ArrayLike:
        is_generated = self.differs_from_donor[:, feature_indices].any(axis=1)
        indices = self.source_indices.copy()
        indices[self.source_indices < 0] = np.where(
            is_generated, len(column) + is_generated.cumsum() - 1, self.donor_indices
        )
        if is_generated.any():
            parser: Any = self.schema.parsers[feature_indices[0]]
            values = self.synthetic_values[np.ix_(is_generated, feature_indices)]
            values = values if len(feature_indices) > 1 else values[:, 0]
            column = _append_cells(column, parser.format_cells(values, column))
        return column.array.take(indices)

    def _get_stacked_indices(self, input_count: int) -> np.ndarray:
        """Return each output row's index in the input rows followed by the synthetic rows."""
        is_synthetic = self.source_indices < 0
        synthetic_indices = input_count + np.cumsum(is_synthetic) - 1
        return np.where(is_synthetic, synthetic_indices, self.source_indices)


def to_column_like(template: object, values: np.ndarray, index: pd.Index | None) -> Any:
    """Return `values` with the container type, name and dtype of `template`."""
    if is_polars(template):
        return to_polars_like(template, values)
    if isinstance(template, pd.Series | pd.DataFrame):
        series = to_series(template)
        column = pd.Series(values, index, name=series.name).astype(series.dtype)
        return column if isinstance(template, pd.Series) else column.to_frame()
    return values.tolist() if isinstance(template, list | tuple) else values


def extend_index(kept_index: pd.Index, input_index: pd.Index, count: int) -> pd.Index:
    """Return `kept_index` followed by `count` labels that are not in `input_index`."""
    if not count:
        return kept_index
    if input_index.dtype.kind in "iu":
        added_index = pd.Index(int(input_index.max()) + 1 + np.arange(count))
    else:
        added_index = pd.Index([f"new-{number}" for number in range(count)], dtype=object)
    return kept_index.to_flat_index().append(added_index).rename(input_index.name)


def _append_cells(column: pd.Series, cells: ArrayLike) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):  # its column type was set to numbers or dates
        column = column.cat.add_categories(pd.Index(cells).difference(column.cat.categories))
    appended = pd.Series(cells, dtype=object if column.dtype == object else None)
    return pd.concat([column, appended.astype(column.dtype)], ignore_index=True)


def _to_nullable(column: pd.Series) -> pd.Series:
    """Convert NumPy integers and Booleans to nullable dtypes. Floats would round long integers."""
    return column.convert_dtypes() if column.dtype.kind in "biu" else column
