"""Recall and AUC in each category and range of each column, and tests for weak subgroups.

Only histograms of the probabilities are stored, from which recall follows at any threshold.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from resample_kit.inspection.bins import Bins
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.significance import (
    compare_proportions,
    compute_design_effect,
    compute_mid_cdf,
    compute_placement_values,
    compute_wilson_interval,
)
from resample_kit.schema.anonymity import MIN_GROUP_ROWS
from resample_kit.stored import Stored
from resample_kit.thresholds.rule import DecisionRule

SUBGROUP_COLUMNS = ["column", "value", "rows", "measure", "estimate", "low", "high", "overall"]
# The metrics, each with the minimum deficit from the overall score that is reported.
MIN_DEFICITS = {"recall": 0.1, "roc-auc": 0.05}
FAMILY_WISE_ERROR_RATE = 0.01  # over all subgroups and metrics
MAX_POSITIVE_EDGES, MAX_NEGATIVE_EDGES = 40, 16  # of the histograms, at each class's quantiles
MIN_CLASS_ROWS = 5  # in a subgroup, and between two edges


@dataclass(frozen=True)
class BinStatistics(Stored):
    """Sums over the rows of each bin of a column, or of each union of its bins."""

    row_counts: np.ndarray
    histogram: np.ndarray  # (bins, negative and positive class, probability intervals)
    squared_weights: np.ndarray  # (bins, 2), multiplied by the design effect
    true_positives: np.ndarray  # weighted, under the rule of `SubgroupStatistics`

    def sum_bins(self, masks: np.ndarray) -> BinStatistics:
        """Return the statistics of the unions in `masks`, of shape (unions, bins)."""
        weights = masks.astype(float)
        return BinStatistics(
            row_counts=np.tensordot(weights, self.row_counts, 1),
            histogram=np.tensordot(weights, self.histogram, 1),
            squared_weights=np.tensordot(weights, self.squared_weights, 1),
            true_positives=np.tensordot(weights, self.true_positives, 1),
        )

    @property
    def effective_sizes(self) -> np.ndarray:
        """The effective number of negative and of positive rows, of shape (bins, 2)."""
        return self.histogram.sum(axis=-1) ** 2 / (self.squared_weights + 1e-300)

    def compute_metric(
        self, name: str, fractions_above: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the recall or AUC per bin, and the sample size of a proportion of equal variance.

        `fractions_above` has the fraction of each probability interval that is predicted positive.
        Without it, the recall is that of `true_positives`.
        """
        negatives, positives = self.histogram[:, 0], self.histogram[:, 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            if name == "recall":
                true_positives = (
                    self.true_positives if fractions_above is None else positives @ fractions_above
                )
                recall = true_positives / positives.sum(axis=1)
                return recall.clip(0, 1), self.effective_sizes[:, 1]
            auc = (positives * compute_mid_cdf(negatives)).sum(axis=1) / positives.sum(axis=1)
            # Hanley and McNeil's variance, with the larger of its two terms for both classes.
            variance_factor = np.maximum(auc / (1 + auc), (1 - auc) / (2 - auc))
            return auc.clip(0, 1), 1 / (variance_factor * (1 / self.effective_sizes).sum(axis=1))


@dataclass(frozen=True)
class SubgroupStatistics(Stored):
    """The statistics of the bins of several columns."""

    bins: list[Bins]
    statistics: list[BinStatistics]  # one per element of `bins`
    probability_edges: np.ndarray  # of the histograms of the positive class's probability, 0 to 1
    rule: DecisionRule  # that `BinStatistics.true_positives` was counted with

    @classmethod
    def from_predictions(
        cls,
        bins: Sequence[Bins],
        bin_indices: Iterable[np.ndarray],
        *,
        targets: OutOfFoldTargets,
        predictions: Predictions,
        sampling_weight: np.ndarray,
        rule: DecisionRule,
        min_design_effect: float = 1.0,
    ) -> SubgroupStatistics | None:
        """Return the statistics, or None if no row is positive or no row is negative.

        `bin_indices` has an array with each row's bin for every element of `bins`.
        """
        probabilities, weight = (
            rule.sum_positive_probabilities(predictions.probabilities),
            targets.sample_weight,
        )
        is_positive = rule.positive_mask[targets.y]
        if not np.bincount(is_positive, weight, 2).all():
            return None
        positive_edges = _compute_edges(probabilities[is_positive], MAX_POSITIVE_EDGES)
        negative_edges = _compute_edges(probabilities[~is_positive], MAX_NEGATIVE_EDGES)
        edges = np.unique([0, 1, *positive_edges, *negative_edges])
        interval_count = len(edges) - 1
        intervals = (edges.searchsorted(probabilities) - 1).clip(0, interval_count - 1)
        true_positives = weight * (is_positive & rule.positive_mask[predictions.y_pred])
        design_effects = compute_class_design_effects(targets, probabilities, is_positive)
        design_effects = np.maximum(min_design_effect, design_effects)
        squared_weights = weight**2 * design_effects[is_positive.astype(int)]

        def compute_statistics(bin_count: int, indices: np.ndarray) -> BinStatistics:
            rows = _select_anonymous_rows(indices)
            strata, stratum_count = (indices * 2 + is_positive)[rows], bin_count * 2
            cells = strata * interval_count + intervals[rows]
            histogram = np.bincount(cells, weight[rows], stratum_count * interval_count)
            square_sums = np.bincount(strata, squared_weights[rows], stratum_count)
            return BinStatistics(  # without any row, `bincount` returns integers
                row_counts=np.bincount(indices[rows], sampling_weight[rows], bin_count).astype(
                    float
                ),
                histogram=histogram.reshape(bin_count, 2, interval_count).astype(np.float32),
                squared_weights=square_sums.reshape(-1, 2).astype(float),
                true_positives=np.bincount(indices[rows], true_positives[rows], bin_count).astype(
                    float
                ),
            )

        statistics = [
            compute_statistics(column_bins.bin_count, indices.astype(int))
            for column_bins, indices in zip(bins, bin_indices, strict=True)
        ]
        return cls(list(bins), statistics, edges, rule)

    def compute_scores(self, threshold: float | None = None) -> pd.DataFrame:
        """Return the scores of every sufficiently large subgroup, at `threshold` or under `rule`.

        Besides `SUBGROUP_COLUMNS`, it has the effective sample `size`, the `z` score against the
        other rows, and the subgroup's `bin_mask`.
        """
        fractions_above = None
        if threshold is not None:  # assumes a uniform density within each interval
            edges = self.probability_edges
            fractions_above = ((edges[1:] - threshold) / np.diff(edges)).clip(0, 1)
        records = [
            record
            for bins, statistics in zip(self.bins, self.statistics, strict=True)
            for metric_name in MIN_DEFICITS
            for record in _iter_subgroup_scores(bins, statistics, metric_name, fractions_above)
        ]
        return pd.DataFrame(records, columns=[*SUBGROUP_COLUMNS, "size", "z", "bin_mask"])

    def compute_scores_for_rule(
        self, rule: DecisionRule, out_of_fold: OutOfFoldPredictions
    ) -> pd.DataFrame:
        """Return `compute_scores` under `rule`, which may differ from the stored rule."""
        if rule.costs is not None:  # the histograms do not determine the recall under row costs
            return self.compute_scores().query("measure != 'recall'")
        has_same_weights = np.array_equal(rule.class_weights, self.rule.class_weights)
        if rule.threshold == self.rule.threshold and has_same_weights:
            return self.compute_scores()
        if rule.threshold is not None:
            return self.compute_scores(rule.threshold)
        # Approximate other class weights by the threshold that has the same overall recall.
        is_positive = rule.positive_mask[out_of_fold.targets.y]
        probabilities = out_of_fold.predictions.probabilities[:, is_positive]
        false_negative_rate = np.mean(~rule.positive_mask[rule.predict_classes(probabilities)])
        threshold = np.quantile(rule.sum_positive_probabilities(probabilities), false_negative_rate)
        return self.compute_scores(float(threshold))


def _select_anonymous_rows(bin_indices: np.ndarray) -> np.ndarray:
    """Return the mask of the rows whose bin is large enough for its label counts to be stored.

    The label counts of the omitted rows follow from the totals, so if they are few, random rows
    are omitted with them.
    """
    is_kept = np.bincount(bin_indices)[bin_indices] >= MIN_GROUP_ROWS
    if 0 < (omitted_count := np.count_nonzero(~is_kept)) < MIN_GROUP_ROWS:
        shuffled_rows = np.random.default_rng(0).permutation(np.flatnonzero(is_kept))
        is_kept[shuffled_rows[: MIN_GROUP_ROWS - omitted_count]] = False
    return is_kept


def _iter_subgroup_scores(
    bins: Bins, statistics: BinStatistics, metric_name: str, fractions_above: np.ndarray | None
) -> Iterator[dict[str, object]]:
    """Yield a record of `compute_scores` for each sufficiently large subgroup of one column."""
    masks_by_name = bins.get_subgroup_masks()
    names, masks = list(masks_by_name), np.array([*masks_by_name.values()])
    subgroups, complements = statistics.sum_bins(masks), statistics.sum_bins(~masks)
    scores, sizes = subgroups.compute_metric(metric_name, fractions_above)
    complement_scores, complement_sizes = complements.compute_metric(metric_name, fractions_above)
    all_rows = statistics.sum_bins(np.ones((1, bins.bin_count)))
    (overall_score,), _ = all_rows.compute_metric(metric_name, fractions_above)
    z_scores = compare_proportions(scores, sizes, complement_scores, complement_sizes)
    if metric_name == "roc-auc":
        # Restricting the range of a predictive column always lowers the AUC, so the mean
        # within-bin AUC must be lower too.
        within_subgroups = _average_within_bin_auc(statistics, masks)
        within_complements = _average_within_bin_auc(statistics, ~masks)
        z_scores = np.maximum(z_scores, compare_proportions(*within_subgroups, *within_complements))
    class_sizes = subgroups.effective_sizes
    required_sizes = class_sizes[:, 1:] if metric_name == "recall" else class_sizes
    is_large = (required_sizes >= MIN_CLASS_ROWS - 1e-3).all(axis=1) & (complement_sizes > 0)
    lows, highs = compute_wilson_interval(scores[is_large], sizes[is_large])
    for index, low, high in zip(np.flatnonzero(is_large), lows, highs, strict=True):
        yield {
            "column": bins.column,
            "value": names[index],
            "rows": round(subgroups.row_counts[index]),
            "measure": metric_name,
            "estimate": scores[index],
            "low": low,
            "high": high,
            "overall": overall_score,
            "size": sizes[index],
            "z": z_scores[index],
            "bin_mask": masks[index],
        }


def _average_within_bin_auc(
    statistics: BinStatistics, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean AUC of the bins in each of `masks`, and its sample size."""
    aucs, sizes = np.nan_to_num(statistics.compute_metric("roc-auc"))
    total_sizes = masks @ sizes
    return masks @ (aucs * sizes) / (total_sizes + 1e-300), total_sizes


def select_weak_subgroups(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `compute_scores` that are significantly worse, in ascending order of `z`.

    The test has a Bonferroni correction. Of overlapping ranges, the most significant is kept.
    """
    has_deficit = scores["overall"] - scores["estimate"] >= scores["measure"].map(MIN_DEFICITS)
    is_significant = scores["z"] < ndtri(FAMILY_WISE_ERROR_RATE / max(len(scores), 1))
    covered_bins: dict[tuple[str, str], np.ndarray] = {}
    selected = []
    for row in scores[has_deficit & is_significant].sort_values("z", kind="stable").itertuples():
        covered = covered_bins.get((row.column, row.measure), False)
        if not (covered & row.bin_mask).any():
            covered_bins[row.column, row.measure] = covered | row.bin_mask
            selected.append(row.Index)
    return scores.loc[selected].reset_index(drop=True)


def compute_class_design_effects(
    targets: OutOfFoldTargets, probabilities: np.ndarray, is_positive: np.ndarray
) -> np.ndarray:
    """Return the design effect of the ranking errors of the negative and of the positive rows."""
    placement_values = compute_placement_values(probabilities, is_positive, targets.sample_weight)
    groups = np.unique(targets.groups, return_inverse=True)[1]
    return np.array(
        [
            compute_design_effect(placement_values[mask], targets.sample_weight[mask], groups[mask])
            for mask in (~is_positive, is_positive)
        ]
    )


def _compute_edges(probabilities: np.ndarray, max_count: int) -> np.ndarray:
    """Return the minimum, the maximum, and up to `max_count` quantiles between them."""
    count = min(max_count, len(probabilities) // MIN_CLASS_ROWS)
    return np.quantile(probabilities, np.linspace(0, 1, count + 2))
