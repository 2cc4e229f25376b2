"""Detection of the header and the first data row, below any title and any row of units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError
from resample_kit.io.cells import is_missing, normalize_cell

HEAD_ROW_COUNT = 100  # rows from which the layout is detected
MAX_COLUMNS = 100_000
# Matches the start of a number or a date, including "Mar 5 2024".
NUMERIC_PATTERN = re.compile(r"[-+(\u2212$€£¥ ]*[.,]?\d|-?inf$|[A-Z][a-z]{2,8} (\d\d?,? )?\d{4}\b")

type Row = Sequence[str]


@dataclass
class Layout:
    column_names: list[str] | None  # None if there is no header
    first_data_row: int
    diagnostics: list[Diagnostic]
    short_tail_count: int = 0  # the last rows read that have fewer cells than the table

    def add_diagnostic(self, code: str, message: str) -> None:
        self.diagnostics.append(Diagnostic(code, message))


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"The table has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Select features first, or pass a sparse matrix from Python."
        )


def make_default_names(column_count: int) -> list[str]:
    """Return column_1, column_2 and so on: the names of columns without a header."""
    return [f"column_{number}" for number in range(1, column_count + 1)]


def detect_layout(head: Sequence[Row], has_header: bool | None) -> Layout:
    """Return the layout of a file whose first rows are `head`, which must not all be empty."""
    check_column_count(max(map(len, head)))
    rows = {index: [cell.strip() for cell in row] for index, row in enumerate(head)}
    rows = {index: row for index, row in rows.items() if any(row)}
    body = list(rows.values())[len(rows) // 2 :]
    first_row = next(iter(rows.values()))  # may be a header, which concatenated files repeat
    numeric_columns = find_numeric_columns([row for row in body if row != first_row] or body)
    column_count, max_cell_count = mode(map(len, body)), max(map(count_non_empty, body))
    top_index = _find_first_table_row(rows, column_count, max_cell_count, numeric_columns)
    later_indices = [index for index in rows if index > top_index]
    later_rows = [rows[index] for index in later_indices]
    if has_header is None:
        has_header = _is_header(rows[top_index], later_rows, numeric_columns)

    diagnostics = []
    if has_header:
        names, first_data_row = list(rows[top_index]), top_index + 1
        names[0] = re.sub(r"^# (?=\w)(?!of )", "", names[0])
        if len(later_rows) > 1 and _starts_with_subheader(later_rows, numeric_columns):
            subheader, first_data_row = later_rows[0], later_indices[0] + 1
            if _are_placeholders(names) and len({*subheader} - {"", "-"}) == len(names):
                names = list(subheader)
                message = "The table has two headers. The second one names the columns."
                diagnostics.append(Diagnostic("second-header", message))
            else:
                message = "The row below the header contains no data, and is skipped."
                diagnostics.append(Diagnostic("skipped-subheader", message))
    else:
        sparse_row_indices = [
            index for index in range(top_index) if _is_sparse_data_row(head[index], column_count)
        ]
        names, top_index = None, min(sparse_row_indices, default=top_index)
        first_data_row = top_index
        message = (
            "The first row looks like data, so the columns are named column_1, column_2 and so "
            f"on. If it is a header, pass {format_option('--header', 'header=True')}."
        )
        diagnostics.append(Diagnostic("no-header", message))
    skipped_count = sum(
        index < top_index and not row[0].startswith("sep=") for index, row in rows.items()
    )
    if skipped_count:
        message = f"{skipped_count} line(s) above the table are skipped."
        diagnostics.append(Diagnostic("skipped-preamble", message))
    return Layout(names, first_data_row, diagnostics)


def count_non_empty(row: Row) -> int:
    return sum(map(bool, row))


def is_text_cell(cell: str) -> bool:
    """Return whether `cell` is neither a number, a date nor a missing value."""
    return not NUMERIC_PATTERN.match(cell) and not is_missing(cell)


def find_numeric_columns(body: Sequence[Row]) -> set[int]:
    """Return the indices of the columns that contain mostly numbers or dates."""
    scores: Counter[int] = Counter()
    for row in body[-15:]:
        for index, cell in enumerate(row):
            if NUMERIC_PATTERN.match(cell):
                scores[index] += 1
            elif not is_missing(cell):
                scores[index] -= 2
    return {index for index, score in scores.items() if score > 0}


def _find_first_table_row(
    rows: dict[int, list[str]], column_count: int, max_cell_count: int, numeric_columns: set[int]
) -> int:
    # Titles and comments have fewer cells than the table. A full-width comment is NumPy's header.
    wide_indices = [
        index
        for index, row in rows.items()
        if count_non_empty(row) > max_cell_count / 2
        and (len(row) == column_count or not row[0].startswith("#"))
    ] or list(rows)
    top_index = wide_indices[0]
    for index in wide_indices[1:10]:  # group names or a long title may precede the column names
        has_more_names = len({*rows[index], ""}) > len({*rows[top_index], ""})
        if has_more_names and _has_column_names(rows[index], numeric_columns):
            top_index = index
    return top_index


def _is_sparse_data_row(row: Row, column_count: int) -> bool:
    return len(row) == column_count and (
        count_non_empty(row) > 1 or not any(map(is_text_cell, row))
    )


def _has_column_names(row: Row, numeric_columns: set[int]) -> bool:
    """Return whether `row` has text, and no number, in the `numeric_columns`."""
    cells = [cell for index, cell in enumerate(row) if index in numeric_columns]
    return any(map(is_text_cell, cells)) and not any(map(NUMERIC_PATTERN.match, cells))


def _find_recurrences(row: Row, later_rows: Sequence[Row]) -> list[bool]:
    """Return, per text cell of `row`, whether it recurs in its column, which a name would not."""
    return [
        any(index < len(other) and other[index] == cell for other in later_rows if other != row)
        for index, cell in enumerate(row)
        if is_text_cell(cell)
    ]


def _is_header(row: Row, later_rows: Sequence[Row], numeric_columns: set[int]) -> bool:
    numbers = list(filter(NUMERIC_PATTERN.match, row))
    if not later_rows:
        return not numbers
    if any(is_text_cell(cell) for index, cell in enumerate(row) if index in numeric_columns):
        return True
    # The other columns may have numeric names, such as wavelengths.
    if normalize_cell(row[-1]) in ("target", "label", "class"):
        return True
    if numbers and numeric_columns and not (len(later_rows) > 2 and _are_consecutive(numbers)):
        return False
    if not numeric_columns and row in later_rows:
        return False
    recurrences = _find_recurrences(row, later_rows)
    return sum(recurrences) < len(recurrences) / 2 if recurrences else len(numbers) > 2


def _are_consecutive(numbers: list[str]) -> bool:
    """Return whether `numbers` are consecutive column indices or consecutive years."""
    if len(numbers) < 2 or not re.fullmatch(r"[01]|(19|20)\d\d", numbers[0]):
        return False
    return numbers == [str(int(numbers[0]) + offset) for offset in range(len(numbers))]


def _starts_with_subheader(rows: Sequence[Row], numeric_columns: set[int]) -> bool:
    """Return whether the first of `rows` contains units or further column names."""
    row, *later_rows = rows
    numeric_cells = {cell for index, cell in enumerate(row) if index in numeric_columns and cell}
    other_cells = {cell for index, cell in enumerate(row) if index not in numeric_columns}
    if other_cells <= {"", "-"}:
        return _has_column_names(row, numeric_columns) or numeric_cells == {"-"}
    has_recurrence = any(_find_recurrences(row, later_rows))
    return len(row) > 2 and _has_column_names(row, numeric_columns) and not has_recurrence


def _are_placeholders(names: list[str]) -> bool:
    """Return whether `names` are V1, V2 and so on, except for an id column and a target."""
    stems = Counter(re.sub(r"\d+$", "", name) for name in names if name[-1:].isdecimal())
    return max(stems.values(), default=0) >= max(2, len(names) - 2)
