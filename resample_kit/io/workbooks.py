"""Reading of Excel and OpenDocument workbooks, as tables of strings."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import (
    InputError,
    format_values,
    make_missing_extra_error,
    make_unknown_name_error,
)
from resample_kit.io.body import make_string_table
from resample_kit.io.cells import normalize_cell
from resample_kit.io.compression import get_format_suffix
from resample_kit.io.layout import HEAD_ROW_COUNT, Layout, detect_layout
from resample_kit.io.numbers import detect_decimal_mark

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


@dataclass(frozen=True)
class Worksheet:
    table: pa.Table  # the rows below the header
    layout: Layout
    decimal_mark: str  # with which the numbers in `table` are formatted


def read_worksheet(
    path: Path,
    content: bytes,
    *,
    sheet: str | int | None,
    has_header: bool | None,
    decimal_mark: str | None,
) -> Worksheet:
    """Return the `sheet` of the workbook `content`, by default its longest visible table."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    except ImportError:
        raise make_missing_extra_error("Reading a workbook", "excel") from None
    load_merged_cells = get_format_suffix(path) != ".ods"  # calamine cannot list them for .ods
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(content))
        if sheet is None:
            names = [
                metadata.name
                for metadata in workbook.sheets_metadata
                if metadata.visible == SheetVisibleEnum.Visible
            ]
        else:
            names = [_find_sheet(workbook.sheet_names, str(sheet))]
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)
            for name in names or workbook.sheet_names
        }
        # A sheet of notes or a cover page has a single column or a single row.
        table_names = [name for name in sheets if min(sheets[name].height, sheets[name].width) > 1]
        sheet_name = max(table_names or sheets, key=lambda name: sheets[name].height)
        cells = cast(list[list[object]], sheets[sheet_name].to_python())
        if load_merged_cells and cells:
            _fill_merged_cells(cells, sheets[sheet_name])
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error

    # Numeric cells are formatted like the numbers in text cells, so one decimal mark parses both.
    head_cells = [cell for row in cells[:HEAD_ROW_COUNT] for cell in row]
    decimal_mark = decimal_mark or detect_decimal_mark(head_cells) or "."
    rows = [[_format_cell(cell, decimal_mark) for cell in row] for row in cells]
    if not any(cell.strip() for row in rows[:HEAD_ROW_COUNT] for cell in row):
        raise InputError(f"Sheet {sheet_name!r} of {path} is empty.")
    layout = detect_layout(rows[:HEAD_ROW_COUNT], has_header)
    if other_names := [name for name in table_names if name != sheet_name]:
        layout.add_diagnostic(
            "multiple-sheets",
            f"Sheet {sheet_name!r} is read, as the longest. For "
            f"{format_values(other_names, ' or ')}, pass {format_option('--sheet', 'sheet=')}.",
        )
    table = make_string_table(rows[layout.first_data_row :], len(rows[0]))
    return Worksheet(table, layout, decimal_mark)


def _find_sheet(names: list[str], sheet: str) -> str:
    """Return the one of `names` that `sheet` denotes, by name or by one-based number."""
    name_by_key = {str(number): name for number, name in enumerate(names, 1)}
    name_by_key |= {normalize_cell(name): name for name in names}
    if (key := normalize_cell(sheet)) not in name_by_key:
        raise make_unknown_name_error("sheet", sheet, names)
    return name_by_key[key]


def _fill_merged_cells(cells: list[list[object]], sheet: CalamineSheet) -> None:
    """Copy the value of each merged range, which only its first cell stores, to the other cells."""
    first_row, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        start, stop = left - first_column, right + 1 - first_column
        rows = cells[top - first_row : bottom + 1 - first_row] if top >= first_row else []
        if not rows or not 0 <= start < len(rows[0]):
            continue
        top_row = rows[0]
        is_title = stop - start > 1 and all(cell == "" for cell in top_row[:start] + top_row[stop:])
        if not is_title:
            for row in rows:
                row[start:stop] = [top_row[start]] * len(row[start:stop])


def _format_cell(cell: object, decimal_mark: str) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal_mark)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
