"""Cleanup of the rows below the header: column names, repeated headers, empty rows and footers."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_kit.io.cells import normalize_cell
from resample_kit.io.layout import (
    HEAD_ROW_COUNT,
    Layout,
    count_non_empty,
    find_numeric_columns,
    is_text_cell,
    make_default_names,
)
from resample_kit.io.numbers import parse_number

TOTAL_LABELS = {"total", "totals", "grand total", "sum", "total:"}
FOOTNOTE_PATTERN = re.compile(r"```|# |(sources?|notes?):|\(\d+ rows( affected)?\)", re.IGNORECASE)


def make_string_table(rows: Iterable[Iterable[str]], column_count: int) -> pa.Table:
    """Return `rows`, of `column_count` cells each, as a table with null for an empty cell."""
    columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
    columns = [pc.if_else(pc.equal(strings, ""), None, strings) for strings in columns]
    columns = columns or [pa.array([], pa.string())] * column_count
    return pa.table(columns, make_default_names(column_count))


def clean_batches(
    batches: Iterable[pa.Table], layout: Layout, keep_empty_rows: bool
) -> Iterator[pa.Table]:
    """Yield the data rows of consecutive `batches`, and add the diagnostics to `layout`."""
    column_indices = None
    for batch, is_last in _merge_last_batches(batches):
        names = [*(layout.column_names or ()), *[""] * batch.num_columns][: batch.num_columns]
        batch = _clear_repeated_headers(batch, names, layout, keep_empty_rows)
        if is_last:
            batch = batch[: len(batch) - _count_footer_rows(batch, layout, keep_empty_rows)]
        if (is_empty := _find_empty_rows(batch)).any():
            if keep_empty_rows:
                message = f"{is_empty.sum():,} row(s) are empty, and are kept."
                layout.add_diagnostic("empty-rows", message)
            else:
                batch = batch.filter(~is_empty)
        column_indices = column_indices or _select_column_indices(batch, names)
        if layout.column_names:
            selected_names = make_names_unique([names[index] for index in column_indices])
        else:
            selected_names = make_default_names(len(column_indices))
        yield batch.select(column_indices).rename_columns(selected_names)


def make_names_unique(names: list[str]) -> list[str]:
    """Return `names`, with "unnamed" for an empty one and a numeric suffix on duplicates."""
    unique_names: dict[str, None] = {}
    for name in (name or "unnamed" for name in names):
        candidate, suffix = name, 1
        while candidate in unique_names:
            suffix += 1
            candidate = f"{name}_{suffix}"
        unique_names[candidate] = None
    return list(unique_names)


def _merge_last_batches(batches: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, bool]]:
    """Yield `(batch, is_last)`. The last two batches are merged, so that no footer is split."""
    pending: list[pa.Table] = []
    for batch in batches:
        if len(pending) == 2:
            yield pending.pop(0), False
        pending.append(batch)
    yield pa.concat_tables(pending), True


def _find_empty_rows(batch: pa.Table) -> np.ndarray:
    is_empty = np.ones(len(batch), bool)
    for strings in sorted(batch.columns, key=lambda strings: strings.null_count):
        is_empty &= strings.is_null().to_numpy()
        if not is_empty.any():
            break
    return is_empty


def _clear_repeated_headers(
    batch: pa.Table, names: list[str], layout: Layout, keep_empty_rows: bool
) -> pa.Table:
    """Return `batch` with nulls in the rows that equal the header, as in concatenated files."""
    named_indices = [index for index, name in enumerate(names) if name]
    is_header = np.full(len(batch), bool(named_indices))
    for index in reversed(named_indices):
        is_header &= pc.equal(batch.column(index), names[index]).fill_null(False).to_numpy()
        if not is_header.any():
            break
    if not is_header.any():
        return batch
    treatment = "treated as empty rows" if keep_empty_rows else "skipped"
    message = f"{is_header.sum():,} repeat(s) of the header are {treatment}."
    layout.add_diagnostic("repeated-header", message)
    return batch.take(pa.array(np.arange(len(batch)), mask=is_header))


def _count_footer_rows(batch: pa.Table, layout: Layout, is_prediction: bool) -> int:
    """Return the number of trailing rows that are footnotes, totals, or empty rows among them."""
    columns = (strings[-HEAD_ROW_COUNT:].to_pylist() for strings in batch.columns)
    tail = [[cell or "" for cell in row] for row in zip(*columns, strict=True)]
    rows = {index: row for index, row in enumerate(tail) if any(row)}
    footer_start = len(tail)
    footnote_indices = _find_footnotes(rows, batch.num_columns)
    if is_prediction and footnote_indices:
        # A row to predict may have a text cell and no other value, so the text is not evidence.
        start = footnote_indices[0]
        first_cells = [row[:1] for index, row in rows.items() if index < start]
        is_detached = start - 1 not in rows or start >= len(tail) - layout.short_tail_count
        is_under_numbers = count_non_empty(rows[start]) == 1 and find_numeric_columns(first_cells)
        if not is_detached and not is_under_numbers:
            footnote_indices = []
    if footnote_indices:
        message = f"{len(footnote_indices)} line(s) below the table are skipped."
        layout.add_diagnostic("skipped-footer", message)
        footer_start = footnote_indices[0]
    data_indices = [index for index in rows if index < footer_start]
    data_rows = [rows[index] for index in data_indices]
    has_totals = len(data_rows) > 2 and _is_totals_row(data_rows[-1], batch)
    if has_totals and (not is_prediction or _has_largest_number(data_rows)):
        message = "The last row contains totals, not data, and is skipped."
        layout.add_diagnostic("skipped-totals", message)
        footer_start = data_indices.pop()
    return len(tail) - 1 - data_indices[-1] if footer_start < len(tail) else 0


def _find_footnotes(rows: dict[int, list[str]], column_count: int) -> list[int]:
    """Return the indices of the trailing `rows` that are footnotes.

    These are the short rows from a match of `FOOTNOTE_PATTERN` on, and single text cells below a
    numeric first column.
    """
    first_cells = {index: row[0] for index, row in rows.items()}
    full_indices = [index for index, row in rows.items() if count_non_empty(row) > column_count / 2]
    data_cells = [first_cells[index] for index in full_indices]
    # The values of a text column may also match the pattern.
    if column_count < 3 or not data_cells or any(map(FOOTNOTE_PATTERN.match, data_cells)):
        return []
    is_numeric_column = bool(find_numeric_columns([[cell] for cell in data_cells]))
    short_indices = [index for index in rows if index > full_indices[-1]]
    start = len(short_indices)
    for offset, index in reversed(list(enumerate(short_indices))):
        if FOOTNOTE_PATTERN.match(first_cells[index]):
            start = offset
        elif not is_text_cell(first_cells[index]):
            break
        elif is_numeric_column and count_non_empty(rows[index]) == 1 and offset == start - 1:
            start = offset
    return short_indices[start:]


def _is_totals_row(row: list[str], batch: pa.Table) -> bool:
    column_index, label = next((index, cell) for index, cell in enumerate(row) if cell)
    if all(row) or normalize_cell(label) not in TOTAL_LABELS:  # a complete row is always data
        return False
    return bool(pc.sum(pc.equal(batch.column(column_index), label)).as_py() == 1)


def _has_largest_number(rows: list[list[str]]) -> bool:
    """Return whether the last of `rows` exceeds all others in some column, as a sum does."""
    for mark in ".,":
        magnitudes = np.abs([[parse_number(cell, mark).value for cell in row] for row in rows])
        if (magnitudes[-1] > np.nan_to_num(magnitudes[:-1]).max(axis=0)).any():
            return True
    return False


def _select_column_indices(batch: pa.Table, names: list[str]) -> list[int]:
    """Return the indices of the columns to keep, omitting those with no name and no value."""
    indices = [
        index
        for index, strings in enumerate(batch.columns)
        if names[index] or strings.null_count < len(batch)
    ]
    if any(names):
        return indices
    # Unnamed columns are identified by index, and in a small table any of them may be empty.
    if indices and len(batch) > 10:
        return list(range(indices[0], indices[-1] + 1))
    return list(range(len(names)))
