"""The classes that reproduce the probabilities and predictions of a format-1 model exactly."""

from dataclasses import dataclass

import numpy as np
from pandas.api.types import infer_dtype
from sklearn.base import BaseEstimator

from resample_kit.ensemble.ensemble import EnsembleWeights
from resample_kit.metrics.bootstrap import Estimate
from resample_kit.metrics.margins import compute_margins
from resample_kit.metrics.predictions import Predictions
from resample_kit.model import Model
from resample_kit.schema.columns import Column
from resample_kit.schema.context import ParseContext
from resample_kit.schema.datetimes import parse_durations
from resample_kit.schema.parsed_table import UNSEEN_CODE, ParsedTable
from resample_kit.schema.parsers import NumericParser
from resample_kit.stored import Stored
from resample_kit.utils.threads import iter_slices

MAX_BATCH_ROWS = 20_000
RANKING_METRICS = ("roc-auc", "average-precision")


class Format1NumericParser(NumericParser):
    """Also parses durations, as seconds."""

    def parse(self, column: Column, context: ParseContext) -> np.ndarray:
        if infer_dtype(column) in ("timedelta", "timedelta64"):
            return parse_durations(column).values
        return super().parse(column, context)


@dataclass(frozen=True)
class Format1Encoder(Stored):
    """Outputs standardized numbers, then Booleans, then one-hot categories.

    Missing values are imputed, and have no indicator columns.
    """

    column_count: int
    scalar_indices: np.ndarray  # the feature index of each number and Boolean
    numeric_count: int  # how many of those are numbers
    fill_values: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    categorical_indices: list[int]
    block_starts: list[int]  # the first output column of each categorical feature
    # For each categorical feature, the column of each code within its block, or -1 for none.
    # The last entry is -1, and applies to missing values and unseen categories.
    block_offsets: list[np.ndarray]

    def transform(self, values: np.ndarray) -> np.ndarray:
        scalars = values[:, self.scalar_indices]
        is_missing = np.isnan(scalars)
        is_missing[:, self.numeric_count :] |= scalars[:, self.numeric_count :] == UNSEEN_CODE
        matrix = np.zeros((len(values), self.column_count))
        imputed = np.where(is_missing, self.fill_values, scalars)
        matrix[:, : len(self.scalar_indices)] = (imputed - self.center) * self.scale
        for feature_index, block_start, offset_by_code in zip(
            self.categorical_indices, self.block_starts, self.block_offsets, strict=True
        ):
            codes = np.fmax(values[:, feature_index], UNSEEN_CODE)
            offsets = offset_by_code[codes.astype(np.intp)]
            matrix[offsets >= 0, block_start + offsets[offsets >= 0]] = 1.0
        return matrix


@dataclass(frozen=True)
class Format1Ensemble(Stored):
    """Combines its learners with one set of weights for probabilities and another for classes."""

    encoder: Format1Encoder
    learners: list[BaseEstimator]
    weights: EnsembleWeights
    decision_weights: EnsembleWeights
    decision_offsets: np.ndarray  # (classes, 1), added to the output of `decision_weights`
    vote_smoothing: float
    probability_smoothing: float

    def predict_log_probabilities(self, table: ParsedTable) -> np.ndarray:
        return self.weights.combine_margins(self._compute_margins(table))

    def make_predictions(self, table: ParsedTable) -> Predictions:
        margins = self._compute_margins(table)
        decision_scores = self.decision_weights.combine_margins(margins) + self.decision_offsets
        return Predictions(decision_scores.argmax(axis=0), self.weights.combine_margins(margins))

    def _compute_margins(self, table: ParsedTable) -> np.ndarray:
        shape = len(self.learners), len(self.weights.intercept), len(table)
        margins = np.empty(shape, np.float32)
        for batch in iter_slices(len(table), MAX_BATCH_ROWS):
            X = self.encoder.transform(table.values[batch])
            for learner_margins, learner in zip(margins, self.learners, strict=True):
                learner_margins[:, batch] = compute_margins(
                    learner,
                    X,
                    len(self.decision_offsets),
                    vote_smoothing=self.vote_smoothing,
                    probability_smoothing=self.probability_smoothing,
                )
        return margins


class Format1Model(Model):
    """Predicts classes by the ensemble's decision weights, unless it has been given a threshold."""

    ensemble: Format1Ensemble  # type: ignore[assignment]
    recorded_scores: dict[str, Estimate]  # from result.json; empty if that was not available

    def get_expected_scores(self) -> dict[str, Estimate]:
        """Return the recorded scores. After a change of threshold, only ranking metrics apply."""
        return {
            name: score
            for name, score in self.recorded_scores.items()
            if self.rule.threshold is None or name in RANKING_METRICS
        }

    def predict_parsed(self, table: ParsedTable) -> Predictions:
        if self.rule.threshold is None:
            return self.ensemble.make_predictions(table)
        return super().predict_parsed(table)
