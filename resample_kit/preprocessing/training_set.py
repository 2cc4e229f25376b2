"""The labeled rows that transformers and learners are fitted on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from resample_kit.schema.parsed_table import ParsedTable

PARTITION_COUNT = 10
MAX_ENCODED_CLASSES = 5  # each adds one column per target-encoded feature


@dataclass(frozen=True)
class TrainingSet:
    """Rows assigned to partitions, so that label-dependent features can be cross-fitted."""

    rows: ParsedTable
    y: np.ndarray
    sample_weight: np.ndarray | None
    n_classes: int
    partition: np.ndarray  # the partition index of each row
    is_time_ordered: bool  # the partitions are periods, and each may use only earlier ones

    @classmethod
    def from_rows(
        cls,
        rows: ParsedTable,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        groups: np.ndarray,
        times: np.ndarray | None = None,
    ) -> Self:
        """Partition `rows` by `times` if given, otherwise at random with `groups` kept intact."""
        if times is None:
            shuffled_groups = np.random.default_rng(0).permutation(groups.max() + 1)
            partition = shuffled_groups[groups] % PARTITION_COUNT
        else:
            quantiles = np.arange(1, PARTITION_COUNT) / PARTITION_COUNT
            partition = np.searchsorted(np.quantile(times, quantiles, method="lower"), times)
        return cls(
            rows,
            y,
            sample_weight=None if sample_weight is None else sample_weight / sample_weight.mean(),
            n_classes=int(y.max()) + 1,
            partition=partition,
            is_time_ordered=times is not None,
        )

    @property
    def encoded_classes(self) -> np.ndarray:
        """The class codes to target-encode: 1 for a binary target, otherwise the most frequent."""
        if self.n_classes == 2:
            return np.array([1])
        return np.argsort(-np.bincount(self.y), kind="stable")[:MAX_ENCODED_CLASSES]

    @property
    def validation_mask(self) -> np.ndarray:
        """A fifth of the rows, for early stopping. If time-ordered, they are the latest."""
        return self.partition >= PARTITION_COUNT * 4 // 5
