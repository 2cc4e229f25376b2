"""The `sampling_strategy` of a format-1 sampler."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from resample_kit.stored import Stored


@dataclass(frozen=True)
class CountsByClassIndex(Stored):
    """Target row counts, keyed by the index of each class among the sorted labels."""

    counts: dict[int, int]

    def __call__(self, y: ArrayLike) -> dict[object, int]:
        labels = np.unique(y).tolist()
        return {labels[index]: count for index, count in self.counts.items()}
