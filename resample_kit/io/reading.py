"""Reading a file of any supported format into a data frame."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import TypedDict, Unpack

import pandas as pd
import pyarrow as pa

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError, make_unknown_name_error
from resample_kit.io.arff import is_arff, read_arff
from resample_kit.io.arrow import convert_arrow_table
from resample_kit.io.attrs import encode_diagnostics
from resample_kit.io.body import clean_batches
from resample_kit.io.columnar import ColumnarPart, ColumnarReader
from resample_kit.io.compression import (
    WORKBOOK_SUFFIXES,
    get_compression_suffix,
    get_format_suffix,
    open_compressed,
    translate_read_errors,
)
from resample_kit.io.conventions import FileConventions
from resample_kit.io.delimited import DelimitedReader
from resample_kit.io.dialect import QUOTING_STYLES
from resample_kit.io.dtypes import convert_to_frame
from resample_kit.io.formats import (
    PARQUET_SIGNATURES,
    FileFormat,
    identify_common_format,
    identify_format,
)
from resample_kit.io.json_lines import JSONReader, is_json
from resample_kit.io.memory import check_table_memory
from resample_kit.io.parts import Partition, conform_to_schema, list_parts, merge_column_names
from resample_kit.io.statistical import read_statistical_file
from resample_kit.io.text import iter_text_blocks, read_text_blocks
from resample_kit.io.workbooks import read_worksheet

BLOCK_SIZE = 2**23  # characters that are split into cells at a time
DATE_ORDERS = ("dmy", "mdy")

type RowSelector = Callable[[Iterable[pa.Table]], pa.Table]


class ReadOptions(TypedDict, total=False):
    """The keyword parameters of `read_table`."""

    encoding: str | None
    sheet: str | int | None
    header: bool | None
    decimal: str | None
    date_order: str | None
    separator: str | None
    quoting: str | None
    as_typed: bool | Collection[str]
    in_place: bool


def read_table(
    path: str | Path,
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    separator: str | None = None,
    quoting: str | None = None,
    as_typed: bool | Collection[str] = False,
    in_place: bool = False,
) -> pd.DataFrame:
    """Read a table file as the command line does.

    Columns of plain numbers get a numeric dtype. Text, dates, codes such as 007 and ambiguous
    values remain strings, so that a fitted model can parse 01/02/2024 as it did in training.

    Parameters
    ----------
    path : str or Path
        Delimited text, JSON Lines, Parquet or Feather, each as a file or a directory of parts; or
        ARFF, KEEL, a workbook, Stata, SAS or SPSS. A file may be compressed as .gz, .bz2, .xz
        or .zip.
    encoding : str, optional
        The text encoding. The default is the one that the file records, or UTF-8 (.xpt: Latin-1).
    sheet : str or int, optional
        A workbook's sheet, by name or one-based number. The default is the longest visible one.
    header : bool, optional
        Whether the table has a header row. Detected by default.
    decimal : {".", ","}, optional
        The decimal mark. Detected by default.
    date_order : {"dmy", "mdy"}, optional
        The order of day and month in dates such as 01/02/2024. Detected by default.
    separator : str, optional
        The character between cells. Detected by default.
    quoting : {"double", "backslash", "none"}, optional
        How a quoted cell escapes a quotation mark, or "none" if cells are never quoted. Detected
        by default.
    as_typed : bool or collection of str, default=False
        Keep all columns, or the named ones, as the strings in the file.
    in_place : bool, default=False
        Read rows for prediction: keep empty rows, and keep every cell as a string.

    Returns
    -------
    pandas.DataFrame
        Its `attrs` contain the decimal mark and the date order, which `fit` and `predict` use,
        and `notices`: a list of messages about skipped lines.

    Raises
    ------
    InputError
        If an option is invalid, or the file is unreadable, malformed or too large for memory.
    """
    reader = _TableReader(
        Path(path),
        encoding=encoding,
        sheet=sheet,
        header=header,
        decimal=decimal,
        date_order=date_order,
        separator=separator,
        quoting=quoting,
        as_typed=as_typed,
        in_place=in_place,
    )
    [frame] = reader.iter_frames()
    return frame


def read_batches(path: str | Path, **options: Unpack[ReadOptions]) -> Iterator[pd.DataFrame]:
    """Yield the rows of `read_table`: in batches if the format allows it, else at once."""
    return _TableReader(Path(path), **options, in_batches=True).iter_frames()


def read_selected_rows(
    path: str | Path, select_rows: RowSelector, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Return the rows that `select_rows` takes from the batches, with dtypes from those rows.

    It is not called for the formats that cannot be read in batches.
    """
    [frame] = _TableReader(Path(path), **options, select_rows=select_rows).iter_frames()
    pa.default_memory_pool().release_unused()  # the pool would keep the discarded rows' memory
    return frame


