"""Conversion between the features inside a pipeline and the matrix that a sampler takes.

The features are an array, a sparse matrix or a data frame. Their column types follow from dtypes
and values alone, since a transformer's output has no identifiers or formatted numbers to detect.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix, csc_matrix, csr_matrix, hstack, issparse, vstack

from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.preprocessing.pipeline import FeatureMatrices, FeaturePipeline, View
from resample_kit.preprocessing.transformers import get_encoding
from resample_kit.resampling.encoded import ResamplingResult
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.frames import to_frame
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.parsers import ColumnParser, NumericParser, SparseMatrixParser
from resample_kit.schema.raw_layout import build_frame, convert_frame, get_container
from resample_kit.schema.schema import MAX_DENSE_COLUMNS, Schema
from resample_kit.utils.sparse import replace_columns

type _NumericMatrix = np.ndarray | csr_matrix


class Codec(Protocol):
    @property
    def train(self) -> FeatureMatrices:
        """The training rows. `train.encoded` is the sampler's input."""

    def encode(self, X: Any) -> FeatureMatrices:
        """Return other rows in the form of `train`."""

    def decode(self, resampled: ResamplingResult) -> Any:
        """Return the sampler's output in the form of the training features."""


def make_codec(X: Any) -> Codec:
    """Return the codec of the training features `X`."""
    encoding = get_encoding(X)
    return ViewCodec(*encoding) if encoding else ColumnCodec(X)


@dataclass(frozen=True)
class ViewCodec:
    """The codec of a view of a parsed table."""

    train: FeatureMatrices
    view: View

    def encode(self, X: Any) -> FeatureMatrices:
        encoding = get_encoding(X)
        assert encoding is not None
        return encoding[0]

    def decode(self, resampled: ResamplingResult) -> Any:
        train, donors = self.train, resampled.donor_indices
        if self.view == "matrix":
            return train.append_derived_features(resampled.X, donors)
        values = train.rows.values[donors]
        values[resampled.source_indices < 0] = _decode_synthetic_rows(resampled, train)
        return train.transform_resampled(values, donors)[self.view]


@dataclass(frozen=True)
class _OneHotBlocks:
    """Runs of two-valued columns, of which at most one has its higher value in any row.

    Each run is one categorical feature, so that synthetic rows have valid one-hot encodings.
    """

    # One entry per column of a block.
    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    block_indices: np.ndarray
    codes: np.ndarray  # the category that the column indicates
    # One entry per block: the category of a row with no higher value, or -1 if there is none.
    default_codes: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: _NumericMatrix, is_eligible: np.ndarray) -> _OneHotBlocks:
        if isinstance(matrix, csr_matrix):
            low, high = np.zeros(matrix.shape[1]), matrix.max(axis=0).toarray().ravel()
            is_other = (matrix.data != 0) & (matrix.data != high[matrix.indices])
            has_two_values = np.bincount(matrix.indices, is_other, len(high)) == 0
        else:
            low, high = matrix.min(axis=0), matrix.max(axis=0)
            has_two_values = ((matrix == low) | (matrix == high)).all(axis=0)
        columns = np.flatnonzero(has_two_values & (low < high) & is_eligible)
        is_high = csc_matrix(_find_high_cells(matrix, columns, low[columns], high[columns]))
        row_blocks, block_indices = np.full(matrix.shape[0], -1), np.zeros(len(columns), np.intp)
        block_index = 0
        for index in range(len(columns)):
            rows = is_high.indices[is_high.indptr[index] : is_high.indptr[index + 1]]
            block_index += (row_blocks[rows] == block_index).any()
            row_blocks[rows] = block_indices[index] = block_index
        is_exhaustive = np.bincount(block_indices, np.diff(is_high.indptr)) == matrix.shape[0]
        default_codes = -is_exhaustive.astype(np.intp)
        ranks = np.arange(len(columns)) - np.searchsorted(block_indices, block_indices)
        codes = 1 + ranks + default_codes[block_indices]
        return cls(columns, low[columns], high[columns], block_indices, codes, default_codes)

    def select_blocks(self, selection: np.ndarray) -> _OneHotBlocks:
        """Return the blocks at the sorted indices `selection`."""
        mask = np.isin(self.block_indices, selection)
        return _OneHotBlocks(
            self.columns[mask],
            self.low[mask],
            self.high[mask],
            np.searchsorted(selection, self.block_indices[mask]),
            self.codes[mask],
            self.default_codes[selection],
        )

    def encode(self, matrix: _NumericMatrix) -> np.ndarray:
        """Return the category code of each row and block."""
        codes = np.tile(self.default_codes.astype(float), (matrix.shape[0], 1))
        rows, columns = _find_high_cells(matrix, self.columns, self.low, self.high).nonzero()
        codes[rows, self.block_indices[columns]] = self.codes[columns]
        return codes

    def decode(self, codes: np.ndarray) -> coo_matrix:
        """Return the mask of the cells of `columns` that have their higher value."""
        starts = np.searchsorted(self.block_indices, np.arange(codes.shape[1]))
        rows, blocks = np.nonzero(codes > self.default_codes)
        block_starts = starts[blocks]
        block_codes = codes[rows, blocks].astype(np.intp)
        first_codes = self.codes[block_starts]
        columns = block_starts + block_codes - first_codes
        shape = len(codes), len(self.columns)
        return coo_matrix((np.ones(len(rows), dtype=bool), (rows, columns)), shape)


