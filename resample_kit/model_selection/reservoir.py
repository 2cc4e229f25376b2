"""A stratified random sample of a stream of Arrow batches, in one pass and bounded memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from resample_kit.metrics.significance import allocate_balanced_sizes

COMPACTION_FACTOR = 1.25  # rows are discarded when the reservoir is this many times `max_rows`


class Rows(NamedTuple):
    table: pa.Table
    strata: np.ndarray
    keys: np.ndarray  # uniform in [0, 1). Rows with equal keys are kept or discarded together.

    def filter_by_key(self, thresholds: np.ndarray) -> Rows:
        mask = self.keys < thresholds[self.strata]
        if mask.all():
            return self
        return Rows(self.table.filter(mask), self.strata[mask], self.keys[mask])


@dataclass
class StratifiedReservoir:
    """Keeps the rows with the smallest keys of each stratum, in their original order.

    Small strata are kept whole, and the others share the rest of `max_rows` equally. Unless
    `is_stratified`, all strata have one key threshold, and so about one sampling rate.
    """

    max_rows: int
    is_stratified: bool = True
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # of all rows added
    _thresholds: np.ndarray = field(default_factory=lambda: np.zeros(0))
    _chunks: list[Rows] = field(default_factory=list)

    def add(self, rows: Rows) -> None:
        batch_counts = np.bincount(rows.strata, minlength=len(self.counts))
        padding = (0, len(batch_counts) - len(self.counts))
        threshold = 1 if self.is_stratified else self._thresholds.min(initial=1)
        self._thresholds = np.pad(self._thresholds, padding, constant_values=threshold)
        self.counts = np.pad(self.counts, padding) + batch_counts
        self._chunks.append(rows.filter_by_key(self._thresholds))
        if sum(len(chunk.keys) for chunk in self._chunks) > COMPACTION_FACTOR * self.max_rows:
            self._compact(allocate_balanced_sizes(self.counts, self.max_rows))

    def collect(self, max_sizes: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        """Return the sample and each row's stratum. `max_sizes` applies if `is_stratified`."""
        sizes = np.minimum(allocate_balanced_sizes(self.counts, self.max_rows), max_sizes)
        # Truncated strata keep their order of size, which determines the positive class.
        ranks = np.argsort(np.argsort(-self.counts, kind="stable"))
        self._compact(np.where(sizes < self.counts, np.maximum(sizes - ranks, 1), sizes))
        tables, strata, _ = zip(*self._chunks, strict=True)
        return pa.concat_tables(tables), np.concatenate(strata)

    def _compact(self, sizes: np.ndarray) -> None:
        keys = np.concatenate([chunk.keys for chunk in self._chunks])
        if self.is_stratified:
            strata = np.concatenate([chunk.strata for chunk in self._chunks])
            thresholds = [
                _find_threshold(keys[strata == stratum], size) for stratum, size in enumerate(sizes)
            ]
        else:
            thresholds = [_find_threshold(keys, self.max_rows)]
        self._thresholds = np.minimum(self._thresholds, thresholds)
        for index, chunk in enumerate(self._chunks):  # in place, so that each chunk is freed
            self._chunks[index] = chunk.filter_by_key(self._thresholds)


def _find_threshold(keys: np.ndarray, size: int) -> float:
    """Return the largest threshold that at most `size` of `keys` are below."""
    return 1.0 if len(keys) <= size else float(np.partition(keys, size)[size])
