"""Parsing and validation of sample weights."""

from contextlib import suppress

import numpy as np

from resample_kit.exceptions import InputError
from resample_kit.schema.columns import has_numeric_dtype
from resample_kit.schema.frames import to_series
from resample_kit.schema.schema import Schema


def parse_sample_weights(sample_weight: object, is_labeled: np.ndarray) -> np.ndarray:
    """Return one weight per row, given numbers in any format. An unlabeled row has weight zero."""
    column = to_series(sample_weight, "sample_weight")
    name = "sample_weight" if column.name is None else str(column.name)
    weights = np.full(len(column), np.nan)
    if has_numeric_dtype(column):
        weights = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        with suppress(InputError):  # no cell is a number, which is reported below
            _, table = Schema.fit_transform(column.to_frame(name), {name: "number"})
            weights = table.values[:, 0]
    weights = np.where(is_labeled, weights, 0.0)
    if len(invalid_rows := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        first_row = invalid_rows[0]
        raise InputError(
            f"The weights in {name!r} must be finite numbers and not negative, but "
            f"{len(invalid_rows):,} are not. The first is in data row {first_row + 1}: "
            f"{str(column.iloc[first_row])!r}. Correct them, or give those rows a weight of zero."
        )
    if not weights.any():
        raise InputError(f"The weights in {name!r} are all zero. At least one must be positive.")
    return weights
