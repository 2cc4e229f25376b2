"""Per-row explanations as text: the values with the largest Shapley contributions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.exceptions import InputError
from resample_kit.inspection.bins import MISSING_LABEL
from resample_kit.inspection.importances import Importances
from resample_kit.inspection.profile import TrainingProfile
from resample_kit.inspection.shapley import compute_shapley_values
from resample_kit.io.cells import clean_cell
from resample_kit.metrics.predictions import Predictions
from resample_kit.schema.frames import to_frame
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.schema import Schema

MIN_CONTRIBUTION = 1e-3  # in log-odds; a smaller one is reported as "no effect"
MAX_VALUE_LENGTH = 80


@dataclass(frozen=True, kw_only=True)
class Explainer:
    """Explains the predictions of `ensemble` relative to the background rows of `profile`."""

    schema: Schema
    classes: np.ndarray
    positive_class: int
    ensemble: Ensemble
    profile: TrainingProfile
    importances: Importances | None

    def select_classes(self, predictions: Predictions) -> np.ndarray:
        """Return the class to explain for each row, which by default is the predicted one.

        With two classes, it is also the positive class for any row above the base rate.
        """
        if len(self.classes) > 2:
            return predictions.y_pred
        base_rate = self.profile.class_distribution.fractions[self.positive_class]
        is_above_base_rate = predictions.probabilities[self.positive_class] > base_rate
        return np.where(is_above_base_rate, self.positive_class, predictions.y_pred)

    def compute_contributions(
        self, table: ParsedTable, explained_classes: np.ndarray, min_column_count: int = 1
    ) -> np.ndarray:
        """Return the Shapley values of `table`, of shape (rows, features)."""
        return compute_shapley_values(
            self.ensemble,
            table,
            explained_classes,
            n_classes=len(self.classes),
            background=self.profile.background,
            importances=self.importances,
            min_column_count=min_column_count,
        )

    def explain_rows(
        self,
        X: object,
        table: ParsedTable,
        *,
        indices: np.ndarray,
        explained_classes: np.ndarray,
        count: int,
    ) -> pd.DataFrame:
        """Return `count` reasons for each row at `indices` of `X`, which was parsed as `table`."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"The number of reasons must be a positive integer; got {count!r}.")
        table = table.take(indices)
        contributions = self.compute_contributions(table, explained_classes, count)
        # Columns that were not explained individually are NaN, and sort last.
        top_features = np.argsort(-contributions, axis=1, kind="stable")[:, :count]
        reasons = np.full((len(table), count), None)
        read_values = self._make_value_reader(X, table, indices)
        for feature in np.unique(top_features).tolist():
            name = self.schema.parsers[feature].name
            rows, ranks = np.nonzero(top_features == feature)
            labels = self.classes[explained_classes[rows]]
            reasons[rows, ranks] = [
                f"{name} = {_format_value(value)} ({_format_direction(contribution, label)})"
                for value, contribution, label in zip(
                    read_values(feature, rows), contributions[rows, feature], labels, strict=True
                )
            ]
        column_names = [f"reason_{rank + 1}" for rank in range(count)]
        return pd.DataFrame(reasons, columns=column_names, dtype="string")

    def _make_value_reader(
        self, X: object, table: ParsedTable, indices: np.ndarray
    ) -> Callable[[int, np.ndarray], Sequence[object]]:
        """Return a function that gives a feature's unparsed values in some rows of `table`."""

        def read_sparse_values(feature: int, rows: np.ndarray) -> Sequence[object]:
            if feature in table.sparse_blocks:
                return ["…"] * len(rows)
            return [*table.values[rows, feature]]

        if self.schema.dense_column_indices is not None or issparse(X):
            return read_sparse_values
        frame = to_frame(X)
        column_labels = self.schema.locate_columns(frame.columns)

        def read_frame_values(feature: int, rows: np.ndarray) -> Sequence[object]:
            if (name := self.schema.parsers[feature].name) not in column_labels:
                return [None] * len(rows)
            return [*frame[column_labels[name]].iloc[indices[rows]].array]

        return read_frame_values


def _format_value(value: object) -> str:
    text = "" if value is None or pd.isna(value) is True else clean_cell(value)
    if len(text) > MAX_VALUE_LENGTH:
        return f"{text[:MAX_VALUE_LENGTH]}…"
    return text or MISSING_LABEL


def _format_direction(contribution: float, label: object) -> str:
    if not abs(contribution) >= MIN_CONTRIBUTION:  # also true of NaN
        return "no effect"
    return f"{'towards' if contribution > 0 else 'against'} {label}"
