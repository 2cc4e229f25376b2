"""Conversion of a class ratio to target row counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from resample_kit.stored import Stored


@dataclass(frozen=True)
class ClassRatio(Stored):
    """A `sampling_strategy` for imbalanced-learn, for any number of classes and ratios above 1.

    Parameters
    ----------
    ratio : float
        The size of the minority classes divided by that of the majority classes.
    under : bool, default=False
        Whether to under-sample every class except the smallest, rather than over-sample every
        class except the largest.

    Examples
    --------
    >>> ClassRatio(1.5)(["a"] * 10 + ["b"] * 2)
    {'b': 15}
    """

    ratio: float
    under: bool = False

    def __call__(self, y: ArrayLike) -> dict[Any, int]:
        """Return the target row count of each class in `y` that may be resampled, by label."""
        labels, counts = np.unique(y, return_counts=True)
        if self.under:
            reference_index = counts.argmin()
            targets = np.minimum(counts, max(1, round(counts[reference_index] / self.ratio)))
        else:
            reference_index = counts.argmax()
            targets = np.maximum(counts, round(counts[reference_index] * self.ratio))
        target_counts = dict(zip(labels.tolist(), targets.tolist(), strict=True))
        del target_counts[labels.tolist()[reference_index]]
        return target_counts
