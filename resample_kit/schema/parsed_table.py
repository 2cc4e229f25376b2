"""Parsed rows, from which the feature matrices of samplers and classifiers are built."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from resample_kit.diagnostics import Diagnostic

UNSEEN_CODE = -1.0  # a category that was absent from training, as distinct from a missing value


@dataclass(frozen=True)
class ParsedTable:
    """One number per row and per parser of a schema, with NaN for a missing value.

    A text column and a wide sparse matrix do not reduce to one number. Their value is a row index
    into the feature's sparse block, which all row subsets of the table share.
    """

    values: np.ndarray  # (row_count, feature_count)
    sparse_blocks: dict[int, csr_matrix] = field(default_factory=dict)  # by feature index
    diagnostics: list[Diagnostic] = field(default_factory=list)
    raw: pd.DataFrame | None = None  # the unparsed cells, if the schema has a `raw_layout`

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: np.ndarray | slice | list[int]) -> ParsedTable:
        """Return the rows at `indices`, without diagnostics."""
        raw = None if self.raw is None else self.raw.iloc[indices]
        return ParsedTable(self.values[indices], self.sparse_blocks, raw=raw)
