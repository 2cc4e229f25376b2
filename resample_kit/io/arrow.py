"""Conversion of Arrow tables to data frames, without loss of digits or range."""

from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from resample_kit.exceptions import InputError

# The days from 1970 to the years 1 and 10000, with a margin of one day for time zones.
MIN_DAY, MAX_DAY = -719_163, 2_932_898
TICKS_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    """Return `table` as a frame. Integers beside nulls stay integers, and UUIDs become strings."""
    columns = map(_convert_column, table.column_names, table.columns, strict=True)
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(table.column_names, axis=1)


def _convert_column(
    name: str, column: pa.ChunkedArray
) -> pd.Series | pd.api.extensions.ExtensionArray:
    data_type = column.type
    if pa.types.is_integer(data_type) and column.null_count:
        is_null = column.is_null().to_numpy()
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy().copy(), is_null)
    if isinstance(data_type, pa.UuidType):
        cells = column.cast(data_type.storage_type).to_pylist()
        return pd.array([cell and str(UUID(bytes=cell)) for cell in cells], "str")
    if pa.types.is_time64(data_type):  # `datetime.time` has no nanoseconds
        column = column.cast(pa.time64("us"), safe=False)
    elif pa.types.is_date(data_type) or pa.types.is_timestamp(data_type):
        _check_date_range(name, column)
    return column.to_pandas()


def _check_date_range(name: str, column: pa.ChunkedArray) -> None:
    if pa.types.is_date32(column.type):
        ticks, ticks_per_day = column.cast(pa.int32()), 1
    else:
        ticks = column.cast(pa.int64())
        ticks_per_day = TICKS_PER_DAY[getattr(column.type, "unit", "ms")]
    bounds = np.array(list(pc.min_max(ticks).as_py().values()), dtype=float) / ticks_per_day
    if bounds[0] < MIN_DAY or bounds[1] > MAX_DAY:
        raise InputError(
            f"Column {name!r} has a date outside the years 1 to 9999, such as a database's "
            "'infinity'. Replace those values with null."
        )
