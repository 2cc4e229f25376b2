"""The output table of the `predict` command, built batch by batch."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from resample_kit.diagnostics import Diagnostic
from resample_kit.metrics.binary import compute_log_odds
from resample_kit.metrics.predictions import Predictions
from resample_kit.model import Model
from resample_kit.schema.frames import find_column
from resample_kit.schema.parsed_table import ParsedTable


@dataclass(frozen=True)
class _PredictedBatch:
    frame: pd.DataFrame
    table: ParsedTable
    predictions: Predictions
    row_offset: int  # the number of rows in earlier batches


@dataclass
class PredictionTableBuilder:
    """Builds tables of the prediction, the probabilities, the ids, `keep_columns` and reasons."""

    model: Model
    keep_columns: Sequence[str] = ()
    reason_count: int | None = None
    row_count: int = field(default=0, init=False)  # over all batches read
    diagnostics: list[Diagnostic] = field(default_factory=list, init=False)  # after the last batch

    def predict_batches(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield one output row for each row of `frames`, in the same order."""
        for batch in self._predict_frames(frames):
            yield self._build_table(batch, np.arange(len(batch.frame)), is_ranked=False)

    def predict_top_rows(self, frames: Iterable[pd.DataFrame], count: int) -> pd.DataFrame:
        """Return the `count` rows most likely to be positive, or with the largest expected saving.

        Ties keep their input order.
        """
        top_rows: pd.DataFrame | None = None
        priorities = np.empty(0)
        for batch in self._predict_frames(frames):
            previous_count = len(priorities)
            priorities = np.append(priorities, self._compute_priorities(batch))
            top_indices = np.argsort(-priorities, kind="stable")[:count]
            # Reasons are expensive, so compute them only for rows that enter the ranking.
            if len(new_indices := np.sort(top_indices[top_indices >= previous_count])):
                new_rows = self._build_table(batch, new_indices - previous_count, is_ranked=True)
                candidates = new_rows if top_rows is None else pd.concat([top_rows, new_rows])
                candidates = candidates.set_axis([*range(previous_count), *new_indices])
                top_rows = candidates.loc[top_indices]
            priorities = priorities[top_indices]
        assert top_rows is not None
        return top_rows.reset_index(drop=True)

    def _compute_priorities(self, batch: _PredictedBatch) -> np.ndarray:
        if (rule := self.model.rule).costs is None:
            return compute_log_odds(batch.predictions, rule.positive_mask)
        return rule.compute_savings(batch.predictions.probabilities, batch.table)

    def _predict_frames(self, frames: Iterable[pd.DataFrame]) -> Iterator[_PredictedBatch]:
        """Yield each batch, and then raise `InputError` if the input as a whole is unusable."""
        checker, cost_diagnostics = self.model.schema.make_checker(), []
        for frame in frames:
            table = self.model.schema.parse_batch(frame)
            checker.add_batch(table)
            cost_diagnostics += self.model.rule.diagnose_costs(table, self.model.schema)
            yield _PredictedBatch(frame, table, self.model.predict_parsed(table), self.row_count)
            self.row_count += len(table)
        self.diagnostics = [*checker.check_rows(), *dict.fromkeys(cost_diagnostics)]

    def _build_table(
        self, batch: _PredictedBatch, indices: np.ndarray, is_ranked: bool
    ) -> pd.DataFrame:
        """Return the output rows for `indices` of `batch`."""
        classes, predictions = self.model.classes, batch.predictions.take(indices)
        probability_columns = [f"probability_{label}" for label in classes]
        outputs = pd.DataFrame(predictions.probabilities.T, columns=probability_columns)
        outputs.insert(0, "prediction", classes[predictions.y_pred])
        if self.model.rule.costs is not None:
            outputs["expected_saving"] = self._compute_priorities(batch)[indices]

        id_columns = self._find_id_columns(batch.frame)
        keep_columns = [find_column(batch.frame, name) for name in self.keep_columns]
        inputs = batch.frame[list(dict.fromkeys([*id_columns, *keep_columns]))]
        inputs = inputs.iloc[indices].reset_index(drop=True)
        if is_ranked and not id_columns and "row" not in inputs:  # no column identifies the row
            inputs.insert(inputs.shape[1], "row", batch.row_offset + indices)

        reasons = pd.DataFrame(index=outputs.index)
        if self.reason_count:
            explainer = self.model.make_explainer()
            if is_ranked:
                is_positive = self.model.rule.positive_mask[:, None]
                explained_classes = np.where(is_positive, predictions.probabilities, -1).argmax(0)
            else:
                explained_classes = explainer.select_classes(predictions)
            reasons = explainer.explain_rows(
                batch.frame,
                batch.table,
                indices=indices,
                explained_classes=explained_classes,
                count=self.reason_count,
            )

        output_names = {*outputs, *reasons}
        while conflicts := output_names.intersection(inputs):
            name = conflicts.pop()
            inputs = inputs.rename(columns={name: _make_unique_name(name, inputs.columns)})
        return pd.concat([outputs, inputs, reasons], axis=1)

    def _find_id_columns(self, frame: pd.DataFrame) -> list[Hashable]:
        """Return the labels in `frame` of the id columns and of the group column."""
        schema, profile = self.model.schema, self.model.profile
        if schema.dense_column_indices is not None:
            return []
        names = {name for name, column_type in schema.column_types.items() if column_type == "id"}
        names |= {parser.name for parser in schema.parsers if getattr(parser, "is_id", False)}
        if profile and profile.group_column:
            names.add(profile.group_column)
        labels = schema.locate_columns(frame.columns)
        return [labels[name] for name in schema.column_types if name in names and name in labels]


def _make_unique_name(name: str, existing_names: pd.Index) -> str:
    """Return `name` with the prefix "input_" repeated until it is not in `existing_names`."""
    while name in existing_names:
        name = f"input_{name}"
    return name
