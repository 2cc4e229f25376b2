"""The options and the collected diagnostics of one parsing pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from resample_kit.diagnostics import Diagnostic
from resample_kit.io.attrs import decode_diagnostics


@dataclass(frozen=True)
class ParseContext:
    """Options that resolve ambiguous cells, and the diagnostics collected while parsing."""

    decimal_mark: str | None = None
    is_decimal_mark_detected: bool = False  # from the file, rather than specified
    date_order: str | None = None  # as specified
    detected_date_orders: Mapping[str, str] = field(default_factory=dict)  # by column name
    # A cell such as 1,234 that contains one of these marks requires an explicit decimal mark.
    ambiguous_marks: str = ""
    diagnostics: list[Diagnostic] = field(default_factory=list)

    @classmethod
    def from_attrs(cls, data: object) -> ParseContext:
        """Return the context that `read_table` recorded in the `attrs` of a frame or a series."""
        if not isinstance(data, pd.DataFrame | pd.Series):
            return cls()
        return cls(
            decimal_mark=data.attrs.get("decimal"),
            is_decimal_mark_detected=data.attrs.get("is_decimal_detected", False),
            date_order=data.attrs.get("date_order"),
            detected_date_orders=data.attrs.get("detected_date_orders", {}),
            ambiguous_marks=data.attrs.get("ambiguous_marks", ""),
            diagnostics=decode_diagnostics(data),
        )

    def add_diagnostic(self, code: str, column_name: str, predicate: str) -> None:
        """Record the message "Column `column_name` `predicate`"."""
        message = f"Column {column_name!r} {predicate}"
        self.diagnostics.append(Diagnostic(code, message, column_name))

    def add_cell_count(self, code: str, column_name: str, count: int, description: str) -> None:
        """Record that `count` cells match `description`, unless there are none."""
        if count:
            self.diagnostics.append(make_count_diagnostic(code, column_name, count, description))


def make_count_diagnostic(
    code: str, column_name: str | None, count: int, description: str
) -> Diagnostic:
    """Return a diagnostic whose count can be summed over batches."""
    message = f"Column {column_name!r} has {count:,} {description}"
    values = {"cell_count": int(count), "description": description}
    return Diagnostic(code, message, column_name, values)
