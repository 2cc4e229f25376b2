"""A parsed, labeled table with the groups and times that constrain its splits."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from resample_kit.diagnostics import Diagnostic
from resample_kit.model_selection.groups import (
    diagnose_missing_groups,
    find_placeholder_rows,
    merge_duplicate_groups,
)
from resample_kit.model_selection.times import fill_missing_times
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.schema import Schema

# A column name, False if no column has the role, or None if the data checks may detect one.
type ColumnRole = str | Literal[False] | None

# Codes of the diagnostics that describe `split_groups`. They are removed if the splits change.
DUPLICATE_ROWS = "duplicate-rows"
NEAR_DUPLICATE_ROWS = "near-duplicate-rows"


@dataclass(frozen=True)
class Dataset:
    """The training rows. `data_checks.dataset_builder.build_dataset` creates it from raw input."""

    schema: Schema
    classes: np.ndarray
    positive_class: int  # the code of the class that F1, AUC and average precision refer to
    diagnostics: list[Diagnostic]
    group_column: ColumnRole
    time_column: ColumnRole
    # The included rows of the input table, which an explicit `cv` indexes. None after `take`.
    input_mask: np.ndarray | None

    # These have one entry per included row.
    row_indices: np.ndarray  # into the input table
    table: ParsedTable
    y: np.ndarray
    sample_weight: np.ndarray | None
    duplicate_codes: np.ndarray  # equal for the duplicates of a row
    split_groups: np.ndarray  # rows that no split may separate: a group, or (near-)duplicates
    groups: np.ndarray | None  # from the group column or the `groups` argument
    times: np.ndarray | None  # negative infinity for a row of unknown time, which is in no fold
    excluded_columns: dict[str, np.ndarray]  # not features, but possible group or time columns

    weight_column: str | None = None
    # Per row, the rows of a large file that it represents. It is constant within a class.
    sampling_weight: np.ndarray | None = None
    declared_features: frozenset[str] = frozenset()  # the user specified their column types

    @property
    def values(self) -> np.ndarray:
        return self.table.values

    @property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.y, minlength=len(self.classes))

    @property
    def population_counts(self) -> np.ndarray:
        """The class counts in the file of which the rows are a sample, or else `class_counts`."""
        return np.bincount(self.y, self.sampling_weight, len(self.classes)).round().astype(int)

    @property
    def sampling_weights_by_class(self) -> np.ndarray:
        class_counts = self.class_counts
        return np.where(class_counts, self.population_counts / np.maximum(class_counts, 1), 1)

    @property
    def is_minority(self) -> np.ndarray:
        """The mask of the rows that are not in the largest class."""
        return self.y != self.class_counts.argmax()

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the dataset of the rows at `indices`."""
        return replace(
            self,
            input_mask=None,
            row_indices=self.row_indices[indices],
            table=self.table.take(indices),
            y=self.y[indices],
            sample_weight=None if self.sample_weight is None else self.sample_weight[indices],
            sampling_weight=None if self.sampling_weight is None else self.sampling_weight[indices],
            duplicate_codes=self.duplicate_codes[indices],
            split_groups=self.split_groups[indices],
            groups=None if self.groups is None else self.groups[indices],
            times=None if self.times is None else self.times[indices],
            excluded_columns={
                name: column[indices] for name, column in self.excluded_columns.items()
            },
        )

    def find_feature(self, name: str) -> int | None:
        """Return the index of the feature `name`, or None if that column is not a feature."""
        parsers = enumerate(self.schema.parsers)
        return next((index for index, parser in parsers if parser.name == name), None)

    def get_column(self, name: str) -> np.ndarray:
        """Return the numeric values of the feature or excluded column `name`."""
        if name in self.excluded_columns:
            return self.excluded_columns[name]
        return self.values[:, self.find_feature(name)]

    def replace_feature(self, name: str, column: np.ndarray) -> Self:
        """Return the dataset in which the feature `name` has the values `column`."""
        values = self.values.copy(order="K")
        values[:, self.find_feature(name)] = column
        return replace(self, table=replace(self.table, values=values))

    def group_by(self, name: str, *, keep_feature: bool = False) -> Self:
        """Return the dataset with group column `name`, which is dropped unless `keep_feature`.

        A row with a missing value or a placeholder is a group of its own.
        """
        column = self.get_column(name)
        groups, _ = pd.factorize(np.where(find_placeholder_rows(column), np.nan, column))
        is_ungrouped = groups < 0
        groups[is_ungrouped] = groups.max() + 1 + np.arange(np.count_nonzero(is_ungrouped))
        missing_count = int(np.isnan(column).sum())
        diagnostics = self.drop_diagnostics(NEAR_DUPLICATE_ROWS).diagnostics
        grouped = replace(
            self,
            diagnostics=[*diagnostics, *diagnose_missing_groups(name, missing_count)],
            group_column=name,
            groups=groups,
            split_groups=merge_duplicate_groups(self.split_groups, groups),
        )
        return grouped if keep_feature else grouped.drop_columns([name])

    def order_by(self, name: str, *, keep_feature: bool = False) -> Self:
        """Return the dataset with time column `name`. The order of the rows does not change.

        A date keeps its cyclic parts. A number is dropped unless `keep_feature`.
        """
        times, diagnostics = fill_missing_times(name, self.get_column(name))
        ordered = replace(
            self, time_column=name, times=times, diagnostics=[*self.diagnostics, *diagnostics]
        )
        if keep_feature and not self.schema.column_types[name].startswith("date"):
            return ordered
        return ordered._select_features(*self.schema.mark_time_column(name))

    def drop_columns(self, names: list[str]) -> Self:
        """Return the dataset without the features `names`. Raise InputError if none remains."""
        schema, feature_indices = self.schema, list(range(len(self.schema.parsers)))
        for name in names:
            schema, remaining_indices = schema.drop_column(name)
            feature_indices = [feature_indices[index] for index in remaining_indices]
        return self._select_features(schema, feature_indices)

    def drop_diagnostics(self, *codes: str) -> Self:
        """Return the dataset without the diagnostics that have any of `codes`."""
        remaining = [diagnostic for diagnostic in self.diagnostics if diagnostic.code not in codes]
        return replace(self, diagnostics=remaining)

    def _select_features(self, schema: Schema, indices: list[int]) -> Self:
        """Return the dataset with only the features at `indices`, which `schema` describes."""
        is_contiguous = indices and indices[-1] - indices[0] == len(indices) - 1
        values = self.values[:, slice(indices[0], indices[-1] + 1) if is_contiguous else indices]
        sparse_blocks = {
            indices.index(index): block
            for index, block in self.table.sparse_blocks.items()
            if index in indices
        }
        table = replace(self.table, values=values, sparse_blocks=sparse_blocks)
        return replace(self, schema=schema, table=table)
