"""The sample of out-of-fold predictions that a model stores for retuning its threshold."""

from dataclasses import replace

import numpy as np
import pandas as pd

from resample_kit.metrics.binary import PositiveClasses, binarize_one_vs_rest
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.thresholds.curve import ThresholdCurve

MAX_STORED_VALUES = 40_000  # rows times classes; with the labels, under 0.4 MB compressed
MIN_ROWS_PER_CLASS = 10  # takes precedence over `MAX_STORED_VALUES`
QUANTIZATION_SCALE = 4096  # the low bits of a score are noise, and do not compress


def subsample_out_of_fold(
    targets: OutOfFoldTargets, predictions: Predictions, positive_class: int
) -> OutOfFoldPredictions:
    """Return all rows if they fit in `MAX_STORED_VALUES`, and otherwise a reweighted sample."""
    targets, predictions = _unlink_groups(targets, predictions)
    scores = predictions.log_probabilities.astype(np.float32)
    if scores.size <= MAX_STORED_VALUES:
        return OutOfFoldPredictions(targets, Predictions(predictions.y_pred, scores))
    sampling_weight = _compute_sampling_weight(targets, predictions, positive_class)
    indices = np.flatnonzero(sampling_weight)
    sample = targets.take(indices)
    sample = replace(
        sample,
        y=sample.y.astype(np.int32),
        sample_weight=(sample.sample_weight * sampling_weight[indices]).astype(np.float32),
        groups=np.unique(sample.groups, return_inverse=True)[1].astype(np.int32),
        fold_index=sample.fold_index.astype(np.int32),
        row_index=sample.row_index.astype(np.int32),
    )
    y_pred = predictions.y_pred[indices].astype(np.int32)
    quantized = (scores[:, indices] * QUANTIZATION_SCALE).round() / QUANTIZATION_SCALE
    return OutOfFoldPredictions(sample, Predictions(y_pred, quantized))


def build_threshold_curve(
    targets: OutOfFoldTargets, predictions: Predictions, positive: PositiveClasses
) -> ThresholdCurve:
    """Return the curve from which the final model's threshold is chosen.

    `predictions` must combine the out-of-fold margins with the final ensemble weights.
    Cross-validated weights give each fold a slightly different scale, which adds noise and
    separates rows that the final model ties.
    """
    targets, predictions = binarize_one_vs_rest(targets, predictions, positive)
    sample = subsample_out_of_fold(targets, predictions, positive_class=1)
    return ThresholdCurve.from_predictions(sample.targets, sample.predictions, positive=1)


def _unlink_groups(
    targets: OutOfFoldTargets, predictions: Predictions
) -> tuple[OutOfFoldTargets, Predictions]:
    """Return the rows ordered and numbered by score, so that no group's labels can be looked up.

    Group codes and row order follow the sorted identifiers, as the stored category codes do. In a
    split by time, the groups are periods, whose order is needed.
    """
    if targets.is_time_ordered or np.bincount(targets.groups).max() == 1:
        return targets, predictions
    order = np.lexsort((predictions.log_probabilities[-1], targets.fold_index))
    targets = targets.take(order)
    groups, _ = pd.factorize(targets.groups)
    return replace(targets, groups=groups, row_index=np.arange(len(order))), predictions.take(order)


def _compute_sampling_weight(
    targets: OutOfFoldTargets, predictions: Predictions, positive_class: int
) -> np.ndarray:
    """Return each row's sampling weight, which is 0 for a row that is not sampled."""
    signs = np.where(targets.y == positive_class, -1, 1)
    difficulty = signs * predictions.probabilities[positive_class]
    sampling_weight = np.zeros(len(difficulty))
    for code, size in enumerate(_allocate_class_sizes(np.bincount(targets.y), positive_class)):
        class_indices = np.flatnonzero(targets.y == code)
        class_indices = class_indices[np.argsort(-difficulty[class_indices], kind="stable")]
        # The hardest rows determine the threshold for a high precision or recall, so keep them
        # all. Sample the others systematically.
        hardest, remaining = np.split(class_indices, [size // 4])
        sample_size = size - len(hardest)
        offsets = (np.arange(sample_size) + 0.5) * len(remaining) / sample_size
        sampled = remaining[offsets.astype(int)]
        sampling_weight[hardest] = 1
        sampling_weight[sampled] = (
            targets.sample_weight[remaining].sum() / targets.sample_weight[sampled].sum()
        )
    return sampling_weight


def _allocate_class_sizes(class_counts: np.ndarray, positive_class: int) -> np.ndarray:
    """Give the positive class up to half of the rows, and the other classes equal parts."""
    max_rows = MAX_STORED_VALUES // len(class_counts)
    positive_size = min(class_counts[positive_class], max_rows // 2)
    other_size = max((max_rows - positive_size) // (len(class_counts) - 1), MIN_ROWS_PER_CLASS)
    sizes = np.minimum(class_counts, other_size)
    sizes[positive_class] = positive_size
    return sizes
