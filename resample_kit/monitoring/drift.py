"""Univariate tests for a change in distribution between the training rows and new rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from resample_kit.inspection.bins import Bins
from resample_kit.inspection.profile import BinDistribution, TrainingProfile
from resample_kit.metrics.significance import compare_proportions
from resample_kit.monitoring.reservoir import EvaluationSample

DRIFT_COLUMNS = ["column", "value", "share", "before"]
COLUMN_ERROR_RATE = 0.01  # family-wise, over all columns
CLASS_ERROR_RATE = 0.005  # family-wise, over all classes
MIN_FRACTION_SHIFT = 0.05  # of all rows, into or out of a category or a range
MIN_CLASS_RATIO = 1.15  # the factor by which a class's fraction must have grown or shrunk
MIN_LAST_BIN_FRACTION = 0.9  # of new rows, for a time column to count as having advanced


def detect_column_drift(profile: TrainingProfile, sample: EvaluationSample) -> pd.DataFrame:
    """Return each drifted column with its most shifted category or range, largest shift first."""
    records, groups = [], sample.groups
    for bins, reference, bin_indices in zip(
        profile.bins, profile.column_distributions, sample.bin_indices.T, strict=True
    ):
        current = BinDistribution.from_bin_indices(
            bin_indices, bins.bin_count, sample.sampling_weight, groups
        )
        if bins.column in profile.time_columns and _has_time_advanced(bins, current, reference):
            continue
        masks_by_name = bins.get_subgroup_masks()
        names, masks = list(masks_by_name), np.array([*masks_by_name.values()], dtype=float)
        if bins.is_high_cardinality:  # the last name is that of the missing values
            names[:-1] = ["(a frequent category)"] * (len(names) - 1)
        comparison = _compare_distributions(masks, current, reference, sample.has_explicit_groups)
        records += [(bins.column, *test) for test in zip(names, *comparison, strict=True)]
    tests = pd.DataFrame(records, columns=[*DRIFT_COLUMNS, "z"]).astype({"z": float})
    tests["shift"] = abs(tests["share"] - tests["before"])
    is_significant = abs(tests["z"]) > -ndtri(COLUMN_ERROR_RATE / 2 / max(len(tests), 1))
    drifted = tests[is_significant & (tests["shift"] >= MIN_FRACTION_SHIFT)]
    # A range and its complement shift equally. Report the one that has grown.
    has_shrunk = drifted["share"] < drifted["before"]
    order = np.lexsort((has_shrunk, -drifted["shift"].astype(float).round(6)))
    return drifted.iloc[order].drop_duplicates("column")[DRIFT_COLUMNS].reset_index(drop=True)


def detect_class_drift(
    reference: BinDistribution | None, sample: EvaluationSample, classes: np.ndarray
) -> pd.DataFrame:
    """Return each class's fraction of `sample` and of `reference`, and whether it has drifted."""
    n_classes = len(classes)
    current = BinDistribution.from_bin_indices(
        sample.y, n_classes, sample.sampling_weight, sample.groups
    )
    frame = pd.DataFrame({"class": classes, "share": current.fractions})
    if reference is None:
        return frame.assign(before=np.nan, drifted=False)
    _, reference_fractions, z_scores = _compare_distributions(
        np.eye(n_classes), current, reference, sample.has_explicit_groups
    )
    test_count = n_classes if n_classes > 2 else 1
    is_significant = abs(z_scores) > -ndtri(CLASS_ERROR_RATE / 2 / test_count)
    smaller, larger = np.sort([current.fractions, reference.fractions], axis=0)
    is_large = larger >= MIN_CLASS_RATIO * smaller
    return frame.assign(before=reference_fractions, drifted=is_significant & is_large)


def add_new_classes(
    class_drift: pd.DataFrame, known_row_count: int, new_class_counts: Mapping[str, int]
) -> pd.DataFrame:
    """Return `class_drift` with a row per class that the model lacks, and the column `new`."""
    class_drift = class_drift.assign(new=False)
    if not new_class_counts:
        return class_drift
    counts = np.array([*new_class_counts.values()])
    total = known_row_count + counts.sum()
    class_drift["share"] *= known_row_count / total
    new_rows = pd.DataFrame({"class": [*new_class_counts], "share": counts / total})
    new_rows = new_rows.assign(before=0.0, drifted=True, new=True)
    return pd.concat([class_drift.astype({"class": object}), new_rows], ignore_index=True)


def _compare_distributions(
    masks: np.ndarray,
    current: BinDistribution,
    reference: BinDistribution,
    has_explicit_groups: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the current fraction, the reference fraction and their z-score for each of `masks`.

    New rows without explicit groups are assumed to be as correlated as the training rows.
    """
    group_size = current.group_size
    if not has_explicit_groups:
        group_size = max(group_size, reference.group_size)
    size = current.effective_row_count / reference.compute_design_effect(group_size)
    reference_size = reference.effective_row_count / reference.compute_design_effect()
    fractions = (masks @ current.fractions).clip(0, 1)
    reference_fractions = (masks @ reference.fractions).clip(0, 1)
    z_scores = compare_proportions(fractions, size, reference_fractions, reference_size)
    return fractions, reference_fractions, z_scores


def _has_time_advanced(bins: Bins, current: BinDistribution, reference: BinDistribution) -> bool:
    """Return whether new times are in the last bin, or in only a few of the months or days."""
    fractions = current.fractions[:-1]  # without the bin of missing values
    is_narrower = np.count_nonzero(fractions) <= np.count_nonzero(reference.fractions[:-1] > 0) / 2
    is_later = fractions[-1] > MIN_LAST_BIN_FRACTION * fractions.sum()
    return bool(len(bins.keys) and fractions.any() and (is_narrower or is_later))
