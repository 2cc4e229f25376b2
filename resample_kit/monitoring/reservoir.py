"""A stratified reservoir sample of the evaluated rows, collected in bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import numpy as np

from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.significance import allocate_balanced_sizes

MAX_ROWS = 400_000
MAX_BYTES = 60_000_000


@dataclass(frozen=True, kw_only=True)
class EvaluationSample:
    """The labels, predictions and bins of new rows. Every array has rows along its first axis."""

    y: np.ndarray  # -1 for a missing label
    sample_weight: np.ndarray  # the user's weight times `sampling_weight`
    sampling_weight: np.ndarray  # the number of input rows that this row represents
    y_pred: np.ndarray
    log_probabilities: np.ndarray  # (rows, classes)
    bin_indices: np.ndarray  # (rows, features)
    breakdown_values: np.ndarray  # (rows, columns): the unparsed values of the `by` columns
    group_hashes: np.ndarray  # equal for rows that are not independent
    error_costs: np.ndarray  # the cost of misclassifying the row, or 0 if the rule has no costs
    row_hashes: np.ndarray  # (rows, models): of the features, as each model parses them
    other_y_pred: np.ndarray  # of the model to compare with, or 0 if there is none
    other_log_probabilities: np.ndarray  # (rows, its classes), with one column if there is none
    has_explicit_groups: bool  # False if the groups are inferred from an id column, or absent

    @property
    def groups(self) -> np.ndarray:
        return np.unique(self.group_hashes, return_inverse=True)[1]

    @property
    def targets(self) -> OutOfFoldTargets:
        return replace(OutOfFoldTargets.from_labels(self.y, self.sample_weight), groups=self.groups)

    @property
    def predictions(self) -> Predictions:
        return Predictions(self.y_pred, self.log_probabilities.T)

    @property
    def other_predictions(self) -> Predictions:
        return Predictions(self.other_y_pred, self.other_log_probabilities.T)

    @property
    def n_other_classes(self) -> int:
        return self.other_log_probabilities.shape[1]

    @property
    def n_classes(self) -> int:
        return self.log_probabilities.shape[1]

    @property
    def strata(self) -> np.ndarray:
        """The code of each row's combination of label and predicted classes."""
        pairs = (self.y + 1) * self.n_classes + self.y_pred
        return pairs * self.n_other_classes + self.other_y_pred

    def take(self, indices: np.ndarray) -> EvaluationSample:
        return replace(self, **{name: getattr(self, name)[indices] for name in _ARRAY_FIELDS})

    def append_rows(self, other: EvaluationSample) -> EvaluationSample:
        """Return a new sample with the rows of `other` after those of this one."""
        arrays = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in _ARRAY_FIELDS
        }
        return EvaluationSample(**arrays, has_explicit_groups=self.has_explicit_groups)

    def sum_strata(self) -> np.ndarray:
        """Return the row count, the weight and the cost of each stratum, of shape (3, strata)."""
        stratum_count = (self.n_classes + 1) * self.n_classes * self.n_other_classes
        summands = None, self.sample_weight, self.sample_weight * self.error_costs
        return np.array([np.bincount(self.strata, values, stratum_count) for values in summands])


_ARRAY_FIELDS = [field.name for field in fields(EvaluationSample) if field.type is np.ndarray]


def collect_sample(batches: Iterable[EvaluationSample]) -> EvaluationSample:
    """Return all rows of `batches` if they fit, and otherwise a random sample of each stratum.

    Each stratum keeps its total weight and cost, so the confusion matrix and the cost stay exact.
    """
    rng, random_keys, sample = np.random.default_rng(0), np.empty(0), None
    totals = np.zeros(1)
    for batch in batches:
        totals = totals + batch.sum_strata()
        sample = batch if sample is None else sample.append_rows(batch)
        random_keys = np.append(random_keys, rng.random(len(batch.y)))
        row_bytes = (
            64 + sample.bin_indices.shape[1] + 8 * (sample.n_classes + sample.n_other_classes)
        )
        if len(random_keys) > (max_rows := min(MAX_ROWS, MAX_BYTES // row_bytes)):
            indices = _select_smallest_keys(sample.strata, random_keys, max_rows)
            sample, random_keys = sample.take(indices), random_keys[indices]
    assert sample is not None
    row_counts, _, _ = totals
    if len(sample.y) == row_counts.sum():
        return sample
    sample_totals = sample.sum_strata()
    stratum_factors = totals / np.where(sample_totals > 0, sample_totals, 1)
    sampling_weight, weight_factor, cost_factor = stratum_factors[:, sample.strata]
    return replace(
        sample,
        sample_weight=sample.sample_weight * weight_factor,
        sampling_weight=sampling_weight,
        error_costs=sample.error_costs * cost_factor / np.maximum(weight_factor, 1e-300),
    )


def _select_smallest_keys(strata: np.ndarray, random_keys: np.ndarray, max_rows: int) -> np.ndarray:
    """Return the indices of the rows with the smallest keys in each stratum.

    A row keeps its key across batches, so early and late rows are equally likely to be sampled.
    """
    counts, order = np.bincount(strata), np.lexsort((random_keys, strata))
    ranks = np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts)
    sizes = np.maximum(allocate_balanced_sizes(counts, max_rows), 1)
    is_selected = ranks < sizes.repeat(counts)
    return np.sort(order[is_selected])
