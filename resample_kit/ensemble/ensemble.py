"""Fitted learners, and the weights that combine their margins into calibrated probabilities."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit

from resample_kit.classifiers.base import Learner
from resample_kit.exceptions import InputError, format_exception
from resample_kit.metrics.margins import (
    PROBABILITY_SMOOTHING,
    VOTE_SMOOTHING,
    compute_margins,
    expand_margins,
)
from resample_kit.preprocessing.pipeline import FeaturePipeline, View
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.stored import Stored
from resample_kit.utils.threads import iter_slices, map_slices_in_threads

MAX_BATCH_CELLS = 500_000  # rows times features; the views of a batch take tens of megabytes
OPERATIONS_PER_ROW = 5_000  # approximately the nanoseconds needed to predict one row
MAX_THREADS = 8  # each holds one batch and a copy of every third-party classifier


@dataclass(frozen=True)
class EnsembleWeights(Stored):
    """A linear combination of margins that gives log-odds at the true class frequencies."""

    member_indices: np.ndarray  # into the candidates, in order of decreasing fraction
    fractions: np.ndarray
    coefficients: np.ndarray  # (members, margins, 1)
    intercept: np.ndarray  # (margins, 1)

    def combine_margins(self, margins: np.ndarray) -> np.ndarray:
        """Return unnormalized log-probabilities (classes, rows) from the members' `margins`."""
        log_odds = (self.coefficients * margins).sum(axis=0) + self.intercept
        return expand_margins(log_odds) if len(log_odds) == 1 else log_expit(log_odds)


@dataclass(frozen=True)
class Ensemble(Stored):
    pipeline: FeaturePipeline
    learners: list[Any]  # any classifiers
    views: list[View]  # the input of each learner
    weights: EnsembleWeights
    vote_smoothing: float = VOTE_SMOOTHING
    probability_smoothing: float = PROBABILITY_SMOOTHING

    def predict_log_probabilities(self, rows: ParsedTable) -> np.ndarray:
        """Return unnormalized log-probabilities, of shape (classes, rows).

        The batches are independent of the thread count, and therefore so is the result.
        """
        n_classes = max(2, len(self.weights.intercept))
        log_probabilities = np.empty((n_classes, len(rows)))
        batches = list(iter_slices(len(rows), MAX_BATCH_CELLS // (10 + rows.values.shape[1])))

        def predict_batches(selection: slice) -> None:
            learners = self.learners if batches[selection] == batches else self._copy_learners()
            for batch in batches[selection]:
                matrices = self.pipeline.transform(rows.take(batch))
                with _report_pipeline_errors(self.views):
                    margins = [
                        compute_margins(
                            learner,
                            matrices[view],
                            n_classes,
                            vote_smoothing=self.vote_smoothing,
                            probability_smoothing=self.probability_smoothing,
                        )
                        for learner, view in zip(learners, self.views, strict=True)
                    ]
                log_probabilities[:, batch] = self.weights.combine_margins(np.stack(margins))

        map_slices_in_threads(
            predict_batches,
            len(batches),
            operation_count=OPERATIONS_PER_ROW * len(rows),
            max_threads=MAX_THREADS,
        )
        return log_probabilities

    def _copy_learners(self) -> list[Any]:
        """Return the learners for one thread. A third-party one may not be thread-safe."""
        return [
            learner if isinstance(learner, Learner) else deepcopy(learner)
            for learner in self.learners
        ]


@contextmanager
def _report_pipeline_errors(views: list[View]) -> Iterator[None]:
    """A user's pipeline may reject rows that the schema accepts, such as unseen categories."""
    try:
        yield
    except Exception as error:
        if "raw" not in views:
            raise
        raise InputError(
            f"The model's pipeline failed on these rows ({format_exception(error)}). Correct them, "
            "or tune a pipeline that accepts such values."
        ) from error
