"""Selection of the target column."""

from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager

import pandas as pd

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError, SmallClassError, format_values
from resample_kit.io.cells import sample_cells
from resample_kit.schema.frames import find_column, normalize_name, tokenize_name
from resample_kit.schema.labels import encode_labels
from resample_kit.schema.limits import MAX_CLASSES

TARGET_NAMES = {"target", "label", "labels", "class", "classlabel", "y", "outcome"}
# A last column with more classes than this is the target only if the user names it.
MAX_DEFAULT_TARGET_CLASSES = 30


def find_target(
    frame: pd.DataFrame, name: object = None, excluded_columns: Collection[object] = ()
) -> Hashable:
    """Return the label of the column `name`, or by default that of the last column.

    Raise `InputError`, listing the candidates, if the column is invalid or the default uncertain.
    """
    excluded_labels = {find_column(frame, column) for column in excluded_columns}
    columns = [column for column in frame.columns if column not in excluded_labels]
    if not columns:
        raise InputError("No column remains to be the target.")
    if name is None and frame.attrs.get("target") in columns:  # declared in the file
        name = frame.attrs["target"]
    target = columns[-1] if name is None else find_column(frame, name)
    if target in excluded_labels:
        raise InputError(f"Column {str(target)!r} is the target, so it can have no other role.")

    try:
        class_count = len(encode_labels(frame[target]).classes)
    except InputError as error:
        other_columns = [column for column in columns if column != target]
        raise InputError(f"{error} {_suggest_targets(frame, other_columns)}") from None
    if name is not None or not TARGET_NAMES.isdisjoint(tokenize_name(target)):
        return target
    named_candidates = [
        column for column in columns if _has_target_name(column) and _count_classes(frame[column])
    ]
    if named_candidates:
        reason = f"{str(named_candidates[0])!r} is named like a target"
    elif class_count > MAX_DEFAULT_TARGET_CLASSES:
        reason = f"it has {class_count} distinct values"
    else:
        return target
    raise InputError(
        f"The last column, {str(target)!r}, may not be the target: {reason}. "
        + _suggest_targets(frame, columns)
    )


@contextmanager
def explain_default_target(X: pd.DataFrame, y: pd.Series, name: object) -> Iterator[None]:
    """Unless the user gave the target's `name`, add the candidates to a `SmallClassError`."""
    try:
        yield
    except SmallClassError as error:
        if name is not None:
            raise
        raise SmallClassError(
            f"{error} The target is {str(y.name)!r}, by default. {_suggest_targets(X, list(X))}"
        ) from None


def _has_target_name(column: Hashable) -> bool:
    return normalize_name(column) in TARGET_NAMES


def _count_classes(column: pd.Series) -> int:
    """Return the number of classes in `column`, or 0 if it is not a valid target."""
    if sample_cells(column, 1000).astype(str).nunique() > MAX_CLASSES:
        return 0
    try:
        return len(encode_labels(column).classes)
    except InputError:
        return 0


def _suggest_targets(frame: pd.DataFrame, columns: list[Hashable]) -> str:
    """Return a remedy that lists the valid targets among `columns`, most probable first."""
    class_counts = {column: _count_classes(frame[column]) for column in columns}
    candidates = [column for column in reversed(class_counts) if class_counts[column]]
    candidates.sort(key=lambda column: (not _has_target_name(column), class_counts[column]))
    option = format_option("--target", "target=")
    if not candidates:
        return f"Name the column of class labels with {option}; no other column is a candidate."
    return f"Name the target with {option}. Candidates: {format_values(candidates, max_count=10)}."
