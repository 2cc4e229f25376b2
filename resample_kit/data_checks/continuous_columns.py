"""Selection of the columns in which distances and interpolation between rows are meaningful."""

import numpy as np

from resample_kit.schema.parsers import NumericParser
from resample_kit.schema.schema import Schema

MAX_SAMPLE_ROWS = 5_000
MAX_DISCRETE_VALUES = 12  # a column with no more distinct values may hold codes or ordinal grades


def make_sample_slice(row_count: int) -> slice:
    """Return a slice that selects evenly spaced rows. Indexing with it does not copy."""
    return slice(None, None, row_count // MAX_SAMPLE_ROWS + 1)


def find_continuous_columns(schema: Schema, values: np.ndarray) -> list[int]:
    """Return the indices of the continuous numeric columns, in descending order of cardinality."""
    sample_values = values[make_sample_slice(len(values))]
    cardinalities = {
        index: len(np.unique(sample_values[:, index]))
        for index, parser in enumerate(schema.parsers)
        if isinstance(parser, NumericParser)
    }
    indices = [index for index, count in cardinalities.items() if count > MAX_DISCRETE_VALUES]
    return sorted(indices, key=lambda index: -cardinalities[index])
