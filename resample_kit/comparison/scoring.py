"""Aggregation of a sampler's predictions on each split into its scores in each repeat."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from resample_kit.comparison.split_job import SplitResult
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import METRIC_NAMES, Metric, RankingMetric, get_metric
from resample_kit.model_selection.folds import Folds
from resample_kit.model_selection.splits import Split

TIME_COLUMNS = ("seconds", "resampling_seconds")


def group_splits_by_repeat(splits: list[Split]) -> list[list[int]]:
    """Return the split indices of each repeat. A repeat ends before a row is tested again."""
    repeats: list[list[int]] = [[]]
    is_tested = np.zeros(1 + max(test_rows.max() for _, test_rows in splits), dtype=bool)
    for split_index, (_, test_rows) in enumerate(splits):
        if is_tested[test_rows].any():
            repeats.append([])
            is_tested[:] = False
        repeats[-1].append(split_index)
        is_tested[test_rows] = True
    return repeats


def iter_repeat_scores(folds: Folds, results: list[SplitResult]) -> Iterator[dict[str, object]]:
    """Yield one row of `Comparison.scores` per repeat, from the result of each split.

    If any split failed, yield only the reason: scores on the other splits are not comparable.
    """
    evaluations = [result.evaluation for result in results]
    reasons = [evaluation.reason for evaluation in evaluations if evaluation.margins is None]
    if reasons:
        is_partial = len(reasons) < len(results)
        prefix = f"On {len(reasons)} of {len(results)} splits: " if is_partial else ""
        yield {"repeat": 1, "reason": prefix + reasons[0]}
        return
    metrics = [get_metric(name, folds.dataset.positive_class) for name in METRIC_NAMES]
    margins = [evaluation.margins for evaluation in evaluations if evaluation.margins is not None]

    def score_pooled(metric: Metric, split_indices: list[int]) -> float:
        targets = folds.out_of_fold.take(np.isin(folds.out_of_fold.fold_index, split_indices))
        pooled_margins = np.hstack([margins[index] for index in split_indices])
        return metric.score(targets, Predictions.from_margins(pooled_margins))

    def score_repeat(metric: Metric, split_indices: list[int]) -> float:
        # Confusion counts add up over folds, but different models' margins differ in scale.
        if isinstance(metric, RankingMetric):
            return pd.Series([score_pooled(metric, [index]) for index in split_indices]).mean()
        return score_pooled(metric, split_indices)

    for repeat, split_indices in enumerate(group_splits_by_repeat(folds.splits), start=1):
        # The median, since a worker's first fit includes its warm-up time.
        times = {
            column: np.median([getattr(evaluations[index], column) for index in split_indices])
            for column in TIME_COLUMNS
        }
        yield {
            "repeat": repeat,
            **{metric.name: score_repeat(metric, split_indices) for metric in metrics},
            **times,
            "params": [results[index].sampler_params for index in split_indices],
            "reason": "",
        }
