"""Detecting that evaluated rows were training rows, without storing anything about a single row.

Row hashes or a Bloom filter would answer whether one person's row was in the training table. A
count sketch (Charikar, Chen and Farach-Colton, 2002) with many rows per bucket does not: one row
shifts its bucket by a small fraction of the bucket's standard deviation. Only the evidence of many
rows together is significant.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.stored import Stored

ROWS_PER_BUCKET = 32
MIN_BUCKETS, MAX_BUCKETS = 2, 4096
OVERLAP_ERROR_RATE = 0.001
MIN_OVERLAP = 0.02  # as a fraction of the evaluated rows
COLLISION_SAFETY_FACTOR = 1.25


@dataclass(frozen=True)
class RowSketch(Stored):
    """An order-independent summary of the training rows."""

    bucket_sums: np.ndarray  # of one pseudorandom normal value per distinct row
    # The fraction of rows that equal another row. New rows equal a training row about as often.
    collision_rate: float
    checksum: str  # of all rows, which identifies the entire table at any `collision_rate`

    @classmethod
    def from_table(cls, table: ParsedTable) -> RowSketch:
        row_hashes = hash_parsed_rows(table)
        distinct_hashes, counts = np.unique(row_hashes, return_counts=True)
        bucket_count = min(max(len(counts) // ROWS_PER_BUCKET, MIN_BUCKETS), MAX_BUCKETS)
        return cls(
            bucket_sums=_sum_buckets(distinct_hashes, bucket_count).astype(np.float32),
            collision_rate=float(1 - np.count_nonzero(counts == 1) / len(row_hashes)),
            checksum=_compute_checksum(row_hashes),
        )

    def estimate_overlap(self, row_hashes: np.ndarray) -> float:
        """Return the fraction of the rows that were training rows, or 0 if it is not significant.

        It is the slope of a regression of the training sketch on the sketch of these rows.
        """
        if _compute_checksum(row_hashes) == self.checksum:
            return 1.0
        sums = _sum_buckets(np.unique(row_hashes), len(self.bucket_sums))
        slope = self.bucket_sums @ sums / (sums @ sums)
        residuals, degrees_of_freedom = self.bucket_sums - slope * sums, len(sums) - 1
        standard_error = np.sqrt(residuals @ residuals / degrees_of_freedom / (sums @ sums))
        lower_bound = slope + stdtrit(degrees_of_freedom, OVERLAP_ERROR_RATE) * standard_error
        is_significant = lower_bound > get_chance_overlap(self.collision_rate)
        return float(min(slope, 1.0)) if is_significant else 0.0


def get_chance_overlap(collision_rate: float) -> float:
    """Return the largest fraction of new rows that may equal a training row by coincidence."""
    return COLLISION_SAFETY_FACTOR * collision_rate + MIN_OVERLAP


def hash_parsed_rows(table: ParsedTable) -> np.ndarray:
    """Return a 64-bit hash of each row's features. Stored sketches depend on its exact values."""
    hashes = np.zeros(len(table), np.uint64)
    for feature_index, values in enumerate(table.values.T):
        if (block := table.sparse_blocks.get(feature_index)) is not None:
            # The values are row indices into the block. -1 selects the appended NaN.
            digests = np.append(block @ np.sin(np.arange(1, block.shape[1] + 1)), np.nan)
            values = digests[np.nan_to_num(values, nan=-1).astype(np.intp)]
        # Without the low mantissa bits, a number has the same hash after a round trip through
        # text. Adding 0.0 turns -0.0 into 0.0.
        bits = np.where(np.isnan(values), np.inf, values + 0.0).astype(float).view(np.uint64)
        hashes = _mix_bits(hashes ^ ((bits + (1 << 19)) >> 20))
    return hashes


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 step (Steele, Lea and Flood, 2014)."""
    values = values + 0x9E3779B97F4A7C15
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


def _sum_buckets(hashes: np.ndarray, bucket_count: int) -> np.ndarray:
    normal_values = ndtri(((hashes >> 32) + 0.5) / 2**32)
    buckets = ((hashes & 0xFFFFFFFF) % bucket_count).astype(np.intp)
    return np.bincount(buckets, normal_values, bucket_count)


def _compute_checksum(row_hashes: np.ndarray) -> str:
    return f"{row_hashes.sum():016x}"
