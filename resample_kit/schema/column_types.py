"""The names of the column types, as the `kinds` parameter accepts them."""

from resample_kit.io.reading import DATE_ORDERS

# The suffix gives the order of day and month where the values do not determine it.
DATE_TYPES = ("date", *(f"date-{date_order}" for date_order in DATE_ORDERS))
# Columns of these types do not become features.
EXCLUDED_TYPES = ("id", "ignored")
COLUMN_TYPES = (
    "number",
    "whole",
    "flag",
    "category",
    "text",
    "point",
    *DATE_TYPES,
    *EXCLUDED_TYPES,
)
