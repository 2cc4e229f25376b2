"""Scores of new rows by subgroup, and their comparison with the out-of-fold subgroup scores."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from resample_kit.inspection.bins import Bins
from resample_kit.inspection.subgroups import (
    SUBGROUP_COLUMNS,
    SubgroupStatistics,
    select_weak_subgroups,
)
from resample_kit.io.cells import clean_cell
from resample_kit.metrics.scorecard import compute_scorecard
from resample_kit.metrics.scoring import Metric
from resample_kit.metrics.significance import compare_proportions
from resample_kit.monitoring.reservoir import EvaluationSample
from resample_kit.schema.columns import FactorizedColumn
from resample_kit.schema.inference import estimate_numeric_fraction
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.schema import Schema
from resample_kit.thresholds.rule import DecisionRule

MAX_CATEGORY_BINS = MAX_ONE_HOT_CATEGORIES
MIN_NUMERIC_FRACTION = 0.9  # for a column with many distinct values to be binned into ranges
BREAKDOWN_COLUMNS = ["column", "value", "rows", "measure", "estimate", "low", "high"]
WEAK_SUBGROUP_COLUMNS = [*SUBGROUP_COLUMNS, "promised", "new"]


@dataclass(frozen=True)
class BinnedColumn:
    bins: Bins
    bin_indices: np.ndarray  # one per row


def bin_raw_column(name: str, values: np.ndarray) -> BinnedColumn:
    """Bin unparsed `values` by their most frequent categories, or by ranges of many numbers."""
    column = pd.Series(values, name=name).infer_objects()
    factorized = FactorizedColumn.from_column(column)
    # The indices into `factorized.uniques` of each category's spellings.
    categories = [indices for key, indices in factorized.group_spellings().items() if key]
    has_many_values = len(categories) > MAX_CATEGORY_BINS / 2
    if has_many_values and estimate_numeric_fraction(column) >= MIN_NUMERIC_FRACTION:
        schema, table = Schema.fit_transform(column.to_frame(), {name: "number"})
        (parser,), (numbers,) = schema.parsers, table.values.T
        bins = Bins.from_values(parser, numbers)
        return BinnedColumn(bins, bins.assign_bins(numbers))
    categories.sort(key=lambda indices: -factorized.counts[indices].sum())
    codes = np.full(len(factorized.uniques), np.nan)
    for code, indices in enumerate(categories):
        codes[indices] = min(code, MAX_CATEGORY_BINS)
    names = [clean_cell(factorized.uniques[first]) for first, *_ in categories[:MAX_CATEGORY_BINS]]
    if len(categories) > MAX_CATEGORY_BINS:
        names.append("(all others)")
    bins = Bins(name, np.arange(len(names)), names, is_ordered=False)
    return BinnedColumn(bins, bins.assign_bins(factorized.expand_to_rows(codes, np.nan)))


def score_each_bin(
    columns: Sequence[BinnedColumn],
    sample: EvaluationSample,
    rule: DecisionRule,
    metric: Metric,
    width_factor: float,
) -> pd.DataFrame:
    """Return the scorecard of each non-empty bin of `columns`, with one row per metric."""
    records = []
    for column in columns:
        masks = column.bins.get_subgroup_masks()
        bin_names = {mask.argmax(): name for name, mask in masks.items() if mask.sum() == 1}
        for bin_index in np.unique(column.bin_indices):
            subset = sample.take(column.bin_indices == bin_index)
            subgroup = {
                "column": column.bins.column,
                "value": bin_names.get(bin_index, "(all)"),
                "rows": round(subset.sampling_weight.sum()),
            }
            scorecard = compute_scorecard(
                subset.targets, subset.predictions, metric, width_factor, rule.positive_mask
            )
            for name, score in scorecard.items():
                records.append({**subgroup, "measure": name, **asdict(score)})
    return pd.DataFrame(records, columns=BREAKDOWN_COLUMNS)


def find_weak_subgroups(
    columns: Sequence[BinnedColumn],
    sample: EvaluationSample,
    *,
    rule: DecisionRule,
    expected_scores: pd.DataFrame | None,
    min_design_effect: float,
) -> pd.DataFrame:
    """Return the weak subgroups of `columns`.

    Those that are also significantly worse than in `expected_scores` come first, marked as `new`.
    """
    statistics = SubgroupStatistics.from_predictions(
        [column.bins for column in columns],
        (column.bin_indices for column in columns),
        targets=sample.targets,
        predictions=sample.predictions,
        sampling_weight=sample.sampling_weight,
        rule=rule,
        min_design_effect=min_design_effect,
    )
    if statistics is None:
        return pd.DataFrame(columns=WEAK_SUBGROUP_COLUMNS).astype({"new": bool})
    scores, key = statistics.compute_scores(), ["column", "value", "measure"]
    expected = scores[:0] if expected_scores is None else expected_scores
    expected = expected[[*key, "estimate", "size"]].drop_duplicates(key)
    expected = expected.rename(columns={"estimate": "promised", "size": "expected_size"})
    scores = scores.merge(expected, how="left", on=key)
    proportions = scores[["estimate", "size", "promised", "expected_size"]].to_numpy(float).T
    z_scores = np.maximum(scores["z"], compare_proportions(*proportions))
    degraded = select_weak_subgroups(scores.assign(z=z_scores))
    unchanged = select_weak_subgroups(scores)
    unchanged = unchanged[~unchanged["column"].isin(degraded["column"])]
    weak = pd.concat([degraded.assign(new=True), unchanged.assign(new=False)], ignore_index=True)
    return weak[WEAK_SUBGROUP_COLUMNS]
