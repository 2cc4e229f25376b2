"""Summary statistics of each column of the training table. They include no individual row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from resample_kit.inspection.bins import Bins, compute_representative_values
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored

BACKGROUND_ROW_COUNT = 24


@dataclass(frozen=True)
class BinDistribution(Stored):
    """The distribution of rows over bins, with the statistics that determine its variance."""

    fractions: np.ndarray
    effective_row_count: float  # Kish's effective sample size, from the weights alone
    group_size: float  # the mean over rows of the size of the row's group
    intraclass_correlation: float  # within a group; 1 if it cannot be estimated

    @classmethod
    def from_bin_indices(
        cls, bin_indices: np.ndarray, bin_count: int, weight: np.ndarray, groups: np.ndarray
    ) -> BinDistribution:
        """Return the distribution of `bin_indices`. `groups` must be consecutive codes from 0."""
        totals = np.bincount(bin_indices, weight, bin_count)
        squared_weights = np.bincount(bin_indices, weight**2, bin_count)
        fractions, row_count = totals / totals.sum(), totals.sum() ** 2 / squared_weights.sum()
        group_count = groups.max() + 1
        if group_count == len(groups):
            return cls(fractions, row_count, group_size=1.0, intraclass_correlation=1.0)
        flat_totals = np.bincount(groups * bin_count + bin_indices, weight, group_count * bin_count)
        group_totals: np.ndarray = flat_totals.reshape(-1, bin_count)
        group_weights = group_totals.sum(axis=1)
        group_size = group_weights @ group_weights / squared_weights.sum()

        # Use the largest design effect among the bins and the cumulative bins.
        group_totals, proportions, squared_weights = (
            np.concatenate([values, values.cumsum(axis=-1)], axis=-1)
            for values in (group_totals, fractions, squared_weights)
        )
        clustered_variance = ((group_totals - group_weights[:, None] * proportions) ** 2).sum(
            axis=0
        )
        independent_variance = (
            squared_weights * (1 - 2 * proportions) + squared_weights[-1] * proportions**2
        )
        is_variable = (proportions > 0.02) & (proportions < 0.98)
        effects = clustered_variance[is_variable] / independent_variance[is_variable]
        design_effect = np.max(effects, initial=1) if is_variable.any() else group_size
        correlation = min(1.0, (design_effect - 1) / (group_size - 1)) if group_size > 1.1 else 1.0
        return cls(fractions, row_count, float(group_size), float(correlation))

    def compute_design_effect(self, group_size: float | None = None) -> float:
        """Return the design effect of groups of `group_size` rows, by default the observed size."""
        return 1 + ((group_size or self.group_size) - 1) * self.intraclass_correlation


@dataclass(frozen=True)
class TrainingProfile(Stored):
    """The reference distributions for drift detection, and the background for Shapley values."""

    bins: list[Bins]  # one per feature
    column_distributions: list[BinDistribution]
    class_distribution: BinDistribution
    background: np.ndarray  # (synthetic rows, features): quantiles, permuted per column
    time_columns: Sequence[str] = ()  # named like a time, so their values are expected to advance
    group_column: str | None = None
    weight_column: str | None = None
    is_weighted: bool = False

    @classmethod
    def from_values(
        cls,
        schema: Schema,
        values: np.ndarray,
        y: np.ndarray,
        *,
        sampling_weight: np.ndarray,
        groups: np.ndarray,
    ) -> TrainingProfile:
        """Return the profile of `values`. Each row represents `sampling_weight` table rows."""
        rng, groups = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
        # Undo the subsampling of classes, so that the quantiles are those of the full table.
        is_sampled = rng.random(len(y)) < sampling_weight / sampling_weight.max()

        def compute_distribution(bin_indices: np.ndarray, bin_count: int) -> BinDistribution:
            return BinDistribution.from_bin_indices(bin_indices, bin_count, sampling_weight, groups)

        column_bins, distributions, background = [], [], []
        for parser, column in zip(schema.parsers, values.T, strict=True):
            bins = Bins.from_values(parser, column[is_sampled])
            column_bins.append(bins)
            distributions.append(compute_distribution(bins.assign_bins(column), bins.bin_count))
            quantiles = compute_representative_values(
                parser, column[is_sampled], BACKGROUND_ROW_COUNT
            )
            background.append(rng.permutation(quantiles))
        class_distribution = compute_distribution(y, y.max() + 1)
        return cls(column_bins, distributions, class_distribution, np.column_stack(background))