class ColumnCodec:
    """The codec of any features. Its output has their container type, labels and dtypes."""

    def __init__(self, X: Any) -> None:
        self._container, self._input_type = get_container(X), type(X)
        self._rows = self._to_rows(X)
        self._vocabularies = {}  # of the non-numeric columns, by column index
        names = [f"column_{index + 1}" for index in range(self._rows.shape[1])]
        if isinstance(self._rows, pd.DataFrame):
            names = [str(label) for label in self._rows.columns]
            self._vocabularies = {
                index: pd.Index(column.dropna().unique())
                for index, (_, column) in enumerate(self._rows.items())
                if column.dtype.kind not in "biuf"
            }
        self._matrix = matrix = self._to_numeric(self._rows)
        is_numeric = ~np.isin(np.arange(len(names)), list(self._vocabularies))
        self._blocks = _OneHotBlocks.from_matrix(matrix, is_numeric)
        self._scalar_columns = np.setdiff1d(np.arange(len(names)), self._blocks.columns)
        self._has_remainder = isinstance(matrix, csr_matrix) and self._keep_densest_features(matrix)

        values = self._to_values(matrix)
        schema, feature_names = self._build_schema(names, values)
        encoder = MatrixEncoder(schema).fit(values)
        encoder.table_columns = feature_names  # so that a sampler's parameters can index columns
        pipeline = FeaturePipeline(schema, matrix_encoder=encoder)
        self.train = pipeline.transform(ParsedTable(values))

    def encode(self, X: Any) -> FeatureMatrices:
        values = self._to_values(self._to_numeric(self._to_rows(X)))
        return self.train.pipeline.transform(ParsedTable(values))

    def decode(self, resampled: ResamplingResult) -> Any:
        rows, donors = self._rows, resampled.donor_indices
        synthetic_indices = np.flatnonzero(resampled.source_indices < 0)
        donor_matrix = self._matrix[donors[synthetic_indices]]
        values, scalar_count = (
            _decode_synthetic_rows(resampled, self.train),
            len(self._scalar_columns),
        )
        scalars, blocks = values[:, :scalar_count], self._blocks
        is_high = blocks.decode(values[:, scalar_count : scalar_count + len(blocks.default_codes)])
        if isinstance(rows, csr_matrix):
            columns = hstack([coo_matrix(scalars), is_high.multiply(blocks.high)], dtype=float)
            column_indices = np.concatenate([self._scalar_columns, blocks.columns])
            synthetic = replace_columns(donor_matrix, column_indices, columns).astype(rows.dtype)
            order = donors.copy()
            order[synthetic_indices] = rows.shape[0] + np.arange(len(synthetic_indices))
            return self._input_type(vstack([rows, synthetic], "csr")[order])
        synthetic = donor_matrix.copy()
        synthetic[:, self._scalar_columns] = scalars
        synthetic[:, blocks.columns] = np.where(is_high.toarray(), blocks.high, blocks.low)
        # Other cells are copied from the donor, since floats cannot represent all of them.
        is_generated = (synthetic != donor_matrix) & ~np.isnan(synthetic)
        if isinstance(rows, np.ndarray):
            output = rows[donors]
            output[synthetic_indices] = np.where(is_generated, synthetic, output[synthetic_indices])
            return output
        arrays = {
            label: self._build_column(
                index,
                column,
                donors,
                generated_rows=synthetic_indices[is_generated[:, index]],
                values=synthetic[is_generated[:, index], index],
            )
            for index, (label, column) in enumerate(rows.items())
        }
        return convert_frame(build_frame(arrays, pd.RangeIndex(len(donors))), self._container)

    def _build_column(
        self,
        index: int,
        column: pd.Series,
        donors: np.ndarray,
        *,
        generated_rows: np.ndarray,
        values: np.ndarray,
    ) -> Any:
        """Return the cells of `column` at `donors`, with `values` in `generated_rows`."""
        cells = column.array.take(donors)
        if not len(generated_rows):
            return cells
        if index in self._vocabularies:
            cells[generated_rows] = self._vocabularies[index].array.take(values.astype(np.intp))
        else:
            cells[generated_rows] = values.astype(
                getattr(column.dtype, "numpy_dtype", column.dtype)
            )
        return cells

    def _to_rows(self, X: Any) -> np.ndarray | csr_matrix | pd.DataFrame:
        if issparse(X):
            return csr_matrix(X)
        is_numeric_array = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
        return np.asarray(X) if is_numeric_array else to_frame(X)

    def _to_numeric(self, rows: np.ndarray | csr_matrix | pd.DataFrame) -> _NumericMatrix:
        """Return `rows` as floats, with a code for each cell of a non-numeric column."""
        if not isinstance(rows, pd.DataFrame):
            return rows.astype(float)
        matrix = np.empty(rows.shape)
        for index, (_, column) in enumerate(rows.items()):
            if index in self._vocabularies:
                codes = self._vocabularies[index].get_indexer(column)
                matrix[:, index] = np.where(column.isna(), np.nan, codes)
            else:
                matrix[:, index] = column.to_numpy(float, na_value=np.nan)
        return matrix

    def _to_values(self, matrix: _NumericMatrix) -> np.ndarray:
        """Return the scalar columns, the codes of the blocks, and a constant for any remainder."""
        scalars: Any = matrix[:, self._scalar_columns]
        scalars = scalars.toarray() if issparse(scalars) else scalars
        scalars[np.isinf(scalars)] = np.nan
        remainder = np.zeros((len(scalars), int(self._has_remainder)))
        return np.hstack([scalars, self._blocks.encode(matrix), remainder])

    def _keep_densest_features(self, matrix: csr_matrix) -> bool:
        """Limit the features, and return whether any are left to be copied from donors."""
        counts, blocks = np.bincount(matrix.indices, minlength=matrix.shape[1]), self._blocks
        scalar_count = len(self._scalar_columns)
        block_counts = np.bincount(blocks.block_indices, counts[blocks.columns])
        feature_counts = np.concatenate([counts[self._scalar_columns], block_counts])
        selection = np.sort(np.argsort(-feature_counts, kind="stable")[:MAX_DENSE_COLUMNS])
        self._scalar_columns = self._scalar_columns[selection[selection < scalar_count]]
        self._blocks = blocks.select_blocks(selection[selection >= scalar_count] - scalar_count)
        return len(selection) < len(feature_counts)

    def _build_schema(self, names: list[str], values: np.ndarray) -> tuple[Schema, list[str]]:
        """Return the schema of `values`, and the name of the feature that has each column."""
        parsers: list[ColumnParser] = []
        is_integer = ~(values % 1 > 0).any(axis=0)
        for feature_index, column in enumerate(self._scalar_columns.tolist()):
            if column in self._vocabularies:
                parsers.append(_make_code_parser(names[column], len(self._vocabularies[column])))
            else:
                parsers.append(NumericParser(names[column], bool(is_integer[feature_index])))
        blocks, feature_names = self._blocks, np.array(names, dtype=object)
        for block_index in range(len(blocks.default_codes)):
            mask = blocks.block_indices == block_index
            feature_names[blocks.columns[mask]] = name = names[blocks.columns[mask][0]]
            parsers.append(_make_code_parser(name, int(blocks.codes[mask][-1]) + 1))
        if self._has_remainder:
            parsers.append(SparseMatrixParser("sparse columns", len(names)))
        return Schema({parser.name: "number" for parser in parsers}, parsers), [*feature_names]


