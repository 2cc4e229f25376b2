"""Support for Polars input and output. Polars is imported only if the caller uses it."""

import sys
from typing import Any

import numpy as np
lazy import polars


def is_polars(value: object) -> bool:
    """Return whether `value` is a Polars frame or series, without importing Polars."""
    module = sys.modules.get("polars")
    return module is not None and isinstance(value, module.DataFrame | module.Series)


def to_polars_like(template: Any, values: np.ndarray) -> Any:
    """Return `values` as a Polars frame or series with the names and dtypes of `template`."""
    if isinstance(template, polars.Series):
        cells = values.tolist() if values.dtype == object else values
        return polars.Series(template.name, cells).cast(template.dtype)
    columns = values.reshape(len(values), -1).T
    return polars.DataFrame(
        [to_polars_like(series, column) for series, column in zip(template, columns, strict=True)]
    )
