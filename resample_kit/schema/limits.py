"""Size limits on the training data."""

from resample_kit.io.memory import check_memory

MAX_CLASSES = 200
# A column with more categories than this has high cardinality. It is not one-hot encoded in full
# and not listed category by category, and its category names are not stored.
MAX_ONE_HOT_CATEGORIES = 32
# The input table, its parsed values, and two copies of a fold.
WORKING_COPY_COUNT = 4
BYTES_PER_VALUE = 8


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise `InputError` if training on a table of this shape would exceed the memory limit."""
    check_memory(
        WORKING_COPY_COUNT * row_count * column_count * BYTES_PER_VALUE,
        f"Training on {row_count:,} rows by {column_count:,} columns",
    )
