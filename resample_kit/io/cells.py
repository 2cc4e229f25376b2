"""Normalization of cells, missing-value tokens, and deterministic sampling of cells."""

import unicodedata
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

# In normalized form. In a column of strings, some may be valid values: see `CategoricalParser`
# and `encode_labels`.
MISSING_TOKENS = frozenset(
    {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "nat", "none", "null"}
    | {"<na>", "<null>", "(null)", "\\n", "missing", "#n/a", "#div/0!", "#value!", "#ref!"}
    | {"#name?", "#num!", "#null!"}
)
DEFAULT_MISSING_TOKENS = tuple(sorted(MISSING_TOKENS))  # the form that parsers store
# Maps typographic quotation marks and dashes to ASCII, and deletes zero-width characters.
TYPOGRAPHY_TABLE = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "\u200b\u200e\u00ad"
)
DEFAULT_SAMPLE_SIZE = 300  # cells, from which a column's content is estimated


def cell_to_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)  # Arrow's lists are arrays


def clean_cell(cell: object) -> str:
    """Return a string that is equal for cells that differ only in spacing or storage type."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if not (text := cell_to_text(cell)).isascii():
        text = unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY_TABLE)
    return " ".join(text.split())


def normalize_cell(cell: object) -> str:
    """Return `clean_cell(cell)`, case-folded."""
    return clean_cell(cell).casefold()


def is_missing(cell: object) -> bool:
    return normalize_cell(cell) in MISSING_TOKENS


def sample_cells[Cells: pd.Series | np.ndarray | pa.Array](
    cells: Cells, size: int = DEFAULT_SAMPLE_SIZE
) -> Cells:
    """Return a uniform sample of at most `size` of `cells`, which is the same on every call."""
    return cells if len(cells) <= size else cells.take(_sample_indices(len(cells), size))


@lru_cache(maxsize=8)
def _sample_indices(row_count: int, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(row_count, size, replace=False))
