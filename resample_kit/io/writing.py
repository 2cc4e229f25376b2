"""Atomic writing of a table as CSV, TSV or Parquet. An input file is never overwritten."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow.parquet import ParquetWriter

from resample_kit.exceptions import InputError
from resample_kit.io.cells import cell_to_text
from resample_kit.io.compression import (
    PARQUET_SUFFIXES,
    get_compression_suffix,
    get_format_suffix,
    open_compressed,
)
from resample_kit.io.formulas import escape_formulas
from resample_kit.utils.files import atomic_write, check_not_input

SEPARATOR_BY_SUFFIX = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
CELLS_PER_BATCH = 2**21

type Paths = Iterable[str | Path]


def is_text_format(path: Path) -> bool:
    return get_format_suffix(path) in SEPARATOR_BY_SUFFIX


def check_output_path(path: str | Path, inputs: Paths = ()) -> None:
    """Raise the `InputError` that `write_table` would raise for `path`, without writing."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name a file, such as {path / 'out.csv'}.")
    check_not_input(path, inputs)
    is_parquet = get_format_suffix(path) in PARQUET_SUFFIXES and not get_compression_suffix(path)
    if not is_text_format(path) and not is_parquet:
        raise InputError(
            f"Cannot determine the output format of {path}. End its name with .csv or .tsv "
            "(then .gz, .bz2, .xz or .zip to compress it), or with .parquet."
        )
    ancestor = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"Cannot write {path}: {ancestor} is not a writable directory.")


def write_table(frame: pd.DataFrame, path: str | Path, *, inputs: Paths = ()) -> None:
    """Write `frame` without its index, in the format that the suffix of `path` denotes."""
    write_batches([frame], path, inputs)


def write_batches(frames: Iterable[pd.DataFrame], path: str | Path, inputs: Paths = ()) -> None:
    """Write `frames`, which must have the same columns, as one table."""
    path = Path(path)
    check_output_path(path, inputs)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            atomic_write(path) as temporary_path,
            temporary_path.open("wb") as raw_file,
            open_compressed(raw_file, path, "w") as file,
        ):
            if is_text_format(path):
                _write_delimited(frames, file, SEPARATOR_BY_SUFFIX[get_format_suffix(path)])
            else:
                _write_parquet(frames, file)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _write_parquet(frames: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    with ExitStack() as stack:
        writer = None
        for frame in frames:
            table = pa.table({str(name): _to_arrow(column) for name, column in frame.items()})
            if writer is None:
                fields = [field.with_type(_widen_type(field.type)) for field in table.schema]
                writer = stack.enter_context(ParquetWriter(file, pa.schema(fields)))
            writer.write_table(table.cast(writer.schema))


def _to_arrow(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(column)
    except pa.ArrowException, OverflowError:  # a column of mixed types is written as strings
        return _to_strings(column)


def _widen_type(data_type: pa.DataType) -> pa.DataType:
    """Return a type that can also represent the values of later batches."""
    if pa.types.is_decimal128(data_type):
        return pa.decimal128(38, data_type.scale)
    if pa.types.is_dictionary(data_type):
        return pa.dictionary(pa.int32(), data_type.value_type, data_type.ordered)
    return pa.string() if pa.types.is_null(data_type) else data_type


def _write_delimited(frames: Iterable[pd.DataFrame], file: IO[bytes], separator: str) -> None:
    # Arrow's own writer would quote every string, and pandas' is several times slower.
    for frame_index, frame in enumerate(frames):
        if frame_index == 0:
            names = _escape_strings(_to_strings(pd.Series(frame.columns)), separator)
            file.write(f"{separator.join(names.to_pylist())}\n".encode())
        batch_size = max(1, CELLS_PER_BATCH // frame.shape[1])
        # Dates are formatted per column, because pandas omits the time only if all are midnight.
        columns = [
            column.astype(str).where(column.notna()) if column.dtype.kind == "M" else column
            for _, column in frame.items()
        ]
        null_text = '""' if len(columns) == 1 else ""  # other programs skip a blank line
        for start in range(0, len(frame), batch_size):
            rows = slice(start, start + batch_size)
            cells = [_format_cells(column.iloc[rows], separator) for column in columns]
            lines = pc.binary_join_element_wise(
                *cells, separator, null_handling="replace", null_replacement=null_text
            )
            [text] = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            file.write(text.as_buffer())
            file.write(b"\n")


def _format_cells(column: pd.Series, separator: str) -> pa.Array:
    if column.dtype.kind not in "iuf" or isinstance(column.dtype, pd.SparseDtype):
        return _escape_strings(_to_strings(column), separator)
    strings = _combine_chunks(pa.array(column)).cast(pa.string())
    if column.dtype.kind == "f":  # Arrow writes 2.0 as 2, and large numbers with an exponent
        values = column.to_numpy(float, na_value=np.nan)
        if (needs_repr := (values == np.floor(values)) | (np.abs(values) >= 1e9)).any():
            replacements = pa.array(map(repr, values[needs_repr].tolist()))
            strings = pc.replace_with_mask(strings, needs_repr, replacements)
    return strings


def _to_strings(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.StringDtype):
        return _combine_chunks(pa.array(column)).cast(pa.string())
    strings = pa.array(map(cell_to_text, column.tolist()), pa.string(), size=len(column))
    return strings.take(pa.array(np.arange(len(column)), mask=column.isna().to_numpy()))


def _combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _escape_strings(strings: pa.Array, separator: str) -> pa.Array:
    """Return `strings` with formulas escaped, and quoted where the CSV syntax requires it."""
    strings = escape_formulas(strings)
    needs_quotes = pc.match_substring_regex(strings, f'[{separator}"\r\n]')
    if not pc.any(needs_quotes).as_py():
        return strings
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(strings, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, strings)
