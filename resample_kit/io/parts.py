"""The files of a table that is stored as a directory, and their Hive partition keys."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from resample_kit.exceptions import InputError
from resample_kit.io.formats import make_unsupported_format_error

# These formats keep superseded rows in their data files. Only their logs tell which are current.
TABLE_FORMAT_MARKERS = {
    "a Delta Lake table": "_delta_log",
    "an Apache Hudi table": ".hoodie",
    "an Apache Iceberg table": "metadata/*.metadata.json",
}
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

type Partition = dict[str, str | None]  # the value of each key=value directory above a file


def list_parts(directory: Path) -> dict[Path, Partition]:
    """Return the data files below `directory` in path order, without hidden or empty ones."""
    for description, pattern in TABLE_FORMAT_MARKERS.items():
        if any(directory.glob(pattern)):
            raise make_unsupported_format_error(directory, description)
    parts = {}
    for path in sorted(directory.rglob("*", recurse_symlinks=True), key=Path.as_posix):
        names = path.relative_to(directory).parts
        is_hidden = any(name.startswith((".", "_")) and "=" not in name for name in names)
        if not is_hidden and path.is_file() and path.stat().st_size:
            pairs = (name.split("=", 1) for name in names[:-1] if "=" in name)
            parts[path] = {
                unquote(key): None if value == NULL_PARTITION else unquote(value)
                for key, value in pairs
            }
    if not parts:
        raise InputError(f"The directory {directory} contains no data files.")
    return parts


def merge_column_names(
    part_names: Sequence[Sequence[str]], partitions: Sequence[Partition]
) -> list[str]:
    """Return the partition keys, and then the union of the columns of all parts.

    The first part's last column stays last, because it is the default target.
    """
    names = dict.fromkeys(name for names in part_names for name in names)
    keys = dict.fromkeys(key for partition in partitions for key in partition if key not in names)
    return sorted([*keys, *names], key=lambda name: name in part_names[0][-1:])


def conform_to_schema(table: pa.Table, schema: pa.Schema, partition: Partition) -> pa.Table:
    """Return `table` cast to `schema`. An absent column gets its `partition` value, or null."""
    if table.schema.equals(schema):
        return table
    names = set(table.column_names)
    columns = [
        table[name] if name in names else pa.repeat(partition.get(name), len(table))
        for name in schema.names
    ]
    return pa.table(columns, schema.names).cast(schema)
