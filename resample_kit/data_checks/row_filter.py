"""Selection of the training rows. Excluded rows affect nothing, not even the column types."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse

from resample_kit.data_checks.lineage import Lineage, read_lineage
from resample_kit.data_checks.neighbor_tests import NeighborTests
from resample_kit.data_checks.synthetic_rows import OVERSAMPLING_REMEDY, check_oversampling
from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import InputError
from resample_kit.model_selection.splits import MIN_GROUPS_PER_CLASS
from resample_kit.schema.column_types import DATE_TYPES, EXCLUDED_TYPES
from resample_kit.schema.frames import check_length, find_column, to_aligned_series, to_frame
from resample_kit.schema.labels import EncodedLabels, encode_labels
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.schema import Schema
from resample_kit.schema.weights import parse_sample_weights


@dataclass
class RowFilter:
    """The raw input, with a mask that excludes unlabeled, zero-weight and synthetic rows."""

    X: pd.DataFrame | csr_matrix
    labels: EncodedLabels
    column_types: dict[Hashable, str]
    is_included: np.ndarray
    diagnostics: list[Diagnostic]
    # The group, time, weight and lineage columns, which are not features.
    reserved_columns: list[Hashable] = field(default_factory=list)
    input_weights: np.ndarray | None = None  # one per input row
    segment_codes: np.ndarray | None = None  # per included row: see `OversamplingCheck`

    @classmethod
    def from_input(cls, X: ArrayLike, y: ArrayLike, column_types: Mapping[Hashable, str]) -> Self:
        input_table = csr_matrix(X) if issparse(X) else to_frame(X)
        labels = encode_labels(y)
        check_length("y", len(labels.codes), input_table.shape[0])
        return cls(
            X=input_table,
            labels=labels,
            column_types=dict(column_types),
            is_included=labels.codes >= 0,
            diagnostics=list(labels.diagnostics),
        )

    @property
    def input_row_count(self) -> int:
        return self.X.shape[0]

    @property
    def row_indices(self) -> np.ndarray:
        return np.flatnonzero(self.is_included)

    @property
    def row_indexer(self) -> np.ndarray | slice:
        """`row_indices`, or a slice if all rows are included, so that indexing does not copy."""
        return slice(None) if self.is_included.all() else self.row_indices

    @property
    def sample_weight(self) -> np.ndarray | None:
        return None if self.input_weights is None else self.input_weights[self.row_indexer]

    @property
    def classes(self) -> np.ndarray:
        """The classes that have included rows."""
        return self.labels.classes[self._get_class_mask()]

    @property
    def y(self) -> np.ndarray:
        """The labels of the included rows, as indices into `classes`."""
        code_map = self._get_class_mask().cumsum() - 1
        return code_map[self.labels.codes[self.row_indexer]]

    def reserve_column(
        self, name: Hashable, keep_feature_if: Callable[[pd.Series], bool] | None = None
    ) -> pd.Series:
        """Return column `name`, and exclude it from the features unless `keep_feature_if` holds."""
        if issparse(self.X):
            raise InputError(
                f"A sparse matrix has no column {name!r}. Pass groups or sample_weight to fit, "
                "and time-ordered splits as cv."
            )
        label = find_column(self.X, name)
        if not (keep_feature_if and keep_feature_if(self.X[label])):
            self.reserved_columns.append(label)
        return self.X[label]

    def apply_weights(self, weight_column: Hashable, sample_weight: ArrayLike | None) -> None:
        """Parse the weights from either argument, and exclude the rows of weight zero."""
        if weight_column is not None and sample_weight is not None:
            raise InputError(
                f"Pass either the weight column {weight_column!r} or sample_weight, not both."
            )
        weights = sample_weight if weight_column is None else self.reserve_column(weight_column)
        if weights is None:
            return
        weights = to_aligned_series(weights, "sample_weight", self.input_row_count)
        self.input_weights = parse_sample_weights(weights, self.is_included)
        if row_count := int(np.count_nonzero(self.is_included & (self.input_weights == 0))):
            message = f"{row_count:,} row(s) have a weight of zero and are excluded."
            self.diagnostics.append(
                Diagnostic("zero-weight-rows", message, values={"row_count": row_count})
            )
        self.is_included &= self.input_weights > 0
        if len(self.classes) < 2:
            raise InputError(
                f"Only one class, {str(self.classes[0])!r}, has rows with a weight above zero, and "
                "classification needs at least two classes."
            )

    def parse_included_rows(self) -> tuple[Schema, ParsedTable]:
        """Exclude synthetic rows, then return the schema and the values of the remaining rows."""
        lineage = None if issparse(self.X) else read_lineage(self.X, self.column_types)
        if lineage is not None and (not lineage.is_ambiguous or self._confirm_lineage(lineage)):
            self._apply_lineage(lineage)
            return self._fit_schema()
        schema, table = self._fit_schema()
        check = check_oversampling(schema, table.values, self.y, self.classes)
        if check.segment_codes is not None:
            self.segment_codes = check.segment_codes[~check.is_synthetic]
        self._exclude_synthetic_rows(
            self.row_indices[check.is_synthetic], "are interpolated or copied from other rows"
        )
        return self._fit_schema() if check.is_synthetic.any() else (schema, table)

    def iter_excluded_columns(self, schema: Schema) -> Iterator[tuple[str, pd.Series]]:
        """Yield the name and values of each column that is neither a feature nor reserved."""
        if issparse(self.X):
            return
        for label in self.X.columns:
            is_excluded = schema.column_types[str(label)] in EXCLUDED_TYPES
            if is_excluded and label not in self.reserved_columns:
                yield str(label), self.X[label].iloc[self.row_indexer]

    def find_declared_features(self) -> frozenset[str]:
        """Return the columns that the user declared as features. A date may still be the time."""
        return frozenset(
            str(find_column(self.X, name))
            for name, column_type in self.column_types.items()
            if not issparse(self.X) and column_type not in (*EXCLUDED_TYPES, *DATE_TYPES)
        )

    def _fit_schema(self, ignored_columns: Iterable[Hashable] = ()) -> tuple[Schema, ParsedTable]:
        X = self.X
        if not self.is_included.all():
            X = X[self.row_indices] if issparse(X) else X.iloc[self.row_indices]
        ignored_types = dict.fromkeys([*self.reserved_columns, *ignored_columns], "ignored")
        return Schema.fit_transform(X, self.column_types | ignored_types)

    def _confirm_lineage(self, lineage: Lineage) -> bool:
        """Return whether the rows that `is_new` marks are derived from the unmarked rows."""
        if len(self.reserved_columns) + 1 >= self.X.shape[1]:
            return False
        schema, table = self._fit_schema(lineage.columns)
        tests, y = NeighborTests(schema, table.values), self.y
        is_marked = lineage.is_synthetic[self.row_indexer]
        return any(
            tests.are_derived(
                np.flatnonzero(is_marked & (y == code)), np.flatnonzero(~is_marked & (y == code))
            )
            for code in np.unique(y[is_marked])
        )

    def _apply_lineage(self, lineage: Lineage) -> None:
        self.reserved_columns += lineage.columns
        marked_indices = np.flatnonzero(lineage.is_synthetic & self.is_included)
        self._exclude_synthetic_rows(marked_indices, "are marked is_new")
        if not lineage.removed_row_count:
            return
        finding = (
            f"The column source_row shows that a sampler removed {lineage.removed_row_count:,} "
            "real row(s) or more. A sampler selects rows by their labels, so an estimate from the "
            "remaining rows"
        )
        if len(marked_indices):
            raise InputError(f"{finding} would be too high. {OVERSAMPLING_REMEDY}")
        message = f"{finding} is biased, as are the probabilities. {OVERSAMPLING_REMEDY}"
        values = {"row_count": lineage.removed_row_count}
        self.diagnostics.append(Diagnostic("removed-rows", message, values=values))

    def _exclude_synthetic_rows(self, indices: np.ndarray, evidence: str) -> None:
        if not len(indices):
            return
        is_present = self._get_class_mask()
        self.is_included[indices] = False
        finding = f"{len(indices):,} row(s) {evidence}, so they are synthetic rows from a sampler."
        counts = np.bincount(self.labels.codes[self.row_indexer], minlength=len(is_present))
        for code in np.flatnonzero(is_present & (counts < MIN_GROUPS_PER_CLASS)):
            raise InputError(
                f"{finding} Class {str(self.labels.classes[code])!r} has {counts[code] or 'no'} "
                f"other rows, which is too few for an estimate. {OVERSAMPLING_REMEDY}"
            )
        message = (
            f"{finding} They are excluded, since they would inflate the estimate. If the sampler "
            "also removed rows, the table from before resampling gives a more accurate estimate."
        )
        self.diagnostics.append(
            Diagnostic("synthetic-rows", message, values={"row_count": len(indices)})
        )

    def _get_class_mask(self) -> np.ndarray:
        """Return the mask of the classes in `labels` that have included rows."""
        codes = self.labels.codes[self.row_indexer]
        return np.bincount(codes, minlength=len(self.labels.classes)) > 0
