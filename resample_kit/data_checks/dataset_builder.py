"""Construction of a `Dataset` from raw input, including the checks on its rows."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from resample_kit.data_checks.column_names import has_time_word, is_group_name
from resample_kit.data_checks.duplicates import find_duplicate_codes
from resample_kit.data_checks.near_duplicates import merge_near_duplicates
from resample_kit.data_checks.row_filter import RowFilter
from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError, make_unknown_name_error
from resample_kit.model_selection.dataset import (
    DUPLICATE_ROWS,
    NEAR_DUPLICATE_ROWS,
    ColumnRole,
    Dataset,
)
from resample_kit.model_selection.file_sample import get_sampling_weights
from resample_kit.model_selection.groups import (
    diagnose_missing_groups,
    join_groups,
    merge_duplicate_groups,
)
from resample_kit.schema.frames import to_aligned_series
from resample_kit.schema.inference import looks_like_dates
from resample_kit.schema.roles import encode_groups, parse_time_column
from resample_kit.schema.schema import Schema


def build_dataset(
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    group: Hashable = None,
    time: Hashable = None,
    weight: Hashable = None,
    sample_weight: ArrayLike | None = None,
    kinds: Mapping[Any, str] | None = None,
    positive: object = None,
) -> Dataset:
    """Parse and check `X` and `y`. The keywords are those of `SamplerSearchCV` and its `fit`.

    `group`, `time` and `weight` are column labels, whereas `groups` and `sample_weight` have one
    value per row. For `group` and `time`, False declares that there is no such column.
    """
    row_filter = RowFilter.from_input(X, y, kinds or {})
    group_values = time_values = None
    if _is_column_label(group):
        group_values = row_filter.reserve_column(group)
    elif groups is not None:
        group_values = to_aligned_series(groups, "groups", row_filter.input_row_count)
    if _is_column_label(time):
        time_values = row_filter.reserve_column(time, keep_feature_if=looks_like_dates)
    row_filter.apply_weights(weight, sample_weight)
    schema, table = row_filter.parse_included_rows()

    class_codes = row_filter.y
    duplicate_codes = find_duplicate_codes(table, class_codes)
    sampling_weights = get_sampling_weights(X, y, row_filter.classes)
    dataset = Dataset(
        schema=schema,
        classes=row_filter.classes,
        positive_class=_resolve_positive_class(row_filter.classes, class_codes, positive),
        diagnostics=[
            *table.diagnostics,
            *row_filter.diagnostics,
            *_diagnose_duplicates(duplicate_codes),
        ],
        group_column=None if group is None else False,
        time_column=None if time is None else False,
        input_mask=row_filter.is_included,
        row_indices=row_filter.row_indices,
        table=table,
        y=class_codes,
        sample_weight=row_filter.sample_weight,
        duplicate_codes=duplicate_codes,
        split_groups=duplicate_codes,
        groups=None,
        times=None,
        excluded_columns=_parse_excluded_columns(
            row_filter,
            schema,
            detect_groups=group is None and group_values is None,
            detect_times=time is None,
        ),
        sampling_weight=None if sampling_weights is None else sampling_weights[class_codes],
        weight_column=None if weight is None else str(weight),
        declared_features=row_filter.find_declared_features(),
    )
    if group_values is not None:
        group_column: ColumnRole = str(group_values.name) if _is_column_label(group) else False
        dataset = _apply_groups(dataset, group_values.iloc[row_filter.row_indexer], group_column)
    elif group is None and time_values is None:
        dataset = _group_near_duplicates(dataset, row_filter.segment_codes)
    if time_values is not None:
        dataset = _apply_times(dataset, time_values.iloc[row_filter.row_indexer])
    return dataset


def format_disable_option(role: str) -> str:
    """Return the option that declares that no column has `role`, "group" or "time"."""
    return format_option(f"--{role} none", f"{role}=False")


def _is_column_label(value: Hashable) -> bool:
    return value is not None and value is not False


def _resolve_positive_class(classes: np.ndarray, y: np.ndarray, positive: object) -> int:
    """Return the code of the label `positive`, or of the smallest class if it is None."""
    if positive is None:  # a tie goes to the later class: 1 rather than 0
        return len(classes) - 1 - int(np.bincount(y)[::-1].argmin())
    normalized_label = str(positive).strip().casefold()
    for code, label in enumerate(classes.tolist()):
        spellings = {str(label), f"{label:g}" if isinstance(label, float) else str(label)}
        if label == positive or normalized_label in {text.strip().casefold() for text in spellings}:
            return code
    raise make_unknown_name_error("class", str(positive), map(str, classes))


def _diagnose_duplicates(duplicate_codes: np.ndarray) -> list[Diagnostic]:
    row_count = int(len(duplicate_codes) - 1 - duplicate_codes.max())
    if not row_count:
        return []
    message = f"{row_count:,} duplicate row(s) stay in one fold with the rows that they duplicate."
    return [Diagnostic(DUPLICATE_ROWS, message, values={"row_count": row_count})]


def _apply_groups(dataset: Dataset, values: pd.Series, group_column: ColumnRole) -> Dataset:
    groups = encode_groups(values)
    missing_count = _count_missing_groups(values, groups)
    diagnostics = diagnose_missing_groups(group_column or "groups", missing_count)
    return replace(
        dataset,
        diagnostics=[*dataset.diagnostics, *diagnostics],
        group_column=group_column,
        groups=groups,
        split_groups=merge_duplicate_groups(dataset.duplicate_codes, groups),
    )


def _count_missing_groups(values: pd.Series, groups: np.ndarray) -> int:
    singletons = values[np.bincount(groups)[groups] == 1]
    is_blank = singletons.dtype.kind == "O" and singletons.astype(str).str.strip().eq("")
    return int((singletons.isna() | is_blank).sum())


def _group_near_duplicates(dataset: Dataset, segment_codes: np.ndarray | None) -> Dataset:
    split_groups = merge_near_duplicates(
        dataset.schema, dataset.values, dataset.y, dataset.duplicate_codes
    )
    if segment_codes is not None:
        split_groups = join_groups(split_groups, segment_codes)
    diagnostics = list(dataset.diagnostics)
    if row_count := int(dataset.duplicate_codes.max() - split_groups.max()):
        message = (
            f"{row_count:,} row(s) are near-duplicates of other rows with the same label, or on a "
            "line with them, so they stay in one fold with those rows. If they are independent: "
            f"{format_disable_option('group')}"
        )
        diagnostics.append(
            Diagnostic(NEAR_DUPLICATE_ROWS, message, values={"row_count": row_count})
        )
    return replace(dataset, split_groups=split_groups, diagnostics=diagnostics)


def _apply_times(dataset: Dataset, values: pd.Series) -> Dataset:
    name = str(values.name)
    is_date_feature = dataset.schema.column_types[name].startswith("date")
    if is_date_feature:
        return dataset.order_by(name)
    return replace(dataset, time_column=name, times=parse_time_column(values)).drop_columns([name])


def _parse_excluded_columns(
    row_filter: RowFilter, schema: Schema, *, detect_groups: bool, detect_times: bool
) -> dict[str, np.ndarray]:
    """Return the numeric values of the excluded columns that may be a group or time column.

    Excluding an identifier or a date from the features does not make the rows independent.
    """
    columns = {}
    for name, values in row_filter.iter_excluded_columns(schema):
        if detect_times and has_time_word(name):
            with suppress(InputError):  # the values are neither dates nor numbers
                columns[name] = parse_time_column(values)
        elif detect_groups and (schema.column_types[name] == "id" or is_group_name(name)):
            with suppress(TypeError):  # the values are unhashable, such as lists or dictionaries
                codes, uniques = pd.factorize(values)
                if 0 < len(uniques) < np.count_nonzero(codes >= 0):
                    columns[name] = np.where(codes < 0, np.nan, codes)
    return columns