@dataclass(frozen=True)
class _StringTable:
    """The data rows of a text file or a worksheet."""

    batches: Iterable[pa.Table]
    diagnostics: list[Diagnostic]  # complete only after `batches` are exhausted
    decimal_mark: str | None
    separator: str = ""
    has_header: bool = True


@dataclass(frozen=True)
class _TableReader:
    path: Path
    encoding: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    quoting: str | None = None
    as_typed: bool | Collection[str] = False
    in_place: bool = False
    in_batches: bool = False
    select_rows: RowSelector | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise make_unknown_name_error("decimal mark", str(self.decimal), ".,")
        if self.date_order not in (None, *DATE_ORDERS):
            raise make_unknown_name_error("date order", str(self.date_order), DATE_ORDERS)
        separator, suffix = self.separator, get_format_suffix(self.path)
        if separator and (len(separator) > 1 or not separator.isascii() or separator in '"\r\n'):
            raise InputError(
                f"The separator must be one character, such as ';', not {separator!r}."
            )
        if self.sheet is not None and suffix not in WORKBOOK_SUFFIXES:
            raise InputError(f"{self.path} is not a workbook, so it has no sheets to choose from.")
        if self.quoting not in (None, *QUOTING_STYLES):
            raise make_unknown_name_error("quoting style", str(self.quoting), QUOTING_STYLES)

    def iter_frames(self) -> Iterator[pd.DataFrame]:
        """Yield the non-empty frames of the file, with consecutive row indices."""
        row_count = 0
        for frame in self._read_directory() if self.path.is_dir() else self._read_file():
            if not frame.empty:
                frame.index = pd.RangeIndex(row_count, row_count + len(frame))
                frame.attrs = {"decimal": self.decimal, "date_order": self.date_order} | frame.attrs
                row_count += len(frame)
                yield frame
        if not row_count:
            raise InputError(
                f"{self.path} has no rows of data. If its only row is data, "
                f"pass {format_option('--no-header', 'header=False')}."
            )

    @property
    def _reads_all_rows(self) -> bool:
        return not self.in_batches and self.select_rows is None

    def _read_file(self) -> Iterator[pd.DataFrame]:
        path = self.path
        with translate_read_errors(path), path.open("rb") as raw_file:
            head = raw_file.peek()
            file_format = identify_format(path, head)
            if file_format == "text":
                yield from self._read_text(raw_file)
                return
            # A name such as x.parquet.gzip usually denotes Parquet's internal compression.
            is_compressed = get_compression_suffix(path) and not head.startswith(PARQUET_SIGNATURES)
            if file_format in ("Parquet", "Feather") and not is_compressed and path.is_file():
                yield from self._read_columnar([ColumnarPart(path, {})], file_format)
                return
            with open_compressed(raw_file, path, "r") as file:
                content = file.read()
        if file_format == "statistical":
            yield read_statistical_file(path, content, self.encoding)
        elif file_format == "workbook":
            yield from self._read_workbook(content)
        else:
            yield from self._read_columnar([ColumnarPart(path, {}, content)], file_format)

    def _read_directory(self) -> Iterator[pd.DataFrame]:
        with translate_read_errors(self.path):
            partitions = list_parts(self.path)
            file_format = identify_common_format(self.path, partitions)
        if file_format == "text":
            return self._convert_batches(self._merge_text_parts(partitions))
        return self._read_columnar(
            [ColumnarPart(*part) for part in partitions.items()], file_format
        )

    def _read_columnar(
        self, parts: list[ColumnarPart], file_format: FileFormat
    ) -> Iterator[pd.DataFrame]:
        reader = ColumnarReader(parts, file_format)
        if self._reads_all_rows:  # the frame is a copy of Arrow's table
            check_table_memory(2 * reader.estimate_bytes(), self.path)
        if reader.row_count:
            yield from map(convert_arrow_table, self._collect_batches(reader))

    def _read_workbook(self, content: bytes) -> Iterator[pd.DataFrame]:
        sheet = read_worksheet(
            self.path, content, sheet=self.sheet, has_header=self.header, decimal_mark=self.decimal
        )
        batches = clean_batches([sheet.table], sheet.layout, keep_empty_rows=self.in_place)
        return self._convert_batches(
            _StringTable(batches, sheet.layout.diagnostics, sheet.decimal_mark)
        )

    def _read_text(self, raw_file: BufferedReader) -> Iterator[pd.DataFrame]:
        blocks = iter_text_blocks(raw_file, self.path, self.encoding, BLOCK_SIZE)
        first_block = next(blocks, "")
        if is_arff(first_block):
            text = "".join([first_block, *blocks])
            yield read_arff(self.path, text, self.in_place or self.as_typed is True)
            return
        if self._reads_all_rows:  # the cells alone take about as much memory as the file
            check_table_memory(self.path.stat().st_size, self.path)
        yield from self._convert_batches(self._split_text(self.path, chain([first_block], blocks)))

    def _read_blocks(self, path: Path) -> Iterator[str]:
        return read_text_blocks(path, self.encoding, BLOCK_SIZE)

    def _split_text(self, path: Path, blocks: Iterator[str]) -> _StringTable:
        first_block = next(blocks, "")
        blocks = chain([first_block], blocks)
        if is_json(path, first_block):
            records = JSONReader(path, blocks, lambda: self._read_blocks(path), self.decimal)
            return _StringTable(records, [], records.decimal_mark)
        if is_arff(first_block):  # only in a directory
            raise InputError(f"{path} is an ARFF or KEEL file. Name one, and not its directory.")
        reader = DelimitedReader(path, blocks, self.separator, self.header, self.quoting)
        layout = reader.layout
        batches = [self._concatenate_batches(reader)] if self._reads_all_rows else reader
        return _StringTable(
            clean_batches(batches, layout, keep_empty_rows=self.in_place),
            layout.diagnostics,
            self.decimal,
            reader.dialect.separator,
            has_header=layout.column_names is not None,
        )

    def _merge_text_parts(self, partitions: dict[Path, Partition]) -> _StringTable:
        """Return the rows of all parts, which have a header and decimal mark like the first's."""
        first_path = next(iter(partitions))
        scanner = replace(self, in_batches=True, select_rows=None)
        first_table = scanner._split_text(first_path, self._read_blocks(first_path))
        scanner = replace(scanner, header=first_table.has_header, decimal=first_table.decimal_mark)

        def open_part(path: Path) -> _StringTable:
            return scanner._split_text(path, self._read_blocks(path))

        part_names = [next(iter(open_part(path).batches)).column_names for path in partitions]
        for path, names in zip(partitions, part_names, strict=True):
            shares_names = not set(names).isdisjoint(part_names[0])
            if not (shares_names if first_table.has_header else names == part_names[0]):
                raise InputError(
                    f"{path} and {first_path} have different columns, so they are not parts of "
                    "one table. Name a single file, or move the other files."
                )
        names = merge_column_names(part_names, list(partitions.values()))
        schema = pa.schema(dict.fromkeys(names, pa.string()))
        diagnostics: list[Diagnostic] = []

        def iter_batches() -> Iterator[pa.Table]:
            for path, partition in partitions.items():
                table = open_part(path)
                for batch in table.batches:
                    diagnostics.extend([new for new in table.diagnostics if new not in diagnostics])
                    yield conform_to_schema(batch, schema, partition)

        return replace(first_table, batches=iter_batches(), diagnostics=diagnostics)

    def _convert_batches(self, table: _StringTable) -> Iterator[pd.DataFrame]:
        """Yield the rows of `table` as frames, or as one frame unless `in_batches`."""
        conventions = FileConventions(table.decimal_mark, table.separator)
        for batch in conventions.iter_settled_batches(self._collect_batches(table.batches)):
            keep_all = self.in_place or self.as_typed is True
            string_columns = () if isinstance(self.as_typed, bool) else self.as_typed or ()
            frame = convert_to_frame(
                batch,
                conventions.decimal_mark,
                conventions.ambiguous_marks,
                string_columns=batch.column_names if keep_all else string_columns,
            )
            frame.attrs = conventions.make_attrs() | encode_diagnostics(table.diagnostics)
            yield frame

    def _collect_batches(self, batches: Iterable[pa.Table]) -> Iterable[pa.Table]:
        if self.in_batches:
            return batches
        return [(self.select_rows or self._concatenate_batches)(batches)]

    def _concatenate_batches(self, batches: Iterable[pa.Table]) -> pa.Table:
        """Return `batches` as one table. Raise `InputError` as soon as it cannot fit in memory."""
        tables, required_bytes = [], 0
        for batch in batches:
            tables.append(batch)
            # The frame adds 8 bytes per cell to Arrow's table: a number, or a string's offset.
            required_bytes += batch.nbytes + 8 * len(batch) * batch.num_columns
            check_table_memory(required_bytes, self.path)
        return pa.concat_tables(tables)
