"""The form in which a user's pipeline receives rows: the container, labels and dtypes of `X`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.sparse import csr_matrix, issparse
lazy import polars

from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.frames import are_default_names, to_frame
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.parsers import (
    ColumnParser,
    DatetimeParser,
    NumericParser,
    SparseMatrixParser,
    TextParser,
)
from resample_kit.stored import Stored
from resample_kit.utils.polars import is_polars
from resample_kit.utils.sparse import replace_columns

type Container = Literal["pandas", "polars", "numpy", "sparse"]

BACKGROUND_CELL_COUNT = 24
MIN_CELL_FREQUENCY = 5  # a value in fewer rows may identify them, so it is not stored


@dataclass(frozen=True)
class RawLayout(Stored):
    """Converts new rows to the form that a user's pipeline was fitted on."""

    container: Container
    template: pd.DataFrame  # no rows: the labels and dtypes of the pipeline's columns
    background: pd.DataFrame  # typical cells of the non-numeric features, for Shapley values

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, container: Container, parsers: Sequence[ColumnParser]
    ) -> RawLayout:
        rng, labels = np.random.default_rng(0), {str(label): label for label in frame.columns}
        background = {
            parser.name: _sample_cells(frame[labels[parser.name]], parser, rng)
            for parser in parsers
            if parser.name in labels and not is_quantity(frame[labels[parser.name]], parser)
        }
        # A slice would share memory with the rows, and a pickle would include them.
        template = frame.take([]).reset_index(drop=True)
        return cls(container, template, pd.DataFrame(background))

    def conform_frame(
        self,
        frame: pd.DataFrame,
        labels: Mapping[str, Hashable],
        parsers: Sequence[ColumnParser],
        values: np.ndarray,
    ) -> pd.DataFrame:
        """Return the columns of `frame` with the training labels, order and kinds of dtype.

        `labels` has the label in `frame` of each column name, and `values` is the output of
        `parsers`. Files and records do not preserve dtypes.
        """
        parsed_columns = {
            parser.name: (parser, column) for parser, column in zip(parsers, values.T, strict=True)
        }
        columns = {
            label: _conform_column(frame[labels[name]], dtype, parsed_columns.get(name))
            for label, dtype in self.template.dtypes.items()
            if (name := str(label)) in labels
        }
        return build_frame(columns, frame.index)


def get_container(X: object) -> Container:
    if issparse(X):
        return "sparse"
    if is_polars(X):
        return "polars"
    has_names = isinstance(X, pd.DataFrame) or not are_default_names(map(str, to_frame(X).columns))
    return "pandas" if has_names else "numpy"


def convert_frame(frame: pd.DataFrame, container: Container) -> Any:
    """Return a copy of `frame` in the dense `container`, which a pipeline may modify."""
    if container == "polars":
        return polars.from_pandas(frame)
    return frame.to_numpy(copy=True) if container == "numpy" else frame.copy(deep=False)


def build_frame(columns: Mapping[Hashable, Any], index: pd.Index) -> pd.DataFrame:
    """Return a frame of the arrays `columns`. Unlike pandas, this keeps the dtype `object`."""
    series = {
        label: pd.Series(cells, index, dtype=cells.dtype, copy=False)
        for label, cells in columns.items()
    }
    return pd.DataFrame(series, index, copy=False)


def build_sparse_input(
    table: ParsedTable, parsers: Sequence[ColumnParser], dense_indices: np.ndarray
) -> csr_matrix:
    """Return the sparse matrix that `table` was parsed from. A missing row index gives zeros."""
    dense_count = len(dense_indices)
    if not isinstance(parsers[-1], SparseMatrixParser):
        return csr_matrix(table.values)
    row_indices = table.values[:, -1]
    matrix = table.sparse_blocks[dense_count][np.nan_to_num(row_indices).astype(np.intp)]
    matrix.data[np.repeat(np.isnan(row_indices), np.diff(matrix.indptr))] = 0
    return replace_columns(matrix, dense_indices, table.values[:, :dense_count])


def is_quantity(column: pd.Series, parser: ColumnParser) -> bool:
    """Return whether the cells of `column` equal their parsed values."""
    return type(parser) is NumericParser and column.dtype.kind in "iuf"


def _sample_cells(column: pd.Series, parser: ColumnParser, rng: np.random.Generator) -> pd.Series:
    """Return a sample of the frequent cells of `column`, or empty strings in place of rare ones."""
    codes, _ = pd.factorize(column, use_na_sentinel=False)
    row_indices = np.flatnonzero(np.bincount(codes)[codes] >= MIN_CELL_FREQUENCY)
    if len(row_indices) < len(column) / 2:
        is_string = pd.api.types.infer_dtype(column) == "string"
        is_identifier = isinstance(parser, CategoricalParser) and not len(row_indices)
        if is_string and (is_identifier or isinstance(parser, TextParser)):
            return pd.Series([""] * BACKGROUND_CELL_COUNT, dtype=column.dtype)
        row_indices = row_indices if len(row_indices) else np.arange(len(column))
    # Sorted rows at equal intervals reproduce the frequencies better than a random sample.
    row_indices = row_indices[np.argsort(codes[row_indices], kind="stable")]
    fractions = (rng.permutation(BACKGROUND_CELL_COUNT) + 0.5) / BACKGROUND_CELL_COUNT
    sample = row_indices[(fractions * len(row_indices)).astype(int)]
    return column.take(sample).reset_index(drop=True)


def _conform_column(
    column: pd.Series, dtype: Any, parsed: tuple[ColumnParser, np.ndarray] | None
) -> Any:
    """Return the cells of `column` as an array whose dtype has the kind of `dtype`."""
    parser, values = parsed or (None, np.empty(0))
    if isinstance(dtype, pd.CategoricalDtype):
        if not isinstance(column.dtype, pd.CategoricalDtype):
            column = column.where(column.isin(dtype.categories)).astype(dtype)
    elif is_numeric_dtype(dtype) and not is_numeric_dtype(column):
        if isinstance(parser, NumericParser) or (parser and dtype.kind == "b"):
            return values
        column = pd.to_numeric(column, errors="coerce")
    elif dtype.kind == "M" and column.dtype.kind != "M" and isinstance(parser, DatetimeParser):
        dates = pd.to_datetime(parser.origin + values * parser.step, unit="s")
        time_zone = getattr(dtype, "tz", None)
        return dates.tz_localize(time_zone, ambiguous=True, nonexistent="shift_forward").array
    elif isinstance(dtype, pd.StringDtype) and column.dtype != dtype:
        column = column.convert_dtypes().astype(dtype)  # 7.0 becomes "7"
    elif dtype == np.dtype(object):
        column = column.astype(object)
    return column.array
