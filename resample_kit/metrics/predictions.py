"""Predicted classes with their probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from resample_kit.metrics.margins import expand_margins, softmax
from resample_kit.stored import Stored


@dataclass(frozen=True)
class Predictions(Stored):
    """The predicted class code and the class probabilities of each row."""

    y_pred: np.ndarray
    log_probabilities: np.ndarray  # (classes, rows), up to an additive constant per row

    @classmethod
    def from_margins(cls, margins: np.ndarray) -> Predictions:
        """Return predictions of the class with the largest margin."""
        scores = expand_margins(margins)
        return cls(scores.argmax(axis=0), scores)

    @classmethod
    def concatenate(cls, parts: Sequence[Predictions]) -> Predictions:
        y_pred = np.hstack([part.y_pred for part in parts])
        return cls(y_pred, np.hstack([part.log_probabilities for part in parts]))

    @property
    def probabilities(self) -> np.ndarray:
        return softmax(self.log_probabilities)

    def take(self, indices: np.ndarray | slice) -> Predictions:
        return Predictions(self.y_pred[indices], self.log_probabilities[:, indices])
