"""Adding the table's raw columns to a dataset, for a classifier that takes them."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from resample_kit.data_checks.lineage import LINEAGE_COLUMNS
from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError, format_values
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.folds import Folds
from resample_kit.plugins.factories import PrototypeFactory
from resample_kit.plugins.raw_input import (
    build_default_estimator,
    reads_categorical_dtype,
    refers_to_columns,
)
from resample_kit.plugins.specs import ClassifierSpec
from resample_kit.schema.column_types import EXCLUDED_TYPES
from resample_kit.schema.frames import match_column_names, to_frame
from resample_kit.schema.raw_layout import RawLayout, get_container
from resample_kit.search.config import SearchConfig


def resolve_classifier_view(config: SearchConfig, X: object, dataset: Dataset) -> SearchConfig:
    """Return `config` with the view "raw" for a classifier that needs the columns of `X`."""
    for spec in config.named_classifiers:
        if not _needs_raw_columns(spec, config.overrides[spec.name], X, dataset):
            continue
        if config.portfolio:
            option = format_option(f"--classifier {spec.name}", f"estimator={spec.name!r}")
            raise InputError(
                f"{spec.name} takes the table's own columns, so it cannot be a member of the "
                f"'auto' model. Use {option}."
            )
        raw_spec = replace(spec, view="raw")
        return replace(config, reference=raw_spec, named_classifiers=[raw_spec])
    return config


def attach_raw_columns(
    folds: Folds, X: object, *, kinds: Mapping[Any, str] | None, group: Hashable
) -> Folds:
    """Return `folds` with the columns of `X`, except those that the user excluded.

    Inferred column types exclude nothing, since a pipeline selects its own features.
    """
    dataset, container = folds.dataset, get_container(X)
    frame, excluded_names = pd.DataFrame(), []
    if container != "sparse":
        frame = to_frame(X).take(dataset.row_indices)
        excluded_names = _list_excluded_columns(frame, dataset, kinds or {}, group)
        frame = frame.drop(columns=[label for label in frame if str(label) in excluded_names])
    layout = RawLayout.from_frame(frame, container, dataset.schema.parsers)
    diagnostics = list(dataset.diagnostics)
    if excluded_names:
        message = (
            f"The classifier receives all columns except {format_values(excluded_names)}. "
            "Any column indices in its parameters count the remaining columns."
        )
        diagnostics.append(Diagnostic("excluded-raw-columns", message))
    dataset = replace(
        dataset,
        schema=replace(dataset.schema, raw_layout=layout),
        table=replace(dataset.table, raw=None if container == "sparse" else frame),
        diagnostics=diagnostics,
    )
    return replace(folds, dataset=dataset)


def _needs_raw_columns(
    spec: ClassifierSpec, overrides: Mapping[str, Any], X: object, dataset: Dataset
) -> bool:
    if spec.view != "matrix":
        return spec.view == "raw"
    estimator = build_default_estimator(spec.factory)
    if refers_to_columns(estimator, overrides):
        return True
    if not (isinstance(spec.factory, PrototypeFactory) and isinstance(X, pd.DataFrame)):
        return False
    # Only a table that is already prepared for the classifier bypasses the encoding.
    column_types = dataset.schema.column_types
    dtypes = [dtype for label, dtype in X.dtypes.items() if column_types[str(label)] != "ignored"]
    other_dtypes = [dtype for dtype in dtypes if not isinstance(dtype, pd.CategoricalDtype)]
    return (
        reads_categorical_dtype(estimator)
        and len(other_dtypes) < len(dtypes)
        and all(dtype.kind in "biuf" for dtype in other_dtypes)
        and "id" not in column_types.values()
    )


def _list_excluded_columns(
    frame: pd.DataFrame, dataset: Dataset, kinds: Mapping[Any, str], group: Hashable
) -> list[str]:
    """Return the group, weight and lineage columns, and those with an excluded type in `kinds`."""
    declared = [str(name) for name, column_type in kinds.items() if column_type in EXCLUDED_TYPES]
    declared_labels = match_column_names(frame.columns, declared).values()
    kept_names = [dataset.time_column, dataset.group_column if group is None else None]
    return [
        str(label)
        for label, column in frame.items()
        if label in declared_labels
        or (
            dataset.schema.column_types[str(label)] == "ignored"
            and str(label) not in kept_names
            and (column.notna().any() or str(label) in LINEAGE_COLUMNS)
        )
    ]
