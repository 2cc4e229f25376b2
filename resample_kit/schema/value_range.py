"""Training statistics of a numeric column, which detect new values in a different unit."""

from dataclasses import dataclass
from math import inf

import numpy as np

from resample_kit.io.cells import sample_cells
from resample_kit.schema.anonymity import compute_covering_range
from resample_kit.stored import Stored

MIN_VALUE_COUNT = 10  # for a conclusion about the entire column
SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class ValueRange(Stored):
    """Bounds and the median magnitude of a column's training values, all of them rounded."""

    low: float = -inf
    high: float = inf
    median_magnitude: float = 0.0  # of the nonzero values; 0 if fewer than MIN_VALUE_COUNT
    tolerance: float = 0.1  # the distance, in range widths, up to which a value is plausible
    # Of two median magnitudes: above what drift causes, and below the 100 of a percentage.
    max_scale_ratio: float = 30.0

    @classmethod
    def from_values(cls, values: np.ndarray) -> ValueRange:
        median_magnitude = _compute_median_magnitude(_sample_finite(values))
        return cls(*compute_covering_range(values), float(f"{median_magnitude:.2g}"))

    def is_plausible(self, values: np.ndarray) -> np.ndarray:
        """Return the mask of the `values` that are within `tolerance` of the range."""
        margin = self.tolerance * (self.high - self.low or abs(self.high) or 1.0)
        return (values >= self.low - margin) & (values <= self.high + margin)


def _sample_finite(values: np.ndarray) -> np.ndarray:
    sample = sample_cells(values, SAMPLE_SIZE)
    return sample[np.isfinite(sample)]


def _compute_median_magnitude(values: np.ndarray) -> float:
    nonzero_values = values[values != 0]
    magnitudes = np.sort(abs(nonzero_values))
    return float(magnitudes[len(magnitudes) // 2]) if len(magnitudes) >= MIN_VALUE_COUNT else 0.0
