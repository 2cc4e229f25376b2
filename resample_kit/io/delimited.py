"""Splitting delimited text into cells: with Arrow for regular blocks, and otherwise with `csv`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.io.body import make_string_table
from resample_kit.io.dialect import Dialect
from resample_kit.io.formulas import unescape_formulas
from resample_kit.io.layout import HEAD_ROW_COUNT, Layout, detect_layout, make_default_names

ALIGNMENT_WHITESPACE = ("  ", "\t", "\n ", "\r ")
END_OF_FILE_SENTINEL = "\0"  # a file that contains this character is rejected earlier


class DelimitedReader:
    """Detects a file's `dialect` and `layout`, and iterates over batches of its data rows."""

    def __init__(
        self,
        path: Path,
        blocks: Iterator[str],
        separator: str | None,
        has_header: bool | None,
        quoting: str | None,
    ) -> None:
        self._path, first_block = path, next(blocks, "")
        lines = _split_head_lines(first_block)
        self.dialect = Dialect.detect(lines[:HEAD_ROW_COUNT] or [""], separator, quoting)
        if quoting == "backslash" or (
            not quoting and self.dialect.has_backslash_escapes(first_block)
        ):
            self.dialect = replace(self.dialect, is_quoted=True)
            first_block = self.dialect.replace_backslash_escapes(first_block)
            blocks = map(self.dialect.replace_backslash_escapes, blocks)
            lines = _split_head_lines(first_block)
        elif not quoting and self.dialect.is_quoted:
            blocks = map(self._check_escapes, blocks)
        reader = self.dialect.make_reader(lines)
        head, row_start_lines = [], [0]
        for row in islice(reader, HEAD_ROW_COUNT):
            head.append(row)
            row_start_lines.append(reader.line_num)
        if not any(cell.strip() for row in head for cell in row):
            raise InputError(f"{path} is empty.")

        layout = detect_layout(head, has_header)
        data_rows = [row for row in head[layout.first_data_row :] if any(row)]
        self._lines_read = row_start_lines[layout.first_data_row]
        self.layout = self._adjust_column_names(layout, data_rows, lines[self._lines_read :])
        self._modal_cell_count = mode(map(len, data_rows or head[-1:]))
        self._column_count = len(self.layout.column_names or ()) or self._modal_cell_count
        data_offset = sum(map(len, lines[: self._lines_read]))
        self._blocks = chain([first_block[data_offset:]], blocks)

    def __iter__(self) -> Iterator[pa.Table]:
        for block in self._blocks:
            batch = self._split_with_arrow(block)
            if batch is None:
                batch = self._split_with_csv(block)
            elif len(batch):
                self.layout.short_tail_count = 0
            columns = batch.columns
            if self.dialect.is_padded:
                columns = [_trim_whitespace(strings) for strings in columns]
            if "'" in block:
                columns = [unescape_formulas(strings) for strings in columns]
            yield pa.table(columns, batch.column_names)

    def _check_escapes(self, block: str) -> str:
        """Return `block`, unless its quoting contradicts that of the first block."""
        if self.dialect.has_backslash_escapes(block):
            raise InputError(
                f"{self._path} escapes quotation marks with a backslash after line "
                f"{self._lines_read:,}. Pass {_format_quoting_option('backslash')}."
            )
        return block

    def _adjust_column_names(
        self, layout: Layout, rows: list[list[str]], lines: list[str]
    ) -> Layout:
        """Return `layout` with unescaped column names, and with one added for R's row names."""
        if not layout.column_names:
            return layout
        names = unescape_formulas(pa.array(layout.column_names)).to_pylist()
        # R writes a first column of row names, without a header cell. If the separator is a
        # comma, the extra cell may instead be caused by a decimal comma.
        first_cells = [row[0] for row in rows]
        are_unique = len(set(first_cells)) == len(rows) > 1
        if are_unique and all(len(row) == len(names) + 1 for row in rows):
            are_row_numbers = first_cells == [str(index + 1) for index in range(len(rows))]
            is_certain = (
                self.dialect.separator != "," or are_row_numbers or lines[0].startswith('"')
            )
            if is_certain and any(row[-1].strip() for row in rows):
                names.insert(0, "")
        return replace(layout, column_names=names)

    def _split_with_arrow(self, block: str) -> pa.Table | None:
        """Return the cells of `block`, or None if it has ragged rows, alignment or bad quoting."""
        dialect, column_count, has_quotes = self.dialect, self._column_count, '"' in block
        is_aligned = dialect.separator == " " and any(
            whitespace in f"\n{block}" for whitespace in ALIGNMENT_WHITESPACE
        )
        if is_aligned or (dialect.is_padded and has_quotes):
            return None
        names = make_default_names(max(self._modal_cell_count, column_count))
        # Arrow owns this buffer, so its threads can free it during interpreter shutdown.
        buffer = pa.scalar(block).as_buffer()
        # In bytes: small enough for the CPU cache, and large enough for many rows.
        block_size = max(2**19, 2**13 * column_count)
        try:
            batch = pyarrow.csv.read_csv(
                buffer,
                pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char='"' if dialect.is_quoted else False,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=column_count > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if any(strings.null_count < len(batch) for strings in batch.columns[column_count:]):
            return None
        is_line_feed = np.frombuffer(buffer, np.uint8) == ord("\n")  # faster than `str.count`
        line_count = int(np.count_nonzero(is_line_feed)) or block.count("\r")
        if has_quotes and len(batch) and self._may_have_unmatched_quote(batch, line_count):
            return None
        self._lines_read += line_count
        return batch.select(range(column_count))

    def _may_have_unmatched_quote(self, batch: pa.Table, line_count: int) -> bool:
        last_cell = batch.columns[-1][-1].as_py() or ""
        if last_cell.endswith(("\n", "\r")):  # the block ends inside a quoted cell
            return True
        return len(batch) != line_count and any(
            self.dialect.contains_rows(cell, column_index, batch.num_columns)
            for column_index, strings in enumerate(batch.columns)
            for cell in strings.filter(pc.match_substring_regex(strings, "[\r\n]")).to_pylist()
        )

    def _split_with_csv(self, block: str) -> pa.Table:
        lines, column_count = list(_iter_lines(block)), self._column_count
        rows, short_line_numbers = [], []
        reader = self.dialect.make_reader(self._extend_lines(lines))
        while (line_index := reader.line_num) < len(lines):
            row, line_number = next(reader), self._lines_read + line_index + 1
            if reader.line_num > line_index + 1:
                self._check_multiline_row(row, line_number)
            if any(cell.strip() for cell in row[column_count:]):
                raise InputError(
                    f"Line {line_number} of {self._path} has {len(row)} cells, but the table has "
                    f"{column_count} columns. Put quotation marks around any value that contains "
                    f"{self.dialect.separator!r}, or specify another separator with "
                    f"{format_option('--separator', 'separator=')}."
                )
            if column_count / 2 < len(row) < min(column_count, self._modal_cell_count):
                short_line_numbers.append(line_number)
            if column_count == 1 or len(row) > 1 or "".join(row).strip():  # skip blank lines
                is_complete = len(row) == column_count
                is_short = len(row) < min(column_count, self._modal_cell_count)
                self.layout.short_tail_count = self.layout.short_tail_count + 1 if is_short else 0
                rows.append(row if is_complete else (row + [""] * column_count)[:column_count])
        self._lines_read += len(lines)
        if short_line_numbers:
            self.layout.add_diagnostic(
                "short-lines",
                f"{len(short_line_numbers):,} line(s) have too few cells, first line "
                f"{short_line_numbers[0]}. Their last columns are treated as missing.",
            )
        return make_string_table(rows, column_count)

    def _extend_lines(self, lines: list[str]) -> Iterator[str]:
        """Yield `lines`, and append further blocks to it for as long as a quoted cell is open."""
        yield from lines
        for block in self._blocks:
            block_lines = list(_iter_lines(block))
            lines.extend(block_lines)
            yield from block_lines
        yield END_OF_FILE_SENTINEL

    def _check_multiline_row(self, row: list[str], line_number: int) -> None:
        """Raise `InputError` if `row` spans several lines because of an unmatched quote."""
        is_unterminated = row[-1].endswith(END_OF_FILE_SENTINEL)
        embedded_cell_count = "".join(row).count(self.dialect.separator) + 1
        is_truncated = len(row) < self._modal_cell_count <= embedded_cell_count
        contains_rows = any(
            self.dialect.contains_rows(cell, column_index, self._column_count)
            for column_index, cell in enumerate(row)
        )
        if is_unterminated or is_truncated or contains_rows:
            raise InputError(
                f"Line {line_number} of {self._path} opens a quotation mark that encloses the rows "
                "below. Remove it, or put the cell in quotation marks and double the inner one. "
                f"If no cell of the file is quoted, pass {_format_quoting_option('none')}."
            )


def _format_quoting_option(style: str) -> str:
    return format_option(f"--quoting {style}", f"quoting={style!r}")


def _split_head_lines(block: str) -> list[str]:
    """Return the first lines of `block`. `_iter_lines` would copy all of it."""
    matches = re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", block)
    return [match[0] for match in islice(matches, 10 * HEAD_ROW_COUNT)]


def _iter_lines(block: str) -> Iterator[str]:
    return StringIO(block, newline="")


def _trim_whitespace(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.utf8_trim_whitespace(strings)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)