def _make_code_parser(name: str, category_count: int) -> CategoricalParser:
    """Return a parser that only describes a column of category codes to the matrix encoder."""
    return CategoricalParser(
        name=name,
        category_count=category_count,
        hashes=np.empty(0, np.uint64),
        codes=np.empty(0, np.int32),
        is_boolean=False,
        missing_code=np.nan,
    )


def _find_high_cells(
    matrix: _NumericMatrix, columns: np.ndarray, low: np.ndarray, high: np.ndarray
) -> _NumericMatrix:
    """Return the mask of the cells of `columns` that are nearer to `high` than to `low`."""
    midpoints, cells = (low + high) / 2, matrix[:, columns]
    if not isinstance(cells, csr_matrix):
        return cells > midpoints
    cells.data = cells.data > midpoints[cells.indices]
    cells.eliminate_zeros()
    return cells


def _decode_synthetic_rows(resampled: ResamplingResult, train: FeatureMatrices) -> np.ndarray:
    """Return the parsed values of the synthetic rows."""
    encoder, is_synthetic = train.pipeline.matrix_encoder, resampled.source_indices < 0
    assert encoder is not None
    donor_values = train.rows.values[resampled.donor_indices[is_synthetic]]
    return encoder.inverse_transform(resampled.X[is_synthetic], donor_values)
