"""Reading of Parquet and Feather files, and of directories of them, with Arrow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from resample_kit.exceptions import InputError
from resample_kit.io.body import make_names_unique
from resample_kit.io.formats import FileFormat
from resample_kit.io.layout import check_column_count
from resample_kit.io.parts import Partition, conform_to_schema, merge_column_names

CELLS_PER_BATCH = 2**21
READ_BUFFER_BYTES = 2**16  # per column. Without a buffer, Arrow loads an entire row group.


@dataclass(frozen=True)
class ColumnarPart:
    path: Path
    partition: Partition
    content: bytes | None = None  # decompressed, if the file is inside a .gz or similar

    def open(self) -> pa.NativeFile:
        return pa.OSFile(str(self.path)) if self.content is None else pa.BufferReader(self.content)


class ColumnarReader:
    """Iterates over the rows of `parts`, as batches with one `schema`."""

    def __init__(self, parts: Sequence[ColumnarPart], file_format: FileFormat) -> None:
        self._parts, self._format = parts, file_format
        self.row_count, schemas = 0, []
        for part in parts:
            with self._translate_errors(part), part.open() as file:
                if file_format == "Parquet":
                    parquet_file = _open_parquet(file)
                    schema, row_count = parquet_file.schema_arrow, parquet_file.metadata.num_rows
                else:
                    schema = pa.ipc.open_file(file).schema
                    row_count = _count_feather_rows(file, len(schema))
                if part is parts[0]:
                    self._pandas_metadata = schema.pandas_metadata or {}
            check_column_count(len(schema))
            schemas.append(pa.schema(zip(_get_names(schema), schema.types, strict=True)))
            self.row_count += row_count
        self._ranges = self._find_range_indexes(schemas[0])
        self.schema = self._merge_schemas(schemas)

    def estimate_bytes(self) -> int:
        """Return a lower bound on the size of all rows in memory, from the metadata alone."""
        return self.row_count * sum(
            data_type.bit_width // 8 if pa.types.is_primitive(data_type) else 1
            for data_type in self.schema.types
            if not pa.types.is_null(data_type)
        )

    def __iter__(self) -> Iterator[pa.Table]:
        batch_size, row_offset = max(1, CELLS_PER_BATCH // max(1, len(self.schema))), 0
        for part in self._parts:
            with self._translate_errors(part), part.open() as file:
                for batch in self._iter_record_batches(file, batch_size):
                    table = pa.table(batch.columns, _get_names(batch.schema))
                    for name, index in self._ranges.items():
                        rows = index[row_offset : row_offset + len(table)]
                        table = table.append_column(
                            name, [np.arange(rows.start, rows.stop, rows.step)]
                        )
                    row_offset += len(table)
                    yield conform_to_schema(table, self.schema, part.partition)

    def _iter_record_batches(self, file: pa.NativeFile, size: int) -> Iterator[pa.RecordBatch]:
        if self._format == "Parquet":
            yield from _open_parquet(file).iter_batches(size)
            return
        feather_file = pa.ipc.open_file(file)
        for index in range(feather_file.num_record_batches):
            yield from pa.table(feather_file.get_batch(index)).to_batches(size)

    def _find_range_indexes(self, schema: pa.Schema) -> dict[str, range]:
        """Return each named `RangeIndex`, which pandas stores as metadata and not as a column."""
        ranges = {
            str(level["name"]): range(level["start"], level["stop"], level["step"])
            for level in self._pandas_metadata.get("index_columns", [])
            if isinstance(level, Mapping) and level["name"]
        }
        return {
            name: index
            for name, index in ranges.items()
            if name not in schema.names and len(index) == self.row_count
        }

    def _merge_schemas(self, schemas: list[pa.Schema]) -> pa.Schema:
        """Return the union of the columns. A named pandas index is first, an unnamed one absent."""
        partitions = [part.partition for part in self._parts]
        names = merge_column_names([schema.names for schema in schemas], partitions)
        # pandas records the original position of a partition column.
        original_names = [col.get("field_name") for col in self._pandas_metadata.get("columns", [])]
        if set(original_names) == set(names):
            names = original_names
        index_names = self._pandas_metadata.get("index_columns", [])
        names.sort(key=lambda name: name not in index_names)
        fields = [(name, pa.int64()) for name in self._ranges]
        for name in names:
            if not name.startswith("__index_level_"):
                types = [s.field(name).type for s in schemas if s.get_field_index(name) >= 0]
                data_type = _merge_types(types) if types else _infer_key_type(name, partitions)
                fields.append((name, data_type))
        return pa.schema(fields)

    @contextmanager
    def _translate_errors(self, part: ColumnarPart) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{part.path} cannot be read as {self._format}: {error}") from error


def _open_parquet(file: pa.NativeFile) -> ParquetFile:
    # In the default of nanoseconds, an INT96 timestamp after the year 2262 overflows silently.
    return ParquetFile(
        file, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=READ_BUFFER_BYTES
    )


def _count_feather_rows(file: pa.NativeFile, column_count: int) -> int:
    options = pa.ipc.IpcReadOptions(included_fields=[0][:column_count])
    reader = pa.ipc.open_file(file, options=options)
    return sum(len(reader.get_batch(index)) for index in range(reader.num_record_batches))


def _get_names(schema: pa.Schema) -> list[str]:
    return make_names_unique(schema.names)


def _merge_types(types: list[pa.DataType]) -> pa.DataType:
    """Return the widest of one column's `types`, or the string type if they are incompatible."""
    try:
        schemas = [pa.schema({"column": data_type}) for data_type in dict.fromkeys(types)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowTypeError, pa.ArrowInvalid:
        return pa.large_string()


def _infer_key_type(key: str, partitions: list[Partition]) -> pa.DataType:
    values = [value for partition in partitions if (value := partition.get(key)) is not None]
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values)
    return pa.int64() if are_integers else pa.string()
