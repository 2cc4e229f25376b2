"""The lineage columns that `resample` writes, which mark the synthetic rows of its output."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from resample_kit.io.cells import normalize_cell
from resample_kit.schema.booleans import BOOLEAN_TOKENS
from resample_kit.schema.columns import FactorizedColumn
from resample_kit.schema.frames import match_column_names

LINEAGE_COLUMNS = ("is_new", "source_row", "parent_1", "parent_2")


@dataclass(frozen=True)
class Lineage:
    is_synthetic: np.ndarray
    columns: list[Hashable]  # the labels of the `LINEAGE_COLUMNS` that are present
    removed_row_count: int  # a lower bound on the sampler's input rows that its output lacks

    @property
    def is_ambiguous(self) -> bool:
        """Whether `is_new` may be an ordinary Boolean feature, since it is the only column."""
        return len(self.columns) == 1 and bool(self.is_synthetic.any())


def read_lineage(frame: pd.DataFrame, column_types: Mapping[Hashable, str]) -> Lineage | None:
    """Return the lineage in `frame`, or None if it has no Boolean column `is_new`."""
    labels = match_column_names(frame, LINEAGE_COLUMNS)
    if "is_new" not in labels or column_types.get(labels["is_new"], "ignored") != "ignored":
        return None
    column = FactorizedColumn.from_column(frame[labels["is_new"]])
    booleans = [BOOLEAN_TOKENS.get(normalize_cell(value)) for value in column.uniques[:10]]
    if None in booleans:
        return None
    is_new = column.expand_to_rows(booleans, 0) > 0
    removed_row_count = 0
    if "source_row" in labels:
        source_rows = pd.to_numeric(frame[labels["source_row"]], errors="coerce")[~is_new].dropna()
        if len(source_rows):
            removed_row_count = max(int(source_rows.max()) + 1 - source_rows.nunique(), 0)
    return Lineage(is_new, list(labels.values()), removed_row_count)
