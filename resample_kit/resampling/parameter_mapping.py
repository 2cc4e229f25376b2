"""Mapping sampler parameters from class labels and table columns to codes and matrix columns."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from resample_kit.exceptions import InputError, format_values, make_unknown_name_error
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder

type _Strategy = dict[Any, int] | list[Any]


class CountsByClassCode(dict[int, int]):
    """A `sampling_strategy` whose keys are already class codes."""


def copy_for_classes(sampler: Any, classes: np.ndarray) -> Any:
    """Return a copy of `sampler` whose parameters use class codes instead of labels."""
    sampler = deepcopy(sampler)
    if hasattr(sampler, "build_sampler"):
        return sampler.set_params(classes=classes)
    encode_sampling_strategies(sampler, classes)
    return sampler


def encode_sampling_strategies(sampler: object, classes: np.ndarray) -> None:
    """Replace labels with class codes in every `sampling_strategy` of `sampler`, in place."""
    for component in _iter_samplers_with(sampler, "sampling_strategy"):
        strategy = component.sampling_strategy
        if callable(strategy):
            component.sampling_strategy = _wrap_callable_strategy(strategy, classes)
        elif isinstance(strategy, dict | list) and not isinstance(strategy, CountsByClassCode):
            component.sampling_strategy = _encode_strategy(strategy, classes)


def map_categorical_features(sampler: Any, encoder: MatrixEncoder) -> Any:
    """Return `sampler`, or a copy whose `categorical_features` (SMOTENC's) index the matrix."""
    if next(_iter_samplers_with(sampler, "categorical_features"), None) is None:
        return sampler
    sampler = deepcopy(sampler)
    for component in _iter_samplers_with(sampler, "categorical_features"):
        if (selection := component.categorical_features) is not None:
            component.categorical_features = _get_matrix_columns(selection, encoder)
    return sampler


def _iter_samplers_with(value: object, parameter: str) -> Iterator[Any]:
    """Yield the samplers in `value` that have `parameter`, including nested ones and steps."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _iter_samplers_with(item, parameter)
    elif hasattr(value, "fit_resample") and not isinstance(value, type):
        if hasattr(value, parameter):
            yield value
        for name, attribute in getattr(value, "__dict__", {}).items():
            if not name.endswith("_"):
                yield from _iter_samplers_with(attribute, parameter)


def _wrap_callable_strategy(
    strategy: Callable[[np.ndarray], _Strategy], classes: np.ndarray
) -> Callable[[np.ndarray], _Strategy]:
    """Return a strategy that decodes its argument to labels and encodes the result."""
    return lambda codes: _encode_strategy(strategy(classes[codes]), classes)


def _encode_strategy(strategy: _Strategy, classes: np.ndarray) -> _Strategy:
    codes = {label: code for code, label in enumerate(classes.tolist())}
    if unknown_labels := [label for label in strategy if label not in codes]:
        raise InputError(
            f"sampling_strategy names {unknown_labels}, but the classes are {[*codes]}. "
            "Use those labels."
        )
    if isinstance(strategy, dict):
        return CountsByClassCode({codes[label]: count for label, count in strategy.items()})
    return [codes[label] for label in strategy]


def _get_matrix_columns(selection: ArrayLike, encoder: MatrixEncoder) -> list[int]:
    """Return the indices of the matrix columns that encode the table columns in `selection`."""
    if isinstance(selection, str):  # "auto"
        names = [encoder.feature_names[index] for index in encoder.categorical_indices]
    else:
        names = _resolve_column_names(np.asarray(selection), encoder.table_columns)
    feature_indices = [index for index, name in enumerate(encoder.feature_names) if name in names]
    columns = np.flatnonzero(np.isin(encoder.source_indices, feature_indices))
    if not len(columns):
        raise InputError(
            f"categorical_features selects {format_values(names) or 'no column'}, so the sampler "
            "receives no categorical column: identifiers, text and infrequent categories are "
            "copied from input rows. Use SMOTE instead."
        )
    return columns.tolist()


def _resolve_column_names(selection: np.ndarray, columns: list[str]) -> list[str]:
    """Return the names of the `columns` that `selection` gives as names, indices or a mask."""
    if selection.dtype.kind in "biu":
        try:
            return np.array(columns)[selection].tolist()
        except IndexError as error:
            raise InputError(
                f"categorical_features does not match the table's {len(columns)} columns: {error}."
            ) from error
    names = [str(name) for name in selection]
    for name in names:
        if name not in columns:
            raise make_unknown_name_error("column for categorical_features called", name, columns)
    return names
