"""Inspection of a model that reads raw cells.

Importances and Shapley values combine the parsed values of different rows. Parsing loses
information that a user's pipeline may need, so for such a model they combine cell indices instead.
"""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.raw_layout import build_frame


@dataclass(frozen=True, kw_only=True)
class _IndexedEnsemble(Ensemble):
    """An ensemble whose input values are indices into `cells`."""

    cells: dict[Hashable, pd.Series]  # by column label
    feature_indices: dict[Hashable, int]  # other columns always have their first cell

    def predict_log_probabilities(self, rows: ParsedTable) -> np.ndarray:
        indices, zeros = rows.values.astype(np.intp), np.zeros(len(rows), np.intp)
        columns = {
            label: cells.array.take(
                indices[:, self.feature_indices[label]] if label in self.feature_indices else zeros
            )
            for label, cells in self.cells.items()
        }
        raw = build_frame(columns, pd.RangeIndex(len(rows)))
        return super().predict_log_probabilities(replace(rows, raw=raw))


def index_raw_cells(
    ensemble: Ensemble, table: ParsedTable, background: np.ndarray | None = None
) -> tuple[Ensemble, ParsedTable, np.ndarray]:
    """Return the arguments in a form in which the values of different rows can be combined."""
    schema = ensemble.pipeline.schema
    background = table.values[:0] if background is None else background
    if table.raw is None or schema.raw_layout is None or not len(table):
        return ensemble, table, background
    names = [parser.name for parser in schema.parsers]
    feature_indices = {label: names.index(str(label)) for label in table.raw if str(label) in names}
    stored_cells = schema.raw_layout.background
    cells = dict(table.raw.items())
    values = np.zeros((len(table) + len(background), len(names)))
    for label, index in feature_indices.items():
        if names[index] in stored_cells:
            typical_cells = stored_cells[names[index]].take(
                np.arange(len(background)) % len(stored_cells)
            )
        else:
            typical_cells = pd.Series(background[:, index])
        cells[label] = _append_cells(cells[label], typical_cells)
        # Equal cells get equal indices, so that a step that changes nothing needs no prediction.
        codes, _ = pd.factorize(cells[label], use_na_sentinel=False)
        values[:, index] = np.unique(codes, return_index=True)[1][codes]
    members = {field.name: getattr(ensemble, field.name) for field in fields(ensemble)}
    indexed = _IndexedEnsemble(**members, cells=cells, feature_indices=feature_indices)
    return indexed, ParsedTable(values[: len(table)]), values[len(table) :]


def _append_cells(column: pd.Series, cells: pd.Series) -> pd.Series:
    """Return `column` followed by `cells`, with the dtype of `column` if it can hold them."""
    if not len(cells):
        return column
    combined = pd.concat([column, cells], ignore_index=True)
    if isinstance(column.dtype, pd.CategoricalDtype) and combined.dtype != column.dtype:
        return combined.astype("category")
    is_integral = column.dtype.kind in "iu" and (combined % 1 == 0).all()
    return combined.astype(column.dtype) if is_integral else combined
