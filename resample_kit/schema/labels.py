"""Encoding of the target column as class indices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import InputError, format_values
from resample_kit.io.cells import MISSING_TOKENS, clean_cell
from resample_kit.io.numbers import parse_number
from resample_kit.schema.booleans import BOOLEAN_TOKENS, is_boolean_vocabulary
from resample_kit.schema.categorical import normalize_integer
from resample_kit.schema.columns import FactorizedColumn
from resample_kit.schema.frames import to_series
from resample_kit.schema.limits import MAX_CLASSES

# A label such as "NA" is a class if it has this many rows, and otherwise a missing value.
MIN_MISSING_TOKEN_CLASS_SIZE = 5


@dataclass(frozen=True)
class EncodedLabels:
    classes: np.ndarray  # the original labels, sorted
    codes: np.ndarray  # per row, the index into `classes`, or -1 for a missing label
    diagnostics: list[Diagnostic]

    def map_to_classes(self, classes: np.ndarray) -> np.ndarray:
        """Return each row's index into another table's `classes`, or -1 for a missing label."""
        class_indices = [find_class(label, classes.tolist()) for label in self.classes.tolist()]
        if None in class_indices:
            unknown_label = clean_cell(self.classes[class_indices.index(None)])
            raise InputError(
                f"A label is {unknown_label!r}, but the classes are {format_values(classes)}."
            )
        return np.array([*class_indices, -1])[self.codes]


def encode_labels(y: object, *, for_training: bool = True) -> EncodedLabels:
    """Return the classes and codes of `y`. Labels that differ only in case or spacing are merged.

    If `for_training` is false, `y` may have a single class, or a distinct class in every row.
    """
    column = to_series(y)
    subject = "The target" if column.name is None else f"The target {str(column.name)!r}"
    factorized = FactorizedColumn.from_column(column)
    labels = factorized.uniques
    if len(labels) > 10 * MAX_CLASSES:  # fail before normalizing each label
        raise InputError(f"{subject} {_find_target_error(labels, len(column))}.")
    class_spellings, diagnostics = _group_labels(factorized)
    if for_training:
        classes = labels[[indices[0] for indices in class_spellings]]
        if error := _find_target_error(classes, factorized.counts.sum()):
            raise InputError(f"{subject} {error}.")

    try:
        class_spellings.sort(key=lambda indices: labels[indices[0]])
    except TypeError:  # numbers and strings are mixed
        class_spellings.sort(key=lambda indices: str(labels[indices[0]]))
    label_codes = np.full(len(labels), -1)
    for code, indices in enumerate(class_spellings):
        label_codes[indices] = code
        if len(indices) > 1:
            message = (
                f"The labels {format_values(labels[indices])} differ only in spelling, "
                "and are treated as one class."
            )
            diagnostics.append(Diagnostic("merged-labels", message))
        if for_training and factorized.counts[indices].sum() == 1:
            message = (
                f"Only one row has the label {str(labels[indices[0]])!r}. "
                "Correct it if it is a typing error."
            )
            diagnostics.append(Diagnostic("single-row-class", message))
    codes = factorized.expand_to_rows(label_codes, -1)
    if missing_count := np.count_nonzero(codes < 0):
        message = f"{missing_count:,} row(s) have no label and are excluded."
        diagnostics.append(Diagnostic("missing-labels", message))
    classes = labels[[indices[0] for indices in class_spellings]]
    return EncodedLabels(classes.astype(_get_numpy_dtype(y, column)), codes, diagnostics)


def find_class(label: object, classes: list[object]) -> int | None:
    """Return the index of the class with the spelling of `label`, else of the only equivalent."""
    key_functions: list[Callable[[object], object]] = [clean_cell, normalize_integer]
    if not (isinstance(label, str) and isinstance(classes[0], str)):  # as strings, 1.1 != 1.10
        key_functions.append(lambda cell: parse_number(cell).value)
    if is_boolean_vocabulary([normalize_integer(name) for name in classes]):
        key_functions.append(lambda cell: BOOLEAN_TOKENS.get(normalize_integer(cell)))
    for get_key in key_functions:
        matches = [index for index, name in enumerate(classes) if get_key(name) == get_key(label)]
        if len(matches) == 1:
            return matches[0]
    return None


def _get_numpy_dtype(y: object, column: pd.Series) -> DTypeLike:
    if isinstance(y, np.ndarray):
        return y.dtype
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    return getattr(dtype, "numpy_dtype", dtype) if dtype.kind in "biuf" else object


def _group_labels(factorized: FactorizedColumn) -> tuple[list[list[int]], list[Diagnostic]]:
    """Return the indices into `factorized.uniques` per class, most frequent spelling first.

    Each class that is spelled like a missing value has a diagnostic.
    """
    spellings = factorized.group_spellings(normalize_integer)
    spellings.pop("", None)
    regular_keys = [key for key in spellings if key not in MISSING_TOKENS]
    are_numeric = all(not np.isnan(parse_number(key).value) for key in regular_keys)
    class_spellings, diagnostics = [spellings[key] for key in regular_keys], []
    if factorized.is_declared or len(spellings) == 1:  # AA, Aa and aa may be three classes
        case_groups = [factorized.group_by_case(indices) for indices in class_spellings]
        if factorized.is_declared or all(map(factorized.has_frequent_variants, case_groups)):
            class_spellings = [indices for group in case_groups for indices in group.values()]
    for key in sorted(spellings.keys() & MISSING_TOKENS):
        row_count = factorized.counts[spellings[key]].sum()
        is_plausible_name = key == "none" or not (are_numeric or key == "?" or key.startswith("#"))
        is_frequent = factorized.is_declared or row_count >= MIN_MISSING_TOKEN_CLASS_SIZE
        is_second_class = key != "?" and len(regular_keys) < 2
        if is_second_class or (is_plausible_name and is_frequent):
            class_spellings.append(spellings[key])
            message = (
                f"The label {factorized.uniques[spellings[key][0]]!r} ({row_count:,} rows) is "
                "treated as a class. If it denotes a missing label, leave those cells empty."
            )
            diagnostics.append(Diagnostic("missing-token-class", message))
    return class_spellings, diagnostics


def _find_target_error(classes: np.ndarray, row_count: int) -> str | None:
    """Return why `classes` are invalid for a target of `row_count` rows, or None if valid."""
    class_count = len(classes)
    if class_count < 2:
        content = f"only one class, {format_values(classes)}" if class_count else "no labels"
        return f"has {content}, and classification needs at least two classes"
    numbers = np.array([parse_number(label).value for label in classes[:1000]])
    is_mostly_unique = class_count > 10 and class_count > row_count / 3
    if np.isfinite(numbers).mean() > 0.9 and (
        is_mostly_unique
        or class_count > MAX_CLASSES
        or (class_count > 10 and (numbers % 1 > 0).any())
    ):
        return (
            f"is continuous, with {class_count:,} distinct numbers. Classification needs class "
            "labels: bin the numbers into classes, or choose another column"
        )
    if class_count > MAX_CLASSES:
        return f"has {class_count:,} distinct values, and the limit is {MAX_CLASSES} classes"
    if is_mostly_unique:
        return f"has {class_count:,} distinct values in {row_count:,} rows, too many for classes"
    return None
